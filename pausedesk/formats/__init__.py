"""The formats in which graphs ask, and the answers that each one takes."""

from pausedesk.formats.approval import Approval
from pausedesk.formats.base import Ballot, Format, Freeform, Gate
from pausedesk.formats.tools import Action, Choice, ToolCalls, tool_calls
from pausedesk.models.threads import Pause

__all__ = ["Action", "Approval", "Ballot", "Choice", "Format", "Freeform", "Gate", "ToolCalls", "format_of"]


def format_of(pause: Pause) -> Format:
    """A value that only resembles a known format is treated as free-form."""
    if pause.kind != "question":
        return Gate(pause)
    return Approval.of(pause) or tool_calls(pause) or Freeform(pause)
