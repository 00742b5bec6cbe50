"""Checking and recording votes. Nothing here runs a graph: the applier does that, from what is recorded."""

import threading
from dataclasses import dataclass, replace
from typing import NamedTuple

from pausedesk.applying.planning import parked
from pausedesk.connections.interface import Connection
from pausedesk.desk.ballot_box import BallotBox
from pausedesk.desk.open_pauses import OpenPause, OpenPauses
from pausedesk.desk.unmasking import unmasked
from pausedesk.errors import BadInput, MayBeRunning, NotAllowed, Option, Refused, Sentence
from pausedesk.formats import Approval, Ballot, Format, format_of
from pausedesk.models.data import MAX_REASON_LENGTH, canonical, now, storable
from pausedesk.models.decisions import SAYS_NO, Reply, Requirement, Tally, Vote
from pausedesk.models.inbox import Claim
from pausedesk.models.money import show
from pausedesk.models.people import Person, same_name
from pausedesk.models.threads import Pause, Thread
from pausedesk.plugin import Rulebook
from pausedesk.rules.access import Access
from pausedesk.store.desk.keys import Act
from pausedesk.threads.tables import Tables


class Checked(NamedTuple):
    """A vote that nothing refuses."""

    ballot: Ballot
    requirement: Requirement
    forced: bool
    number: int
    """Which vote for its answer it is."""
    decides: bool


@dataclass(frozen=True)
class Voting:
    access: Access
    pauses: OpenPauses
    rulebook: Rulebook
    box: BallotBox
    tables: Tables
    connection: Connection
    work_recorded: threading.Event

    def vote(self, who: Person, pause_id: str, reply: Reply, *, wake: bool = True) -> Tally:
        """Record the vote and, once the policy is met, the decision, in one transaction with their audit entries.

        Without `wake`, the applier finds the decision at its next poll.
        """
        request = [reply.action, reply.amount, reply.value, reply.reason, *[dict(reply.fields)] * bool(reply.fields)]
        act = Act("vote", who.name, pause_id, reply.key, request)
        try:
            return self._first_result(who, act) or self._record(who, act, reply, wake)
        except Refused:
            # The same request may have arrived twice at once.
            if first := self._first_result(who, act):
                return first
            raise

    def check(self, who: Person, found: OpenPause, reply: Reply) -> Checked:
        """Raise whatever would refuse this vote. Nothing is recorded."""
        try:
            return self._check(who, found, reply)
        except (BadInput, Refused) as refusal:
            # A schema's error can quote the answer, with the true values that were put back into it.
            refusal.args = (found.thread.shown(str(refusal)),)
            raise

    def _check(self, who: Person, found: OpenPause, reply: Reply) -> Checked:
        found.require_undecided()
        thread, pause, question, claim = found.thread, found.pause, found.question, found.claim
        if refusal := objection(self.access, who, pause, self.rulebook.requirement(thread, question), claim):
            raise refusal
        if not reply.is_plain:
            reply = format_of(thread.shown(pause.without_state)).resolved(reply)
        counting = self.rulebook.counting(thread, question, found.votes)
        votes = counting if reply.agrees else []
        reply = unmasked(replace(reply, reason=reply.reason.strip(), agrees=bool(votes)), question, votes, thread)
        ballot = question.ballot(reply)
        reason = storable(reply.reason or ballot.reason)
        if len(reason) > MAX_REASON_LENGTH:
            raise BadInput(f"A reason has at most {MAX_REASON_LENGTH:,} characters")
        if reply.action == "reject" and not reason:
            raise BadInput("Give a reason for rejecting")
        # An edited answer can fall under stricter rules than the question did.
        requirement = self.rulebook.requirement(thread, question, ballot.answer)
        if refusal := objection(self.access, who, pause, requirement, claim):
            raise refusal
        if requirement.rejection and ballot.verdict not in SAYS_NO:
            raise NotAllowed(forbidden(requirement))
        if who.name in requirement.barred and ballot.verdict not in SAYS_NO:
            raise NotAllowed(f"{who.name} made this request, so others must approve it")
        doubt = may_be_running(thread) if ballot.verdict != "refuse" else None
        if doubt and not reply.force:
            raise MayBeRunning(Sentence(doubt, " If you know that it is not, override this (", Option("force"), ")."))
        number = _number_of(who, ballot, reply, counting, question)
        decides = ballot.verdict in SAYS_NO or number >= requirement.approvers
        if not decides and any(vote.voter == who.name for vote in votes):
            raise Refused(f"{who.name} has already voted on this, so it needs someone else")
        if decides and not reply.may_decide:
            raise Refused("Your vote would now decide it, which is more than you confirmed, so it was not cast")
        return Checked(replace(ballot, reason=reason), requirement, bool(doubt), number, decides)

    def _record(self, who: Person, act: Act, reply: Reply, wake: bool) -> Tally:
        tried, where = reply.action if reply.is_plain else "answer", {"channel": reply.channel} if reply.channel else {}
        with self.pauses.acting(who, "read", tried, act.pause_id, **where) as found:
            if self.tables.keys.result_of(act):
                raise Refused("This vote has been counted")
            thread, pause = found.thread, found.pause
            ballot, requirement, forced, *_ = self.check(who, found, reply)
            tally = self.box.cast(who, found, ballot, requirement, forced=forced, channel=reply.channel)
            self.tables.keys.keep(
                act,
                votes=tally.votes,
                needed=tally.needed,
                voided=tally.voided,
                decision=tally.decision and tally.decision.id,
            )
            if found.claim:
                self.tables.decisions.set_claim(pause.id, None)
        if tally.decision and wake:
            self.work_recorded.set()
        return replace(
            tally,
            decision=thread.shown(tally.decision),
            warnings=(*tally.warnings, *warnings(self.connection, thread, pause)),
        )

    def _first_result(self, who: Person, act: Act) -> Tally | None:
        if not (self.access.may(who, "read") and (first := self.tables.keys.result_of(act))):
            return None
        decision = self.tables.decisions.numbered(first["decision"]) if first["decision"] else None
        decision = decision and self.pauses.reader.shown(decision, decision.thread_id)
        return Tally(votes=first["votes"], needed=first["needed"], decision=decision, voided=tuple(first["voided"]))


