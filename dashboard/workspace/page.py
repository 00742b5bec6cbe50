"""The workspace's one Streamlit element, and its conversation with scripts/workspace.js.

The browser sends an `Ask`. The answer has the results of its commands or, once it has none, the page as HTML.
"""

import time
from typing import Any
from urllib.parse import urlencode

import streamlit as st
from pydantic import BaseModel, Field

from pausedesk.dashboard import browser, identity, render
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.workspace import commands, frame, order, outcomes, queue, request
from pausedesk.dashboard.workspace.view import View
from pausedesk.errors import DeskError
from pausedesk.models.data import digest

_KEY = "workspace"


class Ask(BaseModel):
    number: int = 0
    query: str
    to_do: list[commands.Command] = []
    following: list[str] = Field(default=[], max_length=100)
    """The pauses whose decisions the page is reporting on."""
    has: list[str] = []
    """Digests of the HTML that the browser holds, which need not be sent again."""


@st.fragment
def draw() -> None:
    heard = st.session_state.pop("ask", None)
    ask = Ask.model_validate(heard) if heard else Ask(query=urlencode(st.query_params.to_dict()))
    person = None if identity.obstacle() else who().name
    results = {command.key: commands.run(command) for command in ask.to_do}
    if identity.obstacle() or person != who().name:
        # The sign-in has ended, or a command has switched to another person, and the rest of the page must follow.
        st.session_state["ask"] = heard
        st.rerun()
    # Streamlit calls the script only for data that differs from the last, which the time sees to.
    data = {"number": ask.number, "at": time.time(), "results": results, "page": None if results else _page(ask)}
    browser.mount("workspace", data, key=_KEY, on_ask=_hear)


def drop_commands() -> None:
    """For a visitor with no access. What they have sent must not be carried out once they have it again."""
    st.session_state.pop("ask", None)
    browser.mount("line", None, key="hidden-line")


def _hear() -> None:
    # An ask can arrive just after the workspace has left the page.
    st.session_state["ask"] = st.session_state.get(_KEY, {}).get("ask")


def _page(ask: Ask) -> dict[str, Any]:
    page = {
        "asked": ask.query,
        "person": who().name,
        "sign_in": identity.sign_in_mark(),
        "pulse": browser.pulse(),
        "frame": _part(frame.html(), ask),
    }
    try:
        found = order.read(View.of(ask.query))
        view = found.view
        # The request after the open one comes along, so that the browser can show it without asking.
        ready = {stop.pause for stop in (found.opened, found.next) if stop}
        return page | {
            "query": view.query,
            "open": found.opened,
            "order": found.order,
            "regions": queue.regions(found),
            "requests": {pause_id: _part(request.html(pause_id, view), ask) for pause_id in ready},
            "outcomes": {pause_id: outcomes.latest(pause_id) for pause_id in ask.following},
        }
    except DeskError as error:
        return page | {"problem": render.words(str(error))}


def _part(html: str, ask: Ask) -> dict[str, str | None]:
    name = digest(html)
    return {"digest": name, "html": None if name in ask.has else html}
