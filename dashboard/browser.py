"""The dashboard's JavaScript: serving the modules in `scripts/`, mounting one, and telling it that data has changed."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

import streamlit as st
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from pausedesk.dashboard import session
from pausedesk.errors import DeskError
from pausedesk.models.data import digest

_FOLDER = Path(__file__).with_name("scripts")
# The path changes with the content, so that a browser never mixes in a module of an earlier release.
_SCRIPTS = f"/scripts/{digest([script.read_text() for script in sorted(_FOLDER.glob('*.js'))])}"
# Only a page that someone was allowed to open is told this ticket.
_TICKET = secrets.token_urlsafe()
_LOADER = """export default async (component) =>
  (await import(`${location.origin}%s/%s.js`)).default(component);"""


def mount(module: str, data: object, *, key: str, on_ask: Callable[[], None] = lambda: None) -> None:
    """Call the module's default export with the data. It can rerun the fragment around it with the trigger `ask`."""
    component = st.components.v2.component(f"pausedesk_{module}", js=_LOADER % (_SCRIPTS, module), isolate_styles=False)
    component(data=data, key=key, on_ask_change=on_ask)


@st.fragment(run_every=24 * 3600)
def rerun_on_reconnect() -> None:
    """A browser asks a restarted server for the page again only if some fragment repeats.

    Otherwise the new session would have none of the page's fragments, and would drop all that they ask for.
    """


def pulse() -> dict[str, Any]:
    """What pulse.js needs to notice a change. Call this before reading the data, so that no change falls in between."""
    return {"url": f"/pulse/{_TICKET}", "revision": _revision()}


def _revision() -> str:
    try:
        return session.desk().inbox.revision()
    except DeskError as error:
        return error.code


def _pulse(request: Request) -> Response:
    """Browsers poll this, which costs far less than a run of a Streamlit script."""
    if not secrets.compare_digest(request.path_params["ticket"].encode(), _TICKET.encode()):
        return PlainTextResponse("This ticket is from an earlier start of the desk.", 404)
    return PlainTextResponse(_revision(), headers={"Cache-Control": "no-store"})


ROUTES = [Route("/pulse/{ticket}", _pulse), Mount(_SCRIPTS, StaticFiles(directory=_FOLDER))]