def _number_of(who: Person, ballot: Ballot, reply: Reply, votes: list[Vote], question: Format) -> int:
    """Which vote for its answer the ballot is. Raises if it would void one that the person did not mean to."""
    if all(canonical(vote.answer) == canonical(ballot.answer) for vote in votes):
        return sum(same_name(vote.voter) != who.name for vote in votes) + 1
    seen = () if reply.agrees else reply.seen
    for vote in () if seen is None or ballot.verdict in SAYS_NO else votes:
        if vote.voter not in (seen or ()):
            raise Refused(f"{vote.voter} has voted for another answer meanwhile, so this vote was not cast")
        currency = question.request.currency if isinstance(question, Approval) else None
        if currency and vote.voter != who.name and ballot.answer["amount"] > vote.answer["amount"]:
            raise BadInput(f"{vote.voter} has lowered it to {show(vote.answer['amount'], currency)}: approve no more")
    return 1


def objection(
    access: Access, who: Person, pause: Pause, requirement: Requirement, claim: Claim | None
) -> Refused | None:
    """Why this person cannot vote on the pause at all, if they cannot."""
    try:
        access.require(who, "retry" if pause.is_plain_failure else "decide")
    except NotAllowed as refusal:
        return refusal
    if pause.obstacle:
        return Refused(pause.obstacle)
    if not requirement.admits(who.roles, waited := now() - pause.since):
        return NotAllowed(f"The policy asks for the role {' and '.join(requirement.roles)}, which {who.name} lacks")
    if claim and claim.holder != who.name and requirement.escalated_to(waited) not in who.roles:
        return Refused(Sentence(f"{claim.holder} has claimed this until ", claim.until))
    return None


def forbidden(requirement: Requirement) -> str:
    return f"The rule “{requirement.tier}” rejects this: {requirement.rejection}"


def may_be_running(thread: Thread) -> str | None:
    """Why a run of the desk's own could make a node run twice, if it could."""
    if thread.resuming:
        return "Another program has begun to resume this thread, and may still be running its node."
    if thread.running_until and thread.running_until > now():
        risk = "The application may still be running this thread, and its node would then run twice. "
        return Sentence(risk, "It counts as stuck if it stays quiet until ", thread.running_until, ".")
    return None


def warnings(connection: Connection, thread: Thread, pause: Pause) -> list[str]:
    found = [f"{warning.what} {warning.fix}"] if (warning := connection.warning(thread, pause)) else []
    if pause.kind == "stuck":
        found.append(
            "No breakpoint is known here. If the application is still running this thread, the node runs twice."
        )
    idle = [pause, *parked(thread, [pause])]
    together = [o.path[-1] for o in thread.pauses if o not in idle and o.checkpoint_ns == pause.checkpoint_ns]
    if together and pause.kind != "question":
        found.append(f"This step also runs {', '.join(together)}. Its nodes can only go on together.")
    return found
