"""The controls for each format of question: a bar of buttons, some of which open a panel in its place.

They are one form. The value of the button that sends it names an action of commands.py.
"""

import json
from dataclasses import dataclass, field

from markupsafe import Markup

from pausedesk.dashboard import render, session, sources
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import note, tag
from pausedesk.dashboard.workspace import edits, inputs
from pausedesk.desk.reviews import Review
from pausedesk.errors import Sentence
from pausedesk.formats import Action, Approval, Elicitation, Gate, ToolCalls
from pausedesk.formats.forms import Field
from pausedesk.models.money import to_major

CHOICES = {"approve": "Approve", "edit": "Edit", "reject": "Reject", "respond": "Respond"}


@dataclass
class _Controls:
    above: list[Markup] = field(default_factory=list)
    buttons: list[Markup] = field(default_factory=list)
    panels: list[Markup] = field(default_factory=list)

    def panel(self, label: str, action: str, send: str, *content: object, refuses: bool = False) -> None:
        key = f"pd-panel-{action}"
        self.buttons.append(tag("button.button", f"{label}…", type="button", data_panel=key, aria_controls=key))
        cancel = tag("button.button", "Cancel", type="button", data_panel="")
        buttons = tag("div.buttons", submit(send, action, "danger" if refuses else "primary"), cancel)
        self.panels.append(tag("div.panel", tag("div.inputs", *content), buttons, id=key, hidden=True))

    def refusal(self, label: str, hint: str = "") -> None:
        reason = inputs.text("reason", "Reason", required=True, description=hint)
        self.panel(label, "reject", f"{label} with this reason", reason, refuses=True)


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
    if isinstance(question, Approval):
        _approval(controls, review)
    elif isinstance(question, Gate):
        _gate(controls, review)
    elif review.cannot_approve:
        controls.refusal("Reject")
    elif isinstance(question, ToolCalls):
        _tool_calls(controls, review, question)
    elif isinstance(question, Elicitation):
        _elicitation(controls, review, question)
    else:
        _freeform(controls, review)
    return _form(controls)


def moving_on(news: str) -> Markup:
    """For a request that can no longer be decided. The news shows beside a form that someone was still filling in."""
    onward = tag("button.button", "Open the next one", type="button", data_onward=True)
    return _form(_Controls(above=[tag("div.notice.orange.late", news, role="alert")], buttons=[onward]))


def voiding(review: Review, what: str = "answer") -> Markup:
    """Warns of the votes that another answer would void, and tells the desk that they were shown."""
    voters = [vote.voter for vote in review.votes]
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
    controls.above.append(note(f"{render.words(why).removesuffix('.')}. {review.who_can}{named}"))
    if review.others and not session.desk().settings.has_sign_in:
        name = review.others[0]
        controls.buttons.append(tag("button.button.primary", f"Act as {name}", name="do", value=f"switch {name}"))


def _approval(controls: _Controls, review: Review) -> None:
    amount, currency = review.headline.amount, review.headline.currency
    if not review.cannot_approve:
        label = f"Approve {render.money(amount, currency)}".strip()
        controls.buttons.append(submit(label, "approve", "primary", at_once=not review.may_be_running))
    if amount and currency and who().name not in review.requirement.barred:
        controls.above.append(inputs.hidden("amount", str(to_major(amount, currency))))
        less = inputs.html(Field(key="less", name=f"Amount in {currency}", kind="number", required=True))
        why = inputs.text("why", "Why less", required=True)
        controls.panel(
            "Approve less", "less", "Approve this amount", voiding(review, "amount"), tag("div.fields", less, why)
        )
    controls.refusal("Reject")


