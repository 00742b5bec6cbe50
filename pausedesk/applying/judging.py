"""Says what became of a decision, for every connection. Pure.

An outcome comes from the guard's evidence, or from the rows. With neither, it is not `applied`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pausedesk.models.data import canonical
from pausedesk.models.decisions import RUNS_NOTHING, Decision, DecisionStatus
from pausedesk.models.runs import Attempt, Failure, Run
from pausedesk.models.threads import Pause, Thread
from pausedesk.threads.run_records import doubt_id
from pausedesk.threads.traces import Trace

MOVED_ON = Failure("moved_on", "The thread moved on before the decision could be applied")
_NOT_TAKEN = Failure("answer_not_taken", "The graph did not take the answer")
_NOT_SAVED = Failure("answer_not_taken", "The node took the answer, but the thread still stands at its question")
_NOT_MOVED = Failure("answer_not_taken", "The application said that all went well, but the thread has not moved")
_ELSEWHERE = Failure("answered_elsewhere", "The thread went on with another answer, which another program gave")
_SKIPPED = Failure("question_skipped", "The node ran to its end without asking, so it ignored the decision")
_UNCONFIRMED = Failure("unconfirmed", "The thread went on, but its rows do not show that the node took this answer")
_DISOBEYED = ("question_skipped", "answered_elsewhere")
# These end an attempt, and say nothing of what its node did.
_INTERRUPTED = (None, "crashed", "timed_out", "cut_off")


@dataclass(frozen=True)
class Outcome:
    status: DecisionStatus
    failure: Failure | None = None
    may_have_acted: bool = False


@dataclass(frozen=True, kw_only=True)
class Grounds:
    """All that is known of what a decision did."""

    thread: Thread | None
    """As it is now."""
    run: Run | None = None
    """The guard's evidence of the latest attempt, if that was heard."""
    attempts: Sequence[Attempt] = ()
    """Their marks outlast a run that is killed."""
    trace: Trace = field(default_factory=Trace)
    answer: Any = None
    """That which the decision carries, to compare with the trace."""
    watched: bool = True
    """Only an attempt can carry the decision, and is marked once its node has the answer."""
    ended: bool = False
    """Whoever carried it has said that their run is over, and they get no other."""
    error: str | None = None
    """What they said that it raised."""


def judge(decision: Decision, grounds: Grounds) -> Outcome | None:
    """None if nothing has come of it yet."""
    place, run = decision.place, grounds.run
    key, pauses = place.get("interrupt_id"), grounds.thread.pauses if grounds.thread else []
    there = [pause for pause in pauses if pause.place == place]
    own = next((pause for pause in there if pause.id in (decision.pause_id, doubt_id(decision))), None)
    taken = any(attempt.taken for attempt in grounds.attempts)
    if decision.verdict in RUNS_NOTHING:
        # The rows show that an answer was taken back: its task asks again.
        asks = any(pause.kind == "question" and pause.task_id == place.get("task_id") for pause in pauses)
        is_done = decision.verdict == "ask_again" and decision.attempts and asks
        return Outcome("applied") if is_done else Outcome("stale", MOVED_ON)
    if grounds.watched and not decision.attempts:
        outcome = None if own else Outcome("stale", MOVED_ON)
    # A run that its guard turned away says nothing of what an unwatched one may have done since.
    elif run and (run.began or own or grounds.watched):
        outcome = _by_the_guard(decision, run, there, grounds)
    # Marks say nothing of a stop, whose node takes no answer, and little of a killed run whose thread is deleted.
    elif grounds.watched and grounds.attempts and not own and (grounds.thread if taken else key):
        outcome = _by_the_guard(decision, _recalled(key, grounds.attempts), there, grounds)
    else:
        outcome = _by_the_rows(decision, own, pauses, grounds)
    # Once a node has had the answer, it cannot be said that nothing was done with it.
    if outcome and (taken or (run and key in run.taken)) and outcome.status != "applied":
        return Outcome("failed", outcome.failure, may_have_acted=True)
    return outcome


