"""Reads threads from the checkpoint store, and adds what only the loaded graphs and the desk's records can tell."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pausedesk.graphs import unstored
from pausedesk.graphs.registry import Registry
from pausedesk.models.data import UNKNOWN, cut, plain
from pausedesk.models.decisions import Decision, Launch
from pausedesk.models.people import same_name
from pausedesk.models.threads import OWNER_KEY, TEAM_KEY, Level, Pause, Thread
from pausedesk.settings import Settings
from pausedesk.store.checkpoints import CheckpointStore
from pausedesk.store.database import storable
from pausedesk.store.decisions import Decisions
from pausedesk.store.launches import Launches
from pausedesk.store.locks import Locks, delta_histories
from pausedesk.store.pauses import status_of

# No person or team has a longer name, and an index cannot hold one of any length.
NAME_LIMIT = 256


@dataclass(frozen=True, kw_only=True)
class Survey:
    settings: Settings
    store: CheckpointStore
    locks: Locks
    registry: Registry
    decisions: Decisions
    launches: Launches

    def thread(self, thread_id: str) -> Thread | None:
        """The thread as it is this moment."""
        return next((self.with_work(thread) for thread in self.read([thread_id])), None)

    def read(self, thread_ids: Sequence[str]) -> list[Thread]:
        """The threads, each with its graph, owner and team, but nothing of the desk's own work on it."""
        threads = self.store.threads(thread_ids, self.registry.unstored_names)
        for thread in threads:
            keys = thread.metadata
            owner = keys.get(OWNER_KEY) or keys.get(self.settings.owner_key)
            team = keys.get(TEAM_KEY) or keys.get(self.settings.team_key)
            thread.owner = None if owner is None else storable(cut(same_name(str(owner)), NAME_LIMIT))
            thread.team = None if team is None else storable(cut(str(team), NAME_LIMIT))
            thread.graph, obstacle = self.registry.owner(thread)
            if thread.pauses:
                thread.pauses = [self._placed(pause, thread, obstacle) for pause in thread.pauses]
                thread.status = status_of(thread.pauses)
        return threads

    def with_work(self, thread: Thread) -> Thread:
        """Tell a run in progress from a stuck one, and add the errors that LangGraph leaves no row for."""
        if all(pause.kind in ("question", "unreadable") and not pause.answered for pause in thread.pauses):
            return thread
        jobs: list[Decision | Launch] = [*self.launches.of_thread(thread.id), *self.decisions.of_thread(thread.id)]
        thread.busy = any(job.status == "recorded" and job.attempts for job in jobs)
        runs = [(job.finished_at, job.detail) for job in jobs if job.attempts and job.finished_at]
        ended, error = max(runs, key=lambda run: run[0], default=(None, None))
        for position, pause in enumerate(thread.pauses):
            if ended and ended > pause.since:
                if pause.kind == "stuck" and error:
                    thread.pauses[position] = replace(pause, kind="error", error=error)
                elif pause.kind == "question" and pause.answered:
                    # A node's next question shares the checkpoint of its first.
                    thread.pauses[position] = replace(pause, since=ended)
        if thread.busy:
            thread.pauses = [pause for pause in thread.pauses if pause.kind == "question"]
        thread.status = "running" if thread.busy and not thread.pauses else status_of(thread.pauses)
        return thread

    def state(self, thread: Thread, levels: Sequence[Level]) -> dict[str, Any]:
        """The state of the last of the levels, with what only its graph can add."""
        level = levels[-1]
        state: dict[str, Any] = plain(level.values) | dict.fromkeys(level.deltas, UNKNOWN)
        attached = self.registry.graphs.get(thread.graph or "")
        if graph := attached and attached.shape.at(levels):
            state |= unstored.initial(graph, level.channels)
            state |= unstored.rebuild(graph, delta_histories(self.locks, thread.id, level)) if level.deltas else {}
        return state

    def completed(self, thread: Thread, pause: Pause) -> Pause:
        """The pause with its whole local state, which lists have no need of."""
        return replace(pause, state=self.state(thread, pause.levels)) if pause.given_graph_state else pause

    def _placed(self, pause: Pause, thread: Thread, obstacle: str | None) -> Pause:
        if pause.kind == "question" and not obstacle:
            return pause
        kind, guarded = pause.kind, None if pause.kind == "stuck" else False
        if kind == "stuck" and thread.graph and not obstacle:
            guarded = self.registry.graphs[thread.graph].shape.guards(pause)
        if kind == "stuck":
            kind = "breakpoint" if guarded else "error" if pause.error else "stuck"
        error = None if guarded else pause.error
        return replace(pause, kind=kind, guarded=guarded, error=error, obstacle=pause.obstacle or obstacle)
