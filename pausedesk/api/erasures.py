"""Erasing threads."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from pausedesk.api import documents
from pausedesk.api.answers import answer
from pausedesk.api.callers import admitted
from pausedesk.models.erasure import Subject

router = APIRouter()


class NewErasure(BaseModel, extra="forbid"):
    """Give one of `thread_ids`, `owner` and `customer`."""

    thread_ids: tuple[str, ...] = ()
    owner: str | None = None
    customer: str | None = None
    source: documents.SourceName = None
    dry_run: bool = Field(False, strict=True, description="Count what would go, and change nothing.")


class ErasedThread(BaseModel):
    source: str
    thread_id: str
    still_in_source: bool = Field(description="The application's own store has it, and the desk never deletes there.")


class SparedThread(BaseModel):
    source: str
    thread_id: str | None = Field(description="Null if the source could not be searched, or its files not rewritten.")
    why: str


class Erasure(BaseModel):
    dry_run: bool
    counts: dict[str, int]
    erased: list[ErasedThread]
    not_erased: list[SparedThread]


@router.post("/erasures", response_model=Erasure)
def erase(request: Request, given: NewErasure) -> Response:
    """Remove finished threads' text from all that the desk keeps. It needs an admin, and can be repeated."""
    desk, who = admitted(request)
    subject = Subject(**given.model_dump(exclude={"dry_run"}))
    return answer(desk.erasures.erase(who, subject, dry_run=given.dry_run).as_json())
