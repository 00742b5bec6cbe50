"""One thread's checkpoints, across namespaces. Lists come from keys alone, and a state is decoded only on request."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from pausedesk.errors import Unreadable
from pausedesk.models import ids
from pausedesk.models.data import batched
from pausedesk.store.checkpoints.metadata import metadata_of
from pausedesk.store.checkpoints.snapshot import MALFORMED, Snapshot
from pausedesk.store.checkpoints.tasks import ERROR, ERROR_SOURCE, INTERRUPT, RESUME, Head, Task, config_at, state_of

Key = tuple[str, str]
"""A namespace and a checkpoint id."""

Scans = dict[tuple[str, str], Sequence[Any]]
"""The rows of queries, by their text and arguments."""

Contents = tuple[str, dict[str, Any] | None, list[tuple[str, Any]]]
"""A checkpoint's id, its values by channel unless its row is gone or unreadable, and what was written after it."""

CONTENTS_AT_ONCE = 40
_NO_CHANNELS: dict[str, Any] = {"channel_values": {}, "channel_versions": {}, "versions_seen": {}}


@dataclass(kw_only=True, slots=True)
class Saved:
    """One row of the checkpoints table."""

    ns: str
    id: str
    parent: str | None
    previous: str | None
    """The checkpoint that its namespace saved before it. It is the parent, except on a branch."""
    metadata: dict[str, Any] = field(default_factory=dict)
    content: dict[str, Any] | None = None
    """The decoded checkpoint, once it has been loaded."""
    writes: list[tuple[str, str, str, Any]] = field(default_factory=list)
    """Of the tasks that started from it, once they have been loaded."""
    unreadable: str | None = None

    @property
    def at(self) -> datetime:
        return ids.made_at(self.id)

    @property
    def step(self) -> int | None:
        step = self.metadata.get("step")
        return step if isinstance(step, int) else None

    @property
    def values(self) -> dict[str, Any]:
        return state_of(self.content["channel_values"]) if self.content else {}

    def give_up(self, error: Exception) -> None:
        self.unreadable = str(error) if isinstance(error, Unreadable) else "a row is not a LangGraph checkpoint"


@dataclass(frozen=True, slots=True)
class Halt:
    """A checkpoint after which the graph did not go straight on."""

    ns: str
    id: str
    next: str


