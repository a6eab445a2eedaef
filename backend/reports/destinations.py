"""Where did this text go? Only sends count: a preview or a refusal has no destination."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo

from sqlalchemy import Text, func, select, type_coerce

from backend.db import AnySelect, execute
from backend.fields import Fields, Uid
from backend.models import Run, RunSource, Source, StepRow
from backend.paging import Page
from backend.reports.period import Day, Period
from backend.reports.run_list import lines
from backend.trust import Zone

RUNS_PER_PAGE = 50


class DestinationFilter(Fields):
    since: Day | None = None
    until: Day | None = None

    def period(self, zone: tzinfo) -> Period:
        return Period(self.since, self.until, zone) if self.since else Period.recent(zone, last=self.until)


class DestinationRuns(DestinationFilter):
    revision: Uid
    provider_uid: Uid
    zone: Zone
    cursor: Uid | None = None


@dataclass(frozen=True)
class Destination:
    revision: int
    provider_uid: int
    provider: str
    zone: Zone
    sends: int
    first: datetime
    last: datetime


def of_source(source: Source, period: Period) -> list[Destination]:
    measures = select(
        RunSource.revision, StepRow.destination, func.count(), func.min(StepRow.at), func.max(StepRow.at)
    )
    grouped = _sends(measures, source, period).group_by(RunSource.revision, StepRow.destination)
    merged: dict[tuple[int, int, str], Destination] = {}
    for revision, where, sends, first, last in sorted(execute(grouped), key=lambda row: row[-1]):
        if source.uid not in where["withheld"]:
            key = (revision, where["provider_uid"], where["zone"])
            if earlier := merged.get(key):
                sends, first = sends + earlier.sends, min(first, earlier.first)
            merged[key] = Destination(revision, key[1], where["provider"], Zone(key[2]), sends, first, last)
    return sorted(merged.values(), key=lambda destination: destination.last, reverse=True)


def runs(source: Source, wanted: DestinationRuns, zone: tzinfo) -> Page:
    written = type_coerce(StepRow.destination, Text)
    query = _sends(select(RunSource.run_id, StepRow.destination), source, wanted.period(zone)).where(
        RunSource.revision == wanted.revision,
        written.startswith(f'{{"provider_uid":{wanted.provider_uid},'),
        written.contains(f',"zone":"{wanted.zone}",'),
        *([RunSource.run_id < wanted.cursor] if wanted.cursor else []),
    )
    sends = execute(query.order_by(RunSource.run_id.desc()).limit(RUNS_PER_PAGE)).all()
    run_ids = {run_id for run_id, where in sends if source.uid not in where["withheld"]}
    return Page(lines(run_ids), sends[-1].run_id if len(sends) == RUNS_PER_PAGE else None)


def table(source: Source, found: list[Destination]) -> Iterator[Sequence[object]]:
    yield [source.kind, "revision", "provider", "zone", "sends", "first (UTC)", "last (UTC)"]
    for to in found:
        times = (f"{to.first:%F %T}", f"{to.last:%F %T}")
        yield [source.name, to.revision, to.provider, to.zone, to.sends, *times]


def _sends(columns: AnySelect, source: Source, period: Period) -> AnySelect:
    return (
        columns.select_from(RunSource)
        .join(Run)
        .join(StepRow, StepRow.run_id == RunSource.run_id)
        .where(RunSource.uid == source.uid, RunSource.revision.is_not(None), StepRow.destination.is_not(None))
        .where(*period.conditions(RunSource.run_id))
    )
