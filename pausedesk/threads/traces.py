"""What a thread's rows say of a pause that may since have gone."""

from dataclasses import dataclass, field
from typing import Any

from pausedesk.models.data import plain
from pausedesk.store.checkpoints.tasks import RESUME, Task
from pausedesk.threads.backend import CheckpointLog


@dataclass(frozen=True)
class Trace:
    answers: list[Any] = field(default_factory=list)
    """The answer that its task took, if the rows hold one."""
    finished: bool = False
    """Its task has run to its end."""
    caller_finished: bool = False
    """A task that was waiting for it has. A task that leaves its graph with `Command.PARENT` saves nothing itself."""


def trace_at(log: CheckpointLog, place: dict[str, Any]) -> Trace:
    """`place` is a `Pause.place`."""
    if not (rows := log.saved([(place["checkpoint_ns"], place["checkpoint_id"])])):
        return Trace()
    row, above = rows[0], log.saved(list((rows[0].metadata.get("parents") or {}).items()))
    tasks = log.tasks([row, *above], ())

    def ended_with_the_question(task: Task) -> bool:
        holds_it = any(question["id"] == place["interrupt_id"] for question in task.questions)
        return task.finished and (holds_it or place["interrupt_id"] is None)

    # Where no task paths are stored, an `@task` and the entrypoint that holds a copy of its question look alike.
    askers = [place["task_id"], *(task.id for task in tasks[row.id] if not task.path and ended_with_the_question(task))]
    given = {task_id: value for task_id, _, channel, value in row.writes if channel == RESUME}
    # The id of a task that had left no row was worked out, and another LangGraph can work it out otherwise.
    own = [task for task in tasks[row.id] if task.id == place["task_id"]]
    return Trace(
        answers=[plain(answer) for task_id in askers for answer in given.get(task_id, [])[place["answers"] :]][:1],
        finished=any(task.finished for task in own or (() if place["interrupt_id"] else tasks[row.id])),
        caller_finished=any(ended_with_the_question(task) for parent in above for task in tasks[parent.id]),
    )
