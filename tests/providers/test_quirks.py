"""What real model servers send, and the right response."""

import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from tests.support.model_server import ANSWER, Responds, Says, Streams, anthropic_events, call_chunk, chunk
from tests.support.office import kinds_of, steps_of
from tests.support.services import free_port

ASK = ("ask_user", '{"question": "?"}')


@pytest.fixture
def run(office):
    return lambda **fields: office.run(
        "Hello", office.add_configuration(tools=["current_time", "ask_user"], **fields)
    )


def calls_sent_back(sent):
    return [call for message in sent.body["messages"] for call in message.get("tool_calls", [])]


@pytest.mark.parametrize("arguments", ["", None, "null", {}])
def test_empty_arguments_are_an_empty_object(model, run, arguments):
    model.script(Streams([call_chunk(arguments, "current_time", id="a", index=0), chunk("tool_calls")]))
    assert steps_of(run(), "tool")[0]["is_error"] is False
    assert calls_sent_back(model.received[1])[0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize(
    ("tool", "arguments", "told"),
    [
        ("ask_user", '{"question": "Os', "not valid JSON"),
        ("ask_user", '{"question": NaN}', "not valid JSON"),
        ("ask_user", '{"question":' + "[" * 5_000, "nested"),
        ("ask_user", "[1]", "must be a JSON object"),
        ("ask_user", '{"question": 5}', "question: 5 is not of type 'string'"),
        ("draft_snippet", '{"name": "a", "text": "b"}', "No tool of this name"),
        ("rm -rf", "{}", "No tool of this name"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_call_runs_nothing_and_the_model_is_told(model, protocol, run, tool, arguments, told):
    model.script(Says("", [(tool, arguments)]))
    finished = run()
    assert finished["answer"] == ANSWER
    assert told in model.received[1].results[0]
    assert steps_of(finished, "model")[0]["calls"][0]["raw"] == arguments
    assert steps_of(finished, "tool")[0]["ran"] is False


def test_a_turn_that_was_cut_off_runs_no_call_and_is_marked(office, model, protocol, run):
    model.script(Says("Let me", [("current_time", "{}")], cut_off=True))
    finished = run()
    assert (finished["reason"], finished["answer"], kinds_of(finished)) == (
        "cut_off",
        "Let me",
        ["composed", "model"],
    )
    assert "cut off" in office.ben.pages.read("/runs/1")


@pytest.mark.parametrize("index", [{}, {"index": 0}])
@pytest.mark.parametrize("ids", [("a", "b"), ("", "")])
def test_calls_without_a_useful_index_are_told_apart_and_run_despite_a_plain_stop(model, run, index, ids):
    events = [
        event
        for id in ids
        for event in (call_chunk("{", "current_time", id=id, **index), call_chunk("}", **index))
    ]
    model.script(Streams([*events, chunk("stop")]))
    assert [step["ran"] for step in steps_of(run(), "tool")] == [True, True]


def test_interleaved_calls_are_kept_apart_by_index(model, run):
    starts = [call_chunk('{"n":', "current_time", id=f"id{n}", index=n) for n in (0, 1)]
    model.script(Streams([*starts, *(call_chunk(f"{n}}}", index=n) for n in (0, 1)), chunk("tool_calls")]))
    assert [call["arguments"] for call in steps_of(run(), "model")[0]["calls"]] == [{"n": 0}, {"n": 1}]


@pytest.mark.parametrize("call_id", ["", "call_0"])
def test_empty_or_repeated_call_ids_are_made_unique(model, run, call_id):
    model.script(*[Streams([call_chunk("{}", "current_time", id=call_id, index=0), chunk("tool_calls")])] * 3)
    assert run()["answer"] == ANSWER
    assert len({call["id"] for call in calls_sent_back(model.received[3])}) == 3


def test_missing_usage_reads_unknown_never_zero(office, model, run):
    model.script(Streams([chunk("stop", content="Hi"), {"choices": []}, "[DONE]"]))
    finished = run(input_price=1, output_price=2)
    assert (finished["answer"], finished["input_tokens"], finished["cost"]) == ("Hi", None, None)
    assert "Tokens unknown" in office.ben.pages.read("/runs/1")
    assert office.ben.get("/overview")["spending"][0]["cost"] is None


def test_a_reply_with_neither_text_nor_calls_is_no_answer(office, model, protocol, run):
    model.script(Says(""))
    finished = run()
    assert (finished["status"], finished["reason"], finished["answer"]) == ("completed", "no_answer", None)
    assert "gave no answer" in office.ben.pages.read("/runs/1")


def reasoning_then_question():
    details = [
        [{"type": "reasoning.text", "index": 0, **piece}]
        for piece in ({"text": "De"}, {"text": "tail", "signature": "s"})
    ]
    thoughts = [
        chunk(reasoning_content=text, reasoning_details=d)
        for text, d in zip(("Pond", "ering"), details, strict=True)
    ]
    signed = call_chunk(
        ASK[1], ASK[0], id="a", index=0, extra_content={"google": {"thought_signature": "SIG"}}
    )
    return Streams([*thoughts, signed, chunk("tool_calls")])


def test_reasoning_returns_unchanged_across_a_pause_and_stays_out_of_the_answer(office, model, run):
    model.script(reasoning_then_question())
    finished = office.resume(run())
    turn = model.received[1].body["messages"][1]
    assert turn["reasoning_content"] == "Pondering"
    assert turn["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "Detail", "signature": "s"}
    ]
    assert turn["tool_calls"][0]["extra_content"] == {"google": {"thought_signature": "SIG"}}
    assert finished["answer"] == ANSWER


def test_reasoning_never_goes_to_another_provider(office, model, run):
    model.script(reasoning_then_question())
    paused = run()
    office.ada.patch(f"/configurations/{paused['configuration_uid']}", provider_uid=office.add_provider())
    assert office.resume(paused)["answer"] == ANSWER
    assert not any(word in model.received[1].raw for word in ("Pondering", "Detail", "SIG"))


def test_thinking_blocks_return_first_and_unchanged(office, model, run):
    office.provider = office.add_provider(kind="anthropic")
    deltas = [
        {"type": "thinking_delta", "thinking": "Pondering"},
        {"type": "signature_delta", "signature": "SIG"},
    ]
    blocks = [
        ({"type": "thinking", "thinking": ""}, deltas),
        ({"type": "redacted_thinking", "data": "OPAQUE"}, []),
    ]
    model.script(Streams(list(anthropic_events(Says("One moment", [ASK]), blocks))))
    office.resume(run())
    assert model.received[1].body["messages"][1]["content"][:3] == [
        {"type": "thinking", "thinking": "Pondering", "signature": "SIG"},
        {"type": "redacted_thinking", "data": "OPAQUE"},
        {"type": "text", "text": "One moment"},
    ]


@pytest.mark.parametrize(("asked", "waits"), [("90", 90), (timedelta(seconds=90), 90), ("86400", 300)])
def test_retry_after_is_honoured_in_seconds_or_as_a_date_and_capped(model, run, asked, waits):
    header = asked if isinstance(asked, str) else format_datetime(datetime.now(UTC) + asked, usegmt=True)
    model.script(Responds(429, headers={"retry-after": header}))
    wait = datetime.fromisoformat(run()["due_at"]) - datetime.now(UTC)
    assert waits - 20 < wait.total_seconds() <= waits


@pytest.mark.parametrize(
    "ending", [[], [{"type": "error", "error": {"message": "Overloaded"}}]], ids=["stops", "error"]
)
def test_a_stream_that_fails_midway_fails_the_attempt_and_runs_none_of_its_calls(
    office, model, protocol, run, ending
):
    start = [chunk(content="Half"), call_chunk("{}", "current_time", id="a", index=0)]
    if protocol == "anthropic":
        start = list(anthropic_events(Says("Half", [("current_time", "{}")])))[:-2]
    model.script(Streams(start + ending))
    finished = run()
    assert (kinds_of(finished), finished["answer"]) == (["composed", "attempt_failed", "model"], ANSWER)
    assert "Partial answerHalf" in office.ben.pages.read("/runs/1")


@pytest.mark.parametrize(
    ("reply", "attempts", "reason", "words"),
    [
        (
            Responds(401, {"error": {"message": "Bad key sk-very-secret"}}),
            1,
            "provider_error",
            "Enter a valid key",
        ),
        (
            Responds(400, {"error": {"message": "Odd key sk-very-secret"}}),
            1,
            "provider_error",
            "Odd key [key]",
        ),
        (Responds(404, {"error": {"message": "No model"}}), 1, "provider_error", "model name"),
        (
            Responds(400, {"error": {"message": "maximum context length is 8"}}),
            1,
            "context_overflow",
            "too long",
        ),
        (Responds(200, "<html>Sign in</html>"), 1, "provider_error", "Check the address"),
        (Responds(307, headers={"location": "/v1/elsewhere"}), 1, "provider_error", "redirects"),
        (Responds(502, "<html>Bad gateway</html>"), 4, "provider_error", "proxy"),
        (Responds(408), 4, "provider_error", "Gave up after 4 attempts"),
        (Responds(429, headers={"retry-after": "0"}), 4, "provider_error", "limiting requests"),
    ],
)
def test_an_error_names_its_fix_never_the_key_and_is_retried_only_if_it_may_pass(
    office, model, protocol, run, reply, attempts, reason, words
):
    model.script(*[reply] * 9)
    failed = run()
    assert (failed["status"], failed["reason"]) == ("failed", reason)
    assert len(model.received) == len(steps_of(failed, "attempt_failed")) == attempts
    assert words in failed["message"]
    assert "very-secret" not in office.everything_stored()


def test_a_provider_that_is_down_fails_the_run_and_no_step_claims_a_send(office, protocol, run):
    office.ada.patch(
        f"/providers/{office.provider}", base_url=f"http://127.0.0.1:{free_port()}/v1", api_key=None
    )
    failed = run()
    assert "Check that it is running" in failed["message"]
    assert [step["sent"] for step in steps_of(failed, "attempt_failed")] == [False] * 4


def test_a_silent_server_times_out_and_is_tried_again(office, model, run):
    office.provider = office.add_provider(timeout_seconds=1)
    model.script(Streams([chunk(content="Hm"), 20]))
    finished = run()
    assert ("silent" in steps_of(finished, "attempt_failed")[0]["message"], finished["answer"]) == (
        True,
        ANSWER,
    )


def test_unstorable_characters_are_replaced_and_split_pairs_rejoined(office, model, run):
    model.script(
        Says("\x00", [("current_time", json.dumps({"\ud800": "\x00"}))]),
        Streams([chunk(content="a\x00b \ud83d"), chunk(content="\ude00 \ud800"), chunk("stop")]),
    )
    assert run()["answer"] == "a\ufffdb 😀 \ufffd"
    assert "😀" in office.ben.pages.read("/runs/1")


def test_a_plain_json_reply_to_a_streaming_request_is_read(model, protocol, run):
    call = {"id": "a", "function": {"name": "current_time", "arguments": "{}"}}
    openai = [
        {"choices": [{"message": m}]}
        for m in ({"content": None, "tool_calls": [call, call]}, {"content": "Plain"})
    ]
    use = {"type": "tool_use", "id": "a", "name": "current_time", "input": {}}
    anthropic = [
        {"type": "message", "content": blocks} for blocks in ([use, use], [{"type": "text", "text": "Plain"}])
    ]
    model.script(*(Responds(200, body) for body in (openai if protocol == "openai" else anthropic)))
    finished = run()
    assert (finished["answer"], len(steps_of(finished, "tool"))) == ("Plain", 2)


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ("openai", {"max_completion_tokens", "stream_options"}),
        ("mistral", {"max_tokens"}),
        (None, {"max_tokens", "stream_options"}),
    ],
)
def test_only_the_parameters_that_are_set_are_sent_under_the_servers_name(office, model, preset, expected):
    office.provider = office.add_provider(preset=preset)
    office.run()
    office.run("Hello", office.add_configuration(max_output_tokens=50, temperature=0))
    unset, chosen = (set(sent.body) - {"model", "messages", "stream"} for sent in model.received)
    assert unset <= {"stream_options"}
    assert chosen == expected | {"temperature"}


def test_an_aborted_answer_is_a_failed_attempt(model, run):
    model.script(Streams([chunk(content="Half"), chunk("abort"), "[DONE]"]))
    assert run()["answer"] == ANSWER


def test_an_error_chunk_that_cannot_pass_is_not_retried(model, run):
    error = {"code": 400, "message": "Upstream error", "metadata": {"raw": "maximum context length is 8"}}
    model.script(Streams([{"error": error}]))
    assert (run()["reason"], len(model.received)) == ("context_overflow", 1)


def test_thinking_that_only_the_total_reveals_is_counted(model, run):
    usage = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 100}
    model.script(Streams([chunk("stop", content="Hi") | {"usage": usage}]))
    assert run()["output_tokens"] == 80


def test_thinking_among_the_content_parts_goes_back_as_it_came(model, run):
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]},
        {"type": "text", "text": "Wait"},
    ]
    model.script(
        Streams([chunk(content=parts), call_chunk("{}", "current_time", id="a"), chunk("tool_calls")])
    )
    assert steps_of(run(), "model")[0]["text"] == "Wait"
    assert model.received[1].body["messages"][1]["content"] == parts


