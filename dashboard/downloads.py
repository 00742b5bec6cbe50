"""Every file that a page offers. `st.download_button` would hold it in memory, and give it to whoever has its link."""

import secrets
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any
from urllib.parse import quote

import streamlit as st
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from pausedesk.dashboard import browser, identity, render, session
from pausedesk.dashboard.gate import SESSION_COOKIE
from pausedesk.errors import DeskError, NotAllowed
from pausedesk.history.export import Kind, Rows, lines
from pausedesk.models.data import batched
from pausedesk.models.people import Person

TICKET_SECONDS = 120
_TITLES: dict[Kind, str] = {"csv": "CSV", "jsonl": "JSON Lines"}
_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson", "json": "application/json", "html": "text/html"}

Content = Callable[[Person], Iterable[str]]
"""Called when the link is fetched, with the person as they are then. With no session, there is no `who()` or zone."""


@dataclass(frozen=True)
class _Ticket:
    file: str
    content: Content
    person: str
    cookie: str
    sight: str
    expires: float


_tickets: dict[str, _Ticket] = {}


def buttons(name: str, rows: Callable[[Person], Rows]) -> None:
    """Draw buttons that download the rows as CSV and as JSON Lines."""
    zone = render.zone()

    def content(kind: Kind) -> Content:
        return lambda person: lines(rows(person), kind, zone)

    with st.container(horizontal=True, width="content"):
        for kind, title in _TITLES.items():
            button(title, f"{name}.{kind}", content(kind), key=f"{name}-{kind}")


def button(title: str, file: str, content: Content, *, key: str, **style: Any) -> None:
    """Draw a button that downloads the content.

    A link would be followed before the server had heard of a filter that was just typed. A button's click reaches it
    together with that filter, and the download starts from the run that follows.
    """
    if st.button(title, icon=":material/download:", key=f"download-{key}", **style):
        for old, each in list(_tickets.items()):
            if each.expires < time.monotonic():
                _tickets.pop(old, None)
        person, secret = identity.who(), secrets.token_urlsafe()
        _tickets[secret] = _Ticket(
            file, content, person.name, identity.cookie(), identity.sight(person), time.monotonic() + TICKET_SECONDS
        )
        st.session_state[f"link-{key}"] = f"/download/{secret}/{file.rpartition('.')[2]}"
    # It stays mounted, so that the redraw after a double click cannot take it away before it has started.
    if path := st.session_state.get(f"link-{key}"):
        browser.mount("download", path, key=f"hidden-download-{key}")


def _download(request: Request) -> Response:
    ticket, kind = _tickets.get(request.path_params["ticket"]), request.path_params["kind"]
    if ticket is None or ticket.expires < time.monotonic() or not ticket.file.endswith(f".{kind}"):
        return PlainTextResponse("This link has expired. Download the file again from its page.", 404)
    try:
        text = iter(ticket.content(_holder(ticket, request)))
        first = next(text, "")
    except DeskError as error:
        return PlainTextResponse(str(error), 403)
    # Excel reads a CSV file as UTF-8 only if it starts with a byte order mark.
    chunks = chain(["\ufeff" * (kind == "csv") + first], map("".join, batched(text, 500)))
    content = (chunk.encode(errors="replace") for chunk in chunks)
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(ticket.file)}", "Cache-Control": "no-store"}
    return StreamingResponse(content, media_type=_TYPES.get(kind, "text/plain"), headers=headers)


def _holder(ticket: _Ticket, request: Request) -> Person:
    desk = session.desk()
    if desk.settings.has_sign_in:
        person = identity.signed_in(request.cookies, request.headers)
    else:
        person = desk.settings.local_person(ticket.person)
    desk.access.require(person, "read")
    is_own = secrets.compare_digest(ticket.cookie.encode(), request.cookies.get(SESSION_COOKIE, "").encode())
    if (desk.settings.has_sessions and not is_own) or identity.sight(person) != ticket.sight:
        raise NotAllowed("This link was made for another sign-in or under other settings. Use its page again.")
    return person


ROUTE = Route("/download/{ticket}/{kind}", _download)
