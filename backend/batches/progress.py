"""How far a batch is, and which of its rows were composed from what."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import func, select

from backend.actor import Actor
from backend.batches.control import rows_of
from backend.clock import now
from backend.db import db, execute
from backend.models import UNFINISHED, Batch, DropReason, Run, Status
from backend.paging import Page
from backend.runs.compose import Receipt, stored_receipts

PACE_WINDOW = timedelta(minutes=2)


@dataclass(frozen=True)
class Counts:
    by_status: dict[Status, int]

    @property
    def unfinished(self) -> int:
        return sum(self.by_status[status] for status in UNFINISHED)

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
    query = select(Run.batch_id, Run.status, func.count()).where(
        Run.batch_id.in_(batch_ids), Run.batch_row.is_not(None)
    )
    for batch_id, status, count in execute(query.group_by(Run.batch_id, Run.status)):
        found[batch_id].by_status[status] = count
    return found


def time_left(batch: Batch, progress: Counts) -> timedelta | None:
    """At the pace of the last two minutes."""
    remaining = progress.by_status[Status.QUEUED] + progress.by_status[Status.RUNNING]
    if batch.paused or not remaining:
        return None
    recent = select(func.count(), func.min(Run.started_at)).where(
        rows_of(batch.id), Run.finished_at > now() - PACE_WINDOW
    )
    done, since = execute(recent).one()
    return min(now() - since, PACE_WINDOW) / done * remaining if since else None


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
    receipts = stored_receipts([run_id for run_id, _ in found.values()])
    return [Group(ranges, receipts[run_id], run_id) for run_id, ranges in found.values()]
