"""Steering a batch: pause, resume, cancel, and running some of its rows again."""

from collections.abc import Callable
from functools import partial

from sqlalchemy import ColumnElement, and_, bindparam, exists, select, update

from backend import audit
from backend.actor import Actor
from backend.batches.submit import queue_rows
from backend.clock import now
from backend.db import db, execute, transaction
from backend.errors import Conflict, Forbidden, NotFound
from backend.models import UNFINISHED, Batch, DropReason, Reason, Run, RunSource, Source, Status
from backend.runs import cancel as cancelling
from backend.runs import dispatch, submit


def _went_without(source_is: ColumnElement[bool]) -> ColumnElement[bool]:
    drop = and_(RunSource.run_id == Run.id, RunSource.drop_reason == DropReason.DEACTIVATED)
    source = and_(Source.uid == RunSource.uid, Source.deleted_at.is_(None), source_is)
    return and_(Run.drop_count > 0, exists().where(drop, source))


# While a source is off, or once it is deleted, running its rows again would change nothing.
AFFECTED = _went_without(Source.active.is_(True))
_STILL_OFF = _went_without(Source.active.is_(False))
FAILED = Run.status == Status.FAILED
INCOMPLETE = Run.reason.in_([Reason.CUT_OFF, Reason.NO_ANSWER])


def get(actor: Actor, batch_id: int) -> Batch:
    batch = db.session.get(Batch, batch_id)
    if batch is None or not actor.may_see(batch.user_uid):
        raise NotFound(f"There is no batch {batch_id}, or it is not yours.")
    return batch


def rows_of(batch_id: int) -> ColumnElement[bool]:
    """Selects the newest run of each of a batch's rows."""
    return and_(Run.batch_id == batch_id, Run.batch_row.is_not(None))


def has_rows(batch_id: int, which: ColumnElement[bool]) -> bool:
    return execute(select(Run.id).where(rows_of(batch_id), which).limit(1)).first() is not None


def set_paused(actor: Actor, batch_id: int, paused: bool) -> None:
    with transaction():
        _steer(actor, batch_id).paused = paused
    dispatch.wake()


def cancel(actor: Actor, batch_id: int) -> None:
    with transaction():
        batch = _steer(actor, batch_id)
        ended = {"status": Status.CANCELLED, "reason": Reason.CANCELLED, "lane": None, "finished_at": now()}
        queued = update(Run).where(rows_of(batch_id), Run.status == Status.QUEUED)
        execute(queued.values(**ended, message=f"Its batch was cancelled by {actor.name}."))
        _stop(actor, rows_of(batch_id))
        batch.paused = False
        audit.record(actor, audit.Action.CANCELLED, "batch", batch_id, f"Batch {batch_id}")


def run_again(actor: Actor, batch_id: int, which: ColumnElement[bool]) -> int:
    """Queue a new run for each row that matches. The old runs are stopped, and stay as history."""
    with transaction():
        batch = _steer(actor, batch_id)
        _stop(actor, and_(rows_of(batch_id), which))
        chosen = and_(rows_of(batch_id), which, Run.status.not_in(UNFINISHED), ~Run.purged)
        old = execute(select(Run.id, Run.batch_row, Run.prompt).where(chosen).order_by(Run.batch_row)).all()
        if old:
            request = submit.RunRequest(**submit.request_of(db.session.get_one(Run, old[0].id)))
            shared = submit.new_row(Actor.of(batch.user), request, batch_id)
            execute(
                update(Run).where(Run.id == bindparam("old")),
                [{"old": run.id, "batch_row": None} for run in old],
            )
            queue_rows(
                shared,
                ({"rerun_of": run.id, "batch_row": run.batch_row, "prompt": run.prompt} for run in old),
            )
    dispatch.wake()
    return len(old)


def mend(actor: Actor, batch_id: int) -> int:
    queued = run_again(actor, batch_id, AFFECTED)
    if not queued and has_rows(batch_id, _STILL_OFF):
        raise Conflict("What these rows went without is still switched off. Switch it on first.", "still_off")
    return queued


def _stop(actor: Actor, which: ColumnElement[bool]) -> None:
    under_way = select(Run.id).where(which, Run.status.in_(UNFINISHED)).order_by(Run.id)
    for run_id in execute(under_way).scalars().all():
        cancelling.stop(actor, run_id)


def _steer(actor: Actor, batch_id: int) -> Batch:
    if not actor.may_steer(get(actor, batch_id).user_uid):
        raise Forbidden("Only the person who started a batch, or an admin, can change it.")
    return db.session.get_one(Batch, batch_id, with_for_update={"of": Batch, "key_share": True})


ACTIONS: dict[str, Callable[[Actor, int], int | None]] = {
    "pause": partial(set_paused, paused=True),
    "resume": partial(set_paused, paused=False),
    "cancel": cancel,
    "rerun-affected": mend,
    "retry-failed": partial(run_again, which=FAILED),
    "retry-incomplete": partial(run_again, which=INCOMPLETE),
}
