from backend.runs import dispatch, loop
from backend.runs.lease import keeper


def work_off_queue() -> None:
    """Claim and execute runs until none is left. An rq job for each run would cost more than the run."""
    called_help = False
    while not keeper().stopping.is_set() and (trace := dispatch.start_next()):
        if not called_help:
            dispatch.wake()  # each job that finds work calls one more, until slots or work run out
            called_help = True
        loop.execute(trace)
