"""One decision at a time: applied by the desk, or handed to the application."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from statistics import median
from typing import Any
from unittest.mock import patch

from langgraph.types import Command

import pausedesk_client
from benchmarks.speed.lab import DATABASES, Lab
from benchmarks.speed.measuring import Result, in_turns, timed
from benchmarks.speed.serving import Client
from benchmarks.speed.stores import Store, config
from pausedesk.models.decisions import Reply
from pausedesk.models.inbox import Listed, PauseQuery
from pausedesk.rules.access import OPERATOR
from pausedesk.store.desk.database import Database
from tests.support.desks import Desk

APPROVE = Reply(action="approve")
BACKLOG = 500


def one_decision(lab: Lab) -> Iterator[Result]:
    for kind, target in zip(DATABASES, (1.5, 2), strict=True):
        store = lab.new_store(kind, BACKLOG, all_paused=True)
        with store.desk(pool=True) as desk, store.graph() as graph:
            pauses = waiting(desk)
            rivals = {"ours": partial(_decide, desk, pauses), "bare": partial(_resume, graph, pauses)}
            times = in_turns(rivals, BACKLOG // 2)
            assert waiting(desk) == []
        yield Result(f"{kind}: a decision recorded and applied, against a bare resume", *times.values(), at_most=target)


def writers_lock(lab: Lab) -> Iterator[Result]:
    """The graph runs in this process, so that one clock sees every transaction."""
    write, held, depth = Database.write, [], []

    @contextmanager
    def clocked(database: Database, *, in_turn: bool = True) -> Iterator[Any]:
        with write(database, in_turn=in_turn) as connection:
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
                whole.append(_decide(desk, pauses))
    work = "PostgreSQL: a decision's time under the writers' lock, against its whole time"
    yield Result(work, median(held), median(whole), at_most=0.15)


def handing_off(lab: Lab) -> Iterator[Result]:
    for kind in DATABASES:
        times = _hand_off(lab.new_store(kind, 200, all_paused=True))
        work = f"{kind}: from a vote until the waiting application has its answer, against a bare resume"
        yield Result(work, *times, at_most=2)


def waiting(desk: Desk) -> list[Listed]:
    desk.indexer.catch_up()
    return desk.inbox.page(OPERATOR, PauseQuery(limit=BACKLOG)).items


def _decide(desk: Desk, pauses: list[Listed]) -> float:
    def decide() -> None:
        desk.voting.vote(OPERATOR, pause.id, APPROVE)
        desk.applier.apply(pause.thread_id)

    pause = pauses.pop()
    return timed(decide)


def _resume(graph: Any, pauses: list[Listed]) -> float:
    thread = config(pauses.pop().thread_id)
    return timed(lambda: graph.invoke(Command(resume={"approved": True}), thread, durability="sync"))


def _hand_off(store: Store) -> list[float]:
    with store.desk(resume="application") as desk:
        pauses = waiting(desk)
    with (
        store.serve("--resume", "application") as (port, _),
        store.graph() as graph,
        closing(pausedesk_client.Desk(f"http://127.0.0.1:{port}")) as application,
        ThreadPoolExecutor(1) as pool,
    ):
        reviewer = Client(port)

        def take(thread_id: str) -> float:
            with application.next_decision(thread_id=thread_id, timeout=60) as decision:
                taken_at = time.perf_counter()
                graph.invoke(decision.command, config(thread_id))
            return taken_at

        def vote() -> float:
            taking = pool.submit(take, (pause := pauses.pop()).thread_id)
            time.sleep(0.1)
            start = time.perf_counter()
            reviewer.fetch(f"/api/v1/pauses/{pause.id}/votes", {"action": "approve"})
            return (taking.result() - start) * 1000

        return [*in_turns({"ours": vote, "bare": partial(_resume, graph, pauses)}, len(pauses) // 2).values()]
