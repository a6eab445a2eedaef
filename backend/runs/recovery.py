"""Returning runs to the queue when their holder has died, frozen or been told to stop."""

from sqlalchemy import bindparam, select

from backend.clock import now
from backend.db import execute, transaction
from backend.models import Reason, Run, Status, StepKind
from backend.runs.lease import Lease
from backend.runs.trace import RunTrace

MOST_RECOVERIES = 4  # in a row, with no step finished between them

_EXPIRED = select(Run.id).where(Run.status == Status.RUNNING, Run.lease_until < bindparam("now"))


def recover_expired() -> None:
    for run_id in execute(_EXPIRED, {"now": now()}).scalars().all():
        with transaction():
            trace = RunTrace.locked(run_id)
            if trace.status is Status.RUNNING and trace.run.lease_until < now():
                _take_back(trace, planned=False)


def hand_back(lease: Lease) -> None:
    with transaction():
        trace = RunTrace.locked(lease.run_id)
        if trace.lease_token == lease.token:
            _take_back(trace, planned=True)
    lease.lose()


def _take_back(trace: RunTrace, planned: bool) -> None:
    recoveries = trace.run.recoveries + (not planned)
    trace.record_interruption()
    if recoveries > MOST_RECOVERIES:
        advice = "The run itself may be the cause; see the workers' logs."
        trace.fail(Reason.WORKER_LOST, f"Its worker died {recoveries} times in a row. {advice}")
    else:
        trace.add(StepKind.RECOVERED, planned=planned)
        trace.enqueue(trace.run.provider_uid)
    trace.set(recoveries=recoveries)
    trace.flush()
