"""For admins: who is signed in, and which account each name belongs to."""

from collections.abc import Callable
from dataclasses import dataclass

import streamlit as st

from pausedesk.dashboard import render, session
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import tag
from pausedesk.errors import Refused
from pausedesk.models.people import Person
from pausedesk.models.search import finds
from pausedesk.people.sessions import Sessions

SHOWN = 50
_WIDTHS = "minmax(0, 2fr) minmax(0, 2fr) minmax(0, 2fr)"
Rows = dict[str, tuple[str, str, str]]


@dataclass(frozen=True)
class _List:
    heading: str
    titles: tuple[str, str, str]
    rows: Callable[[], Rows]
    label: str
    effect: str
    act: Callable[[Sessions, Person, str], object]


def page() -> None:
    desk = session.desk()
    st.title("Sessions", anchor=False)

    def signed_in() -> Rows:
        return {
            each.id: (
                each.person,
                ", ".join(each.groups),
                f"{render.moment(each.created_at)} to {render.moment(each.expires_at)}",
            )
            for each in desk.sessions.open(who())
        }

    def names() -> Rows:
        return {each.person: (each.person, each.subject, each.issuer) for each in desk.sessions.accounts(who())}

    desk.access.require(who(), "administer")
    wanted = st.text_input("Find a person", key="person-named", bind="query-params", width=320)
    ending = "Ending a session ends its tabs and export links at once. Its person can sign in again."
    _draw(_List("Signed in", ("Person", "Groups", "Lasts"), signed_in, "End", ending, Sessions.end), wanted)
    untying = "A name belongs to the account that first signed in with it. Once untied, the next account gets it."
    _draw(_List("Names", ("Name", "Subject", "Issuer"), names, "Untie", untying, Sessions.untie), wanted)


def _draw(listed: _List, wanted: str) -> None:
    st.subheader(listed.heading, anchor=False)
    st.caption(listed.effect)
    rows = [(key, cells) for key, cells in listed.rows().items() if finds(wanted, cells[0])]
    render.head(listed.titles, _WIDTHS, after=80, key=f"row-head-{listed.label}")
    for position, (key, cells) in enumerate(rows[:SHOWN]):
        with render.bar(f"row-{listed.label}-{position}", wrap=False):
            render.html(render.row((tag("div.text", cell) for cell in cells), _WIDTHS))
            if st.button(f"{listed.label}…", key=f"{listed.label}-{key}", width=80):
                _confirm(listed, key, cells)
    if len(rows) > SHOWN:
        st.caption(f"The first {SHOWN} of {len(rows):,}.")


@st.dialog("Are you sure?")
@session.showing_errors()
def _confirm(listed: _List, key: str, cells: tuple[str, str, str]) -> None:
    """It acts on the row that it shows, wherever that has moved to meanwhile."""
    render.html(render.facts(dict(zip(listed.titles, cells, strict=True))))
    st.caption(listed.effect)
    with st.container(horizontal=True):
        if st.button(listed.label, type="primary", key=f"confirm-{listed.label}-{key}"):
            if listed.rows().get(key) != cells:
                raise Refused("This has changed since it was shown. Nothing was done")
            listed.act(session.desk().sessions, who(), key)
            st.rerun()
        if st.button("Cancel"):
            st.rerun()
