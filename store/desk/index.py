"""Keeps the index: a cache of each thread's status and open pauses, which can be rebuilt at any time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pausedesk.models.data import now
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import UNFINISHED, counts, pauses, threads, views

# Commands that load other graphs or settings than the server's get a view of their own.
VIEWS_KEPT = 4

_IDS = sa.bindparam("ids", type_=sa.Text, expanding=True)
_VIEW = Statement(
    sa.select(views.c.id, views.c.cursor, views.c.scan, views.c.version).where(
        views.c.store == sa.bindparam("store"), views.c.signature == sa.bindparam("signature")
    )
)
_FORGET = [
    Statement(table.delete().where(table.c.view == sa.bindparam("view"), table.c.thread_id.in_(_IDS)))
    for table in (threads, pauses)
]
_VERSIONS = Statement(
    sa.select(threads.c.thread_id, threads.c.version).where(
        threads.c.view == sa.bindparam("view"), threads.c.thread_id.in_(_IDS)
    )
)
_BOOKMARK = Statement(
    sa.select(threads.c.bookmark).where(threads.c.view == sa.bindparam("view"), threads.c.thread_id.in_(_IDS))
)
_NEXT_VERSION = Statement(
    views.update()
    .where(views.c.id == sa.bindparam("view"))
    .values(version=views.c.version + 1)
    .returning(views.c.version, views.c.last_removal)
)
_ADD_THREAD, _ADD_PAUSE = Statement(threads.insert()), Statement(pauses.insert())
_STORE_VIEWS = sa.select(views.c.id).where(views.c.store == sa.bindparam("store"))
_THIS_PAUSE = sa.and_(pauses.c.id == sa.bindparam("pause"), pauses.c.view.in_(_STORE_VIEWS))
_CHANGE_PAUSE = Statement(pauses.update().where(_THIS_PAUSE))


@dataclass(frozen=True)
class ViewPosition:
    """How far a view has read the store."""

    view: int
    cursor: dict[str, Any] | None
    scan: dict[str, Any] | None
    """Set during the first reading: `after` which thread it goes on, and how many are `done` of the `total`.

    It goes through the threads twice, and while `pauses_first` is true it reads only the unfinished ones.
    """
    version: int
    """Rises with each write to the view. A thread's row keeps the version that wrote it."""


class Index:
    def __init__(self, database: Database, store: str, signature: str) -> None:
        self._database = database
        self._store = store
        self._name = {"store": store, "signature": signature}
        self.view = self.position().view

    def position(self) -> ViewPosition:
        """Makes the view if it is new, or has been deleted."""
        if not (rows := self._database.rows(_VIEW, **self._name)):
            with self._database.write() as connection:
                if not self._database.rows(_VIEW, **self._name):
                    connection.execute(views.insert(), {**self._name, "opened_at": now()})
                    newest = _STORE_VIEWS.order_by(views.c.opened_at.desc()).offset(VIEWS_KEPT)
                    self._drop(connection.scalars(newest, {"store": self._store}).all())
                rows = self._database.rows(_VIEW, **self._name)
        self.view = rows[0].id
        return ViewPosition(*rows[0])

    def sign(self, signature: str) -> None:
        """Go over to the view for other settings."""
        self._name = {**self._name, "signature": signature}
        self.position()

    def advance(self, **position: Any) -> None:
        self._database.change(views.update().where(views.c.id == self.view), **position, opened_at=now())

    def clear(self, *, every_view: bool = False) -> None:
        with self._database.write() as connection:
            self._drop(connection.scalars(_STORE_VIEWS, {"store": self._store}).all() if every_view else [self.view])
            self.position()

    def next_version(self, since: ViewPosition, thread_ids: Sequence[str]) -> tuple[int, list[str]]:
        """The version for the open transaction's rows, and those of the threads that were written after `since`."""
        view = next(iter(self._database.change(_NEXT_VERSION, view=since.view)), None)
        # Rows that were read under earlier settings fit neither view.
        if view is None or since.view != self.view:
            return 0, list(thread_ids)
        if view.version == since.version + 1:
            return view.version, []
        versions = dict(self._database.rows(_VERSIONS, view=since.view, ids=thread_ids))
        # A removed thread has no row to hold its version, so the view's latest removal stands for it.
        return view.version, [key for key in thread_ids if versions.get(key, view.last_removal) > since.version]

    def replace(
        self,
        view: int,
        version: int,
        thread_ids: Sequence[str],
        rows: list[dict[str, Any]],
        pause_rows: list[dict[str, Any]],
    ) -> None:
        """Replace all that the view holds of these threads. One that has no new row is removed."""
        with self._database.write() as connection:
            for statement in _FORGET:
                self._database.change(statement, view=view, ids=thread_ids)
            # A decision's one row travels with its commit. A batch is quicker as one call of the driver.
            if len(rows) == 1:
                self._database.change(_ADD_THREAD, **rows[0], view=view, version=version)
            elif rows:
                connection.execute(threads.insert().values(view=view, version=version), rows)
            for row in pause_rows:
                self._database.change(_ADD_PAUSE, **row, view=view)
            if len(rows) < len(thread_ids):
                connection.execute(views.update().where(views.c.id == view).values(last_removal=version))

    def missing(self, thread_ids: Sequence[str]) -> list[str]:
        known = dict(self._database.rows(_VERSIONS, view=self.view, ids=thread_ids))
        return [thread_id for thread_id in thread_ids if thread_id not in known]

    def bookmark(self, thread_id: str) -> str | None:
        return next((row.bookmark for row in self._database.rows(_BOOKMARK, view=self.view, ids=[thread_id])), None)

    def thread_ids(self, *, unfinished: bool, after: str | None, limit: int) -> list[str]:
        query = sa.select(threads.c.thread_id).where(threads.c.view == self.view)
        if unfinished:
            query = query.where(UNFINISHED)
        if after is not None:
            query = query.where(threads.c.thread_id > after)
        return [row[0] for row in self._database.rows(query.order_by(threads.c.thread_id).limit(limit))]

    def active_since(self, moment: datetime) -> list[str]:
        """The threads that are unfinished, or that saved a checkpoint since the moment."""
        select = sa.select(threads.c.thread_id).where(threads.c.view == self.view)
        active = sa.union(select.where(UNFINISHED), select.where(threads.c.updated_at >= moment))
        return [row[0] for row in self._database.rows(active)]

    def unreadable(self, thread_ids: Sequence[str]) -> dict[str, str]:
        """For those of the threads that are listed as unreadable, the id of that pause."""
        select = sa.select(pauses.c.thread_id, pauses.c.id).where(pauses.c.view == self.view)
        return dict(
            self._database.rows(select.where(pauses.c.thread_id.in_(thread_ids), pauses.c.kind == "unreadable"))
        )

    def change(self, pause_id: str, **values: Any) -> None:
        """Change a pause's row in every view of the store."""
        self._database.change(_CHANGE_PAUSE, store=self._store, pause=pause_id, **values)

    def _drop(self, view_ids: Sequence[int]) -> None:
        with self._database.write() as connection:
            for column in (pauses.c.view, counts.c.view, threads.c.view, views.c.id) if view_ids else ():
                connection.execute(column.table.delete().where(column.in_(view_ids)))
