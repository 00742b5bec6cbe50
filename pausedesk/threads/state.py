"""A graph's whole state at one checkpoint: what the checkpoint holds, and what only the loaded graph can add."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pausedesk.graphs import derived_state
from pausedesk.graphs.registry import Registry
from pausedesk.graphs.subgraphs import Graph
from pausedesk.models.data import UNKNOWN, plain
from pausedesk.models.threads import Level, Pause, Thread
from pausedesk.threads.backend import Backend


@dataclass(frozen=True)
class StateReader:
    backend: Backend
    registry: Registry

    def graph(self, thread: Thread, levels: Sequence[Level]) -> Graph | None:
        """The graph or subgraph of the last of the levels, if it is loaded."""
        return self.registry.graph_at(thread, levels)

    def state(self, thread: Thread, levels: Sequence[Level]) -> dict[str, Any]:
        """The state of the last of the levels."""
        level = levels[-1]
        state: dict[str, Any] = plain(level.values) | dict.fromkeys(level.deltas, UNKNOWN)
        if graph := self.graph(thread, levels):
            state |= derived_state.initial(graph, level.channels)
            if level.deltas:
                with self.backend.checkpoints(thread.id) as log:
                    state |= derived_state.rebuild(
                        graph, log.deltas(level.checkpoint_ns, level.checkpoint_id, level.deltas)
                    )
        return state

    def completed(self, thread: Thread, pause: Pause) -> Pause:
        """The pause with its whole local state, which lists have no need of."""
        return replace(pause, state=self.state(thread, pause.levels)) if pause.given_graph_state else pause
