"""Opening a long thread's history."""

from collections.abc import Iterator
from functools import partial

from benchmarks.speed.lab import Lab
from benchmarks.speed.measuring import Result, in_turns, timed
from pausedesk.bootstrap.desk import Desk
from pausedesk.rules.access import OPERATOR
from tests.support.long_thread import run_long


def opening(lab: Lab) -> Iterator[Result]:
    store = lab.new_store("SQLite", 1)
    with store.graph() as graph, store.desk() as desk:
        for length in (50, 5000):
            run_long(graph.checkpointer, str(length), length)
        times = in_turns({length: partial(timed, partial(_open, desk, length)) for length in ("50", "5000")}, 50)
    yield Result("Read the page of a thread of 5,000 checkpoints, against one of 50", times["5000"], times["50"])


def _open(desk: Desk, thread_id: str) -> None:
    story = desk.history.story(OPERATOR, thread_id)
    desk.history.inspect(OPERATOR, thread_id, story.steps[-1].checkpoint_id)
