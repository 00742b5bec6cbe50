"""One answer to an application's "is my request approved yet?"."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from pausedesk.formats import format_of
from pausedesk.models.data import now
from pausedesk.models.decisions import Decision, DecisionStatus, Verdict, Vote
from pausedesk.models.threads import Pause, Thread, ThreadStatus
from pausedesk.plugin import Rulebook

State = Literal["trouble", "waiting", "decided", "applied", "stale", "none"]
_STATES: dict[DecisionStatus, State] = {
    "recorded": "decided",
    "applied": "applied",
    "stale": "stale",
    "failed": "trouble",
}


@dataclass(frozen=True, kw_only=True)
class Status:
    """Of the thread's request that is furthest from being applied or, with none open, of its last. It is masked."""

    state: State
    source: str
    thread_id: str
    thread_status: ThreadStatus
    pause_id: str | None = None
    votes: int = 0
    votes_needed: int = 0
    verdict: Verdict | None = None
    decided_by: list[str] = field(default_factory=list)
    reason: str = ""
    detail: str | None = None


def status_of(
    thread: Thread, decisions: list[Decision], votes_on: Callable[[str], list[Vote]], rulebook: Rulebook
) -> Status:
    """`decisions` are all of the thread's, oldest first."""
    latest = {decision.pause_id: decision for decision in decisions}
    blank = Status(state="none", source=thread.source, thread_id=thread.id, thread_status=thread.status)

    def decided(decision: Decision) -> Status:
        shown, votes = thread.shown(decision), len(decision.decided_by)
        neglect = thread.neglected.get(decision.pause_id)
        return replace(
            blank,
            state="trouble" if neglect or (decision.is_out and decision.cause) else _STATES[decision.status],
            pause_id=decision.pause_id,
            votes=votes,
            votes_needed=votes,
            verdict=decision.verdict,
            decided_by=decision.decided_by,
            reason=shown.reason,
            detail=neglect or shown.detail,
        )

    def of(pause: Pause) -> Status:
        decision, question = latest.get(pause.id), format_of(pause)
        if decision and decision.stands:
            return decided(decision)
        if pause.kind not in ("question", "breakpoint") or pause.obstacle:
            cause = next((each for each in decisions if each.id == pause.doubted), decisions[-1] if decisions else None)
            detail = thread.shown(pause.error or pause.obstacle) or f"The thread has stopped before {pause.path[-1]}"
            return replace(decided(cause) if cause else blank, state="trouble", pause_id=pause.id, detail=detail)
        votes = rulebook.counting(thread, question, votes_on(pause.id))
        if decision and decision.status == "failed" and not votes:
            return decided(decision)
        needed = rulebook.requirement(thread, question, votes[0].answer if votes else None).approvers
        return replace(blank, state="waiting", pause_id=pause.id, votes=len(votes), votes_needed=needed)

    may_run = thread.running_until and thread.running_until > now()
    found = [of(pause) for pause in thread.pauses if not (pause.kind == "stuck" and may_run)]
    found += map(decided, (each for each in decisions if each.status == "recorded"))
    found = found or [*map(decided, decisions[-1:])]
    return min(found, key=lambda status: get_args(State).index(status.state), default=blank)
