"""Copies a thread, up to one of its parent graph's checkpoints, into a new thread."""

from collections import defaultdict
from typing import Any, cast

from langgraph.checkpoint.base import CheckpointMetadata, CheckpointTuple
from langgraph.checkpoint.base.id import uuid6

from pausedesk.errors import BadInput
from pausedesk.models.data import now
from pausedesk.store.checkpoints.savers import DeskSaver
from pausedesk.store.checkpoints.tasks import ERROR, ERROR_SOURCE, INTERRUPT, RESUME, config_at

_LEFT_BEHIND = (INTERRUPT, RESUME, ERROR, ERROR_SOURCE)


def line_to(saver: DeskSaver, thread_id: str, checkpoint_id: str) -> list[CheckpointTuple]:
    """The checkpoint, last, after its ancestors and after what subgraphs saved in their steps."""
    saved = {each.checkpoint["id"]: each for each in saver.list({"configurable": {"thread_id": thread_id}})}
    if checkpoint_id not in saved:
        raise BadInput(f"The thread {thread_id!r} no longer has that checkpoint")
    ancestors, at = set(), _parent(saved[checkpoint_id])
    while at in saved:
        ancestors.add(at)
        at = _parent(saved[at])
    earlier = (key for key, each in saved.items() if ancestors & {key, each.metadata.get("parents", {}).get("")})
    return [saved[key] for key in (*sorted(earlier), checkpoint_id)]


def copy_line(saver: DeskSaver, line: list[CheckpointTuple], thread_id: str, keys: dict[str, Any]) -> None:
    """No question or answer is copied, and nothing that was written after the last checkpoint."""
    last = line[-1]
    paths = saver.task_paths(last.config["configurable"]["thread_id"])
    for each in line:
        parent = config_at(thread_id, each.config["configurable"]["checkpoint_ns"], _parent(each))
        metadata = cast("CheckpointMetadata", {**each.metadata, **keys})
        config = saver.put(parent, each.checkpoint, metadata, each.checkpoint["channel_versions"])
        writes = defaultdict(list)
        for task_id, channel, value in each.pending_writes or () if each is not last else ():
            if channel not in _LEFT_BEHIND:
                writes[task_id].append((channel, value))
        for task_id, own in writes.items():
            saver.put_writes(config, own, task_id, paths.get(task_id, ""))
    # A pause is as old as its checkpoint, so the new thread goes on from a new one, as LangGraph's own replay does.
    step = last.metadata["step"] + 1
    fork = {**last.checkpoint, "id": str(uuid6(clock_seq=step)), "ts": now().isoformat()}
    saver.put(config, fork, {**metadata, "source": "fork", "step": step}, {})


def _parent(saved: CheckpointTuple) -> Any:
    return saved.parent_config and saved.parent_config["configurable"]["checkpoint_id"]
