"""The schemas of the OpenAPI document. For speed, routes return plain JSON, and tests check it against these."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from pausedesk.connections.feed import Item
from pausedesk.formats.cards import Part
from pausedesk.formats.forms import Kind
from pausedesk.models.decisions import DecisionStatus, Verdict
from pausedesk.models.inbox import FreshPause, ListedPause
from pausedesk.models.runs import Attempt, Cause
from pausedesk.models.threads import ThreadStatus

SourceName = Annotated[
    str | None, Field(min_length=1, description="Needed where the token, and the request itself, leave a doubt.")
]


class Problem(BaseModel):
    code: str
    message: str


class Error(BaseModel):
    error: Problem


class Pauses(BaseModel):
    items: list[ListedPause]
    total: int
    next: str | None


class ActionField(BaseModel):
    name: str
    label: str
    kind: Annotated[Kind, Field(description="An `amount` is text, in major units. A `group` is an object of `fields`.")]
    required: bool
    description: str = ""
    initial: Any = None
    choices: list[Any] = []
    fields: list["ActionField"] = []


class Action(BaseModel):
    action: str
    label: str
    verdict: Verdict
    fields: list[ActionField]


class Deciders(BaseModel):
    text: str
    roles: list[str] = Field(description="A voter needs all of these. With none, any role that may decide will do.")
    team: str | None
    barred: list[str]


class Voted(BaseModel):
    voter: str
    verdict: Verdict
    answer: Any
    reason: str
    at: datetime


@dataclass
class Pause(FreshPause):
    """One open pause, with its node's state and its card."""

    may_be_running: Annotated[str | None, Field(description="Why a vote needs `force`.")]
    title: str
    amount: Annotated[int | None, Field(description="What the votes so far approve, in minor units.")]
    currency: str | None
    risk: str | None
    parts: Annotated[list[Part], Field(description="What to show under the title.")]
    actions: Annotated[list[Action], Field(description="Those that the caller may take.")]
    who_may_decide: Deciders
    claimed_by: str | None
    voted: list[Voted]


class Decision(BaseModel):
    id: int
    source: str
    graph: str | None
    pause_id: str
    thread_id: str
    verdict: Verdict
    edited: bool = Field(description="The answer changes the arguments of a tool call.")
    answer: Any
    reason: str
    decided_by: list[str]
    status: DecisionStatus
    cause: Cause | None
    may_have_acted: bool
    taken_by: str | None = Field(description="Under the hand-off, who took it.")
    detail: str | None
    decided_at: datetime
    finished_at: datetime | None


class DecisionOutcome(Decision):
    attempts: list[Attempt]


class Feed(BaseModel):
    items: list[Item]
    next: str
    reports: bool = Field(description="The desk sees the threads only as they are reported.")


class Tally(BaseModel):
    votes: int
    votes_needed: int
    voided: list[str] = Field(description="Who had voted for another answer, and must vote again.")
    warnings: list[str]
    decision: Decision | None


class Launch(BaseModel):
    id: int
    source: str
    thread_id: str
    graph: str
    owner: str
    team: str | None
    status: Literal["recorded", "applied", "failed"]
    detail: str | None
    created_at: datetime
    finished_at: datetime | None


class LaunchOutcome(Launch):
    thread_status: ThreadStatus | None = Field(description="Where the thread stands now, once the launch has run.")
    pause_ids: list[str]


class Checkpoint(BaseModel):
    checkpoint_ns: str
    checkpoint_id: str
    parent_checkpoint_id: str | None
    step: int | None
    created_at: datetime
    state: Any
    unreadable: str | None = Field(description="Why there is no state.")


class History(BaseModel):
    items: list[Checkpoint]
    next: str | None


class Change(BaseModel):
    path: str
    change: Literal["added", "removed", "changed"]
    before: Any
    after: Any


class Comparison(BaseModel):
    original: str
    checkpoint_id: str = Field(description="The last that both threads have.")
    changes: list[Change]


def shown(document: type[BaseModel], record: object, **more: Any) -> dict[str, Any]:
    """The record's attributes that the document names, and these."""
    return {name: more[name] if name in more else getattr(record, name) for name in document.model_fields}
