"""What one source has to tell others: a row for each target and item, which outlasts its sending."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from pausedesk.models.data import now
from pausedesk.store.desk.database import OfStore, record
from pausedesk.store.desk.tables import UNSENT, notices, stores

SENDING = timedelta(minutes=2)
"""How long a process has to send what it took. After that it is presumed dead, and another may send it."""
KEPT = timedelta(days=90)
"""How long a row is kept once it is sent, unless its item is still open."""
ITS_PAUSE = sa.func.substr(notices.c.pause_id, 1, 24)
"""The key of an item that is about a pause starts with that pause's id."""

_OF_TARGET = notices.c.target == sa.bindparam("to", type_=sa.Text)
TO = sa.and_(notices.c.store == sa.bindparam("in_store", type_=sa.Text), _OF_TARGET)
# Naming `holds` makes SQLite choose the index of unsent rows, and not the primary key, which has every row ever sent.
WAITING = sa.and_(TO, UNSENT, notices.c.holds.in_([False, True]))
_HOLDS, _NEXT_AT = notices.c.holds == sa.true(), notices.c.next_at
_HELD_UNTIL = sa.select(sa.func.max(_NEXT_AT)).where(
    notices.c.store.in_(sa.select(stores.c.name)), _OF_TARGET, UNSENT, _HOLDS
)
_ITEMS = sa.select(notices, notices.c.pause_id.label("key"))
_OLDEST = _ITEMS.where(TO, UNSENT).order_by(_NEXT_AT).limit(1)
_HOLDING, _NEXT = _OLDEST.where(_HOLDS), _OLDEST.where(notices.c.holds == sa.false())
_OF_KIND = sa.and_(TO, notices.c.kind == sa.bindparam("of_kind"))
THIS = sa.and_(_OF_KIND, notices.c.pause_id == sa.bindparam("key"))
_KNOWN = sa.select(notices.c.pause_id).where(_OF_KIND, notices.c.pause_id.in_(sa.bindparam("keys", expanding=True)))
_TAKE = notices.update().values(attempts=notices.c.attempts + 1).returning(*_ITEMS.selected_columns)
_RELEASE = notices.update().where(WAITING, sa.bindparam("until", type_=_NEXT_AT.type) == _NEXT_AT)
_BACKLOG = sa.select(
    sa.func.count().label("size"),
    sa.func.min(notices.c.created_at).label("oldest"),
    sa.func.max(notices.c.created_at).label("newest"),
    sa.func.max(_NEXT_AT).label("next_at"),
    sa.func.count().filter(notices.c.kind == "overdue").label("overdue"),
    sa.func.max(notices.c.error).label("error"),
).where(WAITING)
_LAST_ERROR = sa.select(notices.c.error).where(TO, notices.c.attempts > 0).order_by(_NEXT_AT.desc()).limit(1)


@dataclass(frozen=True, kw_only=True)
class OutboxItem:
    kind: str
    key: str
    """Tells it from the source's other items of its kind."""
    data: Any
    attempts: int
    created_at: datetime
    next_at: datetime


@dataclass(frozen=True, kw_only=True)
class Backlog:
    """What one target has not been told yet. The times are None if that is nothing."""

    size: int
    oldest: datetime | None
    newest: datetime | None
    next_at: datetime | None
    overdue: int
    error: str | None


class Outbox(OfStore):
    """Items are taken for a time, so that one process sends them, and released with what came of that."""

    def add(self, target: str, kind: str, data_by_key: Mapping[str, Any], **values: Any) -> None:
        """Add those of the items that are new."""
        moment = now()
        same = {"store": self.store, "target": target, "kind": kind, "attempts": 0}
        same |= {"created_at": moment, "next_at": moment, **values}
        with self.database.write() as connection:
            known = {row.pause_id for row in self.rows(_KNOWN, target, of_kind=kind, keys=list(data_by_key))}
            if rows := [{**same, "pause_id": k, "data": data} for k, data in data_by_key.items() if k not in known]:
                connection.execute(notices.insert(), rows)

    def take_next(self, target: str) -> list[OutboxItem]:
        """The target's oldest item that is due, or none."""
        # Looking first avoids taking the writers' lock when there is nothing to send.
        if self._next(target) is None:
            return []
        with self.database.write():
            row = self._next(target)
            return self._take(_TAKE.where(THIS), target, of_kind=row.kind, key=row.key) if row else []

    def take_all(self, target: str) -> list[OutboxItem]:
        """All of the target's items, or none if any of them is not due."""
        with self.database.write():
            next_at = self.backlog(target).next_at
            return self._take(_TAKE.where(WAITING), target) if next_at and self._is_due(target, next_at) else []

    def release(
        self,
        target: str,
        items: Sequence[OutboxItem],
        error: str | None,
        wait: timedelta | None,
        *,
        holds: bool = False,
    ) -> None:
        """With no `wait` the items are done with. With `holds`, the target gets nothing from any source meanwhile."""
        when = {"sent_at": now()} if wait is None else {"next_at": now() + wait}
        self.change(_RELEASE, target, until=items[0].next_at, error=error, holds=holds, **when)

    def backlog(self, target: str) -> Backlog:
        return record(Backlog, self.rows(_BACKLOG, target)[0])

    def error(self, target: str) -> str | None:
        """Why an item waits or, if none has failed, what went wrong with the latest that was sent."""
        return self.backlog(target).error or next((row.error for row in self.rows(_LAST_ERROR, target)), None)

    def rows(self, statement: sa.Executable, target: str, **arguments: Any) -> Sequence[Any]:
        return self._rows(statement, to=target, **arguments)

    def change(self, statement: sa.Executable, target: str, **arguments: Any) -> Sequence[Any]:
        return self.database.change(statement, in_store=self.store, to=target, **arguments)

    def _next(self, target: str) -> Any:
        rows = self.rows(_HOLDING, target) or self.rows(_NEXT, target)
        return next((row for row in rows if self._is_due(target, row.next_at)), None)

    def _is_due(self, target: str, next_at: datetime) -> bool:
        return next_at <= now() and (self.rows(_HELD_UNTIL, target)[0][0] or next_at) <= now()

    def _take(self, statement: sa.Executable, target: str, **arguments: Any) -> list[OutboxItem]:
        return [record(OutboxItem, row) for row in self.change(statement, target, next_at=now() + SENDING, **arguments)]
