"""Finds the run that resumes a decision which this process has taken, in whichever thread or task that run is."""

import json
import logging
import time
from dataclasses import replace
from typing import Any

from langgraph.types import Command

from pausedesk_client._guard import hooks, internals
from pausedesk_client._guard.internals import Loop, Task
from pausedesk_client._guard.orders import Order, Refused
from pausedesk_client._guard.values import plain
from pausedesk_client._guard.watch import Guard

# How long a decision waits, once its block is left, for a run that was handed on to begin or to go on.
IDLE_SECONDS = 10
# And how long, for a thread that the block has just started to ask for the command.
STARTING_SECONDS = 0.3
_OTHER_ANSWER = "The application resumed the thread with another answer than the decision's. Pass decision.command"
_OVER = "The decision's block ended long before this run began, and the desk has been told that it was not carried out"
_out: list["Resuming"] = []
log = logging.getLogger("pausedesk_client")


class _Answers(dict[str, Any]):
    """The answers in `decision.command`, by which a run is known even if it has another thread's config."""

    guard: "Resuming"

    def __reduce__(self) -> Any:
        return dict, (dict(self),)


class Resuming(Guard):
    """The guard of one decision, from its take to its outcome."""

    def __init__(self, order: Order) -> None:
        super().__init__(order)
        self._has_entered = self._gave_command = self._has_run_task = self.met_breakpoint = False
        self._left_at = 0.0
        _out.append(self)

    @property
    def has_seen_run(self) -> bool:
        """The run can be in another thread. It is running by the time this is true, so read this first."""
        return self._has_entered or self.evidence.failure is not None

    def command(self) -> Any:
        self._gave_command = True
        answers = _Answers(json.loads(json.dumps(self.answers)))
        answers.guard = self
        return Command(resume=answers) if answers else None

    def is_handed_on(self, *, has_failed: bool) -> bool:
        """Whether a run that the block has handed to another thread or task is under way, or may be about to begin."""
        return (self._gave_command and not (self.has_seen_run or has_failed)) or self.is_running

    def may_go_on(self, *, has_failed: bool) -> bool:
        """Whether the outcome has to wait. The first call is made as the block is left."""
        self._left_at = self._left_at or time.monotonic()
        idle = time.monotonic() - max(self.active_at, self._left_at)
        may_start = not (self.has_seen_run or has_failed) and idle < STARTING_SECONDS
        if self.is_handed_on(has_failed=has_failed):
            return bool(self.tasks_running) or idle < IDLE_SECONDS
        return may_start

    def around(self, task: Task) -> Any:
        if self not in _out and not self._has_run_task:
            raise Refused(_OVER)
        self._has_run_task = True
        return super().around(task)

    def close(self) -> dict[str, Any] | None:
        """Gives the evidence. There is none if no run was seen, as when another process got the command."""
        _out.remove(self)
        for fault in self.evidence.failures.values():
            if fault.raised is None:
                log.warning("Thread %r: %s", self.order["thread_id"], fault.error)
        return self.evidence.as_json() if self.has_seen_run else None

    def enter(self, loop: Loop) -> None:
        if self.is_root(loop):
            if self not in _out:
                raise Refused(_OVER)
            self._check_answer(loop)
        super().enter(loop)

    def entered(self, loop: Loop) -> None:
        super().entered(loop)
        self._has_entered = True

    def leave(self, loop: Loop, raised: BaseException | None) -> None:
        self.met_breakpoint |= internals.is_at_breakpoint(loop) and internals.thread_of(loop) == self.order["thread_id"]
        super().leave(loop, raised)

    def claims(self, loop: Loop) -> bool:
        """Whether a run that lacks `decision.command` is meant to carry out this decision, or would pass its pause."""
        is_carried_out = self.evidence.taken if self.answers else self.evidence.began
        if is_carried_out or internals.thread_of(loop) != self.order["thread_id"]:
            return False
        # Another application in this process can have a thread of the same id.
        is_here = loop.checkpoint["id"] == self.order["head"]
        if isinstance(loop.input, Command):
            return is_here or self._is_ours(loop.input.resume)
        return loop.input is None and (is_here or not self.answers)

    def _check_answer(self, loop: Loop) -> None:
        given = getattr(loop.input, "resume", None)
        if given is not None and self.answers and not self._is_ours(given):
            self.refuse("answer_not_taken", _OTHER_ANSWER)
        if given is not None:
            # An answer without an id would stay stored, and answer the next question too.
            loop.input = replace(loop.input, resume=dict(self.answers))

    def _is_ours(self, given: Any) -> bool:
        text = json.dumps(plain(given), sort_keys=True)
        return any(text == json.dumps(ours, sort_keys=True) for ours in (self.answers, *self.answers.values()))


def _find(loop: Loop) -> Guard | None:
    if isinstance(answers := getattr(loop.input, "resume", None), _Answers):
        return answers.guard
    return next((guard for guard in list(_out) if guard.claims(loop)), None)


hooks.finders.append(_find)
