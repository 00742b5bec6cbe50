"""What passes between the desk and an application that resumes its own threads."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field

from pausedesk.models.data import storable

FeedStatus = Literal["recorded", "taken", "applied", "stale", "failed"]
_PRINTABLE = r"^[^\x00-\x1f]*$"
Name = Annotated[str, Field(min_length=1, max_length=255, pattern=_PRINTABLE)]
MOST_QUESTIONS = 1000
Version = str | int | float


@dataclass(frozen=True, kw_only=True)
class Take:
    """One decision, given to one caller."""

    key: str | None
    """A hash of the caller's name and idempotency key, with which it can ask again."""
    receipt: str
    taken_at: datetime
    reported: bool
    """Whether the application has reported the thread since."""
    ended_at: datetime | None
    error: str | None
    evidence: dict[str, Any] | None
    """These came with the application's outcome."""
    returns: int
    """How often the decision has come back from a taker whose run did not start."""


@dataclass(frozen=True, kw_only=True)
class Handed:
    """What the caller of a take gets."""

    receipt: str
    thread_id: str
    interrupt_id: Annotated[str | None, Field(description="Null for a breakpoint or a retry: run on with no input.")]
    answer: Any
    decided_by: list[str]
    reason: str
    keys: Annotated[
        dict[str, Any], Field(description="The application's own keys in the config of the run that paused.")
    ]
    order: Annotated[dict[str, Any], Field(description="For the guard: each pause, and what was seen and decided.")]


class Fault(BaseModel, extra="forbid"):
    cause: Literal[
        "error", "question_changed", "question_skipped", "wrong_graph", "answer_not_taken", "moved_on", "read_only"
    ]
    error: Annotated[str, Field(min_length=1, max_length=2000), AfterValidator(storable)]


class Evidence(BaseModel, extra="forbid"):
    """What the guard saw of the run. Its lists and keys are interrupt ids."""

    began: bool = Field(description="The graph was let run.")
    started: list[Name] = Field([], max_length=MOST_QUESTIONS, description="The questions whose node began to run.")
    taken: list[Name] = Field([], max_length=MOST_QUESTIONS, description="Those whose node took the answer.")
    failures: dict[Name, Fault] = Field({}, max_length=MOST_QUESTIONS)
    failure: Fault | None = Field(None, description="What ended the run.")


class Content(BaseModel, extra="allow"):
    """LangGraph's own checkpoint, as plain JSON."""

    v: int = 4
    channel_values: dict[str, Any]
    channel_versions: dict[str, Version]
    versions_seen: dict[str, dict[str, Version]]


class Reported(BaseModel, extra="forbid"):
    """One checkpoint, with all that its tasks have written so far."""

    ns: str = Field("", max_length=2000, pattern=_PRINTABLE)
    id: Name
    parent_id: Name | None = None
    checkpoint: Content | None = Field(None, description="Left out if the desk has it, and only the writes are new.")
    metadata: dict[str, Any] = {}
    writes: list[tuple[Name, str, Any]] = Field([], description="Each is a task's id, a channel and a value.")


class Report(BaseModel, extra="forbid"):
    thread_id: Name
    after: str | None = Field(None, description="The `position` that the desk gave before the saver was read.")
    checkpoints: list[Reported] = Field([], description="Oldest first. With none, it only asks for the position.")
    base: Reported | None = Field(
        None,
        description="Shows that this is the desk's thread: the parent graph's checkpoint that the position names in "
        "`heads` or, if the saver lacks that, its oldest. It needs no values or writes, and is not stored.",
    )
    forget: bool = Field(False, description="First deletes the desk's rows of the thread, with any open question.")
    deleted: bool = Field(
        False,
        description="Says that the application has deleted the thread, which then leaves the desk. It needs `after`.",
    )
    breakpoint: bool = Field(False, description="Says that the thread stands at a static breakpoint.")


class Position(BaseModel):
    """How much of a thread the desk has."""

    position: str
    since: str = Field(description="It needs no checkpoint whose id sorts before this.")
    known: dict[str, str] = Field(description="Those that it has from there on, each with a hash of its writes.")
    heads: dict[str, str] = Field(description="By namespace, the latest of those.")
