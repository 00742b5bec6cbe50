"""Opening a long thread's history."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.speed.lab import DATABASES, Lab
from benchmarks.speed.measuring import Result, in_turns, timed
from benchmarks.speed.stores import config
from pausedesk.rules.access import OPERATOR
from tests.support.desks import Desk
from tests.support.long_thread import counting, run_long

LENGTHS = ("5000", "50")


def opening(lab: Lab) -> Iterator[Result]:
    for kind in DATABASES:
        store = lab.new_store(kind, 1000)
        with store.graph() as graph, store.desk() as desk:
            for length in LENGTHS:
                run_long(graph.checkpointer, length, int(length))
            store.sql("ANALYZE" if store.database else "PRAGMA wal_checkpoint(TRUNCATE)")
            again = in_turns({length: partial(timed, partial(_open, desk, length)) for length in LENGTHS}, 100)
            first = in_turns({length: partial(_open_after_a_step, desk, graph, length) for length in LENGTHS}, 20)
        work = f"{kind}: the page of a thread of 5,000 checkpoints"
        yield Result(f"{work}, against one of 50", *again.values(), at_most=2)
        yield Result(f"{work} that has just changed, against one of 50", *first.values())


def _open_after_a_step(desk: Desk, graph: Any, thread_id: str) -> float:
    counting().compile(graph.checkpointer).update_state(config(thread_id), {"note": {}})
    return timed(partial(_open, desk, thread_id))


def _open(desk: Desk, thread_id: str) -> None:
    story = desk.history.story(OPERATOR, thread_id)
    desk.history.inspect(OPERATOR, thread_id, story.steps[-1].checkpoint_id)
