"""One checkpoint of a thread: what changed in it, or between it and another, and its state."""

from dataclasses import replace

import streamlit as st
from markupsafe import Markup

from pausedesk.dashboard import render, sources, values
from pausedesk.dashboard.history import changes, rerun, steps
from pausedesk.dashboard.history.changes import CELL_LIMIT, MOST_ROWS
from pausedesk.dashboard.history.steps import View
from pausedesk.dashboard.identity import who
from pausedesk.history.inspection import Crossing, Inspection, State
from pausedesk.history.thread import Story
from pausedesk.history.timeline import Step
from pausedesk.models.data import cut


def draw(view: View, story: Story) -> None:
    assert view.at is not None
    against = view.against if view.against != view.at else None
    found = sources.of_thread(view.id).history.inspect(who(), view.id, view.at, against=against)
    state, step = found.state, next((step for step in story.steps if step.checkpoint_id == view.at), None)
    render.html(
        render.span(render.path([*state.path, step.label]) if step else _place(state), "lead text"),
        render.span(f"Step {state.step} · {render.moment(state.at, seconds=True)}", "muted"),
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
    render.html(render.facts({title: render.span(name, "mono") for title, name in names.items()}))
    if step and step.branched_from:
        View(id=view.id, at=step.branched_from).link("Where this branch began", ":material/call_split:")


def _compare_controls(view: View, found: Inspection) -> None:
    if not view.against:
        replace(view, against=view.at).link("Compare with another", ":material/compare_arrows:")
        return
    words = "Now choose the other checkpoint in the timeline."
    if found.other and view.against != view.at:
        words = f"Compared with step {found.other.step} of {_place(found.other)}."
    with render.bar(wrap=False):
        render.notice(words, "orange")
        replace(view, against=None).link("Stop comparing", ":material/close:")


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
        render.span(render.span(key, "mono", "span") + " " + (_crossing_pills(key, crossing) if crossing else ""), "")
        + render.span(values.excerpt(value, CELL_LIMIT), "held")
        for key, value in list(state.items())[:MOST_ROWS]
    ]
    with st.container(key="state"):
        render.html(*(render.span(row, "change") for row in rows))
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
            render.notice(render.span(event.title, "name") + steps.explained(str(event.value)), "red")
            if event.traceback:
                trace = render.span(event.traceback, "traceback")
                render.html(render.tag("details", render.tag("summary", "Traceback"), trace))
        else:
            render.html(
                render.span(event.title, "name"), render.span(render.moment(event.at), "muted") if event.at else ""
            )
            values.show(event.value, f"event-{at}")


def _place(state: State) -> str:
    return render.path(state.path) or "the parent graph"
