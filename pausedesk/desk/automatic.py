"""Approves or rejects the pauses that a rule covers. It approves none while anything else is in play."""

import threading
from contextlib import suppress
from dataclasses import dataclass, replace

from pausedesk.connections.interface import Connection
from pausedesk.desk.ballot_box import BallotBox
from pausedesk.desk.open_pauses import OpenPause, OpenPauses
from pausedesk.desk.voting import may_be_running
from pausedesk.errors import BadInput, NotFound, Refused
from pausedesk.formats import Ballot, format_of
from pausedesk.models.decisions import BY_RULE, Reply, Requirement
from pausedesk.models.people import Person
from pausedesk.models.threads import Thread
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
        if not any(rule.automatic or rule.reject for rule in self.rulebook.policy.rules):
            return
        for pause_id in self.listing.automatic(limit=500):
            # The pause may have been decided since it was listed, or another process may have dealt with it.
            with suppress(Refused), self.pauses.locked(None, pause_id) as found:
                found.require_undecided()
                if not may_be_running(found.thread) and not self._decide(found):
                    self.pauses.index.change(pause_id, automatic=False)
            self.work_recorded.set()

    def decide_new(self, thread: Thread) -> bool:
        """For a thread whose only pause arises in the open transaction. False if that is left to people."""
        [pause] = thread.pauses
        return self._decide(OpenPause(thread, pause, format_of(pause), None, None, []))

    def suspended(self, who: Person) -> dict[str, Suspension]:
        self.pauses.permits.access.require(who, "read")
        return self.tables.suspensions.all()

    def lift(self, who: Person, rule: str) -> None:
        with self.pauses.permits.attempt(who, "administer", "lift a rule's suspension"), self.tables.database.write():
            if not self.tables.suspensions.remove(rule):
                raise NotFound(f"No rule named {rule!r} is suspended")
            self.tables.trail.append(who.name, "rule lifted", {"rule": rule})

    def _decide(self, found: OpenPause) -> bool:
        terms = self.rulebook.requirement(found.thread, found.question)
        if terms.reviews or found.pause.obstacle or self.pauses.keeps_asking(found):
            return False
        if ballot := found.question.rejection(terms.rejection) if terms.rejection else self._approval(found, terms):
            voter = Person(name=BY_RULE + ", ".join(terms.sources), roles=frozenset())
            self.box.cast(voter, found, ballot, terms)
        return ballot is not None

    def _approval(self, found: OpenPause, terms: Requirement) -> Ballot | None:
        # After a decision that failed, approving again could act again.
        is_taken = found.decision or found.claim or found.votes
        is_unsafe = self.connection.warning(found.thread, found.pause)
        if not (is_taken or is_unsafe or self.tables.suspensions.all().keys() & set(terms.automatic)):
            with suppress(BadInput):
                ballot = found.question.ballot(Reply(action="approve"))
                return replace(ballot, reason=f"Automatic, under the policy {terms.policy_digest}")
        return None
