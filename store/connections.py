"""Reaching a SQLite file or a PostgreSQL server, for the checkpoint store and the desk database alike.

A pooler can hand a PostgreSQL session to another program after any transaction. So nothing here or elsewhere leaves
anything in a session: settings and locks end with their transaction.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from selectors import EVENT_READ, DefaultSelector
from typing import Any

import sqlalchemy as sa

from pausedesk.errors import BadInput, Unavailable
from pausedesk.models.search import folded
from pausedesk.store.transactions import POOLED, flush

BUSY_SECONDS = 60

CONNECT_SECONDS = 10
NO_ROOM = "its pooler has no connection to spare. Enlarge the pool, or give the database's direct address"

connections_each = 2
"""How many connections this process may have to each database."""

# The desk drops a connection after 20 seconds of silence, which is before the server frees its locks.
_CONNECT_OPTIONS = {
    "prepare_threshold": None,
    "connect_timeout": CONNECT_SECONDS,
    "keepalives_idle": 8,
    "keepalives_interval": 3,
    "keepalives_count": 4,
    "tcp_user_timeout": 20000,
}
_OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError, sqlite3.OperationalError)
# A missing privilege, a server that is read-only, and a transaction that the server has ended.
_OUTAGE_STATES = ("42501", "25006", "25P03", "25P04")
# The connection that was used last is taken first, because it has its statements prepared and its pages cached.
_ENGINE_OPTIONS: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "pool_use_lifo": True}


def parse_url(location: str) -> sa.URL:
    """The SQLAlchemy URL for a file path, a `sqlite:///` URL or a `postgresql://` URL."""
    if "://" not in location:
        return sa.URL.create("sqlite", database=str(Path(location).expanduser().resolve()))
    try:
        url = sa.make_url(location)
    except (sa.exc.ArgumentError, ValueError):
        raise BadInput("A database URL looks like postgresql://user:password@host/name") from None
    if url.get_backend_name() == "sqlite" and url.database:
        return parse_url(url.database)
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    raise BadInput(f"{url.drivername}:// is not supported: give a SQLite file or a postgresql:// URL")


def address_of(url: sa.URL) -> str:
    """How a database is named, without credentials. Stored records are filed under this, so never change it."""
    if url.get_backend_name() == "sqlite":
        return url.database or ""
    return f"postgresql://{url.host or ''}:{url.port or 5432}/{url.database} {url.query.get('options', '')}".strip()


def connect_file(path: Path, mode: str, seconds: float = BUSY_SECONDS) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, timeout=seconds, check_same_thread=False)


def sqlite_engine(url: sa.URL, **options: Any) -> sa.Engine:
    engine = sa.create_engine(url, max_overflow=-1, **_ENGINE_OPTIONS, **options)
    sa.event.listen(engine, "connect", lambda connection, _: connection.create_function("folded", 1, folded))
    return engine


class _Pool(sa.QueuePool):
    """Threads take turns at its connections. One that has its turn never waits again, which could be for itself."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._turns = threading.Semaphore(self.size())
        self._with_turn: dict[object, int] = {}

    def _do_get(self) -> sa.pool.ConnectionPoolEntry:
        if threading.get_ident() in list(self._with_turn.values()):
            return super()._do_get()
        if not self._turns.acquire(timeout=BUSY_SECONDS):
            raise sa.exc.TimeoutError(f"this process's connections have been busy for {BUSY_SECONDS} seconds")
        try:
            record = super()._do_get()
        except BaseException:
            self._turns.release()
            raise
        self._with_turn[record] = threading.get_ident()
        return record

    def _do_return_conn(self, record: sa.pool.ConnectionPoolEntry) -> None:
        had_turn = self._with_turn.pop(record, None)
        super()._do_return_conn(record)
        if had_turn:
            self._turns.release()


def postgres_engine(url: sa.URL, most: int | None = None, **options: Any) -> sa.Engine:
    options |= {"poolclass": _Pool, "pool_size": most or connections_each, "max_overflow": -1}
    try:
        engine = sa.create_engine(url, connect_args=_CONNECT_OPTIONS, **_ENGINE_OPTIONS, **options)
    except ImportError:
        raise BadInput("PostgreSQL needs the postgres extra: install pausedesk with [postgres]") from None

    @sa.event.listens_for(engine, "connect", insert=True)
    def set_up(connection: Any, record: sa.pool.ConnectionPoolEntry) -> None:
        """A pooler greets with a process id of its own making. A full one makes the first query wait for minutes."""
        connection.pgconn.send_query(b"SELECT pg_backend_pid()")
        if not is_readable(connection, CONNECT_SECONDS):
            connection.close()
            raise engine.dialect.loaded_dbapi.OperationalError(NO_ROOM)
        [result, *_] = iter(connection.pgconn.get_result, None)
        if not result.ntuples:
            connection.close()
            raise engine.dialect.loaded_dbapi.OperationalError(result.get_error_message())
        record.info[POOLED] = int(result.get_value(0, 0)) != connection.info.backend_pid
        # A prepared statement stays in its session.
        connection.prepare_threshold = None if record.info[POOLED] else 5

    @sa.event.listens_for(engine, "checkout")
    def check(connection: Any, *_: object) -> None:
        """An idle connection has something to read only once it has ended. Unlike a ping, this is no round trip."""
        if is_readable(connection, 0):
            raise sa.exc.InvalidatePoolError

    sa.event.listen(engine, "before_cursor_execute", flush)
    return engine


def is_readable(connection: Any, seconds: float) -> bool:
    with DefaultSelector() as selector:
        selector.register(connection.fileno(), EVENT_READ)
        return bool(selector.select(seconds))


@contextmanager
def outages(name: str, *of_driver: type[Exception]) -> Iterator[None]:
    """Report a lost connection, a full disk, a missing privilege and the like as `Unavailable`.

    LangGraph's savers use the driver directly, so SQLAlchemy does not wrap their errors. `of_driver` names those.
    """
    try:
        yield
    except Exception as error:
        state = getattr(error.orig, "sqlstate", None) if isinstance(error, sa.exc.DBAPIError) else None
        if not (isinstance(error, _OUTAGES + of_driver) or state in _OUTAGE_STATES):
            raise
        raise Unavailable(f"The {name} cannot be used: {first_line(error)}") from error


def first_line(error: BaseException) -> str:
    """The database's own words, without the statement that SQLAlchemy adds."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]
