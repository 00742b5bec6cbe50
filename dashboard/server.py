"""Serves the pages and runs the background work, in one process."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import streamlit as st
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.routing import Mount
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pausedesk import service
from pausedesk.api import api
from pausedesk.dashboard import downloads, session, shell
from pausedesk.desk import Desk
from pausedesk.files import MAX_BYTES

# Should other people's text ever be drawn as Markdown, its images still would not load. No site may frame the buttons.
POLICY = "img-src 'self' data: blob:; frame-ancestors 'none'"


def run(desk: Desk) -> None:
    settings = desk.settings
    # A packaged config.toml is ignored, so these repeat .streamlit/config.toml.
    options = {
        "server.address": settings.host,
        "server.port": settings.port,
        "server.allowedHosts": ["localhost", "127.0.0.1", "::1"],
        "server.headless": True,
        "server.fileWatcherType": "none",
        "server.maxUploadSize": MAX_BYTES // 2**20 + 1,
        "browser.gatherUsageStats": False,
        "client.showErrorDetails": "none",
        "client.showErrorLinks": False,
        "client.toolbarMode": "viewer",
        "runner.postScriptGC": False,
        "logger.level": "warning",
        "theme.base": str(Path(__file__).with_name("theme.toml")),
    }
    st.App(shell.main, **wiring(desk)).run(config=options)


def wiring(desk: Desk) -> dict[str, Any]:
    """The keyword arguments of `st.App`."""
    session.process.desk = desk

    @asynccontextmanager
    async def lifespan(_: st.App) -> AsyncIterator[None]:
        stack = ExitStack()
        session.process.loops = stack.enter_context(service.running(desk))
        try:
            yield
        finally:
            await asyncio.to_thread(stack.close)

    routes = [Mount("/api", api(desk)), downloads.ROUTE]
    return {"lifespan": lifespan, "routes": routes, "middleware": [Middleware(_with_policy)]}


def _with_policy(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def add_header(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).append("Content-Security-Policy", POLICY)
            await send(message)

        await app(scope, receive, add_header)

    return guarded
