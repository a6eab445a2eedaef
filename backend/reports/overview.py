"""The last days in figures."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Annotated, Any

from pydantic import Field
from sqlalchemy import BigInteger, case, func, literal_column, select, type_coerce

from backend.actor import Actor
from backend.db import execute
from backend.fields import Fields
from backend.models import Configuration, Run, RunSource, SourceKind, Status, Usage
from backend.reports.period import Period
from backend.reports.run_list import HAS_DROPS, visible

QUARTER_HOUR = 900  # every time zone's day starts on one


class Span(Fields):
    days: Annotated[int, Field(ge=1, le=366)] = 14


@dataclass
class DayCounts:
    day: date
    runs: int = 0
    failures: int = 0
    with_drops: int = 0


@dataclass(frozen=True)
class DroppedOften:
    kind: SourceKind
    uid: int
    name: str | None
    drops: int


@dataclass(frozen=True)
class Spending:
    """Tokens and cost cover only the calls for which they are known. With no such call they are None."""

    configuration_uid: int
    configuration: str
    calls: int
    uncounted_calls: int
    unpriced_calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None


@dataclass(frozen=True)
class Overview:
    days: list[DayCounts]
    most_dropped: list[DroppedOften]
    spending: list[Spending]


def of(actor: Actor, zone: tzinfo, days: int) -> Overview:
    period = Period.recent(zone, days)
    assert period.first is not None
    within = period.conditions()
    counts = {(day := period.first + timedelta(days=n)): DayCounts(day) for n in range(days)}
    quarter = type_coerce(Run.created_at, BigInteger).op("/")(literal_column(str(QUARTER_HOUR * 1_000_000)))
    measures = select(
        quarter,
        func.count(),
        func.count(case((Run.status == Status.FAILED, 1))),
        func.count(case((HAS_DROPS, 1))),
    )
    for number, runs, failures, with_drops in execute(
        visible(actor, measures).where(*within).group_by(quarter)
    ):
        if found := counts.get(datetime.fromtimestamp(number * QUARTER_HOUR, UTC).astimezone(zone).date()):
            found.runs += runs
            found.failures += failures
            found.with_drops += with_drops

    with_drops = visible(actor, select(Run.id)).where(HAS_DROPS, *within)
    dropped = (
        select(RunSource.kind, RunSource.uid, func.max(RunSource.name), func.count())
        .where(RunSource.run_id.in_(with_drops), RunSource.drop_reason.is_not(None))
        .group_by(RunSource.kind, RunSource.uid)
        .order_by(func.count().desc(), RunSource.uid)
    )
    most_dropped = [DroppedOften(*row) for row in execute(dropped.limit(8))]
    return Overview(list(counts.values()), most_dropped, _spending(actor, period.first))


def _spending(actor: Actor, since: date) -> list[Spending]:
    sums: Any = (
        Usage.calls,
        Usage.uncounted_calls,
        Usage.unpriced_calls,
        Usage.input_tokens,
        Usage.output_tokens,
    )
    query = (
        select(Configuration.uid, Configuration.name, func.sum(Usage.cost), *map(func.sum, sums))
        .join(Usage, Usage.configuration_uid == Configuration.uid)
        .where(Usage.day >= since, *([] if actor.sees_every_run else [Usage.user_uid == actor.uid]))
        .group_by(Configuration.uid)
        .order_by(func.sum(Usage.calls).desc())
    )
    spending = []
    for uid, name, cost, *counts in execute(query):
        calls, uncounted, unpriced, tokens_in, tokens_out = map(int, counts)
        counted = uncounted < calls
        spending.append(
            Spending(
                uid,
                name,
                calls,
                uncounted,
                unpriced,
                tokens_in if counted else None,
                tokens_out if counted else None,
                cost if unpriced < calls else None,
            )
        )
    return spending
