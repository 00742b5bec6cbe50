"""The protocol's routes, in its waiting mode."""

import json
from collections.abc import Awaitable, Callable
from typing import Any
from uuid import uuid4

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount, Route, Router

from pausedesk.connections.aap import wire
from pausedesk.connections.aap.provider import Provider
from pausedesk.connections.interface import Admit
from pausedesk.connections.waiting import MAX_WAIT_SECONDS, WaitingRoom
from pausedesk.errors import (
    BadInput,
    NotAllowed,
    NotFound,
    Refused,
    Unauthenticated,
    Unavailable,
    log_failure,
)
from pausedesk.models.agent_requests import AgentRequest
from pausedesk.models.data import MAX_NAME_LENGTH
from pausedesk.models.people import Person

MAX_BODY = 2**18
Handler = Callable[[Request, Person, Provider], Awaitable[tuple[AgentRequest, int]]]
_ERRORS: dict[type, tuple[int, str]] = {
    BadInput: (400, "invalid_request"),
    Unauthenticated: (401, "authentication"),
    NotAllowed: (403, "authorization"),
    NotFound: (404, "not_found"),
    Refused: (409, "conflict"),
    wire.TooMany: (429, "rate_limit"),
    Unavailable: (503, "dependency"),
}
# An adapter repeats a 429 for half a minute, unless it is told to wait for longer than that.
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "60"}}


def mount(names: list[str], admit: Admit) -> Mount:
    """`names` are those of the sources that speak the protocol."""
    rooms: dict[str, WaitingRoom] = {}

    def caller(request: Request) -> tuple[Person, Provider]:
        # The protocol has no way of naming a source, so the token does.
        who, feed = admit(request)
        if isinstance(feed, Provider):
            return who, feed
        raise NotAllowed(
            f"This needs a token from `pausedesk token create NAME --role application --source {names[0]}`"
        )

    def route(path: str, **handlers: Handler) -> Route:
        async def respond(request: Request) -> Response:
            exchange = str(uuid4())
            try:
                who, provider = await run_in_threadpool(caller, request)
                if (handler := handlers.get(request.method.lower())) is None:
                    raise NotFound("There is no such route. The desk has the waiting mode's, under /aap/v1/requests")
                found, status = await handler(request, who, provider)
                content = wire.as_json(found)
            except Exception as error:
                status, content = _problem(error, exchange)
            headers = {"X-Request-ID": exchange, "Cache-Control": "no-store", **_HEADERS.get(status, {})}
            return Response(json.dumps(content), status, headers, "application/json")

        return Route(path, respond, methods=["GET", "POST", "PUT", "PATCH", "DELETE"])

    async def read(request: Request, who: Person, provider: Provider) -> tuple[AgentRequest, int]:
        request_id, wait = request.path_params["id"], request.query_params.get("wait")
        seen: list[AgentRequest] = []

        def decided() -> list[AgentRequest]:
            # While the call is held, its token can be revoked.
            seen.append(provider.read(caller(request)[0] if seen else who, request_id))
            return [] if seen[-1].status == "pending" else seen

        seconds = min(wire.duration(wait).total_seconds(), MAX_WAIT_SECONDS) if wait else 0
        room = rooms.setdefault(provider.tables.source, WaitingRoom(provider))
        await room.wait(request_id, seconds, lambda: run_in_threadpool(decided))
        return seen[-1], 200

    routes = [
        route("/v1/requests", post=_submit),
        route("/v1/requests/{id}", get=read, delete=_cancel),
        route("/v1/requests/{id}/consume", post=_consume),
        route("/v1/requests/{id}/outcome", post=_conclude),
        route("/{other:path}"),
    ]
    return Mount("/aap", Router(routes, redirect_slashes=False))


async def _submit(request: Request, who: Person, provider: Provider) -> tuple[AgentRequest, int]:
    key, body = _key(request), await _body(request)
    found, is_new = await run_in_threadpool(lambda: provider.submit(who, key, wire.parsed(body, wire.Submission)))
    return found, 201 if is_new else 200


async def _cancel(request: Request, who: Person, provider: Provider) -> tuple[AgentRequest, int]:
    return await run_in_threadpool(provider.cancel, who, request.path_params["id"]), 200


async def _consume(request: Request, who: Person, provider: Provider) -> tuple[AgentRequest, int]:
    return await run_in_threadpool(provider.consume, who, request.path_params["id"], _key(request)), 200


async def _conclude(request: Request, who: Person, provider: Provider) -> tuple[AgentRequest, int]:
    outcome = wire.parsed(await _body(request), wire.Outcome)
    return await run_in_threadpool(provider.conclude, who, request.path_params["id"], outcome), 200


def _key(request: Request) -> str:
    if not 0 < len(key := request.headers.get("idempotency-key", "")) <= MAX_NAME_LENGTH:
        raise BadInput(f"This needs an Idempotency-Key header of 1 to {MAX_NAME_LENGTH} characters")
    return key


async def _body(request: Request) -> bytes:
    body, too_large = b"", HTTPException(413, f"A request's body has at most {MAX_BODY:,} bytes")
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise too_large
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_BODY:
            raise too_large
    return body


def _problem(error: Exception, exchange: str) -> tuple[int, dict[str, Any]]:
    status, kind = next((_ERRORS[each] for each in type(error).__mro__ if each in _ERRORS), (500, "internal"))
    code, message = getattr(error, "code", ""), str(error)
    if isinstance(error, HTTPException):
        status, kind, code, message = error.status_code, "invalid_request", "too_large", error.detail
    elif status >= 500:
        # An agent's model may read this, so it gets none of the desk's own affairs.
        code, message = kind, "The desk cannot do this just now. Its log says why"
        if not isinstance(error, ClientDisconnect):
            log_failure(f"/aap, {exchange}", error)
    return status, {"error": {"type": kind, "code": code, "message": message, "request_id": exchange}}
