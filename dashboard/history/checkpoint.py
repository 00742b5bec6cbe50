"""One checkpoint of a thread: what changed in it, or between it and another, and its state."""

from dataclasses import replace

import streamlit as st
from markupsafe import Markup

from pausedesk.dashboard import render, sources, values
from pausedesk.dashboard.history import changes, rerun, steps
from pausedesk.dashboard.history.changes import CELL_LIMIT, MOST_ROWS
from pausedesk.dashboard.history.steps import ThreadAddress
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import tag
from pausedesk.history.inspection import Crossing, Inspection, State
from pausedesk.history.thread import Story
from pausedesk.history.timeline import Step
from pausedesk.models.data import cut


def draw(view: ThreadAddress, story: Story) -> None:
    assert view.at is not None
    against = view.against if view.against != view.at else None
    found = sources.of_thread(view.id).history.inspect(who(), view.id, view.at, against=against)
    state, step = found.state, next((step for step in story.steps if step.checkpoint_id == view.at), None)
    render.html(
        tag("div.lead.text", render.path([*state.path, step.label]) if step else _place(state)),
        tag("div.muted", f"Step {state.step} · {render.moment(state.at, seconds=True)}"),
    )
    _compare_controls(view, found)
    rerun.offer(view, state)
    if state.unreadable:
        render.notice(f"This checkpoint cannot be read: {state.unreadable}", "red")
    else:
        _changes(found, compared=bool(against))
        _state(found)
    if step:
        _events(step)
    names = {"checkpoint_ns": state.checkpoint_ns or "(empty: the parent graph)", "Checkpoint": state.checkpoint_id}
    render.html(render.facts({title: tag("div.mono", name) for title, name in names.items()}))
    if step and step.branched_from:
        ThreadAddress(id=view.id, at=step.branched_from).link("Where this branch began", "call_split")


def _compare_controls(view: ThreadAddress, found: Inspection) -> None:
    if not view.against:
        replace(view, against=view.at).link("Compare with another", "compare_arrows")
        return
    words = "Now choose the other checkpoint in the timeline."
    if found.other and view.against != view.at:
        words = f"Compared with step {found.other.step} of {_place(found.other)}."
    with render.bar(wrap=False):
        render.notice(words, "orange")
        replace(view, against=None).link("Stop comparing", "close")


def _changes(found: Inspection, *, compared: bool) -> None:
    if found.state.input is not None and not compared:
        st.subheader("Input", anchor=False)
        values.show(found.state.input, "input")
        if not found.changes:
            return
    st.subheader("From the earlier to the later" if compared else "What changed", anchor=False)
    if found.changes is None:
        st.caption("Unknown: the checkpoint to compare it with was not saved, or cannot be read.")
    elif found.changes:
        changes.draw(found.changes)
    elif not found.unknown:
        st.caption("The two states are the same." if compared else "Nothing in the state.")
    if found.unknown:
        render.notice(f"Unknown for {', '.join(found.unknown)}: only the graph can rebuild a delta channel.")


def _state(found: Inspection) -> None:
    state, crossing = found.state.values, found.crossing
    if not state:
        return
    st.subheader("State", anchor=False)
    if crossing and not crossing.finished:
        st.caption("The subgraph has not returned, so no key has crossed to the parent yet.")
    rows = [
        tag("div", tag("span.mono", key) + " " + (_crossing_pills(key, crossing) if crossing else ""))
        + tag("div.held", values.excerpt(value, CELL_LIMIT))
        for key, value in list(state.items())[:MOST_ROWS]
    ]
    with st.container(key="state"):
        render.html(*(tag("div.change", row) for row in rows))
    changes.note_if_cut(len(state))


def _crossing_pills(key: str, crossing: Crossing) -> Markup:
    marks = render.pill("from parent", "blue") if key in crossing.given else Markup()
    if place := crossing.returned.get(key):
        marks += render.pill("crossed" if place == key else f"crossed to {cut(place, 40)}", "green")
    return marks or render.pill("private" if crossing.finished else "private so far", "gray")


def _events(step: Step) -> None:
    told = [(at, event) for at, event in enumerate(step.events[: steps.MOST_EVENTS]) if event.value is not None]
    if told:
        st.subheader("What happened next", anchor=False)
    for at, event in told:
        if event.kind == "error":
            render.notice(tag("div.name", event.title) + steps.explained(str(event.value)), "red")
            if event.traceback:
                trace = tag("div.traceback", event.traceback)
                render.html(tag("details", tag("summary", "Traceback"), trace))
        else:
            render.html(tag("div.name", event.title), tag("div.muted", render.moment(event.at)) if event.at else "")
            values.show(event.value, f"event-{at}")


def _place(state: State) -> str:
    return render.path(state.path) or "the parent graph"
