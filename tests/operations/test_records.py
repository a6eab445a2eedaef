"""The audit log and retention."""

import pytest
from sqlalchemy.exc import DBAPIError

from jobs.upkeep import tidy_up
from tests.support.furnished import PAGES, furnish
from tests.support.model_server import Says
from tests.support.office import words_of

YEAR = 365 * 86_400 * 10**6


def test_the_audit_log_names_changes_decisions_and_refusals_and_holds_no_text_or_key(office, protocol):
    uid = office.add_source("snippet", "Tone", text="PRIVATE", data_class="internal")
    desk = office.add_configuration(system_prompt="PRIVATE", tools=["draft_snippet"])
    run = office.run('PRIVATE\nCALL draft_snippet {"name": "a", "text": "PRIVATE"}', desk, snippet_uids=[uid])
    office.rezone("global")
    office.try_resume(run, by=office.pat)
    office.ada.patch(f"/snippets/{uid}", data_class="public", active=False, text="PRIVATE too")
    office.resume(run, by=office.pat, approve=False, reason="PRIVATE")
    office.ada.patch("/settings", enforcement="observe")

    entries = [
        (e["actor"], e["action"], e["subject"])
        for e in office.ada.get("/audit")["items"]
        if e["subject"] != "user"
    ]
    assert entries[::-1] == [
        *(("Ada", "created", subject) for subject in ("provider", "snippet", "configuration")),
        ("Ada", "rezoned", "provider"),
        ("Pat", "refused", "run"),
        *(("Ada", action, "snippet") for action in ("switched_off", "reclassified", "edited")),
        ("Pat", "decided", "run"),
        ("Ada", "edited", "settings"),
    ]
    exported = office.ada.pages.open("/audit.csv").text
    assert ("internal → public" in exported, "PRIVATE" in exported, "very-secret" in exported) == (
        True,
        False,
        False,
    )
    assert office.ada.pages.open("/audit.csv?actor=pat&action=refused").text.count("\n") == 2


def test_a_change_that_fails_leaves_no_entry(office, protocol):
    office.ada.refused(
        422, "PATCH", f"/providers/{office.provider}", {"zone": "global", "base_url": "http://127.0.0.1:1"}
    )
    assert office.ada.get("/audit?action=rezoned")["items"] == []


@pytest.mark.parametrize("statement", ["DELETE FROM audit_entry", "UPDATE audit_entry SET actor = 'x'"])
def test_the_audit_log_is_append_only(office, statement):
    office.add_source("snippet", "Tone")
    with pytest.raises(DBAPIError, match="append-only"):
        office.sql(statement)


def age_by_a_year(office):
    office.sql(f"UPDATE run SET created_at = created_at - {YEAR}, finished_at = finished_at - {YEAR}")
    office.sql(f"UPDATE source SET deleted_at = deleted_at - {YEAR}")


def run_upkeep(office):
    with office.app.app_context():
        tidy_up()


def test_retention_is_off_until_confirmed_then_removes_content_and_keeps_receipts(office, model):
    done, needed = (
        office.add_source("snippet", name, text=f"{name.upper()}-TEXT") for name in ("Done", "Needed")
    )
    model.script(Says("OLD-ANSWER"))
    old = office.run("OLD-PROMPT", snippet_uids=[done, needed, 404])
    office.ben.upload(
        "/batches",
        b"n\nOLD-CELL",
        "a.csv",
        configuration_uid=office.configuration,
        prompt="OLD-TEMPLATE {{n}}",
    )
    waiting = office.run(
        'CALL ask_user {"question": "?"}', office.add_configuration(tools=["ask_user"]), snippet_uids=[needed]
    )
    for uid in (done, needed):
        office.ada.delete(f"/snippets/{uid}")
    age_by_a_year(office)
    recent = office.run("Recent")

    preview = office.ada.pages.submit("/settings", enforcement="enforce", retention_days=30)
    assert "content of 2 finished runs and 1 revision of deleted sources" in words_of(preview)
    run_upkeep(office)
    assert office.read(old)["answer"] == "OLD-ANSWER"

    office.ada.pages.submit("/settings", enforcement="enforce", retention_days=30, confirmed=30)
    run_upkeep(office)

    assert [words in office.everything_stored() for words in ("OLD-", "DONE-TEXT", "NEEDED-TEXT")] == [
        False,
        False,
        True,
    ]
    after = office.read(old)
    assert (after["purged"], after["injected"], after["dropped"]) == (True, old["injected"], old["dropped"])
    assert office.read(recent) == recent
    assert office.resume(waiting)["status"] == "completed"
    assert model.received[-1].system == "NEEDED-TEXT"

    age_by_a_year(office)
    run_upkeep(office)
    assert "NEEDED-TEXT" not in office.everything_stored()


def test_every_page_still_opens_after_retention(office, notes):
    furnish(office, notes)
    office.ada.patch("/settings", retention_days=1)
    age_by_a_year(office)
    run_upkeep(office)
    statuses = {path: office.ada.pages.open(path).status_code for path in [*PAGES, "/batches/1/results.xlsx"]}
    assert {path: status for path, status in statuses.items() if status != 200} == {
        "/playground?run=2": 409,
        "/runs/1/steps/2": 404,
        "/no-such-page": 404,
    }


@pytest.mark.parametrize(
    ("action", "body", "code"),
    [
        ("cancel", {}, "finished"),
        ("decision", {"approve": True}, "stale"),
        ("input", {"values": {}}, "stale"),
    ],
)
def test_steering_a_run_that_retention_has_emptied_is_a_conflict(office, action, body, code):
    run = office.run()
    office.ada.patch("/settings", retention_days=1)
    age_by_a_year(office)
    run_upkeep(office)
    assert office.read(run)["purged"]
    assert office.ben.refused(409, "POST", f"/runs/{run['id']}/{action}", body)["code"] == code
