"""Why did this run differ, what would this switch touch, and where did this text go?"""

from datetime import UTC, datetime, timedelta

from tests.support.model_server import Responds, Says
from tests.support.office import words_of

ASK = 'CALL ask_user {"question": "?"}'


def ids(office, query):
    return [int(run["id"]) for run in office.ada.get(f"/runs?{query}")["items"]]


def test_a_sources_page_shows_what_a_switch_would_touch(office):
    uid = office.add_source("snippet", "Tone", data_class="internal")
    attached = office.add_configuration(name="With tone", snippet_uids=[uid], tools=["ask_user"])
    for prompt in (ASK, ASK, "Finished"):
        office.run(prompt, attached)
    for fields in (
        {"snippet_uids": [uid]},
        {"configuration": attached},
        {"skill_uids": [uid]},
        {"snippet_uids": [uid * 11]},
    ):
        office.queue(**fields)

    for path in (f"/snippets/{uid}", f"/snippets/{uid}/delete"):
        page = office.ada.pages.read(path)
        assert (
            "2 queued runs will go without it. 2 runs waiting for input, by Ben, still carry it (revision 1)"
            in page
        )
        assert "Used by 1 configuration: With tone." in page
    assert (
        "Lowering it frees the earlier text too, in these runs: 2 runs waiting for input, by Ben"
        in office.ada.pages.read(f"/snippets/{uid}/edit")
    )
    assert ids(office, f"awaiting={uid}") == [5, 4]
    assert office.ada.get(f"/snippets/{uid}/impact")["queued"] == 2


def test_a_providers_page_foretells_exactly_the_refusals_that_a_zone_would_bring(office, notes):
    office.add_notes_server(notes, "internal")
    desk = office.add_configuration(tools=["ask_user", "notes__read"])
    off, deleted = (
        office.add_source("snippet", name, data_class="confidential") for name in ("Off", "Deleted")
    )
    classed = office.add_configuration(
        tools=["ask_user"], system_prompt="Hi", system_prompt_class="restricted"
    )
    runs = [office.run(ASK, desk, snippet_uids=[uid]) for uid in (off, deleted)]
    runs += [office.run(f"CALL notes__read\n{ASK}", desk), office.run(ASK, classed)]
    office.switch_off("snippet", off)
    office.ada.delete(f"/snippets/{deleted}")

    page = office.ada.pages.read(f"/providers/{office.provider}")
    assert "1 waiting run would be refused: run 4 (Desk)." in page
    assert "3 waiting runs would be refused: run 1 (Off), run 3 (notes__read), run 4 (Desk)." in page
    office.rezone("global")
    assert [office.try_resume(run).status_code for run in runs] == [409, 200, 409, 409]


def test_a_drop_offers_its_remedy_in_place(office, model):
    off, deleted = (office.add_source("snippet", name, active=False) for name in ("Off", "Deleted"))
    office.run(snippet_uids=[off])
    office.run(snippet_uids=[deleted])
    office.ada.delete(f"/snippets/{deleted}")
    offer = "Switch back on and run again"
    assert [
        offer in person.pages.read(f"/runs/{n}")
        for person, n in ((office.ada, 1), (office.ada, 2), (office.ben, 1))
    ] == [True, False, False]
    assert office.ben.pages.submit("/runs/1/again", switch_on=1).status_code == 403

    assert "Repeats run 1" in words_of(office.ada.pages.submit("/runs/1/again", switch_on=1))
    office.work()
    assert model.received[-1].system == "Text of Off."
    assert "Hello</textarea>" in office.ben.pages.open("/playground?like=1").text


def test_a_comparison_puts_the_causes_first(office, model):
    edited, dropped, same, added = (
        office.add_source("snippet", name) for name in ("Edited", "Dropped", "Same", "Added")
    )
    draft = 'CALL draft_snippet {"name": "a", "text": "b"}'
    desks = [
        office.add_configuration(name=name, model=name, tools=["draft_snippet"]) for name in ("One", "Two")
    ]
    office.resume(office.run(draft, desks[0], snippet_uids=[edited, dropped, same]))
    office.ada.patch(f"/snippets/{edited}", text="Text of now.")
    office.switch_off("snippet", dropped)
    second = office.run(draft, desks[1], snippet_uids=[edited, dropped, same, added])
    model.script(Says("Second answer"))
    office.resume(second, calls=[{"key": "1.1", "arguments": {"name": "a", "text": "c"}}])

    causes = office.ben.get("/runs/1/compare/2")["items"]
    assert [cause["subject"] for cause in causes] == [
        "Edited",
        "Dropped",
        "Added",
        "Configuration",
        "Model",
        "Edited tool arguments",
    ]
    assert [cause["b"] for cause in causes[:3]] == [
        "revision 2",
        "dropped: switched off by Ada",
        "revision 1",
    ]
    page = office.ben.pages.open("/runs/compare?a=1&b=2").text
    assert page.index("<del>Edited.</del><ins>now.</ins>") < page.index("Second answer")


def test_the_playground_sends_one_prompt_twice_into_the_comparison(office, model):
    uid, other = office.add_source("snippet", "Tone"), office.add_configuration(model="large")
    form = {
        "configuration_uid": office.configuration,
        "prompt": "Hello",
        "snippet_uids": [uid],
        "action": "compare",
    }
    assert office.ben.pages.submit("/playground", variant="configuration:99", **form).status_code == 422
    for variant in (f"snippet:{uid}", f"configuration:{other}"):
        assert office.ben.pages.submit("/playground", variant=variant, **form).request.path == "/runs/compare"
    for run_id in range(1, 5):
        office.at_rest({"id": run_id})
    assert sorted((sent.body["model"], bool(sent.system)) for sent in model.received) == [
        ("large", True),
        ("small", False),
        ("small", True),
        ("small", True),
    ]


