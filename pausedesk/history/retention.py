"""The chore that erases threads past their time and prunes old rows. Each call does one short piece."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta

from pausedesk.history.eraser import Eraser, batches
from pausedesk.models.data import now
from pausedesk.models.erasure import Erasure
from pausedesk.store.desk.finding import Finder
from pausedesk.store.desk.notices import Topics
from pausedesk.store.desk.pruning import prune
from pausedesk.threads.indexer import Indexer

ACTOR = "retention"
ROUND = timedelta(days=1)
# Writers wait while a SQLite file is rewritten. So that is left until nobody has acted for a second for each megabyte,
# which is fifty to a hundred times as long as it takes.
QUIET_PER_BYTE = timedelta(microseconds=1)


@dataclass
class Retention:
    eraser: Eraser
    indexer: Indexer
    topics: Topics
    retain: timedelta | None
    _pieces: Iterator[None] | None = None
    _next_round: float = field(default=0.0, init=False)

    def step(self) -> None:
        if self._pieces is None and time.monotonic() >= self._next_round and not self.indexer.progress():
            self._pieces = self._round()
        # After a failure, the round begins again.
        pieces, self._pieces = self._pieces, None
        if pieces and next(pieces, "done") is None:
            self._pieces = pieces
        elif self.eraser.tables.erasures.is_any_in_files() and self._is_quiet():
            self.eraser.finish()

    def _round(self) -> Iterator[None]:
        if self.retain:
            before = now() - self.retain
            for batch in batches(self._finder.older_than(before)):
                self.eraser.erase(ACTOR, "retention", batch, Erasure(dry_run=False), before)
                yield
            self.eraser.erase_rest(ACTOR, Erasure(dry_run=False), before=before)
        if not self.indexer.progress():
            yield from prune(self.topics, now())
        self._next_round = time.monotonic() + min((self.retain or ROUND * 10) / 10, ROUND).total_seconds()

    def _is_quiet(self) -> bool:
        return now() - self._finder.last_act() > QUIET_PER_BYTE * self.eraser.size

    @property
    def _finder(self) -> Finder:
        return Finder(self.eraser.tables.database, self.eraser.tables.store_name)
