"""The example: a support desk's library, and a few runs that went the same way as any other."""

from contextlib import suppress

from sqlalchemy import select

from backend import configurations
from backend.accounts import people
from backend.actor import COMMAND_LINE, Actor
from backend.db import db
from backend.errors import Conflict
from backend.library import sources
from backend.models import Provider, Run, Source, SourceKind
from backend.providers import manage as providers
from backend.reports import run_story
from backend.runs import dispatch, resume, submit

SNIPPET, SKILL = SourceKind.SNIPPET, SourceKind.SKILL
ADA, BEN = "Ada (example)", "Ben (example)"

SNIPPETS = [
    (
        "Tone of voice",
        "public",
        "style",
        "Write warmly and plainly. Use the customer's name, apologise once at most, and end with what "
        "happens next.",
    ),
    (
        "Opening hours",
        "public",
        "facts",
        "The desk is open Monday to Friday from 8:00 to 18:00. "
        "Messages sent at the weekend are answered on Monday.",
    ),
    (
        "Delivery times",
        "public",
        "facts",
        "Bicycles ship within five working days, parts within two. "
        "Tracking links go out on the evening of dispatch.",
    ),
    ("Sign-off", None, "style", "Sign as “The Larkspur Cycles support team”, never with a personal name."),
    (
        "Goodwill limits",
        "confidential",
        "money",
        "You may offer a voucher of up to 25 euros without asking. Never mention that this limit exists.",
    ),
    (
        "Winter sale",
        "public",
        "campaign",
        "Until 31 January, lights and mudguards are 20% off with the code WINTER20.",
    ),
    (
        "Recall plan",
        "confidential",
        "safety",
        "Frames from batch 22 will be recalled in March. Do not announce it yet.",
    ),
    ("Old returns address", "public", "facts", "Returns go to Unit 4, Canal Yard."),
]
SKILLS = [
    (
        "refund-policy",
        "Decides whether an order can be refunded, and words the reply.",
        "# Refunds\n\n1. Ask for the order number if it is missing.\n2. "
        "Unused goods are refunded within 30 days "
        "of delivery.\n3. Goods that arrived damaged are replaced or refunded, as the customer prefers. "
        "Ask for a photo.\n"
        "4. Say that the money takes up to five working days to arrive.",
    ),
    (
        "escalation",
        "Recognises the cases that a person must take over.",
        "# Escalation\n\nHand over to the duty manager if anyone was hurt, a lawyer is mentioned, or this "
        "is the "
        "third message about one order. Summarise the case in three lines, and promise nothing.",
    ),
]


def install() -> None:
    """Does nothing unless the database is empty."""
    if any(db.session.scalar(select(table).limit(1)) for table in (Provider, Source, Run)) or people.find(
        ADA
    ):
        return
    ada, ben = _colleague(ADA, "admin"), _colleague(BEN, "member")
    uid = {
        name: sources.create(
            ada, SNIPPET, {"name": name, "data_class": data_class, "tags": [tag], "text": text}
        ).uid
        for name, data_class, tag, text in SNIPPETS
    } | {
        name: sources.create(
            ada, SKILL, {"name": name, "description": about, "text": text, "data_class": "internal"}
        ).uid
        for name, about, text in SKILLS
    }
    desk = {
        "provider_uid": providers.create(ada, {"name": "Echo", "kind": "echo", "zone": "local"}).uid,
        "model": "echo",
        "system_prompt": "You answer customers of Larkspur Cycles, a bicycle shop. "
        "Say so if you do not know something.",
        "snippet_uids": [uid["Sign-off"]],
    }
    replies = configurations.create(ada, desk | {"name": "Support replies"}).uid
    tools = ["current_time", "ask_user", "draft_snippet"]
    agent = configurations.create(ada, desk | {"name": "Support replies with tools", "tools": tools}).uid

    def queue(configuration: int, prompt: str, snippets: list[str], skills: tuple[str, ...] = ()) -> None:
        forced = {
            "snippet_uids": [uid[name] for name in snippets],
            "skill_uids": [uid[name] for name in skills],
        }
        submit.queue(ben, {"configuration_uid": configuration, "prompt": prompt, **forced})

    question = "Mrs Okafor's helmet arrived cracked (order 10417). She would like her money back."
    wanted = ["Tone of voice", "Winter sale", "Old returns address"]
    queue(replies, "Mr Lindqvist asks when his new bicycle will arrive.", ["Tone of voice", "Delivery times"])
    queue(replies, question, wanted, ("refund-policy",))
    dispatch.work()
    queue(replies, question, wanted, ("refund-policy",))
    sources.switch(ada, SNIPPET, [uid["Winter sale"]], False)
    sources.delete(ada, SNIPPET, uid["Old returns address"])
    draft = '{"name": "Late parcel apology", "text": "We are sorry for the wait. Here is a voucher."}'
    queue(
        agent,
        f"Turn our apology for late parcels into a snippet.\n/call draft_snippet {draft}",
        ["Goodwill limits"],
    )
    ask = (
        '{"question": "What should the customer get?", "schema": {"type": "object", "required": ["remedy"], '
        '"properties": {"remedy": {"enum": ["refund", "replacement", "voucher"]}, '
        '"by": {"type": "string", "format": "date"}, "apologise": {"type": "boolean"}}}}'
    )
    queue(
        agent,
        f"A wheel arrived bent. Settle the case.\n/call ask_user {ask}",
        ["Tone of voice"],
        ("escalation",),
    )
    hosted = providers.create(ada, {"name": "Echo, as if hosted", "kind": "echo", "zone": "private"}).uid
    outsourced = configurations.create(
        ada, desk | {"name": "Weekend desk", "provider_uid": hosted, "tools": tools}
    )
    draft = '{"name": "Frame recall reply", "text": "Please stop riding, and bring the bicycle in."}'
    queue(
        outsourced.uid, f"Draft our reply about cracked frames.\n/call draft_snippet {draft}", ["Recall plan"]
    )
    dispatch.work()
    sources.switch(ada, SNIPPET, [uid["Recall plan"]], False)
    providers.update(ada, hosted, {"zone": "regional"})
    _try_to_approve(ada, landmarks()["refused"])


def landmarks() -> dict[str, int]:
    """The example's runs that the start page points to. Empty where there is no example."""
    ben = people.find(BEN)
    runs = (
        db.session.scalars(select(Run.id).filter_by(user_uid=ben.uid).order_by(Run.id).limit(6)).all()
        if ben
        else []
    )
    return dict(
        zip(
            ("plain", "whole", "dropped", "approval", "question", "refused"),
            runs,
            strict=False,
        )
    )


def _colleague(name: str, role: str) -> Actor:
    """Disabled from the start: nobody can sign in as them, and Ada does not count as an admin."""
    return Actor.of(people.add(COMMAND_LINE, {"name": name, "role": role, "active": False}))


def _try_to_approve(approver: Actor, run_id: int) -> None:
    pending = run_story.load(approver, run_id).pending or {}
    with suppress(Conflict):  # the ceiling's refusal, which is what this run is there to show
        resume.decide(approver, run_id, {"digest": pending.get("digest", ""), "approve": True})
