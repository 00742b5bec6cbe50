"""A thread's lock, and the saver that only its holder gets.

These are locks and not leases: they end with the process that holds them, and never while it still runs.
"""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Protocol

from filelock import FileLock, Timeout
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from pausedesk.errors import Unavailable
from pausedesk.models.data import digest
from pausedesk.store.checkpoints.savers import DeskSaver, SqliteDeskSaver
from pausedesk.store.checkpoints.store import EMPTY_THE_LOG, CheckpointStore
from pausedesk.store.connections import connect_file, outages, parse_url


class Locks(Protocol):
    def hold(self, thread_id: str) -> AbstractContextManager[DeskSaver | None]:
        """Gives None if another holds the lock."""

    def close(self) -> None: ...


def locks_for(store: CheckpointStore, on_lost: Callable[[], None] | None = None) -> Locks:
    """`on_lost` is called, on another thread, if a lock ends while its holder still runs. It must end the process."""
    if not store.is_postgres:
        return FileLocks(store)
    from pausedesk.store.checkpoints.postgres import PostgresLocks

    return PostgresLocks(store.engine, partial(serializer, store), on_lost)


def create_store(location: str) -> None:
    """Make the saver's tables, for a store that is the desk's own."""
    url = parse_url(location)
    if url.get_backend_name() == "postgresql":
        from pausedesk.store.checkpoints.postgres import create_tables

        create_tables(url)
        return
    # SQLite does not wait for its own lock when it changes the journal mode.
    with (
        FileLock(f"{url.database}.lock"),
        outages("checkpoint store"),
        closing(connect_file(Path(str(url.database)), "rwc")) as connection,
    ):
        SqliteSaver(connection).setup()


def serializer(store: CheckpointStore, thread_id: str) -> SerializerProtocol:
    """Encrypts only where the store's own application does, which could not read the thread otherwise."""
    if store.decoder.cipher is not None:
        with store.snapshot() as snapshot:
            sample = snapshot.rows("SELECT type FROM {writes} WHERE thread_id = ? LIMIT 1", thread_id)
            sample = sample or snapshot.rows("SELECT type FROM {writes} LIMIT 1")
        if not sample or "+" in sample[0][0]:
            return EncryptedSerializer(store.decoder.cipher)
    return JsonPlusSerializer()


@contextmanager
def file_lock(folder: Path, name: str) -> Iterator[bool]:
    """Gives False if another holds the lock."""
    # A thread's own file is deleted on release. The short turn keeps anyone from locking it as it goes.
    lock, turn = FileLock(folder / name), FileLock(folder / name[:2], poll_interval=0.001)
    try:
        with turn:
            lock.acquire(blocking=False)
    except Timeout:
        yield False
        return
    except OSError as error:
        raise Unavailable(f"The thread cannot be locked: {error}") from error
    try:
        yield True
    finally:
        with turn:
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)


class FileLocks:
    """Lock files in a folder beside the SQLite file, so that desks with different homes share them."""

    def __init__(self, store: CheckpointStore) -> None:
        self._store = store
        self._folder = Path(f"{store.path}.locks")
        self._idle: SimpleQueue[SqliteDeskSaver] = SimpleQueue()

    @contextmanager
    def hold(self, thread_id: str) -> Iterator[DeskSaver | None]:
        inode = self._store.inode()
        with file_lock(self._folder, digest(thread_id)) as taken:
            if not taken:
                yield None
                return
            saver = self._saver(inode)
            saver.serde = serializer(self._store, thread_id)
            try:
                yield saver
            finally:
                saver.conn.rollback()
                self._idle.put(saver)

    def close(self) -> None:
        while not self._idle.empty():
            with closing(self._idle.get().conn) as connection, suppress(sqlite3.OperationalError):
                connection.execute(EMPTY_THE_LOG)

    def _saver(self, inode: int) -> SqliteDeskSaver:
        with suppress(Empty):
            while (saver := self._idle.get_nowait()).inode != inode:
                saver.conn.close()
            return saver
        with outages("checkpoint store"):
            saver = SqliteDeskSaver(connect_file(self._store.path, "rw"))
        saver.inode, saver.current_inode = inode, self._store.inode
        return saver
