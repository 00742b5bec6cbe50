"""Which runner processes are in mid-run, so that a kill can be aimed at one of them or at its parent."""

import multiprocessing
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import lock_descriptor

# A run that has lasted longer is left alone, so that it is the time limit which ends a node that hangs.
YOUNG_SECONDS = 1


class Run(NamedTuple):
    runner: int
    parent: int


@contextmanager
def announced(folder: Path) -> Iterator[None]:
    """The file is locked, because a runner that is killed leaves it behind."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    with (path := folder / f"{os.getpid()}-{parent.pid}.run").open("w") as file:
        lock_descriptor(file.fileno(), poll_interval=0.001)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def in_mid_run(folder: Path) -> list[Run]:
    found = []
    for path in sorted(folder.glob("*.run")):
        with suppress(FileNotFoundError), path.open() as file:
            is_young = path.stat().st_mtime > time.time() - YOUNG_SECONDS
            if is_young and not lock_descriptor(file.fileno(), blocking=False):
                found.append(Run(*map(int, path.stem.split("-"))))
    return found