def test_where_a_text_went_counts_real_sends_only(office, model):
    uid = office.add_source("snippet", "Tone", data_class="internal")
    office.preview(snippet_uids=[uid])
    model.script(Responds(500))
    office.run(snippet_uids=[uid])
    office.ada.patch(f"/snippets/{uid}", text="Second")
    for zone in ("regional", "global"):
        office.rezone(zone)
        office.run(snippet_uids=[uid])
    office.switch_off("snippet", uid)
    office.run(snippet_uids=[uid])

    found = office.ada.get(f"/snippets/{uid}/destinations")["items"]
    assert [(to["revision"], to["zone"], to["sends"]) for to in found] == [
        (2, "regional", 1),
        (1, "local", 2),
    ]
    assert sum(bool(sent.system) for sent in model.received) == 3
    assert "Tone,1,Loopback,local,2," in office.ada.pages.open(f"/snippets/{uid}/destinations.csv").text
    listed = office.ada.pages.open(
        f"/snippets/{uid}/destinations/runs?revision=2&provider_uid=1&zone=regional"
    ).text
    assert [f'href="/runs/{n}"' in listed for n in (1, 2, 3)] == [False, True, False]


def test_the_run_list_filters_and_pages(office, model):
    uid, other = office.add_source("snippet", "Tone"), office.add_configuration()
    model.script(Says("Über 100%"), Responds(400))
    office.run("First", snippet_uids=[uid])
    office.run("Second", other, by=office.pat)
    office.run("Third", snippet_uids=[404], skill_uids=[uid])
    ten_days_ago = datetime.now(UTC) - timedelta(days=10)
    office.sql("UPDATE run SET created_at = :at WHERE id = 1", at=int(ten_days_ago.timestamp() * 1e6))
    day = ten_days_ago.date()

    expected = {
        "status=failed": [2],
        "has_drops=true": [3],
        f"source={uid}": [1],
        f"configuration={other}": [2],
        f"person={office.pat.actor.uid}": [2],
        "text=über": [1],
        "text=%25": [1],
        "text=THIRD": [3],
        f"until={day}": [1],
        f"since={day + timedelta(days=1)}": [3, 2],
        f"since={day}&until={day}&source={uid}": [1],
    }
    assert {query: ids(office, query) for query in expected} == expected
    first = office.ada.get("/runs?limit=2")
    office.queue()
    assert ids(office, f"limit=2&cursor={first['next']}") == [1]
    assert "Third 2 dropped" in office.ada.pages.read("/runs?has_drops=on&status=")


def test_the_overview_counts_runs_failures_drops_tokens_and_cost(office, model):
    off = office.add_source("snippet", "Tone", active=False)
    priced = office.add_configuration(name="Priced", input_price=1_000, output_price=10_000)
    model.script(Responds(400))
    for desk in (priced, priced, priced, office.configuration):
        office.run("Hello", desk, snippet_uids=[off] if desk == priced else [])
    figures = office.ada.get("/overview")
    assert [sum(day[name] for day in figures["days"]) for name in ("runs", "failures", "with_drops")] == [
        4,
        1,
        3,
    ]
    page = office.ada.pages.read("/")
    assert all(
        words in page
        for words in ("Tone snippet 3 runs", "Priced 2 calls 200 40 0.6000", "Desk 1 call 100 20 unknown")
    )


def test_a_refused_run_and_its_repeat_differ_by_the_class_and_the_refusal(office):
    office.rezone("regional")
    uid = office.add_source("snippet", "Limits", data_class="confidential")
    office.run(snippet_uids=[uid])
    office.ada.patch(f"/snippets/{uid}", data_class="internal")
    office.run(snippet_uids=[uid])
    changed, refusal = office.ben.get("/runs/1/compare/2")["items"]
    assert (changed["subject"], changed["a"], changed["b"]) == ("Class of Limits", "confidential", "internal")
    assert (refusal["subject"], refusal["b"]) == ("Refusal by the ceiling", "none")


def test_a_member_is_not_pointed_to_someone_elses_repeat_of_their_run(office):
    office.run()
    assert "so Ben does not see it" in words_of(office.ada.pages.submit("/runs/1/again"))
    assert "Repeated as run 2" in office.ada.pages.read("/runs/1")
    assert "Repeated as" not in office.ben.pages.read("/runs/1")


def test_a_refused_run_and_its_repeat_elsewhere_differ_by_the_zone(office):
    office.rezone("regional")
    uid = office.add_source("snippet", "Limits", data_class="confidential")
    office.run(snippet_uids=[uid])
    office.ada.patch("/configurations/1", provider_uid=office.add_provider(name="Nearby"))
    office.run(snippet_uids=[uid])
    zone = office.ben.get("/runs/1/compare/2")["items"][0]
    assert (zone["subject"], zone["a"], zone["b"]) == ("Zone", "regional (Loopback)", "local (Nearby)")


def test_a_waiting_run_names_the_model_that_it_will_go_on_with(office):
    office.run(ASK, office.add_configuration(tools=["ask_user"]))
    office.ada.patch("/configurations/1", provider_uid=office.add_provider(name="Nearby"), model="large")
    assert "When it goes on, it sends to the model large at Nearby local zone" in office.ben.pages.read(
        "/approvals"
    )
