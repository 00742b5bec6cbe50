"""Escalates or rejects each pause whose deadline has passed, once. A deadline never approves."""

from contextlib import suppress
from dataclasses import dataclass

from pausedesk.desk.ballot_box import BallotBox
from pausedesk.desk.open_pauses import OpenPause, OpenPauses
from pausedesk.desk.voting import may_be_running
from pausedesk.errors import Refused
from pausedesk.models.decisions import DEADLINE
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
        is_for_people = found.pause.obstacle or may_be_running(found.thread) or self.pauses.keeps_asking(found)
        rejects = requirement.on_deadline == "reject" and not is_for_people
        ballot = found.question.rejection("Nobody decided before the deadline") if rejects else None
        detail = {"then": "rejected"} if ballot else {"then": "escalated", "to": requirement.escalate_to}
        self.tables.trail.note(DEADLINE, "deadline passed", detail, found.pause.id, found.thread)
        if ballot:
            self.box.cast(Person(name=DEADLINE, roles=frozenset()), found, ballot, requirement)
