"""What the desk tells an application."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from pausedesk_client._calls import DeskError

if TYPE_CHECKING:
    from pausedesk_client._resuming import Resuming

# Whoever has read no more of a decision than this does not know what was decided.
_ADDRESS = {"id", "thread_id", "pause_id", "graph", "interrupt_id", "keys", "config", "receipt", "guard"}


@dataclass(frozen=True, kw_only=True)
class Decision:
    """What the reviewers decided. Only this caller has it."""

    id: int
    thread_id: str
    pause_id: str
    graph: str | None
    """None if the desk does not know the thread's graph."""
    interrupt_id: str | None
    """None if there is no question: a breakpoint is to be passed, or a failed node tried again."""
    verdict: str
    decided_by: list[str]
    reason: str = field(repr=False)
    answer: Any = field(repr=False)
    keys: dict[str, Any] = field(repr=False)
    """The texts, numbers and booleans in the config of the run that paused. LangGraph stores no others."""
    receipt: str = field(repr=False)
    guard: "Resuming | None" = field(default=None, repr=False, compare=False)

    @property
    def command(self) -> Any:
        """The input that resumes the thread, for `invoke` or `stream`. It uses the application's own LangGraph."""
        if self.guard is None:
            raise DeskError("unguarded", "LangGraph is not installed")
        return self.guard.command()

    @property
    def config(self) -> Any:
        """For the run that resumes the thread: its stored keys, and metadata by which a trace names this decision."""
        named = {"pausedesk_decision": self.id, "pausedesk_pause": self.pause_id}
        return {"configurable": {**self.keys, "thread_id": self.thread_id}, "metadata": self.keys | named}

    if not TYPE_CHECKING:

        def __getattribute__(self, name):
            if name not in _ADDRESS and name != "__class__":
                object.__setattr__(self, "is_read", True)
            return object.__getattribute__(self, name)


def is_unread(decision: Decision) -> bool:
    """If so, its holder cannot have acted on it. With no question, being given it at all says what was decided."""
    return decision.interrupt_id is not None and "is_read" not in object.__getattribute__(decision, "__dict__")


@dataclass(frozen=True, kw_only=True)
class Status:
    """Where a thread's request stands. Of several, it is the one that is furthest from being applied."""

    state: Literal["trouble", "waiting", "decided", "applied", "stale", "none"]
    thread_id: str
    thread_status: str
    pause_id: str | None
    votes: int
    votes_needed: int
    verdict: str | None
    decided_by: list[str]
    reason: str
    detail: str | None
    """What is wrong, or what a decision waits for."""
