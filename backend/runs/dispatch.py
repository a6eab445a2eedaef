"""Which queued run starts next. Priority, fairness, pausing and provider limits are all one query."""

from sqlalchemy import bindparam, text, update

from backend.clock import now
from backend.db import Lock, execute, transaction
from backend.models import Reason, Run, Status
from backend.models.base import Instant
from backend.queue.connection import RUNS, queues
from backend.runs import loop
from backend.runs.trace import RUN_COLUMNS, RunTrace, new_lease

# Only the first run of each lane is looked at, so a blocked backlog costs nothing, however long it is.
# Single runs go first, oldest first. Batches take turns by lot.
_NEXT = """
    WITH RECURSIVE lanes(lane) AS (
        SELECT min(lane) FROM run WHERE lane IS NOT NULL
        UNION ALL
        SELECT (SELECT min(lane) FROM run WHERE lane > lanes.lane) FROM lanes WHERE lane IS NOT NULL
    )
    SELECT head.id FROM lanes CROSS JOIN run AS head
    WHERE head.id = (SELECT id FROM run WHERE lane = lanes.lane ORDER BY due_at, id LIMIT 1)
      AND head.due_at <= :now
      AND (head.direct OR (
          NOT (SELECT queue_paused FROM installation)
          AND NOT coalesce((SELECT paused FROM batch WHERE id = head.batch_id), false)
          AND (SELECT max_calls FROM provider WHERE uid = head.provider_uid) > (
              SELECT count(*) FROM run
              WHERE status = 'running' AND provider_uid = head.provider_uid AND NOT direct)))
    ORDER BY head.batch_id IS NOT NULL, CASE WHEN head.batch_id IS NULL THEN head.due_at END, random()
    LIMIT 1
"""
_NOW = bindparam("now", type_=Instant)
_PEEK = text(_NEXT).bindparams(_NOW)
_CLAIM = (
    update(Run)
    .where(Run.id == _PEEK.columns(Run.id).scalar_subquery(), Run.status == Status.QUEUED)
    .returning(*RUN_COLUMNS)
)


def start_next() -> RunTrace | None:
    """Claim and compose a run in one transaction. Claims take turns, which keeps provider limits exact."""
    with transaction(Lock.CLAIM):
        taking = {"status": Status.RUNNING, "reason": None, "lane": None, "now": now(), **new_lease()}
        row = execute(_CLAIM, taking).first()
        if row is None:
            return None
        trace = RunTrace(row)
        loop.start(trace)
    return trace


def wake() -> None:
    """Call a worker if a run could start now. Use it after a commit, never inside a transaction."""
    if queues().in_use and execute(_PEEK, {"now": now()}).first():
        queues().ring(RUNS)


def reconsider_budgets() -> None:
    """After a limit has changed, let the runs that wait for one find out whether they still must."""
    with transaction():
        execute(
            update(Run)
            .filter_by(status=Status.QUEUED, reason=Reason.OVER_BUDGET)
            .values(due_at=Run.created_at)
        )
    wake()
