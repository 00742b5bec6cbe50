"""Locks on threads whose checkpoints the desk cannot reach. They end with the process that holds them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pausedesk.models.data import digest
from pausedesk.store.checkpoints.locks import file_lock
from pausedesk.store.connections import outages, postgres_engine
from pausedesk.store.desk.database import Database

_KEY = "hashtextextended(%s, 0)"


class ThreadLocks:
    """Files beside a SQLite desk database, or session advisory locks in PostgreSQL."""

    def __init__(self, database: Database, store: str) -> None:
        self._store, self._folder = store, Path(f"{database.url.database}.locks")
        self._engine = postgres_engine(database.url) if database.is_postgres else None

    @contextmanager
    def hold(self, thread_id: str) -> Iterator[bool]:
        """Gives False if another holds the lock."""
        name = digest([self._store, thread_id])
        if self._engine is None:
            with file_lock(self._folder, name) as taken:
                yield taken
            return
        with outages("desk database"), self._engine.connect() as connection:
            taken = bool(connection.exec_driver_sql(f"SELECT pg_try_advisory_lock({_KEY})", (name,)).scalar())
            try:
                yield taken
            except BaseException:
                # Ending the session frees the lock, whatever state the connection is in.
                connection.invalidate()
                raise
            if taken:
                connection.exec_driver_sql(f"SELECT pg_advisory_unlock({_KEY})", (name,))

    def close(self) -> None:
        if self._engine:
            self._engine.dispose()
