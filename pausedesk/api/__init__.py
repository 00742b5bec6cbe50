"""The HTTP API."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from pausedesk.api import pauses
from pausedesk.api.answers import problem
from pausedesk.desk import Desk
from pausedesk.errors import DeskError


def api(desk: Desk) -> FastAPI:
    """To be mounted at `/api`."""

    async def on_error(_: Request, error: Exception) -> Response:
        return problem(error)

    app = FastAPI(
        docs_url=None,
        redoc_url=None,
        exception_handlers=dict.fromkeys((DeskError, RequestValidationError, HTTPException, Exception), on_error),
    )
    app.state.desk = desk
    app.include_router(pauses.router, prefix="/v1")
    return app
