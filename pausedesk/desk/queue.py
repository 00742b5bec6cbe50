"""Sharing the queue: claims and comments."""

from dataclasses import dataclass
from typing import Any

from pausedesk.desk.open_pauses import OpenPauses
from pausedesk.desk.voting import objection
from pausedesk.errors import BadInput, NotAllowed
from pausedesk.models.data import MAX_REASON_LENGTH, now, storable
from pausedesk.models.inbox import Claim, Comment
from pausedesk.models.people import Person, covers
from pausedesk.plugin import Rulebook
from pausedesk.rules.access import Access
from pausedesk.store.desk.keys import Act
from pausedesk.threads.tables import Tables


@dataclass(frozen=True)
class Queue:
    access: Access
    pauses: OpenPauses
    rulebook: Rulebook
    tables: Tables

    def claim(self, who: Person, pause_id: str) -> Claim:
        """Keep others from voting until the claim lapses, is released, or its holder votes."""
        with self.pauses.acting(who, "decide", "claim", pause_id) as found:
            found.require_undecided()
            requirement = self.rulebook.requirement(found.thread, found.question)
            if refusal := objection(self.access, who, found.pause, requirement, found.claim):
                raise refusal
            claim = Claim(holder=who.name, until=now() + self.rulebook.policy.claims_last)
            self.tables.decisions.set_claim(pause_id, claim)
            self.tables.trail.note(who.name, "claim", {"until": claim.until.isoformat()}, pause_id, found.thread)
        return claim

    def release(self, who: Person, pause_id: str) -> None:
        with self.pauses.acting(who, "decide", "release", pause_id) as found:
            if claim := found.claim:
                if claim.holder != who.name and not self.access.may(who, "administer"):
                    raise NotAllowed(f"Only {claim.holder} or an admin can release this claim")
                self.tables.decisions.set_claim(pause_id, None)
                self.tables.trail.note(who.name, "release", {"holder": claim.holder}, pause_id, found.thread)

    def comment(self, who: Person, pause_id: str, text: str, key: str | None = None) -> None:
        """The same person's repeat of an idempotency key adds nothing."""
        with self.pauses.acting(who, "comment", "comment", pause_id) as found:
            if not 0 < len(text.strip()) <= MAX_REASON_LENGTH:
                raise BadInput(f"A comment has 1 to {MAX_REASON_LENGTH:,} characters")
            if self.tables.keys.result_of(act := Act("comment", who.name, pause_id, key, text)) is None:
                thread, shown = found.thread, storable(found.thread.shown(text.strip()))
                whose: dict[str, Any] = {"thread_id": thread.id, "owner": thread.owner, "team": thread.team}
                self.tables.comments.add(pause_id, Comment(**whose, author=who.name, text=shown, at=now()))
                self.tables.keys.keep(act)
                self.tables.trail.note(who.name, "comment", {"text": shown}, pause_id, thread)

    def comments(self, who: Person, pause_id: str) -> list[Comment]:
        scope, said = self.access.require(who, "read"), self.tables.comments.on(pause_id)
        if not said:
            return []
        if not covers(scope, said[0]):
            thread = self.pauses.reader.thread(said[0].thread_id)
            if not (thread and self.pauses.reader.is_escalated(scope, thread)):
                return []
        return self.pauses.reader.shown(said, said[0].thread_id)
