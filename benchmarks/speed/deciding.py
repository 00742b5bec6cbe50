"""One decision at a time: applied by the desk, or handed to the application."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median
from typing import Any
from unittest.mock import patch

from langgraph.types import Command

import pausedesk_client
from benchmarks.speed.lab import DATABASES, Lab
from benchmarks.speed.measuring import Result, in_turns, timed
from benchmarks.speed.stores import config
from pausedesk.models.decisions import Reply
from pausedesk.models.inbox import Listed, PauseQuery
from pausedesk.rules.access import OPERATOR
from pausedesk.store.desk.database import Database
from tests.support.desks import Desk
from tests.support.handing import client_of

APPROVE = Reply(action="approve")
BACKLOG = 500


def one_decision(lab: Lab) -> Iterator[Result]:
    for kind, target in zip(DATABASES, (1.5, 2), strict=True):
        store = lab.new_store(kind, BACKLOG, all_paused=True)
        with store.desk(runners=True) as desk, store.graph() as graph:
            pauses = waiting(desk)
            rivals = {"ours": partial(decide, desk, pauses), "bare": partial(resume, graph, pauses)}
            times = in_turns(rivals, BACKLOG // 2)
            assert waiting(desk) == []
        yield Result(f"{kind}: a decision recorded and applied, against a bare resume", *times.values(), at_most=target)


def writers_lock(lab: Lab) -> Iterator[Result]:
    """The graph runs in this process, so that one clock sees every transaction."""
    write, held, depth = Database.write, [], []

    @contextmanager
    def clocked(database: Database, *, in_turn: bool = True, has_text: bool = True) -> Iterator[Any]:
        with write(database, in_turn=in_turn, has_text=has_text) as connection:
            depth.append(time.perf_counter())
            yield connection
        start = depth.pop()
        if in_turn and not depth:
            held[-1] += (time.perf_counter() - start) * 1000

    with lab.new_store("PostgreSQL", 200, all_paused=True).desk() as desk:
        pauses, whole = waiting(desk), []
        with patch.object(Database, "write", clocked):
            while pauses:
                held.append(0.0)
                whole.append(decide(desk, pauses))
    work = "PostgreSQL: a decision's time under the writers' lock, against its whole time"
    yield Result(work, median(held), median(whole), at_most=0.05)


def guarded(lab: Lab) -> Iterator[Result]:
    """Only the run is timed, and not the take before it or the outcome after it."""
    for kind in DATABASES:
        store = lab.new_store(kind, 400, all_paused=True)
        with store.desk(resume="application") as desk, store.graph() as graph, client_of(desk) as application:
            pauses = waiting(desk)
            times = in_turns(
                {
                    1: partial(_guarded, desk, application, graph, pauses),
                    2: partial(_after_a_vote, desk, application, graph, pauses),
                },
                len(pauses) // 2,
            )
        yield Result(f"{kind}: a guarded resume in the application, against a bare one", *times.values(), at_most=1.1)


def waiting(desk: Desk) -> list[Listed]:
    desk.indexer.catch_up()
    return desk.inbox.page(OPERATOR, PauseQuery(limit=BACKLOG)).items


def decide(desk: Desk, pauses: list[Listed]) -> float:
    def work() -> None:
        desk.voting.vote(OPERATOR, pause.id, APPROVE)
        desk.applier.apply(pause.thread_id)

    pause = pauses.pop()
    return timed(work)


def resume(graph: Any, pauses: list[Listed]) -> float:
    thread = config(pauses.pop().thread_id)
    return timed(lambda: graph.invoke(Command(resume={"approved": True}), thread, durability="sync"))


def _guarded(desk: Desk, application: pausedesk_client.Desk, graph: Any, pauses: list[Listed]) -> float:
    desk.voting.vote(OPERATOR, (pause := pauses.pop()).id, APPROVE)
    with application.next_decision(thread_id=pause.thread_id) as decision:
        return timed(lambda: graph.invoke(decision.command, config(pause.thread_id), durability="sync"))


def _after_a_vote(desk: Desk, application: pausedesk_client.Desk, graph: Any, pauses: list[Listed]) -> float:
    """A bare resume, with the same work just before it, and the same answer."""
    decision = desk.voting.vote(OPERATOR, (pause := pauses.pop()).id, APPROVE).decision
    application.status(pause.thread_id)
    command = Command(resume={pause.interrupt_id: decision.answer})
    return timed(lambda: graph.invoke(command, config(pause.thread_id), durability="sync"))
