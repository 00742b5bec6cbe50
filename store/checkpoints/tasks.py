"""The tasks of one head checkpoint: those that it schedules, joined with those that left writes. Pure."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid5

from pausedesk.models import ids

NULL_TASK = "00000000-0000-0000-0000-000000000000"
INTERRUPT, RESUME, ERROR, ERROR_SOURCE = "__interrupt__", "__resume__", "__error__", "__error_source_node__"
START, SENDS = "__start__", "__pregel_tasks"
_BRANCH, _JOIN = "branch:to:", "join:"
_PULL, _PUSH = "~__pregel_pull, ", "~__pregel_push, "
_PLUMBING = ("branch:", _JOIN, "__")
_TEXT = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_TEXTS_ERROR = re.compile(rf"(\w+)\(({_TEXT})((?:, {_TEXT})*)\)")

Write = tuple[str, str, str, Any]
"""The task's id and path, the channel, and the value of a control channel."""


def config_at(thread_id: str, ns: str, checkpoint_id: str | None) -> Any:
    """How a saver is told of a checkpoint."""
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": ns, "checkpoint_id": checkpoint_id}}


def state_of(channel_values: dict[str, Any]) -> dict[str, Any]:
    """The graph's own keys, without LangGraph's. A state that is one value is kept under `__root__`."""
    return {key: value for key, value in channel_values.items() if not key.startswith(_PLUMBING) or key == "__root__"}


def node_of(task_path: str) -> str | None:
    """The node that a stored task path names. A `Send` and an `@task` have no name there."""
    return task_path.removeprefix(_PULL) if task_path.startswith(_PULL) else None


def readable(stored: Any) -> str:
    """`Name: message`, as a traceback ends. LangGraph stores an exception's `repr`, and LangGraph.js those two keys."""
    if isinstance(stored, dict):
        return ": ".join(str(stored[key]) for key in ("name", "message") if stored.get(key)) or "An error with no text"
    if not (match := _TEXTS_ERROR.fullmatch(error := str(stored))):
        return error
    name, first, others = match.groups()
    if others:
        return f"{name}: ({first}{others})"
    # Not `ast.literal_eval`: on Python 3.11 it can raise `SystemError` when several threads parse at once.
    with suppress(UnicodeDecodeError):
        return f"{name}: {first[1:-1].encode('latin-1', 'backslashreplace').decode('unicode_escape')}"
    return error


@dataclass(slots=True)
class Task:
    id: str
    name: str | None = None
    path: str = ""
    scheduled: bool = False
    send: dict[str, Any] | None = None
    written: bool = False
    finished: bool = False
    handled: bool = False
    questions: list[dict[str, Any]] = field(default_factory=list)
    answers: int = 0
    error: str | None = None

    @property
    def caller(self) -> str | None:
        """The path of the task that called this `@task`."""
        return self.path.removeprefix(_PUSH).rsplit(", ", 2)[0] if self.path.startswith(_PUSH + "~") else None

    @property
    def call_path(self) -> str:
        """A path for an `@task` that this task called."""
        return f"{_PUSH}{self.path}, 0, 1"

    def holds(self, question_id: str) -> bool:
        """Whether its row has this question, as its own or as a copy."""
        return any(question["id"] == question_id for question in self.questions)

    def has_asked_as(self, namespace: str, name: str) -> bool:
        """Whether a stored question's id proves that the task has this name."""
        return any(self.asked_after(namespace, name, question["id"]) is not None for question in self.questions)

    def may_have_asked(self, namespace: str, question_id: str) -> bool:
        """Whether an earlier question of this task can have had that id. Its row keeps only the latest."""
        if self.name and self.has_asked_as(namespace, self.name):
            return self.asked_after(namespace, self.name, question_id) is not None
        return self.answers > 0

    def asked_after(self, namespace: str, name: str, question_id: str) -> int | None:
        """After how many answers this task, under that name, asked the question; None if it is not the task's own."""
        counts = range(self.answers, -1, -1)
        return next((n for n in counts if ids.interrupt_id(namespace, name, self.id, n) == question_id), None)


