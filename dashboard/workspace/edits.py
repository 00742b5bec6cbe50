"""Edits of tool calls, as before and after."""

from typing import Any

from markupsafe import Markup

from pausedesk.dashboard import media, values
from pausedesk.dashboard.render import join, tag
from pausedesk.desk.reviews import Review
from pausedesk.formats.base import MAX_VALUE_BYTES
from pausedesk.formats.tools import changed_arguments


def in_answer(review: Review, answer: Any) -> list[dict[str, Any]]:
    try:
        return review.question.edits(answer)
    except (LookupError, TypeError):
        # Masking can leave an answer without the keys that its format needs.
        return []


def html(edits: list[dict[str, Any]]) -> Markup:
    return join(map(_edit, edits))


def _edit(edit: dict[str, Any]) -> Markup:
    before, after, changed = edit["before"], edit["after"], changed_arguments(edit)
    rows = []
    for name in before | after:
        old, new = before.get(name), after.get(name)
        if name not in changed:
            cells = tag("td", _side(after, name), colspan=2)
        elif isinstance(old, str) and isinstance(new, str) and "\n" in old + new:
            cells = tag("td", media.diff_between(old, new), colspan=2)
        else:
            cells = tag("td.removed", _side(before, name)) + tag("td.added", _side(after, name))
        rows.append(tag("tr", tag("th", name, scope="row"), cells))
    head = tag("tr", *(tag("th", title, scope="col") for title in ("Argument", "Before", "After")))
    return tag("section.call", tag("h3", f"{edit['name']}, edited"), tag("table.data.edit", head, *rows))


def _side(args: dict[str, Any], name: str) -> Markup:
    return values.excerpt(args[name], 4 * MAX_VALUE_BYTES) if name in args else tag("span.muted", "not given")
