"""Finds a thread's pauses in the state that a server gives of it.

A state lists tasks, and the task of a subgraph has a state of its own. A question appears at every level above the
task that asks, even after it is answered, and its id tells which task that is. An old error stays on its task too.
"""

from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from pausedesk.connections.server.client import Json, Server
from pausedesk.connections.server.unguarded import ADD_GUARD
from pausedesk.models import ids
from pausedesk.models.data import UNKNOWN, digest, plain
from pausedesk.models.threads import Level, Pause, PauseKind
from pausedesk.store.checkpoints.tasks import readable

# A server does not say how many answers a node has taken, so its question's id is tried against this many.
_MOST_ANSWERS = 200
HANDLED = (
    "The node failed and its error handler has paused, but the server does not show the handler's question. "
    "Answer it from the application."
)
_NOT_IN_SUBGRAPH = (
    "No node of the subgraph that the server shows here has asked this. If the node was renamed or removed, a resume "
    f"would go on without it, so deploy the graph as it was. Otherwise: {ADD_GUARD}"
)


def place_of(state: Json | None) -> tuple[str, str] | None:
    """A state's namespace and checkpoint id. None for a graph that has not begun."""
    checkpoint = (state or {}).get("checkpoint") or {}
    return (
        (checkpoint.get("checkpoint_ns") or "", checkpoint["checkpoint_id"])
        if checkpoint.get("checkpoint_id")
        else None
    )


def values_of(state: Json) -> Json:
    values = state.get("values")
    return values if isinstance(values, dict) else {} if values is None else {"__root__": values}


def is_edited(state: Json) -> bool:
    return (state.get("metadata") or {}).get("source") == "update"


def namespace_of(ns: str, task: Json) -> str:
    """Where the first subgraph that the task calls keeps its checkpoints."""
    return f"{ids.join(ns, task['name'])}:{task['id']}"


def asked_after(ns: str, task: Json, question: Json) -> int | None:
    """After how many answers the task asked the question. None if something beneath it asked."""
    own = (n for n in range(_MOST_ANSWERS) if ids.interrupt_id(ns, task["name"], task["id"], n) == question["id"])
    return next(own, None)


def is_send(state: Json, task: Json) -> bool:
    """Aegra gives no task's path, so this goes by the task's id."""
    place, step = place_of(state), (state.get("metadata") or {}).get("step")
    if place is None or step is None:
        return False
    return any(ids.send_task_id(*place, step + 1, task["name"], n) == task["id"] for n in range(len(state["tasks"])))


