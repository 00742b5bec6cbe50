"""For admins: who is signed in, and which account each name belongs to."""

from collections.abc import Callable
from dataclasses import dataclass

import streamlit as st

from pausedesk.dashboard import render, session
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import tag
from pausedesk.errors import Refused
from pausedesk.models.search import finds

SHOWN = 50
_WIDTHS = "minmax(0, 2fr) minmax(0, 2fr) minmax(0, 2fr)"
Rows = dict[str, tuple[str, str, str]]


@dataclass(frozen=True)
class AdminList:
    heading: str
    titles: tuple[str, str, str]
    rows: Callable[[], Rows]
    label: str
    effect: str
    act: Callable[[str], object]


def page() -> None:
    desk = session.desk()
    desk.access.require(who(), "administer")
    st.title("Sessions", anchor=False)

    def names() -> Rows:
        return {each.person: (each.person, each.subject, each.issuer) for each in desk.sessions.accounts(who())}

    effect = "A name belongs to the account that first signed in with it. Once untied, the next account gets it."
    titles = ("Name", "Subject", "Issuer")
    draw(signed_in(), AdminList("Names", titles, names, "Untie", effect, lambda key: desk.sessions.untie(who(), key)))


def signed_in() -> AdminList:
    desk = session.desk()

    def rows() -> Rows:
        return {
            each.id: (
                each.person,
                ", ".join(each.groups),
                f"{render.moment(each.created_at)} to {render.moment(each.expires_at)}",
            )
            for each in desk.sessions.open(who())
        }

    again = "can sign in again" if desk.settings.oidc else "then needs a new link"
    effect = f"Ending a session ends its tabs and export links at once. Its person {again}."
    titles = ("Person", "Groups" if desk.settings.oidc else "", "Lasts")
    return AdminList("Signed in", titles, rows, "End", effect, lambda key: desk.sessions.end(who(), key))


def draw(*lists: AdminList) -> None:
    wanted = st.text_input("Find a person", key="person-named", bind="query-params", width=320)
    for listed in lists:
        _draw(listed, wanted)


def _draw(listed: AdminList, wanted: str) -> None:
    st.subheader(listed.heading, anchor=False)
    st.caption(listed.effect)
    rows = [(key, cells) for key, cells in listed.rows().items() if finds(wanted, cells[0])]
    render.head(listed.titles, _WIDTHS, after=100, key=f"row-head-{listed.label}")
    for position, (key, cells) in enumerate(rows[:SHOWN]):
        with render.bar(f"row-admin-{listed.label}-{position}", wrap=False):
            render.html(render.row((tag("div.text", cell) for cell in cells), _WIDTHS))
            if st.button(f"{listed.label}…", key=f"{listed.label}-{key}", width=100):
                _confirm(listed, key, cells)
    if len(rows) > SHOWN:
        st.caption(f"The first {SHOWN} of {len(rows):,}.")


@st.dialog("Are you sure?")
@session.showing_errors()
def _confirm(listed: AdminList, key: str, cells: tuple[str, str, str]) -> None:
    """It acts on the row that it shows, wherever that has moved to meanwhile."""
    render.html(render.facts(dict(zip(listed.titles, cells, strict=True))))
    st.caption(listed.effect)
    with st.container(horizontal=True):
        if st.button(listed.label, type="primary", key=f"confirm-{listed.label}-{key}"):
            if listed.rows().get(key) != cells:
                raise Refused("This has changed since it was shown. Nothing was done")
            listed.act(key)
            st.rerun()
        if st.button("Cancel"):
            st.rerun()
