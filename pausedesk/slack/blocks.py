"""Draws requests and forms in Slack's Block Kit. Pure.

Other people's text goes only into `plain_text` objects, in which Slack sees no mention, link or format.
"""

from collections.abc import Iterator, Sequence
from html import escape
from typing import Any

from pydantic import BaseModel

from pausedesk.desk.reviews import Review
from pausedesk.formats.cards import Offer, Part, stakes
from pausedesk.models.data import MAX_REASON_LENGTH, cut, digest
from pausedesk.models.decisions import Decision
from pausedesk.models.inbox import Headline

Json = dict[str, Any]
OPEN, FORM = "open", "pausedesk-form"
SECTION_LIMIT, TEXT_LIMIT, MOST_PARTS = 3000, 9000, 30
# Anything else takes a form that only the inbox has.
_TYPABLE = ("reason", "amount")


class Click(BaseModel):
    """A button's value, and its form's. It holds all that the form needs, which must open within three seconds."""

    pause: str
    seen: str
    action: str
    label: str
    fields: dict[str, str]
    """Their labels, by name."""
    channel: str = ""


def seen(review: Review) -> str:
    """Stands for all that a message shows of what is being approved."""
    card, given = review.card, review.pause.presentation
    return digest([card.headline.amount, [part.text for part in card.parts], given and given.model_dump(mode="json")])


def offered(review: Review) -> list[Offer]:
    """None unless the message can show all that is being approved."""
    texts = [part.text for part in review.card.parts]
    if not review.card.is_whole or list(_fitting(texts)) != texts:
        return []
    return [offer for offer in review.card.offers if all(field.name in _TYPABLE for field in offer.fields)]


def request(review: Review, url: str, *, is_overdue: bool) -> Json:
    card, failed = review.card, review.decision
    offers, shown = offered(review), list(_fitting([part.text for part in card.parts]))
    voters = " and ".join(vote.voter for vote in card.votes)
    status = [
        card.who_can,
        f"{len(card.votes)} of {card.votes_needed} votes, by {voters}." * bool(voters),
        "It is overdue." * is_overdue,
        f"It was {failed.summary}, {failed.ending}. It waits again." if failed else "",
        "Open it to see all of it, and to decide." * (not offers),
    ]
    about = [review.source, review.graph, *stakes(card.headline, card.due_at)]
    buttons = [_button(review, offer, at) for at, offer in enumerate(offers)]
    return _message(card.headline.title, about, shown, " ".join(filter(None, status)), buttons, url, review.pause.id)


def decided(decision: Decision, url: str) -> Json:
    """It no longer has the request's details."""
    ending = f". {'Applying it' if decision.status == 'recorded' else 'Applied'}."
    if decision.detail and decision.status != "recorded":
        ending = f", {decision.ending}."
    status = f"{decision.verb.capitalize()} by {' and '.join(decision.decided_by)}{ending}"
    head = Headline(title=decision.title, amount=decision.amount, currency=decision.currency)
    about = [decision.source, decision.graph, *stakes(head, None)]
    return _message(head.title, about, [], status + " It is erased." * decision.is_erased, [], url, decision.pause_id)


def plain(title: str, status: str, url: str, key: str) -> Json:
    return _message(title, [], [], status, [], url, key)


def form(click: Click) -> Json:
    inputs = [
        {
            "type": "input",
            "block_id": name,
            "label": _text(label),
            "element": {
                "type": "plain_text_input",
                "action_id": name,
                "multiline": name == "reason",
                "max_length": MAX_REASON_LENGTH,
            },
        }
        for name, label in click.fields.items()
    ]
    return {
        "type": "modal",
        "callback_id": FORM,
        "private_metadata": click.model_dump_json(),
        "title": _text(cut(click.label, 24)),
        "submit": _text("Send"),
        "close": _text("Cancel"),
        "blocks": inputs,
    }


def notice(text: str) -> Json:
    return _unformatted(text) | {"blocks": [_section(cut(text, SECTION_LIMIT))]}


def _message(
    title: str, about: Sequence[str | None], texts: list[str], status: str, buttons: list[Json], url: str, key: str
) -> Json:
    """The id of its last block is the `key`, by which it can be found again."""
    title, line = Part("fact", "", title or "A request").text, Part("fact", "", " · ".join(filter(None, about))).text
    # A header is too short for some titles, and one that is cut is not the whole question.
    top = {"type": "header", "text": _text(title)} if _size(title) <= 150 else _section(title)
    opening = {"type": "button", "action_id": OPEN, "text": _text("Open"), "url": url}
    blocks = [top, *map(_section, filter(None, [line, *texts]))]
    blocks += [{"type": "context", "elements": [_text(cut(status, SECTION_LIMIT))]}] if status else []
    blocks.append({"type": "actions", "block_id": key, "elements": [*buttons, opening]})
    return _unformatted(" · ".join(filter(None, (line, title)))) | {"blocks": blocks}


def _unformatted(text: str) -> Json:
    """What a notification shows."""
    return {"text": escape(cut(text, 400), quote=False), "mrkdwn": False, "parse": "none"}


def _button(review: Review, offer: Offer, position: int) -> Json:
    fields = {field.name: field.title for field in offer.fields}
    where = {"pause": review.pause.id, "seen": seen(review)}
    click = Click(**where, action=offer.action, label=offer.label, fields=fields)
    style = {"style": "danger"} if offer.says_no else {"style": "primary"} if position == 0 else {}
    label = _text(cut(offer.label + "…" * bool(fields), 75))
    return {"type": "button", "action_id": f"vote-{position}", "text": label, "value": click.model_dump_json()} | style


def _fitting(texts: list[str]) -> Iterator[str]:
    left = TEXT_LIMIT
    for text in texts[:MOST_PARTS]:
        if _size(text) > (room := min(left, SECTION_LIMIT)):
            yield cut(text, max(room // 4, 1))
            return
        left -= _size(text)
        yield text


def _size(text: str) -> int:
    """At its largest: Slack may count an emoji twice, and a character that it escapes as its entity."""
    return len(escape(text, quote=False).encode("utf-16-le")) // 2


def _section(text: str) -> Json:
    return {"type": "section", "text": _text(text), "expand": True}


def _text(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}
