"""Wires the parts of a desk whose threads are on a server."""

from collections.abc import Collection
from contextlib import ExitStack, closing

from pausedesk.connections.server.assistants import Assistants
from pausedesk.connections.server.backend import ServerBackend
from pausedesk.connections.server.client import Server
from pausedesk.connections.server.resumer import ServerResumer
from pausedesk.connections.server.sendings import Sendings
from pausedesk.models.data import digest
from pausedesk.sections import ServerSettings
from pausedesk.store.desk.attempts import Attempts
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.decisions import Decisions
from pausedesk.store.desk.launches import Launches
from pausedesk.store.desk.locks import ThreadLocks

# A request that has made no run after this many timeouts counts as lost, and its work is sent again.
TIMEOUTS_UNTIL_LOST = 6


def connect(
    settings: ServerSettings, database: Database, name: str, stack: ExitStack, any_question: Collection[str] = ()
) -> tuple[Assistants, ServerBackend, ServerResumer]:
    """Makes no request, so that a desk opens while its server is down."""
    server = stack.enter_context(closing(Server(settings)))
    identity = digest({key.lower(): value.get_secret_value() for key, value in settings.headers.items()})
    assistants, locks = Assistants(server, identity), stack.enter_context(closing(ThreadLocks(database, name)))
    records = Decisions(database, name), Launches(database, name), Attempts(database)
    sendings = Sendings(*records, settings.timeout * TIMEOUTS_UNTIL_LOST)
    return (
        assistants,
        ServerBackend(server, assistants.refresh),
        ServerResumer(server, assistants, locks, sendings, any_question),
    )
