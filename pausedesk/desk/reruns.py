"""Recording re-runs: a copy of a thread up to one checkpoint, perhaps edited, which the applier then runs."""

import threading
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from pausedesk.errors import BadInput, KeyReused, Refused
from pausedesk.formats.base import check_storable
from pausedesk.graphs.editing import state_keys, unknown_way
from pausedesk.graphs.registry import Registry
from pausedesk.graphs.subgraphs import Graph
from pausedesk.history.answered import last_unanswered
from pausedesk.history.thread import found_in
from pausedesk.models.data import MASK, MAX_NAME_LENGTH, as_text, cut, digest
from pausedesk.models.decisions import Launch
from pausedesk.models.people import Person, covers
from pausedesk.models.threads import Thread
from pausedesk.people.permits import Permits
from pausedesk.store.checkpoints.log import Saved
from pausedesk.threads.backend import CheckpointLog
from pausedesk.threads.reader import ThreadReader
from pausedesk.threads.tables import Tables


@dataclass(frozen=True)
class Detour:
    """Why no re-run can start at a checkpoint, and the nearest at which one can, if there is any."""

    why: str
    checkpoint_id: str | None = None
    step: int | None = None


@dataclass(frozen=True)
class Reruns:
    permits: Permits
    registry: Registry
    reader: ThreadReader
    tables: Tables
    work_recorded: threading.Event
    off: str | None
    """Why no thread of this source can be re-run, if none can."""

    def detour(self, who: Person, thread_id: str, checkpoint_id: str) -> Detour | None:
        """None if the thread can be re-run from this checkpoint."""
        original = self.reader.visible(self.permits.access.require(who, "read"), thread_id)
        if why := self._obstacle(original.graph):
            return Detour(why)
        with self.reader.backend.checkpoints(original.id) as log:
            return _detour(log, self._graph(original), found_in(log, checkpoint_id))

    def _obstacle(self, graph: str | None) -> str | None:
        """Why this graph's threads cannot be re-run, if they cannot."""
        if self.off:
            return self.off
        if (attached := self.registry.graphs.get(graph or "")) is None:
            return "No loaded graph fits this thread"
        if attached.built_in and not attached.rerun:
            return f"A thread of {attached.name} moves money, so it is never re-run"
        if not attached.rerun:
            return f"A re-run's side effects are real, so it is off until graphs.{attached.name}.rerun is set"
        return attached.missing

    def rerun(
        self, who: Person, thread_id: str, checkpoint_id: str, update: dict[str, Any], key: str | None = None
    ) -> Launch:
        """The new thread is this person's, and in the original's team. The same person and key give the same launch."""
        with self.permits.attempt(who, "launch", "re-run a thread") as scope:
            original = self.reader.visible(scope, thread_id)
            if why := self._obstacle(original.graph) or (not covers(scope, original) and "It is another team's thread"):
                raise Refused(why)
            self._check(original, checkpoint_id, update)
            origin = {"thread_id": original.id, "checkpoint_id": checkpoint_id}
            key, fingerprint = digest([who.name, key or uuid4().hex]), digest([origin, update])
            name = f"{original.id[: MAX_NAME_LENGTH - 20]}-rerun-{uuid4().hex[:8]}"
            where: dict[str, Any] = {"thread_id": name, "owner": who.name, "team": original.team}
            with self.tables.database.write():
                if (launch := self.tables.launches.by_key(key)) is None:
                    fields = {"key": key, "fingerprint": fingerprint, "progress": [], "origin": origin}
                    launch = self.tables.launches.add(graph=original.graph, input=update, **fields, **where)
                    detail = {"from": original.id, "checkpoint_id": checkpoint_id, "update": original.shown(update)}
                    self.tables.trail.append(who.name, "rerun", detail, **where)
                elif launch.fingerprint != fingerprint:
                    raise KeyReused("This idempotency key was used for a different launch")
        self.work_recorded.set()
        return original.shown(launch)

    def _graph(self, original: Thread) -> Graph:
        return self.registry.get(original.graph or "").as_built_for(original).graph

    def _check(self, original: Thread, checkpoint_id: str, update: dict[str, Any]) -> None:
        with self.reader.backend.checkpoints(original.id) as log:
            row = found_in(log, checkpoint_id)
            if detour := _detour(log, self._graph(original), row):
                way = f". Re-run from step {detour.step}, the checkpoint {detour.checkpoint_id}"
                raise BadInput(detour.why + (way if detour.checkpoint_id else ""))
            if update:
                _check_editable(log, row)
        check_storable(update, "edit")
        if unknown := update.keys() - state_keys(self._graph(original)):
            raise BadInput(f"The state of {original.graph} has no key {cut(min(unknown), 64)!r}")
        if MASK in as_text(update):
            raise BadInput(f"The edit holds a hidden value ({MASK}): write it in full, or leave its key out")


def _detour(log: CheckpointLog, graph: Graph, row: Saved) -> Detour | None:
    top = log.find(row.metadata.get("parents", {}).get("", "")) if row.ns else row
    start = top and last_unanswered(log, graph, top)
    if start is row:
        return None
    why = (
        "That checkpoint is a subgraph's, and a re-run starts at a step of the parent graph"
        if start is top
        else "A person may have answered before this step, so a re-run could act on an old approval"
    )
    return Detour(why, start.id, start.step) if start else Detour(f"{why}. No step to start from is stored")


def _check_editable(log: CheckpointLog, row: Saved) -> None:
    if row.metadata.get("source") != "loop":
        raise BadInput("No node made that checkpoint, so its state cannot be edited. Choose the next one")
    before = log.find(row.parent or "")
    if before is None or before.step is None or before.step + 1 != row.step:
        raise unknown_way("the checkpoint before this one is not stored")
    if any(task.handled for task in log.tasks([before], ())[before.id]):
        raise unknown_way("an error handler chose the way from this step")
