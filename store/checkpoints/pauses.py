"""The rule that finds a thread's pauses in its head checkpoints. Pure.

A head is the latest checkpoint of a namespace. The rule starts at the parent graph's head, and follows each unfinished
task down into the subgraphs that it called. LangGraph never deletes a question's row, so a question that this walk does
not reach has been answered or abandoned. "The pause rule" in docs/architecture.md has an example with real rows.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pausedesk.models import ids
from pausedesk.models.data import UNKNOWN, digest, plain
from pausedesk.models.threads import Level, Pause, PauseKind, Thread, ThreadStatus
from pausedesk.store.checkpoints.tasks import START, Head, Task, Write, state_of, written

STATELESS = (
    "The question comes from a subgraph compiled with checkpointer=False. Its id changes on every run, so no answer "
    "can be tied to it. Remove checkpointer=False from that subgraph."
)
REPLAYED = (
    "An earlier call from the same node took an answer and then failed. LangGraph would run that call again, on its "
    "old answer, before it reached this question. Decide that failure instead: retry it, or ask again."
)
_HANDLER = "node_error_handler"


def status_of(pauses: list[Pause]) -> ThreadStatus:
    statuses = {pause.status for pause in pauses}
    if "waiting" in statuses:
        return "waiting"
    return "failed" if "failed" in statuses else "stopped" if statuses else "done"


def give_up(thread: Thread, cause: str) -> None:
    """Show the thread as unreadable, in place of whatever was found in it."""
    problem = f"This thread cannot be read: {cause}."
    pause = Pause(
        id=digest([thread.id, "", thread.head, "unreadable"]),
        thread_id=thread.id,
        kind="unreadable",
        checkpoint_ns="",
        checkpoint_id=thread.head,
        path=(UNKNOWN,),
        since=ids.made_at(thread.head),
        error=problem,
        obstacle=problem,
    )
    thread.status, thread.values, thread.pauses = "failed", {}, thread.salted([pause])


@dataclass(frozen=True)
class Walk:
    thread_id: str
    heads: Mapping[str, Head]
    names: Collection[str]
    """The names of the entrypoints and `@task`s in the loaded graphs."""
    questions: Callable[[], Iterable[tuple[str, Write]]]
    """The rows of questions and answers in all of the thread's checkpoints, each with its namespace."""

    def pauses(self) -> list[Pause]:
        # Subgraphs that share one namespace, and tasks whose rows lack a path, reach one pause twice.
        return list({pause.id: pause for pause in self._in(self.heads[""], ())}.values())

    def _in(self, head: Head, above: tuple[Level, ...]) -> list[Pause]:
        tasks = head.tasks(self.names, self._callers(head.ns, head))
        paths = {task.path for task in tasks}
        # An error handler stands in for the task that failed.
        handling = any(_HANDLER in task.path for task in tasks)
        top = [t for t in tasks if not t.finished and t.caller not in paths and not (t.handled and handling)]
        found = [pause for task in top for pause in self._of(task, head.ns, head, tasks, above)]
        # With none, every task has finished and the process ended before the next checkpoint.
        return found or [self._pause("stuck", t, head, (*above, _level(t, head))) for t in tasks if t.scheduled]

    def _of(self, task: Task, ns: str, head: Head, tasks: list[Task], above: tuple[Level, ...]) -> list[Pause]:
        """`ns` is the namespace that the task runs in: its checkpoint's or, for an `@task`, its caller's own."""
        # An error handler runs inside the namespace of the task that failed, under a name that no row holds.
        if failed := next((t for t in tasks if t.handled and task.path.startswith(f"{t.path}, {_HANDLER}")), None):
            ns = f"{ids.join(ns, failed.name or UNKNOWN)}:{failed.id}"
            names = (f"__error_handler__{failed.name}", "__default_error_handler__")
            asked_as = (name for name in names if task.has_asked_as(ns, name))
            task.name = self._callers(ns, head).get(task.id) or next(asked_as, names[0])
        task.name = task.name or next((name for name in self.names if task.has_asked_as(ns, name)), None)
        own_ns, levels = f"{ids.join(ns, task.name or UNKNOWN)}:{task.id}", (*above, _level(task, head))
        below = _in_order([self._in(child, levels) for child in self._children(own_ns, ns, head)])
        calls = {call.id: call for call in tasks if call.caller == task.path}
        for call_id, name in self._callers(own_ns, head).items():
            stored = next((other for other in tasks if other.id == call_id), Task(call_id, path=task.call_path))
            calls.setdefault(call_id, stored).name = name
        for call in calls.values():
            below += [] if call.finished else self._of(call, own_ns, head, tasks, levels)

        asking = []
        for question in task.questions:
            asked_after = task.asked_after(ns, task.name, question["id"]) if task.name else None
            if asked_after is None and self._is_copy(question["id"], task, own_ns, head, tasks, below):
                continue
            if task.error is None or task.answers <= (asked_after or 0):
                hidden = asked_after is None and task.name is not None
                asking.append(self._pause("question", task, head, levels, question=question, hidden=hidden))
        if asking:
            # A failure further down is one that this node caught before it asked.
            return asking + [pause for pause in below if pause.kind != "error"]
        if not below:
            return [self._pause("stuck" if task.error is None else "error", task, head, levels)]
        if task.error is not None and all(pause.kind == "stuck" for pause in below):
            # Errors of the engine, such as the recursion limit, leave no row in the subgraph where they arose.
            return [replace(pause, error=task.error) for pause in below]
        return below

    def _is_copy(
        self, question_id: str, task: Task, own_ns: str, head: Head, tasks: list[Task], below: list[Pause]
    ) -> bool:
        """Callers keep a copy of a question, even after it is answered. The row of the task that asked decides.

        That row is replaced by the task's next question, and the run may end before the copies are replaced too.
        """
        if any(pause.interrupt_id == question_id for pause in below):
            return True
        deeper = [other for other in tasks if len(other.path) > len(task.path)]
        if any(other.holds(question_id) for other in deeper):
            return True
        askers = self._askers_below(head.ns)
        if any(other.holds(question_id) for _, other in askers):
            return True
        # Without the task's name, nothing shows that the question is not its own.
        if task.name is None:
            return False
        called = (f"{own_ns}|", f"{ids.without_ids(own_ns)}|")
        beneath = [(own_ns, call) for call in deeper if task.path in call.path]
        beneath += [(ns, other) for ns, other in askers if f"{ns}|".startswith(called)]
        return any(other.may_have_asked(ns, question_id) for ns, other in beneath)

    def _askers_below(self, above: str) -> list[tuple[str, Task]]:
        """The tasks of deeper subgraphs that have a question or an answer, each with its namespace."""
        rows = defaultdict(list)
        for ns, write in self.questions() if len(self.heads) > 1 else ():
            if ns.count("|") + bool(ns) > above.count("|") + bool(above):
                rows[ns].append(write)
        return [(ns, task) for ns, writes in rows.items() for task in written(writes).values()]

    def _callers(self, ns: str, head: Head) -> dict[str, str]:
        """By id, the names of the head's tasks in the namespace that have called a subgraph."""
        prefix = ids.join(ns, "")
        started = (c for c in self.heads.values() if c.ns.startswith(prefix) and _parents(c).get(ns) == head.id)
        segments = (child.ns.removeprefix(prefix).partition("|")[0].partition(":") for child in started)
        return {task_id: name for name, _, task_id in segments if task_id}

    def _children(self, task_ns: str, ns: str, head: Head) -> list[Head]:
        """The heads of the subgraphs that a task has called, one for each call."""
        kept, found = ids.without_ids(task_ns), []
        for child in self.heads.values():
            base, _, call = child.ns.rpartition("|")
            base = base if call.isdigit() else child.ns
            # A subgraph that keeps its state has one namespace for all calls, so its head may be an earlier call's.
            if base == task_ns or (base == kept and _parents(child).get(ns) == head.id):
                found.append(child)
        return sorted(found, key=lambda child: child.id)

    def _pause(
        self,
        kind: PauseKind,
        task: Task,
        head: Head,
        levels: tuple[Level, ...],
        *,
        question: dict[str, Any] | None = None,
        hidden: bool = False,
    ) -> Pause:
        value = plain(question["value"]) if question else None
        identity = question["id"] if question else f"{task.id}:{kind}:{task.answers}"
        path = tuple(level.node for level in levels)
        return Pause(
            id=digest([self.thread_id, head.ns, head.id, identity, value]),
            thread_id=self.thread_id,
            kind=kind,
            checkpoint_ns=head.ns,
            checkpoint_id=head.id,
            path=(*path, UNKNOWN) if hidden else path,
            since=ids.made_at(head.id),
            interrupt_id=question["id"] if question else None,
            value=value,
            response_schema=question.get("response_schema") if question else None,
            state=None if hidden else _local_state(task, head, levels[-1]),
            given_graph_state=not (hidden or task.send or START in head.checkpoint["channel_values"]),
            levels=levels,
            task_id=task.id,
            error=task.error if kind == "error" else None,
            answered=task.answers > 0 and not task.finished,
            answers=task.answers,
            obstacle=STATELESS if hidden else None,
        )


