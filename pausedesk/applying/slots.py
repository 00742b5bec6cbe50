"""Decides how many threads one process works on at once, so that slow runs never starve quick ones."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from pausedesk.applying.applier import Applier
from pausedesk.applying.loops import STALL_SECONDS, Activity
from pausedesk.store.room import Room

# A run that lasts longer than this gives up its slot, and goes on beside the others.
SLOW_SECONDS = 5
# Each run is a process, so there is an end to that: this many for each slot.
RUNS_PER_SLOT = 8
CONCURRENCY = 4
# On PostgreSQL a slot is sure of three connections: all for a runner, or one for each run on a server.
CONNECTIONS_PER_SLOT = 3
CONCURRENCY_ON_POSTGRES = 3
# By default, one slot for so many allowed connections. That leaves room for more processes and the application.
ALLOWED_PER_SLOT = 16
_WARMING_UP = object()


def _fitting(room: Room) -> int:
    return max(1, min(room.allowed() // ALLOWED_PER_SLOT, CONCURRENCY_ON_POSTGRES))


class Slots:
    def __init__(self, applier: Applier, concurrency: int | None, room: Room | None) -> None:
        """`room` is given on PostgreSQL. There, slow runs make way only while half of the connections are free."""
        self._applier, self._room = applier, room
        self.concurrency = concurrency or (_fitting(room) if room else CONCURRENCY)
        self._most = self.concurrency * (CONNECTIONS_PER_SLOT if room and not applier.has_processes else RUNS_PER_SLOT)
        self._pool = ThreadPoolExecutor(self._most, thread_name_prefix="pausedesk-applier")
        self._started: dict[object, float] = {}
        self._lacked_room_at = float("-inf")
        self.activity = Activity("applier", self._stall)

    @property
    def running(self) -> int:
        return len(self._started)

    def warm_up(self) -> None:
        """Start the first runner. That takes a slot, since it takes a runner's connections."""
        self._started[_WARMING_UP] = time.monotonic()
        work = [Activity("applier"), _WARMING_UP, lambda: self._applier.warm_up(self.concurrency)]
        threading.Thread(target=self._in_slot, args=work, daemon=True).start()

    def start(self, thread_id: str) -> Future[object] | None:
        """Work on the thread, unless that has begun here or no slot is free. The result is true once it is done.

        Only one thread of the process calls this.
        """
        young = sum(time.monotonic() - at < SLOW_SECONDS for at in list(self._started.values()))
        if thread_id in self._started or young >= self.concurrency or self.running >= self._most:
            return None
        if (
            self._room
            and self._applier.has_processes
            and self.running >= self.concurrency
            and not self._room.is_half_free()
        ):
            self._lacked_room_at = time.monotonic()
            return None
        self._started[thread_id] = time.monotonic()
        return self._pool.submit(
            self._in_slot, self.activity, thread_id, lambda: self._applier.apply(thread_id, wait=False)
        )

    def stop(self) -> None:
        """Each run finishes its current step. The rest of it stays recorded."""
        self._applier.drain()
        self._pool.shutdown()

    def _in_slot(self, activity: Activity, key: object, work: Callable[[], object]) -> object:
        try:
            return activity.attempt(work)
        finally:
            del self._started[key]

    def _stall(self) -> str | None:
        started, moment = list(self._started.values()), time.monotonic()
        if len(started) >= self._most:
            return f"{self._most} slow runs have taken every process, so no other can start"
        # Where slow runs keep their slots, it is ordinary for others to wait for a while.
        if moment - self._lacked_room_at < SLOW_SECONDS and moment - max(started, default=moment) > STALL_SECONDS:
            return f"{len(started)} slow runs have taken the connections that can be spared, so no other can start"
        return None
