"""The sidebar's launcher: a form for any loaded graph, and the live progress of the last launch."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import groupby
from uuid import uuid4

import streamlit as st

from pausedesk.dashboard import browser, fields, render, session, sources
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import tag
from pausedesk.dashboard.workspace.outcomes import worker_status
from pausedesk.desk.sources import Source
from pausedesk.errors import DeskError, NotFound
from pausedesk.formats.forms import EMPTY, Field, form_for
from pausedesk.graphs.attached import Attached
from pausedesk.graphs.inputs import input_schema
from pausedesk.models.data import digest
from pausedesk.models.decisions import Launch
from pausedesk.models.people import Person

# A click that comes this long after a refusal is a new try, and not a repeat of the click that was refused.
NEW_TRY_SECONDS = 5


@dataclass
class _Opening:
    """One opening of a section. All its clicks share an idempotency key, so a repeated click launches nothing new."""

    key: str = field(default_factory=lambda: uuid4().hex)
    refusal: str = ""
    refused_at: float = 0
    has_launched: bool = False


def sidebar() -> None:
    desk = session.desk()
    opened = desk.sources.opened(who())
    graphs = {
        f"{source.name}: " * desk.sources.are_several + attached.name: (source, attached)
        for source in opened
        for attached in source.launcher.graphs(launching_person())
    }
    if opened and all(source.launcher.off for source in opened):
        render.text(opened[0].launcher.off, "muted")
    elif graphs and desk.access.may(launching_person(), "launch"):
        title = "Launch a demo" if all(attached.built_in for _, attached in graphs.values()) else "Launch a graph"
        # Graphs that come with an example are listed first, so that Launch works with nothing typed.
        names = sorted(graphs, key=lambda name: graphs[name][1].built_in and not graphs[name][1].example)
        section(title, "play_arrow", lambda: _launch_form(*graphs[st.selectbox("Graph to launch", names)]))
    elif sum(len(source.registry.graphs) for source in opened if not source.launcher.off) > len(graphs):
        st.caption("Developers can launch graphs here.")
    session.extension().sidebar()
    if launch_id := st.session_state.get("launch"):
        _progress(launch_id)


def section(title: str, icon: str, draw: Callable[[], None]) -> None:
    """An expander for the sidebar. Its content is drawn only while it is open, so that it does not slow every click."""
    key = f"section-{title}"
    opened = st.expander(title, icon=f":material/{icon}:", key=key, on_change=_on_toggle, args=(key,))
    if opened.open:
        # A launch closes its section, so this one has been opened again. The toggle's callback could not tell: the
        # second half of a double click also reports the section as open.
        if _opening().has_launched:
            st.session_state["opening"] = _Opening()
        with opened:
            draw()
            if refusal := _opening().refusal:
                render.notice(refusal, "red")


def choose_team(key: str) -> None:
    if teams := sorted(who().teams):
        choices = [*teams, ""] if len(teams) == 1 else ["", *teams]
        st.selectbox("Limit to a team", choices, format_func=lambda team: team or "Everyone sees it", key=key)


def start(record: Callable[[str], Launch]) -> None:
    """A button's callback. `record` is given the idempotency key. If it is refused, its form stays open and filled."""
    if _opening().refusal and time.monotonic() > _opening().refused_at + NEW_TRY_SECONDS:
        st.session_state["opening"] = _Opening()
    opening = _opening()
    try:
        st.session_state["launch"] = record(opening.key).id
    except DeskError as error:
        opening.refusal, opening.refused_at = str(error), time.monotonic()
    else:
        opening.has_launched, opening.refusal = True, ""
        _close_sections()


def _opening() -> _Opening:
    opening: _Opening = st.session_state.setdefault("opening", _Opening())
    return opening


def _on_toggle(key: str) -> None:
    if st.session_state[key]:
        _close_sections(but=key)
    if _opening().refusal:
        st.session_state["opening"] = _Opening()


