"""The audit trail: append-only, with each entry's hash covering the one before."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pausedesk.errors import Unreadable
from pausedesk.models.data import canonical, now
from pausedesk.models.days import ALL_DAYS, Days
from pausedesk.models.decisions import AuditEntry, Decision, Launch
from pausedesk.models.inbox import Page
from pausedesk.models.people import Scope
from pausedesk.models.threads import Thread
from pausedesk.store.desk.columns import EPOCH, MICROSECOND
from pausedesk.store.desk.database import OfStore, on_days, visible
from pausedesk.store.desk.escalations import escalated
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import audit

GENESIS = "0" * 64
_LAST = Statement(sa.select(audit.c.seq, audit.c.hash).order_by(audit.c.seq.desc()).limit(1))
_INSERT = Statement(audit.insert())
_PRIVATE = ("token created", "token revoked", "sessions ended", "name untied", "refused", "settings changed")
# In an entry about a thread, the keys that hold nothing that a graph or a person wrote, or that hold it masked.
_OWN_WORDS = (
    *("verdict", "voided", "lapsed", "shown", "decided_by", "policy", "rule", "because"),
    *("then", "to", "until", "holder", "node", "open"),
)
# `verify` reads the time as a bare number. A tampered value then fails its own entry, where decoding it would fail the
# whole batch.
_AS_STORED = [sa.type_coerce(c, sa.BigInteger).label("at") if c is audit.c.at else c for c in audit.c]


@dataclass(frozen=True, kw_only=True)
class AuditQuery:
    since: datetime | None = None
    days: Days = ALL_DAYS
    actor: str | None = None
    stores: tuple[str, ...] = ()
    """With none, a thread or a pause is one of this trail's own store, and otherwise every store counts."""
    thread_id: str | None = None
    pause_id: str | None = None
    actions: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Verification:
    entries: int
    head: str
    problem: str | None

    @property
    def summary(self) -> str:
        if self.problem:
            return f"The audit trail is not intact: {self.problem}. Entries that check out: {self.entries:,}."
        return f"The audit trail is intact. Entries: {self.entries:,}."


def chain_hash(previous: str, entry: Mapping[Any, Any]) -> str:
    """The hash of a stored entry. People keep these to verify the trail later, so never change how it is made."""
    texts = [entry[key] for key in ("actor", "action", "store", "thread_id", "pause_id", "owner", "team", "detail")]
    content = [previous, entry["seq"], entry["at"].isoformat(timespec="microseconds"), *texts]
    return hashlib.sha256(canonical(content).encode()).hexdigest()


class AuditTrail(OfStore):
    def append(
        self,
        actor: str,
        action: str,
        detail: dict[str, Any],
        *,
        thread_id: str | None = None,
        pause_id: str | None = None,
        owner: str | None = None,
        team: str | None = None,
    ) -> None:
        """Add an entry, as part of the open transaction if there is one."""
        with self.database.write():
            [(seq, previous)] = self.database.rows(_LAST) or [(0, GENESIS)]
            entry = {
                "seq": seq + 1,
                "at": now(),
                "actor": actor,
                "action": action,
                "store": self.store,
                "thread_id": thread_id,
                "pause_id": pause_id,
                "owner": owner,
                "team": team,
                "detail": canonical(detail),
            }
            self.database.change(_INSERT, **entry, hash=chain_hash(previous, entry))

    def entries(self, query: AuditQuery, scope: Scope | None) -> Iterator[AuditEntry]:
        """Every matching entry, oldest first, read a batch at a time."""
        return map(_entry, self.database.stream(audit.select().where(self._where(query, scope)), audit.c.seq))

    def page(self, query: AuditQuery, scope: Scope | None, *, limit: int, offset: int = 0) -> Page[AuditEntry]:
        """A page of matching entries, newest first."""
        select = audit.select().where(self._where(query, scope)).order_by(audit.c.seq.desc())
        return self.database.page(select, _entry, limit=limit, offset=offset)

    def note(self, actor: str, action: str, detail: dict[str, Any], pause_id: str | None, thread: Thread) -> None:
        """Add an entry about a thread or one of its pauses, for those who see the thread.

        The trail can never be cleaned, so what is hidden today is kept out of it.
        """
        written = {key: value for key, value in detail.items() if key not in _OWN_WORDS}
        shown = thread.shown.knowing(*written.values())
        detail = detail | {key: shown(value) for key, value in written.items()}
        self.append(actor, action, detail, thread_id=thread.id, pause_id=pause_id, owner=thread.owner, team=thread.team)

    def note_work(self, actor: str, action: str, work: Decision | Launch, **detail: Any) -> None:
        """Add an entry on what became of a decision or a launch. The caller has masked any error in it."""
        pause_id, named = (work.pause_id, {"decision": work.id}) if isinstance(work, Decision) else (None, {})
        about = {"thread_id": work.thread_id, "pause_id": pause_id, "owner": work.owner, "team": work.team}
        self.append(actor, action, named | detail, **about)

    def verify(self, known_head: str | None = None) -> Verification:
        """Recompute the chain. With a head that was kept elsewhere, also require it to be part of the chain."""
        count, head, found = 0, GENESIS, known_head in (None, GENESIS)
        for row in self.database.stream(sa.select(*_AS_STORED), audit.c.seq):
            if row.seq > count + 1:
                return Verification(entries=count, head=head, problem=f"entry {count + 1} was removed")
            if not _follows(head, row):
                return Verification(entries=count, head=head, problem=f"entry {row.seq} was edited or moved")
            count, head, found = row.seq, row.hash, found or row.hash == known_head
        problem = None if found else "the given head is not in the chain: its end was cut off or it was rewritten"
        return Verification(entries=count, head=head, problem=problem)

    def _where(self, query: AuditQuery, scope: Scope | None) -> sa.ColumnElement[bool]:
        seen = visible(audit, scope) | escalated(scope, store=audit.c.store, pause_id=audit.c.pause_id)
        conditions = [seen, on_days(audit.c.at, query.days)]
        if scope:
            # With no thread, these have no team, but can name any.
            is_private = sa.and_(audit.c.thread_id.is_(None), audit.c.action.in_(_PRIVATE))
            conditions.append(sa.or_(~is_private, audit.c.actor == scope.name))
        if query.since:
            conditions.append(audit.c.at >= query.since)
        exact = {"actor": query.actor, "thread_id": query.thread_id, "pause_id": query.pause_id}
        conditions += [audit.c[name] == value for name, value in exact.items() if value]
        if query.stores or query.thread_id or query.pause_id:
            conditions.append(audit.c.store.in_(query.stores or [self.store]))
        if query.actions:
            conditions.append(audit.c.action.in_(query.actions))
        return sa.and_(*conditions)


def _follows(previous: str, row: sa.Row[Any]) -> bool:
    try:
        return bool(row.hash == chain_hash(previous, {**row._asdict(), "at": EPOCH + row.at * MICROSECOND}))
    except (TypeError, OverflowError):
        return False


def _entry(row: sa.Row[Any]) -> AuditEntry:
    try:
        return AuditEntry(**{**row._asdict(), "detail": dict(json.loads(row.detail))})
    except (TypeError, ValueError):
        raise Unreadable(f"Audit entry {row.seq} is damaged: run `pausedesk audit verify`") from None
