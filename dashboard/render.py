"""The only way in which other people's text reaches a page.

Streamlit reads Markdown in most of its elements, where an image would load without a click. So such text goes
through `tag`, which escapes it, and is drawn as HTML.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import streamlit as st
from markupsafe import Markup, escape
from streamlit.delta_generator import DeltaGenerator

from pausedesk.errors import Option, Sentence
from pausedesk.models.data import cut, now
from pausedesk.models.money import show

Tone = Literal["gray", "green", "blue", "orange", "red"]

_ZONE: ContextVar[tzinfo | None] = ContextVar("zone", default=None)
_TONES: dict[Tone, tuple[str, ...]] = {
    "green": ("done", "applied", "succeeded", "approve", "approved", "continue", "low"),
    "blue": ("waiting", "question", "running", "recorded", "reserved", "pending", "answer", "breakpoint"),
    "orange": ("stopped", "stuck", "stale", "unknown", "medium", "edited", "TEST"),
    "red": (
        "failed",
        "error",
        "unreadable",
        "reject",
        "rejected",
        "refuse",
        "refused",
        "given up",
        "high",
        "overdue",
        "LIVE",
    ),
}


def html(*parts: object) -> None:
    """Draw the parts. Any that is not `Markup` is escaped."""
    st.html(tag("div", *parts))


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """An element, as in `tag("a.button", "Open", aria_label=title)`, where `button` is the class `pd-button`.

    Children and attributes are escaped. Those that are None or False are left out.
    """
    name, *styles = name.split(".")
    opening = f'<{name} class="pd-{" pd-".join(styles)}"' if styles else f"<{name}"
    for key, given in attributes.items():
        if given is not None and given is not False:
            opening += f' {key.strip("_").replace("_", "-")}="{"" if given is True else escape(given)}"'
    return Markup(f"{opening}>" if name in ("input", "img") else f"{opening}>{join(children)}</{name}>")


def join(parts: Iterable[object]) -> Markup:
    return Markup("".join(escape(part) for part in parts if part is not None and part is not False))


def icon(name: str) -> Markup:
    """One of the Material symbols that Streamlit ships. Screen readers skip it."""
    return tag("span.icon", data_icon=name, aria_hidden="true")


def note(content: object, tone: Tone = "gray", **attributes: object) -> Markup:
    return tag(f"div.notice.{tone}", content, **attributes)


def text(content: object, style: str = "text") -> None:
    """`style` names classes, as in `tag`."""
    html(tag(f"div.{style}", content))


def notice(content: object, tone: Tone = "gray") -> None:
    html(note(content, tone, role="status"))


def problems(texts: list[str], *, is_open: bool) -> None:
    """They can be folded away, since in the inbox they lie over the page."""
    summary = tag("summary", pill("Problem" if len(texts) == 1 else "Problems", "orange"))
    html(tag("details.problems", summary, *(note(text, "orange", role="status") for text in texts), open=is_open))


def pill(content: str, tone: Tone | None = None) -> Markup:
    """Statuses, verdicts and risk levels choose their own tone."""
    known = next((tone for tone, words in _TONES.items() if content in words), "gray")
    return tag(f"span.pill.{tone or known}", content)


def facts(pairs: Mapping[str, object]) -> Markup:
    """A table of labels and their values, without those that are None."""
    rows = (tag("tr", tag("th", key), tag("td.text", value)) for key, value in pairs.items() if value is not None)
    return tag("table.data", *rows)


def row(cells: Iterable[object], widths: str) -> Markup:
    """One line of a list. `widths` is a CSS grid template. On a narrow screen the cells wrap instead."""
    return tag("div.row", *(tag("div", cell) for cell in cells), style=f"grid-template-columns: {widths}")


def table(titles: Iterable[object], rows: Iterable[Iterable[object]], widths: str) -> None:
    """Draw a list that has no widgets in its rows."""
    html(tag("div.columns", row(titles, widths)), *(tag("div.line", row(cells, widths)) for cells in rows))


def head(titles: Iterable[object], widths: str, *, after: int = 0, key: str = "row-head") -> None:
    """Draw the column titles of a list whose rows have widgets, which take `after` pixels beside the cells."""
    with st.container(horizontal=True, wrap=False, key=key):
        html(row(titles, widths))
        if after:
            st.space(after)


def bar(key: str | None = None, *, wrap: bool = True) -> DeltaGenerator:
    """A container whose elements stand side by side."""
    return st.container(horizontal=True, vertical_alignment="center", wrap=wrap, key=key)


def figures(by_title: Mapping[str, str]) -> None:
    """Draw a row of headline figures."""
    with st.container(horizontal=True):
        for title, figure in by_title.items():
            st.metric(title, figure, border=True)


def label(content: object) -> str:
    """Text for a widget's label or a heading, with nothing left that Markdown could act on."""
    return " ".join(re.sub(r"[^\w ,?'-]|_|^-", " ", cut(str(content), 80)).split()) or "Field"


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def duration(length: timedelta) -> str:
    """In its two largest units, as in "1 h 40 min"."""
    minutes, seconds = divmod(int(abs(length.total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours // 24, "days"), (hours % 24, "h")] if hours >= 48 else [(hours, "h"), (minutes, "min")]
    parts = parts if hours else [(minutes, "min"), (seconds, "s")]
    return " ".join(f"{number} {unit}" for number, unit in parts if number) or "0 s"


def when_overdue(on_deadline: str, escalate_to: str | None) -> str:
    """What becomes of a pause at its deadline."""
    if on_deadline == "reject":
        return "rejected"
    return f"escalated to {escalate_to}" if escalate_to else "marked as overdue"


@contextmanager
def in_zone(readers: tzinfo) -> Iterator[None]:
    """For drawing where there is no session to ask for the reader's zone, as in a download."""
    token = _ZONE.set(readers)
    try:
        yield
    finally:
        _ZONE.reset(token)


def zone() -> tzinfo:
    """The time zone of the reader's browser."""
    try:
        return _ZONE.get() or ZoneInfo(st.context.timezone or "UTC")
    except (ZoneInfoNotFoundError, ValueError):
        return UTC


def local(at: datetime) -> datetime:
    return at.astimezone(zone())


def moment(at: datetime, *, seconds: bool = False) -> str:
    return f"{local(at):%Y-%m-%d %H:%M{':%S' * seconds} %Z}"


def brief_moment(at: datetime) -> str:
    """The time if it is today, and otherwise the day. Unlike an age, it does not change while someone reads it."""
    at, today = local(at), local(now())
    if at.date() == today.date():
        return f"{at:%H:%M}"
    return f"{at.day} {at:%b}" if at.year == today.year else f"{at.day} {at:%b %Y}"


def words(text: str, control: Callable[[Option], str] = str) -> str:
    """The text for this reader. A `Sentence` has its times in their zone, and its options as `control` names them."""
    parts = (control(part) if isinstance(part, Option) else part for part in Sentence(text).parts)
    return "".join(moment(part, seconds=True) if isinstance(part, datetime) else part for part in parts)


def money(amount: int | None, currency: str | None) -> str:
    return show(amount, currency) if amount and currency else ""


def path(nodes: Iterable[str]) -> str:
    return " › ".join(nodes)
