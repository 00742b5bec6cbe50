"""Locks on PostgreSQL that hold behind any connection pooler.

Each is an advisory lock in a transaction that stays open, since a transaction is all that a pooler keeps on one
session. That transaction writes nothing and keeps no snapshot, so it holds back neither vacuum nor the change cursor.
"""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from selectors import EVENT_READ, DefaultSelector
from typing import Any

import sqlalchemy as sa

from pausedesk.errors import Unavailable
from pausedesk.store.connections import NO_ROOM, first_line, is_readable, outages, postgres_engine
from pausedesk.store.fuse import fuse
from pausedesk.store.transactions import IDLE_LIMIT, POOLED, SILENCE, fetch, setting

BEAT_SECONDS = 2
# Keep-alives end at a pooler, so there the server frees the lock of a holder that has been silent for `FREED_SECONDS`.
# By then that holder has ended itself.
FUSE_SECONDS, FREED_SECONDS = 20, 30
# How long each try waits for a pooler to have a second session.
ROOM_SECONDS = (0.2, 0.4, 0.8, 1.6)

# PostgreSQL 17 can limit how long a transaction lasts. A run has a time limit of its own.
_BEGIN = f"""BEGIN ISOLATION LEVEL READ COMMITTED; {setting(SILENCE)};
    {setting({"transaction_timeout": 0})} WHERE current_setting('transaction_timeout', true) IS NOT NULL"""
# It has no parameters. A prepared statement, or one with parameters, would keep its snapshot until the next.
_TAKE = f"""{_BEGIN}; SELECT set_config('{IDLE_LIMIT}', '{{limit}}', true),
    pg_try_advisory_xact_lock(hashtextextended(convert_from(decode('{{key}}', 'hex'), 'UTF8'), 0))"""

Confirm = Callable[[], None]
"""Raises `Unavailable` unless the lock is still held."""


class AdvisoryLocks:
    def __init__(self, work: sa.Engine, name: str, most: int, on_lost: Callable[[], None] | None = None) -> None:
        """A holder does its `work` on other connections to the database of that `name`. So `most` can hold at once.

        With `on_lost`, this process must not outlive a lock. That is called when one ends, or the process is killed.
        """
        self._work, self._name, self._on_lost = work, name, on_lost
        self._engine = postgres_engine(work.url, most)

    @contextmanager
    def hold(self, key: str) -> Iterator[Confirm | None]:
        """Gives None if another holds the lock."""
        for wait in ROOM_SECONDS:
            wait *= random.uniform(1, 2)
            with (
                outages(self._name),
                self._engine.connect() as connection,
                closing(_Lock(connection, self._name)) as lock,
            ):
                if not lock.take(key, wait):
                    yield None
                    return
                # Holders that took all of a pooler's sessions would wait for each other for ever. So each first shows
                # that there is one more. If there is none, the server ends this lock, which makes room.
                if lock.is_pooled:
                    with self._work.connect() as other:
                        fetch(other, "SELECT 1")
                if lock.keep(self._on_lost):
                    yield lock.confirm
                    return
            time.sleep(wait)
        raise Unavailable(f"The {self._name} cannot be used: {NO_ROOM}")

    def close(self) -> None:
        self._engine.dispose()


class _Lock:
    def __init__(self, connection: sa.Connection, name: str) -> None:
        self.is_pooled: bool = connection.info[POOLED]
        self._connection, self._name = connection, name
        self._driver: Any = connection.connection.driver_connection
        self._turn, self._released = threading.Lock(), False
        self._fuse, self._sure_until = ExitStack(), 0.0
        self._set_fuse: Callable[[float], object] = lambda _: None

    def take(self, key: str, seconds: float) -> bool:
        """Behind a pooler, the lock ends after so many seconds unless it is kept."""
        limit, began = int(seconds * 1000) if self.is_pooled else 0, time.monotonic()
        [(_, taken)] = fetch(self._connection, _TAKE.format(limit=limit, key=key.encode().hex()), None)
        self._sure_until = 0 if self.is_pooled else began + BEAT_SECONDS
        return bool(taken)

    def keep(self, on_lost: Callable[[], None] | None) -> bool:
        """False if the lock has ended already."""
        if on_lost and self.is_pooled:
            self._set_fuse = self._fuse.enter_context(fuse())
        try:
            self.confirm()
        except Unavailable:
            return False
        threading.Thread(target=self._beat, args=[self._driver.fileno(), on_lost], daemon=True).start()
        return True

    def confirm(self, *, asks: bool = False) -> None:
        """A server says that a session ends before it frees its lock. So if it has just answered, silence will do."""
        with self._turn:
            if self._released:
                raise Unavailable("The thread's lock has been released")
            began = time.monotonic()
            if not (asks or began >= self._sure_until or self._driver.closed or is_readable(self._driver, 0)):
                return
            self._sure_until = 0
            try:
                limit = FREED_SECONDS * 1000 if self.is_pooled else 0
                self._driver.execute(f"SET LOCAL {IDLE_LIMIT} = {limit}", prepare=False)
            except self._connection.dialect.loaded_dbapi.Error as error:
                raise Unavailable(f"The {self._name} has ended the thread's lock: {first_line(error)}") from error
            self._sure_until = began + BEAT_SECONDS
            self._set_fuse(max(began + FUSE_SECONDS - time.monotonic(), 0.001))

    def _beat(self, socket: int, on_lost: Callable[[], None] | None) -> None:
        """The connection has something to read as soon as it ends, so a node that is busy is stopped at once."""
        with suppress(Unavailable, OSError), DefaultSelector() as selector:
            selector.register(socket, EVENT_READ)
            while True:
                selector.select(BEAT_SECONDS)
                self.confirm(asks=True)
        with self._turn:
            if on_lost and not self._released:
                on_lost()

    def close(self) -> None:
        with self._turn:
            self._released = True
            self._fuse.close()
        try:
            self._driver.execute("COMMIT", prepare=False)
        except self._connection.dialect.loaded_dbapi.Error:
            self._connection.invalidate()
