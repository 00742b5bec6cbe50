"""What the guard reads and changes inside LangGraph's loops and tasks. None of it is public there.

`proof.py` checks that it works with the installed version.
"""

import copy
import dataclasses
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from langgraph import types
from langgraph.errors import GraphInterrupt
from xxhash import xxh3_128_hexdigest

from .answers import Answers, Note

Loop = Any
Task = Any

INTERRUPT, RESUME, ERROR = "__interrupt__", "__resume__", "__error__"
NO_WRITES = "__no_writes__"
NULL_TASK = "00000000-0000-0000-0000-000000000000"
SCRATCHPAD, RESUME_MAP = "__pregel_scratchpad", "__pregel_resume_map"
# Before 1.2, all of a task's questions have one id.
IDS_COUNT_ANSWERS = hasattr(types, "_interrupt_id")


@dataclass
class Rows:
    """What one task had stored when its loop began."""

    loop: Loop
    questions: tuple[Any, ...] = ()
    """Its own, and copies of those that were asked beneath it."""
    answers: list[Any] = field(default_factory=list)
    note: Note = field(default_factory=Note)
    failed: bool = False

    def own_questions(self, task: Task) -> list[Any]:
        return [question for question in self.questions if question.id in self._ids(task)]

    def asked_after(self, task: Task, question: Any) -> int:
        """After how many answers the task asked it."""
        return self._ids(task).index(question.id) if IDS_COUNT_ANSWERS else len(self.answers)

    def save(self, task: Task, answers: Answers, raised: BaseException | None) -> None:
        """Put the answers as they were given in place of LangGraph's record, which a node can change."""
        paused = isinstance(raised, GraphInterrupt)
        taken, note = answers.close(paused=paused)
        others = [write for write in task.writes if write[0] != RESUME]
        if taken and not (others or raised):
            # Before 1.2, a node that writes nothing but its answer does not count as finished, and would run again.
            others = [(NO_WRITES, None)]
        task.writes.clear()
        task.writes.extend([(RESUME, taken), *others] if taken else others)
        if raised and (taken or note["retried_subgraphs"] or answers.is_held):
            self.loop.put_writes(note_id(task.id), [(RESUME, [note])])
        if raised and paused and IDS_COUNT_ANSWERS and answers.is_held:
            # `interrupt()` has counted an answer that was held back among those that the task has.
            counted, true = (_interrupt_id(task, len(each)) for each in (answers.values, taken))
            for question in raised.args[0]:
                question.id = true if question.id == counted else question.id

    def _ids(self, task: Task) -> list[str]:
        return [_interrupt_id(task, answered) for answered in range(len(self.answers) + 1)]


def note_id(about: str) -> str:
    """A note is stored as the answer of a task that does not exist, which LangGraph and the desk both pass over."""
    return xxh3_128_hexdigest(f"pausedesk {about}".encode())


def thread_of(loop: Loop) -> str:
    return str(loop.config["configurable"].get("thread_id"))


def take_rows(loop: Loop) -> dict[str, Rows]:
    """By task id. The loop forgets an answer that was once sent without an id, which would answer the next question."""
    loop.checkpoint_pending_writes = [w for w in loop.checkpoint_pending_writes if w[:2] != (NULL_TASK, RESUME)]
    found: dict[str, Rows] = {}
    for task_id, channel, value in loop.checkpoint_pending_writes:
        rows = found.get(task_id) or found.setdefault(task_id, Rows(loop))
        if channel == INTERRUPT:
            rows.questions = tuple(value) if isinstance(value, list | tuple) else (value,)
        elif channel == RESUME:
            rows.answers = list(value) if isinstance(value, list) else [value]
        elif channel == ERROR:
            rows.failed = True
    for task_id, rows in found.items():
        if stored := found.get(note_id(task_id)):
            rows.note = copy.deepcopy(stored.answers[0])
    return found


def answered_by(task: Task, answers: Answers, holds_pause: Callable[[str], bool]) -> Task:
    """The task, with `answers` choosing what each `interrupt()` returns and which subgraph each call resumes."""
    keys = task.config["configurable"]
    namespace = keys["checkpoint_ns"]

    def next_index() -> int:
        # `interrupt()` asks for its position before it looks for an answer, and nothing else tells what it was asked.
        frame: Any = sys._getframe(1)
        given = frame.f_locals
        index = answers.index_for(given["value"], frame.f_back, lambda answer: _is_valid(given.get("adapter"), answer))
        return sys.maxsize if index is None else index

    def next_subgraph() -> int:
        return answers.next_subgraph(lambda number: holds_pause(f"{namespace}|{number}" if number else namespace))

    def start_try(config: Any) -> Any:
        answers.start_node()
        own = {"interrupt_counter": next_index, "subgraph_counter": next_subgraph}
        pad = dataclasses.replace(keys[SCRATCHPAD], resume=copy.deepcopy(answers.values), **own)
        return {**config, "configurable": {**config["configurable"], SCRATCHPAD: pad}}

    class EachTry:
        def __getattr__(self, method: str) -> Any:
            return lambda given, config: getattr(task.proc, method)(given, start_try(config))

    return dataclasses.replace(task, proc=EachTry())


def is_at_breakpoint(loop: Loop) -> bool:
    return loop.status in ("interrupt_before", "interrupt_after")


def is_saving(loop: Loop) -> bool:
    """Whether the loop has rows that its saver lacks."""
    if loop.durability == "exit" and loop.stack._exit_callbacks:
        return True
    # Only an asynchronous loop marks its nodes, as what it cancels when it ends.
    work = dict(loop.submit.__self__.tasks)
    return any(not (is_node or each.done()) for each, (is_node, _) in work.items())


def _interrupt_id(task: Task, answered: int) -> str:
    namespace = task.config["configurable"]["checkpoint_ns"]
    return xxh3_128_hexdigest((f"{namespace}|{answered}" if answered else namespace).encode())


def _is_valid(adapter: Any, answer: Any) -> bool:
    try:
        if adapter:
            adapter.validate_python(copy.deepcopy(answer))
    except Exception:
        return False
    return True
