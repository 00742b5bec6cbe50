"""Connections to the desk database."""

import json
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa

from pausedesk.errors import BadInput, Unavailable, Unreadable
from pausedesk.models.days import Days
from pausedesk.models.inbox import Page
from pausedesk.models.people import Scope
from pausedesk.models.threads import DEFAULT_SOURCE
from pausedesk.store.cipher import KEY_VARIABLE, Cipher, KeyMissing, desk_cipher
from pausedesk.store.connections import BUSY_SECONDS, address_of, outages, parse_url, postgres_engine, sqlite_engine
from pausedesk.store.desk.columns import cipher_of
from pausedesk.store.desk.statements import Call, Statement, run
from pausedesk.store.transactions import fetch, fetch_each, transaction

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Record = TypeVar("Record", bound="DataclassInstance")
T = TypeVar("T")
Select = sa.Select[*tuple[Any, ...]]

REVISION = "0025"
VERSION_TABLE = "desk_version"
BATCH = COUNTED = 1000
_WRITER_LOCK = 0x70617573_65646B31
_TURN, _ENCRYPTED = f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})", "SELECT proof FROM desk_encrypted LIMIT 1"
_LAST_ENTRY = "SELECT seq, hash FROM desk_audit ORDER BY seq DESC LIMIT 1"


class EncryptedMeanwhile(Unavailable):
    """Another process has encrypted the database since this one opened it."""


