"""A thread's checkpoints, for a back end that has them all at hand."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from pausedesk.store.checkpoints.log import Contents, Halt, Key, Saved
from pausedesk.store.checkpoints.tasks import INTERRUPT, Task


class ListedLog:
    """A `CheckpointLog`. That protocol describes each method."""

    def __init__(self, rows: Iterable[Saved], tasks: Mapping[str, list[Task]]) -> None:
        """Each row has its state and its writes. `tasks` are by checkpoint id."""
        self._rows, self._tasks = {row.id: row for row in sorted(rows, key=lambda row: row.id)}, tasks

    def namespaces(self) -> dict[str, int]:
        return dict(Counter(row.ns for row in self._rows.values()))

    def keys(
        self, *, within: list[str] | None = None, after: str = "", offset: int = 0, limit: int | None = None
    ) -> list[Key]:
        rows = (row for row in self._rows.values() if row.id > after and (within is None or row.ns in within))
        return [(row.ns, row.id) for row in rows][offset:][:limit]

    def position(self, checkpoint_id: str, within: list[str] | None) -> int:
        return sum(other < checkpoint_id for _, other in self.keys(within=within))

    def saved(self, keys: Sequence[Key]) -> list[Saved]:
        return [self._rows[key] for key in sorted({key for _, key in keys}) if key in self._rows]

    def loaded(self, rows: list[Saved]) -> list[Saved]:
        return rows

    def find(self, checkpoint_id: str) -> Saved | None:
        return self._rows.get(checkpoint_id)

    def call(self, child: Saved, caller: Saved) -> list[Saved]:
        end = self._next(caller.ns, child.id)
        during = [r for r in self._rows.values() if r.ns == child.ns and caller.id < r.id and (not end or r.id < end)]
        return [during[0], during[-1]] if during else [child, child]

    def tasks(self, rows: list[Saved], names: Collection[str]) -> dict[str, list[Task]]:
        return {row.id: self._tasks[row.id] for row in rows}

    def written(self, row: Saved, task_ids: Collection[str]) -> list[tuple[str, Any]]:
        return [(channel, value) for task_id, _, channel, value in row.writes if task_id in task_ids]

    def contents(self, places: Sequence[str]) -> Iterator[Contents]:
        for row in reversed(self._rows.values()):
            if not places or row.id > places[-1] or row.id in places:
                asked = INTERRUPT, [task.questions for task in self._tasks[row.id]]
                yield row.id, row.content and row.content["channel_values"], [asked, *(it[2:] for it in row.writes)]

    def runs_before(self, rows: list[Saved]) -> dict[tuple[str, str], int]:
        earliest = {row.ns: row.id for row in sorted(rows, key=lambda row: row.id, reverse=True)}
        before = (row for row in self._rows.values() if row.id < earliest.get(row.ns, ""))
        return dict(Counter((row.ns, task.path) for row in before for task in self._tasks[row.id] if task.finished))

    def holds(self) -> list[Halt]:
        held = (row for row in self._rows.values() if any(t.questions or t.error for t in self._tasks[row.id]))
        # A question that its own namespace never went on from lasted until the parent graph did.
        halts = (Halt(row.ns, row.id, self._next(row.ns, row.id) or self._next("", row.id)) for row in held)
        return [halt for halt in halts if halt.next]

    def rests(self) -> list[Halt]:
        ends = (row for row in self._rows.values() if not row.ns and not self._tasks[row.id])
        return [Halt("", row.id, after) for row in ends if (after := self._next("", row.id))]

    def deltas(self, ns: str, checkpoint_id: str, channels: Sequence[str]) -> Mapping[str, Any]:
        """The states hold these channels' values like any others."""
        return {}

    def _next(self, ns: str, checkpoint_id: str) -> str:
        return next((row.id for row in self._rows.values() if row.ns == ns and row.id > checkpoint_id), "")
