"""What people say to pauses, and the work that follows from it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field

from pausedesk.models.data import ERASED
from pausedesk.models.runs import Cause
from pausedesk.models.threads import Pause

Action = Literal["approve", "reject", "value", "continue", "ask_again"]
Verdict = Literal["approve", "reject", "answer", "continue", "refuse", "ask_again"]
DecisionStatus = Literal["recorded", "applied", "stale", "failed"]

PAST_TENSE: dict[Verdict, str] = {
    "approve": "approved",
    "reject": "rejected",
    "answer": "answered",
    "continue": "continued",
    "refuse": "refused",
    "ask_again": "reopened",
}
DEADLINE = "deadline"
"""Who votes when a deadline rejects."""
BY_RULE = "rule: "
"""With a rule's name after it, who votes when that rule approves or rejects."""
SAYS_NO: tuple[Verdict, ...] = ("reject", "refuse")
"""One such vote ends a request, however many approvers it needs."""
RUNS_NOTHING: tuple[Verdict, ...] = ("refuse", "ask_again")


@dataclass(frozen=True, kw_only=True)
class Reply:
    """What a person asks for, before it is put in the question's own format."""

    action: str
    """An `Action`, or that of an offer on the question's card."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """The values of that offer's fields."""
    reason: str = ""
    amount: str | None = None
    """In major units, to approve less than was asked for."""
    value: Any = None
    force: bool = False
    """Decide although the application may still be running the thread."""
    agrees: bool = False
    """Be refused, rather than void a vote for another answer."""
    seen: Collection[str] | None = None
    """Whose votes a page showed. The reply then voids no other, and never raises an amount that they lowered."""
    may_decide: bool = True
    """If not, be refused rather than cast the vote that makes the decision."""
    key: str | None = None
    """An idempotency key. The same person's repeat of this reply on the same pause gives the first result."""
    channel: str = ""
    """Where it was given, if that was outside the desk."""

    @property
    def is_plain(self) -> bool:
        """Whether it means the same for every format, with no look at a card."""
        return self.action in get_args(Action) and not self.fields


class Edits(list[dict[str, Any]]):
    """The `name` of each tool call that was edited, with its arguments `before` and `after`."""


class Requirement(BaseModel, frozen=True):
    """What the policy asks of one pause. Each decision keeps a copy."""

    sources: tuple[str, ...] = ()
    """The tier and the rules that apply."""
    approvers: int = 1
    roles: tuple[str, ...] = ()
    """Each voter needs all of these."""
    barred: tuple[str, ...] = ()
    """The requesters, who never approve."""
    deadline: timedelta | None = None
    on_deadline: Literal["escalate", "reject"] = "escalate"
    escalate_to: str | None = None
    policy_digest: str = ""
    automatic: tuple[str, ...] = ()
    """The rules that approve it."""
    sampled: bool = False
    """It goes to people all the same, as a check on those rules."""
    rejection: str | None = Field(default=None, exclude_if=lambda given: given is None)
    """Set if the one rule in `sources` rejects it: the reason."""

    @property
    def reviews(self) -> int:
        """How many people must approve."""
        return 0 if self.rejection or (self.automatic and not self.sampled) else self.approvers

    @property
    def tier(self) -> str:
        return self.sources[0] if self.sources else "default"

    def due_at(self, pause: Pause) -> datetime | None:
        return min(
            filter(None, (pause.since + self.deadline if self.deadline else None, pause.expires_at)), default=None
        )

    def admits(self, roles: Collection[str], waited: timedelta) -> bool:
        """Whether someone with these roles may vote, once the pause has waited this long."""
        return set(self.roles).issubset(roles) or self.escalated_to(waited) in roles

    def escalated_to(self, waited: timedelta) -> str | None:
        """The role that may also decide, from any team and over any claim, once the pause has waited this long."""
        return self.escalate_to if self.deadline is not None and waited > self.deadline else None


