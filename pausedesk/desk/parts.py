"""What the desk is made of, and the checks that all of its actions share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pausedesk.access import Access, Permission
from pausedesk.applier import Applier
from pausedesk.errors import AlreadyDecided, BadInput, NotFound, Refused, Stale
from pausedesk.graphs.registry import Registry
from pausedesk.indexer import Indexer
from pausedesk.masking import Mask
from pausedesk.models.data import cut
from pausedesk.models.decisions import Decision
from pausedesk.models.people import Person, Scope
from pausedesk.models.refunds import Provider
from pausedesk.models.threads import Pause, Thread
from pausedesk.settings import Settings
from pausedesk.store.audit import AuditTrail
from pausedesk.store.checkpoints import CheckpointStore
from pausedesk.store.database import Database, storable
from pausedesk.store.decisions import Decisions
from pausedesk.store.index import Index
from pausedesk.store.launches import Launches
from pausedesk.store.ledger import Ledger
from pausedesk.store.listing import Listing
from pausedesk.survey import Survey


@dataclass(frozen=True, kw_only=True)
class Parts:
    settings: Settings
    access: Access
    mask: Mask
    database: Database
    store: CheckpointStore
    store_name: str
    """The `store` column of this checkpoint store's rows in the desk database."""
    index: Index
    listing: Listing
    decisions: Decisions
    launches: Launches
    audit: AuditTrail
    ledger: Ledger
    provider: Provider
    registry: Registry
    survey: Survey
    indexer: Indexer
    applier: Applier
    work_recorded: threading.Event = field(default_factory=threading.Event)

    def thread(self, who: Person, thread_id: str) -> Thread:
        """The thread, fresh from the store, if this person may read it."""
        scope = self.access.require(who, "read")
        thread = self.survey.thread(storable(thread_id))
        if thread is None or not covers(scope, thread):
            raise NotFound(f"There is no thread {thread_id!r}")
        return thread

    def pause(self, scope: Scope | None, pause_id: str) -> tuple[Thread, Pause]:
        """The pause, fresh from the store. If it is not open, the error says what became of it."""
        pause_id = storable(pause_id)
        thread_id = self.index.thread_of(pause_id)
        thread = self.survey.thread(thread_id) if thread_id is not None else None
        if thread and covers(scope, thread) and (pause := thread.pause(pause_id)):
            return thread, pause
        decision = self.decisions.latest(pause_id)
        if decision and covers(scope, decision) and decision.status in ("recorded", "applied"):
            raise already_decided(decision)
        if (thread and covers(scope, thread)) or (decision and covers(scope, decision)):
            raise Stale("This pause is no longer open: its thread has moved on")
        raise NotFound(f"There is no open pause {cut(pause_id, 64)!r}: the id is unknown, or its thread has moved on")

    def is_refused(self, pause: Pause) -> bool:
        """Whether a person has closed the pause for good, though the store still shows it."""
        decision = self.decisions.latest(pause.id) if pause.kind != "question" else None
        return decision is not None and decision.verdict == "refuse" and decision.stands

    @contextmanager
    def acting(
        self, who: Person, permission: Permission, attempt: dict[str, Any], pause_id: str | None = None
    ) -> Iterator[Scope | None]:
        """One transaction for an action that needs the permission. A refusal goes into the audit trail."""
        try:
            scope = self.access.require(who, permission)
            with self.database.write():
                yield scope
        except (Refused, BadInput) as refusal:
            where = self._whereabouts(storable(cut(pause_id, 64))) if pause_id else {"owner": who.name}
            # A schema error can quote the answer, masked keys and all.
            because = refusal.code if self.mask.keys and isinstance(refusal, BadInput) else cut(str(refusal), 1000)
            self.audit.append(who.name, "refused", {**attempt, "because": because}, **where)
            raise

    def note(self, actor: str, action: str, detail: dict[str, Any], thread: Thread, pause_id: str) -> None:
        self.audit.append(
            actor, action, detail, thread_id=thread.id, pause_id=pause_id, owner=thread.owner, team=thread.team
        )

    def _whereabouts(self, pause_id: str) -> dict[str, str | None]:
        decision = self.decisions.latest(pause_id)
        thread_id = decision.thread_id if decision else self.index.thread_of(pause_id)
        known = decision or (self.survey.thread(thread_id) if thread_id else None)
        owner, team = (known.owner, known.team) if known else (None, None)
        return {"thread_id": thread_id, "pause_id": pause_id, "owner": owner, "team": team}


def covers(scope: Scope | None, thing: Any) -> bool:
    """Whether the scope sees a thread, decision, launch or audit entry."""
    return scope is None or scope.covers(owner=thing.owner, team=thing.team)


def already_decided(decision: Decision) -> AlreadyDecided:
    return AlreadyDecided(f"Already {decision.summary} at {decision.decided_at:%Y-%m-%d %H:%M:%S} UTC")
