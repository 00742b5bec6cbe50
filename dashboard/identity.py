"""Who is at the browser."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote, urlsplit

import streamlit as st
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from pausedesk.api.callers import header_text
from pausedesk.dashboard import browser, render, session
from pausedesk.dashboard.gate import SESSION_COOKIE, VOUCHED_HEADER
from pausedesk.dashboard.render import tag
from pausedesk.errors import DeskError, NotAllowed
from pausedesk.models.data import digest, now
from pausedesk.models.people import Person, same_name
from pausedesk.sections import ProxySettings
from pausedesk.settings import LOCAL_PEOPLE, Settings
from pausedesk.store.desk.sessions import Session

# A tab sends the proxy's headers only once, when it connects. scripts/proxy.js notices when the proxy's own
# session ends, and this limit is for a client that does not run it.
PROXY_SIGN_IN_LASTS = timedelta(hours=8)
_COOKIE = "pausedesk_person"
_ASK_FOR_A_LINK = "To sign in, open a link from an admin of this desk. Each link works once."


class SignedOut(NotAllowed):
    """Nobody is signed in."""


def who() -> Person:
    """The person at the browser, as the sign-in and the settings have them this moment.

    Call it when an act happens. Never keep the result for a callback, a fragment or a later run.
    """
    if session.desk().settings.has_sign_in:
        return signed_in(st.context.cookies, _headers())
    return session.desk().settings.local_person(_acting())


def signed_in(cookies: Mapping[str, str], headers: Headers) -> Person:
    """The person behind a tab's or a download's request, on a desk with sign-in."""
    desk = session.desk()
    if not (proxy := desk.settings.proxy):
        return desk.sessions.person(_session(cookies))
    names = headers.getlist(proxy.name_header)
    if VOUCHED_HEADER not in headers or len(names) != 1:
        raise SignedOut("This visit did not come through the sign-in proxy. Open the desk at its public address.")
    until = datetime.fromtimestamp(float(headers[VOUCHED_HEADER]), UTC) + PROXY_SIGN_IN_LASTS
    return desk.settings.person(header_text(names[0]), _proxys_groups(proxy, headers), until)


def sight(person: Person) -> str:
    """Stands for all that decides what the person is shown. What was read for them is kept only while it lasts."""
    desk = session.desk()
    held = [person.name, sorted(person.roles), sorted(person.teams), desk.access.may(person, "read")]
    return digest([held, list(desk.settings.mask), desk.settings.policy.digest])


def sign_in_mark() -> str:
    """Tells one sign-in from the next, and is no secret."""
    return digest(["sign-in", cookie()]) if session.desk().settings.has_sessions else ""


def known_people() -> list[Person]:
    """Everyone whom the settings name. With no sign-in, these are the people that one can act as."""
    settings = session.desk().settings
    if settings.has_sign_in:
        return [settings.person(name) for name in settings.people]
    return [settings.local_person(name) for name in _local_names()]


def act_as(name: str) -> None:
    """Switch to another person. It has no effect on a desk that has sign-in."""
    if name in _local_names():
        st.session_state["acting"] = name


def remember() -> None:
    """Have the browser keep who is acting for its next reload, outlast a restart, and watch a proxy's sign-in."""
    person = None if session.desk().settings.has_sign_in else _acting()
    browser.mount("frame", {"cookie": _COOKIE, "person": person}, key="hidden-frame")
    with st.container(key="hidden-reconnect"):
        browser.rerun_on_reconnect()
    if session.desk().settings.proxy:
        browser.mount("proxy", None, key="hidden-proxy")


def visitor(request: Request) -> Response:
    """The route that scripts/proxy.js calls. Its answer changes with what the proxy says of the caller."""
    proxy = session.desk().settings.proxy
    said = proxy and [request.headers.getlist(proxy.name_header), sorted(_proxys_groups(proxy, request.headers))]
    return PlainTextResponse(digest(said), headers={"Cache-Control": "no-store"})


def _acting() -> str:
    if st.session_state.get("acting") not in _local_names():
        st.session_state["acting"] = _local_names()[0]
        act_as(unquote(st.context.cookies.get(_COOKIE, "")))
    return str(st.session_state["acting"])


def _local_names() -> list[str]:
    return list(dict.fromkeys([*LOCAL_PEOPLE, *map(same_name, session.desk().settings.people)]))


