"""Gathers a thread's hidden values from everywhere in it, so that a mask can find them wherever they are quoted.

Each checkpoint holds the whole state, so reading them all costs the square of a chat's length. It is done once. The
values stay in memory, because the desk database must not hold more of a state than it needs. The index keeps only a
bookmark: the ids of the few checkpoints that hold them all, the last of which is the head that was read.

Pruning can take a value and leave its quotes. So the desk also keeps a fingerprint of each.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pausedesk.models.data import digest
from pausedesk.models.threads import Thread
from pausedesk.rules.fingerprints import Fingerprint
from pausedesk.rules.masking import Mask
from pausedesk.threads.backend import Backend, CheckpointLog
from pausedesk.threads.tables import Tables

THREADS_KEPT = 5000


class _Learned(NamedTuple):
    secrets: frozenset[tuple[str, str]]
    """Each after its masked key."""
    places: Sequence[str]
    """The bookmark's checkpoint ids, oldest first."""
    was_done: bool = False


@dataclass(frozen=True)
class Secrets:
    mask: Mask
    backend: Backend
    tables: Tables
    bookmark_of: Callable[[str], str | None]
    _learned: dict[tuple[str, str], _Learned] = field(default_factory=dict)
    """By thread id and the digest of the masked keys."""

    def of(self, thread: Thread, recorded: Mask) -> Mask:
        """The recorded mask, with what the thread's source holds. Sets the thread's `bookmark` and `fingerprints`."""
        mask = Mask(self.mask.keys)
        if known := self._learned.get((thread.id, keys := digest(sorted(mask.keys)))):
            start = known.places[-1:]
        else:
            its_keys, *places = (self.bookmark_of(thread.id) or "").split(" ")
            known, start = _Learned(frozenset(), []), places if its_keys == keys else []
        if not (known.was_done and known.places[-1] == thread.head):
            with self.backend.checkpoints(thread.id) as log:
                found, holders = _search(mask, log, start)
            earlier = sorted(place for place in {*known.places[:-1], *holders} if place < thread.head)
            known = _Learned(known.secrets | found, [*earlier, thread.head], thread.status == "done")
            if len(self._learned) >= THREADS_KEPT:
                self._learned.clear()
            self._learned[thread.id, keys] = known
        thread.bookmark = " ".join([keys, *known.places])
        states = (state for pause in thread.pauses for state in (pause.state, *(it.values for it in pause.levels)))
        present = [*(pause.value for pause in thread.pauses), *(_without(state, thread.values) for state in states)]
        thread.fingerprints = frozenset(Fingerprint.of(*each, thread.id) for each in known.secrets)
        lost = frozenset(each for each in recorded.lost if each[0] not in thread.fingerprints)
        secrets = recorded.secrets.union(secret for _, secret in known.secrets)
        return Mask(mask.keys, secrets, lost).knowing(thread.values, present)

    def recorded(self, thread_id: str) -> Mask:
        """A mask that knows what the desk's own records hold of a thread. They outlive its checkpoints."""
        keys, kept = self.mask.keys, map(Fingerprint._make, self.tables.owners.fingerprints(thread_id))
        return Mask(keys, lost=frozenset((each, thread_id) for each in kept if each.key in keys)).knowing(
            *(launch.input for launch in self.tables.launches.of_thread(thread_id)),
            *(decision.answer for decision in self.tables.decisions.of_thread(thread_id)),
            *self.tables.decisions.voted_values(thread_id),
        )


def _search(mask: Mask, log: CheckpointLog, places: Sequence[str]) -> tuple[set[tuple[str, str]], list[str]]:
    """The hidden values at these checkpoints and after them, and the checkpoints with one that no later state has.

    If one of the places is gone, as after pruning or a restore, the whole thread is searched.
    """
    in_states, in_writes, holders, missing = set[Any](), set[Any](), [], set(places)
    later_state, later_writes = dict[str, Any](), dict[str, Any]()
    for checkpoint_id, state, writes in log.contents(places):
        held, written = mask.keyed_secrets_in(_without(state, later_state)), set[Any]()
        later_state |= state or {}
        for channel, value in writes:
            written |= mask.keyed_secrets_in({channel: _without(value, later_writes.get(channel))})
            later_writes[channel] = value
        if not in_states.issuperset(held | written):
            holders.append(checkpoint_id)
        if state is not None:
            missing.discard(checkpoint_id)
        in_states |= held
        in_writes |= written
    return _search(mask, log, []) if missing else (in_states | in_writes, holders)


def _without(value: Any, searched: Any) -> Any:
    """The value less what it shares with one that has been searched. A conversation only grows at its end."""
    if isinstance(value, dict) and isinstance(searched, dict):
        return {key: _without(item, searched.get(key)) for key, item in value.items()}
    if isinstance(value, list) and isinstance(searched, list):
        shared = min(len(value), len(searched))
        return value[shared:] if value[:shared] == searched[:shared] else value
    return None if isinstance(value, str) and value == searched else value
