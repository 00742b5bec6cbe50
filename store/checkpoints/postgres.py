"""Locks and savers on PostgreSQL. Only imported with the `postgres` extra."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa
from langgraph.checkpoint.serde.base import SerializerProtocol
from psycopg.rows import tuple_row

from pausedesk.errors import BadInput, Unavailable
from pausedesk.store.checkpoints.savers import DeskSaver
from pausedesk.store.connections import outages, postgres_engine
from pausedesk.store.transactions import fetch

try:
    import psycopg
    from langgraph.checkpoint.postgres import PostgresSaver as PostgresSaver
except ImportError:
    raise BadInput("PostgreSQL needs the postgres extra: install pausedesk with [postgres]") from None

_KEY = "hashtextextended('pausedesk:' || %s, 0)"
_MAY_WRITE = """(SELECT current_setting('transaction_read_only') = 'off' AND bool_and(has_table_privilege(name, need))
    FROM (VALUES ('checkpoints', 'INSERT'), ('checkpoints', 'UPDATE'), ('checkpoint_blobs', 'INSERT'),
        ('checkpoint_writes', 'INSERT'), ('checkpoint_writes', 'UPDATE')) AS needs(name, need))"""
_TAKE = f"SELECT pg_try_advisory_lock({_KEY}), {_MAY_WRITE}"
_CHECK_SECONDS = 2
_READ_ONLY = (psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction)


class PostgresDeskSaver(DeskSaver, PostgresSaver):
    outage = (psycopg.OperationalError, psycopg.InterfaceError, *_READ_ONLY)

    def task_paths(self, thread_id: str) -> dict[str, str]:
        assert isinstance(self.conn, psycopg.Connection)
        query = "SELECT task_id, task_path FROM checkpoint_writes WHERE thread_id = %s"
        with self._outages(), self.conn.cursor(row_factory=tuple_row) as cursor:
            return dict(cursor.execute(query, [thread_id]).fetchall())

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        assert isinstance(self.conn, psycopg.Connection)
        try:
            with self._outages(), self.conn.transaction():
                yield
        except psycopg.DataError as error:
            raise ValueError(error.diag.message_primary or str(error)) from None


class AdvisoryLocks:
    """Session advisory locks. The saver writes through the locked session, so losing the lock stops its writes."""

    def __init__(
        self, url: sa.URL, serializer: Callable[[str], SerializerProtocol], on_lost: Callable[[], None] | None
    ) -> None:
        self._on_lost = on_lost
        self._serializer = serializer
        self._engine = postgres_engine(url)

    @contextmanager
    def hold(self, thread_id: str) -> Iterator[DeskSaver | None]:
        with outages("checkpoint store"), self._engine.connect() as connection:
            [(taken, may_write)] = fetch(connection, _TAKE, (thread_id,))
            if not taken:
                yield None
                return
            try:
                # LangGraph would run the node, side effects and all, before it found that it cannot save.
                if not may_write:
                    raise Unavailable(
                        "The checkpoint store is read-only for this role. "
                        "The work stays recorded until a worker or a command that may write there applies it"
                    )
                with self._checking(saver := PostgresDeskSaver(_driver(connection), serde=self._serializer(thread_id))):
                    yield saver
            except BaseException:
                # Ending the session frees the lock, whatever state the connection is in.
                connection.invalidate()
                raise
            fetch(connection, f"SELECT pg_advisory_unlock({_KEY})", (thread_id,))

    @contextmanager
    def _checking(self, saver: PostgresDeskSaver) -> Iterator[None]:
        """A database restart ends the lock, and a node that is busy would not notice until it next saves."""
        released = threading.Event()

        def check(on_lost: Callable[[], None]) -> None:
            try:
                while not released.wait(_CHECK_SECONDS):
                    saver.get_tuple({"configurable": {"thread_id": ""}})
            except Unavailable:
                on_lost()

        checker = threading.Thread(target=check, args=[self._on_lost], daemon=True)
        if self._on_lost:
            checker.start()
        try:
            yield
        finally:
            released.set()
            if self._on_lost:
                checker.join()

    def close(self) -> None:
        self._engine.dispose()


def create_tables(url: sa.URL) -> None:
    engine = postgres_engine(url)
    try:
        with driver_outages(), engine.connect() as connection:
            # A session that waited for the lock would deadlock with the saver's CREATE INDEX CONCURRENTLY.
            while not connection.exec_driver_sql(f"SELECT pg_try_advisory_lock({_KEY} + 1)", ("",)).scalar():
                time.sleep(0.1)
            # A role that may only read uses the tables as they are.
            with suppress(*_READ_ONLY):
                PostgresSaver(_driver(connection)).setup()
    finally:
        engine.dispose()


@contextmanager
def driver_outages() -> Iterator[None]:
    """LangGraph's saver uses the driver directly, so SQLAlchemy does not wrap its errors."""
    try:
        with outages("checkpoint store"):
            yield
    except psycopg.OperationalError as error:
        raise Unavailable(f"The checkpoint store cannot be used: {error}") from error


def _driver(connection: sa.Connection) -> Any:
    return connection.connection.driver_connection
