"""The name under which the desk keeps each checkpoint store's records, whatever addresses the store has had."""

from dataclasses import dataclass

import sqlalchemy as sa

from pausedesk.store.desk.database import Database, record
from pausedesk.store.desk.tables import UNFINISHED, decisions, launches, stores, threads, views, votes

WITNESSES = 25


@dataclass(frozen=True, kw_only=True)
class KnownStore:
    called: str
    """What the settings call it: its `store_name`, "source NAME", "home", or its address."""
    name: str
    """What it was called first, which is the `store` column of its rows."""
    desk: str
    """A random id, by which other desks tell this one from themselves."""
    address: str
    database: str
    """Where the store and the desk database were, when it was last opened."""
    salt: str = ""
    """It goes into the id of each pause, and never changes. A store that began as the default source has none."""

    @property
    def has_moved(self) -> bool:
        return self.called != self.name


class KnownStores:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[str, KnownStore]:
        return {row.called: record(KnownStore, row) for row in self._database.rows(stores.select())}

    def put(self, store: KnownStore) -> None:
        with self._database.write() as connection:
            connection.execute(stores.delete().where(stores.c.called == store.called))
            connection.execute(stores.insert(), vars(store))

    def forget(self, called: str) -> None:
        self._database.change(stores.delete().where(stores.c.called == called))

    def has_records(self, name: str) -> bool:
        found = (sa.exists().where(table.c.store == name) for table in (votes, decisions, launches))
        return any(self._database.rows(sa.select(*found))[0])

    def witnesses(self, name: str) -> dict[str, set[int]]:
        """Some of the store's threads, each with when its first and its latest checkpoint were made."""
        times = (sa.type_coerce(column, sa.BigInteger) for column in (threads.c.created_at, threads.c.updated_at))
        latest = sa.select(threads.c.thread_id, *times).order_by(threads.c.updated_at.desc()).limit(WITNESSES)
        found: dict[str, set[int]] = {}
        for (view,) in self._database.rows(sa.select(views.c.id).where(views.c.store == name)):
            for query in (latest, latest.where(UNFINISHED)):
                for thread_id, *moments in self._database.rows(query.where(threads.c.view == view)):
                    found.setdefault(thread_id, set()).update(filter(None, moments))
        return found