@dataclass(frozen=True)
class ServerWalk:
    server: Server
    thread_id: str
    went_well: bool
    """The last run went on until the graph paused. So no error is current, and only a breakpoint can hold a node."""
    error: str | None
    """What the server says of the last run, if it failed."""
    is_guarded: bool = False

    def pauses(self, state: Json) -> list[Pause]:
        found = list({pause.id: pause for pause in self._in(state, ())}.values())
        if self.error is None or any(pause.kind == "error" for pause in found):
            return found
        # An error of the engine, such as the recursion limit, is on no task. A breakpoint may lie behind it.
        return [replace(p, kind="error", error=self.error) if p.kind == "stuck" else p for p in found]

    def _in(self, state: Json, above: tuple[Level, ...]) -> list[Pause]:
        tasks = state["tasks"]
        unfinished = [task for task in tasks if task.get("result") is None and task["name"] in state["next"]]
        if not unfinished:
            # Any tasks have finished, and the run ended before the next checkpoint.
            return [self._halt(state, task, (*above, _level(state, task)), "stuck") for task in tasks]
        if len(unfinished) < len(tasks):
            # The values include what the finished tasks wrote, which the others were not given.
            state = state | {"values": self.server.state(self.thread_id, state["checkpoint"])["values"]}
        return [pause for task in unfinished for pause in self._of(state, task, (*above, _level(state, task)))]

    def _of(self, state: Json, task: Json, levels: tuple[Level, ...]) -> list[Pause]:
        ns, questions = levels[-1].checkpoint_ns, task["interrupts"]
        below = self._below(task, levels)
        if questions:
            # The question of an error handler further down shows only here.
            below = [pause for pause in below if pause.obstacle != HANDLED]
        if any(pause.kind != "question" for pause in below):
            return below
        if task["error"] and not self.went_well and not below:
            return [self._halt(state, task, levels, "error")]
        own = (each for each in questions if each["id"] not in _asked_so_far(below))
        found = [self._question(state, task, levels, each, asked_after(ns, task, each)) for each in own]
        if not (below or self.is_guarded) and place_of(task.get("state")):
            found = [
                replace(pause, obstacle=_NOT_IN_SUBGRAPH) if pause.path[-1] == UNKNOWN else pause for pause in found
            ]
        if found or below:
            return [*found, *below]
        halt = self._halt(state, task, levels, "breakpoint" if self.went_well and not is_edited(state) else "stuck")
        # No breakpoint holds a node that has run, unless it is in a subgraph that the server does not show.
        if task["error"] and halt.task_id == task["id"]:
            return [replace(self._halt(state, task, levels, "error"), obstacle=HANDLED)]
        return [halt]

    def _below(self, task: Json, levels: tuple[Level, ...]) -> list[Pause]:
        """The pauses in the task's calls to a subgraph. A server gives the state of only the first call unasked."""
        if not (first := place_of(task.get("state"))):
            return []
        found, asked = self._in(task["state"], levels), {question["id"] for question in task["interrupts"]}
        for number in count(1):
            is_explained = found and asked <= _asked_so_far(found)
            if is_explained or not (head := self.server.head(self.thread_id, f"{first[0]}|{number}")):
                break
            found += self._in(self.server.state(self.thread_id, head["checkpoint"]), levels)
        return found

    def _question(self, state: Json, task: Json, levels: tuple[Level, ...], asked: Json, answers: int | None) -> Pause:
        value = plain(asked.get("value"))
        # The question's id covers its checkpoint and its task.
        pause = self._pause(state, task, levels, "question", [asked["id"], value], hidden=answers is None)
        details: Json = {"interrupt_id": asked["id"], "value": value, "response_schema": asked.get("response_schema")}
        return replace(pause, **details, answers=answers or 0, answered=bool(answers))

    def _halt(self, state: Json, task: Json, levels: tuple[Level, ...], kind: PauseKind) -> Pause:
        here, asked = levels[-1], task["interrupts"]
        # Of a subgraph that the server cannot find in the node's code, it tells only the checkpoints' ids.
        is_shown = task.get("state") or task["name"] == UNKNOWN
        inside = None if is_shown else self.server.head(self.thread_id, namespace_of(here.checkpoint_ns, task))
        task_id = f"{task['id']}|{place[1]}" if (place := place_of(inside)) else task["id"]
        identity = [here.checkpoint_ns, here.checkpoint_id, task_id, kind, [question["id"] for question in asked]]
        pause = replace(self._pause(state, task, levels, kind, identity, hidden=bool(inside)), task_id=task_id)
        if kind != "error":
            return replace(pause, guarded=True if kind == "breakpoint" else None)
        # It is not marked as `answered`, which would offer to take the answer back.
        answers = max(((asked_after(here.checkpoint_ns, task, each) or 0) + 1 for each in asked), default=0)
        error = self.server.without_secrets(error_of(task))
        return replace(pause, error=error, guarded=False, answers=answers)

    def _pause(
        self, state: Json, task: Json, levels: tuple[Level, ...], kind: PauseKind, identity: list[Any], *, hidden: bool
    ) -> Pause:
        here, path = levels[-1], tuple(level.node for level in levels)
        # No server gives the argument of a `Send` or of an entrypoint.
        known = not hidden and state.get("values") is not None and not is_send(state, task)
        return Pause(
            id=digest([self.thread_id, *identity]),
            thread_id=self.thread_id,
            kind=kind,
            checkpoint_ns=here.checkpoint_ns,
            checkpoint_id=here.checkpoint_id,
            path=(*path, UNKNOWN) if hidden and here.node != UNKNOWN else path,
            since=ids.made_at(here.checkpoint_id),
            state=plain(here.values) if known else None,
            given_graph_state=known,
            levels=levels,
            task_id=task["id"],
        )


def _asked_so_far(pauses: list[Pause]) -> set[str | None]:
    """The ids of these questions, and of their tasks' earlier ones, of which a caller may still hold a copy."""
    return {pause.interrupt_id for pause in pauses} | {
        ids.interrupt_id(pause.checkpoint_ns, pause.levels[-1].node, pause.levels[-1].task_id, answers)
        for pause in pauses
        for answers in range(pause.answers)
    }


def error_of(task: Json) -> str:
    return readable(str(task["error"]))


def _level(state: Json, task: Json) -> Level:
    ns, checkpoint_id = place_of(state) or ("", "")
    return Level(
        checkpoint_ns=ns,
        checkpoint_id=checkpoint_id,
        node=task["name"],
        task_id=task["id"],
        values=values_of(state),
        channels=frozenset(values_of(state)),
        started=True,
        begun=bool(task["interrupts"] or task["error"]),
    )
