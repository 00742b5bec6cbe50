"""Applying decisions on several workers."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from benchmarks.speed.deciding import APPROVE, BACKLOG, waiting
from benchmarks.speed.lab import Lab
from benchmarks.speed.measuring import Result, in_turns, until
from benchmarks.speed.orders import PROVIDER_SECONDS
from pausedesk.rules.access import OPERATOR


def scaling(lab: Lab) -> Iterator[Result]:
    times = in_turns({count: partial(_drain, lab, count, "0.25") for count in (2, 1)}, 3)
    work = "PostgreSQL: a decision whose payment call takes 250 ms, on two applier processes, against one"
    yield Result(work, *times.values(), at_least=1.6)


def _drain(lab: Lab, count: int, provider_seconds: str) -> float:
    """Milliseconds per decision of a backlog, by the decisions' own records of when they ended."""
    store = lab.new_store("PostgreSQL", BACKLOG, all_paused=True)
    with store.desk() as desk, ExitStack() as stack:
        pauses = waiting(desk)
        for pause in pauses:
            desk.voting.vote(OPERATOR, pause.id, APPROVE)
        env = os.environ | {PROVIDER_SECONDS: provider_seconds}
        for _ in range(count):
            stack.enter_context(store.process("worker", env=env, stderr=subprocess.DEVNULL))
        until(lambda: not desk.applier.due(1), every=0.5)
        decisions = desk.inbox.decided(OPERATOR, limit=BACKLOG).items
    # The first tenth is left out, so that a worker which starts a moment later is not counted as slow.
    ends = sorted(d.finished_at for d in decisions if d.finished_at and d.status == "applied")[BACKLOG // 10 :]
    assert len(ends) == BACKLOG - BACKLOG // 10
    return (ends[-1] - ends[0]).total_seconds() * 1000 / (len(ends) - 1)
