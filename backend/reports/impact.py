"""What a change would touch. This informs; nothing here ever blocks a change."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import func, select

from backend.db import execute, unindexed
from backend.library import lookup
from backend.models import (
    UNFINISHED,
    WAITING,
    Configuration,
    Run,
    RunSource,
    Source,
    Status,
    StepKind,
    SystemPrompt,
    User,
)
from backend.reports import run_story
from backend.reports.run_list import NOT_STARTED, asks_for, configurations_with
from backend.runs import gate
from backend.runs.transcript import Transcript
from backend.tools import catalog
from backend.trust import Carried, Zone, strictest

MOST_JUDGED = 500


class Carriers(NamedTuple):
    """Unfinished runs of one person that already hold one revision of a source."""

    status: Status
    revision: int
    person_uid: int
    person: str
    runs: int


@dataclass(frozen=True)
class SourceImpact:
    queued: int
    carriers: list[Carriers]
    configurations: list[Configuration]


def of_source(source: Source) -> SourceImpact:
    queued = execute(select(func.count()).select_from(Run).where(NOT_STARTED, asks_for(source))).scalar_one()
    # This starts from the few unfinished runs, not from the source's whole history.
    revision = select(RunSource.revision).where(
        RunSource.run_id == Run.id, unindexed(RunSource.uid) == source.uid, RunSource.kind == source.kind
    )
    person = select(User.name).where(User.uid == Run.user_uid)
    started = (
        select(
            Run.status,
            revision.scalar_subquery().label("revision"),
            Run.user_uid,
            person.scalar_subquery().label("person"),
        )
        .where(Run.status.in_(UNFINISHED), Run.started_at.is_not(None))
        .subquery()
    )
    carrying = select(started, func.count()).where(started.c.revision.is_not(None))
    carriers = [Carriers(*row) for row in execute(carrying.group_by(*started.c).order_by(*started.c))]
    return SourceImpact(queued, carriers, configurations_with(source))


@dataclass(frozen=True)
class ZoneImpact:
    refused: dict[Zone, list[tuple[int, Carried]]]  # run ids, each with what sets its class
    complete: bool


def of_provider(provider_uid: int) -> ZoneImpact:
    """For each zone, the waiting runs whose approval would be refused if the provider were in it."""
    own = select(Configuration.uid).where(Configuration.provider_uid == provider_uid)
    waiting = select(Run.id).where(Run.status.in_(WAITING), unindexed(Run.configuration_uid).in_(own))
    run_ids = execute(waiting.limit(MOST_JUDGED + 1)).scalars().all()
    stories = run_story.load_many(sorted(run_ids[:MOST_JUDGED]))
    transcripts = [Transcript.of(story.steps) for story in stories]

    # The gate reads for one run at a time. Here the same facts are read once for all.
    keys = {(source.kind, source.uid) for story in stories for source in story.receipt.injected}
    sources = {record.key: gate.carried(record) for record in lookup.for_text_already_sent(list(keys)).found}
    tools = catalog.find(
        {call.tool for transcript in transcripts for call in transcript.calls.values() if not call.error}
    )
    prompt_uids = [story.of_kind(StepKind.COMPOSED)[0].facts["system_prompt_uid"] for story in stories]
    prompts = select(SystemPrompt.uid, SystemPrompt.data_class).where(
        SystemPrompt.uid.in_(prompt_uids), SystemPrompt.text != ""
    )
    prompt_classes = {row.uid: row.data_class for row in execute(prompts)}

    refused: dict[Zone, list[tuple[int, Carried]]] = defaultdict(list)
    for story, transcript, prompt_uid in zip(stories, transcripts, prompt_uids, strict=True):
        configuration = story.run.configuration
        called = [call for call in transcript.calls.values() if not call.result or call.result.facts["ran"]]
        top = strictest(
            [
                Carried(
                    "system prompt", configuration.uid, configuration.name, prompt_classes.get(prompt_uid)
                ),
                *(
                    sources[key]
                    for line in story.receipt.injected
                    if (key := (line.kind, line.uid)) in sources
                ),
                *(tools[call.tool].carried for call in called if call.tool in tools),
            ]
        )
        for zone in Zone:
            if top and not zone.admits(top.data_class):
                refused[zone].append((story.run.id, top))
    return ZoneImpact(dict(refused), len(run_ids) <= MOST_JUDGED)
