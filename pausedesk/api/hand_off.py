"""The routes of an application that resumes its own threads."""

from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Header, Path, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from pausedesk.api import documents
from pausedesk.api.answers import answer
from pausedesk.api.callers import admitted, identify
from pausedesk.connections.feed import Item
from pausedesk.connections.waiting import MAX_WAIT_SECONDS, WaitingRoom
from pausedesk.models.hand_off import Evidence, FeedStatus, Handed, Position, Report

DecisionId = Annotated[int, Path(ge=1, lt=2**31)]

router = APIRouter()


class FeedFilters(BaseModel, extra="forbid"):
    source: documents.SourceName = None
    thread_id: str | None = Field(None, min_length=1)
    graph: str | None = Field(
        None, description="Without `thread_id`, it leaves out unknown graphs. An empty name asks for just those."
    )
    status: FeedStatus | Literal["ready"] | None = Field(None, description="`ready` are those that can be taken now.")
    after: int = Field(0, ge=0, lt=2**31, description="The `next` of the call before.")
    wait: float = Field(
        0, ge=0, allow_inf_nan=False, description=f"Seconds; more than {MAX_WAIT_SECONDS} count as that."
    )
    limit: int = Field(100, ge=1, le=500)


class Outcome(BaseModel, extra="forbid"):
    receipt: str
    error: str | None = None
    evidence: Evidence | None = None
    not_started: bool = Field(False, description="Nothing has run or acted on it, so it can be offered again.")


@router.get("/decisions", response_model=documents.Feed)
async def list_decisions(request: Request, filters: Annotated[FeedFilters, Query()]) -> Response:
    """Decisions in order of commit, with no gaps. With `wait`, the call is held until there is one."""
    desk, who = admitted(request)
    source = await run_in_threadpool(desk.sources.named, who, filters.source)
    room = request.app.state.waiting_rooms.setdefault(source.name, WaitingRoom(source.feed))

    def page() -> list[Item]:
        # While the call is held, its token can be revoked, and its roles and teams can change.
        return source.feed.page(identify(desk, request), **filters.model_dump(exclude={"wait", "source"}))

    look = partial(run_in_threadpool, page)
    items = await room.wait(filters.thread_id, min(filters.wait, MAX_WAIT_SECONDS), look)
    following = str(items[-1].id if items else filters.after)
    return answer({"items": [*map(vars, items)], "next": following, "reports": source.feed.needs_reports})


@router.post("/decisions/{decision_id}/take", response_model=Handed)
def take(
    request: Request,
    decision_id: DecisionId,
    source: documents.SourceName = None,
    idempotency_key: Annotated[str | None, Header()] = None,
) -> Response:
    """Check that the pause is still open, and give exactly one caller the answer. The same key can ask again."""
    desk, who = admitted(request)
    return answer(vars(desk.sources.named(who, source).feed.take(who, decision_id, idempotency_key)))


@router.post("/decisions/{decision_id}/outcome", response_model=Item)
def outcome(request: Request, decision_id: DecisionId, given: Outcome, source: documents.SourceName = None) -> Response:
    """Say that the run is over, and with which error, if any. Repeating it changes nothing."""
    desk, who = admitted(request)
    evidence = given.evidence.model_dump() if given.evidence else None
    feed = desk.sources.named(who, source).feed
    return answer(vars(feed.outcome(who, decision_id, given.receipt, given.error, evidence, given.not_started)))


@router.post("/reports", response_model=Position)
def report(request: Request, given: Report, source: documents.SourceName = None) -> Response:
    """Store a thread's new checkpoints and writes, or say that it stands at a breakpoint."""
    desk, who = admitted(request)
    return answer(desk.sources.named(who, source).feed.report(who, given).model_dump())
