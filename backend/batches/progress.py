"""How far a batch is, and which of its rows were composed from what."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import case, func, select

from backend.actor import Actor
from backend.batches.control import rows_of
from backend.clock import now
from backend.db import db, execute
from backend.models import UNFINISHED, Batch, DropReason, Reason, Run, Status
from backend.paging import Page
from backend.runs import receipts
from backend.runs.receipts import Receipt

PACE_ROWS = 100
FIRST_ROWS = 5


@dataclass
class Counts:
    by_status: dict[Status, int]
    incomplete: int = 0  # completed, but with an answer that is cut off or missing
    run_again: int = 0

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

    @property
    def mendable(self) -> bool:
        return any(drop.reason is DropReason.DEACTIVATED for drop in self.receipt.dropped)


def listing(actor: Actor, before: int | None, limit: int) -> Page:
    query = select(Batch).order_by(Batch.id.desc()).limit(limit + 1)
    query = query if actor.sees_every_run else query.where(Batch.user_uid == actor.uid)
    found = db.session.scalars(query.where(Batch.id < before) if before else query).all()
    return Page.cut(found, limit, "id")


def counts(batch_ids: Sequence[int]) -> dict[int, Counts]:
    found = {batch_id: Counts(dict.fromkeys(Status, 0)) for batch_id in batch_ids}
    incomplete = func.count(case((Run.reason.in_([Reason.CUT_OFF, Reason.NO_ANSWER]), 1)))
    query = select(Run.batch_id, Run.status, func.count(), incomplete, func.count(Run.rerun_of))
    query = query.where(Run.batch_id.in_(batch_ids), Run.batch_row.is_not(None))
    for batch_id, status, count, cut, again in execute(query.group_by(Run.batch_id, Run.status)):
        found[batch_id].by_status[status] = count
        found[batch_id].incomplete += cut
        found[batch_id].run_again += again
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


def first_rows(batch_id: int) -> Sequence[Any]:
    excerpts = (
        func.substr(column, 1, 300).label(column.key) for column in (Run.prompt, Run.answer, Run.message)
    )
    query = select(Run.id, Run.batch_row, Run.status, *excerpts).where(rows_of(batch_id), ~Run.purged)
    return execute(query.order_by(Run.batch_row).limit(FIRST_ROWS)).all()


def groups(batch_id: int) -> list[Group]:
    # Within an unbroken range of rows, a row's number and its rank in the group differ by a constant.
    rank = func.row_number().over(partition_by=Run.composition, order_by=Run.batch_row)
    rows = (
        select(Run.id, Run.composition, Run.batch_row, (Run.batch_row - rank).label("island"))
        .where(rows_of(batch_id), Run.composition.is_not(None))
        .subquery()
    )
    first = func.min(rows.c.batch_row)
    islands = select(rows.c.composition, first, func.max(rows.c.batch_row), func.min(rows.c.id))
    found: dict[str, tuple[int, list[tuple[int, int]]]] = {}
    for composition, start, end, run_id in execute(
        islands.group_by(rows.c.composition, rows.c.island).order_by(first)
    ):
        found.setdefault(composition, (run_id, []))[1].append((start, end))
    examples = receipts.of_runs([run_id for run_id, _ in found.values()])
    return [Group(ranges, examples[run_id], run_id) for run_id, ranges in found.values()]
