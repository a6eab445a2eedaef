"""The backlog race in short legs. Contenders take turns every few seconds, so a busy host slows all."""

import gc
import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

from tests.benchmarks.bench import DATABASES, print_header, print_row, servers
from tests.benchmarks.contenders import CONTENDERS
from tests.benchmarks.races import work_off

RUNS_PER_LEG = 200
LEGS_PER_REPEAT = 5


def start(stack, name, database):
    command = [sys.executable, "-m", __name__, name, json.dumps(vars(stack.enter_context(servers(database))))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    runner = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
    leg(runner)  # to warm up
    return runner


def leg(runner):
    print(file=runner.stdin, flush=True)
    return json.loads(runner.stdout.readline())


def main(repeats):
    print_header("Backlogs of 200, by turns", "Database", *CONTENDERS)
    for database in DATABASES:
        with ExitStack() as stack:
            runners = [start(stack, name, database) for name in CONTENDERS]
            legs = [[leg(runner) for runner in runners] for _ in range(LEGS_PER_REPEAT * repeats)]
        for measure in legs[0][0]:
            medians = (
                statistics.median(result[measure] for result in own) for own in zip(*legs, strict=True)
            )
            print_row(measure, database, *medians)


if __name__ == "__main__":
    gc.set_threshold(20_000)  # as the `tellrun` command sets it; the peers get the same
    place = SimpleNamespace(**json.loads(sys.argv[2]))
    contender = CONTENDERS[sys.argv[1]](place, 0, None)
    for _ in sys.stdin:
        print(json.dumps(work_off(contender, place, RUNS_PER_LEG, contender.submit)), flush=True)
    os._exit(0)  # the peers' threads would keep the process alive
