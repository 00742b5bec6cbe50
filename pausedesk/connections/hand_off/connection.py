"""The connection that runs nothing: the application takes each decision, and resumes its own thread."""

from contextlib import closing
from dataclasses import replace

from anyio.from_thread import start_blocking_portal

from pausedesk.applying.applier import Applier
from pausedesk.applying.steps import Progress
from pausedesk.connections.feed import Feed
from pausedesk.connections.graphs import load_registry
from pausedesk.connections.hand_off.feed import HandOffFeed
from pausedesk.connections.hand_off.follower import Follower
from pausedesk.connections.hand_off.reports import Reports
from pausedesk.connections.interface import Connection, Opening, Parts
from pausedesk.connections.stores import open_store
from pausedesk.models.threads import Thread
from pausedesk.plugin import Chore
from pausedesk.store.checkpoints.backend import StoreBackend
from pausedesk.store.checkpoints.locks import locks_for
from pausedesk.store.checkpoints.marks import in_the_store
from pausedesk.store.checkpoints.own import OwnCheckpoints
from pausedesk.store.checkpoints.reported import ReportedRows


class HandOffConnection(Connection):
    for_application = True
    no_launches = (
        "Launching is off, because the desk runs no graph here. Your application starts and resumes its own threads."
    )

    def __init__(self, opening: Opening) -> None:
        super().__init__(opening)
        stack = opening.stack
        self.registry = load_registry(opening, stack.enter_context(start_blocking_portal()), to_run=False)
        store = stack.enter_context(closing(open_store(self.settings)))
        self.backend, self.mark = StoreBackend(store, only_read=True), in_the_store(store)
        self._reported = ReportedRows(store, locks := stack.enter_context(closing(locks_for(store))))
        self.own = OwnCheckpoints(store, locks, self.settings) if self.settings.owns_store else None

    def carry(self, parts: Parts) -> tuple[Applier, Feed]:
        """The desk's only step is to see what has come of a thread's decisions."""
        tables, own, indexer = self.tables, self.settings, parts.indexer
        follower = Follower(tables, indexer, parts.outcomes, own.stuck_after, own.owns_store)
        reports = Reports(parts.access, self._reported, indexer.reader, indexer, tables, follower, own)

        def step(thread_id: str) -> Progress:
            follower.follow(thread_id)
            return "done"

        applier = Applier(
            tables.launches, lambda: self.graphs, step, chores={"hand-off": Chore(1, follower.follow_all)}
        )
        return applier, HandOffFeed(parts.access, tables, follower, reports, parts.other_desk)

    def examine(self, thread: Thread) -> None:
        """No graph is needed. One that is loaded names its threads, and knows its own breakpoints."""
        thread.graph, misfit = self.registry.owner(thread)
        thread.same_question = self.settings.asks_the_same(thread.graph)
        attached = None if misfit else self.registry.graphs.get(thread.graph or "")
        declared = self.tables.takes.breakpoints([pause.id for pause in thread.pauses if pause.kind == "stuck"])
        for position, pause in enumerate(thread.pauses):
            if pause.kind == "stuck" and (pause.id in declared or (attached and attached.matcher.guards(pause))):
                thread.pauses[position] = replace(pause, kind="breakpoint", guarded=True, error=None)
            elif pause.kind == "error" or (pause.kind == "stuck" and pause.error):
                # Taking an answer back would mean writing to the application's store.
                thread.pauses[position] = replace(pause, kind="error", guarded=False, answered=False)
                thread.status = "waiting" if thread.status == "waiting" else "failed"