class Database:
    """The desk database. It is migrated when opened. If it is encrypted, the environment must have its key."""

    def __init__(self, location: str) -> None:
        self.url = parse_url(location)
        self.is_postgres = self.url.get_backend_name() == "postgresql"
        self._open = threading.local()
        self.listeners: set[Callable[[], object]] = set()
        """Each is called after every transaction of this process."""
        # Writing threads wait on this lock. SQLite's busy handler would make them sleep and poll, which is slower.
        self._writer = threading.Lock()
        self.engine, self._is_migrated = self._engine(None), False
        try:
            if self._revision() != REVISION:
                self._migrate()
            self._is_migrated = True
            self.unlock()
        except sa.exc.DatabaseError as error:
            raise BadInput(f"{self.url} cannot be the desk database: {error.orig}") from error

    @property
    def place(self) -> str:
        """Where it is, without credentials."""
        return address_of(self.url)

    @property
    def cipher(self) -> Cipher | None:
        return cipher_of(self.engine.dialect)

    def unlock(self) -> None:
        """If the database is encrypted, go on with the environment's key."""
        if self.cipher or not (proofs := self.rows(sa.text(_ENCRYPTED))):
            return
        self.engine.dispose()
        if (cipher := desk_cipher()) is None:
            raise KeyMissing(f"The desk database is encrypted: set {KEY_VARIABLE}")
        try:
            cipher.open(proofs[0].proof)
        except Unreadable:
            raise BadInput(f"The desk database is encrypted, and {KEY_VARIABLE} is not its key") from None
        self.engine = self._engine(cipher)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        if current := getattr(self._open, "connection", None):
            yield current
            return
        with outages("desk database"), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self, *, in_turn: bool = True, has_text: bool = True) -> Iterator[sa.Connection]:
        """A transaction; inside another on this thread, that same one.

        Writers take turns on both databases, so what a transaction reads stays true until it commits. One that
        reads nothing, and whose rows another lock guards, need not wait `in_turn`. On SQLite it has to. One
        that writes no `Written` text need not ask whether the database has been encrypted meanwhile.
        """
        if current := getattr(self._open, "connection", None):
            yield current
            return
        turn = self._writer if in_turn or not self.is_postgres else nullcontext()
        begin = "BEGIN" if self.is_postgres else "BEGIN IMMEDIATE"
        with turn, outages("desk database"), transaction(self.engine, begin) as connection:
            is_plain = has_text and self._is_migrated and not cipher_of(connection.dialect)
            has_turn = in_turn and self.is_postgres
            first = [_TURN] * has_turn + [_LAST_ENTRY] * (has_turn and self._is_migrated) + [_ENCRYPTED] * is_plain
            found = (
                dict(zip(first, fetch_each(connection, [(query, ()) for query in first]), strict=True)) if first else {}
            )
            self._open.last_entry = found.get(_LAST_ENTRY)
            if found.get(_ENCRYPTED):
                raise EncryptedMeanwhile(f"The desk database has been encrypted: restart with {KEY_VARIABLE}")
            self._open.connection = connection
            try:
                yield connection
            finally:
                self._open.connection = None
        for listener in list(self.listeners):
            listener()

    def last_entry(self) -> Sequence[tuple[int, str]]:
        """The number and hash of the audit trail's last entry, if it has one. On PostgreSQL it comes with the turn."""
        known: Sequence[tuple[int, str]] | None = self._open.last_entry
        return fetch(self._open.connection, _LAST_ENTRY) if known is None else known

    def note_entry(self, seq: int, entry_hash: str) -> None:
        self._open.last_entry = [(seq, entry_hash)]

    def rows(self, statement: Statement | sa.Executable, /, **arguments: Any) -> Sequence[Any]:
        return self.rows_of_each((statement, arguments))[0]

    def rows_of_each(self, *calls: Call) -> list[Sequence[Any]]:
        with self.read() as connection:
            return run(connection, calls)

    def change(self, statement: Statement | sa.Executable, /, **arguments: Any) -> Sequence[Any]:
        """Gives the rows that the statement returns."""
        with self.write() as connection:
            return run(connection, [(statement, arguments)])[0]

    def stream(self, select: Select, *key: sa.ColumnElement[Any]) -> Iterator[sa.Row[Any]]:
        """Every row, in the order of a unique key. No connection stays open between two batches."""
        batch = select.order_by(*key).limit(BATCH)
        rows = self.rows(batch)
        while rows:
            yield from rows
            last = tuple(getattr(rows[-1], column.name) for column in key)
            rows = self.rows(batch.where(sa.tuple_(*key) > last)) if len(rows) == BATCH else ()

    def page(self, select: Select, make: Callable[[sa.Row[Any]], T], *, limit: int, offset: int) -> Page[T]:
        """One numbered page of an ordered query. It counts only to the next thousand, unless `limit` is 0."""
        reach = (min(offset + limit, 2**60) // COUNTED + 1) * COUNTED if limit else None
        rows: Select = select.order_by(None).with_only_columns(sa.literal_column("1"), maintain_column_froms=True)
        [(total,)] = self.rows(sa.select(sa.func.count()).select_from(rows.limit(reach and reach + 1).subquery()))
        items = [*map(make, self.rows(select.limit(limit).offset(min(offset, total))))] if limit else []
        return Page(items=items, total=min(total, reach or total), has_more=total > (reach or total))

    @property
    def file(self) -> Path | None:
        return None if self.is_postgres else Path(self.url.database or "")

    def close(self) -> None:
        self.engine.dispose()

    def _engine(self, cipher: Cipher | None) -> sa.Engine:
        # A statement's parameters would get into the log with its error.
        options: dict[str, Any] = {
            "json_serializer": json.dumps,
            "json_deserializer": json.loads,
            "hide_parameters": True,
        }
        if self.is_postgres:
            engine = postgres_engine(self.url, **options)
        else:
            engine = sqlite_engine(self.url, connect_args={"timeout": BUSY_SECONDS}, **options)
        vars(engine.dialect)["cipher"] = cipher
        return engine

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


def from_first_on(key: sa.Column[int], moment: sa.Column[datetime], days: Days) -> sa.ColumnElement[bool]:
    """`on_days`, for rows that are read in the order of their key. It skips those before the first that is on them."""
    if not days.start:
        return on_days(moment, days)
    own = key.table.alias()
    # Adding 0 keeps the database on the moment's index.
    first = sa.select(sa.func.min(own.c[key.name] + 0)).where(own.c[moment.name] >= days.start).scalar_subquery()
    return (key >= first) & on_days(moment, days)


def visible(table: sa.FromClause, scope: Scope | None) -> sa.ColumnElement[bool]:
    """The rows that the scope covers, of a table with `owner` and `team` columns. A scope of None sees them all."""
    if scope is None:
        return sa.true()
    ways = [table.c.team.is_(None), table.c.team.in_(sorted(scope.teams)), table.c.owner == scope.name]
    if scope.escalation_roles and "escalated_to" in table.c:
        ways.append(table.c.escalated_to.in_(sorted(scope.escalation_roles)))
    return sa.or_(*ways)
