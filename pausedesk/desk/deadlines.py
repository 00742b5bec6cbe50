"""Escalates or rejects each pause whose deadline has passed, once. A deadline never approves."""

from contextlib import suppress
from dataclasses import dataclass, replace

from pausedesk.desk.ballot_box import BallotBox
from pausedesk.desk.open_pauses import OpenPause, OpenPauses
from pausedesk.desk.voting import may_be_running
from pausedesk.errors import BadInput, Refused
from pausedesk.models.decisions import DEADLINE, Reply
from pausedesk.models.people import Person
from pausedesk.plugin import Rulebook
from pausedesk.store.desk.listing import Listing
from pausedesk.threads.tables import Tables


@dataclass(frozen=True)
class Deadlines:
    listing: Listing
    pauses: OpenPauses
    rulebook: Rulebook
    box: BallotBox
    tables: Tables

    def enforce(self) -> None:
        for pause_id in self.listing.newly_overdue(limit=500):
            # The pause may have been decided since it was listed, or another process may have dealt with it.
            with suppress(Refused), self.pauses.locked(None, pause_id) as found:
                found.require_undecided()
                if self.tables.decisions.pass_deadline(pause_id):
                    self._expire(found)

    def _expire(self, found: OpenPause) -> None:
        requirement = self.rulebook.requirement(found.thread, found.question)
        ballot, reason = None, "Nobody decided before the deadline"
        is_for_people = found.pause.obstacle or may_be_running(found.thread) or self.pauses.keeps_asking(found)
        if requirement.on_deadline == "reject" and not is_for_people:
            # A question that has no way of saying no is escalated instead.
            with suppress(BadInput):
                ballot = replace(found.question.ballot(Reply(action="reject", reason=reason)), reason=reason)
        detail = {"then": "rejected"} if ballot else {"then": "escalated", "to": requirement.escalate_to}
        self.tables.trail.note(DEADLINE, "deadline passed", detail, found.pause.id, found.thread)
        if ballot:
            self.box.cast(Person(name=DEADLINE, roles=frozenset()), found, ballot, requirement)
