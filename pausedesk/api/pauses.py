"""Listing, reading and deciding pauses."""

from typing import Annotated, Literal, Self

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import BaseModel, Field, JsonValue, model_validator

from pausedesk.api import documents
from pausedesk.api.answers import answer
from pausedesk.api.callers import admitted
from pausedesk.desk.status import Status
from pausedesk.models.decisions import Reply
from pausedesk.models.inbox import Lane, PauseQuery, Sort
from pausedesk.models.people import same_name
from pausedesk.models.threads import PauseStatus

MAX_PAGE = 500

router = APIRouter()


class Filters(BaseModel, extra="forbid"):
    status: list[PauseStatus] = Field(["waiting"], max_length=3, description="Repeat it to ask for several.")
    source: str | None = Field(None, min_length=1)
    search: str = Field("", max_length=200, description="Words that must all occur.")
    thread_id: str | None = Field(None, min_length=1)
    graph: str | None = None
    currency: str | None = None
    risk: Literal["low", "medium", "high"] | None = None
    claimed_by: str | None = Field(None, pattern=r"^[^\x00]*$")
    overdue: bool = False
    sort: Sort = "oldest"
    limit: int = Field(50, ge=1, le=MAX_PAGE)
    after: str | None = Field(None, max_length=200, description="The `next` of the page before.")


class Vote(BaseModel, extra="forbid", allow_inf_nan=False):
    action: str = Field(
        max_length=100, description="One of the pause's `actions`, or approve, reject, value, continue or ask_again."
    )
    fields: dict[str, JsonValue] = Field({}, description="By name, the values of that action's fields.")
    reason: str = ""
    amount: str | None = Field(None, description="With `approve`: less than was asked for, in major units.")
    value: JsonValue = Field(None, description="With `value`: the answer.")
    force: bool = Field(False, description="Decide although the application may still be running the thread.")

    @model_validator(mode="after")
    def _check_action(self) -> Self:
        if (self.action == "value") != ("value" in self.model_fields_set):
            raise ValueError('a value and the action "value" go together')
        if self.amount is not None and self.action not in ("approve", "less"):
            raise ValueError('an amount goes with the action "approve"')
        return self


@router.get("/pauses", response_model=documents.Pauses)
def list_pauses(request: Request, filters: Annotated[Filters, Query()]) -> Response:
    """The pauses that have no decision, from the index."""
    desk, who = admitted(request)
    # Pauses with the status "waiting" are all in the lane of that name. Asking for that lane alone lets the database
    # read one of its indexes in order, with no sort.
    lanes: tuple[Lane, ...] = ("waiting",) if filters.status == ["waiting"] else ("waiting", "trouble")
    query = PauseQuery(
        lanes=lanes,
        statuses=tuple(filters.status),
        claimed_by=filters.claimed_by and same_name(filters.claimed_by),
        **filters.model_dump(exclude={"status", "claimed_by"}),
    )
    page = desk.inbox.page(who, query)
    return answer({"items": [item.as_json() for item in page.items], "total": page.total, "next": page.next})


@router.get("/status", response_model=Status)
def read_status(request: Request, thread_id: str, source: documents.SourceName = None) -> Response:
    """Whether a thread's request waits, is decided, has been applied or is in trouble."""
    desk, who = admitted(request)
    return answer(vars(desk.sources.of_thread(who, thread_id, source).results.status(who, thread_id)))


@router.get("/pauses/{pause_id}", response_model=documents.Pause)
def read_pause(request: Request, pause_id: str) -> Response:
    """One open pause with its node's state, fresh from the checkpoint store."""
    desk, who = admitted(request)
    return answer(desk.sources.of_pause(who, pause_id).reviews.review(who, pause_id).as_json())


@router.post("/pauses/{pause_id}/votes", status_code=202, response_model=documents.Tally)
def vote(
    request: Request, pause_id: str, given: Vote, idempotency_key: Annotated[str | None, Header(max_length=255)] = None
) -> Response:
    """Record a vote. Once the policy is met there is a decision, which is applied in the background."""
    desk, who = admitted(request)
    tally = desk.sources.of_pause(who, pause_id).voting.vote(who, pause_id, Reply(**dict(given), key=idempotency_key))
    content = {
        "votes": tally.votes,
        "votes_needed": tally.needed,
        "voided": tally.voided,
        "warnings": tally.warnings,
        "decision": tally.decision and documents.shown(documents.Decision, tally.decision),
    }
    return answer(content, 202)


@router.get("/pauses/{pause_id}/decision", response_model=documents.DecisionOutcome)
def read_decision(request: Request, pause_id: str) -> Response:
    """The latest decision on a pause, and what became of it."""
    desk, who = admitted(request)
    results = desk.sources.of_pause(who, pause_id).results
    decision = results.latest(who, pause_id)
    attempts = [vars(attempt) for attempt in results.attempts(who, decision)]
    return answer(documents.shown(documents.Decision, decision) | {"attempts": attempts})
