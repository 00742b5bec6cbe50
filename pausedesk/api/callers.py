"""Who is behind a request, and how much they may send."""

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pausedesk.api.answers import problem
from pausedesk.bootstrap.desk import Desk
from pausedesk.errors import BadInput, DeskError, NotAllowed, Unauthenticated
from pausedesk.models.people import Person
from pausedesk.rules.access import LOCAL_APPLICATION, OPERATOR

PERSON_HEADER = "Pausedesk-Person"
MAX_BODY, MAX_REPORT = 2**20, 16 * 2**20
_REPORTS = "/api/v1/reports"


def identify(desk: Desk, request: Request, *, by_token: bool = False) -> Person:
    headers = request.headers
    if headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
        raise NotAllowed("Requests from other sites are refused")
    if by_token or "authorization" in headers or desk.settings.has_sign_in:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("Send a token from `pausedesk token create` as `Authorization: Bearer TOKEN`")
        if (holder := desk.tokens.holder(secret.strip())) is None:
            raise Unauthenticated("The token is unknown, expired or revoked")
        return holder
    if PERSON_HEADER in headers:
        return desk.settings.local_person(header_text(headers[PERSON_HEADER]))
    if request.url.path.startswith(("/api/v1/decisions", _REPORTS)):
        return LOCAL_APPLICATION
    if request.method not in ("GET", "HEAD"):
        raise Unauthenticated(f"Say who is acting, as in the header `{PERSON_HEADER}: reviewer-1`")
    return OPERATOR


def header_text(value: str) -> str:
    """Decode a header as UTF-8, which clients send, although the server has read it as Latin-1.

    Bytes that are not UTF-8 become unprintable characters, which `Settings.person` refuses in a name.
    """
    return value.encode("latin-1").decode(errors="surrogateescape")


def admitting(app: ASGIApp, desk: Desk) -> ASGIApp:
    """Middleware that identifies the caller and limits the body, before any route runs or any body is read."""

    async def admit(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        request, received = Request(scope), 0
        limit = MAX_REPORT if scope["path"] == _REPORTS else MAX_BODY

        async def limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            _check_size(received, limit)
            return message

        try:
            # Checking a token reads the database, so it must not block the event loop. The other checks do no I/O.
            has_token = "authorization" in request.headers
            who = await run_in_threadpool(identify, desk, request) if has_token else identify(desk, request)
            if len({*request.query_params.getlist("source")}) > 1:
                raise BadInput("`source` names one source. Make a request for each")
            _check_size(int(request.headers.get("content-length", 0)), limit)
        except (DeskError, HTTPException) as error:
            return await problem(error)(scope, receive, send)
        return await app({**scope, "caller": (desk, who)}, limited, send)

    return admit


def admitted(request: Request) -> tuple[Desk, Person]:
    desk, who = request.scope["caller"]
    return desk, who


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"This request's body has at most {limit:,} bytes")
