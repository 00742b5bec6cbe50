"""The HTTP API."""

from collections.abc import Callable, Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.routing import BaseRoute, Mount

from pausedesk.api import documents, erasures, hand_off, history, launches, pauses
from pausedesk.api.answers import problem
from pausedesk.api.callers import PERSON_HEADER, admitting, identify
from pausedesk.api.monitoring import monitoring_routes
from pausedesk.applying.loops import Activity
from pausedesk.bootstrap.desk import Desk
from pausedesk.connections.feed import Feed
from pausedesk.connections.kinds import protocol_routes
from pausedesk.errors import DeskError
from pausedesk.models.people import Person

_SECURITY_SCHEMES = {
    "token": {"type": "http", "scheme": "bearer"},
    "person": {"type": "apiKey", "in": "header", "name": PERSON_HEADER, "description": "Only without sign-in."},
}


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        document["components"]["securitySchemes"] = _SECURITY_SCHEMES
        return document | {"security": [{name: []} for name in _SECURITY_SCHEMES]}


def routes(desk: Desk, loops: Callable[[], Sequence[Activity]]) -> list[BaseRoute]:
    async def on_error(_: Request, error: Exception) -> Response:
        return problem(error)

    app = _Api(
        title="Pausedesk",
        version="1",
        openapi_url="/v1/openapi.json",
        # FastAPI's two documentation pages are off, because they load their scripts from another site.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        responses={status: {"model": documents.Error, "description": "An error"} for status in ("4XX", "5XX")},
        middleware=[Middleware(admitting, desk)],
        exception_handlers=dict.fromkeys((DeskError, RequestValidationError, HTTPException, Exception), on_error),
    )
    app.state.waiting_rooms = {}
    for module in (pauses, hand_off, launches, history, erasures):
        app.include_router(module.router, prefix="/v1")

    def admit(request: Request) -> tuple[Person, Feed | None]:
        who = identify(desk, request, by_token=True)
        return who, desk.sources.named(who).feed if who.source or not desk.sources.are_several else None

    return [Mount("/api", app), *protocol_routes(desk.settings, admit), *monitoring_routes(desk, loops)]
