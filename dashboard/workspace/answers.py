"""Reads the form of a card's offer, and has decisions on tool calls confirmed."""

import json
from collections.abc import Mapping

from markupsafe import Markup

from pausedesk.dashboard import render, sources
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import tag
from pausedesk.dashboard.workspace import controls, edits, frame, inputs
from pausedesk.desk.reviews import Review
from pausedesk.errors import BadInput
from pausedesk.formats import ToolCalls
from pausedesk.formats.tools import call_text
from pausedesk.models.data import MASK, as_text
from pausedesk.models.decisions import Reply


def reply(pause_id: str, action: str, typed: Mapping[str, str]) -> Reply:
    return _reply(sources.of_pause(pause_id).reviews.review(who(), pause_id), action, typed)


def confirmation(pause_id: str, action: str, typed: Mapping[str, str]) -> Markup:
    """Decisions on tool calls as they will be sent, with each edit as before and after."""
    review = sources.of_pause(pause_id).reviews.review(who(), pause_id)
    given, question = review.question.resolved(_reply(review, action, typed), is_previewed=True), review.question
    assert isinstance(question, ToolCalls)
    # With a masked argument, only the vote itself can tell whether the true values fit the tool's schema.
    if MASK not in as_text(given.value):
        question.ballot(given)
    changes = question.edits(given.value)
    if action == "edit" and not changes:
        raise BadInput("Nothing is changed. Change an argument, or cancel and approve the call as it is")
    lines = []
    for call, choice in zip(question.actions, question.decode(given.value), strict=True):
        if choice.kind == "edit" and (own := [edit for edit in changes if edit["before"] is call.args]):
            lines.append(edits.html(own))
        else:
            verb = render.pill(choice.kind.replace("edit", "approve"))
            lines.append(tag("p.text", verb, call_text(call.name, call.args), choice.message and f": {choice.message}"))
    lines.append(controls.voiding(review))
    kept = {"value": json.dumps(given.value), "because": given.reason} | ({"force": "on"} if "force" in typed else {})
    send = controls.submit("Approve as edited" if action == "edit" else "Send the decisions", "confirm", "primary")
    buttons = tag("div.buttons", *map(inputs.hidden, kept, kept.values()), send, frame.close_button("Go back"))
    return frame.sheet(
        "Send this edit?" if action == "edit" else "Send these?", *lines, buttons=buttons, pause_id=pause_id
    )


def _reply(review: Review, action: str, typed: Mapping[str, str]) -> Reply:
    for offer in review.question.offers():
        if offer.action == action:
            return Reply(action=action, fields=offer.read(typed, render.zone()))
    raise BadInput("The page is out of date: reload it")
