import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from backend.db import db
from backend.logs import WithoutExceptionText
from backend.runs import dispatch, loop, window
from tests.support.model_server import Responds, Streams, chunk
from tests.support.office import field_of, kinds_of, steps_of
from tests.support.services import eventually


def page_of(office, run):
    return office.ben.pages.read(f"/runs/{run['id']}")


def test_a_worker_takes_queued_runs_through_rq(office):
    office.start_worker()
    runs = [office.queue(f"Question {n}") for n in range(20)]
    assert {office.at_rest(run)["status"] for run in runs} == {"completed"}
    assert sorted(sent.prompt for sent in office.model.received) == sorted(run["prompt"] for run in runs)


def test_a_queued_run_says_why_it_waits_and_the_playground_never_does(office):
    run = office.queue()
    assert "No worker is running" in page_of(office, run)
    office.ada.patch("/settings", queue_paused=True)
    office.work()
    assert "An admin has paused the queue" in page_of(office, run)
    assert office.queue(mode="now")["status"] == "completed"
    office.ada.patch("/settings", queue_paused=False)
    office.work()
    assert office.read(run)["status"] == "completed"


def test_a_run_set_for_later_starts_then_and_holds_up_no_other(office):
    due = datetime.now(UTC) + timedelta(seconds=1.5)
    later = office.queue("Later", not_before=due.isoformat())
    far = office.queue("Far", not_before="2999-01-01T00:00:00Z")
    assert office.run("Now")["status"] == "completed"
    assert "This run is set to start on 1 Jan 2999" in page_of(office, far)
    office.start_worker()
    assert datetime.fromisoformat(office.at_rest(later)["started_at"]) >= due


def test_a_form_reads_a_later_time_in_the_viewers_zone(office):
    office.ben.pages.client.set_cookie("zone", "Asia%2FTokyo")
    form = {"configuration_uid": office.configuration, "prompt": "Hello", "not_before": "2999-01-01T09:00"}
    office.ben.pages.submit("/playground", action="queue", **form)
    assert office.read({"id": 1})["due_at"] == "2999-01-01T00:00:00Z"


@pytest.mark.parametrize("action", ["queue", "send"])
def test_submitting_a_form_twice_makes_one_run(office, action):
    desk = office.configuration
    form = {
        "once": field_of(office.ben.pages.open("/playground"), "once"),
        "configuration_uid": desk,
        "action": action,
    }
    for prompt in ("Hello", "Hello", "Changed after going back"):
        assert office.ben.pages.submit("/playground", prompt=prompt, **form).status_code == 200
    assert [run["prompt"] for run in office.ben.get("/runs")["items"]] == [
        "Changed after going back",
        "Hello",
    ]


def test_an_idempotency_key_makes_one_run_even_in_a_race(office):
    body, key, ben = (
        {"configuration_uid": office.configuration, "prompt": "Hello"},
        {"Idempotency-Key": "k"},
        office.ben,
    )
    with ThreadPoolExecutor(6) as pool:
        ids = set(pool.map(lambda _: ben.expect(201, "POST", "/runs", body, headers=key)["id"], range(6)))
    assert len(ids) == 1
    assert (
        ben.refused(409, "POST", "/runs", body | {"prompt": "Other"}, headers=key)["code"]
        == "idempotency_key_reused"
    )
    assert office.pat.expect(201, "POST", "/runs", body, headers=key)["id"] not in ids


def test_a_providers_limit_holds_and_its_backlog_holds_up_nobody_else(office, model):
    office.provider = office.add_provider(max_calls=2)
    other, release = office.add_configuration(provider_uid=office.add_provider()), threading.Event()
    model.before_reply = lambda sent: sent.prompt != "Backlog" or release.wait(30)
    backlog = [office.queue("Backlog") for _ in range(6)]
    office.start_worker()
    eventually(lambda: len(model.received) == 2)

    assert office.at_rest(office.queue("Elsewhere", other))["status"] == "completed"
    assert office.queue("Playground", mode="now")["status"] == "completed"
    assert [sent.prompt for sent in model.received].count("Backlog") == 2
    release.set()
    assert {office.at_rest(run)["status"] for run in backlog} == {"completed"}


def test_no_connection_is_held_during_a_model_call(office, model):
    with office.app.app_context():
        pool = db.engine.pool
    held = []
    model.before_reply = lambda _: held.append(eventually(lambda: pool.checkedout() == 0, 2))
    office.run()
    office.queue(mode="now")
    assert held == [True, True]


def test_cancelling_works_in_every_unfinished_status_and_nothing_starts_afterwards(office, model):
    desk = office.add_configuration(tools=["ask_user", "draft_snippet"])
    draft = 'CALL draft_snippet {"name": "a", "text": "b"}'
    runs = [office.run(prompt, desk) for prompt in ('CALL ask_user {"question": "?"}', draft, draft)]
    office.try_resume(runs[2])
    for run in [*runs, office.queue()]:
        cancelled = office.ben.post(f"/runs/{run['id']}/cancel")
        assert (cancelled["status"], cancelled["pending"]) == ("cancelled", None)
    office.work()
    assert [office.try_resume(run).status_code for run in runs] == [409] * 3
    assert (len(model.received), office.ada.get("/snippets")["items"]) == (3, [])


def test_cancelling_breaks_off_a_streamed_answer_and_keeps_its_start_as_partial(office, model):
    model.script(Streams([chunk(content="Once upon"), 30, chunk("stop", content=" a time")]))
    office.start_worker()
    run = office.queue()
    eventually(lambda: office.read(run)["partial"] == "Once upon")

    office.ben.post(f"/runs/{run['id']}/cancel")

    assert model.hung_up.wait(10)
    after = office.read(run)
    assert (after["status"], after["answer"], kinds_of(after)) == (
        "cancelled",
        None,
        ["composed", "interrupted", "cancelled"],
    )
    assert steps_of(after, "interrupted")[0]["partial"] == "Once upon"


