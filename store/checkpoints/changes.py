"""Finds the threads that changed in a checkpoint store since a cursor, without any help from the writer."""

import sqlite3
import time
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from pausedesk.models import ids
from pausedesk.models.data import now
from pausedesk.store.checkpoints.snapshot import Snapshot
from pausedesk.store.checkpoints.store import CheckpointStore
from pausedesk.store.connections import connect_file, outages

Cursor = dict[str, Any]


class Changes(NamedTuple):
    thread_ids: list[str]
    cursor: Cursor
    undone_since: datetime | None = None
    """Set if rows have vanished: any thread that was active since then may have gone back to an earlier state."""


_GONE = "SELECT k.value FROM {ids} WHERE (SELECT 1 FROM checkpoints WHERE thread_id = k.value LIMIT 1) IS NULL"


class SqliteFeed:
    """Follows rowids, which grow with every insert or replace.

    SQLite reuses the rowids of the newest rows once they are deleted, and VACUUM renumbers. So a cursor names a few
    rows ever further back, and reading goes on from the newest that is still in place.
    """

    _TABLES = ("checkpoints", "writes")
    _ANCHOR = "t.rowid, CAST(t.thread_id AS TEXT), CAST(t.checkpoint_id AS TEXT)"
    _DISTANCES = (0, 8, 64, 1024, 32768)

    def __init__(self, store: CheckpointStore) -> None:
        self._store = store
        self._watcher: sqlite3.Connection | None = None
        self._inode = self._version = -1

    def may_have_changed(self) -> bool:
        inode = self._store.inode()
        with outages("checkpoint store"):
            if self._watcher is None or inode != self._inode:
                self.close()
                self._watcher, self._inode, self._version = connect_file(self._store.path, "ro"), inode, -1
            before, self._version = self._version, self._watcher.execute("PRAGMA data_version").fetchone()[0]
        return bool(self._version != before)

    def start(self) -> Cursor:
        with self._store.snapshot() as snapshot:
            return self._cursor(snapshot)

    def changed(self, cursor: Cursor) -> Changes | None:
        if cursor.get("inode") != self._store.inode():
            return None
        threads: dict[str, None] = {}
        undone = []
        with self._store.snapshot() as snapshot:
            for table in self._TABLES:
                find = f"SELECT {self._ANCHOR} FROM {table} t WHERE rowid = ?"
                intact = (a for a in cursor[table] if a == [0] or [tuple(a)] == list(snapshot.rows(find, a[0])))
                if (anchor := next(intact, None)) is None:
                    return None
                # Checkpoints are only ever added, so a missing one was deleted, or undone by restoring a backup.
                if table == "checkpoints" and anchor != cursor[table][0]:
                    undone.append(ids.made_at(anchor[2] if anchor[0] else ""))
                newer = f"SELECT DISTINCT CAST(thread_id AS TEXT) FROM {table} NOT INDEXED WHERE rowid > ?"
                threads |= dict.fromkeys(row[0] for row in snapshot.rows(newer, anchor[0]))
            return Changes(list(threads), self._cursor(snapshot), min(undone, default=None))

    def overlooked(self, thread_ids: list[str], cursor: Cursor, *, unfinished: bool) -> list[str]:
        return [row[0] for row in self._store.rows(_GONE, thread_ids)]

    def close(self) -> None:
        if self._watcher is not None:
            self._watcher.close()
            self._watcher = None

    def _cursor(self, snapshot: Snapshot) -> Cursor:
        cursor: Cursor = {"inode": self._store.inode()}
        for table in self._TABLES:
            anchors = f"""SELECT {self._ANCHOR} FROM {{ids}} CROSS JOIN {table} t WHERE t.rowid =
                (SELECT max(rowid) FROM {table} WHERE rowid <= (SELECT max(rowid) FROM {table}) - k.value)"""
            rows = [list(row) for row in snapshot.rows(anchors, list(self._DISTANCES))]
            cursor[table] = rows if len(rows) == len(self._DISTANCES) else [*rows, [0]]
        return cursor


