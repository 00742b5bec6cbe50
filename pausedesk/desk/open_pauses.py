"""Finds a pause by its id, fresh from the source, and keeps it from being decided while someone acts on it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pausedesk.desk.custody import Custody
from pausedesk.desk.live_settings import LiveSettings
from pausedesk.errors import AlreadyDecided, NotFound, Refused, Sentence, Stale
from pausedesk.formats import Format, format_of
from pausedesk.models.data import cut, now, storable
from pausedesk.models.decisions import Decision, Vote
from pausedesk.models.inbox import Claim
from pausedesk.models.people import Person, Scope, covers
from pausedesk.models.threads import Pause, Thread, run_together
from pausedesk.people.permits import Permits
from pausedesk.plugin import Rulebook
from pausedesk.store.desk.audit import AuditQuery
from pausedesk.store.desk.decisions import Decisions
from pausedesk.store.desk.index import Index
from pausedesk.threads.isolation import as_listed
from pausedesk.threads.reader import ThreadReader
from pausedesk.threads.tables import Tables

MOST_REPEATS = 3
_MOVED_ON = "This pause is no longer open: its thread has moved on"
_WITHDRAWN = {"expired": "The request expired", "cancelled": "The agent withdrew the request"}


@dataclass(frozen=True)
class OpenPause:
    thread: Thread
    pause: Pause
    question: Format
    decision: Decision | None
    """The latest: one that stands, or one that ended and left the pause open."""
    claim: Claim | None
    votes: list[Vote]

    def require_undecided(self) -> None:
        if self.decision and self.decision.stands:
            raise _closed_by(self.decision)


@dataclass(frozen=True)
class OpenPauses:
    tables: Tables
    index: Index
    reader: ThreadReader
    permits: Permits
    rulebook: Rulebook
    live: LiveSettings
    custody: Custody

    def find(self, scope: Scope | None, pause_id: str) -> OpenPause:
        """If the pause is not open, the error says what became of it."""
        pause_id = storable(pause_id)
        latest, claim, votes, thread_id = self.tables.decisions.on(pause_id)
        thread = self.reader.thread(thread_id) if thread_id is not None else None
        thread = thread and as_listed(thread, pause_id)
        if thread and (pause := thread.pause(pause_id)) and self.sees(scope, thread, pause):
            return OpenPause(thread, pause, format_of(pause), latest, claim, votes)
        if (decision := self.tables.decisions.latest(pause_id)) and covers(scope, decision):
            raise _closed_by(decision)
        for entry in self.tables.trail.entries(AuditQuery(pause_id=pause_id or " ", actions=(*_WITHDRAWN,)), scope):
            raise Stale(Sentence(f"{_WITHDRAWN[entry.action]} at ", entry.at, ", so the call did not run"))
        if thread and covers(scope, thread):
            raise Stale(_MOVED_ON)
        raise NotFound(
            f"The request {cut(pause_id, 64)!r} is not found, or not yours. Its thread may also have moved on"
        )

    def sees(self, scope: Scope | None, thread: Thread, pause: Pause) -> bool:
        if scope is None or covers(scope, thread):
            return True
        return bool(scope.escalation_roles) and escalation_of(self.rulebook, thread, pause) in scope.escalation_roles

    @contextmanager
    def locked(self, scope: Scope | None, pause_id: str) -> Iterator[OpenPause]:
        """Find the pause, and only then open a transaction, since the source is never read under the writers' lock."""
        if {"people", "groups"}.intersection(self.live.follow()):
            raise Refused("People's roles or teams have changed this moment, so nothing was done. Try again")
        found = self.find(scope, pause_id)
        self.custody.keep(acts=True)
        with self.tables.database.write():
            latest, claim, votes, _ = self.tables.decisions.on(found.pause.id)
            # A decision that has ended since the reading began may have changed the thread.
            if latest and latest != found.decision and not latest.stands:
                raise _closed_by(latest)
            yield replace(found, decision=latest, claim=claim, votes=votes)

    @contextmanager
    def acting(self, who: Person, permission: str, tried: str, pause_id: str, **more: str) -> Iterator[OpenPause]:
        """The transaction of a person's action on a pause."""
        with (
            self.permits.attempt(
                who, permission, tried, lambda: self._about(storable(cut(pause_id, 64))), **more
            ) as scope,
            self.locked(scope, pause_id) as found,
        ):
            yield found

    def keeps_asking(self, found: OpenPause) -> bool:
        """A question that changes on each run, or a call that fails on each retry, would be decided for ever."""
        decided = self.tables.decisions.of_thread(found.thread.id)
        earlier = (each for each in decided if run_together(each.place, found.pause.place))
        repeats = Counter(None if each.cause == "question_changed" else each.title for each in earlier)
        return max(repeats.values(), default=0) >= MOST_REPEATS

    def each(self, thread_ids: list[str]) -> Iterator[tuple[Thread, Pause]]:
        """The threads' pauses, but for those that a person has closed for good by refusing them."""
        unreadable = self.index.unreadable(thread_ids)
        for thread in (as_listed(each, unreadable.get(each.id)) for each in self.reader.threads(thread_ids)):
            yield from ((thread, pause) for pause in thread.pauses if pause.id not in thread.refusals)

    def _about(self, pause_id: str) -> dict[str, Any]:
        decision, _, _, thread_id = self.tables.decisions.on(pause_id)
        thread_id = decision.thread_id if decision else thread_id
        known = decision or (self.reader.thread(thread_id) if thread_id else None)
        return {
            "thread_id": thread_id,
            "pause_id": pause_id,
            "owner": known and known.owner,
            "team": known and known.team,
        }


def escalation_of(rulebook: Rulebook, thread: Thread, pause: Pause) -> str | None:
    """The role that the pause is escalated to, if it is overdue."""
    if pause.kind not in ("question", "breakpoint"):
        return None
    return rulebook.requirement(thread, format_of(pause)).escalated_to(now() - pause.since)


def escalations(rulebook: Rulebook, decisions: Decisions, thread: Thread) -> set[str]:
    """The roles that any of the thread's pauses is escalated to, or was when it was decided."""
    earlier = (decision.escalated_to for decision in decisions.of_thread(thread.id))
    return {role for role in (*earlier, *(escalation_of(rulebook, thread, pause) for pause in thread.pauses)) if role}


def _closed_by(decision: Decision) -> AlreadyDecided | Stale:
    if decision.status in ("recorded", "applied"):
        return AlreadyDecided(Sentence(f"Already {decision.summary} at ", decision.decided_at))
    return Stale(_MOVED_ON)
