"""What pages share: the process's desk, and each browser session's links and pages."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from typing import Any, ParamSpec

import streamlit as st

from pausedesk.applying.loops import Activity
from pausedesk.bootstrap.desk import Desk
from pausedesk.dashboard import render
from pausedesk.dashboard.extension import Extension
from pausedesk.errors import DeskError
from pausedesk.models.days import Days

P = ParamSpec("P")


@dataclass
class _Process:
    desk: Desk | None = None
    extension: Extension = field(default_factory=Extension)
    loops: list[Activity] = field(default_factory=list)


process = _Process()


def desk() -> Desk:
    assert process.desk is not None, "the server sets the desk before it takes requests"
    return process.desk


def extension() -> Extension:
    return process.extension


def link(page: str, label: str, *, icon: str | None = None, **query: str) -> None:
    """Draw a link to a page. Its target is in the URL, so a redraw of the list cannot change where a click leads."""
    st.page_link(st.session_state["pages"][page], label=label, icon=icon, query_params=query)


@contextmanager
def showing_errors() -> Iterator[None]:
    """For a page or a fragment: draw a `DeskError`, such as a refusal or an outage, where the content would be."""
    try:
        yield
    except DeskError as error:
        render.notice(render.words(str(error)), "red")


def redrawn(seconds: float) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Make a function a fragment that draws itself again at this interval, and shows its errors in its place."""
    return lambda draw: st.fragment(showing_errors()(draw), run_every=seconds)


def page_offset(key: str, size: int, *filters: Any) -> int:
    """Where the current page of a list starts. The page is in the URL, and changing a filter goes back to the first."""
    if st.session_state.get(f"{key}-filters", filters) != filters and key in st.session_state:
        st.session_state[key] = 1
    st.session_state[f"{key}-filters"] = filters
    linked = st.query_params.get(key, "")[:9]
    return (int(st.session_state.get(key) or (linked.isdecimal() and int(linked)) or 1) - 1) * size


def pager(key: str, size: int, total: int) -> None:
    """The control that goes with `page_offset`."""
    pages = max(1, -(-total // size))
    if st.session_state.get(key, 1) > pages:
        st.session_state[key] = pages
        st.rerun()
    if pages > 1:
        st.pagination(pages, key=key, bind="query-params")


def choose_days(label: str = "") -> Days:
    """Days in the reader's zone, which are in the URL. Reversed days raise, so draw this as the last filter."""
    zone = render.zone()
    with st.container(horizontal=True, wrap=False, width="content"):
        first, last = (
            st.date_input(
                title,
                None,
                date(2000, 1, 1),
                format="YYYY-MM-DD",
                key=key,
                bind="query-params",
                width=max(160, 7 * len(title)),
            )
            for key, title in (("from", f"{label} from".strip().capitalize()), ("to", f"To ({zone})"))
        )
    return Days(first, last, zone)
