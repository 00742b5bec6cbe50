"""A page of a thread's timeline, and the links that move about in it."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Self

import streamlit as st
from markupsafe import Markup

from pausedesk.dashboard import render, sources
from pausedesk.history.events import Event, Kind
from pausedesk.history.explanations import explanation_of
from pausedesk.history.thread import Story
from pausedesk.history.timeline import Step
from pausedesk.models.data import as_text, cut

ERROR_LIMIT = 2000
MOST_EVENTS = 12
TONES: dict[Kind, render.Tone] = {
    "question": "blue",
    "breakpoint": "blue",
    "answer": "green",
    "decision": "green",
    "vote": "gray",
    "comment": "gray",
    "retry": "orange",
    "error": "red",
    "unreadable": "red",
}
_WIDTHS = "3.6rem minmax(0, 1fr) auto"
# The parent graph's namespace is empty, which in a URL would mean no filter. A colon stands for it there, because no
# node's name can contain one.
_PARENT = ":"


@dataclass(frozen=True, kw_only=True)
class View:
    """The query of a thread's URL."""

    id: str
    part: str | None = None
    page: int | None = None
    at: str | None = None
    against: str | None = None

    @classmethod
    def from_url(cls) -> Self:
        given = st.query_params.get
        page, part = given("page", "")[:9], given("part") or None
        return cls(
            id=given("id", ""),
            part="" if part == _PARENT else part,
            page=int(page) if page.isdecimal() else None,
            at=given("at") or None,
            against=given("against") or None,
        )

    def query(self) -> dict[str, str]:
        parts = vars(self) | {"part": _PARENT if self.part == "" else self.part}
        return {name: str(value) for name, value in parts.items() if value}

    def link(self, label: str, icon: str | None = None) -> None:
        st.page_link(
            st.session_state["pages"]["thread"],
            label=label,
            icon=icon,
            query_params=self.query() | sources.query(st.query_params.get("source")),
        )


def draw(view: View, story: Story) -> None:
    with render.bar():
        st.subheader("Timeline", anchor=False)
        if story.pages > 1:
            key = f"steps-{story.page}-of-{story.pages}"
            st.pagination(story.pages, default=story.page, width=330, key=key, on_change=_go_to_page, args=(key,))
    with st.container(gap=None, key="timeline"):
        day = None
        for position, step in enumerate(story.steps):
            if day != (day := f"{render.local(step.at):%Y-%m-%d, %Z}"):
                render.text(day, "muted day")
            mark = "-chosen" if step.checkpoint_id == view.at else "-other" * (step.checkpoint_id == view.against)
            with st.container(key=f"row-linked-step-{position}{mark}", gap=None):
                render.html(render.row(_cells(step), _WIDTHS), *_events(step))
                name = render.label(" ".join([*step.path, step.label]))
                replace(view, at=step.checkpoint_id, page=None).link(f"Open {name}")


def line(step: Step) -> Markup:
    """The step with its events, for a list that has no times."""
    return render.join([_cells(step)[1], *_events(step)])


def duration(time: timedelta) -> str:
    """Like `render.duration`, but precise below a minute, because most steps take under a second."""
    seconds = time.total_seconds()
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s" if seconds < 60 else render.duration(time)


def indented(content: object, depth: int) -> Markup:
    for _ in range(min(depth, 8)):
        content = render.span(content, "nested")
    return render.span(content, "")


def explained(error: str) -> Markup:
    """The error's text, below an explanation in plain words if there is one."""
    raw = cut(error, ERROR_LIMIT)
    if (known := explanation_of(raw)) is None:
        return render.span(raw)
    return (
        render.span(f"{known.kind.capitalize()} error", "name")
        + render.span(known.text)
        + render.span(raw, "mono quoted")
    )


def _go_to_page(key: str) -> None:
    st.query_params["page"] = str(st.session_state[key])


def _cells(step: Step) -> tuple[Markup, ...]:
    name = render.span(f"{render.path(step.path)} › " if step.path else "", "muted", "span")
    name += render.span(step.label, "name" if step.nodes not in ([], ["__start__"]) else "muted", "span") + " "
    name += render.pill(f"run {step.run:,}", "orange") if step.run > 1 else ""
    name += render.pill("branch", "orange") if step.branched_from else ""
    wrote = render.span(f"wrote {', '.join(step.wrote)}", "muted") if step.wrote else ""
    took = render.span("" if step.working is None else duration(step.working), "muted")
    took += render.pill(f"waited {duration(step.waiting)}", "blue") if step.waiting else ""
    return (
        render.span(f"{render.local(step.at):%H:%M:%S}", "muted"),
        indented(name + wrote, len(step.path)),
        render.span(took, "took"),
    )


def _events(step: Step) -> list[Markup]:
    lines = [
        render.span(render.span(event.title, "name", "span") + _short_value(event), f"event {TONES[event.kind]}")
        for event in step.events[:MOST_EVENTS]
    ]
    more = len(step.events) - MOST_EVENTS
    return [*lines, render.span(f"and {more:,} more, which the export has", "event gray")] if more > 0 else lines


def _short_value(event: Event) -> str:
    value = event.value
    if event.kind == "question" and isinstance(value, dict):
        value = value.get("title") or value.get("question") or value
    return "" if value is None else f": {cut(as_text(value), 160)}"
