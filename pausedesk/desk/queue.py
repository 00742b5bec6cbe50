"""Sharing the queue: claims, comments and deadlines."""

from contextlib import suppress
from dataclasses import dataclass, replace

from pausedesk.desk.parts import Parts, already_decided
from pausedesk.desk.voting import Voting, objection
from pausedesk.errors import BadInput, NotAllowed, Refused
from pausedesk.formats import format_of
from pausedesk.models.data import now
from pausedesk.models.decisions import Reply
from pausedesk.models.inbox import Claim
from pausedesk.models.people import Person
from pausedesk.models.refunds import MAX_REASON_LENGTH
from pausedesk.store.audit import AuditQuery

DEADLINE = "deadline"
DEADLINE_PASSED = "deadline passed"


@dataclass(frozen=True, kw_only=True)
class Queue:
    parts: Parts

    def claim(self, who: Person, pause_id: str) -> Claim:
        """Keep others from voting until the claim lapses, is released, or its holder votes."""
        parts = self.parts
        with parts.acting(who, "decide", {"tried": "claim"}, pause_id) as scope:
            thread, pause = parts.pause(scope, pause_id)
            if (latest := parts.decisions.latest(pause.id)) and latest.stands:
                raise already_decided(latest)
            requirement = parts.settings.policy.requirement(format_of(pause), thread)
            if refusal := objection(parts, who, pause, requirement, parts.decisions.claim(pause.id)):
                raise refusal
            claim = Claim(holder=who.name, until=now() + parts.settings.policy.claims_last)
            parts.decisions.set_claim(pause.id, claim)
            parts.note(who.name, "claim", {"until": claim.until.isoformat()}, thread, pause.id)
        return claim

    def release(self, who: Person, pause_id: str) -> None:
        parts = self.parts
        with parts.acting(who, "decide", {"tried": "release"}, pause_id) as scope:
            thread, pause = parts.pause(scope, pause_id)
            if claim := parts.decisions.claim(pause.id):
                if claim.holder != who.name and not parts.access.may(who, "administer"):
                    raise NotAllowed(f"Only {claim.holder} or an admin can release this claim")
                parts.decisions.set_claim(pause.id, None)
                parts.note(who.name, "release", {"holder": claim.holder}, thread, pause.id)

    def comment(self, who: Person, pause_id: str, text: str) -> None:
        with self.parts.acting(who, "comment", {"tried": "comment"}, pause_id) as scope:
            if not 0 < len(text.strip()) <= MAX_REASON_LENGTH:
                raise BadInput(f"A comment has 1 to {MAX_REASON_LENGTH:,} characters")
            thread, pause = self.parts.pause(scope, pause_id)
            self.parts.note(who.name, "comment", {"text": text.strip()}, thread, pause.id)

    def enforce_deadlines(self) -> None:
        """Escalate or reject each pause whose deadline has passed, once. A deadline never approves."""
        for pause_id in self.parts.listing.newly_overdue(DEADLINE_PASSED, limit=500):
            # The pause may have been decided since it was listed.
            with suppress(Refused), self.parts.database.write():
                self._expire(pause_id)

    def _expire(self, pause_id: str) -> None:
        parts = self.parts
        thread, pause = parts.pause(None, pause_id)
        question, latest = format_of(pause), parts.decisions.latest(pause_id)
        requirement = parts.settings.policy.requirement(question, thread)
        noted = any(parts.audit.entries(AuditQuery(pause_id=pause_id, actions=(DEADLINE_PASSED,)), None))
        if noted or (latest and latest.stands):
            return
        ballot, reason = None, "Nobody decided before the deadline"
        if requirement.on_deadline == "reject" and not pause.obstacle:
            # A question that has no way of saying no is escalated instead.
            with suppress(BadInput):
                ballot = replace(question.ballot(Reply(action="reject", reason=reason)), reason=reason)
        detail = {"then": "rejected"} if ballot else {"then": "escalated", "to": requirement.escalate_to}
        parts.note(DEADLINE, DEADLINE_PASSED, detail, thread, pause_id)
        if ballot:
            Voting(parts=parts).record(DEADLINE, thread, question, ballot, requirement)
