"""The connection whose threads are agents' tool calls. The desk keeps those itself, and each agent runs its own."""

from pausedesk.applying.applier import Applier
from pausedesk.applying.steps import Progress
from pausedesk.connections.aap.backend import OwnRequests, RequestBackend
from pausedesk.connections.aap.provider import Provider
from pausedesk.connections.feed import Feed
from pausedesk.connections.interface import Connection, Opening, Parts
from pausedesk.graphs.registry import Registry
from pausedesk.models.threads import GRAPH_KEY, Thread
from pausedesk.plugin import Chore
from pausedesk.store.desk.requests import Requests


class AgentConnection(Connection):
    for_application = True
    no_launches = "Launching is off, because the desk runs no graph here. Agents send their own tool calls."
    no_graphs = "This source has no graphs. Agents send it their tool calls."
    opens = "It takes agents' calls under /aap"

    def __init__(self, opening: Opening) -> None:
        super().__init__(opening)
        self._rows = rows = Requests(self.tables.database, self.tables.store_name)
        self.backend, self.own = RequestBackend(rows, self.settings.owner_key), OwnRequests(rows)
        self.registry = Registry(())

    def carry(self, parts: Parts) -> tuple[Applier, Feed]:
        provider = Provider(parts.access, self.tables, self._rows, parts, self.settings)

        def step(thread_id: str) -> Progress:
            provider.follow(thread_id)
            return "done"

        chores = {"agents' requests": Chore(1, provider.follow_all)}
        return Applier(self.tables.launches, lambda: self.graphs, step, chores=chores), provider

    def examine(self, thread: Thread) -> None:
        """The agent's name stands for its graph. It comes from its token, so that a rule can rely on it."""
        thread.graph = thread.metadata[GRAPH_KEY]
