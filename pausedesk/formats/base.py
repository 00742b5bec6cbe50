"""What every format does, and the two that need no knowledge of the value."""

import json
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from pausedesk.errors import BadInput
from pausedesk.formats.cards import JSON_ANSWER, Offer, Part, refusal
from pausedesk.formats.forms import form_for
from pausedesk.formats.schemas import check_schema
from pausedesk.models.data import as_text, cut, unpacked
from pausedesk.models.decisions import Edits, Reply, Verdict
from pausedesk.models.inbox import Headline
from pausedesk.models.threads import Pause

Departure = Literal["rejected", "lowered", "edited", "answered"]
MAX_VALUE_BYTES = 1_000_000
AS_JSON = Offer("json", "JSON", "answer", (JSON_ANSWER,), "Send JSON")
_TITLE_KEYS = ("title", "question", "message", "prompt", "description", "summary")


@dataclass(frozen=True)
class Ballot:
    """A checked reply. Votes add up only if their answers are the same."""

    verdict: Verdict
    answer: Any = None
    reason: str = ""
    """A reason that came inside the value."""


class Format(ABC):
    misfit: str | None = None
    """Why nobody can approve the question, if it is not in the format that it claims."""
    is_whole = False
    """Whether its parts say all that approving it does."""

    def __init__(self, pause: Pause) -> None:
        self.pause = pause

    @abstractmethod
    def headline(self) -> Headline: ...

    @abstractmethod
    def parts(self, title: str) -> list[Part]:
        """What to show under that title."""

    @abstractmethod
    def offers(self) -> list[Offer]: ...

    def resolved(self, reply: Reply, *, is_previewed: bool = False) -> Reply:
        """A reply that takes an offer, by its action or its label, as one that `ballot` takes.

        Unless its person will see the result before it is sent, a likely slip is refused.
        """
        offers = self.offers()
        named = {each.label.casefold(): each for each in offers} | {each.action.casefold(): each for each in offers}
        if not (offer := named.get(reply.action.casefold())):
            listed = ", ".join(each.action for each in offers)
            raise BadInput(f"This request has no action {cut(reply.action, 80)!r}. It has {listed}")
        fields = {field.name: field for field in offer.fields}
        beside = {"reason": reply.reason, "amount": reply.amount}
        given = {name: value for name, value in beside.items() if value and name in fields} | dict(reply.fields)
        if unknown := given.keys() - fields.keys():
            raise BadInput(
                f"{offer.label} has no field {cut(min(unknown), 80)!r}. It has {', '.join(fields) or 'none'}"
            )
        for name, field in fields.items():
            if name not in given and field.required:
                raise BadInput(f"{offer.label} needs the field {name!r}")
            if name in ("reason", "amount") and field.kind in ("text", "amount") and type(given[name]) is not str:
                raise BadInput(f"The field {name!r} takes text")
        own = self._reply(offer, given)
        if not is_previewed:
            self._refuse_slips(offer, given)
        reason, amount = own.reason or reply.reason, reply.amount if own.amount is None else own.amount
        return replace(reply, action=own.action, fields={}, value=own.value, reason=reason.strip(), amount=amount)

    def ballot(self, reply: Reply) -> Ballot:
        """Put the reply in this format. Raises `BadInput` for an answer that the graph could fail on."""
        if reply.action in ("continue", "ask_again"):
            raise BadInput("This pause asks a question: approve it, reject it or give a value")
        if reply.amount is not None:
            raise BadInput("This question names no amount to lower")
        if reply.action == "value":
            check_storable(reply.value, "answer")
            answer = reply.value
        else:
            answer = self._yes() if reply.action == "approve" else self._no(reply.reason)
        answer = self._checked(answer)
        if schema := self.pause.response_schema:
            check_schema(answer, schema, "The answer does not fit the question's response_schema")
        return Ballot(self._verdict(answer), answer)

    def rejection(self, reason: str) -> Ballot | None:
        """None if the question has no way of saying no."""
        with suppress(BadInput):
            return replace(self.ballot(Reply(action="reject", reason=reason)), reason=reason)
        return None

    def resume_value(self, ballot: Ballot, *, decided_by: list[str], reason: str) -> Any:
        """What the graph is resumed with, once enough people have cast this ballot."""
        return ballot.answer

    def headline_after(self, answer: Any) -> Headline:
        """The headline of what this answer lets happen, which can differ from what was asked for."""
        return self.headline()

    def edits(self, answer: Any) -> Edits:
        """What the answer changes in the question."""
        return Edits()

    def departures(self, answer: Any) -> list[Departure | None]:
        """For each thing that it asks, how a recorded answer differs from simply approving that."""
        return [None]

    def _refuse_slips(self, offer: Offer, given: dict[str, Any]) -> None:
        return None

    def _reply(self, offer: Offer, given: dict[str, Any]) -> Reply:
        if "answer" in given:
            return Reply(action="value", value=given["answer"])
        return Reply(action="approve" if offer.action == "less" else offer.action, **given)

    def _yes(self) -> Any:
        return True

    def _no(self, reason: str) -> Any:
        return False

    def _checked(self, answer: Any) -> Any:
        return answer

    def _verdict(self, answer: Any) -> Verdict:
        return "approve" if answer is True else "reject" if answer is False else "answer"


