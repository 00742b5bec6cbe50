"""The formats in which graphs ask, and the answers that each one takes."""

import re
from dataclasses import replace
from functools import reduce
from typing import Any

from pausedesk.formats.approval import Approval
from pausedesk.formats.base import Ballot, Format, Freeform, Gate
from pausedesk.formats.buttons import Buttons
from pausedesk.formats.cards import Part
from pausedesk.formats.elicitation import Elicitation
from pausedesk.formats.misfit import Misfit
from pausedesk.formats.tool_shapes import tool_calls
from pausedesk.formats.tools import ToolCalls
from pausedesk.models.data import MASK, cut, storable, unpacked
from pausedesk.models.inbox import Headline
from pausedesk.models.threads import Pause

__all__ = [
    "Approval",
    "Ballot",
    "Buttons",
    "Elicitation",
    "Format",
    "Freeform",
    "Gate",
    "ToolCalls",
    "format_of",
]

TITLE_LIMIT = 200


def format_of(pause: Pause) -> Format:
    if pause.kind != "question":
        return Gate(pause)
    own = Approval.of(pause) or tool_calls(pause) or Elicitation.of(pause) or Misfit.of(pause)
    return own or Buttons.of(pause) or Freeform(pause)


def headline(pause: Pause, answer: Any = None) -> Headline:
    """What a list shows of the pause, or of what an answer to it lets happen."""
    question = format_of(pause)
    try:
        head = question.headline() if answer is None else question.headline_after(answer)
    except (LookupError, TypeError, AttributeError, ValueError):
        # Masking can leave an answer without the keys that its format needs.
        head = question.headline()
    return shortened(replace(head, title=(pause.presentation and pause.presentation.title) or head.title))


def state_parts(pause: Pause) -> list[Part]:
    """The keys of its state that the settings put first. A dot leads into an object, or into JSON text."""
    # That is where a graph with no schema keeps its state.
    parts, state = [], pause.state.get("__root__", pause.state) if isinstance(pause.state, dict) else pause.state
    for key in (pause.presentation and pause.presentation.show) or ():
        try:
            parts.append(Part("data", key, reduce(_inside, re.findall(r"[^.\[\]]+", key), state)))
        except (LookupError, TypeError, ValueError):
            parts.append(Part("missing", key))
    return parts


def _inside(value: Any, step: str) -> Any:
    return MASK if value == MASK else unpacked(value[int(step) if isinstance(value, list) else step])


def shortened(head: Headline) -> Headline:
    """The headline as one short line, which any database can hold."""
    title = storable(cut(" ".join(head.title[: 2 * TITLE_LIMIT].split()), TITLE_LIMIT))
    return replace(head, title=title, customer=head.customer and storable(cut(head.customer, TITLE_LIMIT)))
