"""How a request moves on, and what that makes of its decision. Pure."""

from dataclasses import replace
from datetime import datetime

from pausedesk.applying.judging import Outcome
from pausedesk.applying.outcomes import ERROR_LIMIT
from pausedesk.connections.aap.wire import VALIDITY
from pausedesk.models.agent_requests import AgentRequest
from pausedesk.models.data import cut, storable
from pausedesk.models.decisions import BY_RULE, Decision
from pausedesk.models.runs import Failure

_UNUSED = Failure("moved_on", "The agent did not use the approval in time, so the call did not run")
_SILENT = Failure("silent", "The agent took the approval, and has not said what came of it. The call may have run")
_GONE = {
    "expired": Failure("moved_on", "The request had expired, so the call did not run"),
    "cancelled": Failure("moved_on", "The agent had withdrawn the request, so the call did not run"),
}


def advanced(request: AgentRequest, decision: Decision | None, moment: datetime) -> AgentRequest:
    """The request at this moment. Its status changes once, and never to `approved` after its deadline."""
    if request.status == "pending" and decision and decision.decided_at < request.deadline_at:
        at = max(decision.decided_at, request.created_at)
        # A rule's reason for approving is for the record.
        is_told = decision.verdict != "approve" or not _is_a_rules(decision)
        request = replace(request, decided_at=at, note=decision.reason or None if is_told else None)
        if decision.verdict != "approve":
            return closed(replace(request, status="denied"), at)
        request = replace(request, status="approved", due_at=at + VALIDITY)
    if request.due_at is None or moment < request.due_at:
        return request
    if request.status == "pending":
        return closed(replace(request, status="expired", decided_at=request.deadline_at), request.deadline_at)
    trouble = f"It was {decision.summary}. {_SILENT.error}" if decision and request.consumed_at else None
    return closed(replace(request, trouble=trouble), moment)


def reported(request: AgentRequest, decision: Decision, outcome: dict[str, str], moment: datetime) -> AgentRequest:
    """Tools often fail, and their agent is told. So a failure is trouble only where a person approved the call."""
    request = closed(replace(request, outcome=outcome, reported_at=max(moment, request.consumed_at or moment)), moment)
    failure = None if _is_a_rules(decision) else _failure(outcome)
    trouble = failure and storable(cut(f"It was {decision.summary}. {failure.error}", ERROR_LIMIT))
    return replace(request, trouble=trouble or None)


def has_lapsed(request: AgentRequest, moment: datetime) -> bool:
    """Whether an approved call, after a try at consuming it, may not start."""
    return not (request.consumed_at and request.decided_at and moment < request.decided_at + VALIDITY)


def closed(request: AgentRequest, moment: datetime) -> AgentRequest:
    return replace(request, due_at=None, closed_at=max(moment, request.closed_at or request.created_at))


def outcome_of(request: AgentRequest) -> Outcome | None:
    """Of the decision on it. An approval is `applied` only on the agent's word that the call ran."""
    if request.due_at:
        return None
    if request.status in _GONE:
        return Outcome("stale", _GONE[request.status])
    if request.status == "denied" or request.outcome:
        return Outcome("applied", _failure(request.outcome) if request.outcome else None)
    return Outcome("failed", _SILENT, may_have_acted=True) if request.consumed_at else Outcome("stale", _UNUSED)


def _is_a_rules(decision: Decision) -> bool:
    return decision.decided_by[0].startswith(BY_RULE)


def _failure(outcome: dict[str, str]) -> Failure | None:
    said = f": {outcome['note']}" if outcome.get("note") else ""
    return Failure("error", f"The agent reports that the call failed{said}") if outcome["status"] == "failed" else None
