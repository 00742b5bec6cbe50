"""Asking the index for a page of pauses, and what it answers."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pausedesk.models.threads import PauseKind, PauseStatus

T = TypeVar("T")

Lane = Literal["waiting", "trouble", "decided"]
Sort = Literal["oldest", "newest", "amount", "risk", "due"]
RISK_LEVELS = (None, "low", "medium", "high")


@dataclass(frozen=True, kw_only=True)
class PauseQuery:
    lanes: tuple[Lane, ...] = ("waiting",)
    statuses: tuple[PauseStatus, ...] = ()
    search: str = ""
    graph: str | None = None
    currency: str | None = None
    risk: str | None = None
    claimed_by: str | None = None
    overdue: bool = False
    sort: Sort = "oldest"
    limit: int = 50
    offset: int = 0
    after: str | None = None
    """The `next` of the page before."""


@dataclass(frozen=True, kw_only=True)
class Page(Generic[T]):
    items: list[T]
    total: int
    next: str | None = None


@dataclass(frozen=True, kw_only=True)
class Headline:
    """What a list shows of a question."""

    title: str
    customer: str | None = None
    amount: int | None = None
    currency: str | None = None
    risk: str | None = None


@dataclass(slots=True)
class Listed:
    """A pause as the index lists it: masked, and with a huge value cut."""

    id: str
    thread_id: str
    kind: PauseKind
    status: PauseStatus
    checkpoint_ns: str
    checkpoint_id: str
    interrupt_id: str | None
    path: list[str]
    value: Any
    value_cut: bool
    graph: str | None
    title: str
    customer: str | None
    amount: int | None
    currency: str | None
    risk: str | None
    since: datetime
    due_at: datetime | None
    needed: int
    votes: int
    claimed_by: str | None

    def as_json(self) -> dict[str, Any]:
        """The keys that `pending --json` and the API promise."""
        return {
            "id": self.id,
            "thread_id": self.thread_id,
            "status": self.status,
            "checkpoint_ns": self.checkpoint_ns,
            "checkpoint_id": self.checkpoint_id,
            "interrupt_id": self.interrupt_id,
            "path": self.path,
            "value": self.value,
            "value_cut": self.value_cut,
            "kind": self.kind,
            "graph": self.graph,
            "since": self.since.isoformat(),
            "due_at": self.due_at and self.due_at.isoformat(),
            "votes": self.votes,
            "votes_needed": self.needed,
        }


@dataclass(frozen=True, kw_only=True)
class Claim:
    holder: str
    until: datetime
