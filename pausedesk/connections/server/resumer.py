"""The `Resumer` that has a server run its own graphs."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace

from pausedesk.connections.server.assistants import Assistants
from pausedesk.connections.server.client import Server
from pausedesk.connections.server.held import HeldOnServer
from pausedesk.connections.server.reading import read_thread
from pausedesk.connections.server.sendings import Sendings
from pausedesk.errors import Finding, ShuttingDown, Unavailable
from pausedesk.models.threads import Pause, Thread
from pausedesk.store.desk.locks import ThreadLocks

# A command that waits for a thread asks again at once, so the resumer sets the pace at which the server is asked.
BUSY_SECONDS = 0.5


class ServerResumer:
    def __init__(
        self,
        server: Server,
        assistants: Assistants,
        locks: ThreadLocks,
        sendings: Sendings,
        any_question: Collection[str] = (),
    ) -> None:
        self._server, self._assistants, self._locks, self._sendings = server, assistants, locks, sendings
        self._any_question, self._drained = any_question, threading.Event()

    @property
    def graphs(self) -> Collection[str]:
        """Any that has work, as the server has them all."""
        return self._sendings.graphs()

    def examine(self, thread: Thread) -> None:
        thread.graph, obstacle = self._assistants.owner(thread)
        thread.same_question = thread.graph not in self._any_question
        thread.pauses = [replace(pause, obstacle=pause.obstacle or obstacle) for pause in thread.pauses]

    def warning(self, thread: Thread, pause: Pause) -> Finding | None:
        if pause.kind == "error" and pause.answers and pause.doubted is None:
            what = f"{'/'.join(pause.path)} keeps the answer that it failed on, and a server cannot take that back."
            return Finding("warning", what, "A retry runs the node again on the same answer.")
        return None

    @contextmanager
    def hold(self, thread_id: str) -> Iterator[HeldOnServer | None]:
        """A thread also counts as held by another while a run of it goes on, or may be about to."""
        if self._drained.is_set():
            raise ShuttingDown("The desk is shutting down")
        with self._locks.hold(thread_id) as confirm:
            if confirm:
                reading = read_thread(self._server, thread_id)
                # The pauses of a thread that cannot be read have not gone, so their decisions must not go stale.
                for pause in reading.pauses:
                    if pause.kind == "unreadable":
                        raise Unavailable(f"Work on the thread {thread_id} waits. {pause.error}")
                if not reading.is_busy and self._sendings.catch_up(self._server, thread_id, reading):
                    yield HeldOnServer(self._server, self._assistants, self._sendings, self._drained, confirm, reading)
                    return
        if confirm:
            self._drained.wait(BUSY_SECONDS)
        yield None

    def drain(self) -> None:
        """The server's runs go on. The next holder of each thread finds how it ended."""
        self._drained.set()
