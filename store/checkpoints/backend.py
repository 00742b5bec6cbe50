"""A SQLite or PostgreSQL checkpoint store as a `Backend`."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, lru_cache

from pausedesk.errors import Finding
from pausedesk.models.threads import Thread
from pausedesk.store.checkpoints.changes import PostgresFeed, SqliteFeed
from pausedesk.store.checkpoints.log import Scans, StoredLog
from pausedesk.store.checkpoints.store import CheckpointStore

HISTORIES_KEPT = 16
_AEGRAS = "This is Aegra's own database, and a thread that is resumed through its tables stays interrupted for Aegra."
_USE_SERVER = "Give the desk Aegra's address with --server, in place of --checkpoints."


class StoreBackend:
    def __init__(self, store: CheckpointStore, *, only_read: bool = False) -> None:
        """`only_read` says that the desk resumes nothing there."""
        self._store = store
        self._only_read = only_read
        self._scans_of: Callable[[Hashable], Scans] = lru_cache(HISTORIES_KEPT)(lambda _: {})

    def read(self, thread_ids: Sequence[str], task_names: Collection[str] = ()) -> list[Thread]:
        threads = self._store.threads(thread_ids, task_names)
        for thread in threads if not self._only_read and self._is_aegras else ():
            thread.pauses = [replace(pause, obstacle=f"{_AEGRAS} {_USE_SERVER}") for pause in thread.pauses]
        return threads

    def scan(self, after: str | None, limit: int) -> list[str]:
        first = "SELECT min(thread_id) FROM checkpoints"
        # Hopping from thread to thread reads one index entry for each, however long its history.
        hops = f"""
            WITH RECURSIVE hop(id) AS (
                {first} {"" if after is None else "WHERE thread_id > CAST(? AS TEXT)"}
                UNION ALL SELECT ({first} WHERE thread_id > hop.id) FROM hop WHERE hop.id IS NOT NULL
            ) SELECT id FROM hop WHERE id IS NOT NULL LIMIT {int(limit)}"""
        # In SQLite, an id can be text that is not UTF-8, or no text at all. No saver finds the latter.
        start = after if after is None or self._store.is_postgres else after.encode(errors="surrogateescape")
        rows = self._store.rows(hops, *([] if start is None else [start]))
        return [thread_id for (thread_id,) in rows if isinstance(thread_id, str)]

    def unfinished(self, thread_ids: Sequence[str]) -> list[str]:
        with self._store.snapshot() as snapshot:
            return snapshot.unfinished(thread_ids)

    def count(self) -> int:
        return int(self._store.rows("SELECT count(*) FROM (SELECT DISTINCT thread_id FROM checkpoints) AS t")[0][0])

    def follow(self) -> PostgresFeed | SqliteFeed:
        return PostgresFeed(self._store) if self._store.is_postgres else SqliteFeed(self._store)

    @contextmanager
    def checkpoints(self, thread_id: str) -> Iterator[StoredLog]:
        with self._store.snapshot() as snapshot:
            yield StoredLog(snapshot, thread_id, self._scans_of)

    def check(self) -> list[Finding]:
        if self._is_aegras:
            return [Finding("problem", _AEGRAS, _USE_SERVER)]
        if not (self._store.has_task_path or self._only_read):
            what = (
                "An older LangGraph wrote this store. Deciding here adds a column to it, and "
                "after the desk has answered "
                "a node's first question, the application's own version may ignore an answer to its second."
            )
            return [Finding("warning", what, "Use the hand-off (--resume application), or upgrade to LangGraph 1.3.")]
        if not self._store.is_postgres or PostgresFeed(self._store).is_indexed(self._store):
            return []
        what = "The desk reads two whole tables to find new checkpoints, which is slow on a large store."
        statements = "".join(f"\n{statement};" for statement in PostgresFeed.INDEXES)
        return [Finding("advice", what, f"If you wish, run these as the store's owner:{statements}")]

    @cached_property
    def _is_aegras(self) -> bool:
        if not self._store.is_postgres:
            return False
        with self._store.snapshot() as snapshot:
            tables = ("assistant", "assistant_versions", "runs", "thread", "alembic_version")
            return all(snapshot.rows("SELECT to_regclass(CAST(? AS TEXT))::text", name)[0][0] for name in tables)
