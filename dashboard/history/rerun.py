"""Re-running a thread from a checkpoint, and the page that puts the re-run beside its original."""

from uuid import uuid4

import streamlit as st

from pausedesk.dashboard import browser, fields, launcher, render, session, sources, values
from pausedesk.dashboard.history import changes, steps
from pausedesk.dashboard.history.steps import ThreadAddress
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import tag
from pausedesk.errors import BadInput, DeskError, NotFound
from pausedesk.formats.forms import EMPTY, Field
from pausedesk.history.comparison import MOST_STEPS, Side, compare
from pausedesk.history.inspection import State
from pausedesk.models.data import digest

_HOW = (
    "This copies the thread up to here into a new one, and runs that. No answer is copied, and side effects are real. "
    "An edit goes through the state's reducers, and this step's edges are taken again. Its nodes do not run again, so "
    "a way that one chose by a Command stays."
)


def offer(view: ThreadAddress, state: State) -> None:
    source = sources.of_thread(view.id)
    if source.reruns.off or not session.desk().access.may(launcher.launching_person(), "launch"):
        return
    with st.popover("Re-run from here", icon=":material/replay:"):
        if detour := source.reruns.detour(who(), view.id, state.checkpoint_id):
            render.text(f"{detour.why}.", "muted.text")
            if detour.checkpoint_id:
                ThreadAddress(id=view.id, at=detour.checkpoint_id).link(
                    f"Go to step {detour.step} of the parent graph", "replay"
                )
            return
        with st.form(f"rerun-{state.checkpoint_id}", border=False, enter_to_submit=False):
            st.caption(_HOW)
            read = fields.draw(Field(key=f"edit-{state.checkpoint_id}", name="Edit", kind="json"))
            if not st.form_submit_button("Re-run", type="primary"):
                return
        # The comparison's page drops this key, so that a double click makes one thread and a later click another.
        key = st.session_state.setdefault("rerun-key", uuid4().hex)
        try:
            if not isinstance(edit := {} if (given := read()) is EMPTY else given, dict):
                raise BadInput('An edit is a JSON object, such as {"title": "Tides"}')
            key = digest([key, view.id, state.checkpoint_id, edit])
            launch = source.reruns.rerun(launcher.launching_person(), view.id, state.checkpoint_id, edit, key)
        except DeskError as error:
            render.notice(str(error), "red")
            return
    st.switch_page(
        st.session_state["pages"]["comparison"], query_params={"id": launch.thread_id, **sources.query(source.name)}
    )


def page() -> None:
    st.session_state.pop("rerun-key", None)
    st.title("Re-run beside its original", anchor=False)
    _comparison(st.query_params.get("id", ""))


@st.fragment
def _comparison(thread_id: str) -> None:
    pulse, is_running = browser.pulse(), False
    with st.container(), session.showing_errors():
        launch = sources.of_thread(thread_id).launcher.first_of(who(), thread_id)
        if is_running := launch.status == "recorded":
            render.notice("Running. It goes on if you close this tab.", "blue")
        else:
            _draw(thread_id, launch.detail)
    browser.mount("pulse", pulse | {"eager": is_running}, key="hidden-comparison")


def _draw(thread_id: str, error: str | None) -> None:
    try:
        found = compare(sources.of_thread(thread_id).history, who(), thread_id)
    except NotFound as missing:
        render.notice(error or str(missing), "red")
        return
    if found.update:
        st.subheader("The edit", anchor=False)
        values.show(found.update, "update")
    for column, title, side in zip(
        st.columns(2, border=True), ("Original", "Re-run"), (found.original, found.rerun), strict=True
    ):
        with column:
            _side(title, side)
    st.subheader("From the original's state to the re-run's", anchor=False)
    if found.changes:
        changes.draw(found.changes)
    else:
        st.caption("The two states are the same.")


def _side(title: str, side: Side) -> None:
    with render.bar():
        render.html(tag("div.lead", title), render.pill(side.status))
        session.link("thread", "Its history", "history", id=side.thread_id, source=st.query_params.get("source"))
    render.text(side.thread_id, "mono")
    render.html(*(tag("div.change", steps.line(step)) for step in side.steps))
    if side.has_more:
        st.caption(f"The first {MOST_STEPS} steps since they parted. Its history has the rest.")
