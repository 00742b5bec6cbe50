"""Reaching a SQLite file or a PostgreSQL server, for the checkpoint store and the desk database alike."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from selectors import EVENT_READ, DefaultSelector
from typing import Any

import sqlalchemy as sa

from pausedesk.errors import BadInput, Unavailable
from pausedesk.store.transactions import flush

BUSY_SECONDS = 60

# Both ends drop a connection after 20 seconds of silence. The server then frees the locks of a machine that has died,
# and the desk reconnects.
_KEEPALIVE = """SET tcp_keepalives_idle = 8; SET tcp_keepalives_interval = 3; SET tcp_keepalives_count = 4;
    SET tcp_user_timeout = 20000"""
CONNECT_OPTIONS = {
    "connect_timeout": 10,
    "keepalives_idle": 8,
    "keepalives_interval": 3,
    "keepalives_count": 4,
    "tcp_user_timeout": 20000,
}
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


def sqlite_engine(url: sa.URL, **options: Any) -> sa.Engine:
    return sa.create_engine(url, max_overflow=-1, **_ENGINE_OPTIONS, **options)


def postgres_engine(url: sa.URL, session_sql: str = "", **options: Any) -> sa.Engine:
    try:
        engine = sa.create_engine(url, max_overflow=30, connect_args=CONNECT_OPTIONS, **_ENGINE_OPTIONS, **options)
    except ImportError:
        raise BadInput("PostgreSQL needs the postgres extra: install pausedesk with [postgres]") from None

    @sa.event.listens_for(engine, "connect")
    def set_up(connection: Any, _: object) -> None:
        connection.execute(f"{_KEEPALIVE}; {session_sql}")

    @sa.event.listens_for(engine, "checkout")
    def check(connection: Any, *_: object) -> None:
        """An idle connection has something to read only once it has ended. Unlike a ping, this is no round trip."""
        with DefaultSelector() as selector:
            selector.register(connection.fileno(), EVENT_READ)
            if selector.select(0):
                raise sa.exc.InvalidatePoolError

    sa.event.listen(engine, "before_cursor_execute", flush)
    return engine


@contextmanager
def outages(name: str) -> Iterator[None]:
    """Report a lost connection, a full disk and the like as `Unavailable`."""
    try:
        yield
    except (sa.exc.OperationalError, sa.exc.InterfaceError, sqlite3.OperationalError) as error:
        raise Unavailable(f"The {name} cannot be used: {first_line(error)}") from error


def first_line(error: BaseException) -> str:
    """The database's own words, without the statement that SQLAlchemy adds."""
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]
