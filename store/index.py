"""Keeps the index: a cache of each thread's status and open pauses, which can be rebuilt at any time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from pausedesk.models.data import now
from pausedesk.store.database import Database
from pausedesk.store.tables import UNFINISHED, pauses, threads, views

# Commands that load other graphs or settings than the server's get a view of their own.
VIEWS_KEPT = 4

_IDS = sa.bindparam("ids", type_=sa.Text, expanding=True)
_VIEW = sa.select(views.c.id, views.c.cursor, views.c.scan).where(
    views.c.store == sa.bindparam("store"), views.c.signature == sa.bindparam("signature")
)
_FORGET = [
    table.delete().where(table.c.view == sa.bindparam("view"), table.c.thread_id.in_(_IDS))
    for table in (threads, pauses)
]
_KNOWN = sa.select(threads.c.thread_id).where(threads.c.view == sa.bindparam("view"), threads.c.thread_id.in_(_IDS))
_ADD_PAUSES = pauses.insert()
_STORE_VIEWS = sa.select(views.c.id).where(views.c.store == sa.bindparam("store"))
_THIS_PAUSE = sa.and_(pauses.c.id == sa.bindparam("pause"), pauses.c.view.in_(_STORE_VIEWS))
_THREAD_OF = sa.select(pauses.c.thread_id).where(_THIS_PAUSE).limit(1)
_MOVE = pauses.update().where(_THIS_PAUSE).values(lane=sa.bindparam("to"))

ThreadRow = tuple[str, str, str, str, str | None, str | None, str | None, int, int]
"""The columns of `threads` after `view`, with times in microseconds. A tuple, because there can be very many."""


@dataclass(frozen=True)
class Position:
    """How far a view has read the store."""

    view: int
    cursor: dict[str, Any] | None
    scan: dict[str, Any] | None
    """Set during the first reading: `after` which thread it goes on, and how many are `done` of the `total`."""


class Index:
    def __init__(self, database: Database, store: str, signature: str) -> None:
        self._database = database
        self._store = store
        self._name = {"store": store, "signature": signature}
        marker = "%s" if database.is_postgres else "?"
        self._add_threads = f"INSERT INTO {threads.name} VALUES ({', '.join([marker] * len(threads.columns))})"
        self.view = self.position().view

    def position(self) -> Position:
        """Makes the view if it is new, or has been deleted."""
        with self._database.read() as connection:
            row = connection.execute(_VIEW, self._name).first()
        if row is None:
            with self._database.write() as connection:
                if connection.execute(_VIEW, self._name).first() is None:
                    connection.execute(views.insert(), {**self._name, "opened_at": now()})
                    newest = _STORE_VIEWS.order_by(views.c.opened_at.desc()).offset(VIEWS_KEPT)
                    self._drop(connection.scalars(newest, {"store": self._store}).all())
                row = connection.execute(_VIEW, self._name).one()
        self.view = row.id
        return Position(*row)

    def advance(self, **position: Any) -> None:
        with self._database.write() as connection:
            connection.execute(views.update().where(views.c.id == self.view), {**position, "opened_at": now()})

    def clear(self, *, every_view: bool = False) -> None:
        with self._database.write() as connection:
            self._drop(connection.scalars(_STORE_VIEWS, {"store": self._store}).all() if every_view else [self.view])
            self.position()

    def forget(self, thread_ids: Sequence[str]) -> None:
        with self._database.write() as connection:
            for statement in _FORGET:
                connection.execute(statement, {"view": self.view, "ids": thread_ids})

    def add(self, thread_rows: list[ThreadRow], pause_rows: list[dict[str, Any]]) -> None:
        with self._database.write() as connection:
            if thread_rows:
                connection.exec_driver_sql(self._add_threads, [(self.view, *row) for row in thread_rows])
            if pause_rows:
                connection.execute(_ADD_PAUSES, [{**row, "view": self.view} for row in pause_rows])

    def known(self, thread_ids: Sequence[str]) -> set[str]:
        with self._database.read() as connection:
            return set(connection.scalars(_KNOWN, {"view": self.view, "ids": thread_ids}))

    def thread_ids(self, *, unfinished: bool, after: str | None, limit: int) -> list[str]:
        query = sa.select(threads.c.thread_id).where(threads.c.view == self.view)
        if unfinished:
            query = query.where(UNFINISHED)
        if after is not None:
            query = query.where(threads.c.thread_id > after)
        with self._database.read() as connection:
            return list(connection.scalars(query.order_by(threads.c.thread_id).limit(limit)))

    def thread_of(self, pause_id: str) -> str | None:
        with self._database.read() as connection:
            thread_id: str | None = connection.scalar(_THREAD_OF, {"store": self._store, "pause": pause_id})
        return thread_id

    def move(self, pause_id: str, lane: str) -> None:
        """Put a pause in another lane, in every view of the store."""
        with self._database.write() as connection:
            connection.execute(_MOVE, {"store": self._store, "pause": pause_id, "to": lane})

    def _drop(self, view_ids: Sequence[int]) -> None:
        with self._database.write() as connection:
            for column in (pauses.c.view, threads.c.view, views.c.id) if view_ids else ():
                connection.execute(column.table.delete().where(column.in_(view_ids)))
