"""Recording and applying decisions, in one process and on workers."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from langgraph.types import Command

from benchmarks.speed.lab import Lab
from benchmarks.speed.measuring import Result, in_turns, timed, until
from benchmarks.speed.orders import PROVIDER_SECONDS
from benchmarks.speed.stores import Store, config
from pausedesk.bootstrap.desk import Desk
from pausedesk.models.decisions import Reply
from pausedesk.models.inbox import Listed, PauseQuery
from pausedesk.rules.access import OPERATOR

APPROVE = Reply(action="approve")
BACKLOG = 500


def one_decision(lab: Lab) -> Iterator[Result]:
    for kind in ("SQLite", "PostgreSQL"):
        times = _against_a_bare_resume(lab.new_store(kind, 500, all_paused=True))
        yield Result(f"{kind}: a decision recorded and applied, against a bare resume", *times, at_most=2)


def workers(lab: Lab) -> Iterator[Result]:
    for seconds, work in (("", "a graph that never waits"), ("0.25", "a payment call of 250 ms")):
        times = in_turns({count: partial(_drain, lab, count, seconds) for count in (1, 2)}, 3)
        yield Result(
            f"PostgreSQL: a decision on two applier processes, against one; {work}", times[2], times[1], at_least=1.6
        )


def _waiting(desk: Desk) -> list[Listed]:
    desk.indexer.catch_up()
    return desk.inbox.page(OPERATOR, PauseQuery(limit=BACKLOG)).items


def _against_a_bare_resume(store: Store) -> tuple[float, float]:
    with store.desk() as desk, store.graph() as graph:
        pauses = _waiting(desk)

        def decide() -> None:
            pause = pauses.pop()
            desk.voting.vote(OPERATOR, pause.id, APPROVE)
            desk.applier.apply(pause.thread_id)

        def resume() -> None:
            pause = pauses.pop()
            graph.invoke(Command(resume={"approved": True}), config(pause.thread_id), durability="sync")

        times = in_turns({"ours": partial(timed, decide), "bare": partial(timed, resume)}, len(pauses) // 2)
        assert _waiting(desk) == []
    return times["ours"], times["bare"]


def _drain(lab: Lab, count: int, provider_seconds: str) -> float:
    """Milliseconds per decision of a backlog, by the decisions' own records of when they ended."""
    store = lab.new_store("PostgreSQL", BACKLOG, all_paused=True)
    with store.desk() as desk, ExitStack() as stack:
        pauses = _waiting(desk)
        for pause in pauses:
            desk.voting.vote(OPERATOR, pause.id, APPROVE)
        env = os.environ | {PROVIDER_SECONDS: provider_seconds}
        for _ in range(count):
            stack.enter_context(store.process("worker", env=env, stderr=subprocess.DEVNULL))
        until(lambda: not desk.applier.due(1), every=0.5)
        decisions = desk.results.page(OPERATOR, limit=BACKLOG).items
    # The first tenth is left out, so that a worker which starts a moment later is not counted as slow.
    ends = sorted(d.finished_at for d in decisions if d.finished_at and d.status == "applied")[BACKLOG // 10 :]
    assert len(ends) == BACKLOG - BACKLOG // 10
    return (ends[-1] - ends[0]).total_seconds() * 1000 / (len(ends) - 1)
