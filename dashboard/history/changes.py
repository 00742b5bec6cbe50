"""The differences between two states."""

import streamlit as st
from markupsafe import Markup

from pausedesk.dashboard import downloads, render, values
from pausedesk.dashboard.render import tag
from pausedesk.history.inspection import ABSENT, StateChange

MOST_ROWS = 100
CELL_LIMIT = 4000


def draw(changes: list[StateChange]) -> None:
    with st.container(key="changes"):
        render.html(*map(_change, changes[:MOST_ROWS]))
    note_if_cut(len(changes))
    st.caption("Export the changes")
    downloads.buttons("changes", lambda _: (change.as_row() for change in changes))


def note_if_cut(rows: int) -> None:
    if rows > MOST_ROWS:
        st.caption(f"The first {MOST_ROWS} of {rows:,}. The export has them all.")


def _change(change: StateChange) -> Markup:
    sides = [
        tag(f"div.side.{tone}", values.excerpt(value, CELL_LIMIT))
        for value, tone in ((change.before, "red"), (change.after, "green"))
        if value is not ABSENT
    ]
    both = Markup("<span>→</span>").join(sides)
    kind = "" if change.kind == "changed" else tag("span.muted", f" {change.kind}")
    return tag("div.change", tag("div", tag("span.mono", change.path), kind), tag("div.sides", both))
