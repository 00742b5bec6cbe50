"""Reading decisions, and what came of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from pausedesk.desk.status import Status, status_of
from pausedesk.errors import NotFound, Sentence
from pausedesk.models.data import storable
from pausedesk.models.decisions import Decision
from pausedesk.models.people import Person, covers
from pausedesk.models.runs import Attempt
from pausedesk.plugin import Rulebook, Standing
from pausedesk.rules.access import Access
from pausedesk.store.desk.attempts import Work
from pausedesk.threads.reader import ThreadReader
from pausedesk.threads.tables import Tables

MOST_ATTEMPTS = 10


@dataclass(frozen=True)
class Results:
    access: Access
    tables: Tables
    reader: ThreadReader
    rulebook: Rulebook

    def latest(self, who: Person, pause_id: str) -> Decision:
        """The latest decision on a pause, whether or not the pause is still open."""
        scope = self.access.require(who, "read")
        decision = self.tables.decisions.latest(storable(pause_id))
        if decision is None or not covers(scope, decision):
            raise NotFound("This pause has no decision")
        return self.reader.shown(decision, decision.thread_id)

    def attempts(self, who: Person, decision: Decision) -> list[Attempt]:
        """Each try at a decision, with its own error and traceback."""
        if not covers(self.access.require(who, "read"), decision):
            raise NotFound("This pause has no decision")
        return self.reader.shown(self.tables.attempts.of(decision), decision.thread_id)

    def failed_attempts(self, who: Person, thread_id: str) -> list[Attempt]:
        """The latest of the desk's runs of a thread that did not end well, oldest first."""
        scope = self.access.require(who, "read")
        work: list[Work] = [*self.tables.launches.of_thread(thread_id), *self.tables.decisions.of_thread(thread_id)]
        failed = [
            tried for each in work if covers(scope, each) for tried in self.tables.attempts.of(each) if tried.error
        ]
        latest = sorted(failed, key=lambda tried: tried.started_at)[-MOST_ATTEMPTS:]
        return self.reader.shown(latest, thread_id) if latest else []

    def status(self, who: Person, thread_id: str) -> Status:
        scope, decisions = self.access.require(who, "read"), self.tables.decisions
        while True:
            before, thread = decisions.of_thread(storable(thread_id)), self.reader.visible(scope, thread_id)
            # A pause that was read just before its decision ended would seem to wait again.
            if decisions.of_thread(thread.id) == before:
                return status_of(thread, before, decisions.votes, self.rulebook)

    def of_thread(self, who: Person, thread_id: str) -> str:
        """Where a thread stands, in a sentence."""
        return self._where(who, thread_id)[0]

    def _where(self, who: Person, thread_id: str) -> tuple[str, Sequence[str]]:
        """The sentence, and the people whose decision it tells of."""
        thread = self.reader.visible(self.access.require(who, "read"), thread_id)
        if thread.pauses:
            pause = thread.shown(min(thread.pauses, key=lambda pause: pause.id in thread.refusals))
            place = "/".join(pause.path)
            if names := thread.refusals.get(pause.id):
                return f"{thread.status.capitalize()} by {' and '.join(names)} at {place}, where it stays", names
            return f"Failed at {place}: {pause.error}" if pause.error else f"Now {pause.status} at {place}", ()
        if thread.status == "done" and (standing := self.rulebook.standing(thread, thread.id, thread.shown)):
            return standing.text, standing.named
        summary = thread.shown(thread.values).get("final_summary") if thread.status == "done" else None
        return summary if isinstance(summary, str) else f"The thread is {thread.status}", ()

    def standing(self, who: Person, thread_id: str) -> Standing | None:
        """What the plug-in of its graph says of a thread now, finished or not."""
        thread = self.reader.visible(self.access.require(who, "read"), thread_id)
        return self.rulebook.standing(thread, thread.id, thread.shown)

    def of_decision(self, who: Person, decision: Decision) -> str:
        """An applied decision, and where its thread stands now."""
        outcome, named = self._where(who, decision.thread_id)
        is_told = decision.verdict in ("approve", "reject", "refuse") and [*named] == decision.decided_by
        return outcome if is_told else Sentence(f"{decision.summary}. ", outcome)