def test_a_temperature_goes_to_anthropic_under_a_version_that_has_one(office, model, run):
    office.provider = office.add_provider(kind="anthropic")
    run(temperature=0.5)
    assert (model.received[0].body["temperature"], model.received[0].headers["anthropic-version"]) == (
        0.5,
        "2023-06-01",
    )


def test_a_stream_that_never_ends_is_stopped(model, run, monkeypatch):
    monkeypatch.setattr("backend.providers.protocols.wire.STREAM_SECONDS", 0.1)
    model.script(Streams([chunk(content="a"), 0.3, chunk("stop")]))
    assert "did not stop answering" in run()["message"]


def test_text_for_a_local_provider_never_goes_through_a_proxy(run, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    assert run()["answer"] == ANSWER


def test_a_call_with_no_arguments_field_runs_with_an_empty_object(model, run):
    call = {"index": 0, "id": "a", "function": {"name": "current_time"}}
    model.script(Streams([chunk(tool_calls=[call]), chunk("tool_calls")]))
    assert steps_of(run(), "tool")[0]["ran"] is True
    assert calls_sent_back(model.received[1])[0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize("call_id", ["", "call_0"])
def test_a_new_name_alone_starts_a_new_call(model, run, call_id):
    pieces = [call_chunk("", "current_time", id=call_id), call_chunk(ASK[1], ASK[0], id=call_id)]
    model.script(Streams([*pieces, chunk("stop")]))
    assert [call["tool"] for call in steps_of(run(), "model")[0]["calls"]] == ["current_time", "ask_user"]


def test_an_anthropic_reply_without_usage_reads_unknown(office, model, run):
    office.provider = office.add_provider(kind="anthropic")
    model.script(Responds(200, {"type": "message", "content": [{"type": "text", "text": "Hi"}]}))
    finished = run(input_price=1, output_price=2)
    assert (finished["answer"], finished["input_tokens"], finished["output_tokens"], finished["cost"]) == (
        "Hi",
        None,
        None,
        None,
    )


@pytest.mark.parametrize(
    ("pieces", "returned"), [(["\ud83d", "\ude00"], "😀"), (["a\ud800"], "a\ufffd")], ids=["split", "lone"]
)
def test_surrogates_in_reasoning_are_mended_before_it_goes_back(model, run, pieces, returned):
    thoughts = [chunk(reasoning_content=piece) for piece in pieces]
    model.script(Streams([*thoughts, call_chunk("{}", "current_time", id="a"), chunk("tool_calls")]))
    finished = run()
    assert (finished["message"], finished["answer"]) == (None, ANSWER)
    assert model.received[1].body["messages"][1]["reasoning_content"] == returned


def test_thinking_does_not_follow_a_provider_that_is_pointed_at_another_service(office, model, run):
    office.provider = office.add_provider(kind="anthropic")
    blocks = [({"type": "thinking", "thinking": "Pondering", "signature": "SIG"}, [])]
    model.script(Streams(list(anthropic_events(Says("", [ASK]), blocks))))
    paused = run()
    office.ada.patch(f"/providers/{office.provider}", kind="openai")
    office.resume(paused)
    assert not model.received[1].anthropic
    assert not any(word in model.received[1].raw for word in ("Pondering", "SIG"))