def _in_order(calls: list[list[Pause]]) -> list[Pause]:
    """The pauses of one task's calls to subgraphs, which a resume repeats from the first."""
    found: list[Pause] = []
    for pauses in calls:
        replays = any(pause.kind == "error" and pause.answered for pause in found)
        found += [
            replace(pause, obstacle=REPLAYED) if replays and pause.kind == "question" else pause for pause in pauses
        ]
    return found


def _parents(head: Head) -> dict[str, str]:
    return head.metadata.get("parents") or {}


def _level(task: Task, head: Head) -> Level:
    values, channels = head.checkpoint["channel_values"], head.checkpoint["channel_versions"]
    deltas = head.metadata.get("counters_since_delta_snapshot", ())
    return Level(
        checkpoint_ns=head.ns,
        checkpoint_id=head.id,
        node=task.name or UNKNOWN,
        task_id=task.id,
        step=head.step if task.written and task.scheduled and task.name and not task.send else None,
        call=not task.scheduled and not task.path.startswith("~__pregel_pull"),
        values=state_of(values),
        channels=frozenset(channels),
        started=bool(head.checkpoint["versions_seen"].get(START)),
        begun=task.written or not task.scheduled,
        just_ran=frozenset() if task.written else head.just_ran(),
        deltas=tuple(key for key in deltas if key in channels and key not in values),
    )


def _local_state(task: Task, head: Head, level: Level) -> Any:
    values = head.checkpoint["channel_values"]
    if task.send:
        return plain(task.send["arg"])
    if START in values:
        return None if level.call else plain(values[START])
    return plain(level.values) | dict.fromkeys(level.deltas, UNKNOWN)
