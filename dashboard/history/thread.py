"""One thread: where it stands, its namespaces, its timeline, and one checkpoint. The whole view is in the URL."""

from dataclasses import replace
from datetime import datetime, timedelta

import streamlit as st

from pausedesk.dashboard import browser, downloads, render, session, sources
from pausedesk.dashboard.history import checkpoint, steps
from pausedesk.dashboard.history.steps import ThreadAddress
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import tag
from pausedesk.desk.sources import Source
from pausedesk.errors import Ambiguous, Erased
from pausedesk.history.export import Rows
from pausedesk.history.thread import Story
from pausedesk.history.timeline import Branch
from pausedesk.models.people import Person

MOST_PAUSES = 5
_NO_REASON = (
    "The checkpoints do not say why it stopped. A breakpoint, a crash, a recursion limit and a run that is still "
    "going all look like this."
)


def page() -> None:
    view = ThreadAddress.from_url()
    if not view.id:
        st.title("No thread is chosen", anchor=False)
        session.link("threads", "Browse the threads", "history")
        return
    try:
        source = sources.of_thread(view.id)
    except Ambiguous as doubt:
        st.title("Which source?", anchor=False)
        for name in doubt.sources:
            session.link("thread", render.label(f"{view.id} in {name}"), "history", **view.query(), source=name)
        return
    try:
        story = source.history.story(who(), view.id, part=view.part, page=view.page, at=view.at)
    except Erased as erased:
        render.notice(render.words(str(erased)), "gray")
        session.link("audit", "What was decided", "verified", thread=view.id)
        return
    _header(source, view, story)
    _pauses_and_errors(story)
    about, tree = st.columns(2, border=True)
    with about:
        _facts(source, view, story)
    with tree:
        _tree(view, story)
    if not story.steps:
        render.notice("This thread has no checkpoint in that subgraph.")
        return
    asked, view = view.at, replace(view, at=view.at or story.steps[-1].checkpoint_id)
    left, right = st.columns(2)
    with left:
        steps.draw(view, story)
    with right, st.container(key="checkpoint", border=True), session.showing_errors():
        checkpoint.draw(view, story)
    browser.mount("reveal", asked or "", key="hidden-reveal")


def _header(source: Source, view: ThreadAddress, story: Story) -> None:
    def checkpoints(person: Person) -> Rows:
        found = source.history.checkpoints(person, view.id, part=view.part)
        return (row | {"created_at": datetime.fromisoformat(row["created_at"])} for row in found)

    with render.bar():
        render.html(tag("div.heading", view.id), sources.pill(source.name), render.pill(story.status))
        with st.popover("Export", icon=":material/download:"):
            st.caption("The timeline, a row for each step")
            downloads.buttons(
                "timeline",
                lambda person: (step.as_row() for step in source.history.steps(person, view.id, part=view.part)),
            )
            st.caption("Every checkpoint, with its state")
            downloads.buttons("checkpoints", checkpoints)


def _pauses_and_errors(story: Story) -> None:
    for pause in story.pauses[:MOST_PAUSES]:
        with render.bar(wrap=False):
            if names := story.refusals.get(pause.id):
                ended = (
                    f"{'Given up' if pause.error else 'Refused'} by {' and '.join(names)} at {render.path(pause.path)}"
                )
                render.notice(tag("div.name", ended) + (steps.explained(pause.error) if pause.error else ""))
                continue
            place = f"{pause.status.capitalize()} at {render.path(pause.path)}"
            heading = tag("div.name", f"{place}, since {render.moment(pause.since)}")
            if pause.error:
                render.notice(heading + steps.explained(pause.error), "red")
            else:
                render.notice(heading, "blue")
            view = {} if pause.kind in ("question", "breakpoint") else {"view": "trouble"}
            session.link("inbox", "Review", "rule", **view, pause=pause.id)
    if len(story.pauses) > MOST_PAUSES:
        st.caption(f"It stands at {len(story.pauses) - MOST_PAUSES:,} more places, which the inbox lists.")
    for error in story.errors[:MOST_PAUSES]:
        render.notice(steps.explained(error), "red")
    if not story.errors and any(pause.kind == "stuck" and pause.id not in story.refusals for pause in story.pauses):
        st.caption(_NO_REASON)


def _facts(source: Source, view: ThreadAddress, story: Story) -> None:
    results = source.results
    standing = results.standing(who(), view.id)
    outcome = results.of_thread(who(), view.id) if story.status == "done" else standing and standing.text
    facts = {
        "Outcome": outcome and render.words(outcome),
        "Graph": story.graph or tag("div.muted", "unknown"),
        "Owner": story.owner,
        "Team": story.team,
        "Started": render.moment(story.started_at),
        "Working": steps.duration(story.working),
        "Waiting for people": steps.duration(story.waiting) if story.waiting else "none",
        "Between runs": steps.duration(story.resting) if story.resting > timedelta() else None,
    }
    render.html(render.facts(facts))
    if story.rerun_of:
        session.link("comparison", "Beside its original", "compare_arrows", id=view.id, source=source.name)


def _tree(view: ThreadAddress, story: Story) -> None:
    total = sum(branch.checkpoints for branch in story.tree)
    lines: list[tuple[str | None, object, str]] = [
        (None, tag("div", "All namespaces"), render.count(total, "checkpoint"))
    ]
    for branch in story.tree:
        indented = steps.indented(branch.path[-1] if branch.path else "parent graph", len(branch.path))
        lines.append(("|".join(branch.path), indented, _size(branch)))
    with st.container(gap=None, key="tree"):
        for position, (part, name, size) in enumerate(lines):
            with st.container(key=f"row-linked-part-{position}{'-chosen' * (part == view.part)}", gap=None):
                render.html(render.row((name, tag("div.muted", size)), "minmax(0, 1fr) auto"))
                label = "all namespaces" if part is None else render.label(part or "the parent graph")
                ThreadAddress(id=view.id, part=part, against=view.against).link(f"Show {label}")


def _size(branch: Branch) -> str:
    calls = f"{len(branch.namespaces):,} calls, " if len(branch.namespaces) > 1 else ""
    return calls + render.count(branch.checkpoints, "checkpoint")
