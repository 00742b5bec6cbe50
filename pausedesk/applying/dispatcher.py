"""Finds the threads that have work by polling the desk database. Processes share the work by the threads' locks."""

import threading
import time
from concurrent.futures import Future
from functools import partial

from pausedesk.applying.applier import Applier
from pausedesk.applying.loops import RETRY_SECONDS, Loop
from pausedesk.applying.slots import Slots


class Dispatcher(Loop):
    def __init__(self, applier: Applier, wake: threading.Event, slots: Slots) -> None:
        super().__init__("jobs", 0.25, self._dispatch, wake)
        self._applier, self._slots, self.activities = applier, slots, [slots.activity, self]
        self._resting: dict[str, float] = {}

    def stop(self) -> None:
        super().stop()
        self._slots.stop()

    def _dispatch(self) -> None:
        for thread_id, until in list(self._resting.items()):
            if until < time.monotonic():
                del self._resting[thread_id]
        for thread_id in self._applier.due(self._slots.concurrency + self._slots.running + len(self._resting)):
            if thread_id not in self._resting and (run := self._slots.start(thread_id)):
                run.add_done_callback(partial(self._ended, thread_id))

    def _ended(self, thread_id: str, run: Future[object]) -> None:
        # A thread that is locked elsewhere, or that fails, must not crowd out the others.
        if not run.result():
            self._resting[thread_id] = time.monotonic() + RETRY_SECONDS
        self._wake.set()
