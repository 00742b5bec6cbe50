"""Stands around every task of one run, so that nothing but a question's own answer takes the thread past it.

LangGraph runs a paused node again from its start. If the code before `interrupt()` now takes another way, the answer
is ignored, and the action that it guarded runs even after a rejection. The guard sees that as the node ends, and stops
the run before the node's result is saved. It also keeps the nodes of undecided questions from running at all.
"""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any, NoReturn

from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand

from . import internals
from .answers import Answers, Offer
from .internals import Loop, Rows, Task
from .orders import CHANGED, Evidence, Fault, Order, Pause, Refused
from .routing import route_again

SKIPPED = (
    "{} went on without asking, so it ignored the decision. The run was stopped there, but the node itself may "
    "have acted. What decides whether it asks was different this time: its code, its data, the caller or the config"
)
OLD_APPROVAL = (
    "The node had this same question approved before, and may be retrying after an error. To reach the rejection it "
    "would first run on that approval, so it was not run. A developer can retry with a RetryPolicy, which asks only "
    "once, or word each question of a loop differently"
)
MOVED_ON = "The thread moved on before the decision could be applied"
# The task that this code runs in, and those that called it.
_running: ContextVar[tuple[tuple["Guard", str], ...]] = ContextVar("running", default=())


class Stop(BaseException):
    """Ends a task and those that called it. `except Exception` goes by its real class, and so lets it pass.

    LangGraph asks `isinstance`, which believes `__class__`, and so neither retries it nor calls an error handler.
    """

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return GraphBubbleUp


