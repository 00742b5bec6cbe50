"""Recording votes. Nothing here runs a graph: the applier does that, from what is recorded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pausedesk.desk.parts import Parts, already_decided
from pausedesk.errors import BadInput, NotAllowed, Refused
from pausedesk.formats import Approval, Ballot, Format, format_of
from pausedesk.models.data import DISPLAY_LIMIT, as_text, canonical, cut, digest, now
from pausedesk.models.decisions import Decision, Reply, Requirement, Tally, Vote
from pausedesk.models.inbox import Claim
from pausedesk.models.people import Person
from pausedesk.models.refunds import MAX_REASON_LENGTH, Refund
from pausedesk.models.threads import Pause, Thread
from pausedesk.store.database import storable
from pausedesk.summaries import headline, masked

MAX_BULK = 500
_ENDS_IT = ("reject", "refuse")


@dataclass(frozen=True, kw_only=True)
class Voting:
    parts: Parts

    def vote(self, who: Person, pause_id: str, reply: Reply, *, wake: bool = True) -> Tally:
        """Record the vote and, once the policy is met, the decision, in one transaction with their audit entries.

        Without `wake`, the applier finds the decision at its next poll.
        """
        parts = self.parts
        with parts.acting(who, "read", {"tried": reply.action}, pause_id) as scope:
            thread, pause = parts.pause(scope, pause_id)
            if (latest := parts.decisions.latest(pause.id)) and latest.stands:
                raise already_decided(latest)
            question, claim = format_of(pause), parts.decisions.claim(pause.id)
            if refusal := objection(parts, who, pause, parts.settings.policy.requirement(question, thread), claim):
                raise refusal
            reply = replace(reply, reason=reply.reason.strip())
            ballot = question.ballot(reply)
            reason = storable(reply.reason or ballot.reason)
            if len(reason) > MAX_REASON_LENGTH:
                raise BadInput(f"A reason has at most {MAX_REASON_LENGTH:,} characters")
            if reply.action == "reject" and not reason:
                raise BadInput("Give a reason for rejecting")
            requirement = parts.settings.policy.requirement(question, thread, ballot.answer)
            if refusal := objection(parts, who, pause, requirement, claim):
                raise refusal
            if who.name in requirement.barred and ballot.verdict not in _ENDS_IT:
                raise NotAllowed(f"{who.name} made this request, so others must approve it")
            tally = self.record(who.name, thread, question, replace(ballot, reason=reason), requirement)
            if claim:
                parts.decisions.set_claim(pause.id, None)
        if tally.decision:
            if wake:
                parts.work_recorded.set()
            tally = replace(tally, decision=replace(tally.decision, answer=parts.mask(tally.decision.answer)))
        return replace(tally, warnings=tuple(warnings(parts, thread, pause)))

    def vote_all(self, who: Person, pause_ids: Sequence[str], reply: Reply) -> dict[str, Tally | Refused | BadInput]:
        """Vote on exactly these pauses, each under its own policy, and say what became of each."""
        if len(pause_ids) > MAX_BULK:
            raise BadInput(f"Decide at most {MAX_BULK} pauses at once")
        results: dict[str, Tally | Refused | BadInput] = {}
        for pause_id in dict.fromkeys(pause_ids):
            try:
                results[pause_id] = self.vote(who, pause_id, reply)
            except (Refused, BadInput) as refusal:
                results[pause_id] = refusal
        return results

    def record(self, voter: str, thread: Thread, question: Format, ballot: Ballot, requirement: Requirement) -> Tally:
        """Count a ballot that has passed every check, inside the caller's transaction."""
        parts, pause = self.parts, question.pause
        votes = parts.decisions.votes(pause.id)
        voided: tuple[str, ...] = ()
        if votes and (votes[0].verdict, canonical(votes[0].answer)) != (ballot.verdict, canonical(ballot.answer)):
            parts.decisions.close_votes(pause.id)
            votes, voided = [], tuple(vote.voter for vote in votes)
        needed = 1 if ballot.verdict in _ENDS_IT else requirement.approvers
        if any(vote.voter == voter for vote in votes):
            raise Refused(f"{voter} has already voted on this; it needs {needed} different people")
        votes.append(Vote(voter=voter, verdict=ballot.verdict, answer=ballot.answer, reason=ballot.reason, at=now()))
        parts.decisions.add_vote(pause.id, votes[-1])
        detail = {
            "verdict": ballot.verdict,
            "answer": parts.mask(ballot.answer, beside=pause.value),
            "reason": ballot.reason,
            "voided": voided,
            "shown": self._shown(question, ballot),
        }
        parts.note(voter, "vote", detail, thread, pause.id)
        decision = self._decide(thread, question, ballot, votes, requirement) if len(votes) >= needed else None
        return Tally(votes=len(votes), needed=needed, decision=decision, voided=() if needed == 1 else voided)

    def _decide(
        self, thread: Thread, question: Format, ballot: Ballot, votes: list[Vote], requirement: Requirement
    ) -> Decision:
        parts, pause = self.parts, question.pause
        people = [vote.voter for vote in votes]
        reason = "; ".join(dict.fromkeys(vote.reason for vote in votes if vote.reason))
        head, policy = headline(masked(pause, parts.mask)), requirement.model_dump(mode="json")
        decision = parts.decisions.add(
            pause_id=pause.id,
            thread_id=thread.id,
            graph=thread.graph,
            owner=thread.owner,
            team=thread.team,
            title=head.title,
            path=list(pause.path),
            verdict=ballot.verdict,
            answer=question.resume_value(ballot, decided_by=people, reason=reason),
            reason=reason,
            decided_by=people,
            amount=_amount(question, ballot),
            currency=head.currency,
            tier=requirement.tier,
            policy=policy,
            asked_at=pause.since,
        )
        detail = {"decision": decision.id, "verdict": ballot.verdict, "decided_by": people, "policy": policy}
        parts.note(people[-1], "decision", detail, thread, pause.id)
        parts.index.move(pause.id, "decided")
        return decision

    def _shown(self, question: Format, ballot: Ballot) -> dict[str, Any]:
        pause = masked(question.pause, self.parts.mask)
        text = as_text(pause.value)
        shown = {
            "path": pause.path,
            "checkpoint_ns": pause.checkpoint_ns,
            "checkpoint_id": pause.checkpoint_id,
            "value": pause.value if len(text) <= DISPLAY_LIMIT else cut(text, DISPLAY_LIMIT),
            "value_digest": digest(pause.value),
            "error": pause.error,
        }
        if (refund := refund_of(self.parts, question)) and (balance := self.parts.ledger.balance(refund)):
            shown["balance"] = balance.sentence(_amount(question, ballot) or refund.amount)
        return shown


