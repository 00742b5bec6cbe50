"""Gathers a thread's hidden values from everywhere in it, so that a mask can find them wherever they are quoted."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pausedesk.models.threads import Thread
from pausedesk.rules.masking import Mask
from pausedesk.threads.backend import Backend, CheckpointLog
from pausedesk.threads.tables import Tables

BATCH = 50
THREADS_KEPT = 5000


@dataclass(frozen=True)
class Secrets:
    mask: Mask
    backend: Backend
    tables: Tables
    _read: dict[tuple[str, frozenset[str]], tuple[str, bool, frozenset[str]]] = field(default_factory=dict)
    """By thread and masked keys, the head up to which it was read, whether it was done, and what it held.

    It stays in memory, because the desk database must not hold more of a state than it needs.
    """

    def of(self, thread: Thread) -> Mask:
        """A mask that knows what the thread's source holds."""
        head, was_done, found = self._read.get(key := (thread.id, self.mask.keys), ("", False, frozenset()))
        if not (was_done and head == thread.head):
            with self.backend.checkpoints(thread.id) as log:
                # The last head is read again, since its tasks may have written more.
                found = found.union(*map(self.mask.secrets_in, _stored(log, after=head[:-1])))
            if len(self._read) >= THREADS_KEPT:
                self._read.clear()
            self._read[key] = thread.head, thread.status == "done", found
        asked = [[pause.value, pause.state] for pause in thread.pauses]
        return Mask(self.mask.keys, found).knowing(thread.values, asked)

    def recorded(self, thread_id: str) -> Mask:
        """A mask that knows what the desk's own records hold of a thread. They outlive its checkpoints."""
        return self.mask.knowing(
            *(launch.input for launch in self.tables.launches.of_thread(thread_id)),
            *(decision.answer for decision in self.tables.decisions.of_thread(thread_id)),
            *self.tables.decisions.voted_values(thread_id),
        )


def _stored(log: CheckpointLog, after: str) -> Iterator[Any]:
    keys = log.keys(after=after)
    for start in range(0, len(keys), BATCH):
        rows = log.loaded(log.saved(keys[start : start + BATCH]))
        tasks, followed = log.tasks(rows, ()), {row.parent for row in rows}
        for row in (row for row in rows if row.content and not row.unreadable):
            writes = [(channel, value) for _, _, channel, value in row.writes]
            # A node's output is in the next checkpoint, unless there is none or it went to a delta channel.
            if row.id not in followed or any(each.metadata.get("counters_since_delta_snapshot") for each in rows):
                writes += log.written(row, [task.id for task in tasks[row.id]])
            yield [row.content and row.content["channel_values"], *({channel: value} for channel, value in writes)]
