"""A thread's tree of namespaces, and its steps. A step is a checkpoint, with the nodes that led to it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from pausedesk.history.durations import Span, waited_during
from pausedesk.history.events import Event, EventReader
from pausedesk.history.inspection import path_of
from pausedesk.models import ids
from pausedesk.models.data import UNKNOWN
from pausedesk.store.checkpoints.log import Key, Saved
from pausedesk.store.checkpoints.tasks import Task, node_of, state_of

_SOURCES = {"input": "(input)", "update": "(state edited)", "fork": "(replay)"}


@dataclass(frozen=True, kw_only=True)
class Branch:
    """The namespaces of one subgraph. It has one for each call, or a single one with `checkpointer=True`."""

    path: tuple[str, ...]
    namespaces: list[str]
    checkpoints: int


@dataclass(frozen=True, kw_only=True)
class Step:
    checkpoint_id: str
    checkpoint_ns: str
    path: tuple[str, ...]
    number: int | None
    at: datetime
    source: str
    """LangGraph's word for what saved it: `input`, `loop`, `update` or `fork`."""
    nodes: list[str]
    run: int
    """How often its nodes have run in this namespace, this time included."""
    wrote: list[str]
    working: timedelta | None
    waiting: timedelta | None
    """Both are None where no node ran, or where the checkpoint before was not saved."""
    branched_from: str | None
    events: list[Event]
    """What happened next, before the namespace's next checkpoint."""

    @property
    def label(self) -> str:
        return ", ".join(self.nodes) or _SOURCES.get(self.source, UNKNOWN)

    def as_row(self) -> dict[str, Any]:
        return {
            "checkpoint_ns": self.checkpoint_ns,
            "checkpoint_id": self.checkpoint_id,
            "step": self.number,
            "created_at": self.at,
            "source": self.source,
            "nodes": self.nodes,
            "wrote": self.wrote,
            "working_seconds": None if self.working is None else self.working.total_seconds(),
            "waiting_seconds": None if self.waiting is None else self.waiting.total_seconds(),
            "branched_from": self.branched_from,
            "events": [vars(event) for event in self.events],
        }


def tree(namespaces: Mapping[str, int]) -> list[Branch]:
    """Each subgraph follows its parent, and siblings come in the order in which they first ran."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for ns in namespaces:
        groups.setdefault(path_of(ns), []).append(ns)
    rank: dict[tuple[str, ...], int] = {}
    places = {path: [rank.setdefault(path[: n + 1], len(rank)) for n in range(len(path))] for path in groups}
    return [
        Branch(path=path, namespaces=groups[path], checkpoints=sum(namespaces[ns] for ns in groups[path]))
        for path in sorted(groups, key=places.__getitem__)
    ]


def steps(
    reader: EventReader, task_names: Collection[str], keys: Sequence[Key], beyond: Key | None, waits: Sequence[Span]
) -> list[Step]:
    """The steps of these checkpoints. `beyond` is the first of the next page."""
    log = reader.log
    if not (rows := log.saved(keys)):
        return []
    known = {row.id: row for row in rows}
    known |= {row.id: row for row in log.saved([(r.ns, r.parent) for r in rows if r.parent and r.parent not in known])}
    tasks = log.tasks(list(known.values()), task_names)
    following = [*(row.at for row in rows[1:]), ids.made_at(beyond[1]) if beyond else None]
    events, runs = reader.after(rows, tasks, following), log.runs_before(list(known.values()))
    # Reports and older savers keep no task paths, so the runs before this page cannot be counted.
    found, uncounted = [], {ns for ns, _ in runs} - {ns for ns, path in runs if path}
    for row in rows:
        parent = known.get(row.parent or "")
        start = parent if parent and _follows(row, parent) else None
        done = [task for task in tasks[start.id] if task.finished] if start else []
        # Runs are counted by task path. A `Send` is left out: its path is only a position, which can be a different
        # node in each step.
        paths = {task.path for task in done if node_of(task.path) and row.ns not in uncounted}
        runs |= {(row.ns, path): runs.get((row.ns, path), 0) + 1 for path in paths}
        waiting = waited_during(waits, start.at, row.at) if start else None
        found.append(
            Step(
                checkpoint_id=row.id,
                checkpoint_ns=row.ns,
                path=path_of(row.ns),
                number=row.step,
                at=row.at,
                source=str(row.metadata.get("source", UNKNOWN)),
                nodes=_names(done),
                run=max((runs[row.ns, path] for path in paths), default=1),
                wrote=list(state_of(dict.fromkeys(_channels(start, done)))),
                working=None if start is None or waiting is None else row.at - start.at - waiting,
                waiting=waiting,
                branched_from=row.parent if parent and parent.id != row.previous else None,
                events=events[row.id],
            )
        )
    return found


def _follows(row: Saved, parent: Saved) -> bool:
    """Whether the parent's tasks made the row. With `durability="exit"`, steps in between are not saved."""
    return row.metadata.get("source") == "loop" and parent.step is not None and row.step == parent.step + 1


def _names(tasks: Iterable[Task]) -> list[str]:
    # An @task has no stored name, and is part of the node that called it.
    counts = Counter(task.name for task in tasks if task.name)
    return [name if count == 1 else f"{name} ×{count}" for name, count in counts.items()]


def _channels(start: Saved | None, tasks: Sequence[Task]) -> list[str]:
    done = {task.id for task in tasks}
    return [channel for task_id, _, channel, _ in (start.writes if start else ()) if task_id in done]