@dataclass(slots=True)
class Head:
    """The latest checkpoint of a namespace."""

    ns: str
    id: str
    checkpoint: dict[str, Any]
    metadata: dict[str, Any]
    writes: list[Write]

    @property
    def step(self) -> int:
        """The step that this checkpoint's tasks run in."""
        return int(self.metadata.get("step", -2)) + 1

    def ready(self) -> list[str]:
        """The nodes whose trigger has fired since they last ran."""
        triggers = (c for c in self.checkpoint["channel_values"] if c.startswith((_BRANCH, _JOIN)) or c == START)
        return list(dict.fromkeys(channel.rpartition(":")[2] for channel in triggers if self._has_fired(channel)))

    def _has_fired(self, channel: str) -> bool:
        values = self.checkpoint["channel_values"]
        seen = self.checkpoint["versions_seen"].get(channel.rpartition(":")[2], {}).get(channel)
        fresh = channel in values and (seen is None or self.checkpoint["channel_versions"][channel] > seen)
        return fresh and _fired(channel, values[channel])

    def is_finished(self) -> bool:
        return not (self.writes or self.checkpoint["channel_values"].get(SENDS) or self.ready())

    def just_ran(self) -> frozenset[str]:
        """The nodes of the step before. Where `Send`s blur that, it errs towards more."""
        versions, seen = self.checkpoint["channel_versions"], self.checkpoint["versions_seen"]
        latest = {
            node: max(map(_counter, triggers.values()), default=0)
            for node, triggers in seen.items()
            if not node.startswith("__")
        }
        newest = max(map(_counter, versions.values()), default=0)
        after_sends = _counter(versions.get(SENDS, 0)) == newest
        # An edit of the state raises versions, and runs no node.
        last = max(latest.values(), default=0) if self.metadata.get("source") == "update" else newest - 1
        return frozenset(node for node, version in latest.items() if version == last or after_sends)

    def tasks(self, names: Collection[str], callers: Mapping[str, str]) -> list[Task]:
        """`callers` names the tasks that have called a subgraph, by id. `names` are guesses for any others."""
        tasks, scheduled = written(self.writes), list(self._scheduled())
        for task_id, name in callers.items():
            task = tasks.setdefault(task_id, Task(task_id))
            task.name = task.name or name
        unmatched = [task for task in scheduled if task.id not in tasks]
        for task in scheduled:
            if stored := tasks.get(task.id):
                stored.name, stored.send, stored.path, stored.scheduled = task.name, task.send, task.path, True
        spare = [task for task in tasks.values() if not task.scheduled and task.caller is None]
        for stored in spare:
            guesses = [*(task.name or "" for task in unmatched), *names]
            stored.name = stored.name or next((g for g in guesses if self._is_named(stored, g)), None)
        # A task's id also covers triggers that never fired, and an entrypoint's name. No row shows either.
        for task in unmatched:
            twins = [stored for stored in spare if stored.name == task.name and not task.send]
            if task.name == START:
                twins = [s for s in spare if self._is_named(s, s.name or "")] or [s for s in spare if not s.finished]
            if twins:
                twins[0].scheduled, twins[0].path = True, _PULL + (twins[0].name or "")
            else:
                tasks[task.id] = task
        # Where no paths are stored, what is left over are @tasks, whose callers hold copies of their questions.
        calls = [task for task in spare if not task.path and not task.scheduled]
        for call in calls:
            if holder := self._holder(call, calls, [task for task in tasks.values() if task.scheduled]):
                call.path = holder.call_path
        order = {task.id: position for position, task in enumerate(scheduled)}
        return sorted(tasks.values(), key=lambda task: (order.get(task.id, len(order)), task.path))

    def _holder(self, call: Task, calls: list[Task], scheduled: list[Task]) -> Task | None:
        """The task with a copy of the call's question, or else with a copy that may be of its earlier one."""
        copies = [(task, question["id"]) for task in scheduled for question in task.questions]
        current = (task for task, question_id in copies if call.holds(question_id))
        earlier = (
            task
            for task, question_id in copies
            if call.answers
            and not any(other.holds(question_id) for other in calls)
            and task.name
            and not task.has_asked_as(self.ns, task.name)
        )
        return next(current, None) or next(earlier, None)

    def _is_named(self, task: Task, name: str) -> bool:
        return task.has_asked_as(self.ns, name) or self._pull_id(name, [START]) == task.id

    def _scheduled(self) -> Iterator[Task]:
        for index, send in enumerate(self.checkpoint["channel_values"].get(SENDS) or ()):
            node, path = send["node"], f"{_PUSH}{index:010d}, {0:010d}"
            if self._is_javascript:
                task_id, argument = self._javascript_id(node, "__pregel_push", str(index)), send["args"]
            else:
                task_id, argument = ids.send_task_id(self.ns, self.id, self.step, node, index), send["arg"]
            yield Task(task_id, node, path, scheduled=True, send={"node": node, "arg": argument})
        for node in self.ready():
            joins = [c for c in self.checkpoint["channel_versions"] if c.startswith(_JOIN) and c.endswith(f":{node}")]
            triggers = [START] if node == START else [_BRANCH + node, *joins]
            yield Task(self._pull_id(node, triggers), node, _PULL + node, scheduled=True)

    @property
    def _is_javascript(self) -> bool:
        """Python ends a time with `+00:00`. Nothing else in a checkpoint tells the two apart."""
        return str(self.checkpoint.get("ts")).endswith("Z")

    def _pull_id(self, node: str, triggers: list[str]) -> str:
        if not self._is_javascript:
            return ids.pull_task_id(self.ns, self.id, self.step, node, triggers)
        # LangGraph.js hashes only the first trigger that has fired.
        return self._javascript_id(node, "__pregel_pull", [next(filter(self._has_fired, triggers), triggers[0])])

    def _javascript_id(self, node: str, *trigger: object) -> str:
        seed = [ids.join(self.ns, node), str(self.step), node, *trigger]
        return str(uuid5(UUID(self.id), json.dumps(seed, ensure_ascii=False, separators=(",", ":"))))


