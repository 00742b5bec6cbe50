"""The connection that has a server run its own graphs."""

import threading
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import timedelta

from pausedesk.applying.applier import Applier
from pausedesk.connections.feed import Feed
from pausedesk.connections.interface import Connection, Opening, Parts
from pausedesk.connections.server.assistants import Assistants
from pausedesk.connections.server.backend import ServerBackend
from pausedesk.connections.server.client import Server
from pausedesk.connections.server.held import HeldOnServer
from pausedesk.connections.server.reading import read_thread
from pausedesk.connections.server.sendings import Sendings
from pausedesk.errors import Finding, ShuttingDown, Unavailable
from pausedesk.models.data import digest
from pausedesk.models.threads import Pause, Thread
from pausedesk.store.desk.locks import ThreadLocks

# A command that waits for a thread asks again at once, so this sets the pace at which the server is asked.
BUSY_SECONDS = 0.5
# A request that has made no run after this many timeouts counts as lost, and its work is sent again.
TIMEOUTS_UNTIL_LOST = 6


class ServerConnection(Connection):
    no_graphs = "The server has listed no assistant."
    opens = "The server answers. Assistants: {graphs}"

    def __init__(self, opening: Opening) -> None:
        """Makes no request, so that a desk opens while its server is down."""
        super().__init__(opening)
        settings, tables, stack = self.settings.server, self.tables, opening.stack
        self._server, self._drained = stack.enter_context(closing(Server(settings))), threading.Event()
        identity = digest({key.lower(): value.get_secret_value() for key, value in settings.headers.items()})
        self.registry = self._assistants = Assistants(self._server, identity)
        self.backend = ServerBackend(self._server, self._assistants.refresh)
        self._locks = stack.enter_context(closing(ThreadLocks(tables.database, tables.store_name)))
        lost_after = settings.timeout * TIMEOUTS_UNTIL_LOST
        self._sendings = Sendings(tables, lost_after)
        # A server says whether a thread is running, so there is nothing to wait for.
        self.least_poll, self.quiet_for = settings.poll, timedelta()

    def carry(self, parts: Parts) -> tuple[Applier, Feed]:
        """At a shutdown the server's runs go on. The next holder of each thread finds how it ended."""
        applier = Applier(self.tables.launches, lambda: self.graphs, self.steps(self, parts).step, self._drained.set)
        return applier, Feed(parts.access, self.tables)

    @property
    def graphs(self) -> Collection[str]:
        """Any that has work, as the server has them all."""
        return self.tables.launches.graphs_with_work()

    def examine(self, thread: Thread) -> None:
        thread.graph, obstacle = self._assistants.owner(thread)
        thread.same_question = self.settings.asks_the_same(thread.graph)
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
