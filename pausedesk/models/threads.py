"""Threads and the places where they stand."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

ThreadStatus = Literal["waiting", "stopped", "running", "failed", "done"]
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


@dataclass(frozen=True, kw_only=True, slots=True)
class Level:
    """One graph on the way from the parent down to a pause, as its head checkpoint describes it."""

    checkpoint_ns: str
    checkpoint_id: str
    node: str
    task_id: str
    state: dict[str, Any]
    channels: frozenset[str]
    """Every channel that the graph has written so far."""
    ran: frozenset[str]
    just_ran: frozenset[str]
    deltas: tuple[str, ...]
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
    levels: tuple[Level, ...] = ()
    task_id: str = ""
    error: str | None = None
    answered: bool = False
    """The node failed after it took an answer, which LangGraph will hand to it again."""
    guarded: bool | None = None
    """Whether a static breakpoint holds the node; None where no loaded graph can tell."""
    obstacle: str | None = None
    """Why the desk cannot act on this pause."""

    @property
    def status(self) -> PauseStatus:
        return STATUS_OF[self.kind]


@dataclass(kw_only=True, slots=True)
class Thread:
    """A thread as the checkpoint store shows it now."""

    id: str
    status: ThreadStatus
    pauses: list[Pause]
    head: str
    """The id of the parent graph's latest checkpoint."""
    first: str
    metadata: dict[str, Any]
    values: dict[str, Any]
    """The parent's channel values, decoded but not yet made plain."""
    channels: frozenset[str]
    graph: str | None = None
    owner: str | None = None
    team: str | None = None

    def pause(self, pause_id: str) -> Pause | None:
        return next((pause for pause in self.pauses if pause.id == pause_id), None)
