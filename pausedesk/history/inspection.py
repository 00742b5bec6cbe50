"""A checkpoint's state: what it holds, what changed in it, and which of its keys cross to the parent graph."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from pausedesk.models import ids
from pausedesk.models.data import UNKNOWN, canonical, plain
from pausedesk.models.threads import Level, Shows, Thread
from pausedesk.store.checkpoints.log import Saved
from pausedesk.store.checkpoints.snapshot import MALFORMED
from pausedesk.store.checkpoints.tasks import START, state_of
from pausedesk.threads.backend import CheckpointLog
from pausedesk.threads.state import StateReader

Path = tuple[str | int, ...]

ABSENT: Any = object()


@dataclass(frozen=True, kw_only=True)
class StateChange:
    path: str
    before: Any
    after: Any
    """Either side is `ABSENT` where the key or item does not exist."""

    @property
    def kind(self) -> str:
        return "added" if self.before is ABSENT else "removed" if self.after is ABSENT else "changed"

    def as_row(self) -> dict[str, Any]:
        before, after = (None if side is ABSENT else side for side in (self.before, self.after))
        return {"path": self.path, "change": self.kind, "before": before, "after": after}


@dataclass(frozen=True, kw_only=True)
class Crossing:
    """Which keys a subgraph got from its parent, and which it handed back. Every other key is private."""

    given: frozenset[str]
    returned: dict[str, str]
    """Each key that crossed to the parent, with where the parent took it in."""
    finished: bool
    """Until the subgraph returns, no key has crossed."""


@dataclass(frozen=True, kw_only=True)
class State:
    """One checkpoint, masked."""

    checkpoint_id: str
    checkpoint_ns: str
    path: tuple[str, ...]
    step: int | None
    at: datetime
    values: dict[str, Any]
    input: Any
    """What a run was started with, on its first checkpoint."""
    unreadable: str | None


@dataclass(frozen=True, kw_only=True)
class Inspection:
    state: State
    other: State | None
    """What it is compared with: the checkpoint that was asked for, or else its parent."""
    changes: list[StateChange] | None
    """From the earlier of the two to the later. None if either cannot be read."""
    unknown: list[str]
    """The keys that cannot be compared, because only a graph that is not loaded can rebuild them."""
    crossing: Crossing | None


def path_of(namespace: str) -> tuple[str, ...]:
    """The nodes from the parent graph down to a namespace."""
    return tuple(ids.without_ids(namespace).split("|")) if namespace else ()


def values_of(reader: StateReader, thread: Thread, row: Saved) -> dict[str, Any]:
    """The plain state of a loaded row, not masked."""
    values: dict[str, Any] = plain(row.values)
    deltas = _delta_keys(row)
    if not deltas or row.content is None:
        return values
    here = Level(
        checkpoint_ns=row.ns,
        checkpoint_id=row.id,
        node=START,
        task_id="",
        values={},
        channels=frozenset(row.content["channel_versions"]),
        started=False,
        begun=False,
        deltas=deltas,
    )
    path, rebuilt = path_of(row.ns), {}
    above = [replace(here, checkpoint_ns="|".join(path[:depth]), node=node) for depth, node in enumerate(path)]
    with suppress(*MALFORMED):
        rebuilt = reader.state(thread, [*above, here])
    return values | {key: rebuilt.get(key, UNKNOWN) for key in deltas}


def inspect(reader: StateReader, thread: Thread, log: CheckpointLog, row: Saved, other: Saved | None) -> Inspection:
    rows = [row, other] if other else [row]
    values = {each.id: values_of(reader, thread, each) for each in rows}
    inputs = {each.id: plain(each.content["channel_values"].get(START)) for each in rows if each.content}
    caller = log.find(max(row.metadata["parents"].values())) if row.metadata.get("parents") else None
    shown = thread.shown.knowing(*values.values(), *inputs.values())
    states = [
        State(
            checkpoint_id=each.id,
            checkpoint_ns=each.ns,
            path=path_of(each.ns),
            step=each.step,
            at=each.at,
            values=shown(values[each.id]),
            input=shown(inputs.get(each.id)),
            unreadable=None if each.content else each.unreadable,
        )
        for each in rows
    ]
    unknown = sorted({key for each in rows for key in _delta_keys(each) if values[each.id][key] == UNKNOWN})
    changes = None
    # A first checkpoint is compared with an empty state. One whose parent was never saved cannot be compared at all.
    if all(each.content for each in rows) and (other or not row.parent):
        first, last = sorted((row.id, other.id if other else ""))
        changes = changes_between(values.get(first, {}), values[last], thread.shown, unknown)
    crossing = None
    with suppress(*MALFORMED):
        crossing = _crossing(log, row, caller) if caller and row.content else None
    if crossing:
        crossing = replace(crossing, returned={key: thread.shown(place) for key, place in crossing.returned.items()})
    return Inspection(
        state=states[0], other=states[1] if other else None, changes=changes, unknown=unknown, crossing=crossing
    )


def changes_between(before: Any, after: Any, shown: Shows, unknown: Collection[str] = ()) -> list[StateChange]:
    """The masked differences of two true states, but for the `unknown` keys."""
    shown = shown.knowing(before, after)

    def side(state: Any, path: Path) -> Any:
        value = _at(state, path)
        return value if value is ABSENT else next(iter(shown({path[-1]: value}).values()))

    return [
        StateChange(path=shown(_dotted(path)), before=side(before, path), after=side(after, path))
        for path in differences(before, after, shown.keys)
        if path[0] not in unknown
    ]


def differences(before: Any, after: Any, masked: Collection[str], path: Path = ()) -> Iterator[Path]:
    """The deepest places where two plain values differ. It never looks inside a masked key."""
    hidden = bool(path) and str(path[-1]).casefold() in masked
    if type(before) is type(after) and isinstance(after, dict | list) and not hidden:
        steps = {**before, **after} if isinstance(after, dict) else range(max(len(before), len(after)))
        for step in steps:
            yield from differences(_at(before, (step,)), _at(after, (step,)), masked, (*path, step))
    elif type(before) is not type(after) or before != after:
        yield path


def _at(value: Any, path: Path) -> Any:
    try:
        for step in path:
            value = value[step]
    except LookupError:
        return ABSENT
    return value


def _dotted(path: Path) -> str:
    return str(path[0]) + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path[1:])


def _delta_keys(row: Saved) -> tuple[str, ...]:
    written = row.content["channel_versions"] if row.content else ()
    counted = row.metadata.get("counters_since_delta_snapshot") or ()
    return tuple(key for key in counted if key in written and key not in row.values)


def _crossing(log: CheckpointLog, row: Saved, caller: Saved) -> Crossing:
    """Matches the subgraph's last state with what the node that called it wrote to the parent."""
    call = log.call(row, caller)
    given, last = (call[0].content or {})["channel_values"].get(START), plain(call[-1].values)
    node, _, task_id = row.ns.removeprefix(caller.ns).lstrip("|").partition("|")[0].partition(":")
    tasks = log.tasks([caller], ())[caller.id]
    # With checkpointer=True the namespace has no task id, so the calling task is found by its node's name.
    calling = {task.id for task in tasks if task.finished and (task.id == task_id if task_id else task.name == node)}
    taken: dict[Path, Any] = {}
    for channel, value in state_of(dict(log.written(caller, calling))).items():
        taken[channel,] = value = plain(value)
        taken |= {(channel, key): item for key, item in value.items()} if isinstance(value, dict) else {}
    returned = {key: key for key in _delta_keys(call[-1]) if (key,) in taken}
    for key, value in last.items():
        equal = [path for path, item in taken.items() if canonical(item) == canonical(value)]
        # A value that the parent stored under another key counts only if it is distinctive. Numbers and empty values
        # can be equal by chance.
        distinctive = isinstance(value, str | list | dict) and value
        if places := [path for path in equal if path[-1] == key] or (equal if distinctive else []):
            returned[key] = _dotted(places[0])
    return Crossing(
        given=frozenset(given if isinstance(given, dict) else ()), returned=returned, finished=bool(calling)
    )