def cookie() -> str:
    """The secret of this tab's sign-in. Empty where there is none."""
    return st.context.cookies.get(SESSION_COOKIE, "")


def _session(cookies: Mapping[str, str]) -> Session:
    if (found := session.desk().sessions.find(cookies.get(SESSION_COOKIE, ""))) is None:
        raise SignedOut(_ASK_FOR_A_LINK if session.desk().settings.invitations else "Sign in to continue.")
    return found


def _headers() -> Headers:
    given = st.context.headers
    return Headers(raw=[(k.lower().encode(), v.encode("latin-1")) for k in given for v in given.get_all(k)])


def _proxys_groups(proxy: ProxySettings, headers: Headers) -> list[str]:
    listed = header_text(",".join(headers.getlist(proxy.groups_header))) if proxy.groups_header else ""
    return [group.strip() for group in listed.split(",") if group.strip()]


def obstacle() -> DeskError | None:
    """Why this visitor may see no page, or None if they may."""
    desk = session.desk()
    try:
        person = who()
    except DeskError as refusal:
        return refusal
    if person.expires_at and person.expires_at <= now():
        way = "Sign in again." if desk.settings.oidc else "Reload the page."
        return SignedOut(
            f"Your sign-in has expired, or was ended. {_ASK_FOR_A_LINK if desk.settings.invitations else way}"
        )
    if not desk.access.may(person, "read"):
        return NotAllowed(f"You are signed in as {person.name}, who has no role here. {_why_no_role(desk.settings)}")
    return None


def _why_no_role(settings: Settings) -> str:
    if settings.invitations:
        return "Ask an admin for one."
    unverified = ""
    if settings.proxy:
        header = settings.proxy.groups_header
        groups = _proxys_groups(settings.proxy, _headers())
        no_groups = f"The proxy sent no groups in {header}." if header else "The desk has no proxy.groups_header."
    else:
        groups, no_groups = (found := _session(st.context.cookies)).groups, found.no_groups
        unverified = "" if found.verified else "This sign-in did not verify that address, so only groups count. "
    why = f"The desk's settings give no role to any of your groups: {', '.join(groups)}." if groups else no_groups
    return f"{unverified}{why} Ask an admin for one. Groups are read as you sign in."


def no_access_page(why: DeskError) -> None:
    """Draw the page that a visitor gets in place of any other while they have no access."""
    settings = session.desk().settings
    with st.columns([1, 1.2, 1])[1]:
        st.space("large")
        with st.container(border=True):
            st.title("Sign in" if isinstance(why, SignedOut) else "No access")
            render.text(str(why))
            if settings.oidc and isinstance(why, SignedOut):
                if urlsplit(st.context.url or settings.url).hostname != urlsplit(settings.url).hostname:
                    render.text(f"The desk's own address is {settings.url}, so signing in goes on there.", "muted")
                st.button("Sign in", on_click=_leave_for, args=("/auth/login",), type="primary", width="stretch")
            elif settings.oidc and isinstance(why, NotAllowed):
                st.button("Sign out", on_click=_sign_out, width="stretch")
    if path := st.session_state.pop("leaving", None):
        browser.mount("leave", path, key="hidden-leave")


def _leave_for(path: str) -> None:
    st.session_state["leaving"] = path


def _sign_out() -> None:
    session.desk().sessions.sign_out(cookie())
    if session.desk().settings.oidc:
        _leave_for("/auth/logout")


def sidebar() -> None:
    """Say who is acting. With no sign-in, the person picks."""
    settings = session.desk().settings
    if not settings.has_sign_in:
        st.session_state["person"] = _acting()
        st.selectbox(
            "Acting as",
            _local_names(),
            key="person",
            on_change=lambda: act_as(st.session_state["person"]),
            help="There is no sign-in, so anyone here can act as anyone.",
        )
        return
    person = who()
    held = {"Roles": ", ".join(sorted(person.roles)), "Teams": ", ".join(sorted(person.teams)) or None}
    render.html(tag("div.text", person.name), render.facts(held))
    if settings.has_sessions:
        hint = "To sign in again, you will need a new link." if settings.invitations else None
        st.button("Sign out", on_click=_sign_out, icon=":material/logout:", help=hint)
    _watch(sight(person))


@st.fragment(run_every=10)
def _watch(drawn_with: str) -> None:
    if obstacle() or sight(who()) != drawn_with:
        st.rerun()
