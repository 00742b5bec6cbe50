"""Erases one source's threads: first from the desk database, then from the desk's own store, then from the files.

A thread counts as erased from the first step on. `finish` does the others, and can be repeated after a kill.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Protocol

from pausedesk.connections.interface import OwnThreads
from pausedesk.errors import Unavailable
from pausedesk.models import ids
from pausedesk.models.data import batched, now
from pausedesk.models.erasure import Erasure, Place, Spared
from pausedesk.models.threads import Thread
from pausedesk.store.desk.erasing import Erasing
from pausedesk.store.desk.erasures import ErasedThread
from pausedesk.store.scrubbing import rewrite
from pausedesk.threads.reader import ThreadReader
from pausedesk.threads.tables import Tables

BATCH = 50
_UNFINISHED = {
    "waiting": "it waits for a decision",
    "running": "it is running",
    "stopped": "it has stopped, or is running. Continue it or refuse it first",
    "failed": "it has failed. Retry it or give it up first",
}


class Books(Protocol):
    """A plug-in's own records of one source's threads."""

    def of_customer(self, customer: str) -> Iterator[str]: ...

    def copies(self) -> Iterator[tuple[str, str]]:
        """Pairs of a thread and another that was made from its content."""

    def still_open(self, thread_ids: Sequence[str]) -> dict[str, str]:
        """Why these of the threads must stay as they are."""

    def erase(self, actor: str, by: str, thread_ids: Sequence[str], *, dry_run: bool) -> Counter[str]: ...

    def erase_customer(self, actor: str, customer: str, *, dry_run: bool) -> Counter[str]:
        """From the records that belong to no thread."""


def batches(items: Iterable[str]) -> Iterator[list[str]]:
    return (list(dict.fromkeys(batch)) for batch in batched(items, BATCH))


@dataclass(frozen=True)
class Eraser:
    tables: Tables
    reader: ThreadReader
    books: Books
    own: OwnThreads | None
    other_desk: Callable[[], str | None]

    def erase(self, actor: str, by: str, batch: list[str], result: Erasure, before: datetime | None = None) -> None:
        """Those of the threads that are finished, in one transaction. With `before`, they must have been since then."""
        rows, source = self._rows, self.tables.source
        while batch:
            since, threads = rows.versions(), {thread.id: thread for thread in self.reader.threads(batch)}
            with self._writing(result):
                overtaken, latest = rows.overtaken(since, batch), rows.latest_entries(batch)
                why_not = self._obstacles(batch, threads.values())
                due = []
                for thread_id in (key for key in batch if key not in overtaken):
                    thread, (active, team) = threads.get(thread_id), latest.get(thread_id, (None, None))
                    last = max(filter(None, (active, ids.made_at(thread.head) if thread else None)), default=now())
                    if thread_id in why_not:
                        result.spared.append(Spared(source, thread_id, why_not[thread_id]))
                    elif before is None or last < before or not (thread or active):
                        team = thread.team if thread else team
                        due.append(ErasedThread(thread_id=thread_id, team=team, at=now(), until=max(last, now())))
                if thread_ids := [each.thread_id for each in due]:
                    result.counts += rows.count(thread_ids)
                    result.counts += self.books.erase(actor, by, thread_ids, dry_run=result.dry_run)
                    if not result.dry_run:
                        rows.erase(actor, by, due)
            there = [threads[key] for key in thread_ids if key in threads]
            own = self._own(there)
            result.erased += (Place(source, key) for key in thread_ids)
            gone = own if self.own and not self.own.are_copies else ()
            result.still_in_source += (Place(source, thread.id) for thread in there if thread.id not in gone)
            if not result.dry_run:
                self._delete(own)
            batch = list(overtaken)

    def erase_rest(
        self,
        actor: str,
        result: Erasure,
        *,
        customer: str | None = None,
        owner: str | None = None,
        before: datetime | None = None,
    ) -> None:
        """What belongs to no thread: a customer's payments, and audit entries of a name or of the past."""
        trail = self.tables.trail
        with self._writing(result):
            if customer:
                result.counts += self.books.erase_customer(actor, customer, dry_run=result.dry_run)
            elif owner or before:
                where, by = self._rows.loose_entries(owner=owner, before=before), "owner" if owner else "retention"
                result.counts["audit_entries"] += (
                    trail.count(where) if result.dry_run else trail.erase(actor, by, where, {})
                )

    def finish(self) -> None:
        """Delete the checkpoints that are left, and rewrite the SQLite files."""
        erasures, thread_ids = self.tables.erasures, list(self.tables.erasures.in_files())
        for batch in batches(thread_ids if self.own else ()):
            if held := self._delete(self._own(each for each in self.reader.threads(batch) if each.is_erased)):
                raise Unavailable(
                    f"Another process holds the thread {held[0]!r}, so its checkpoints are left. Try again"
                )
        if self.own and (thread_ids or self.own.are_all):
            self.own.scrub()
        if file := self.tables.database.file:
            rewrite(file)
        for batch in batches(thread_ids):
            erasures.set_in_files(batch, False)

    @property
    def size(self) -> int:
        """How many bytes `finish` rewrites."""
        file = self.tables.database.file
        return (file.stat().st_size if file else 0) + (self.own.size if self.own else 0)

    @property
    def _rows(self) -> Erasing:
        return Erasing(self.tables.database, self.tables.store_name)

    def _writing(self, result: Erasure) -> AbstractContextManager[object]:
        return nullcontext() if result.dry_run else self.tables.database.write()

    def _obstacles(self, thread_ids: list[str], threads: Iterable[Thread]) -> dict[str, str]:
        unfinished = {each.id: _UNFINISHED[each.status] for each in threads if not each.is_finished}
        at_work = dict.fromkeys(self._rows.at_work(thread_ids), "a decision or a launch of it has not ended")
        return self.books.still_open(thread_ids) | unfinished | at_work

    def _own(self, threads: Iterable[Thread]) -> list[str]:
        """Those whose checkpoints are this desk's to delete."""
        found = [thread.id for thread in threads if self.own and self.own.has(thread)]
        return [] if found and self.other_desk() else found

    def _delete(self, thread_ids: list[str]) -> list[str]:
        """Gives those that another process holds."""
        return [key for key in thread_ids if self.own and not self.own.delete(key, partial(self._is_erased, key))]

    def _is_erased(self, thread_id: str) -> bool:
        return any(thread.is_erased for thread in self.reader.threads([thread_id]))
