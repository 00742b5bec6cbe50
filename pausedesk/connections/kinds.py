"""Chooses a source's kind of connection. Each is imported only when it is needed, since LangGraph is slow to load."""

from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING

from pausedesk.connections.stores import open_store
from pausedesk.errors import DeskError, Finding
from pausedesk.models.threads import Thread
from pausedesk.sections import SourceSettings
from pausedesk.settings import Settings
from pausedesk.store.connections import address_of, parse_url

if TYPE_CHECKING:
    from starlette.routing import BaseRoute

    from pausedesk.connections.interface import Admit, Connection, Opening


def connect(opening: "Opening") -> "Connection":
    if opening.settings.protocol:
        from pausedesk.connections.aap.connection import AgentConnection

        return AgentConnection(opening)
    if opening.settings.server.url:
        from pausedesk.connections.server.connection import ServerConnection

        return ServerConnection(opening)
    if opening.settings.resume == "application":
        from pausedesk.connections.hand_off.connection import HandOffConnection

        return HandOffConnection(opening)
    from pausedesk.connections.attached.connection import AttachedConnection

    return AttachedConnection(opening)


def protocol_routes(settings: Settings, admit: "Admit") -> "list[BaseRoute]":
    """Of the kinds that speak a protocol of their own, beside the desk's API."""
    if not (names := [name for name, source in settings.each_source.items() if source.protocol]):
        return []
    from pausedesk.connections.aap.routes import mount

    return [mount(names, admit)]


class Site:
    """Where a source's threads are, for what must be known of them before a connection is made."""

    def __init__(self, settings: SourceSettings) -> None:
        self._settings, self._server = settings, settings.server.url
        self._has_store = not (self._server or settings.protocol)
        self.is_in_desk = bool(settings.protocol)
        """Whether its threads are in the desk database, where no other desk can have them."""
        elsewhere = f"the desk's requests of {settings.name}" if self.is_in_desk else self._server
        self.address = elsewhere or address_of(parse_url(settings.location))
        """Without credentials."""
        self.runs_graphs = self._has_store and settings.resume == "desk"

    def require(self) -> None:
        """Raise unless the store opens. No server is asked, so that a desk opens while its server is down."""
        if self._has_store:
            open_store(self._settings, to_run=False).close()

    def load_graphs(self) -> None:
        """Only for what that puts into the environment."""
        if self._has_store:
            from anyio.from_thread import start_blocking_portal

            from pausedesk.connections.graphs import load

            with suppress(DeskError), start_blocking_portal() as portal, ExitStack() as stack:
                load(self._settings, stack, portal, to_run=self.runs_graphs)

    def fits_key(self) -> bool | None:
        """Whether the environment's key opens the store. None if it has no encrypted row, or cannot be asked."""
        if self._has_store:
            with suppress(DeskError), closing(open_store(self._settings, to_run=False)) as store:
                return store.fits_key()
        return None

    def check(self) -> list[Finding]:
        """Of the privileges that the connection will need."""
        from pausedesk.store.checkup import check_store

        reports = not self.runs_graphs and self._settings.owns_store
        return check_store(self._settings.checkpoints, resumes=self.runs_graphs, reports=reports)

    def has_neighbour(self, address: str) -> bool:
        """Whether another store is at that address now."""
        if not self._has_store:
            return False
        with closing(open_store(self._settings, to_run=False)) as store:
            return store.has_neighbour(address)

    def read(self, thread_ids: list[str]) -> list[Thread]:
        """To tell whether another store has moved here."""
        if self.is_in_desk:
            return []
        if self._server:
            from pausedesk.connections.server.backend import ServerBackend
            from pausedesk.connections.server.client import Server

            with closing(Server(self._settings.server)) as server:
                return ServerBackend(server).read(thread_ids)
        from pausedesk.store.checkpoints.backend import StoreBackend

        with closing(open_store(self._settings, to_run=False)) as store:
            return StoreBackend(store).read(thread_ids)
