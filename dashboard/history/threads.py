"""Every thread, finished or not. The filters are in the URL."""

from datetime import date
from functools import partial
from typing import get_args

import streamlit as st

from pausedesk.dashboard import downloads, render, session, sources
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import tag
from pausedesk.models.threads import ThreadStatus
from pausedesk.store.desk.insights import Period
from pausedesk.store.desk.thread_list import ListedThread, ThreadQuery

PAGE_SIZE = 25
_WIDTHS = "minmax(0, 5fr) minmax(0, 1.2fr) minmax(0, 1.3fr) 5rem 9.6rem"


def page() -> None:
    desk, person = session.desk(), who()
    with render.bar():
        st.title("Threads", anchor=False)
        export = st.container(width="content")
    with st.container(horizontal=True):
        search = st.text_input("Search", placeholder="Id or text", max_chars=200, key="search", bind="query-params")
        source, graph = sources.choose(), choose_graph()
        status = st.selectbox(
            "Status", get_args(ThreadStatus), None, placeholder="Any", key="status", bind="query-params", width=140
        )
        owner = st.text_input("Owner", placeholder="Anyone", max_chars=200, key="owner", bind="query-params", width=150)
        days = session.choose_days("Active")
    query = ThreadQuery(source=source, search=search, graph=graph, status=status, owner=owner.strip(), days=days)
    with export:
        downloads.buttons("threads", lambda holder: desk.threads.export(holder, query))
    with session.paged("threads-page", PAGE_SIZE, partial(desk.threads.page, person), query) as found:
        if not found.total:
            render.notice("Nothing matches." if any(vars(query).values()) else "No thread has run yet.")
            return
        with st.container(gap=None):
            render.head(
                (
                    "Over " * found.has_more + render.count(found.total, "thread"),
                    "Graph",
                    "Owner",
                    "Status",
                    "Last active",
                ),
                _WIDTHS,
            )
            for position, thread in enumerate(found.items):
                with st.container(key=f"row-linked-{position}", gap=None):
                    render.html(render.row(_cells(thread), _WIDTHS))
                    label = f"Open {render.label(thread.thread_id)}"
                    session.link("thread", label, id=thread.thread_id, source=thread.source)


def choose_period(title: str, days: str = "", first: date | None = None) -> Period:
    """Draw a page's title, with the filters for what it counts."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.title(title, anchor=False)
        return Period(source=sources.choose(), graph=choose_graph(), days=session.choose_days(days, first))


def choose_graph() -> str | None:
    graphs = session.desk().threads.graphs(who())
    return st.selectbox("Graph", graphs, None, placeholder="Any", key="graph", bind="query-params", width=170)


def _cells(thread: ListedThread) -> tuple[object, ...]:
    return (
        tag("div.name", sources.pill(thread.source), thread.thread_id) + tag("div.muted", thread.summary),
        thread.graph or tag("div.muted", "unknown"),
        thread.owner or "",
        render.pill(thread.status),
        tag("div.muted", render.moment(thread.updated_at)),
    )
