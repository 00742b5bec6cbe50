"""Threads and the places where they stand."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, Protocol, TypeVar

from pausedesk.models.data import digest, now
from pausedesk.models.presentation import Presentation

T = TypeVar("T")
ThreadStatus = Literal["waiting", "stopped", "running", "failed", "refused", "given up", "done"]
PauseStatus = Literal["waiting", "stopped", "failed"]
PauseKind = Literal["question", "breakpoint", "stuck", "error", "unreadable"]

STATUS_OF: dict[PauseKind, PauseStatus] = {
    "question": "waiting",
    "breakpoint": "stopped",
    "stuck": "stopped",
    "error": "failed",
    "unreadable": "failed",
}

# Keys that Pausedesk adds to the checkpoint metadata of threads that it launches.
GRAPH_KEY = "pausedesk_graph"
OWNER_KEY = "pausedesk_owner"
TEAM_KEY = "pausedesk_team"
RERUN_KEY = "pausedesk_rerun_of"
BEGUN_ELSEWHERE_KEY = "pausedesk_begun_elsewhere"
DEFAULT_SOURCE = "default"
"""The source that the top-level settings describe."""
UNKNOWN_TEAM = "(unknown)"
"""The team of a thread that may have had one, on a desk with teams. Like any team's, its threads are not everyone's."""
# In a namespace, the number of a task's later call of a subgraph.
_CALL = re.compile(r"\|\d+(?=\||$)")


@dataclass(frozen=True, kw_only=True, slots=True)
class Level:
    """One graph on the way from the parent down to a pause, as its head checkpoint describes it."""

    checkpoint_ns: str
    checkpoint_id: str
    node: str
    task_id: str
    step: int | None = None
    """Set where the task id is stored and derives from the node's triggers, so that a graph can be held to it."""
    call: bool = False
    """An `@task` or an error handler, which is no node of the graph."""
    values: dict[str, Any]
    """The state, decoded but not yet made plain."""
    channels: frozenset[str]
    """Every channel that the graph has written so far."""
    started: bool
    """The graph has taken its edges from START."""
    begun: bool
    """The task has left rows, so no breakpoint holds it."""
    just_ran: frozenset[str] = frozenset()
    deltas: tuple[str, ...] = ()
    """State keys whose value only the graph's reducer can rebuild."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Pause:
    """One place where a thread stands."""

    id: str
    thread_id: str
    kind: PauseKind
    checkpoint_ns: str
    checkpoint_id: str
    path: tuple[str, ...]
    since: datetime
    interrupt_id: str | None = None
    value: Any = None
    response_schema: dict[str, Any] | None = None
    state: Any = None
    """What the node was given, or None where the rows cannot tell."""
    given_graph_state: bool = False
    """As opposed to the argument of a `Send` or of an entrypoint."""
    levels: tuple[Level, ...] = ()
    task_id: str = ""
    error: str | None = None
    answered: bool = False
    """The node has taken an answer, which LangGraph hands to it again whenever it runs."""
    guarded: bool | None = None
    """Whether a static breakpoint holds the node; None where no loaded graph can tell."""
    obstacle: str | None = None
    """Why the desk cannot act on this pause."""
    answers: int = 0
    """How many answers the node has taken before."""
    doubted: int | None = None
    """Set on a failure that stands for a decision whose effect is in doubt, and which the rows do not show: its id."""
    presentation: Presentation | None = None
    expires_at: datetime | None = None
    """When its source withdraws it, if nobody has decided."""

    @classmethod
    def asking(cls, value: Any, path: tuple[str, ...] = ()) -> "Pause":
        """A question that stands in no thread."""
        place: dict[str, Any] = dict.fromkeys(("id", "thread_id", "checkpoint_ns", "checkpoint_id"), "")
        return cls(**place, kind="question", path=path, since=now(), value=value)

    @property
    def status(self) -> PauseStatus:
        return STATUS_OF[self.kind]

    @property
    def place(self) -> dict[str, Any]:
        """All that is needed to find, in the rows, the answer that this question was given."""
        return {
            key: getattr(self, key) for key in ("checkpoint_ns", "checkpoint_id", "task_id", "interrupt_id", "answers")
        }

    @property
    def is_notice(self) -> bool:
        """It only tells that the thread went on without its decision. Nothing is left to run."""
        return self.doubted is not None and not self.task_id

    @property
    def without_state(self) -> "Pause":
        """For lists and records, which have no need of it. Masking a long conversation takes time."""
        return replace(self, state=None)

    @property
    def is_plain_failure(self) -> bool:
        """A failure that no breakpoint can lie behind, so retrying it approves nothing new."""
        return self.kind == "error" and self.guarded is False


class Shows(Protocol):
    """What a `Mask`, in the layer above, does for a thread."""

    keys: frozenset[str]

    def __call__(self, value: T, *, beside: Any = None) -> T: ...

    def knowing(self, *values: Any) -> "Shows": ...


@dataclass(kw_only=True, slots=True)
class Thread:
    """A thread as the checkpoint store shows it now."""

    id: str
    status: ThreadStatus = "done"
    pauses: list[Pause] = field(default_factory=list)
    head: str
    """The id of the parent graph's latest checkpoint."""
    first: str
    metadata: dict[str, Any] = field(default_factory=dict)
    keys: dict[str, Any] = field(default_factory=dict)
    """The metadata of the latest checkpoint alone, which holds the config keys of the run that paused."""
    values: dict[str, Any] = field(default_factory=dict)
    """The parent's state, decoded but not yet made plain."""
    channels: frozenset[str] = frozenset()
    source: str = DEFAULT_SOURCE
    salt: str = ""
    """Its source's, which sets its pauses' ids apart from those in a copy of the store."""
    graph: str | None = None
    owner: str | None = None
    team: str | None = None
    lacks: frozenset[str] = frozenset()
    """The causes for which its next run would be stopped if it came to use something that no setting gives."""
    same_question: bool = True
    """Whether an answer is held back from a node that asks something else when it runs again."""
    busy: bool = False
    """The desk has begun a run on this thread and not finished it."""
    resuming: bool = False
    """Another program has sent an answer, and no node has finished with it yet."""
    running_until: datetime | None = None
    """Until then, a node that has left no row may still be running in the application."""
    runs_as_a_whole: bool = False
    """No part of it can be held back: any resume also passes its other breakpoints and retries its failures."""
    refusals: dict[str, list[str]] = field(default_factory=dict)
    """The pauses that people have closed for good, by id, with who did."""
    lacks_start: bool = False
    """The keys that its first run had are gone, as after pruning, or cannot be read."""
    neglected: dict[str, str] = field(default_factory=dict)
    """The pauses whose decision nobody has taken up for `stuck_after`, by id, each with that in a sentence."""
    is_erased: bool = False
    """Its source still has it, and the reader has left out its state, its pauses and its owner."""
    shown: Shows = field(init=False, repr=False, compare=False)
    """Gives any value, pause or record of this thread as people may see it.

    The reader sets it. It has no default, so a thread that came by another way raises, and shows nothing.
    """
    bookmark: str | None = None
    """With a mask, where its hidden values are: see `threads/secrets.py`."""
    fingerprints: frozenset[tuple[Any, ...]] = frozenset()
    """Of those values."""
    read_at: datetime = field(default_factory=now)

    @property
    def is_finished(self) -> bool:
        return self.status in ("done", "refused", "given up")

    def salted(self, pauses: list[Pause]) -> list[Pause]:
        """Pauses as a back end has found them, with the ids that they have on the desk."""
        return [replace(pause, id=digest([self.salt, pause.id])) for pause in pauses] if self.salt else pauses

    def pause(self, pause_id: str) -> Pause | None:
        return next((pause for pause in self.pauses if pause.id == pause_id), None)


def run_together(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two `Pause.place`s are of one task, or of one task's different calls of a subgraph."""
    first, second = (place.get("checkpoint_ns", "") for place in (one, other))
    is_other_call = first != second and _CALL.sub("", first) == _CALL.sub("", second)
    return is_other_call or one.get("task_id") == other.get("task_id")


def is_begun_by_desk(keys: Mapping[str, Any]) -> bool:
    """Whether the run with these config keys had nothing from an application. A re-run takes after its original."""
    return GRAPH_KEY in keys and not keys.get(BEGUN_ELSEWHERE_KEY)
