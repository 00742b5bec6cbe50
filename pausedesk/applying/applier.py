"""Gets each thread's recorded work done, in runner processes where the desk has them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from pausedesk.applying.resumer import Resumer
from pausedesk.applying.steps import Progress, Steps
from pausedesk.connections.attached.runners import Died, Runners
from pausedesk.connections.hand_off.follower import Follower
from pausedesk.errors import Unavailable
from pausedesk.sections import TIME_LIMIT
from pausedesk.store.desk.launches import Launches

LOCK_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Applier:
    steps: Steps
    resumer: Resumer
    launches: Launches
    runners: Runners | None
    """With none, graphs run in this process and have no time limit."""
    time_limits: Mapping[str | None, timedelta]
    """Of the graphs that have one of their own."""
    follower: Follower | None = None
    """Under the hand-off, it takes the place of the steps."""

    def due(self, limit: int | None = None) -> list[str]:
        """The threads with recorded work that this process has the graph for."""
        return self.launches.due(self.resumer.graphs, limit)

    def apply_all(self) -> None:
        """Do all recorded work that no other process is at, such as what a killed one left."""
        for thread_id in self.due():
            self.apply(thread_id, wait=False)

    def recheck_postponed(self) -> None:
        """A decision that waits for a breakpoint goes stale if another program passes that breakpoint."""
        for thread_id in self.launches.due(self.resumer.graphs, postponed=True):
            self.apply(thread_id, wait=False)

    def apply(self, thread_id: str, *, wait: bool = True) -> bool:
        """Do the thread's recorded work. Without `wait`, returns False if another is at it.

        Raises `Unavailable` if a database fails or the desk is shutting down; the work then stays recorded.
        """
        while (progress := self._step(thread_id)) != "done":
            if progress == "locked":
                if not wait:
                    return False
                time.sleep(LOCK_POLL_SECONDS)
        return True

    def warm_up(self) -> None:
        if self.runners:
            self.runners.warm_up()

    def drain(self) -> None:
        """Let every run finish its current step, and start no other."""
        (self.runners or self.resumer).drain()

    def _step(self, thread_id: str) -> Progress:
        if self.follower:
            self.follower.follow(thread_id)
            return "done"
        if self.runners is None:
            return self.steps.step(thread_id)
        work = self.steps.recorded(thread_id) if self.time_limits else []
        try:
            return self.runners.step(thread_id, self.time_limits.get(work[0].graph, TIME_LIMIT) if work else TIME_LIMIT)
        except Died as death:
            if not death.begun and self.steps.recorded(thread_id):
                raise Unavailable(f"The thread {thread_id!r} could not be read. {death.failure.error}") from None
            self.steps.note_death(thread_id, death.begun, death.failure)
            return "more"
