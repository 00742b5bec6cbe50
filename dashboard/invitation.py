"""The routes behind an invitation's link. Opening it uses nothing up, since mail scanners open links too."""

import secrets
from urllib.parse import urlsplit

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from pausedesk.dashboard import outside, session
from pausedesk.dashboard.gate import SESSION_COOKIE
from pausedesk.errors import DeskError, Refused
from pausedesk.models.data import now
from pausedesk.people.invitations import PATH

_BROWSER_COOKIE = "pausedesk_browser"
_BUTTON = Markup('<form method="post"><button>Sign in</button></form>')
_LINK = Markup('<a href="/">Open the desk</a>')


def _invitation(request: Request) -> Response:
    desk, secret = session.desk(), request.path_params["secret"]
    browser = request.cookies.get(_BROWSER_COOKIE, "")
    assert desk.settings.invitations
    try:
        if request.method == "POST" and browser:
            response: Response = RedirectResponse("/", 303)
            lasts = int(desk.settings.invitations.session_lasts.total_seconds())
            response.set_cookie(SESSION_COOKIE, desk.invitations.accept(secret, browser), lasts, httponly=True)
            return response
        name = desk.invitations.invited_by(secret).person
    except Refused as refusal:
        # People come back to the link in their mail to open the desk.
        if (found := desk.sessions.find(request.cookies.get(SESSION_COOKIE, ""))) and found.expires_at > now():
            return outside.page("Already signed in", f"{refusal}. You are {found.person}.", _LINK, 200)
        return outside.page("Not signed in", f"{refusal}. Ask an admin for a new one.", Markup(), 410)
    except DeskError:
        return outside.page("Not signed in", "The desk's database is down. Open this link again soon.", Markup(), 503)
    text = f"This link signs one browser in as {name}. Use the one that you will review in."
    if request.method == "POST":
        text = f"This browser kept no cookie. Allow cookies for {urlsplit(desk.settings.url).netloc}, and try again."
    response = outside.page("You are invited", text, _BUTTON, 200)
    response.set_cookie(_BROWSER_COOKIE, browser or secrets.token_urlsafe(), path=PATH, httponly=True)
    return response


ROUTE = Route(PATH + "{secret}", _invitation, methods=["GET", "POST"])