class PostgresFeed:
    """Follows the id of the transaction that wrote each row, which is exact but reads both tables whole.

    Where the optional indexes exist, most polls read only rows of recent checkpoints, and the exact scan follows later.
    """

    INDEXES = tuple(
        f"CREATE INDEX CONCURRENTLY IF NOT EXISTS pausedesk_{table}_recent ON {table} (checkpoint_id)"
        for table in ("checkpoints", "checkpoint_writes")
    )
    _RECENT = timedelta(minutes=2)
    _EXACT_SCAN_SECONDS = 30
    _NEWER = "age(xmin) <= (SELECT age(CAST(CAST(? AS TEXT) AS xid)))"

    def __init__(self, store: CheckpointStore) -> None:
        self._store = store
        self._transactions = ""
        self._exact_scan_at = 0.0
        self._owes_exact_scan = False

    def may_have_changed(self) -> bool:
        before, self._transactions = self._transactions, self._store.rows("SELECT pg_current_snapshot()::text")[0][0]
        return self._transactions != before or (self._owes_exact_scan and time.monotonic() > self._exact_scan_at)

    def start(self) -> Cursor:
        return dict.fromkeys(("exact", "recent"), _moment(self._store))

    def changed(self, cursor: Cursor) -> Changes | None:
        with self._store.snapshot() as snapshot:
            moment = _moment(snapshot)
            exact, recent = (_first_unseen(cursor[name], moment) for name in ("exact", "recent"))
            if not (cursor["exact"][0] <= moment[0] < exact + 2**30):
                return None
            quick = time.monotonic() < self._exact_scan_at and self.is_indexed(snapshot)
            if quick:
                where = f"{self._NEWER} AND checkpoint_id > ?"
                arguments = [recent % 2**32, ids.first_id_at(now() - self._RECENT)]
            else:
                where, arguments = self._NEWER, [exact % 2**32]
            both = (
                f"SELECT thread_id FROM checkpoints WHERE {where} UNION SELECT thread_id FROM {{writes}} WHERE {where}"
            )
            threads = [row[0] for row in snapshot.rows(both, *arguments, *arguments)]
        self._owes_exact_scan = quick
        if not quick:
            self._exact_scan_at = time.monotonic() + self._EXACT_SCAN_SECONDS
        return Changes(threads, {"exact": cursor["exact"] if quick else moment, "recent": moment})

    def overlooked(self, thread_ids: list[str], cursor: Cursor, *, unfinished: bool) -> list[str]:
        with self._store.snapshot() as snapshot:
            found = [row[0] for row in snapshot.rows(_GONE, thread_ids)]
            if unfinished and cursor["exact"] != cursor["recent"]:
                # A node's next question is a new write on a checkpoint that can be days old.
                answered = f"""SELECT k.value FROM {{ids}} WHERE (SELECT 1 FROM {{writes}} WHERE thread_id = k.value
                    AND {self._NEWER} AND checkpoint_id <= ? LIMIT 1) IS NOT NULL"""
                first, old = _first_unseen(cursor["exact"], cursor["recent"]), ids.first_id_at(now() - self._RECENT)
                found += [row[0] for row in snapshot.rows(answered, thread_ids, first % 2**32, old)]
        return found

    def close(self) -> None:
        pass

    def is_indexed(self, reader: Snapshot | CheckpointStore) -> bool:
        leading = """SELECT count(DISTINCT indrelid) FROM pg_index JOIN pg_attribute ON attrelid = indrelid
            AND attnum = indkey[0] WHERE indisvalid AND attname = 'checkpoint_id'
            AND indrelid IN ('checkpoints'::regclass, 'checkpoint_writes'::regclass)"""
        return bool(reader.rows(leading)[0][0] == 2)


def _moment(reader: Snapshot | CheckpointStore) -> list[int]:
    """The first transaction id from which on none has ended, and then the lower ones that are still open."""
    _, end, still_open = reader.rows("SELECT pg_current_snapshot()::text")[0][0].split(":")
    return [int(end), *map(int, filter(None, still_open.split(",")))]


def _first_unseen(earlier: list[int], later: list[int]) -> int:
    """Rows that appeared between two moments have this transaction id or a higher one.

    A transaction that stays open holds nothing back. Once it ends, its savepoints can have any id above its own.
    """
    return min([earlier[0], *set(earlier[1:]).difference(later[1:])])
