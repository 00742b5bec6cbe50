"""A re-run beside its original: what each did from the checkpoint where they part, and how their states differ."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

from pausedesk.errors import NotFound
from pausedesk.history.inspection import StateChange, changes_between, values_of
from pausedesk.history.thread import ThreadHistory
from pausedesk.history.timeline import Step
from pausedesk.models.people import Person
from pausedesk.models.threads import Thread, ThreadStatus

MOST_STEPS = 100


@dataclass(frozen=True, kw_only=True)
class Side:
    thread_id: str
    status: ThreadStatus
    steps: list[Step]
    has_more: bool


@dataclass(frozen=True, kw_only=True)
class RerunComparison:
    checkpoint_id: str
    """The last that both threads have."""
    update: dict[str, Any]
    original: Side
    rerun: Side
    changes: list[StateChange]
    """From the original's latest state to the re-run's."""


def compare(history: ThreadHistory, who: Person, thread_id: str) -> RerunComparison:
    rerun = history.thread(who, thread_id)
    launch = next((launch for launch in history.tables.launches.of_thread(rerun.id) if launch.origin), None)
    if launch is None or launch.origin is None:
        raise NotFound(f"The thread {rerun.id!r} is no re-run")
    original, parting = history.thread(who, launch.origin["thread_id"]), launch.origin["checkpoint_id"]
    shown = rerun.shown.knowing(original.shown)

    def side(thread: Thread) -> Side:
        steps = list(islice(history.steps(who, thread.id, after=parting), MOST_STEPS + 1))
        return Side(
            thread_id=thread.id, status=thread.status, steps=steps[:MOST_STEPS], has_more=len(steps) > MOST_STEPS
        )

    def state(thread: Thread) -> dict[str, Any]:
        with history.reader.backend.checkpoints(thread.id) as log:
            head = log.find(thread.head)
        return values_of(history.states, thread, head) if head else {}

    return RerunComparison(
        checkpoint_id=parting,
        update=shown(launch.input),
        original=side(original),
        rerun=side(rerun),
        changes=changes_between(state(original), state(rerun), shown),
    )