class StoredLog:
    """The `CheckpointLog` of a thread, in one snapshot of the store. That protocol describes each method."""

    def __init__(
        self, snapshot: Snapshot, thread_id: str, scans_of: Callable[[Hashable], Scans] = lambda _: {}
    ) -> None:
        """`scans_of` gives the place where the scans of a thread are kept for as long as it has the same rows."""
        self._snapshot = snapshot
        self._thread = thread_id
        self._scans_of = scans_of

    def namespaces(self) -> dict[str, int]:
        return {ns: count for ns, count, _ in self._extent}

    def keys(
        self, *, within: list[str] | None = None, after: str = "", offset: int = 0, limit: int | None = None
    ) -> list[Key]:
        where, arguments = _within(within)
        query = f"""SELECT checkpoint_ns, checkpoint_id FROM checkpoints WHERE thread_id = ? AND checkpoint_id > ?
            {where} ORDER BY checkpoint_id LIMIT ? OFFSET ?"""
        most = 2**62 if limit is None else min(limit, 2**62)
        read = self._scanned if offset else self._snapshot.rows
        return [tuple(row) for row in read(query, self._thread, after, *arguments, most, offset)]

    def position(self, checkpoint_id: str, within: list[str] | None) -> int:
        where, arguments = _within(within)
        query = f"SELECT count(*) FROM checkpoints WHERE thread_id = ? AND checkpoint_id < ? {where}"
        return int(self._snapshot.rows(query, self._thread, checkpoint_id, *arguments)[0][0])

    def find(self, checkpoint_id: str) -> Saved | None:
        keys = self._snapshot.rows(_FIND, *[self._thread] * 3, checkpoint_id)
        return next(iter(self.loaded(self.saved(keys))), None)

    def call(self, child: Saved, caller: Saved) -> list[Saved]:
        bound = "SELECT min(checkpoint_id) FROM checkpoints WHERE thread_id = ? AND checkpoint_ns = ?"
        [(end,)] = self._snapshot.rows(f"{bound} AND checkpoint_id > ?", self._thread, caller.ns, child.id)
        query = f"""SELECT min(checkpoint_id), max(checkpoint_id) FROM checkpoints
            WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id > ? {"AND checkpoint_id < ?" if end else ""}"""
        [ends] = self._snapshot.rows(query, self._thread, child.ns, caller.id, *([end] if end else []))
        return self.loaded(self.saved([(child.ns, found or child.id) for found in ends]))

    def saved(self, keys: Sequence[Key]) -> list[Saved]:
        found = []
        for ns, checkpoint_id, parent, previous, metadata in self._at(_ROWS, keys):
            found.append(row := Saved(ns=ns, id=checkpoint_id, parent=parent, previous=previous))
            try:
                row.metadata = metadata_of(metadata)
            except MALFORMED as error:
                row.give_up(error)
        return sorted(found, key=lambda row: row.id)

    def loaded(self, rows: list[Saved]) -> list[Saved]:
        wanted = {(row.ns, row.id): row for row in rows if row.content is None}
        for ns, checkpoint_id, kind, content in self._at(_CONTENTS, list(wanted)):
            try:
                decoded = self._snapshot.checkpoint(kind, content)
                channels = {key: dict(decoded[key]) for key in _NO_CHANNELS}
                wanted[ns, checkpoint_id].content = channels | {"ts": decoded.get("ts")}
            except MALFORMED as error:
                wanted[ns, checkpoint_id].give_up(error)
        return rows

    def tasks(self, rows: list[Saved], names: Collection[str]) -> dict[str, list[Task]]:
        by_id = {row.id: row for row in rows}
        for checkpoint_id, task_id, path, channel, kind, value in self._at(_WRITES, [(r.ns, r.id) for r in rows]):
            try:
                decoded = None if value is None else self._snapshot.decoder.loads_typed((kind, value))
                by_id[checkpoint_id].writes.append((task_id, path, channel, decoded))
            except MALFORMED as error:
                by_id[checkpoint_id].give_up(error)
        found = {row.id: tasks_of(row, names) for row in rows}
        # Only the checkpoint names a `Send`, or any task in a store that keeps no paths.
        nameless = [row for row in rows if any(not (task.name or task.caller) for task in found[row.id])]
        return found | {row.id: tasks_of(row, names) for row in self.loaded(nameless)}

    def written(self, row: Saved, task_ids: Collection[str]) -> list[tuple[str, Any]]:
        query = """SELECT task_id, channel, type, {value} FROM {writes} w
            WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ? AND idx >= 0"""
        return [
            (channel, self._snapshot.decoder.loads_typed((kind, value)))
            for task_id, channel, kind, value in self._snapshot.rows(query, self._thread, row.ns, row.id)
            if task_id in task_ids
        ]

    def contents(self, places: Sequence[str]) -> Iterator[Contents]:
        arguments = self._thread, max(places, default=""), list(places)
        for keys in batched(self._snapshot.rows(_FROM, *arguments, *arguments), CONTENTS_AT_ONCE):
            decoder, states, writes = self._snapshot.decoder.remembering(), {}, defaultdict(list)
            for _, checkpoint_id, kind, content in self._at(_CONTENTS, keys):
                with suppress(*MALFORMED):
                    states[checkpoint_id] = dict(self._snapshot.checkpoint(kind, content, decoder)["channel_values"])
            for checkpoint_id, channel, kind, value in self._at(_WRITTEN, keys):
                with suppress(*MALFORMED):
                    writes[checkpoint_id].append((channel, decoder.loads_typed((kind, value or b""))))
            yield from ((key, states.get(key), writes[key]) for _, key in keys)

    def runs_before(self, rows: list[Saved]) -> dict[tuple[str, str], int]:
        earliest = {row.ns: row.id for row in sorted(rows, key=lambda row: row.id, reverse=True)}
        keys = [[self._thread, *key] for key in earliest.items()]
        return {(ns, path): runs for ns, path, runs in self._scanned(_RUNS, keys)}

    def holds(self) -> list[Halt]:
        return [Halt(*row) for row in self._scanned(_HOLDS, self._thread) if row[2]]

    def rests(self) -> list[Halt]:
        return [Halt(*row) for row in self._scanned(_RESTS, self._thread) if row[2]]

    def deltas(self, ns: str, checkpoint_id: str, channels: Sequence[str]) -> Mapping[str, Any]:
        with self._snapshot.viewer() as saver:
            return saver.get_delta_channel_history(config=config_at(self._thread, ns, checkpoint_id), channels=channels)

    @cached_property
    def _extent(self) -> Sequence[Any]:
        """Each namespace, with the number of its checkpoints and the last of them."""
        query = """SELECT checkpoint_ns, count(*), max(checkpoint_id) FROM checkpoints WHERE thread_id = ?
            GROUP BY checkpoint_ns ORDER BY min(checkpoint_id)"""
        return self._snapshot.rows(query, self._thread)

    @cached_property
    def _scans(self) -> Scans:
        [(writes,)] = self._snapshot.rows("SELECT count(*) FROM {writes} WHERE thread_id = ?", self._thread)
        return self._scans_of((self._thread, writes, *self._extent))

    def _scanned(self, query: str, *arguments: Any) -> Sequence[Any]:
        """The rows of a query that goes through the whole thread. Each click on its page asks for them again."""
        if (key := (query, repr(arguments))) not in self._scans:
            self._scans[key] = self._snapshot.rows(query, *arguments)
        return self._scans[key]

    def _at(self, query: str, keys: Sequence[Key]) -> Sequence[Any]:
        return self._snapshot.rows(query, [[self._thread, *key] for key in dict.fromkeys(keys)]) if keys else ()


