"""Connects to a checkpoint store, which may belong to another application. Nothing here writes to it."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from pausedesk.errors import BadInput, Unavailable, Unreadable
from pausedesk.models.threads import Thread
from pausedesk.store.checkpoints.decode import Decoder
from pausedesk.store.checkpoints.dialects import POSTGRES, SQLITE
from pausedesk.store.checkpoints.snapshot import Ended, Snapshot
from pausedesk.store.connections import (
    address_of,
    connect_file,
    first_line,
    outages,
    parse_url,
    postgres_engine,
    sqlite_engine,
)
from pausedesk.store.transactions import IDLE_LIMIT, transaction

# Every join here looks rows up by key. PostgreSQL cannot see how few keys there are, and would read whole tables.
# Nor can it see how long one thread is. Unless rows are made dear, it reads all of a thread's rows to find each one.
_BY_KEY = dict.fromkeys(("enable_hashjoin", "enable_mergejoin", "enable_material", "jit"), "off")
# A snapshot blocks nobody, and stays open while long threads are decoded.
_READING = _BY_KEY | {"cpu_tuple_cost": "1", IDLE_LIMIT: "10min"}
_COLUMNS = frozenset({"thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint", "metadata"})
# The last connection to close does this by itself, but not if it is read-only. The file alone would then be behind.
EMPTY_THE_LOG = "PRAGMA wal_checkpoint(PASSIVE)"
SHALLOW = (
    "was written by ShallowPostgresSaver, which keeps only each thread's last checkpoint, in tables that the desk "
    "cannot read. Use PostgresSaver, or the hand-off (--resume application) with reports in place of --checkpoints"
)


class NoTables(BadInput):
    """There is no checkpoint store at the location yet."""


class CheckpointStore:
    def __init__(self, location: str, decoder: Decoder) -> None:
        self.url = parse_url(location)
        self.is_postgres = self.url.get_backend_name() == "postgresql"
        self.decoder = decoder
        self._sql = POSTGRES if self.is_postgres else SQLITE
        self.has_task_path = False
        self._inode = -1
        if self.is_postgres:
            self.engine = postgres_engine(self.url)
        else:
            if not self.path.is_file():
                if self.path.is_dir():
                    raise BadInput(f"The checkpoint store {self.path} is a folder")
                raise NoTables(
                    f"The checkpoint store {self.path} does not exist. If the path is right, run your application first"
                )
            self.engine = sqlite_engine(self.url, creator=lambda: connect_file(self.path, "ro"))
        self._check_tables()

    @property
    def path(self) -> Path:
        return Path(self.url.database or "")

    @property
    def name(self) -> str:
        """Where the store is, without credentials."""
        return address_of(self.url)

    def has_neighbour(self, address: str) -> bool:
        """Whether the address leads to another file, or to another database of the same server."""
        if not self.is_postgres:
            return os.path.isfile(address) and not self.path.samefile(address)
        names = [row[0] for row in self.rows("SELECT datname FROM pg_database")]
        return address.partition(" ")[0] in (address_of(self.url.set(database=name, query={})) for name in names)

    def fits_key(self) -> bool | None:
        """Whether the decoder's key opens any of the latest encrypted rows. None if there is no such row."""
        latest = "SELECT {value} FROM {writes} w WHERE type LIKE ? ORDER BY checkpoint_id DESC LIMIT 20"
        rows = self.rows(latest, "%+aes")
        for (content,) in rows:
            with suppress(Unreadable):
                self.decoder.decrypt("aes", content)
                return True
        return False if rows else None

    def inode(self) -> int:
        """Which file is at the path now. If it is another, this drops the connections, which still read the old one."""
        try:
            inode = self.path.stat().st_ino
        except OSError as error:
            raise Unavailable(
                f"The checkpoint store {self.path} has been removed, or cannot be reached: {error.strerror}"
            ) from error
        if inode != self._inode:
            self.engine.dispose()
            self._inode, self.has_task_path = inode, False
        return inode

    def rows(self, query: str, *arguments: Any) -> Sequence[Any]:
        """As `Snapshot.rows`, for a query that stands alone."""
        with self.snapshot() as snapshot:
            return snapshot.last_rows([query], *arguments)[0]

    def threads(self, thread_ids: Sequence[str], names: Collection[str]) -> list[Thread]:
        if self.is_postgres and len(thread_ids) == 1:
            with suppress(Ended), self.snapshot() as snapshot:
                return snapshot.threads(thread_ids, names, at_once=True)
        with self.snapshot() as snapshot:
            return snapshot.threads(thread_ids, names)

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """One consistent view of the store."""
        if not self.is_postgres:
            self.inode()
        # It ends with COMMIT, because psycopg drops its prepared statements on ROLLBACK.
        begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if self.is_postgres else "BEGIN"
        with outages("checkpoint store"), transaction(self.engine, begin, **_READING) as connection:
            snapshot = Snapshot(connection, self._sql, self.decoder)
            # A newer saver adds the column the first time it opens the store.
            self.has_task_path = self.has_task_path or "task_path" in snapshot.columns("{writes}")
            if not self.has_task_path:
                snapshot.sql = self._sql.without_task_path
            yield snapshot

    def close(self) -> None:
        self.engine.dispose()

    def _check_tables(self) -> None:
        try:
            with outages("checkpoint store"), self.engine.connect() as connection:
                inspector = sa.inspect(connection)
                exist = inspector.has_table("checkpoints") and inspector.has_table(self._sql.writes)
            if exist:
                with self.snapshot() as snapshot:
                    missing = _COLUMNS.difference(snapshot.columns("checkpoints"))
                if missing == {"checkpoint_id"}:
                    raise BadInput(f"{self.name} {SHALLOW}")
                exist = not missing
        except sa.exc.DatabaseError as error:
            raise BadInput(f"{self.name} is not a checkpoint store that can be read: {first_line(error)}") from error
        if not exist:
            raise NoTables(f"{self.name} is not a checkpoint store: it lacks the tables of LangGraph's saver")
