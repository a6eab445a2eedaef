"""Removing old content. Receipts, drop records and the facts of each step stay."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, and_, delete, exists, func, select, text, update

from backend import installation
from backend.clock import now
from backend.db import execute, is_sqlite, transaction
from backend.models import (
    Batch,
    BatchRow,
    Installation,
    Revision,
    Run,
    RunSource,
    Source,
    StepRow,
    Upload,
    Worker,
)
from backend.runs.lease import keeper

RUNS_PER_TRANSACTION = 200
SCRATCH_LIFETIME = timedelta(days=1)


@dataclass(frozen=True)
class Removal:
    runs: int
    revisions: int


def preview(days: int) -> Removal:
    expired = _expired(days)
    runs = execute(select(func.count()).select_from(Run).where(expired)).scalar_one()
    revisions = execute(
        select(func.count()).select_from(Revision).where(_unneeded(days, ~Run.purged & ~expired))
    )
    return Removal(runs, revisions.scalar_one())


def purge() -> None:
    with transaction():
        execute(delete(Upload).where(Upload.created_at < now() - SCRATCH_LIFETIME))
        execute(delete(Worker).where(Worker.alive_until < now() - SCRATCH_LIFETIME))
    # The setting is read again for each portion, so switching retention off stops it at once.
    while (days := installation.current().retention_days) and not keeper().stopping.is_set():
        if not _purge_some_runs(days) and not _purge_some_revisions(days):
            if is_sqlite():
                execute(text("PRAGMA wal_checkpoint(TRUNCATE)")).close()  # the log still holds the old pages
            return


def _expired(days: int) -> ColumnElement[bool]:
    cutoff = now() - timedelta(days=days)
    newest = select(Run.id).where(Run.created_at < cutoff).order_by(Run.created_at.desc()).limit(1)
    ids = Run.id.between(installation.current().purged_below or 0, execute(newest).scalar() or 0)
    return and_(ids, ~Run.purged, Run.finished_at.is_not(None), Run.finished_at < cutoff)


def _unneeded(days: int, keeps_content: ColumnElement[bool]) -> ColumnElement[bool]:
    deleted = select(Source.uid).where(Source.deleted_at < now() - timedelta(days=days))
    carried = and_(RunSource.uid == Revision.source_uid, RunSource.revision == Revision.number)
    needed = exists().where(carried, Run.id == RunSource.run_id, keeps_content)
    return and_(Revision.source_uid.in_(deleted), ~Revision.purged, ~needed)


def _purge_some_runs(days: int) -> bool:
    found = select(Run.id, Run.batch_id, Run.batch_row).where(_expired(days)).order_by(Run.id)
    runs = execute(found.limit(RUNS_PER_TRANSACTION)).all()
    if not runs:
        return False
    ids = [run.id for run in runs]
    with transaction():
        execute(update(Run).where(Run.id.in_(ids)).values(purged=True, prompt="", answer=None, message=None))
        execute(update(StepRow).where(StepRow.run_id.in_(ids)).values(content=None))
        for batch_id in {run.batch_id for run in runs if run.batch_row}:
            numbers = [run.batch_row for run in runs if run.batch_id == batch_id]
            execute(delete(BatchRow).where(BatchRow.batch_id == batch_id, BatchRow.number.in_(numbers)))
            execute(
                update(Batch)
                .where(Batch.id == batch_id, ~exists().where(BatchRow.batch_id == batch_id))
                .values(prompt="")
            )
        kept = (
            select(Run.id)
            .where(Run.id >= (installation.current().purged_below or 0), ~Run.purged)
            .order_by(Run.id)
        )
        execute(update(Installation).values(purged_below=execute(kept.limit(1)).scalar() or ids[-1]))
    return True


def _purge_some_revisions(days: int) -> bool:
    keys = execute(
        select(Revision.source_uid, Revision.number).where(_unneeded(days, ~Run.purged)).limit(20)
    ).all()
    emptied: dict[str, Any] = {
        "text": "",
        "description": "",
        "front_matter": "",
        "files": {},
        "file_paths": [],
    }
    with transaction():
        for uid, number in keys:
            execute(update(Revision).filter_by(source_uid=uid, number=number).values(purged=True, **emptied))
    return bool(keys)