class Guard:
    def __init__(self, order: Order, on_taken: Callable[[str], None] = lambda interrupt_id: None) -> None:
        """`on_taken` is called once a node has its answer, and before the node can act on it."""
        self.order, self.evidence, self._on_taken = order, Evidence(), on_taken
        pauses = order["pauses"]
        self._questions = {key: pause for pause in pauses if (key := pause["interrupt_id"])}
        self.answers = {key: pause["answer"] for key, pause in self._questions.items() if pause["decided"]}
        self._parked = _tasks([p for p in pauses if p["parked"]]) - _tasks([p for p in pauses if not p["parked"]])
        self._retried = _tasks([pause for pause in pauses if pause["decided"] and not pause["interrupt_id"]])
        self._beneath: dict[str, set[str]] = defaultdict(set)
        """The questions that each task waits for."""
        for key, pause in self._questions.items():
            for task_id in _tasks([pause]):
                self._beneath[task_id].add(key)
        self._rows: dict[str, Rows] = {}
        self.open: dict[str, Answers] = {}
        """By task id, those of the running tasks that have rows from before this run."""
        self._stopped: dict[str, Fault] = {}
        self._acting: set[str] = set()
        self._raised: BaseException | None = None
        self._lock = threading.Lock()
        self._root: Loop | None = None
        self._is_pausing = False
        self.tasks_running, self.active_at = 0, time.monotonic()

    @property
    def is_running(self) -> bool:
        """A caller that leaves a stream at its question may never close it, and then nothing more comes of the run."""
        return bool(self.tasks_running or (self._root and not self._is_pausing))

    def is_root(self, loop: Loop) -> bool:
        return not (loop.is_nested or self._callers())

    def enter(self, loop: Loop) -> None:
        """A graph or subgraph has loaded its checkpoint, and has not yet taken its input."""
        if self.is_root(loop):
            self._admit(loop)
        # A cache is keyed by a node's input alone, so it would hand this thread the answer of another.
        loop.cache = None
        if internals.thread_of(loop) == self.order["thread_id"]:
            self._rows.update(rows := internals.take_rows(loop))
            for task_id, row in rows.items():
                self._beneath[task_id].update(asked.id for asked in row.questions if asked.id in self._questions)

    def entered(self, loop: Loop) -> None:
        if self.is_root(loop):
            self._root, self._raised, self._is_pausing = loop, None, False
            self._stopped.clear()
            self.evidence.failure, self.evidence.failures = None, {}

    def check(self, loop: Loop) -> None:
        """The loop has worked out its first tasks. LangGraph would drop a pause whose node is not among them."""
        for pause in self.order["pauses"]:
            here = [level for level in pause["levels"] if level["checkpoint_id"] == loop.checkpoint["id"]]
            node = here[0]["node"] if here else None
            if key := pause["interrupt_id"]:
                waiting = {level["task_id"] for level in here}
                waiting |= {task for task, row in self._rows.items() if row.loop is loop and key in self._beneath[task]}
                is_missing = bool(waiting) and waiting.isdisjoint(loop.tasks)
            else:
                is_missing = node is not None and node not in loop.nodes
            if is_missing:
                self.refuse(
                    "wrong_graph",
                    f"The graph lacks the node {node + ' ' if node else ''}at which the thread waits, or reaches it by "
                    "other edges. Resume it with the graph as it was, and change a node only once none waits there",
                )
        for task_id in self._retried & loop.tasks.keys() & self._rows.keys():
            if self._rows[task_id].failed:
                route_again(loop, loop.tasks[task_id])
        self.evidence.began = True

    def leave(self, loop: Loop, raised: BaseException | None) -> None:
        """The loop has ended, and its rows are saved. The error that the run was stopped for is raised here."""
        if loop is self._root:
            if isinstance(raised, Exception) and not isinstance(raised, GraphBubbleUp):
                self.evidence.failure = self.evidence.failure or Fault.of(raised)
            self._root, self.active_at = None, time.monotonic()
            self._rows.clear()
            if self._raised and isinstance(raised, GraphInterrupt):
                raise self._raised

    def refuse(self, cause: str, why: str) -> NoReturn:
        fault = Fault(cause, why, refusal := Refused(why))
        if self._callers():
            self.stop(fault)
        self.evidence.failure = self.evidence.failure or fault
        raise refusal

    def stop(self, fault: Fault) -> NoReturn:
        """End the run from inside a task. The task is marked, in case it swallows the exception."""
        self.evidence.failure = self.evidence.failure or fault
        self._raised = self._raised or fault.raised
        self._stopped.update(dict.fromkeys(self._callers(), fault))
        for task_id in self._callers()[-1:]:
            self._blame(task_id, fault)
        raise Stop

    @contextmanager
    def around(self, task: Task) -> Iterator[Answers | None]:
        """Gives the task's answers, if it has rows from before this run."""
        callers, rows = self._callers(), self._rows.get(task.id)
        token = _running.set((*_running.get(), (self, task.id)))
        self._count(1)
        try:
            with self._watching(task, rows) as answers:
                yield answers
        except Stop:
            if callers:
                raise
            # To the graph's caller, the thread still waits where it did.
            task.writes.clear()
            self._is_pausing = True
            raise GraphInterrupt(rows.questions if rows else ()) from None
        except GraphInterrupt:
            self._is_pausing |= not callers
            raise
        finally:
            self._count(-1)
            _running.reset(token)

    @asynccontextmanager
    async def around_async(self, task: Task) -> AsyncIterator[Answers | None]:
        try:
            with self.around(task) as answers:
                self._acting |= {task.id} if answers and answers.offer else set()
                try:
                    yield answers
                except Exception:
                    # A `ToolNode` ends with the first of its tools that raises, and leaves the others running.
                    await asyncio.sleep(0)
                    while answers and answers.calls_running:
                        await asyncio.sleep(0.005)
                    raise
        except GraphBubbleUp:
            raise
        except Exception:
            # A failure cancels the step's other tasks, which may be half-way through what was approved for them.
            self._acting.discard(task.id)
            while self._acting.difference(self._callers()):
                await asyncio.sleep(0.01)
            raise
        finally:
            self._acting.discard(task.id)

    @contextmanager
    def _watching(self, task: Task, rows: Rows | None) -> Iterator[Answers | None]:
        asked = next((each for each in rows.own_questions(task) if each.id in self._questions), None) if rows else None
        if task.id in self._parked or (asked and self._questions[asked.id]["parked"]):
            raise GraphInterrupt(rows.questions if rows else ())
        answers = self._begin(task, rows, asked) if rows else None
        raised: BaseException | None = None
        try:
            yield answers
        except BaseException as error:
            raised = error
            raise
        finally:
            self.open.pop(task.id, None)
            if answers and raised is None:
                answers.finish()
            failed = isinstance(raised, Exception) and not isinstance(raised, GraphBubbleUp)
            if isinstance(raised, GraphInterrupt) and answers and answers.offer and answers.is_held:
                self.evidence.failures[answers.offer.pause["interrupt_id"] or ""] = Fault("question_changed", CHANGED)
            elif raised is None or failed or isinstance(raised, ParentCommand):
                self._check(task, Fault.of(raised) if raised and failed else None)
            if raised and failed and asked:
                self._blame(task.id, Fault.of(raised))
            if rows and answers and type(raised) is not Stop:
                rows.save(task, answers, raised)

    def _admit(self, loop: Loop) -> None:
        if internals.thread_of(loop) != self.order["thread_id"]:
            self.refuse("wrong_graph", f"The decision is for the thread {self.order['thread_id']!r}, and no other")
        if not self.evidence.began and self.order["head"] not in (None, loop.checkpoint["id"]):
            if not loop.checkpoint["channel_versions"]:
                self.refuse("wrong_graph", "The graph's checkpointer does not have the thread")
            self.refuse("moved_on", MOVED_ON)

    def _begin(self, task: Task, rows: Rows, asked: Any) -> Answers:
        offer = None
        if asked and asked.id in self.answers:
            pause = self._questions[asked.id]
            if asked.id not in self.evidence.taken and pause["answers"] not in (None, len(rows.answers)):
                self.stop(Fault("moved_on", MOVED_ON))
            self.evidence.started.add(asked.id)
            refuse = partial(self.stop, Fault("read_only", OLD_APPROVAL))
            offer = Offer(self.order["id"], pause, asked.value, partial(self._take, asked.id), refuse)
        answers = Answers(rows.answers, rows.note, offer, same_question=self.order["same_question"])
        self.open[task.id] = answers
        # A server can show the question of a node that has failed on its answer. A new answer replaces that one.
        for entry in answers.entries[rows.asked_after(task, asked) :] if answers.offer and rows.failed else ():
            entry["spent"] = True
        return answers

    def _take(self, key: str) -> None:
        if key not in self.evidence.taken:
            self._on_taken(key)
            self.evidence.taken.add(key)

    def _check(self, task: Task, error: Fault | None) -> None:
        """A task has ended, or raised. Neither may go further unless an answer that it was waiting for was taken."""
        if fault := self._stopped.get(task.id):
            self.stop(fault)
        waits_for = set() if task.id in self._retried else self._beneath.get(task.id, set())
        if waits_for and self.evidence.taken.isdisjoint(waits_for):
            for key in waits_for:
                self.evidence.failures.pop(key, None)
            self.stop(error or Fault("question_skipped", SKIPPED.format(f"The node {task.name}")))

    def _blame(self, task_id: str, fault: Fault) -> None:
        for key in self._beneath.get(task_id, set()) & self.answers.keys():
            self.evidence.failures.setdefault(key, fault)

    def _callers(self) -> list[str]:
        return [task_id for guard, task_id in _running.get() if guard is self]

    def _count(self, change: int) -> None:
        with self._lock:
            self.tasks_running, self.active_at = self.tasks_running + change, time.monotonic()

    def holds_pause(self, namespace: str) -> bool:
        return any(level["checkpoint_ns"] == namespace for pause in self.order["pauses"] for level in pause["levels"])


def around_call(call: Any) -> AbstractContextManager[list[Any]]:
    """Stands around every call of a `ToolNode`."""
    answers = next((guard.open.get(task_id) for guard, task_id in _running.get()[-1:]), None)
    return answers.around_call(call) if answers else nullcontext([])


def around_tool(name: str, call_id: str | None) -> AbstractContextManager[None]:
    """Stands around every tool."""
    for guard, task_id in _running.get()[-1:]:
        if answers := guard.open.get(task_id):
            if call_id and answers.offer and answers.offer.tool_call_id == call_id:
                guard.stop(Fault("question_skipped", SKIPPED.format(f"The tool {name}")))
            return answers.around_tool(name)
    return nullcontext()


def _tasks(pauses: list[Pause]) -> set[str]:
    """The tasks on the way down to the pauses."""
    return {level["task_id"] for pause in pauses for level in pause["levels"]}
