"""Serves the pages and the API and runs the background work, in one process."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import streamlit as st
from starlette.middleware import Middleware
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from pausedesk import api
from pausedesk.api.hooks import hook
from pausedesk.api.refunds import provider_route
from pausedesk.applying.loops import Loop
from pausedesk.bootstrap.desk import Desk
from pausedesk.dashboard import browser, downloads, identity, invitation, session, shell
from pausedesk.dashboard.extension import Extension
from pausedesk.dashboard.gate import gate
from pausedesk.dashboard.refunds.extension import RefundExtension
from pausedesk.errors import BadInput
from pausedesk.refunds.files.cells import MAX_BYTES

if TYPE_CHECKING:
    from pausedesk.slack.clicks import Clicks

# Streamlit does not read a config.toml inside an installed package, so these repeat .streamlit/config.toml.
OPTIONS = {
    "server.fileWatcherType": "none",
    "server.maxUploadSize": MAX_BYTES // 2**20 + 1,
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    # `session.paged` sets the page through session state, and Streamlit would warn that the pager also has a
    # default.
    "global.disableWidgetStateDuplicationWarning": True,
    # With fast reruns, Streamlit handles a click while a redraw is still running, and the two threads race over the
    # session's state.
    "runner.fastReruns": False,
    "runner.postScriptGC": False,
}


def run(desk: Desk, *, apply: bool, ready: Callable[[], None], concurrency: int | None) -> None:
    settings = desk.settings
    if settings.proxy:
        # Otherwise uvicorn replaces a loopback peer's address with whatever its X-Forwarded-For header says.
        os.environ["FORWARDED_ALLOW_IPS"] = ""
    options = OPTIONS | {
        "server.address": settings.host,
        "server.port": settings.port,
        "server.headless": True,
        "logger.level": "warning",
        "logger.hideWelcomeMessage": True,
        "theme.base": str(Path(__file__).with_name("theme.toml")),
    }
    st.App(shell.main, **wiring(desk, apply=apply, ready=ready, concurrency=concurrency)).run(config=options)


def wiring(
    desk: Desk, *, apply: bool = True, ready: Callable[[], None] = lambda: None, concurrency: int | None = None
) -> dict[str, Any]:
    """The keyword arguments of `st.App`."""
    desk.require_sign_in_for_money()
    session.process.desk = desk
    session.process.extension = RefundExtension() if desk.settings.has_refunds else Extension()

    clicks, slack = None, desk.settings.slack
    if slack:
        from pausedesk.slack.clicks import Clicks

        clicks = Clicks(desk.settings, slack, desk.sources)

    @asynccontextmanager
    async def lifespan(_: st.App) -> AsyncIterator[None]:
        stack = ExitStack()
        try:
            session.process.loops = stack.enter_context(desk.background.running(apply=apply, concurrency=concurrency))
            if clicks:
                _listen(clicks, desk, stack)
            ready()
            yield
        finally:
            await asyncio.to_thread(stack.close)

    return {
        "lifespan": lifespan,
        "routes": [
            *api.routes(desk, lambda: session.process.loops),
            *([provider_route(desk)] if desk.settings.has_refunds else []),
            *([hook("slack", clicks.received)] if clicks and slack and slack.signing_secret else []),
            *_sign_in_routes(desk),
            Route("/visitor", identity.visitor),
            downloads.ROUTE,
            *browser.ROUTES,
        ],
        "middleware": [Middleware(gate, desk.settings), Middleware(_no_dialogs)],
    }


def _listen(clicks: "Clicks", desk: Desk, stack: ExitStack) -> None:
    stack.callback(clicks.close)
    if desk.settings.slack and desk.settings.slack.app_token:
        (loop := Loop("slack socket", 3, clicks.keep_connected)).start()
        stack.callback(loop.stop)
        session.process.loops += loop.activities


def _no_dialogs(streamlit: ASGIApp) -> ASGIApp:
    """While the server restarts, Streamlit's "Connection error" would take the focus from whoever is typing."""

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path", "").endswith("/_stcore/host-config"):
            config = {"allowedOrigins": [], "metricsUrl": "", "blockErrorDialogs": True}
            await JSONResponse(config)(scope, receive, send)
        else:
            await streamlit(scope, receive, send)

    return route


def _sign_in_routes(desk: Desk) -> list[Route]:
    if not (oidc := desk.settings.oidc):
        return [invitation.ROUTE] if desk.settings.invitations else []
    if not find_spec("authlib"):
        raise BadInput("Sign-in needs the signin extra: install pausedesk with [signin]")
    from pausedesk.dashboard.sign_in import SignIn

    return SignIn(desk.sessions, oidc, desk.settings.url).routes
