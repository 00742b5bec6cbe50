"""Says what became of a decision that the application carries out, from its guard's word or the rows. Pure."""

from dataclasses import dataclass
from typing import Any

from pausedesk.applying.judging import ELSEWHERE, MOVED_ON, Outcome, after_a_run
from pausedesk.models.data import canonical
from pausedesk.models.decisions import Decision
from pausedesk.models.hand_off import Take
from pausedesk.models.runs import Failure, Run
from pausedesk.models.threads import Pause, Thread
from pausedesk.threads.traces import Trace

_NOT_TAKEN = Failure("answer_not_taken", "The application said that all went well, but the thread has not moved")
_SKIPPED = Failure("question_skipped", "The node ran to its end without asking, so it ignored the decision")
_UNCONFIRMED = Failure("unconfirmed", "The thread went on, but its rows do not show that the node took this answer")


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What the rows show."""

    thread: Thread | None
    pause: Pause | None
    """The decision's pause, if it is still open."""
    trace: Trace
    error: str | None
    """What a node of the thread has raised since."""
    stands_within: bool
    """The thread now stands at or below the decision's task, for another reason than before."""


def judge(decision: Decision, answer: Any, take: Take | None, evidence: Evidence) -> Outcome | None:
    """None if nothing has come of it yet."""
    place, reported, trace = decision.place or {}, take.error if take else None, evidence.trace
    stored = trace.answers if place.get("interrupt_id") else []
    failure = Failure("error", text) if (text := reported or evidence.error) else None
    # A run that its guard turned away says nothing of what another program may have done since.
    if take and take.evidence and ((run := Run.of(take.evidence)).began or evidence.pause):
        run.failure = run.failure or (Failure("error", reported) if reported else None)
        return after_a_run(decision, run, evidence.thread) or Outcome("failed", run.failure)
    if stored and canonical(stored[0]) != canonical(answer):
        return Outcome("failed", ELSEWHERE, may_have_acted=True)
    if pause := evidence.pause:
        if not (take and take.ended_at):
            return None
        # A retry that failed again leaves the same rows as before.
        if reported and pause.kind == "error" and pause.doubted is None:
            return Outcome("applied", failure)
        return Outcome("failed", failure if reported else _NOT_TAKEN, may_have_acted=True)
    if stored:
        # If the first taker turns out to have used the answer, offering it again has done nothing.
        return Outcome("applied", failure) if take or decision.verdict != "continue" else Outcome("stale", MOVED_ON)
    got_past, may_have_run = trace.finished or trace.caller_finished, take and not take.evidence
    if place.get("interrupt_id") is None:
        if got_past or (may_have_run and evidence.stands_within):
            return Outcome("applied", failure)
    elif trace.finished and not place["answers"]:
        return Outcome("failed", _SKIPPED, may_have_acted=True)
    # LangGraph saves neither the last of a node's several answers, nor that of one which leaves with `Command.PARENT`.
    return Outcome("failed", _UNCONFIRMED, True) if got_past or may_have_run else Outcome("stale", MOVED_ON)
