"""Reading a thread's checkpoints."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from pausedesk.api import documents
from pausedesk.api.answers import answer
from pausedesk.api.callers import admitted
from pausedesk.history.comparison import compare

# Pages are smaller than those of pauses, because each item contains a whole state.
MAX_PAGE = 200

router = APIRouter()


class HistoryQuery(BaseModel, extra="forbid"):
    # This is a query parameter and not part of the path, because a thread's id can contain slashes or be "..".
    thread_id: str
    source: documents.SourceName = None
    limit: int = Field(50, ge=1, le=MAX_PAGE)
    after: str | None = Field(None, max_length=200, description="The `next` of the page before.")


@router.get("/history", response_model=documents.History)
def read_history(request: Request, query: Annotated[HistoryQuery, Query()]) -> Response:
    """A thread's checkpoints of every namespace, oldest first, each with its state."""
    desk, who = admitted(request)
    history = desk.sources.of_thread(who, query.thread_id, query.source).history
    found = list(history.checkpoints(who, query.thread_id, after=query.after, limit=query.limit + 1))
    items = found[: query.limit]
    return answer({"items": items, "next": items[-1]["checkpoint_id"] if len(found) > query.limit else None})


@router.get("/comparison", response_model=documents.Comparison)
def read_comparison(request: Request, thread_id: str, source: documents.SourceName = None) -> Response:
    """How a re-run's latest state differs from its original's."""
    desk, who = admitted(request)
    found = compare(desk.sources.of_thread(who, thread_id, source).history, who, thread_id)
    changes = [change.as_row() for change in found.changes]
    return answer({"original": found.original.thread_id, "checkpoint_id": found.checkpoint_id, "changes": changes})
