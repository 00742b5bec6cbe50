"""The background work of a running desk: following the store, applying decisions, and periodic chores."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from pausedesk.desk import Desk
from pausedesk.service.local import LocalApplier
from pausedesk.service.loops import Loop

POLL_SECONDS = 0.25


def chores(desk: Desk) -> dict[str, tuple[float, Callable[[], None]]]:
    """By name, how many seconds lie between two runs, and the work. Each is safe to run in several processes."""
    return {
        "deadlines": (5, desk.queue.enforce_deadlines),
        "held decisions": (30, desk.parts.applier.recheck_held),
        "payments": (10, desk.refunds.settle_payments),
        "notifications": (2, desk.notices.deliver),
    }


@contextmanager
def running(desk: Desk) -> Iterator[list[Loop]]:
    """Run the background work in this process. The loops say what is going wrong, if anything is."""
    loops = [Loop("index", POLL_SECONDS, desk.parts.indexer.poll)]
    loops += [Loop(name, seconds, work) for name, (seconds, work) in chores(desk).items()]
    applier = LocalApplier(desk)
    with ExitStack() as stack:
        for loop in loops:
            loop.start()
            stack.callback(loop.stop)
        applier.start()
        stack.callback(applier.stop)
        yield [*loops, applier.loop]
