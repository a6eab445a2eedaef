"""How far a batch is, and which of its rows were composed from what."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import case, func, select

from backend.actor import Actor
from backend.batches.control import INCOMPLETE, rows_of
from backend.clock import now
from backend.db import db, execute
from backend.fields import Fields, Uid
from backend.models import UNFINISHED, Batch, Run, Status
from backend.paging import Page
from backend.runs import receipts
from backend.runs.receipts import Receipt

PACE_ROWS = 100
EXCERPT_CHARS = 1_100


class RowFilter(Fields):
    status: Status | None = None
    has_drops: bool = False
    incomplete: bool = False
    cursor: Uid = 0


@dataclass
class Counts:
    by_status: dict[Status, int]
    incomplete: int = 0  # completed, but with an answer that is cut off or missing
    with_drops: int = 0
    ran_again: int = 0
    running_again: int = 0

    @property
    def unfinished(self) -> int:
        return sum(self.by_status[status] for status in UNFINISHED)

    @property
    def under_way(self) -> int:
        """The rows that will move on without a person."""
        return self.by_status[Status.QUEUED] + self.by_status[Status.RUNNING]

    @property
    def finished(self) -> int:
        return sum(self.by_status.values()) - self.unfinished


@dataclass(frozen=True)
class Group:
    """Rows whose receipts are the same."""

    ranges: list[tuple[int, int]]
    receipt: Receipt
    example_run_id: int

    @property
    def count(self) -> int:
        return sum(last - first + 1 for first, last in self.ranges)


def listing(actor: Actor, before: int | None, limit: int) -> Page:
    query = select(Batch).order_by(Batch.id.desc()).limit(limit + 1)
    query = query if actor.sees_every_run else query.where(Batch.user_uid == actor.uid)
    found = db.session.scalars(query.where(Batch.id < before) if before else query).all()
    return Page.cut(found, limit, "id")


def counts(batch_ids: Sequence[int]) -> dict[int, Counts]:
    found = {batch_id: Counts(dict.fromkeys(Status, 0)) for batch_id in batch_ids}
    incomplete = func.count(case((INCOMPLETE, 1)))
    with_drops = func.count(case((Run.drop_count > 0, 1)))
    query = select(Run.batch_id, Run.status, func.count(), incomplete, with_drops, func.count(Run.rerun_of))
    query = query.where(Run.batch_id.in_(batch_ids), Run.batch_row.is_not(None))
    for batch_id, status, count, cut, dropped, again in execute(query.group_by(Run.batch_id, Run.status)):
        found[batch_id].by_status[status] = count
        found[batch_id].incomplete += cut
        found[batch_id].with_drops += dropped
        found[batch_id].ran_again += 0 if status in UNFINISHED else again
        found[batch_id].running_again += again if status in UNFINISHED else 0
    return found


def time_left(batch: Batch, progress: Counts) -> timedelta | None:
    """At the pace of the rows that finished last, among those that were queued last."""
    if batch.paused or not progress.under_way:
        return None
    queued_at = select(func.max(Run.created_at)).where(rows_of(batch.id)).correlate(None).scalar_subquery()
    recent = select(Run.started_at).where(
        rows_of(batch.id), Run.finished_at > queued_at, Run.started_at.is_not(None)
    )
    starts = execute(recent.order_by(Run.finished_at.desc()).limit(PACE_ROWS)).scalars().all()
    return (now() - min(starts)) / len(starts) * progress.under_way if starts else None


def rows(batch_id: int, wanted: RowFilter, limit: int) -> Page:
    texts = (
        func.substr(text, 1, EXCERPT_CHARS).label(text.key) for text in (Run.prompt, Run.answer, Run.message)
    )
    query = select(Run.id, Run.batch_row, Run.status, Run.reason, Run.drop_count, Run.purged, *texts)
    query = query.where(rows_of(batch_id), Run.batch_row > wanted.cursor)
    if wanted.status:
        query = query.where(Run.status == wanted.status)
    if wanted.has_drops:
        query = query.where(Run.drop_count > 0)
    if wanted.incomplete:
        query = query.where(INCOMPLETE)
    return Page.cut(execute(query.order_by(Run.batch_row).limit(limit + 1)).all(), limit, "batch_row")


def groups(batch_id: int) -> list[Group]:
    # Within an unbroken range of rows, a row's number and its rank in the group differ by a constant.
    rank = func.row_number().over(partition_by=Run.composition, order_by=Run.batch_row)
    ranked = (
        select(Run.id, Run.composition, Run.batch_row, (Run.batch_row - rank).label("island"))
        .where(rows_of(batch_id), Run.composition.is_not(None))
        .subquery()
    )
    first = func.min(ranked.c.batch_row)
    islands = select(ranked.c.composition, first, func.max(ranked.c.batch_row), func.min(ranked.c.id))
    found: dict[str, tuple[int, list[tuple[int, int]]]] = {}
    islands = islands.group_by(ranked.c.composition, ranked.c.island).order_by(first)
    for composition, start, end, run_id in execute(islands):
        found.setdefault(composition, (run_id, []))[1].append((start, end))
    examples = receipts.of_runs([run_id for run_id, _ in found.values()])
    return [Group(ranges, examples[run_id], run_id) for run_id, ranges in found.values()]
