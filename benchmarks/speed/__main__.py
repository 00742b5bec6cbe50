"""Prints a table of timings against their targets, and exits 1 if one is missed. docs/performance.md has the method."""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed import (
    agents,
    chatting,
    clicking,
    commands,
    deciding,
    distant,
    erasing,
    growing,
    history,
    indexing,
    listing,
    replaying,
    workers,
)
from benchmarks.speed.lab import Lab

GROUPS = {
    "pages": listing.pages,
    "first-reading": indexing.first_reading,
    "following": indexing.following,
    "history": history.opening,
    "records": growing.records,
    "sources": growing.sources,
    "report": chatting.reporting,
    "mask": chatting.masking,
    "decision": deciding.one_decision,
    "lock": deciding.writers_lock,
    "guard": deciding.guarded,
    "link": distant.over_a_link,
    "transaction": distant.beside_an_open_transaction,
    "agents": agents.approving,
    "workers": workers.scaling,
    "commands": commands.starting,
    "import": commands.importing,
    "replay": replaying.policy_test,
    "erase": erasing.erasing,
    "retention": erasing.retaining,
    "encrypted": erasing.searching,
    "click": clicking.approving,
}
ONLY_WHEN_NAMED = {"million": listing.million}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS | ONLY_WHEN_NAMED, default=GROUPS)
    names, met = parser.parse_args().only, True
    print("| Work | Pausedesk | Against | Ratio | Target |\n|---|--:|--:|--:|---|")
    with TemporaryDirectory(prefix="pausedesk-bench-") as folder, ExitStack() as stack:
        lab = Lab(Path(folder), stack)
        for name in names:
            for result in (GROUPS | ONLY_WHEN_NAMED)[name](lab):
                print(result, flush=True)
                met = met and result.met
    return 0 if met else 1


# A runner process imports this module too.
if __name__ == "__main__":
    sys.exit(main())
