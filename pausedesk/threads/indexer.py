"""Keeps the index up to date with the checkpoint store."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pausedesk.models.data import batched
from pausedesk.models.decisions import Decision
from pausedesk.models.threads import Thread
from pausedesk.plugin import Rulebook
from pausedesk.store.checkpoints.changes import Cursor
from pausedesk.store.desk.index import Index
from pausedesk.threads.index_rows import pause_row, thread_row
from pausedesk.threads.isolation import alias_of, apart, stand_in
from pausedesk.threads.reader import ThreadReader
from pausedesk.threads.tables import Tables

BATCH = 500
# How many batches one poll of the first reading looks through, at most, for threads that it has to read.
SCREENED_AT_ONCE = 10
# How many threads of each sweep one poll checks, so that a poll costs the same on a store of any size.
SWEEP = 2000
# Asking what has changed can read a whole store. During the first reading, an asking that was slow is followed by this
# many times as long without one. If each batch asked, the reading's time would grow with the square of the store.
REST, SLOW_SECONDS = 5, 0.1


@dataclass
class _CallersOwn(BaseException):
    """Carries an error of `refresh`'s callback past `apart`, since it says nothing of the thread."""

    error: Exception


@dataclass
class _Sweep:
    """Goes once round the indexed threads after each change, to find those that left no new row."""

    unfinished: bool
    owed: bool = False
    after: str | None = None


