"""The background work of a running desk: following the store, applying decisions, and periodic chores."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from pausedesk.desk import Desk
from pausedesk.service.local import LocalApplier
from pausedesk.service.loops import Activity, Loop

if TYPE_CHECKING:
    from pausedesk.service.shared import SharedWorker

POLL_SECONDS = 0.25
CONCURRENCY = 4


def chores(desk: Desk) -> dict[str, tuple[float, Callable[[], None]]]:
    """By name, how many seconds lie between two runs, and the work. Each is safe to run in several processes."""
    return {
        "deadlines": (5, desk.queue.enforce_deadlines),
        "held decisions": (30, desk.parts.applier.recheck_held),
        "payments": (10, desk.refunds.settle_payments),
        "notifications": (2, desk.notices.deliver),
    }


@contextmanager
def running(
    desk: Desk, *, apply: bool = True, concurrency: int = CONCURRENCY, poll_seconds: float = POLL_SECONDS
) -> Iterator[list[Activity]]:
    """Run the background work in this process. The activities say what is going wrong, if anything is.

    Without `apply`, it only follows the checkpoint store, and leaves the rest to workers.
    """
    loops = [Loop("index", poll_seconds, desk.parts.indexer.poll)]
    driver: LocalApplier | SharedWorker | None = None
    if apply and desk.parts.database.is_postgres:
        from pausedesk.service import shared

        driver = shared.SharedWorker(desk, chores(desk), concurrency)
    elif apply:
        driver = LocalApplier(desk, concurrency)
        loops += [Loop(name, seconds, work) for name, (seconds, work) in chores(desk).items()]
    with ExitStack() as stack:
        for part in (*loops, driver) if driver else loops:
            part.start()
            stack.callback(part.stop)
        yield [*loops, *(driver.activities if driver else ())]
