"""Gets each thread's recorded work done. A connection says how one step of that is made."""

import time
from collections.abc import Callable, Collection, Mapping

from pausedesk.applying.steps import Progress
from pausedesk.plugin import Chore
from pausedesk.store.desk.launches import Launches

LOCK_POLL_SECONDS = 0.05


class Applier:
    has_processes = False
    """Whether each run takes a process, with database connections of its own."""

    def __init__(
        self,
        launches: Launches,
        graphs: Callable[[], Collection[str]],
        step: Callable[[str], Progress],
        drain: Callable[[], None] = lambda: None,
        chores: Mapping[str, Chore] = {},
    ) -> None:
        self._launches, self._graphs = launches, graphs
        self.step = step
        """Does a thread's work up to the end of one run."""
        self.drain = drain
        """Lets every run finish its current step, and starts no other."""
        self.chores = {"held decisions": Chore(30, self._recheck_postponed), **chores}

    def due(self, limit: int | None = None) -> list[str]:
        """The threads with recorded work that this process has the graph for."""
        return self._launches.due(self._graphs(), limit)

    def apply_all(self) -> None:
        """Do all recorded work that no other process is at, such as what a killed one left."""
        for thread_id in self.due():
            self.apply(thread_id, wait=False)

    def apply(self, thread_id: str, *, wait: bool = True) -> bool:
        """Do the thread's recorded work. Without `wait`, returns False if another is at it.

        Raises `Unavailable` if a database fails or the desk is shutting down; the work then stays recorded.
        """
        while (progress := self.step(thread_id)) != "done":
            if progress == "locked":
                if not wait:
                    return False
                time.sleep(LOCK_POLL_SECONDS)
        return True

    def warm_up(self, concurrency: int = 1) -> None:
        """Get ready for this many runs at once."""

    def _recheck_postponed(self) -> None:
        """A decision that waits for a breakpoint goes stale if another program passes that breakpoint."""
        for thread_id in self._launches.due(self._graphs(), postponed=True):
            self.apply(thread_id, wait=False)
