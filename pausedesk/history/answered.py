"""Finds the first checkpoint after which a thread's state can hold a person's answer.

Nothing shows which later nodes rely on an answer, so a re-run from any later checkpoint could act on it again.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise

from pausedesk.graphs.subgraphs import Graph, family, subgraphs
from pausedesk.models.threads import RERUN_KEY
from pausedesk.store.checkpoints.log import Saved
from pausedesk.store.checkpoints.tasks import INTERRUPT, NULL_TASK, RESUME, Head, Task
from pausedesk.threads.backend import CheckpointLog


def last_unanswered(log: CheckpointLog, graph: Graph, row: Saved) -> Saved | None:
    """This checkpoint of the parent graph, or else the latest ancestor that no answer has reached, if one is stored."""
    rows, line = {each.id: each for each in log.saved(log.keys(within=[""]))}, [row]
    while (parent := line[-1].parent or "") in rows:
        line.append(rows.pop(parent))
    line.reverse()
    if _last_resume(log, line[0]) or (line[0].parent and line[0].metadata.get("source") == "update"):
        return None
    resumed = set(_resumed(log, line))
    breaks = [(one, two) for one, two in pairwise(line) if two.id in resumed or two.metadata.get("source") != "loop"]
    tasks = log.tasks([one for one, _ in breaks], ())
    return next((one for one, two in breaks if _may_be_answered(log, graph, one, tasks[one.id], two)), row)


def _last_resume(log: CheckpointLog, row: Saved) -> object:
    """LangGraph notes each resume, be it of a question, of a breakpoint or of a failure, and in whichever subgraph."""
    content = log.loaded([row])[0].content
    return content["versions_seen"].get(INTERRUPT) if content else row.id


def _resumed(log: CheckpointLog, line: list[Saved]) -> Iterator[str]:
    """The checkpoints that a resumed run saved first. A long thread's states are not all read."""
    at = 0

    def is_later(row: Saved) -> bool:
        return _last_resume(log, row) != _last_resume(log, line[at])

    while (at := bisect_left(line, True, at, key=is_later)) < len(line):
        yield line[at].id


def _may_be_answered(log: CheckpointLog, graph: Graph, row: Saved, tasks: list[Task], following: Saved) -> bool:
    """Whether a person may have had a say where the run broke off. Only what is known to be something else is not."""
    here, then = row.metadata.get("source"), following.metadata.get("source")
    if any(channel in (INTERRUPT, RESUME) or task_id == NULL_TASK for task_id, _, channel, _ in row.writes):
        return True
    if then != "loop":
        # A new turn and the desk's own copy are no answers. Another program's edit or replay can be one.
        return then != "input" and not (RERUN_KEY in following.metadata and "fork" in (here, then))
    is_retry = any(task.error is not None and not task.handled for task in tasks)
    return not (is_retry or here != "loop") or _may_hold(graph, log.loaded([row])[0], tasks)


def _may_hold(graph: Graph, row: Saved, tasks: list[Task]) -> bool:
    """Whether the step after this checkpoint has a breakpoint, in the parent graph or beneath it."""
    if row.content is None:
        return True
    before, after = graph.interrupt_before_nodes, graph.interrupt_after_nodes
    ran, running = Head("", row.id, row.content, row.metadata, []).just_ran(), {task.name for task in tasks}
    inner = [each for node in graph.nodes if node in running for sub in subgraphs(graph, node) for each in family(sub)]
    return (
        "*" in (before, after)
        or not (running.isdisjoint(before) and ran.isdisjoint(after))
        or any(each.interrupt_before_nodes or each.interrupt_after_nodes for each in inner)
    )
