"""Listing, reading and deciding pauses."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from pausedesk.api.answers import answer
from pausedesk.api.callers import Who, desk_of
from pausedesk.models.inbox import Lane, PauseQuery, Sort
from pausedesk.models.people import same_name
from pausedesk.models.threads import PauseStatus

MAX_PAGE = 500

router = APIRouter()


class Filters(BaseModel, extra="forbid"):
    status: list[PauseStatus] = Field(["waiting"], max_length=3, description="Repeat it to ask for several.")
    search: str = Field("", max_length=200, description="Words that must all occur.")
    graph: str | None = None
    currency: str | None = None
    risk: Literal["low", "medium", "high"] | None = None
    claimed_by: str | None = Field(None, pattern=r"^[^\x00]*$")
    overdue: bool = False
    sort: Sort = "oldest"
    limit: int = Field(50, ge=1, le=MAX_PAGE)
    after: str | None = Field(None, max_length=200, description="The `next` of the page before.")


@router.get("/pauses")
def list_pauses(request: Request, who: Who, filters: Annotated[Filters, Query()]) -> Response:
    # A question is always in the first lane, and one lane is read from one index, in order.
    lanes: tuple[Lane, ...] = ("waiting",) if filters.status == ["waiting"] else ("waiting", "trouble")
    query = PauseQuery(
        lanes=lanes,
        statuses=tuple(filters.status),
        claimed_by=filters.claimed_by and same_name(filters.claimed_by),
        **filters.model_dump(exclude={"status", "claimed_by"}),
    )
    page = desk_of(request).inbox.page(who, query)
    return answer({"items": [item.as_json() for item in page.items], "total": page.total, "next": page.next})


@router.get("/pauses/{pause_id}")
def read_pause(request: Request, who: Who, pause_id: str) -> Response:
    review = desk_of(request).inbox.review(who, pause_id)
    pause = review.pause
    listed = {
        "id": pause.id,
        "thread_id": pause.thread_id,
        "status": pause.status,
        "checkpoint_ns": pause.checkpoint_ns,
        "checkpoint_id": pause.checkpoint_id,
        "interrupt_id": pause.interrupt_id,
        "path": pause.path,
        "value": pause.value,
        "value_cut": False,
        "kind": pause.kind,
        "graph": review.graph,
        "since": pause.since.isoformat(),
        "due_at": review.due_at and review.due_at.isoformat(),
        "votes": len(review.votes),
        "votes_needed": review.requirement.approvers,
    }
    return answer(listed | pause.details())
