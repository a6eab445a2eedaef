"""`make bench` prints every table in docs/performance.md. Name sections to run only those."""

import argparse

from tests.benchmarks import features, history, load, races, relay

SECTIONS = {
    "relay": relay.main,
    "races": races.main,
    "load": load.main,
    "history": history.main,
    "features": features.main,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sections", nargs="*", metavar="|".join(SECTIONS))
parser.add_argument("--repeats", type=int, default=3)
arguments = parser.parse_args()
for name in arguments.sections or SECTIONS:
    SECTIONS[name](arguments.repeats)
