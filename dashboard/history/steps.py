"""A page of a thread's timeline, and the links that move about in it."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Self

import streamlit as st
from markupsafe import Markup

from pausedesk.dashboard import render, session
from pausedesk.dashboard.render import tag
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
class ThreadAddress:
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
        session.link("thread", label, icon, **self.query(), source=st.query_params.get("source"))


def draw(view: ThreadAddress, story: Story) -> None:
    with render.bar():
        st.subheader("Timeline", anchor=False)
        if story.pages > 1:
            key = f"steps-{story.page}-of-{story.pages}"
            st.pagination(story.pages, default=story.page, width=330, key=key, on_change=_go_to_page, args=(key,))
    with st.container(gap=None, key="timeline"):
        day = None
        for position, step in enumerate(story.steps):
            if day != (day := f"{render.local(step.at):%Y-%m-%d, %Z}"):
                render.text(day, "muted.day")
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
        content = tag("div.nested", content)
    return tag("div", content)


def explained(error: str) -> Markup:
    """The error's text, below an explanation in plain words if there is one."""
    raw = cut(error, ERROR_LIMIT)
    if (known := explanation_of(raw)) is None:
        return tag("div.text", raw)
    return (
        tag("div.name", f"{known.kind.capitalize()} error") + tag("div.text", known.text) + tag("div.mono.quoted", raw)
    )


def _go_to_page(key: str) -> None:
    st.query_params["page"] = str(st.session_state[key])


def _cells(step: Step) -> tuple[Markup, ...]:
    name = tag("span.muted", f"{render.path(step.path)} › " if step.path else "")
    name += tag("span.muted" if step.nodes in ([], ["__start__"]) else "span.name", step.label) + " "
    name += render.pill(f"run {step.run:,}", "orange") if step.run > 1 else ""
    name += render.pill("branch", "orange") if step.branched_from else ""
    wrote = tag("div.muted", f"wrote {', '.join(step.wrote)}") if step.wrote else ""
    took = tag("div.muted", "" if step.working is None else duration(step.working))
    took += render.pill(f"waited {duration(step.waiting)}", "blue") if step.waiting else ""
    return (
        tag("div.muted", f"{render.local(step.at):%H:%M:%S}"),
        indented(name + wrote, len(step.path)),
        tag("div.took", took),
    )


def _events(step: Step) -> list[Markup]:
    lines = [
        tag(f"div.event.{TONES[event.kind]}", tag("span.name", event.title), _short_value(event))
        for event in step.events[:MOST_EVENTS]
    ]
    more = len(step.events) - MOST_EVENTS
    return [*lines, tag("div.event.gray", f"and {more:,} more, which the export has")] if more > 0 else lines


def _short_value(event: Event) -> str:
    value = event.value
    if event.kind == "question" and isinstance(value, dict):
        value = value.get("title") or value.get("question") or value
    return "" if value is None else f": {cut(as_text(value), 160)}"
