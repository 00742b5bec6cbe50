"""For admins: count what the desk keeps of some threads, an owner or a customer, and erase it."""

from typing import Any

import streamlit as st

from pausedesk.dashboard import render, session, sources
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import tag
from pausedesk.models.erasure import Erasure, Subject

SHOWN = 10
_KINDS = {"Customer": "The customer's id", "Owner": "The owner's name", "Threads": "Their ids, one on each line"}


def page() -> None:
    desk = session.desk()
    desk.access.require(who(), "administer")
    st.title("Erasure", anchor=False)
    st.caption(
        "Erasing removes questions, state, answers, reasons, comments and names from all that the desk keeps. "
        "Who decided, when and how stays, and so do the amounts and ids that the books need."
    )
    kind = st.segmented_control("Erase by", list(_KINDS), default="Customer", required=True, key="erase-by")
    # Nothing that is typed here goes into the URL, and so into a browser's history or a proxy's log.
    with st.form("erasure", border=False, width=560):
        text = (st.text_area if kind == "Threads" else st.text_input)(_KINDS[kind], key=f"erase-{kind}")
        source = st.selectbox("Source", sources.names(), None, placeholder="All") if sources.names() else None
        is_asked = st.form_submit_button("Count what goes…", type="primary")
    if is_asked:
        st.session_state.pop("erased", None)
        thread_ids = tuple(filter(None, map(str.strip, text.splitlines())))
        named: dict[str, Any] = {"thread_ids": thread_ids} if kind == "Threads" else {kind.lower(): text}
        subject = Subject(**named, source=source)
        with st.spinner("Counting"):
            counted = desk.erasures.erase(who(), subject, dry_run=True)
        if counted.figures:
            _confirm(subject, counted)
        else:
            st.session_state["erased"] = who().name, subject, counted
    name, subject, result = st.session_state.get("erased", (None, None, None))
    if name == who().name:
        if result.spared:
            render.notice("Some of it is erased." if result.figures else "Nothing is erased.", "orange")
        elif result.figures:
            render.notice("Erased.", "green")
        else:
            render.notice(f"There is nothing to erase. {subject.nothing_found}", "gray")
        _draw(result)


@st.dialog("Erase for good?")
@session.showing_errors()
def _confirm(subject: Subject, counted: Erasure) -> None:
    session.desk().access.require(who(), "administer")
    render.html(render.facts({"Owner": subject.owner, "Customer": subject.customer}))
    _draw(counted)
    with st.container(horizontal=True):
        # The second click of a double click would find it all erased, and say that something has changed.
        if st.button("Erase", type="primary", key=f"erase-{counted.mark}") and "erased" not in st.session_state:
            with st.spinner("Erasing"):
                result = session.desk().erasures.erase(who(), subject, confirmed=counted.mark)
                st.session_state["erased"] = who().name, subject, result
        if st.button("Cancel") or "erased" in st.session_state:
            st.rerun()


def _draw(result: Erasure) -> None:
    _list("Not erased", [each.sentence for each in result.spared], "orange")
    render.html(render.facts({name.capitalize(): f"{count:,}" for name, count in result.figures.items()}))
    _list("Threads", [_name(*place) for place in result.erased], "gray")
    there = "Still in the application's store, where the desk deletes nothing"
    _list(there, [_name(*place) for place in result.still_in_source], "blue")


def _name(source: str, thread_id: str) -> str:
    return f"{thread_id} in {source}" if sources.names() else thread_id


def _list(title: str, lines: list[str], tone: render.Tone) -> None:
    if lines:
        more = [tag("div.muted", f"and {len(lines) - SHOWN:,} more")] * (len(lines) > SHOWN)
        render.notice(
            tag("div", tag("div.name", title), *(tag("div.text", line) for line in lines[:SHOWN]), *more), tone
        )
