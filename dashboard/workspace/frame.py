"""The parts of the workspace that never change: the places that the other modules fill, and the help."""

from functools import cache

from markupsafe import Markup

from pausedesk.dashboard.render import icon, join, tag

KEYS = {
    "J": "Next request",
    "K": "Previous request",
    "X": "Select it, for deciding several at once",
    "C": "Claim it, or release it",
    "M": "Comment",
    "R": "Write a reason for rejecting",
    "Ctrl Enter": "Send the open form or comment, or else approve what is selected or open. On a Mac, ⌘ Enter",
    "/": "Search",
    "Esc": "Close the form, or go back to the queue",
    "?": "This help",
}


@cache
def html() -> Markup:
    queue = tag(
        "section.queue",
        tag("div", id="pd-head"),
        tag("div.tools", id="pd-tools"),
        tag("div.rows", id="pd-rows"),
        tag("div.foot", id="pd-foot"),
        aria_label="Queue",
    )
    request = tag(
        "section.reading",
        tag("div.slot", id="pd-request"),
        tag("div.vacant", id="pd-vacant"),
        tag("div.outcomes", id="pd-outcomes", role="status", aria_atomic="false"),
        tag("div.outcomes", *_hints(), role="alert"),
        aria_label="Request",
    )
    outcome = tag(
        "div.outcome",
        tag("p", tag("strong"), " ", tag("span")),
        tag("a", "Open"),
        icon_button("close", "Dismiss this message", data_dismiss=True),
    )
    return join(
        [
            tag("div.panes", queue, request),
            tag("div.problem", id="pd-problem", role="alert"),
            tag("dialog.sheet", id="pd-sheet", aria_labelledby="pd-sheet-title"),
            tag("dialog.sheet.help", _help(), id="pd-help", aria_labelledby="pd-help-title"),
            tag("template", outcome, id="pd-outcome"),
        ]
    )


def icon_button(symbol: str, label: str, **attributes: object) -> Markup:
    return tag("button.button.quiet.square", icon(symbol), type="button", aria_label=label, title=label, **attributes)


def sheet(title: str, *content: object, buttons: object, pause_id: str = "") -> Markup:
    """The content of the dialog in which a person confirms something, or reads what came of it."""
    heading = tag("h2", title, id="pd-sheet-title", tabindex=-1, autofocus=True)
    body = tag("div.sheet-body", *content, tabindex=0, role="group", aria_labelledby="pd-sheet-title")
    return tag("form", heading, body, tag("div.error", role="alert"), buttons, data_pause=pause_id, novalidate=True)


def close_button(label: str) -> Markup:
    return tag("button.button", label, type="button", data_close=True)


def _hints() -> list[Markup]:
    hints = {
        "end": tag("p", "This is the last in the list.")
        + tag("button.button.small", "Go to the first", data_first=True),
        "stray": tag("p", "What you typed went into no box, so the keys are off. Press Esc or click to go on."),
    }
    return [tag("div.hint.orange", hint, id=f"pd-{name}", hidden=True) for name, hint in hints.items()]


def _help() -> Markup:
    rows = (
        tag("tr", tag("th", *(tag("kbd", key) for key in keys.split()), scope="row"), tag("td", does))
        for keys, does in KEYS.items()
    )
    switch = tag("label.check", tag("input", type="checkbox", id="pd-single-keys"), "Use the single keys")
    return join(
        [
            tag("h2", "Keyboard", id="pd-help-title", tabindex=-1, autofocus=True),
            tag("table.data", *rows),
            tag("div.buttons", switch, close_button("Close")),
        ]
    )