def written(writes: Iterable[Write]) -> dict[str, Task]:
    """By id, the tasks that left these writes."""
    tasks: dict[str, Task] = {}
    for task_id, path, channel, value in writes:
        # LangGraph.js stores an answer that it was sent under the question's id, which has no hyphen.
        if task_id == NULL_TASK or (channel == RESUME and "-" not in task_id):
            continue
        task = tasks.get(task_id) or tasks.setdefault(task_id, Task(task_id, node_of(path), path, written=True))
        if channel == INTERRUPT:
            task.questions = [_question(item) for item in (value if isinstance(value, list) else [value])]
        elif channel == RESUME:
            task.answers = len(value) if isinstance(value, list) else 1
        elif channel == ERROR:
            task.error = readable(value)
        elif channel == ERROR_SOURCE:
            task.handled = True
        else:
            task.finished = True
    return tasks


def _question(stored: dict[str, Any]) -> dict[str, Any]:
    """Before 0.6, LangGraph stored the asking task's namespace in place of its hash."""
    if "id" in stored:
        return stored
    namespace, _, task = "|".join(stored["ns"]).rpartition("|")
    node, _, task_id = task.partition(":")
    return {**stored, "id": ids.interrupt_id(namespace, node, task_id, 0)}


def _fired(channel: str, value: Any) -> bool:
    # A deferred node's trigger is a pair, whose second half says that everything else has finished.
    if channel != START and isinstance(value, list) and len(value) == 2 and isinstance(value[1], bool):
        value, due = value
        if not due:
            return False
    if channel.startswith(_JOIN):
        return len("+".join(value or ())) == len(channel.split(":")[1])
    return True


def _counter(version: str | float) -> int:
    return int(str(version).partition(".")[0])
