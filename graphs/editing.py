"""Edits the state of a re-run's copy, and takes the edges of its last step again by the edited state."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, copy_checkpoint
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import PregelExecutableTask

from pausedesk import langgraph_internals as pregel
from pausedesk.errors import BadInput
from pausedesk.graphs.subgraphs import Graph
from pausedesk.store.checkpoints.savers import DeskSaver
from pausedesk.store.checkpoints.tasks import SENDS

Writes = list[tuple[str, Any]]
Invoke = Callable[[Runnable[Any, Any], RunnableConfig], object]


def state_keys(graph: Graph) -> set[str]:
    """The keys that can be edited. An entrypoint has none."""
    return set(graph.builder.channels) if isinstance(graph, CompiledStateGraph) else set()


def unknown_way(why: str) -> BadInput:
    return BadInput(f"Where the edit would lead cannot be known: {why}. Edit an earlier step, or re-run with no edit")


def apply_edit(
    graph: Graph, config: RunnableConfig, saver: DeskSaver, before: CheckpointTuple, edit: dict[str, Any], call: Invoke
) -> None:
    """Save the edit on the copy's head. `before` is where its last step began, with what that step's nodes wrote.

    `update_state` will not do: it shows an edit to one node's routers alone, and forgets what a `Command` chose.
    """
    assert isinstance(graph, CompiledStateGraph)
    step, routed, keys = before.metadata["step"] + 1, copy_checkpoint(before.checkpoint), state_keys(graph)
    start, managed = pregel.channels_from_checkpoint(graph.channels, routed, saver=saver, config=before.config)
    channels, stop = dict(start), step + config["recursion_limit"]
    tasks = pregel.prepare_next_tasks(
        routed, [], graph.nodes, channels, managed, config, step, stop, for_execution=True, store=graph.store,
        checkpointer=saver, manager=None,
    )  # fmt: skip
    stored, triggers = before.pending_writes or [], start.keys() - keys
    if not {key for key, channel, _ in stored if channel in triggers} <= tasks.keys() <= {key for key, *_ in stored}:
        raise unknown_way("the graph would not have run the nodes that made this step")

    def edges(task: PregelExecutableTask, own: Writes, edit: dict[str, Any]) -> Writes:
        """A router reads `channels` and its task's writes, so it does not see what parallel nodes wrote."""
        for key in keys:
            channels[key] = start[key].copy()
            if key in edit:
                channels[key].update([value for channel, value in own if channel == key])
        task.writes.clear()
        task.writes.extend([*((key, value) for key, value in own if key in keys - edit.keys()), *edit.items()])
        for writer in task.writers:
            call(writer, task.config)
        return [write for write in task.writes if write[0] in triggers]

    for task in tasks.values():
        own = [(channel, value) for key, channel, value in stored if key == task.id]
        commanded = _commanded(graph, task.name, [write for write in own if write[0] in triggers], edges(task, own, {}))
        ways = [*commanded, *edges(task, own, edit)]
        task.writes.clear()
        task.writes.extend(ways)

    # As input, the edit goes through the reducers and starts no step. Its checkpoint then gets the new triggers.
    taking = copy.copy(graph)
    taking.input_channels = list(edit)
    saved = saver.get_tuple(taking.update_state(config, edit, pregel.INPUT))
    assert saved and saved.parent_config
    values, versions = saved.checkpoint["channel_values"], saved.checkpoint["channel_versions"]
    newest = saver.get_next_version(max(map(str, versions.values())), None)
    pregel.apply_writes(routed, channels, tasks.values(), lambda *_: newest, graph.trigger_to_nodes)
    routed = pregel.create_checkpoint(routed, {key: channels[key] for key in triggers}, step)
    for ours, theirs in ((values, routed["channel_values"]), (versions, routed["channel_versions"])):
        for key in triggers:
            ours.pop(key, None)
        ours.update({key: theirs[key] for key in triggers & theirs.keys()})
    fresh = {key: version for key, version in versions.items() if key in triggers and version == newest}
    saver.put(saved.parent_config, saved.checkpoint, {**saved.metadata, "source": "update"}, fresh)


def _commanded(graph: CompiledStateGraph[Any, Any, Any, Any], node: str, stored: Writes, edges: Writes) -> Writes:
    """The ways that the node chose by a `Command`. They are stored, unmarked, before those that its edges gave."""
    count = len(stored) - len(edges)
    if count < 0 or _ends(stored[count:]) != _ends(edges):
        raise unknown_way(f"the edges of {node} no longer lead where they did, even with no edit")
    declared = getattr(graph.builder.nodes.get(node), "ends", None) or ()
    routers = graph.builder.branches.get(node, {}).values()
    for end in _ends(stored[:count]):
        if end not in declared and any(router.ends is None or end in router.ends.values() for router in routers):
            raise unknown_way(f"either {node} or its router chose {end}, and their declared destinations do not tell")
    return stored[:count]


def _ends(ways: Sequence[tuple[str, Any]]) -> list[str]:
    return [value.node if channel == SENDS else channel.rpartition(":")[2] for channel, value in ways]
