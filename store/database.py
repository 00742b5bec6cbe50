"""Connections to the desk database."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa
from filelock import FileLock

from pausedesk.errors import BadInput, Unavailable
from pausedesk.models.people import Scope

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Record = TypeVar("Record", bound="DataclassInstance")

REVISION = "0001"
VERSION_TABLE = "desk_version"
BUSY_SECONDS = 60
_WRITER_LOCK = 0x70617573_65646B31

# Each side gives up after 20 seconds of silence: the server frees a dead machine's locks, and the desk reconnects.
_KEEPALIVE = """SET tcp_keepalives_idle = 8; SET tcp_keepalives_interval = 3; SET tcp_keepalives_count = 4;
    SET tcp_user_timeout = 20000"""
CONNECT_OPTIONS = {
    "connect_timeout": 10,
    "keepalives_idle": 8,
    "keepalives_interval": 3,
    "keepalives_count": 4,
    "tcp_user_timeout": 20000,
}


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


def postgres_engine(url: sa.URL, session_sql: str = "", **options: Any) -> sa.Engine:
    try:
        engine = sa.create_engine(url, pool_pre_ping=True, max_overflow=30, connect_args=CONNECT_OPTIONS, **options)
    except ImportError:
        raise BadInput("PostgreSQL needs the postgres extra: install pausedesk with [postgres]") from None

    @sa.event.listens_for(engine, "connect")
    def set_up(connection: Any, _: object) -> None:
        connection.execute(f"{_KEEPALIVE}; {session_sql}")
        connection.commit()

    return engine


@contextmanager
def outages(name: str) -> Iterator[None]:
    """Report a lost connection, a full disk and the like as `Unavailable`."""
    try:
        yield
    except (sa.exc.OperationalError, sa.exc.InterfaceError, sqlite3.OperationalError) as error:
        cause = str(getattr(error, "orig", error)).strip().splitlines()[0]
        raise Unavailable(f"The {name} cannot be used: {cause}") from error


class Database:
    """The desk database. It is migrated when opened."""

    def __init__(self, location: str) -> None:
        self.url = parse_url(location)
        self.is_postgres = self.url.get_backend_name() == "postgresql"
        self._open = threading.local()
        # Threads queue here and not in SQLite's busy handler, which sleeps.
        self._writer = threading.Lock()
        codec: dict[str, Any] = {"json_serializer": json.dumps, "json_deserializer": json.loads}
        if self.is_postgres:
            self.engine = postgres_engine(self.url, **codec)
            # A read in a transaction would cost two more round trips, and its ROLLBACK the prepared statements.
            self._reader: sa.Engine = self.engine.execution_options(isolation_level="AUTOCOMMIT")
        else:
            self.engine = sa.create_engine(self.url, max_overflow=-1, connect_args={"timeout": BUSY_SECONDS}, **codec)
            self._reader = self.engine
        try:
            if self._revision() != REVISION:
                self._migrate()
        except sa.exc.DatabaseError as error:
            raise BadInput(f"{self.url} cannot be the desk database: {error.orig}") from error

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        if current := getattr(self._open, "connection", None):
            yield current
            return
        with outages("desk database"), self._reader.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction; inside another on this thread, that same one.

        Writers take turns on both databases, so what a transaction reads stays true until it commits.
        """
        if current := getattr(self._open, "connection", None):
            yield current
            return
        with self._writer, outages("desk database"), self.engine.begin() as connection:
            lock = f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})" if self.is_postgres else "BEGIN IMMEDIATE"
            connection.exec_driver_sql(lock)
            self._open.connection = connection
            try:
                yield connection
            finally:
                self._open.connection = None

    def close(self) -> None:
        self.engine.dispose()

    def _revision(self) -> str | None:
        with self.read() as connection:
            if not sa.inspect(connection).has_table(VERSION_TABLE):
                return None
            return str(connection.scalar(sa.text(f"SELECT version_num FROM {VERSION_TABLE}")))

    def _migrate(self) -> None:
        from alembic import command, util
        from alembic.config import Config

        if not self.is_postgres:
            # SQLite does not wait for its own lock when it changes the journal mode.
            with FileLock(f"{self.url.database}.lock"), self.read() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        config = Config()
        config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
        with self.write() as config.attributes["connection"]:
            try:
                command.upgrade(config, "head")
            except util.CommandError as error:
                raise BadInput("A newer Pausedesk wrote the desk database: upgrade Pausedesk to open it") from error


def record(kind: type[Record], row: sa.Row[Any]) -> Record:
    """The dataclass whose fields are the row's columns of the same names."""
    values = row._mapping
    return kind(**{field.name: values[field.name] for field in fields(kind)})


def visible(table: sa.FromClause, scope: Scope | None) -> sa.ColumnElement[bool]:
    """The rows that the scope covers, of a table with `owner` and `team` columns. No scope sees everything."""
    if scope is None:
        return sa.true()
    return sa.or_(table.c.team.is_(None), table.c.team.in_(sorted(scope.teams)), table.c.owner == scope.name)


def storable(text: str) -> str:
    """The text without what PostgreSQL or UTF-8 cannot hold."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()
