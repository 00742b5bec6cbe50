"""One thread's checkpoints, across namespaces, from a server's history of each."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

from pausedesk.connections.server.client import Broken, Json, Rejected, Server
from pausedesk.connections.server.pauses import asked_after, error_of, is_send, namespace_of, place_of, values_of
from pausedesk.guard.orders import EVIDENCE
from pausedesk.models import ids
from pausedesk.store.checkpoints.log import Halt, Key, Saved
from pausedesk.store.checkpoints.tasks import START, Task


class ServerLog:
    """The `CheckpointLog` of a thread. That protocol describes each method.

    A server neither counts checkpoints nor lists namespaces, so the whole history is read at once.
    """

    def __init__(self, server: Server, thread_id: str) -> None:
        self._server, self._thread = server, thread_id
        self._rows: dict[str, Saved] = {}
        self._tasks: dict[str, list[Task]] = {}
        self._found: dict[str, bool] = {}
        self._read("")
        self._rows = dict(sorted(self._rows.items()))

    def namespaces(self) -> dict[str, int]:
        return dict(Counter(row.ns for row in self._rows.values()))

    def keys(
        self, *, within: list[str] | None = None, after: str = "", offset: int = 0, limit: int | None = None
    ) -> list[Key]:
        rows = (row for row in self._rows.values() if row.id > after and (within is None or row.ns in within))
        return [(row.ns, row.id) for row in rows][offset:][:limit]

    def position(self, checkpoint_id: str, within: list[str] | None) -> int:
        return sum(other < checkpoint_id for _, other in self.keys(within=within))

    def saved(self, keys: Sequence[Key]) -> list[Saved]:
        return [self._rows[key] for key in sorted({key for _, key in keys}) if key in self._rows]

    def loaded(self, rows: list[Saved]) -> list[Saved]:
        return rows

    def find(self, checkpoint_id: str) -> Saved | None:
        return self._rows.get(checkpoint_id)

    def call(self, child: Saved, caller: Saved) -> list[Saved]:
        end = self._next(caller.ns, child.id)
        during = [r for r in self._rows.values() if r.ns == child.ns and caller.id < r.id and (not end or r.id < end)]
        return [during[0], during[-1]] if during else [child, child]

    def tasks(self, rows: list[Saved], names: Collection[str]) -> dict[str, list[Task]]:
        return {row.id: self._tasks[row.id] for row in rows}

    def written(self, row: Saved, task_ids: Collection[str]) -> list[tuple[str, Any]]:
        return [(channel, value) for task_id, _, channel, value in row.writes if task_id in task_ids]

    def runs_before(self, rows: list[Saved]) -> dict[tuple[str, str], int]:
        earliest = {row.ns: row.id for row in sorted(rows, key=lambda row: row.id, reverse=True)}
        before = (row for row in self._rows.values() if row.id < earliest.get(row.ns, ""))
        return dict(Counter((row.ns, task.path) for row in before for task in self._tasks[row.id] if task.finished))

    def holds(self) -> list[Halt]:
        held = (row for row in self._rows.values() if any(t.questions or t.error for t in self._tasks[row.id]))
        # A question that its own namespace never went on from lasted until the parent graph did.
        halts = (Halt(row.ns, row.id, self._next(row.ns, row.id) or self._next("", row.id)) for row in held)
        return [halt for halt in halts if halt.next]

    def rests(self) -> list[Halt]:
        ends = (row for row in self._rows.values() if not row.ns and not self._tasks[row.id])
        return [Halt("", row.id, after) for row in ends if (after := self._next("", row.id))]

    def deltas(self, ns: str, checkpoint_id: str, channels: Sequence[str]) -> Mapping[str, Any]:
        """The server has the graph, and gives these channels' values like any others."""
        return {}

    def _next(self, ns: str, checkpoint_id: str) -> str:
        return next((row.id for row in self._rows.values() if row.ns == ns and row.id > checkpoint_id), "")

    def _read(self, ns: str) -> bool:
        """Read a namespace and those beneath it, once. False if it has no checkpoint."""
        if ns not in self._found:
            states = self._history(ns)
            self._found[ns], previous = bool(states), None
            for state in reversed(states):
                previous = self._add(state, previous)
                for task in state["tasks"]:
                    if task.get("checkpoint") or task.get("state"):
                        self._read_calls(namespace_of(ns, task))
        return self._found[ns]

    def _history(self, ns: str) -> list[Json]:
        if not ns:
            return list(self._server.history(self._thread, ns))
        # The graph may since have lost the subgraph.
        with suppress(Rejected, Broken):
            return list(self._server.history(self._thread, ns))
        return []

    def _read_calls(self, ns: str) -> None:
        if not self._read(ns):
            # A subgraph that keeps its state has one namespace for all calls.
            self._read(ids.without_ids(ns))
            return
        next(number for number in count(1) if not self._read(f"{ns}|{number}"))

    def _add(self, state: Json, previous: str | None) -> str:
        ns, checkpoint_id = place_of(state) or ("", "")
        parent = (state.get("parent_checkpoint") or {}).get("checkpoint_id")
        tasks = {task["id"]: self._task(ns, state, task) for task in state["tasks"]}
        results = {task["id"]: task["result"] for task in state["tasks"] if isinstance(task.get("result"), dict)}
        # The result of the start task is the run's input.
        given = {START: results[key]} if (key := next(iter(results), None)) and tasks[key].name == START else {}
        self._tasks[checkpoint_id] = [task for task in tasks.values() if task.written]
        self._rows[checkpoint_id] = Saved(
            ns=ns,
            id=checkpoint_id,
            parent=parent,
            previous=previous,
            metadata={key: value for key, value in (state.get("metadata") or {}).items() if key != EVIDENCE},
            content={"channel_values": values_of(state) | given, "channel_versions": {}, "versions_seen": {}},
            writes=[
                (by, tasks[by].path, name, value) for by, result in results.items() for name, value in result.items()
            ],
        )
        return checkpoint_id

    def _task(self, ns: str, state: Json, listed: Json) -> Task:
        finished, questions = listed.get("result") is not None, listed["interrupts"]
        task = Task(
            listed["id"],
            listed["name"],
            "~__pregel_push" if is_send(state, listed) else f"~__pregel_pull, {listed['name']}",
            written=bool(finished or questions or listed["error"]),
            finished=finished,
            questions=questions,
            error=self._server.without_secrets(error_of(listed)) if listed["error"] else None,
        )
        counts = [count for question in questions if (count := asked_after(ns, listed, question)) is not None]
        return replace(task, answers=max(counts) + finished) if counts else task
