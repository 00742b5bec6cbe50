"""Starting threads."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Path, Request, Response
from pydantic import BaseModel, Field, JsonValue

from pausedesk.api import documents
from pausedesk.api.answers import answer
from pausedesk.api.callers import admitted
from pausedesk.errors import NotFound
from pausedesk.models.decisions import Launch

router = APIRouter()


class NewLaunch(BaseModel, extra="forbid", allow_inf_nan=False):
    source: documents.SourceName = None
    graph: str
    input: JsonValue
    thread_id: str | None = None
    team: str | None = Field(None, description="By default that of a caller who has just one. Empty for no team.")


@router.post("/launches", status_code=202, response_model=documents.Launch)
def launch(request: Request, given: NewLaunch, idempotency_key: Annotated[str | None, Header()] = None) -> Response:
    """Record a launch, which runs in the background. The same person, key and body give the same launch."""
    desk, who = admitted(request)
    source = desk.sources.named(who, given.source)
    recorded = source.launcher.launch(
        who, given.graph, given.input, thread_id=given.thread_id, team=given.team, key=idempotency_key
    )
    return _accepted(recorded, source.name)


class NewRerun(BaseModel, extra="forbid", allow_inf_nan=False):
    source: documents.SourceName = None
    thread_id: str
    checkpoint_id: str = Field(description="One of the parent graph's.")
    update: dict[str, JsonValue] = Field({}, description="State keys to write first, through their reducers.")


@router.post("/reruns", status_code=202, response_model=documents.Launch)
def rerun(request: Request, given: NewRerun, idempotency_key: Annotated[str | None, Header()] = None) -> Response:
    """Copy a thread up to a checkpoint into a new thread, and run that in the background, as a launch."""
    desk, who = admitted(request)
    source = desk.sources.of_thread(who, given.thread_id, given.source)
    recorded = source.reruns.rerun(who, given.thread_id, given.checkpoint_id, given.update, idempotency_key)
    return _accepted(recorded, source.name)


@router.get("/launches/{launch_id}", response_model=documents.LaunchOutcome)
def read_launch(request: Request, launch_id: Annotated[int, Path(ge=1, lt=2**31)]) -> Response:
    """What became of a launch, and the pauses that its thread has now."""
    desk, who = admitted(request)
    source = desk.sources.of_launch(who, launch_id)
    recorded, thread = source.launcher.status(who, launch_id), None
    if recorded.status != "recorded":
        # A launch can fail before it makes a thread.
        with suppress(NotFound):
            thread = source.history.thread(who, recorded.thread_id)
    standing = {
        "thread_status": thread and thread.status,
        "pause_ids": [pause.id for pause in thread.pauses] if thread else [],
    }
    return answer(documents.shown(documents.Launch, recorded, source=source.name) | standing)


def _accepted(recorded: Launch, source: str) -> Response:
    location = {"Location": f"/api/v1/launches/{recorded.id}"}
    return answer(documents.shown(documents.Launch, recorded, source=source), 202, location)
