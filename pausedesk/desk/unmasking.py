"""Puts the true values back into an answer that a person built from a masked question. Pure."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pausedesk.errors import BadInput
from pausedesk.formats import Format, ToolCalls, format_of
from pausedesk.models.data import MASK, as_text, canonical
from pausedesk.models.decisions import Reply, Vote
from pausedesk.models.threads import Thread


def unmasked(reply: Reply, question: Format, votes: Sequence[Vote], thread: Thread) -> Reply:
    """Whatever the person left as it was shown gets its true value again. The mask itself never reaches a graph."""
    if not thread.shown.keys or reply.action != "value":
        return reply
    if reply.agrees and votes and canonical(reply.value) == canonical(thread.shown(votes[0]).answer):
        return replace(reply, value=votes[0].answer)
    shown = format_of(thread.shown(question.pause))
    if isinstance(question, ToolCalls) and isinstance(shown, ToolCalls):
        # The format itself says what is wrong with an answer of another shape.
        with suppress(KeyError, TypeError, AttributeError, ValueError):
            choices = question.decode(reply.value)
            if all(choice.name in (None, call.name) for choice, call in zip(choices, question.actions, strict=True)):
                calls = zip(choices, shown.actions, question.actions, strict=True)
                restored = [
                    replace(choice, args=_restored(choice.args, seen.args, true.args)) for choice, seen, true in calls
                ]
                return replace(reply, value=question.encode(restored))
    elif MASK in as_text(reply.value):
        raise BadInput(f"The answer holds a hidden value ({MASK}): write it in full")
    return reply


def _restored(edited: Any, shown: Any, true: Any) -> Any:
    if canonical(edited) == canonical(shown):
        return true
    if isinstance(edited, dict) and isinstance(shown, dict):
        # A key can be masked too. Masking keeps their order.
        names = dict(zip(shown, true, strict=True))
        return {
            names.get(key, key): _restored(item, shown[key], true[names[key]]) if key in names else item
            for key, item in edited.items()
        }
    if isinstance(edited, list) and isinstance(shown, list) and len(edited) == len(shown):
        return list(map(_restored, edited, shown, true))
    return edited
