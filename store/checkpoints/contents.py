"""All that a thread has ever held, for a mask to find its hidden values in.

Each checkpoint holds the whole state, so reading them all costs the square of a chat's length. But a state is made of
what its tasks have written. So of a long thread, only the checkpoints that its stored writes do not explain are read.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

from pausedesk.models.data import batched
from pausedesk.store.checkpoints.snapshot import MALFORMED, Snapshot
from pausedesk.store.checkpoints.tasks import ERROR, INTERRUPT, RESUME, START, node_of

Key = tuple[str, str]
# Up to this many checkpoints are all read, which also finds input that the graph ignored and what a reducer derived.
SHORT = 100
BATCH = 20
_WRITES = """SELECT w.checkpoint_ns, w.checkpoint_id, w.task_id, {task_path}, w.channel, w.type, {value} FROM {writes} w
    WHERE w.thread_id = ? AND w.checkpoint_id > ? ORDER BY w.checkpoint_ns, w.checkpoint_id"""


def contents(
    snapshot: Snapshot,
    thread_id: str,
    after: str,
    words: Collection[str],
    keys: Sequence[Key],
    states: Callable[[Sequence[Key]], Iterator[dict[str, Any]]],
) -> Iterator[dict[str, Any]]:
    """See `CheckpointLog.contents`. `keys` are of the checkpoints after that one, and `states` reads some of those."""
    writes, news = snapshot.rows(_WRITES, thread_id, after), _News()
    # JSON inside a text can spell a letter as an escape.
    escapes = [b"\\u00%d" % digit for digit in range(2, 8)]
    needles = [*(word.encode() for word in words), *escapes] if all(word.isascii() for word in words) else [b""]
    for *_, channel, kind, payload in writes:
        with suppress(*MALFORMED):
            kind, payload = snapshot.decoder.opened(kind, payload or b"")
            text = (channel.encode() + payload).lower()
            if any(needle in text for needle in needles):
                yield news.of({channel: snapshot.decoder.loads_typed((kind, payload))})
    wanted, news = keys if len(keys) <= SHORT else _unexplained(keys, writes), _News()
    for batch in batched(wanted, BATCH):
        yield from map(news.of, states(batch))


def _unexplained(keys: Sequence[Key], writes: Sequence[Any]) -> list[Key]:
    """The first, and those after a step whose writes are not all stored, as with `durability="exit"` or pruning."""
    begun, finished, inputs = defaultdict(set), defaultdict(set), set()
    for ns, checkpoint_id, task_id, path, channel, *_ in writes:
        if channel in (INTERRUPT, ERROR):
            begun[ns, checkpoint_id].add(task_id)
        elif channel != RESUME:
            finished[ns, checkpoint_id].add(task_id)
            if (ns, checkpoint_id) not in inputs and node_of(path or "") == START:
                inputs.add((ns, checkpoint_id))
    found, previous = [], dict[str, Key]()
    for key in keys:
        before = previous.get(key[0], key)
        is_explained = key in inputs or (before != key and finished[before] and begun[before] <= finished[before])
        if not (is_explained and previous):
            found.append(key)
        previous[key[0]] = key
    return found


class _News:
    """Leaves out of each value what the channel's last one had. A conversation only grows at its end."""

    def __init__(self) -> None:
        self._last: dict[str, Any] = {}

    def of(self, values: dict[str, Any]) -> dict[str, Any]:
        news = {}
        for channel, value in values.items():
            last, self._last[channel] = self._last.get(channel), value
            if isinstance(value, list) and isinstance(last, list) and value[: len(last)] == last:
                news[channel] = value[len(last) :]
            elif value != last:
                news[channel] = value
        return news
