"""A card's offers as controls: a bar of buttons, some of which open a panel in its place.

They are one form. The value of the button that sends it names an offer's action, or one of commands.py.
"""

import json
from dataclasses import dataclass, field, replace

from markupsafe import Markup

from pausedesk.dashboard import render, session, sources
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import note, tag
from pausedesk.dashboard.workspace import edits, inputs
from pausedesk.desk.reviews import Review
from pausedesk.errors import Sentence
from pausedesk.formats import Approval, Elicitation, Gate
from pausedesk.formats.cards import Offer
from pausedesk.formats.forms import Field
from pausedesk.models.data import digest
from pausedesk.models.money import to_major


@dataclass
class _Controls:
    above: list[Markup] = field(default_factory=list)
    buttons: list[Markup] = field(default_factory=list)
    panels: list[Markup] = field(default_factory=list)

    def panel(self, offer: Offer, *content: object) -> None:
        # The key R opens the first that says no.
        is_first_no = offer.says_no and not any('id="pd-panel-reject"' in panel for panel in self.panels)
        key = f"pd-panel-{'reject' if is_first_no else digest(offer.action)}"
        self.buttons.append(tag("button.button", f"{offer.label}…", type="button", data_panel=key, aria_controls=key))
        cancel = tag("button.button", "Cancel", type="button", data_panel="")
        buttons = tag("div.buttons", submit(offer.send, offer.action, "danger" if offer.says_no else "primary"), cancel)
        self.panels.append(tag("div.panel", tag("div.inputs", *content), buttons, id=key, hidden=True))


def html(review: Review) -> Markup:
    controls, question = _Controls(), review.question
    if source := sources.pill(review.source):
        controls.above.append(tag("div.muted", "This decides in ", source))
    if why := (Sentence("Read-only. ", review.cannot_act) if review.cannot_act else review.cannot_approve):
        _who_else(controls, review, why)
    if review.cannot_act:
        return _form(controls)
    if review.may_be_running:
        override = tag("label.check", tag("input", type="checkbox", name="force"), "I know that it is not running")
        controls.above += [note(render.words(review.may_be_running), "orange"), override]
    head, has_main = review.card.headline, False
    if isinstance(question, Approval) and head.amount and head.currency:
        controls.above.append(inputs.hidden("amount", str(to_major(head.amount, head.currency))))
    elif review.card.votes and not (review.cannot_approve or isinstance(question, Approval | Gate)):
        _agree(controls, review)
        has_main = True
    for offer in review.card.offers:
        _offer(controls, review, offer, is_main=not has_main)
        has_main = True
    return _form(controls)


def moving_on(news: str) -> Markup:
    """For a request that can no longer be decided. The news shows beside a form that someone was still filling in."""
    onward = tag("button.button", "Open the next one", type="button", data_onward=True)
    return _form(_Controls(above=[tag("div.notice.orange.late", news, role="alert")], buttons=[onward]))


def voiding(review: Review, what: str = "answer") -> Markup:
    """Warns of the votes that another answer would void, and tells the desk that they were shown."""
    voters = [vote.voter for vote in review.card.votes]
    others = " and ".join(voter for voter in voters if voter != who().name)
    warning = note(f"Another {what} voids the vote of {others}, who must then vote again.", "orange") if others else ""
    return inputs.hidden("seen", json.dumps(voters)) + warning


def submit(label: str, action: str, style: str = "", *, at_once: bool = False) -> Markup:
    """A button that decides. With `at_once`, nothing typed can be wrong, so the page moves on without waiting."""
    keys = {"aria_keyshortcuts": "Control+Enter Meta+Enter", "data_main": True} if style else {}
    name = f"button.button.{style}" if style else "button.button"
    return tag(name, label, name="do", value=action, data_decides=True, data_at_once=at_once, **keys)


def _form(controls: _Controls) -> Markup:
    return tag(
        "form.controls",
        tag("div.above", *controls.above, id="pd-above"),
        tag("div.error", role="alert", id="pd-error"),
        *controls.panels,
        tag("div.buttons.bar", *controls.buttons, id="pd-bar"),
        novalidate=True,
        autocomplete="off",
        aria_label="Decision",
    )


def _who_else(controls: _Controls, review: Review, why: str) -> None:
    named = f" Ask {', '.join(review.others[:5])}." if review.others and session.desk().settings.has_sign_in else ""
    controls.above.append(note(f"{render.words(why).removesuffix('.')}. {review.card.who_can}{named}"))
    if review.others and not session.desk().settings.has_sign_in:
        name = review.others[0]
        controls.buttons.append(tag("button.button.primary", f"Act as {name}", name="do", value=f"switch {name}"))


def _offer(controls: _Controls, review: Review, offer: Offer, *, is_main: bool) -> None:
    head, style = review.card.headline, "primary" if is_main and not offer.says_no else ""
    # Each of several requests has its form under its own message.
    depth = int(isinstance(review.question, Elicitation) and len(review.question.requests) > 1)
    fields = [inputs.html(each, depth) for each in offer.fields]
    if offer.action == "calls":
        controls.panel(offer, *map(_choice, offer.fields))
    elif offer.action == "less":
        controls.panel(offer, voiding(review, "amount"), tag("div.fields", *fields))
    elif offer.fields and offer.send:
        controls.panel(offer, *fields)
    elif offer.action == "approve" and not is_main:
        # Agreeing has taken its place.
        if edits.in_answer(review, review.card.votes[0].answer):
            controls.buttons.append(submit("Approve unedited", "unedited"))
    else:
        amount = render.money(head.amount, head.currency) * (offer.action == "approve")
        at_once = offer.action in ("approve", "continue") and not review.may_be_running
        controls.above += [tag("div.inputs.with-bar", *fields)] if fields else []
        controls.buttons.append(submit(f"{offer.label} {amount}".strip(), offer.action, style, at_once=at_once))
    if offer.action == "ask_again":
        hint = "Retry hands the node the same answer. Ask again takes that answer back and reopens the question."
        controls.above.append(tag("div.muted", hint))


def _choice(call: Field) -> Markup:
    kind, args, reason, message = call.parts
    extras = {"edit": args, "reject": reason, "respond": replace(message, required=True)}
    return tag(
        "fieldset.choice",
        tag("legend", call.title),
        inputs.radios(kind.key, {each: each.capitalize() for each in kind.choices}, ""),
        *(tag("div", inputs.html(extra), data_for=each) for each, extra in extras.items() if each in kind.choices),
    )


def _agree(controls: _Controls, review: Review) -> None:
    """Offer to agree with the first vote, because votes count together only if their answers are the same."""
    first = review.card.votes[0]
    controls.above += [inputs.hidden("value", json.dumps(first.answer)), voiding(review)]
    controls.buttons.append(submit(f"Agree with {first.voter}", "agree", "primary"))
