"""The loop that executes a run, whether it is starting, resuming or being recovered.

Each turn of it stores the last action's outcome and decides on the next inside one transaction, then
acts outside it. No connection is held while a model or a tool works.
"""

import logging
import threading

from flask import current_app
from sqlalchemy.exc import SQLAlchemyError

from backend.db import release
from backend.models import Reason, Status
from backend.runs import calls, send
from backend.runs.compose import compose
from backend.runs.lease import Lease, keeper
from backend.runs.trace import LeaseLost, RunTrace

log = logging.getLogger(__name__)


def start(trace: RunTrace) -> None:
    """Compose the run, unless that has been done. Call it in the transaction that took the run."""
    if trace.transcript.composed is None:
        conditions = trace.conditions()
        # A run that has to wait after all must not hold on to today's sources.
        if trace.run.direct or not send.held_back(trace, conditions, conditions.endpoint):
            configuration = conditions.configuration
            trace.record_composition(compose(configuration, trace.run.forced), configuration.name)
    trace.flush()


def execute(trace: RunTrace) -> None:
    """Go on until the run ends, pauses, or goes back to the queue."""
    if trace.status is not Status.RUNNING:
        return
    try:
        with keeper().hold(trace.run.id, trace.lease_token) as lease:
            _advance(trace, lease)
    except LeaseLost:
        log.info("run %s: let go, because it was cancelled or recovered", trace.run.id)
    except SQLAlchemyError:
        log.exception("run %s: its step could not be stored; it will be recovered", trace.run.id)


def execute_in_background(trace: RunTrace) -> None:
    context = current_app.app_context()

    def work() -> None:
        with context:
            execute(trace)

    threading.Thread(target=work, daemon=True).start()


def _advance(trace: RunTrace, lease: Lease) -> None:
    try:
        while action := _decide(trace):
            action(lease)
            release()
            if lease.lost.is_set():
                raise LeaseLost
    except (LeaseLost, SQLAlchemyError):
        raise
    except Exception:
        log.exception("run %s: unexpected error", trace.run.id)
        with trace.writing():
            trace.fail(Reason.INTERNAL_ERROR, "Tellrun met an error of its own. Its log has the details.")


def _decide(trace: RunTrace) -> send.Action | None:
    action: send.Action | None = None
    with trace.writing():
        while trace.status is Status.RUNNING and action is None:
            conditions = trace.conditions()
            if keeper().stopping.is_set():
                trace.enqueue(trace.run.provider_uid)
            elif conditions.configuration.deleted_at:
                trace.fail(
                    Reason.CONFIGURATION_GONE, "Its configuration was deleted. Run it again with another."
                )
            elif trace.transcript.open_calls:
                action = calls.plan(trace, conditions)
            else:
                action = send.plan(trace, conditions)
    return action
