"""What every request passes before it reaches a page, the API or a download."""

import re
import time
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose, WebSocketDisconnected

from pausedesk.api.answers import problem
from pausedesk.errors import NotAllowed
from pausedesk.sections import ProxySettings
from pausedesk.settings import Settings, is_loopback

# Images from other sites never load, even if someone's text were drawn as Markdown by mistake. No other site may put
# the desk in a frame, where it could trick a person into clicking Approve.
POLICY = "img-src 'self' data: blob:; frame-ancestors 'none'"
VOUCHED_HEADER = "Pausedesk-Vouched-At"
SESSION_COOKIE = "pausedesk_session"
# These believe no cookie and no proxy's header, so with sign-in a page gains nothing by rebinding its name to them.
_FOR_PROGRAMS = re.compile(r"/healthz|/metrics|/(api|aap)/.*")


def gate(app: ASGIApp, settings: Settings) -> ASGIApp:
    """It reads only settings that stay the same while the process runs."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await app(scope, receive, send)
        if settings.proxy:
            _vouch(settings.proxy, scope)
        if refusal := _why_refused(settings, HTTPConnection(scope)):
            refuse = problem(NotAllowed(refusal)) if scope["type"] == "http" else WebSocketClose(1008)
            return await refuse(scope, receive, send)

        async def add_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.append("Content-Security-Policy", POLICY)
                headers.append("Referrer-Policy", "same-origin")
                if settings.has_sign_in and settings.url.startswith("https:"):
                    message["headers"] = [(k, v + b"; Secure" if k == b"set-cookie" else v) for k, v in headers.raw]
            await send(message)

        # Streamlit keeps reading from a WebSocket after its tab has closed, which raises this harmless error.
        with suppress(WebSocketDisconnected):
            return await app(scope, receive, add_headers)

    return guarded


def _why_refused(settings: Settings, request: HTTPConnection) -> str | None:
    host, address = request.headers.get("host", "").lower(), (request.scope.get("server") or ("",))[0]
    name = re.sub(r":\d+$", "", host).strip("[]")
    if settings.has_sign_in:
        # Allowing the server's own IP address is safe, because DNS rebinding needs a host name.
        known = is_loopback(name) or name in (address, urlsplit(settings.url).hostname)
        known = known or bool(_FOR_PROGRAMS.fullmatch(request.scope["path"]))
    else:
        known = is_loopback(name) and is_loopback(address)
    # Its signature is all that counts, so a tunnel may bring it to a desk with no sign-in.
    if not known and not (settings.slack and request.scope["path"] == "/hooks/slack"):
        return "This desk does not answer to that host name. With sign-in, set public_url to the URL that people use"
    if request.headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
        return "Requests from other sites are refused"
    if request.scope["path"].startswith("/media/"):
        # Streamlit gives these files to whoever has the address. Pages offer theirs through downloads.py.
        return "This link does not say whose it is. Download the file from its page"
    return None


def _vouch(proxy: ProxySettings, scope: Scope) -> None:
    """Mark a request that came straight from the trusted proxy. The identity headers count only beside this mark."""
    headers = MutableHeaders(scope=scope)
    del headers[VOUCHED_HEADER]
    if scope.get("client"):
        peer = ip_address(scope["client"][0])
        peer = getattr(peer, "ipv4_mapped", None) or peer
        if any(peer in network for network in proxy.trusted):
            headers[VOUCHED_HEADER] = str(time.time())
