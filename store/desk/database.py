"""Connections to the desk database."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa

from pausedesk.errors import BadInput
from pausedesk.models.days import Days
from pausedesk.models.inbox import Page
from pausedesk.models.people import Scope
from pausedesk.models.threads import DEFAULT_SOURCE
from pausedesk.store.connections import BUSY_SECONDS, address_of, outages, parse_url, postgres_engine, sqlite_engine
from pausedesk.store.desk.statements import Call, Statement, run
from pausedesk.store.transactions import fetch, transaction

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Record = TypeVar("Record", bound="DataclassInstance")
T = TypeVar("T")
Select = sa.Select[*tuple[Any, ...]]

REVISION = "0020"
VERSION_TABLE = "desk_version"
BATCH = 1000
_WRITER_LOCK = 0x70617573_65646B31


class Database:
    """The desk database. It is migrated when opened."""

    def __init__(self, location: str) -> None:
        self.url = parse_url(location)
        self.is_postgres = self.url.get_backend_name() == "postgresql"
        self._open = threading.local()
        self.listeners: set[Callable[[], object]] = set()
        """Each is called after every transaction of this process."""
        # Writing threads wait on this lock. SQLite's busy handler would make them sleep and poll, which is slower.
        self._writer = threading.Lock()
        codec: dict[str, Any] = {"json_serializer": json.dumps, "json_deserializer": json.loads}
        if self.is_postgres:
            self.engine = postgres_engine(self.url, **codec)
        else:
            self.engine = sqlite_engine(self.url, connect_args={"timeout": BUSY_SECONDS}, **codec)
        try:
            if self._revision() != REVISION:
                self._migrate()
        except sa.exc.DatabaseError as error:
            raise BadInput(f"{self.url} cannot be the desk database: {error.orig}") from error

    @property
    def place(self) -> str:
        """Where it is, without credentials."""
        return address_of(self.url)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        if current := getattr(self._open, "connection", None):
            yield current
            return
        with outages("desk database"), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self, *, in_turn: bool = True) -> Iterator[sa.Connection]:
        """A transaction; inside another on this thread, that same one.

        Writers take turns on both databases, so what a transaction reads stays true until it commits. One that
        reads nothing, and whose rows another lock guards, need not wait `in_turn`. On SQLite it has to.
        """
        if current := getattr(self._open, "connection", None):
            yield current
            return
        turn = self._writer if in_turn or not self.is_postgres else nullcontext()
        begin = "BEGIN" if self.is_postgres else "BEGIN IMMEDIATE"
        with turn, outages("desk database"), transaction(self.engine, begin) as connection:
            if in_turn and self.is_postgres:
                fetch(connection, f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})")
            self._open.connection = connection
            try:
                yield connection
            finally:
                self._open.connection = None
        for listener in list(self.listeners):
            listener()

    def rows(self, statement: Statement | sa.Executable, /, **arguments: Any) -> Sequence[Any]:
        return self.rows_of_each((statement, arguments))[0]

    def rows_of_each(self, *calls: Call) -> list[Sequence[Any]]:
        with self.read() as connection:
            return run(connection, calls)

    def change(self, statement: Statement | sa.Executable, /, **arguments: Any) -> Sequence[Any]:
        """Gives the rows that the statement returns."""
        with self.write() as connection:
            return run(connection, [(statement, arguments)])[0]

    def stream(self, select: Select, key: sa.Column[Any]) -> Iterator[sa.Row[Any]]:
        """Every row, in the order of a unique column. No connection stays open between two batches."""
        batch = select.order_by(key).limit(BATCH)
        rows = self.rows(batch)
        while rows:
            yield from rows
            rows = self.rows(batch.where(key > getattr(rows[-1], key.name))) if len(rows) == BATCH else ()

    def page(self, select: Select, make: Callable[[sa.Row[Any]], T], *, limit: int, offset: int) -> Page[T]:
        """One numbered page of an ordered query, with the total."""
        [(total,)] = self.rows(select.order_by(None).with_only_columns(sa.func.count(), maintain_column_froms=True))
        return Page(items=[*map(make, self.rows(select.limit(limit).offset(min(offset, total))))], total=total)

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
        from filelock import FileLock

        if not self.is_postgres:
            # Changing the journal mode fails at once if another process has the file locked, so processes take turns.
            with FileLock(f"{self.url.database}.lock"), self.read() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        config = Config()
        config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
        with self.write() as config.attributes["connection"]:
            try:
                command.upgrade(config, "head")
            except util.CommandError as error:
                raise BadInput("A newer Pausedesk wrote the desk database: upgrade Pausedesk to open it") from error


class OfStore:
    """Keeps one kind of rows for one store. Its statements take the store's name as `in_store`."""

    def __init__(self, database: Database, store: str, source: str = DEFAULT_SOURCE) -> None:
        self.database, self.store, self.source = database, store, source

    def _rows(self, statement: Statement | sa.Executable, **arguments: Any) -> Sequence[Any]:
        return self.database.rows(statement, in_store=self.store, **arguments)

    def _records(self, kind: type[Record], statement: Statement | sa.Executable, **arguments: Any) -> list[Record]:
        return [record(kind, row, source=self.source) for row in self._rows(statement, **arguments)]


def record(kind: type[Record], row: sa.Row[Any], **more: Any) -> Record:
    """The dataclass whose fields are the row's columns of the same names, and these."""
    values = row._asdict() | more
    return kind(**{name: values[name] for name in kind.__dataclass_fields__})


def on_days(moment: sa.ColumnElement[datetime], days: Days) -> sa.ColumnElement[bool]:
    return sa.and_(moment >= days.start if days.start else sa.true(), moment < days.end if days.end else sa.true())


def visible(table: sa.FromClause, scope: Scope | None) -> sa.ColumnElement[bool]:
    """The rows that the scope covers, of a table with `owner` and `team` columns. A scope of None sees them all."""
    if scope is None:
        return sa.true()
    ways = [table.c.team.is_(None), table.c.team.in_(sorted(scope.teams)), table.c.owner == scope.name]
    if scope.escalation_roles and "escalated_to" in table.c:
        ways.append(table.c.escalated_to.in_(sorted(scope.escalation_roles)))
    return sa.or_(*ways)