def test_an_answer_that_arrives_after_a_cancel_is_not_stored_and_its_calls_do_not_run(office, model):
    run = office.queue("CALL current_time", office.add_configuration(tools=["current_time"]))
    model.before_reply = lambda _: office.ben.post(f"/runs/{run['id']}/cancel")
    office.work()
    assert kinds_of(office.read(run)) == ["composed", "interrupted", "cancelled"]


def test_a_finished_run_never_changes_status(office):
    run = office.run()
    assert office.ben.refused(409, "POST", f"/runs/{run['id']}/cancel")["code"] == "finished"
    assert office.read(run) == run


def test_a_run_whose_configuration_was_deleted_fails_with_its_receipt(office, model):
    run = office.queue(snippet_uids=[404])
    office.ada.delete(f"/configurations/{office.configuration}")
    office.work()
    after = office.read(run)
    assert (after["reason"], len(after["dropped"]), model.received) == ("configuration_gone", 1, [])


def test_a_long_retry_after_frees_the_slot_and_shows_on_the_run(office, model):
    model.script(Responds(429, headers={"retry-after": "60"}))
    limited, other = office.queue("First"), office.queue("Second")
    started = time.time()
    office.work()
    waiting = office.read(limited)
    assert (waiting["status"], waiting["reason"], office.read(other)["status"]) == (
        "queued",
        "retry_wait",
        "completed",
    )
    assert datetime.fromisoformat(waiting["due_at"]).timestamp() >= started + 60
    assert "The provider asked for a pause" in page_of(office, limited)


@pytest.mark.parametrize("earlier_runs", [0, 1], ids=["new connection", "kept connection"])
def test_cancelling_breaks_off_a_call_that_still_waits_for_its_first_byte(office, model, earlier_runs):
    for _ in range(earlier_runs):
        office.run()
    model.script(30)
    office.start_worker()
    run = office.queue()
    eventually(lambda: len(model.received) > earlier_runs)
    office.ben.post(f"/runs/{run['id']}/cancel")
    assert model.hung_up.wait(10)
    assert office.at_rest(office.queue())["status"] == "completed"


def test_a_run_that_meets_a_bug_fails_alone_and_the_log_holds_none_of_its_text(office, monkeypatch, caplog):
    estimate = window.estimate
    monkeypatch.setattr(
        window, "estimate", lambda text: int(text) if text.startswith("Poi") else estimate(text)
    )
    poisoned, healthy = office.queue("Poison"), office.queue()
    office.work()
    assert [office.read(run)["reason"] for run in (poisoned, healthy)] == ["internal_error", "answered"]
    [record] = caplog.records
    logged = record.getMessage() + WithoutExceptionText().formatException(record.exc_info)
    assert ("run 1" in logged, "ValueError" in logged, "Poison" in logged) == (True, True, False)


def test_each_retry_waits_longer_than_the_one_before(office, model, monkeypatch):
    monkeypatch.setattr("backend.runs.send.FIRST_BACKOFF_SECONDS", 0.2)
    model.script(*[Responds(503)] * 3)
    assert office.run()["status"] == "completed"
    gaps = [later.at - earlier.at for earlier, later in pairwise(model.received)]
    assert [gap >= least for gap, least in zip(gaps, (0.14, 0.29, 0.59), strict=True)] == [True] * 3


def test_no_retry_follows_a_cancel_that_came_during_the_wait(office, model, monkeypatch):
    monkeypatch.setattr("backend.runs.send.LONGEST_WAIT_IN_SLOT", timedelta(minutes=1))
    model.script(Responds(429, headers={"retry-after": "50"}))
    run = office.queue()
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(office.work)
        eventually(lambda: steps_of(office.read(run), "attempt_failed"))
        office.ben.post(f"/runs/{run['id']}/cancel")
        working.result()
    assert (kinds_of(office.read(run)), len(model.received)) == (
        ["composed", "attempt_failed", "cancelled"],
        1,
    )


def test_every_statement_that_sets_a_runs_status_names_the_status_that_it_expects(office):
    desk, statements = office.add_configuration(tools=["ask_user"]), []
    with office.before_each_statement(statements.append):
        office.resume(office.run('CALL ask_user {"question": "?"}', desk))
        office.ben.post(f"/runs/{office.queue()['id']}/cancel")
        office.ben.upload("/batches", b"n\n1", "rows.csv", configuration_uid=desk, prompt="{{n}}")
        office.ben.post("/batches/1/cancel")
    updates = [statement.partition("WHERE") for statement in statements if "UPDATE run" in statement]
    conditions = [condition for changes, _, condition in updates if "status=" in changes]
    assert len(conditions) >= 6
    assert all("run.status" in condition for condition in conditions)


def test_a_draft_is_not_saved_after_a_cancel_that_came_right_after_the_claim(office):
    desk = office.add_configuration(tools=["draft_snippet"])
    run = office.run('CALL draft_snippet {"name": "a", "text": "b"}', desk)
    office.try_resume(run)
    with office.app.app_context():
        claimed = dispatch.start_next()
    office.ben.post(f"/runs/{run['id']}/cancel")
    with office.app.app_context():
        loop.execute(*claimed)
    assert (office.read(run)["status"], office.ada.get("/snippets")["items"]) == ("cancelled", [])