def _gate(controls: _Controls, review: Review) -> None:
    pause = review.pause
    if pause.is_notice:
        controls.refusal("Dismiss")
        return
    failed = pause.status == "failed"
    if not review.cannot_approve:
        label = "Retry" if failed else "Continue"
        controls.buttons.append(submit(label, "continue", "primary", at_once=not review.may_be_running))
        if failed and pause.answered:
            controls.buttons.append(submit("Ask again", "ask_again"))
            hint = "Retry hands the node the same answer. Ask again takes that answer back and reopens the question."
            controls.above.append(tag("div.muted", hint))
    hint = "The thread then stays where it is for good, and the node does not run."
    controls.refusal("Give up" if failed else "Refuse", hint)


def _tool_calls(controls: _Controls, review: Review, question: ToolCalls) -> None:
    actions = question.actions
    everywhere = set(CHOICES).intersection(*(action.allowed for action in actions))
    each = f" all {len(actions)}" if len(actions) > 1 else ""
    if not _agree(controls, review) and "approve" in everywhere:
        controls.buttons.append(submit(f"Approve{each}", "approve", "primary", at_once=not review.may_be_running))
    if each:
        controls.panel("Decide each", "calls", "Review the decisions", *map(_choice, actions, range(len(actions))))
    else:
        if review.votes and "approve" in everywhere and edits.in_answer(review, review.votes[0].answer):
            controls.buttons.append(submit("Approve unedited", "unedited"))
        if "edit" in everywhere:
            controls.panel("Edit", "edit", "Review the edit", inputs.html(inputs.arguments_form(actions[0], 0)))
        if "respond" in everywhere:
            controls.panel("Respond", "respond", "Send the response", _response(0))
    if "reject" in everywhere:
        controls.refusal(f"Reject{each}")


def _choice(action: Action, position: int) -> Markup:
    extras = {
        "edit": inputs.html(inputs.arguments_form(action, position)),
        "reject": inputs.text(f"reject{position}", "Reason for the model"),
        "respond": _response(position),
    }
    return tag(
        "fieldset.choice",
        tag("legend", f"{position + 1}. {action.name}"),
        inputs.radios(f"kind{position}", {kind: CHOICES[kind] for kind in action.allowed}, ""),
        *(tag("div", extra, data_for=kind) for kind, extra in extras.items() if kind in action.allowed),
    )


def _response(position: int) -> Markup:
    hint = "The model is told that the tool succeeded."
    return inputs.text(f"respond{position}", "The tool's result", required=True, description=hint)


def _elicitation(controls: _Controls, review: Review, question: Elicitation) -> None:
    style, several = "" if _agree(controls, review) else "primary", len(question.requests) > 1
    each = f" all {len(question.requests)}" if several else ""
    if forms := [inputs.html(form, depth=int(several)) for form in inputs.content_forms(question).values()]:
        controls.above.append(tag("div.inputs.with-bar", *forms))
    controls.buttons.append(submit(f"Accept{each}", "answer", style))
    controls.refusal(f"Decline{each}", "It is for the record. The tool is told only that you declined.")
    controls.panel("JSON", "json", "Send JSON", inputs.html(inputs.JSON_ANSWER))


def _freeform(controls: _Controls, review: Review) -> None:
    style, form = "" if _agree(controls, review) else "primary", inputs.html(inputs.answer_form(review.pause))
    if review.pause.response_schema:
        controls.above.append(tag("div.inputs.with-bar", form))
        controls.buttons.append(submit("Send answer", "answer", style))
    else:
        controls.buttons += [submit("Yes", "yes", style), submit("No", "no")]
        controls.panel("Text", "answer", "Send answer", form)
    controls.panel("JSON", "json", "Send JSON", inputs.html(inputs.JSON_ANSWER))


def _agree(controls: _Controls, review: Review) -> bool:
    """Offer to agree with the first vote, because votes count together only if their answers are the same."""
    if review.votes:
        controls.above += [inputs.hidden("value", json.dumps(review.votes[0].answer)), voiding(review)]
        controls.buttons.append(submit(f"Agree with {review.votes[0].voter}", "agree", "primary"))
    return bool(review.votes)