@dataclass
class Indexer:
    tables: Tables
    index: Index
    reader: ThreadReader
    rulebook: Rulebook

    def __post_init__(self) -> None:
        self._feed = self.reader.backend.follow()
        self._polling = threading.Lock()
        self._sweeps = (_Sweep(unfinished=True), _Sweep(unfinished=False))
        self._view = -1
        self._cursor: Cursor | None = None
        self._behind = True
        self._rests_until = 0.0
        self._has_teams = False

    def close(self) -> None:
        self._feed.close()

    def catch_up(self, progress: Callable[[int, int], None] | None = None) -> None:
        """Poll until the index shows the store as it was when this was called."""
        while self.poll():
            if progress and (scan := self.progress()):
                progress(*scan)
        with self._polling:
            for sweep in self._sweeps:
                while sweep.owed or sweep.after is not None:
                    self._sweep(sweep)

    def poll(self) -> bool:
        """Do a bounded piece of work, and say whether the first reading of the store has more to do."""
        with self._polling:
            position = self.index.position()
            if position.view != self._view:
                self._view, self._cursor, self._behind = position.view, position.cursor, True
            # A poll that fails must not use up the news that something changed.
            self._behind = self._feed.may_have_changed() or self._behind
            if self._behind and not (position.scan and time.monotonic() < self._rests_until):
                followed, self._behind = self._follow(), False
                if not followed:
                    return True
            if self.tables.owners.has_teams and not self._has_teams:
                self.refresh(self.tables.owners.listed_for_all(position.view))
                self._has_teams = True
            # Time passing and a decision being taken leave no row in the source.
            if misplaced := self.reader.records.misplaced(position.view):
                self.refresh(misplaced)
                self.index.advance()
            if position.scan:
                return self._scan(position.scan)
            for sweep in self._sweeps:
                self._sweep(sweep)
            return False

    def progress(self) -> tuple[int, int] | None:
        """During the first reading of a store, how many threads are done and of how many."""
        position = self.index.position()
        if position.cursor is None:
            return 0, 0
        return (position.scan["done"], position.scan["total"]) if position.scan else None

    def lists_every_pause(self) -> bool:
        """It does long before the first reading ends, because finished threads come last."""
        position = self.index.position()
        return not position.scan["pauses_first"] if position.scan else position.cursor is not None

    def is_empty(self) -> bool:
        return not self.index.thread_ids(unfinished=False, after=None, limit=1)

    def rebuild(self) -> None:
        self.index.clear(every_view=True)

    def refresh(self, thread_ids: Sequence[str], also: Callable[[list[Thread]], None] = lambda threads: None) -> None:
        """Read the threads again and index them. `also` gets what was read, in the transaction that indexes it.

        A thread that does not fit the index is listed as unreadable: under its id, or failing that under an alias.
        """
        write = partial(self._write, also=also)

        def as_unreadable(thread_id: str) -> list[str]:
            return apart([thread_id], partial(write, odd=True), lambda _: write([alias_of(thread_id)]))

        try:
            for batch in batched(thread_ids, BATCH):
                apart(batch, write, as_unreadable)
        except _CallersOwn as wrapped:
            raise wrapped.error from wrapped.error.__cause__

    def _write(self, batch: Sequence[str], also: Callable[[list[Thread]], None], *, odd: bool = False) -> list[str]:
        """The source is read before the writers' lock is taken, so that it never keeps a vote waiting. Another reading
        may be indexed meanwhile, and nothing says which of the two is newer. Such a thread is simply read again.
        """
        while batch:
            since = self.index.position()
            threads = self.reader.read(batch)
            with self.tables.database.write():
                version, overtaken = self.index.next_version(since, batch)
                if current := set(batch).difference(overtaken):
                    threads = [thread for thread in threads if thread.id in current]
                    try:
                        also(threads)
                    except Exception as error:
                        raise _CallersOwn(error) from error
                    shown = [stand_in(it.id, it) for it in threads] if odd else self.reader.records.add_to(threads)
                    shown = [thread for thread in shown if not thread.is_erased]
                    self.tables.owners.remember(list(current), threads)
                    self.tables.erasures.lift([thread.id for thread in shown if _is_in_use(thread)])
                    self.index.replace(since.view, version, list(current), *self._rows(shown))
            batch = overtaken
        return []

    def _follow(self) -> bool:
        began = time.monotonic()
        changes = None if self._cursor is None else self._feed.changed(self._cursor)
        if (took := time.monotonic() - began) > SLOW_SECONDS:
            self._rests_until = time.monotonic() + REST * took
        if changes is None:
            cursor, total = self._feed.start(), self.reader.backend.count()
            with self.tables.database.write():
                self.index.clear()
                self.index.advance(cursor=cursor, scan={"after": None, "done": 0, "total": total, "pauses_first": True})
            self._view, self._cursor = self.index.view, cursor
            return False
        changed, cursor, undone_since = changes
        self.refresh(list({*changed, *self.index.active_since(undone_since)}) if undone_since else changed)
        if changed or undone_since:
            self.index.advance(cursor=cursor)
        self._cursor = cursor
        for sweep in self._sweeps:
            sweep.owed = True
        return True

    def _scan(self, scan: dict[str, Any]) -> bool:
        pauses_first, after = scan["pauses_first"], scan["after"]
        batch: list[str] = []
        for _ in range(SCREENED_AT_ONCE):
            thread_ids = self.reader.backend.scan(after, BATCH)
            batch += apart(
                thread_ids, self.reader.backend.unfinished if pauses_first else self.index.missing, lambda key: [key]
            )
            after = thread_ids[-1] if thread_ids else None
            if after is None or len(batch) >= BATCH / 2:
                break
        self.refresh(batch)
        further = {**scan, "after": after, "done": min(scan["done"] + len(batch), scan["total"])}
        if after is None:
            further["pauses_first"] = False
        with self.tables.database.write():
            # Another process may be reading the store too, and be further on.
            if self.index.position().scan == scan and self.index.view == self._view:
                self.index.advance(scan=None if after is None and not pauses_first else further)
        return True

    def _sweep(self, sweep: _Sweep) -> None:
        if self._cursor is None or (sweep.after is None and not sweep.owed):
            sweep.owed, sweep.after = False, None
            return
        batch = self.index.thread_ids(unfinished=sweep.unfinished, after=sweep.after, limit=SWEEP)
        self.refresh(self._feed.overlooked(batch, self._cursor, unfinished=sweep.unfinished))
        sweep.owed = sweep.owed and sweep.after is not None
        sweep.after = batch[-1] if len(batch) == SWEEP else None

    def _rows(self, threads: list[Thread]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        pause_ids = [pause.id for thread in threads for pause in thread.pauses]
        latest = self.tables.decisions.of_pauses(pause_ids)
        decided = {key for key, decision in latest.items() if decision.stands}
        votes = {key: self.tables.decisions.votes(key) for key in self.tables.decisions.voted_on(pause_ids)}

        pause_rows = [
            pause_row(thread, pause, self.rulebook, votes.get(pause.id, ()), decided=pause.id in decided)
            for thread in threads
            for pause in thread.pauses
        ]
        self.tables.events.add("pause.opened", _opened(pause_rows, latest))
        return [*map(thread_row, threads)], pause_rows


def _is_in_use(thread: Thread) -> bool:
    """Whether a thread that is not hidden ends an erasure of its id. One that only runs may yet finish unasked."""
    return thread.is_finished or any(pause.kind in ("question", "breakpoint", "error") for pause in thread.pauses)


def _opened(pause_rows: list[dict[str, Any]], latest: dict[str, Decision]) -> dict[str, dict[str, str]]:
    """A pause opens once, and once more after each decision that leaves it open. A running node is no such pause."""
    return {
        f"{row['id']}/{latest[row['id']].id if row['id'] in latest else 0}": {
            "pause_id": row["id"],
            "thread_id": row["thread_id"],
        }
        for row in pause_rows
        if row["lane"] != "decided" and row["kind"] != "stuck"
    }
