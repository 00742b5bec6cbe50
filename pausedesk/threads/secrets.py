"""Gathers a thread's hidden values from everywhere in it, so that a mask can find them wherever they are quoted."""

from dataclasses import dataclass, field

from pausedesk.models.threads import Thread
from pausedesk.rules.masking import Mask
from pausedesk.threads.backend import Backend
from pausedesk.threads.tables import Tables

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
                found |= self.mask.secrets_in([*log.contents(head[:-1], self.mask.keys)])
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
