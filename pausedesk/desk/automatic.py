"""Approves the pauses that an automatic rule covers. Whenever anything else is in play, it leaves them to people."""

import threading
from contextlib import suppress
from dataclasses import dataclass, replace

from pausedesk.connections.interface import Connection
from pausedesk.desk.ballot_box import BallotBox
from pausedesk.desk.open_pauses import OpenPause, OpenPauses
from pausedesk.desk.voting import may_be_running
from pausedesk.errors import BadInput, NotFound, Refused
from pausedesk.models.decisions import BY_RULE, Reply
from pausedesk.models.people import Person
from pausedesk.plugin import Rulebook
from pausedesk.store.desk.listing import Listing
from pausedesk.store.desk.suspensions import Suspension
from pausedesk.threads.tables import Tables


@dataclass(frozen=True)
class AutomaticRules:
    listing: Listing
    pauses: OpenPauses
    rulebook: Rulebook
    box: BallotBox
    tables: Tables
    connection: Connection
    work_recorded: threading.Event

    def enforce(self) -> None:
        if not any(rule.automatic for rule in self.rulebook.policy.rules):
            return
        for pause_id in self.listing.automatic(limit=500):
            # The pause may have been decided since it was listed, or another process may have dealt with it.
            with suppress(Refused), self.pauses.locked(None, pause_id) as found:
                found.require_undecided()
                if not may_be_running(found.thread) and not self._approve(found):
                    self.pauses.index.change(pause_id, automatic=False)
            self.work_recorded.set()

    def suspended(self, who: Person) -> dict[str, Suspension]:
        self.pauses.permits.access.require(who, "read")
        return self.tables.suspensions.all()

    def lift(self, who: Person, rule: str) -> None:
        with self.pauses.permits.attempt(who, "administer", "lift a rule's suspension"), self.tables.database.write():
            if not self.tables.suspensions.remove(rule):
                raise NotFound(f"No rule named {rule!r} is suspended")
            self.tables.trail.append(who.name, "rule lifted", {"rule": rule})

    def _approve(self, found: OpenPause) -> bool:
        thread, pause, terms = found.thread, found.pause, self.rulebook.requirement(found.thread, found.question)
        # After a decision that failed, approving again could act again.
        is_taken = found.decision or found.claim or found.votes
        is_unsafe = pause.obstacle or self.connection.warning(thread, pause)
        if terms.reviews or is_taken or is_unsafe or self.tables.suspensions.all().keys() & set(terms.automatic):
            return False
        if self.pauses.keeps_asking(found):
            return False
        try:
            ballot = found.question.ballot(Reply(action="approve"))
        except BadInput:
            return False
        voter = Person(name=BY_RULE + ", ".join(terms.automatic), roles=frozenset())
        reason = f"Automatic, under the policy {terms.policy_digest}"
        self.box.cast(voter, found, replace(ballot, reason=reason), terms)
        return True
