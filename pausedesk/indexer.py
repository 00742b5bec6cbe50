"""Keeps the index up to date with the checkpoint store."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pausedesk.masking import Mask
from pausedesk.models.threads import Thread
from pausedesk.store.changes import Cursor, Feed
from pausedesk.store.database import Database
from pausedesk.store.index import Index
from pausedesk.summaries import pause_row, thread_row
from pausedesk.survey import Survey

BATCH = 500
# How many threads of each sweep one poll checks, so that a poll costs the same on a store of any size.
SWEEP = 2000


@dataclass
class _Sweep:
    """Goes once round the indexed threads after each change, to find those that left no new row."""

    unfinished: bool
    owed: bool = False
    after: str | None = None


class Indexer:
    def __init__(self, database: Database, index: Index, feed: Feed, survey: Survey, mask: Mask) -> None:
        self._database = database
        self._index = index
        self._feed = feed
        self._survey = survey
        self._mask = mask
        self._polling = threading.Lock()
        self._sweeps = (_Sweep(unfinished=True), _Sweep(unfinished=False))
        self._view = -1
        self._cursor: Cursor | None = None
        self._behind = True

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
            position = self._index.position()
            if position.view != self._view:
                self._view, self._cursor, self._behind = position.view, position.cursor, True
            # A poll that fails must not use up the news that something changed.
            self._behind = self._feed.stirred() or self._behind
            if self._behind:
                followed, self._behind = self._follow(), False
                if not followed:
                    return True
            if position.scan:
                return self._scan(position.scan)
            for sweep in self._sweeps:
                self._sweep(sweep)
            return False

    def progress(self) -> tuple[int, int] | None:
        """During the first reading of a store, how many threads are done and of how many."""
        position = self._index.position()
        if position.cursor is None:
            return 0, 0
        return (position.scan["done"], position.scan["total"]) if position.scan else None

    def rebuild(self) -> None:
        self._index.clear(every_view=True)

    def refresh(self, thread_ids: Sequence[str]) -> None:
        for batch in _batches(thread_ids):
            # Reading inside the transaction keeps an older reading from overwriting a newer one.
            with self._database.write():
                self.replace(batch, self._survey.read(batch))

    def replace(self, thread_ids: Sequence[str], threads: list[Thread]) -> None:
        """Index threads that were read inside the open transaction. The other ids no longer exist."""
        self._index.forget(thread_ids)
        self._add(threads)

    def _follow(self) -> bool:
        changes = None if self._cursor is None else self._feed.changed(self._cursor)
        if changes is None:
            cursor, total = self._feed.start(), self._survey.store.count_threads()
            with self._database.write():
                self._index.clear()
                self._index.advance(cursor=cursor, scan={"after": None, "done": 0, "total": total})
            self._view, self._cursor = self._index.view, cursor
            return False
        changed, cursor = changes
        self.refresh(changed)
        if changed:
            self._index.advance(cursor=cursor)
        self._cursor = cursor
        for sweep in self._sweeps:
            sweep.owed = True
        return True

    def _scan(self, scan: dict[str, Any]) -> bool:
        batch = self._survey.store.thread_ids(scan["after"], BATCH)
        # Read before the transaction, so that votes are not kept waiting. Anything indexed meanwhile is newer.
        threads = self._survey.read(batch)
        with self._database.write():
            if self._index.position().scan == scan and self._index.view == self._view:
                known = self._index.known(batch)
                self._add([thread for thread in threads if thread.id not in known])
                self._index.advance(
                    scan={**scan, "after": batch[-1], "done": scan["done"] + len(batch)} if batch else None
                )
        return True

    def _sweep(self, sweep: _Sweep) -> None:
        if self._cursor is None or (sweep.after is None and not sweep.owed):
            sweep.owed, sweep.after = False, None
            return
        batch = self._index.thread_ids(unfinished=sweep.unfinished, after=sweep.after, limit=SWEEP)
        self.refresh(self._feed.overlooked(batch, self._cursor, unfinished=sweep.unfinished))
        sweep.owed = sweep.owed and sweep.after is not None
        sweep.after = batch[-1] if len(batch) == SWEEP else None

    def _add(self, threads: list[Thread]) -> None:
        open_threads = [self._survey.with_work(thread) for thread in threads if thread.pauses]
        decided = self._survey.decisions.decided([pause.id for thread in open_threads for pause in thread.pauses])
        pauses = [
            pause_row(thread, pause, self._survey.settings.policy, self._mask, decided=pause.id in decided)
            for thread in open_threads
            for pause in thread.pauses
        ]
        self._index.add([thread_row(thread, self._mask) for thread in threads], pauses)


def _batches(items: Sequence[str]) -> Iterator[Sequence[str]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))
