"""Applying decisions on several workers, and taking over from one that is killed."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from benchmarks.speed.deciding import APPROVE, BACKLOG, waiting
from benchmarks.speed.lab import Lab
from benchmarks.speed.measuring import Result, in_turns, timed, until
from benchmarks.speed.orders import PROVIDER_SECONDS
from benchmarks.speed.stores import Store
from pausedesk.models.inbox import Listed
from pausedesk.rules.access import OPERATOR


def scaling(lab: Lab) -> Iterator[Result]:
    for seconds, work in (("", "a graph that never waits"), ("0.25", "a payment call of 250 ms")):
        times = in_turns({count: partial(_drain, lab, count, seconds) for count in (1, 2)}, 3)
        yield Result(
            f"PostgreSQL: a decision on two applier processes, against one; {work}", times[2], times[1], at_least=1.6
        )


def takeover(lab: Lab) -> Iterator[Result]:
    store = lab.new_store("PostgreSQL", 20, all_paused=True)
    with store.desk() as desk, _worker(store, "") as heir:
        pauses = waiting(desk)

        def until_applied(pause: Listed) -> None:
            until(lambda: desk.results.latest(OPERATOR, pause.id).status == "applied", every=0.01)

        def undisturbed() -> float:
            desk.voting.vote(OPERATOR, (pause := pauses.pop()).id, APPROVE)
            return timed(partial(until_applied, pause))

        def after_a_kill() -> float:
            with _worker(store, "600") as victim:
                # The other is held still, so that it is the victim which starts the run.
                heir.send_signal(signal.SIGSTOP)
                try:
                    desk.voting.vote(OPERATOR, (pause := pauses.pop()).id, APPROVE)
                    until(lambda: any(each.taken for each in attempts(desk.results.latest(OPERATOR, pause.id))))
                finally:
                    heir.send_signal(signal.SIGCONT)
                    victim.kill()
            return timed(partial(until_applied, pause))

        attempts = partial(desk.results.attempts, OPERATOR)
        times = in_turns({"killed": after_a_kill, "undisturbed": undisturbed}, 5)
    yield Result(
        "From a worker's kill until another has applied its decision, against one with no kill", *times.values()
    )


@contextmanager
def _worker(store: Store, provider_seconds: str) -> Iterator["subprocess.Popen[str]"]:
    with store.process(
        "worker", env=os.environ | {PROVIDER_SECONDS: provider_seconds}, stderr=subprocess.PIPE
    ) as worker:
        assert worker.stderr and worker.stderr.readline().startswith("Working")
        yield worker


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