@dataclass(frozen=True, kw_only=True)
class Vote:
    voter: str
    verdict: Verdict
    answer: Any
    reason: str
    at: datetime
    roles: list[str]
    """What the voter held when they voted."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    """What the votes on one pause add up to."""

    id: int
    source: str
    pause_id: str
    thread_id: str
    graph: str | None
    owner: str | None
    team: str | None
    title: str
    path: list[str]
    verdict: Verdict
    answer: Any
    """Exactly what the graph is resumed with."""
    reason: str
    decided_by: list[str]
    amount: int | None
    currency: str | None
    tier: str
    policy: dict[str, Any]
    asked_at: datetime
    decided_at: datetime
    status: DecisionStatus
    attempts: int
    detail: str | None
    """Why it is waiting, stale or failed; for an applied decision, the error that the run ended in."""
    finished_at: datetime | None
    cause: Cause | None = None
    may_have_acted: bool = False
    """It failed, but only after a node had begun to act on it or in spite of it."""
    forced: bool = False
    place: dict[str, Any] = field(default_factory=dict)
    """Where the answer belongs: see `Pause.place`. Empty if that is not known."""
    for_application: bool = False
    """It was made under the hand-off, so the application carries it out, and the desk never does."""
    taken_by: str | None = None
    edits: list[dict[str, Any]] | None = None
    """`Edits`, masked before they were stored."""
    escalated_to: str | None = None
    """Set if the pause was overdue, so that this role goes on seeing what it could decide."""

    @property
    def is_erased(self) -> bool:
        return self.title == ERASED and not self.place

    @property
    def edited(self) -> bool:
        return bool(self.edits)

    @property
    def verb(self) -> str:
        return f"{'edited and ' * self.edited}{PAST_TENSE[self.verdict]}"

    @property
    def is_out(self) -> bool:
        """The application has taken it, and it has not ended."""
        return self.status == "recorded" and self.taken_by is not None

    @property
    def progress(self) -> str:
        """Where it is, while it is still recorded."""
        if self.detail or self.attempts:
            return self.detail or (f"Taken by {self.taken_by}." if self.taken_by else "Applying it now.")
        if self.for_application and self.verdict not in RUNS_NOTHING:
            return "Recorded, and waiting for the application to take it."
        return "Recorded, and waiting for a worker to apply it."

    @property
    def stands(self) -> bool:
        """Whether it keeps other votes off a pause that the checkpoint store still shows."""
        return self.status == "recorded" or (self.status == "applied" and self.verdict == "refuse")

    @property
    def summary(self) -> str:
        return f"{self.verb} by {' and '.join(self.decided_by)}"

    @property
    def ending(self) -> str:
        """What to say after the summary, of a decision that did not end well."""
        if self.status == "applied" and self.cause == "unconfirmed":
            return "and the node went on, though the store cannot confirm with which answer"
        if self.for_application and self.may_have_acted:
            return "but not known to be applied"
        if self.may_have_acted:
            return "but the run failed, and may have acted first"
        return "and then the run failed" if self.status == "applied" else "but not applied"


@dataclass(frozen=True, kw_only=True)
class Tally:
    """Where a pause stands after a vote."""

    votes: int
    needed: int
    decision: Decision | None
    voided: tuple[str, ...] = ()
    """Who had voted for another answer, and must vote again."""
    warnings: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        voided = f" It differs from the vote of {' and '.join(self.voided)}, which is now void." if self.voided else ""
        return f"Vote {self.votes} of {self.needed} is counted.{voided}"


@dataclass(frozen=True, kw_only=True)
class Launch:
    """A request to start a thread, or to give a finished one new input."""

    id: int
    fingerprint: str
    """Of what was asked for, to tell a repeated request from a reused key."""
    thread_id: str
    graph: str
    input: Any
    owner: str
    team: str | None
    status: Literal["recorded", "applied", "failed"]
    attempts: int
    base: str | None
    """The thread's head before the first attempt. Another head means that the input was taken."""
    progress: list[dict[str, str]] | None
    """The `namespace` and `node` of each step so far, if someone asked to watch."""
    detail: str | None
    created_at: datetime
    finished_at: datetime | None
    origin: dict[str, Any] | None = None
    """For a re-run, the `thread_id` and `checkpoint_id` that it copies. Its `input` is then the state's edit."""


@dataclass(frozen=True, kw_only=True)
class AuditEntry:
    seq: int
    at: datetime
    actor: str
    action: str
    store: str
    thread_id: str | None
    pause_id: str | None
    owner: str | None
    team: str | None
    detail: dict[str, Any]
    hash: str
    summary: str = ""
    """The entry in words. It is not stored, but added when the entry is shown."""
    masked: bool = False
    """Whether the mask hides anything in it, as it is shown."""
    source: str | None = None
    """The desk's name for its store now. It is not stored either."""
    erased: bool = False
    """If so, it has no owner, and its detail is what is kept of that."""
