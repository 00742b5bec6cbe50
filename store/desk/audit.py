"""The audit trail: append-only, with each entry's hash covering the one before."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pausedesk.errors import Unreadable
from pausedesk.models.data import ERASED, canonical, now
from pausedesk.models.days import ALL_DAYS, Days
from pausedesk.models.decisions import AuditEntry, Decision, Launch
from pausedesk.models.inbox import Page
from pausedesk.models.people import Scope
from pausedesk.models.threads import Thread
from pausedesk.store.desk import chain
from pausedesk.store.desk.columns import EPOCH, MICROSECOND, not_empty
from pausedesk.store.desk.database import OfStore, on_days, visible
from pausedesk.store.desk.escalations import escalated
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import audit, contents

_INSERT, _ADD_CONTENT = Statement(audit.insert()), Statement(contents.insert())
_WITH_CONTENT = audit.outerjoin(contents, contents.c.seq == audit.c.seq)
_ACTOR = sa.case((audit.c.actor == chain.ITS_OWNER, sa.func.coalesce(contents.c.owner, ERASED)), else_=audit.c.actor)
_ENTRIES = (
    sa.select(*audit.c["seq", "at", "action", "store", "thread_id", "pause_id", "team", "kept"])
    .add_columns(*contents.c["owner", "detail"], _ACTOR.label("actor"))
    .add_columns(sa.func.coalesce(audit.c.first_hash, audit.c.hash).label("hash"))
    .select_from(_WITH_CONTENT)
    .subquery()
)
_PRIVATE = (
    *("token created", "token revoked", "sessions ended", "name untied", "refused", "settings changed"),
    *("person invited", "person removed", "invitation used"),
)
# In an entry about a thread, the keys that hold nothing that a graph or a person wrote, or that hold it masked.
_OWN_WORDS = (
    *("verdict", "voided", "lapsed", "shown", "decided_by", "policy", "rule", "because"),
    *("then", "to", "until", "holder", "node", "open", "channel"),
)
# Nothing is decoded by the query. A tampered value then fails its own entry, and not the whole batch.
_AS_STORED = sa.select(
    *(sa.type_coerce(c, sa.BigInteger).label("at") if c is audit.c.at else c for c in audit.c),
    *(sa.type_coerce(c, sa.Text).label(c.name) for c in contents.c["salt", "owner", "detail"]),
).select_from(_WITH_CONTENT)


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
            [(seq, previous)] = self.database.last_entry() or [(0, chain.GENESIS)]
            about = {"store": self.store, "thread_id": thread_id, "pause_id": pause_id, "owner": owner, "team": team}
            fixed = {"seq": seq + 1, "at": ((at := now()) - EPOCH) // MICROSECOND, "first_hash": None}
            entry = chain.split(fixed | about | {"actor": actor, "action": action, "detail": canonical(detail)}, detail)
            entry |= {"hash": chain.chain_hash(previous, entry), "at": at}
            self.database.change(_INSERT, **{column.name: entry[column.name] for column in audit.c})
            self.database.note_entry(seq + 1, entry["hash"])
            if action != chain.ERASURE:
                self.database.change(_ADD_CONTENT, **{column.name: entry[column.name] for column in contents.c})

    def entries(self, query: AuditQuery, scope: Scope | None) -> Iterator[AuditEntry]:
        """Every matching entry, oldest first, read a batch at a time."""
        return map(_entry, self.database.stream(_ENTRIES.select().where(self._where(query, scope)), _ENTRIES.c.seq))

    def page(self, query: AuditQuery, scope: Scope | None, *, limit: int, offset: int = 0) -> Page[AuditEntry]:
        """A page of matching entries, newest first."""
        select = _ENTRIES.select().where(self._where(query, scope)).order_by(_ENTRIES.c.seq.desc())
        return self.database.page(select, _entry, limit=limit, offset=offset)

    def note(self, actor: str, action: str, detail: dict[str, Any], pause_id: str | None, thread: Thread) -> None:
        """Add an entry about a thread or one of its pauses, for those who see the thread.

        What is hidden today is kept out of it.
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

    def erase(self, actor: str, by: str, where: sa.ColumnElement[bool], teams: dict[str, str | None]) -> int:
        """Remove the content of these entries, and count them.

        Each thread that had any gets an entry that says so, as does each in `teams`.
        """
        with self.database.write():
            found = [*map(self._opened, self.database.rows(_AS_STORED.where(where, contents.c.seq.is_not(None))))]
            numbers: dict[str | None, list[int]] = defaultdict(list, {thread_id: [] for thread_id in teams})
            for entry in found:
                numbers[entry["thread_id"]].append(entry["seq"])
                if entry["digest"] != chain.content_digest(entry):
                    # Erasing must not hide that it had been changed.
                    blank = contents.update().filter_by(seq=entry["seq"]).values(salt="", owner=None, detail="{}")
                    self.database.change(blank)
            named = sa.select(audit.c.seq).select_from(_WITH_CONTENT).where(where).correlate(None)
            self.database.change(contents.delete().where(contents.c.seq.in_(named), not_empty(contents.c.salt)))
            teams = {entry["thread_id"]: entry["team"] for entry in found} | teams
            for thread_id, own in numbers.items():
                detail = {"by": by, "entries": sorted(own)}
                self.append(actor, chain.ERASURE, detail, thread_id=thread_id, team=teams.get(thread_id or ""))
        return len(found)

    def count(self, where: sa.ColumnElement[bool]) -> int:
        """How many entries `erase` would erase."""
        select = sa.select(sa.func.count(contents.c.seq)).select_from(_WITH_CONTENT).where(where)
        return int(self.database.rows(select)[0][0])

    def verify(self, known_head: str | None = None) -> chain.Verification:
        return chain.verify(map(self._opened, self.database.stream(_AS_STORED, audit.c.seq)), known_head)

    def _opened(self, row: sa.Row[Any]) -> chain.Entry:
        entry = row._asdict()
        if (cipher := self.database.cipher) and row.salt:
            with suppress(Unreadable):
                entry |= {name: cipher.open(entry[name]) for name in ("salt", "detail")}
        return entry

    def _where(self, query: AuditQuery, scope: Scope | None) -> sa.ColumnElement[bool]:
        entry = _ENTRIES.c
        seen = visible(_ENTRIES, scope) | escalated(scope, store=entry.store, pause_id=entry.pause_id)
        conditions = [seen, on_days(entry.at, query.days)]
        if scope:
            # With no thread, these have no team, but can name any.
            is_private = sa.and_(entry.thread_id.is_(None), entry.action.in_(_PRIVATE))
            conditions.append(sa.or_(~is_private, entry.actor == scope.name))
        if query.since:
            conditions.append(entry.at >= query.since)
        exact = {"actor": query.actor, "thread_id": query.thread_id, "pause_id": query.pause_id}
        conditions += [entry[name] == value for name, value in exact.items() if value]
        if query.stores or query.thread_id or query.pause_id:
            conditions.append(entry.store.in_(query.stores or [self.store]))
        if query.actions:
            conditions.append(entry.action.in_(query.actions))
        return sa.and_(*conditions)


def _entry(row: sa.Row[Any]) -> AuditEntry:
    values = row._asdict()
    kept, is_erased = values.pop("kept"), row.detail is None and row.action != chain.ERASURE
    try:
        values["detail"] = dict(json.loads(row.detail or kept))
        return AuditEntry(**values, erased=is_erased)
    except (TypeError, ValueError):
        raise Unreadable(f"Audit entry {row.seq} is damaged: run `pausedesk audit verify`") from None
