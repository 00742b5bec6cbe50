"""What pages share: the process's desk, and each browser session's links and pages."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from typing import ParamSpec, TypeVar

import streamlit as st

from pausedesk.applying.loops import Activity
from pausedesk.bootstrap.desk import Desk
from pausedesk.dashboard import render
from pausedesk.dashboard.extension import Extension
from pausedesk.errors import DeskError
from pausedesk.models.days import Days
from pausedesk.models.inbox import Page, last_page
from pausedesk.models.threads import DEFAULT_SOURCE

P = ParamSpec("P")
T = TypeVar("T")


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
    """A plug-in belongs to the default source. While that is behind, it must not take the others' pages with it."""
    return Extension() if desk().sources.behind(DEFAULT_SOURCE) else process.extension


def link(page: str, label: str, icon: str | None = None, /, **query: str | None) -> None:
    """Draw a link to a page. Its target is in the URL, so a redraw of the list cannot change where a click leads.

    `source` is left out on a desk that has only one.
    """
    given = {key: value for key, value in query.items() if value and (key != "source" or desk().sources.are_several)}
    st.page_link(st.session_state["pages"][page], label=label, icon=icon and f":material/{icon}:", query_params=given)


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


@contextmanager
def paged(key: str, size: int, read: Callable[..., Page[T]], query: object) -> Iterator[Page[T]]:
    """The page of a list that the URL names, with its pager below the block. Another query starts at page 1."""
    if st.session_state.get(f"{key}-query", query) != query and key in st.session_state:
        st.session_state[key] = 1
    st.session_state[f"{key}-query"] = query
    number = st.session_state.get(key) or page_number(st.query_params.get(key, ""))
    yield (found := read(query, limit=size, offset=(number - 1) * size))
    if not found.total:
        return
    if st.session_state.get(key, 1) > (last := last_page(found.total, size)):
        st.session_state[key] = last
        st.rerun()
    if last > 1:
        st.pagination(last, key=key, bind="query-params")


def page_number(linked: str) -> int:
    """The page that a link names, or the first if it names none."""
    return max(int(linked[:9]), 1) if linked[:9].isdecimal() else 1


def choose_days(label: str = "", start: date | None = None) -> Days:
    """Days in the reader's zone, which are in the URL. Reversed days raise, so draw this as the last filter."""
    zone = render.zone()
    with st.container(horizontal=True, wrap=False, width="content"):
        first, last = (
            st.date_input(
                title,
                start if key == "from" else None,
                date(2000, 1, 1),
                format="YYYY-MM-DD",
                key=key,
                bind="query-params",
                width=max(160, 7 * len(title)),
            )
            for key, title in (("from", f"{label} from".strip().capitalize()), ("to", f"To ({zone})"))
        )
    return Days(first, last, zone)
