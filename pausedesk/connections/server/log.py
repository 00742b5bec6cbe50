"""One thread's checkpoints, across namespaces, from a server's history of each."""

from contextlib import suppress
from dataclasses import replace
from itertools import count

from pausedesk.connections.server.client import Broken, Json, Rejected, Server
from pausedesk.connections.server.pauses import asked_after, error_of, is_send, namespace_of, place_of, values_of
from pausedesk.guard.orders import EVIDENCE
from pausedesk.models import ids
from pausedesk.store.checkpoints.log import Saved
from pausedesk.store.checkpoints.tasks import START, Task
from pausedesk.threads.listed_log import ListedLog


def read_log(server: Server, thread_id: str) -> ListedLog:
    """A server neither counts checkpoints nor lists namespaces, so the whole history is read at once."""
    (history := _History(server, thread_id)).read("")
    return ListedLog(history.rows.values(), history.tasks)


class _History:
    def __init__(self, server: Server, thread_id: str) -> None:
        self._server, self._thread = server, thread_id
        self.rows: dict[str, Saved] = {}
        self.tasks: dict[str, list[Task]] = {}
        self._found: dict[str, bool] = {}

    def read(self, ns: str) -> bool:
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
        if not self.read(ns):
            # A subgraph that keeps its state has one namespace for all calls.
            self.read(ids.without_ids(ns))
            return
        next(number for number in count(1) if not self.read(f"{ns}|{number}"))

    def _add(self, state: Json, previous: str | None) -> str:
        ns, checkpoint_id = place_of(state) or ("", "")
        parent = (state.get("parent_checkpoint") or {}).get("checkpoint_id")
        tasks = {task["id"]: self._task(ns, state, task) for task in state["tasks"]}
        results = {task["id"]: task["result"] for task in state["tasks"] if isinstance(task.get("result"), dict)}
        # The result of the start task is the run's input.
        given = {START: results[key]} if (key := next(iter(results), None)) and tasks[key].name == START else {}
        self.tasks[checkpoint_id] = [task for task in tasks.values() if task.written]
        self.rows[checkpoint_id] = Saved(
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
