"""Reading a store for the first time, and following it afterwards."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any
from uuid import uuid4

from benchmarks.speed.lab import DATABASES, LARGE, SMALL, Lab
from benchmarks.speed.measuring import Result, in_turns, timed
from benchmarks.speed.stores import Store, config
from pausedesk.models.inbox import PauseQuery
from pausedesk.rules.access import OPERATOR
from pausedesk.store.checkpoints.changes import PostgresFeed
from tests.support.desks import Desk


def first_reading(lab: Lab) -> Iterator[Result]:
    small, large = (partial(_read, lab.store("SQLite", threads)) for threads in (SMALL, LARGE))
    times = in_turns({"loop": lab.get_state_loop, "pauses": partial(small, only_pauses=True), "small": small}, 7)
    work = "First indexing of 10,000 threads"
    yield Result(f"{work} until every pause is listed, against the loop", times["pauses"], times["loop"], at_least=3)
    yield Result(f"{work} to its end, against the loop", times["small"], times["loop"])
    times = in_turns({"small": small, "large": large}, 3)
    yield Result("First indexing of 100,000, against ten times that of 10,000", times["large"], times["small"] * 10)


def following(lab: Lab) -> Iterator[Result]:
    for kind in DATABASES:
        stores = [lab.store(kind, threads) for threads in (SMALL, LARGE)]
        if kind == "PostgreSQL":
            yield from _follow(stores, "PostgreSQL without the offered indexes", None)
            for store in stores:
                for statement in PostgresFeed.INDEXES:
                    store.sql(statement)
        yield from _follow(stores, kind, 2)


def _read(store: Store, *, only_pauses: bool = False) -> float:
    def read_pauses() -> None:
        while not desk.indexer.lists_every_pause():
            desk.indexer.poll()

    with store.desk() as desk:
        desk.indexer.rebuild()
        took = timed(read_pauses if only_pauses else desk.indexer.catch_up)
        assert desk.inbox.page(OPERATOR, PauseQuery()).total >= SMALL // 10
    return took


def _follow(stores: list[Store], name: str, target: float | None) -> Iterator[Result]:
    with ExitStack() as stack:
        desks = [stack.enter_context(store.desk()) for store in stores]
        graphs = [stack.enter_context(store.graph()) for store in stores]
        for desk in desks:
            desk.indexer.catch_up()
        noticing = in_turns({at: partial(_notice, desks[at], graphs[at]) for at in (0, 1)}, 30)
    yield Result(f"{name}: noticing a pause at 100,000, against 10,000", noticing[1], noticing[0], at_most=target)


def _notice(desk: Desk, graph: Any) -> float:
    thread_id = uuid4().hex
    graph.invoke({"number": 0}, config(thread_id))
    took = timed(desk.indexer.poll)
    assert desk.inbox.page(OPERATOR, PauseQuery(sort="newest", limit=1)).items[0].thread_id == thread_id
    return took