def objection(parts: Parts, who: Person, pause: Pause, requirement: Requirement, claim: Claim | None) -> Refused | None:
    """Why this person cannot vote on the pause at all, if they cannot."""
    try:
        parts.access.require(who, "retry" if pause.is_plain_failure else "decide")
    except NotAllowed as refusal:
        return refusal
    if pause.obstacle:
        return Refused(pause.obstacle)
    escalated = requirement.deadline is not None and pause.since + requirement.deadline < now()
    if not (who.roles >= set(requirement.roles) or (escalated and requirement.escalate_to in who.roles)):
        return NotAllowed(f"The policy asks for the role {' and '.join(requirement.roles)}, which {who.name} lacks")
    if claim and claim.holder != who.name:
        return Refused(f"{claim.holder} has claimed this until {claim.until:%H:%M} UTC")
    return None


def warnings(parts: Parts, thread: Thread, pause: Pause) -> list[str]:
    found = []
    attached = parts.registry.graphs.get(thread.graph or "")
    if attached and not attached.built_in and pause.kind == "question" and attached.shape.mixes_answers(pause):
        found.append(
            "Several tools run inside this one ToolNode. If more than one of them asks, LangGraph can hand this "
            "answer to another. Run each tool call as its own task, as create_agent does."
        )
    if pause.kind == "stuck":
        found.append(
            "No breakpoint is known here. If the application is still running this thread, the node runs twice."
        )
    together = [o.path[-1] for o in thread.pauses if o is not pause and o.checkpoint_ns == pause.checkpoint_ns]
    if together and pause.kind != "question":
        found.append(f"This step also runs {', '.join(together)}. Its nodes can only go on together.")
    return found


def refund_of(parts: Parts, question: Format) -> Refund | None:
    """The ledger's row for a question that the refund worker asked."""
    facts = question.refund if isinstance(question, Approval) else None
    refund = parts.ledger.refund(str(facts["request_id"])) if facts else None
    return refund if refund and refund.thread_id == question.pause.thread_id else None


def _amount(question: Format, ballot: Ballot) -> int | None:
    return ballot.answer["amount"] or question.request.amount if isinstance(question, Approval) else None