def _close_sections(but: str = "") -> None:
    st.session_state.update({key: False for key in st.session_state if str(key).startswith("section-") and key != but})


def launching_person() -> Person:
    """With no sign-in anyone can act as anyone, so whoever may not launch does it as the developer."""
    desk = session.desk()
    if desk.settings.has_sign_in or desk.access.may(who(), "launch"):
        return who()
    return desk.settings.local_person("developer")


def _launch_form(source: Source, attached: Attached) -> None:
    render.text(attached.description, "muted.text")
    schema, key = input_schema(attached), "-".join(["input", *sources.query(source.name).values(), attached.name])
    example = dict(attached.example) if attached.example else EMPTY
    ways = ("Form", "JSON") if schema else ("JSON",)
    way = st.segmented_control("Input", ways, default=ways[0], required=True, key=f"way-{key}")
    if schema and way == "Form":
        # A state's keys are not required, because nodes write most of them. Empty fields are left out of the input.
        read = fields.draw(
            form_for(schema | ({} if attached.input_model else {"required": []}), "Input", example, key=key)
        )
    else:
        read = fields.draw(Field(key=f"json-{key}", name="Input", kind="json", initial=example))
    st.text_input(
        "Thread id", key="launch-thread", placeholder="New", help="A finished thread's id starts its next turn."
    )
    choose_team("launch-team")

    def launch(key: str) -> Launch:
        given = {} if (given := read()) is EMPTY else given
        thread_id, team = st.session_state["launch-thread"].strip() or None, st.session_state.get("launch-team")
        key = digest([key, attached.name, given, thread_id, team])
        return (
            session.desk()
            .sources[source.name]
            .launcher.launch(
                launching_person(), attached.name, given, thread_id=thread_id, key=key, team=team, watch=True
            )
        )

    st.button("Launch", key=f"launch-{attached.name}", type="primary", width="stretch", on_click=start, args=(launch,))
    if launching_person().name != who().name:
        st.caption("It is launched as developer, so that you can decide it.")


@st.fragment
def _progress(launch_id: int) -> None:
    pulse, is_running = browser.pulse(), False
    with st.container(border=True, key="progress", gap="xsmall"), session.showing_errors():
        source = session.desk().sources.of_launch(who(), launch_id)
        launch = source.launcher.status(who(), launch_id)
        render.html(sources.pill(source.name), tag("div.mono", launch.thread_id))
        if is_running := launch.status == "recorded":
            render.notice("Running. It goes on if you close this tab.", "blue")
        else:
            _outcome(source, launch)
        lines = []
        for namespace, steps in groupby(launch.progress or (), key=lambda step: step["namespace"]):
            place = tag("span.muted", f"{render.path(namespace.split('|')) or 'parent'}: ")
            lines.append(tag("div.text", place, ", ".join(step["node"] for step in steps)))
        render.html(*lines[-8:])
    browser.mount("pulse", pulse | {"eager": is_running}, key="hidden-progress")


def _outcome(source: Source, launch: Launch) -> None:
    try:
        thread = source.history.thread(who(), launch.thread_id)
    except NotFound as missing:
        # A run can fail before its first checkpoint.
        render.notice(launch.detail or str(missing), "red")
        return
    if launch.detail and launch.attempts == 0:
        render.notice(launch.detail, "red")
        return
    tone: render.Tone = "green" if worker_status(thread) == "succeeded" else "gray"
    if thread.pauses:
        tone = "red" if thread.pauses[0].error else "blue"
    render.notice(render.words(source.results.of_thread(who(), launch.thread_id)), tone)
    with st.container(horizontal=True, gap="xsmall"):
        if thread.pauses:
            view = {"view": "trouble"} if thread.pauses[0].error else {}
            session.link("inbox", "Open it", "rule", **view, pause=thread.pauses[0].id)
        session.link("thread", "Its history", "history", id=launch.thread_id, source=source.name)
