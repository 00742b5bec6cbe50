"""Asking the index for a page of pauses, and what it answers."""

from dataclasses import dataclass, fields
from datetime import datetime
from operator import attrgetter
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import Field

from pausedesk.models.threads import Pause, PauseKind, PauseStatus

T = TypeVar("T")

Lane = Literal["waiting", "trouble", "decided"]
Sort = Literal["oldest", "newest", "amount", "risk", "due"]
RISK_LEVELS = (None, "low", "medium", "high")


@dataclass(frozen=True, kw_only=True)
class PauseQuery:
    source: str | None = None
    lanes: tuple[Lane, ...] = ("waiting",)
    statuses: tuple[PauseStatus, ...] = ()
    search: str = ""
    thread_id: str | None = None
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
    has_more: bool = False
    """Counting stopped at `total`."""


def last_page(total: int, size: int) -> int:
    """The number of the page that the last of so many items is on. Even an empty list has a page 1."""
    return max(1, -(-total // size))


class Rank(NamedTuple):
    """Where a request stands in a list, or would stand if it were still there."""

    position: int
    """See `Listed.position`. Among decisions it is the id."""
    before: int
    """How many of the list come before it."""


@dataclass(frozen=True, kw_only=True)
class Headline:
    """What a list shows of a question."""

    title: str
    customer: str | None = None
    amount: int | None = None
    currency: str | None = None
    risk: str | None = None
    lowered_from: int | None = None
    """What was asked for, if a vote has lowered the amount."""


@dataclass(slots=True)
class ListedPause:
    """A pause's JSON, in the API and in `pending --json`."""

    source: str
    id: str
    thread_id: str
    status: PauseStatus
    checkpoint_ns: str
    checkpoint_id: str
    interrupt_id: str | None
    path: list[str]
    value: Any
    value_cut: Annotated[bool, Field(description="The value is too long for a list, so only its start is given.")]
    kind: PauseKind
    graph: str | None
    since: datetime
    due_at: datetime | None
    votes: int
    votes_needed: int

    def as_json(self) -> dict[str, Any]:
        return dict(zip(ListedPause.__slots__, _json_values(self), strict=True))


_json_values = attrgetter(*ListedPause.__slots__)


@dataclass
class FreshPause(ListedPause):
    """A pause's JSON, with the keys that need a fresh reading of its thread."""

    state: Annotated[Any, Field(description="The waiting node's own state.")]
    response_schema: dict[str, Any] | None
    error: str | None
    read_only: Annotated[str | None, Field(description="Why the desk cannot act on this pause.")]


def fresh_json(pause: Pause, **more: Any) -> dict[str, Any]:
    """The keys of `FreshPause`. `more` gives those that only the desk's own records know."""
    more |= {"value_cut": False, "read_only": pause.obstacle}
    return {
        key.name: (getattr(pause, key.name) if hasattr(pause, key.name) else more[key.name])
        for key in fields(FreshPause)
    }


@dataclass(slots=True)
class Listed(ListedPause):
    """A pause as the index lists it: masked, and with a huge value cut."""

    title: str
    customer: str | None
    amount: int | None
    currency: str | None
    risk: str | None
    owner: str | None
    claimed_by: str | None
    position: int
    """What the query sorts by. The id settles ties."""

    @property
    def lowered_from(self) -> int | None:
        """What was asked for, if a vote has lowered the amount."""
        asked = self.value.get("amount") if self.amount and isinstance(self.value, dict) else None
        return asked if asked != self.amount else None


@dataclass(frozen=True, kw_only=True)
class Claim:
    holder: str
    until: datetime


@dataclass(frozen=True, kw_only=True)
class Comment:
    thread_id: str
    owner: str | None
    team: str | None
    author: str
    text: str
    at: datetime
