"""Browsing threads and their checkpoints."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pausedesk.desk.parts import Parts
from pausedesk.desk.states import values_of
from pausedesk.errors import BadInput
from pausedesk.models.data import plain
from pausedesk.models.people import Person
from pausedesk.models.threads import Thread
from pausedesk.store.database import storable
from pausedesk.store.history import Key, Trail

STATE_BATCH = 50


@dataclass(frozen=True, kw_only=True)
class History:
    parts: Parts

    def checkpoints(
        self, who: Person, thread_id: str, *, after: str | None = None, limit: int | None = None
    ) -> Iterator[dict[str, Any]]:
        """The objects of `history --json`, oldest first, from past the checkpoint id `after`. Refuses at once."""
        thread = self.parts.thread(who, thread_id)
        if limit is not None and limit < 0:
            raise BadInput("A limit cannot be negative")
        with self._trail(thread) as trail:
            return self._objects(thread, trail.keys(after=storable(after or ""), limit=limit))

    def _objects(self, thread: Thread, keys: Sequence[Key]) -> Iterator[dict[str, Any]]:
        around = plain(thread.values) if self.parts.mask.keys else None
        for start in range(0, len(keys), STATE_BATCH):
            # No transaction stays open while a slow reader takes the rows.
            with self._trail(thread) as trail:
                rows = trail.loaded(trail.saved(keys[start : start + STATE_BATCH]))
            for row in rows:
                state = self.parts.mask(values_of(self.parts, thread, row), beside=around) if row.content else None
                yield {
                    "checkpoint_ns": row.ns,
                    "checkpoint_id": row.id,
                    "parent_checkpoint_id": row.parent,
                    "step": row.step,
                    "created_at": row.at.isoformat(),
                    "state": state,
                    "unreadable": row.unreadable,
                }

    @contextmanager
    def _trail(self, thread: Thread) -> Iterator[Trail]:
        with self.parts.store.snapshot() as snapshot:
            yield Trail(snapshot, thread.id)