def _recalled(key: Any, attempts: Sequence[Attempt]) -> Run:
    """The evidence of attempts whose end nobody saw, as far as it was written down."""
    faults = [Failure(it.cause, it.error or "") for it in attempts if it.cause and it.cause not in _INTERRUPTED]
    worst = max(faults, key=lambda fault: fault.cause in _DISOBEYED, default=None)
    taken = {key} if any(attempt.taken for attempt in attempts) else set()
    return Run(began=True, started={key}, taken=taken, failures={key: worst} if worst else {})


def _by_the_guard(decision: Decision, run: Run, there: list[Pause], grounds: Grounds) -> Outcome | None:
    failure = run.failure or (Failure("error", grounds.error) if grounds.error else None)
    no_turn = Outcome("failed", failure or _NOT_TAKEN) if grounds.ended else None
    if decision.pause_id in run.left_out:
        return no_turn
    if failure and failure.cause == "wrong_graph" and not run.began:
        return Outcome("failed", failure)
    if (key := decision.place.get("interrupt_id")) is None:
        # A retry that failed again leaves the same rows as before.
        if not there or (run.began and failure and failure.cause == "error"):
            return Outcome("applied", failure) if run.began else Outcome("stale", MOVED_ON)
        return Outcome("failed", failure or _NOT_TAKEN, may_have_acted=run.began and failure is not None)
    is_open = any(pause.id == decision.pause_id or pause.doubted is not None for pause in there)
    own = run.failures.get(key)
    anothers = own is None and failure in run.failures.values()
    if own and own.cause in _DISOBEYED:
        return Outcome("failed", own, may_have_acted=True)
    if own and own.cause in ("question_changed", "moved_on"):
        return Outcome("stale", own)
    if key in run.taken:
        if _holds_another(grounds):
            return Outcome("failed", _ELSEWHERE)
        # An error that the graph itself handled is no failure of the run.
        failure = None if anothers or failure is None else own or failure
        return Outcome("failed", failure or _NOT_SAVED) if is_open else Outcome("applied", failure)
    if is_open and anothers and key not in run.started:
        return no_turn
    if is_open or own:
        failure = own or failure or _NOT_TAKEN
        return Outcome("failed", failure, failure.cause in _DISOBEYED)
    return Outcome("stale", MOVED_ON)


def _by_the_rows(decision: Decision, own: Pause | None, pauses: list[Pause], grounds: Grounds) -> Outcome | None:
    place, trace = decision.place, grounds.trace
    key, task_id = place.get("interrupt_id"), place.get("task_id")
    since = (it for it in pauses if it.doubted is None and (it.since > decision.asked_at or it.task_id == task_id))
    error = grounds.error or next((pause.error for pause in since if pause.error), None)
    failure = Failure("error", error) if error else None
    if key and _holds_another(grounds):
        return Outcome("failed", _ELSEWHERE, may_have_acted=True)
    if own:
        return Outcome("failed", failure if grounds.error else _NOT_MOVED, True) if grounds.ended else None
    if key and trace.answers:
        # If an earlier attempt turns out to have used the answer, offering it again has done nothing.
        is_used = decision.attempts or decision.verdict != "continue"
        return Outcome("applied", failure) if is_used else Outcome("stale", MOVED_ON)
    got_past, may_have_run = trace.finished or trace.caller_finished, decision.attempts and not grounds.run
    if key is None:
        stands_within = any(level.task_id == task_id for pause in pauses for level in pause.levels)
        if got_past or (may_have_run and stands_within):
            return Outcome("applied", failure)
    elif trace.finished and not place["answers"]:
        return Outcome("failed", _SKIPPED, may_have_acted=True)
    # LangGraph saves neither the last of a node's several answers, nor that of one which leaves with `Command.PARENT`.
    return Outcome("failed", _UNCONFIRMED, True) if got_past or may_have_run else Outcome("stale", MOVED_ON)


def _holds_another(grounds: Grounds) -> bool:
    return any(canonical(stored) != canonical(grounds.answer) for stored in grounds.trace.answers)
