"""Counts votes, and records the decision once they meet the pause's terms."""

from dataclasses import dataclass
from typing import Any

from pausedesk.desk.open_pauses import OpenPause
from pausedesk.errors import Refused
from pausedesk.formats import Approval, Ballot, Format, headline
from pausedesk.models.data import DISPLAY_LIMIT, as_text, canonical, cut, digest, now
from pausedesk.models.decisions import SAYS_NO, Decision, Requirement, Tally, Vote
from pausedesk.models.people import Person, same_name
from pausedesk.models.threads import Pause, Thread
from pausedesk.plugin import Rulebook
from pausedesk.store.desk.index import Index
from pausedesk.store.desk.listing import amount_columns
from pausedesk.threads.tables import Tables


@dataclass(frozen=True)
class BallotBox:
    tables: Tables
    index: Index
    rulebook: Rulebook
    for_application: bool

    def cast(
        self,
        who: Person,
        found: OpenPause,
        ballot: Ballot,
        requirement: Requirement,
        *,
        forced: bool = False,
        channel: str = "",
    ) -> Tally:
        """Count a ballot that has passed every check, inside the transaction that gave the open pause."""
        thread, question, votes = found.thread, found.question, list(found.votes)
        pause, voter = question.pause, who.name
        if ballot.verdict not in SAYS_NO and (elsewhere := self.tables.decisions.elsewhere(pause.id)):
            store, verdict = elsewhere
            raise Refused(
                f"This request was {'rejected' if verdict in SAYS_NO else 'answered'} in {store}, and one of "
                f"the two stores is a copy of the other. If this one replaces that, set store_name = {store!r}"
            )
        if lapsed := [vote.voter for vote in self.rulebook.lapsed(votes, pause, requirement)]:
            self.tables.decisions.close_votes(pause.id, lapsed)
            self.index.change(pause.id, lapsed_votes=0)
            votes = [vote for vote in votes if vote.voter not in lapsed]
        voided: tuple[str, ...] = ()
        if votes and (votes[0].verdict, canonical(votes[0].answer)) != (ballot.verdict, canonical(ballot.answer)):
            self.tables.decisions.close_votes(pause.id)
            votes, voided = [], tuple(vote.voter for vote in votes)
        needed = 1 if ballot.verdict in SAYS_NO else requirement.approvers
        if own := [vote for vote in votes if same_name(vote.voter) == voter]:
            if len(votes) < needed:
                raise Refused(f"{voter} has already voted on this; it needs {needed} different people")
            # The policy has come to ask for fewer people, and the new vote takes the place of the old one.
            self.tables.decisions.close_votes(pause.id, [own[0].voter])
            votes.remove(own[0])
        votes.append(
            Vote(
                voter=voter,
                verdict=ballot.verdict,
                answer=ballot.answer,
                reason=ballot.reason,
                at=now(),
                roles=sorted(who.roles),
            )
        )
        self.tables.decisions.add_vote(pause, votes[-1])
        shown, edits = thread.shown(pause.without_state, beside=ballot.answer), question.edits(ballot.answer)
        detail = {
            "verdict": ballot.verdict,
            "answer": ballot.answer,
            "reason": ballot.reason,
            "voided": voided,
            **({"lapsed": lapsed} if lapsed else {}),
            **({"forced": True} if forced else {}),
            **({"channel": channel} if channel else {}),
            **({"edits": edits} if edits else {}),
            "shown": self._as_shown(thread, question, ballot, shown),
        }
        self.tables.trail.note(voter, "vote", detail, pause.id, thread)
        decision = self._decide(thread, question, ballot, votes, requirement, forced) if len(votes) >= needed else None
        if not decision and (head := self.rulebook.headline(thread, shown, votes)).amount:
            self.index.change(pause.id, **amount_columns(head.amount, head.currency))
        warnings = tuple(
            f"The vote of {name} no longer counts, because the policy has become stricter." for name in lapsed
        )
        return Tally(
            votes=len(votes), needed=needed, decision=decision, voided=() if needed == 1 else voided, warnings=warnings
        )

    def _decide(
        self,
        thread: Thread,
        question: Format,
        ballot: Ballot,
        votes: list[Vote],
        requirement: Requirement,
        forced: bool,
    ) -> Decision:
        pause = question.pause
        people = [vote.voter for vote in votes]
        reason = "; ".join(dict.fromkeys(vote.reason for vote in votes if vote.reason))
        show, policy = thread.shown.knowing(ballot.answer), requirement.model_dump(mode="json")
        shown, edits = show(pause.without_state), show(question.edits(ballot.answer))
        head = headline(shown, show(ballot.answer)) if edits else self.rulebook.headline(thread, shown)
        decision = self.tables.decisions.add(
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
            currency=question.request.currency if isinstance(question, Approval) else head.currency,
            tier=requirement.tier,
            policy=policy,
            asked_at=pause.since,
            place=pause.place,
            forced=forced,
            for_application=self.for_application,
            edits=edits or None,
            escalated_to=requirement.escalated_to(now() - pause.since),
        )
        detail: dict[str, Any] = {
            "decision": decision.id,
            "verdict": ballot.verdict,
            "decided_by": people,
            "policy": policy,
        }
        detail |= {"edits": edits} if edits else {}
        self.tables.trail.note(people[-1], "decision", detail, pause.id, thread)
        self.index.change(pause.id, lane="decided")
        # An edit can fall under other rules than the question did.
        approving = self.rulebook.requirement(thread, question).automatic if edits else requirement.automatic
        if approving and (departure := next(filter(None, question.departures(ballot.answer)), None)):
            for rule in sorted({*approving} - self.tables.suspensions.all().keys()):
                self.tables.suspensions.add(rule, pause.id)
                detail = {"rule": rule, "because": departure}
                self.tables.trail.note(people[-1], "rule suspended", detail, pause.id, thread)
        if ballot.verdict == "refuse":
            self.rulebook.record_refusal(thread, people[-1])
        return decision

    def _as_shown(self, thread: Thread, question: Format, ballot: Ballot, pause: Pause) -> dict[str, Any]:
        text = as_text(pause.value)
        shown = {
            "path": pause.path,
            "checkpoint_ns": pause.checkpoint_ns,
            "checkpoint_id": pause.checkpoint_id,
            "value": pause.value if len(text) <= DISPLAY_LIMIT else cut(text, DISPLAY_LIMIT),
            "value_digest": digest(pause.value),
            "error": pause.error,
        }
        facts = self.rulebook.facts(thread, question)
        return shown | dict(facts.shown(_amount(question, ballot)) if facts else {})


def _amount(question: Format, ballot: Ballot) -> int | None:
    return ballot.answer["amount"] or question.request.amount if isinstance(question, Approval) else None