class Freeform(Format):
    """Any value, with or without a `response_schema`."""

    def headline(self) -> Headline:
        value = unpacked(self.pause.value)
        if isinstance(value, dict):
            value = next((value[key] for key in _TITLE_KEYS if isinstance(value.get(key), str)), value)
        return Headline(title=as_text(value) if value not in (None, "") else f"{self.pause.path[-1]} asks for input")

    def parts(self, title: str) -> list[Part]:
        # A title that the heading shows whole is not repeated.
        if isinstance(value := unpacked(self.pause.value), dict):
            value = {key: item for key, item in value.items() if (key, item) != ("title", title)}
        return [] if value in (title, {}) else [Part("data", "", value)]

    def offers(self) -> list[Offer]:
        form = form_for(self.pause.response_schema or {"type": "string"}, "answer", key="answer", label="Answer")
        if self.pause.response_schema:
            return [Offer("answer", "Send answer", "answer", (form,)), AS_JSON]
        text = Offer("answer", "Text", "answer", (form,), "Send answer")
        return [Offer("yes", "Yes", "approve"), Offer("no", "No", "reject"), text, AS_JSON]

    def _reply(self, offer: Offer, given: dict[str, Any]) -> Reply:
        return Reply(action="value", value=given.get("answer", offer.action == "yes"))


class Gate(Format):
    """A pause without a question: a breakpoint, a stuck run or a failure."""

    def headline(self) -> Headline:
        node, error = self.pause.path[-1], self.pause.error
        titles = {
            "breakpoint": f"Run {node}?",
            "stuck": f"Stopped before {node}, or still running it",
            "error": f"{node} failed: {error}",
        }
        # Where a notice has a value, its error says what it is about, and that need not have failed.
        is_told = self.pause.is_notice and self.pause.value
        return Headline(title=(error or "") if is_told else titles.get(self.pause.kind, error or ""))

    def parts(self, title: str) -> list[Part]:
        standing = f"The thread stands before {self.pause.path[-1]}, which has not run."
        if self.pause.is_notice and self.pause.value:
            return [Part("data", "What was asked", self.pause.value)]
        return [] if self.pause.error else [Part("data", "", standing)]

    def offers(self) -> list[Offer]:
        if self.pause.is_notice:
            return [refusal("Dismiss", verdict="refuse")]
        failed, hint = (
            self.pause.status == "failed",
            "The thread then stays where it is for good, and the node does not run.",
        )
        return [
            Offer("continue", "Retry" if failed else "Continue", "continue"),
            *[Offer("ask_again", "Ask again", "ask_again")] * (failed and self.pause.answered),
            refusal("Give up" if failed else "Refuse", hint, "refuse"),
        ]

    def ballot(self, reply: Reply) -> Ballot:
        if reply.action == "value" or reply.amount is not None:
            raise BadInput("This pause asks no question, so it takes no value: continue it or reject it")
        if self.pause.is_notice and reply.action != "reject":
            raise BadInput("The thread has gone on, so nothing is left to run. Reject this to take it off the list")
        if reply.action == "ask_again":
            if not self.pause.answered:
                raise BadInput("This node holds no answer that the desk can take back")
            return Ballot("ask_again")
        return Ballot("refuse" if reply.action == "reject" else "continue")


def check_storable(value: Any, what: str) -> None:
    """Refuse a value that a checkpoint cannot store. LangGraph would notice only after the node had acted on it."""
    import ormsgpack

    try:
        size = len(json.dumps(value, allow_nan=False))
        ormsgpack.packb(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise BadInput(f"The {what} is not JSON that a checkpoint can hold: {error}") from None
    if size > MAX_VALUE_BYTES:
        raise BadInput(f"The {what} is larger than the limit of {MAX_VALUE_BYTES:,} bytes")
