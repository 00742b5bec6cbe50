"""The background work of a running desk: following the source, applying decisions, and periodic chores."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass

from pausedesk.applying.applier import Applier
from pausedesk.applying.dispatcher import Dispatcher
from pausedesk.applying.loops import Activity, Loop
from pausedesk.applying.slots import Slots
from pausedesk.plugin import Chore
from pausedesk.store.room import Room
from pausedesk.threads.indexer import Indexer


@dataclass(frozen=True)
class Background:
    indexer: Indexer
    applier: Applier
    chores: Mapping[str, Chore]
    work_recorded: threading.Event
    room: Room | None
    """None if neither database is PostgreSQL."""
    duties: Mapping[str, Chore]
    """What each process does for itself, also one that applies nothing."""
    announced: Callable[[], AbstractContextManager[None]]
    """Tells the desk's other processes that this one runs."""
    least_poll_seconds: float = 0
    """For a source that must not be asked more often."""

    @contextmanager
    def running(
        self, *, apply: bool = True, concurrency: int | None = None, poll_seconds: float = 0.25
    ) -> Iterator[list[Activity]]:
        """Run the work in this process. The activities say what is going wrong, if anything is.

        Without `apply`, it only follows the source and notifies, and leaves the rest to other processes.
        """
        loops = [Loop("index", max(poll_seconds, self.least_poll_seconds), self.indexer.poll)]
        loops += [Loop(name, *duty) for name, duty in self.duties.items()]
        driver: Dispatcher | None = None
        if apply:
            slots = Slots(self.applier, concurrency, self.room)
            driver = Dispatcher(self.applier, self.work_recorded, slots)
            loops += [Loop(name, *chore) for name, chore in self.chores.items()]
            slots.warm_up()
        else:
            # With no worker at all, this is the only process that can tell anyone so.
            loops.append(Loop("notifications", *self.chores["notifications"]))
        with self.announced(), ExitStack() as stack:
            parts: list[Loop | Dispatcher] = [*loops, driver] if driver else [*loops]
            for part in parts:
                part.start()
                stack.callback(part.stop)
            yield [*loops, *(driver.activities if driver else ())]
