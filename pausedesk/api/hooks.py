"""Routes for other services, whose signature stands in for a token."""

from collections.abc import Callable, Mapping

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pausedesk.api.answers import problem
from pausedesk.api.callers import MAX_BODY


def hook(name: str, receive: Callable[[bytes, Mapping[str, str]], Response]) -> Route:
    async def notified(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_BODY:
                return problem(HTTPException(413, f"A notification has at most {MAX_BODY:,} bytes"))
        return await run_in_threadpool(receive, body, request.headers)

    return Route(f"/hooks/{name}", notified, methods=["POST"])