def _within(namespaces: list[str] | None) -> tuple[str, list[Any]]:
    return ("", []) if namespaces is None else ("AND checkpoint_ns IN (SELECT k.value FROM {ids})", [namespaces])


def tasks_of(row: Saved, names: Collection[str]) -> list[Task]:
    try:
        tasks = Head(row.ns, row.id, row.content or _NO_CHANNELS, row.metadata, row.writes).tasks(names, {})
    except MALFORMED as error:
        row.give_up(error)
        return []
    return [task for task in tasks if task.written]


def _same(table: str, other: str, comparison: str = "=") -> str:
    return f"""{table}.thread_id = {other}.thread_id AND {table}.checkpoint_ns = {other}.checkpoint_ns
        AND {table}.checkpoint_id {comparison} {other}.checkpoint_id"""


def _next(row: str) -> str:
    return f"(SELECT min(n.checkpoint_id) FROM checkpoints n WHERE {_same('n', row, '>')})"


# Hopping from namespace to namespace reads one index entry for each, however long its history.
_FIND = """WITH RECURSIVE hop(ns) AS (
        SELECT min(checkpoint_ns) FROM checkpoints WHERE thread_id = ? UNION ALL
        SELECT (SELECT min(checkpoint_ns) FROM checkpoints WHERE thread_id = ? AND checkpoint_ns > hop.ns)
        FROM hop WHERE hop.ns IS NOT NULL
    ) SELECT checkpoint_ns, checkpoint_id FROM hop CROSS JOIN checkpoints
    WHERE thread_id = ? AND checkpoint_ns = hop.ns AND checkpoint_id = ?"""
_ROWS = f"""SELECT c.checkpoint_ns, c.checkpoint_id, c.parent_checkpoint_id,
        (SELECT max(p.checkpoint_id) FROM checkpoints p WHERE {_same("p", "c", "<")}), CAST(c.metadata AS TEXT)
    FROM {{keys}} CROSS JOIN checkpoints c WHERE {_same("c", "k")}"""
_CONTENTS = f"""SELECT c.checkpoint_ns, c.checkpoint_id, {{checkpoint}}
    FROM {{keys}} CROSS JOIN checkpoints c WHERE {_same("c", "k")}"""
_WRITES = f"""SELECT w.checkpoint_id, w.task_id, {{task_path}}, w.channel, w.type,
        CASE WHEN w.channel IN {INTERRUPT, RESUME, ERROR} THEN {{value}} END
    FROM {{keys}} CROSS JOIN {{writes}} w WHERE {_same("w", "k")} ORDER BY w.idx"""
_WRITTEN = f"""SELECT w.checkpoint_id, w.channel, w.type, {{value}}
    FROM {{keys}} CROSS JOIN {{writes}} w WHERE {_same("w", "k")}"""
# Writes can outlive their checkpoint.
_WANTED = "WHERE thread_id = ? AND (checkpoint_id > ? OR checkpoint_id IN (SELECT k.value FROM {ids}))"
_FROM = f"""SELECT checkpoint_ns, checkpoint_id FROM checkpoints {_WANTED}
    UNION SELECT checkpoint_ns, checkpoint_id FROM {{writes}} {_WANTED} ORDER BY 2 DESC"""
_RUNS = f"""SELECT ns, path, count(*) FROM (
        SELECT w.checkpoint_ns AS ns, {{task_path}} AS path FROM {{keys}} CROSS JOIN {{writes}} w
        WHERE {_same("w", "k", "<")} AND w.idx = 0
    ) r GROUP BY ns, path"""
# A control write has a negative `idx`, which the key holds. A question that its own namespace never went on from
# lasted until the parent graph did. An error that a handler took held nothing up.
_HOLDS = f"""SELECT h.checkpoint_ns, h.checkpoint_id, coalesce({_next("h")}, (
        SELECT min(checkpoint_id) FROM checkpoints
        WHERE thread_id = h.thread_id AND checkpoint_ns = '' AND checkpoint_id > h.checkpoint_id AND h.asked = 1
    )) FROM (
        SELECT thread_id, checkpoint_ns, checkpoint_id,
            max(CASE WHEN channel = '{INTERRUPT}' THEN 1 ELSE 0 END) AS asked
        FROM {{writes}} w WHERE thread_id = ? AND idx < 0 AND (channel = '{INTERRUPT}' OR channel = '{ERROR}'
            AND NOT EXISTS (SELECT 1 FROM {{writes}} s WHERE {_same("s", "w")} AND s.channel = '{ERROR_SOURCE}'))
        GROUP BY thread_id, checkpoint_ns, checkpoint_id
    ) h"""
_RESTS = f"""SELECT c.checkpoint_ns, c.checkpoint_id, {_next("c")} FROM checkpoints c
    WHERE c.thread_id = ? AND c.checkpoint_ns = ''
        AND NOT EXISTS (SELECT 1 FROM {{writes}} w WHERE {_same("w", "c")})"""
