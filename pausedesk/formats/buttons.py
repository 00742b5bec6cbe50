"""A free question whose answers the settings give, as buttons."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

from pausedesk.errors import BadInput
from pausedesk.formats.base import Ballot, Departure, Freeform
from pausedesk.formats.cards import Offer, reason_field
from pausedesk.formats.edits import refuse_mask
from pausedesk.models.data import canonical, storable, unpacked
from pausedesk.models.decisions import SAYS_NO, Reply, Verdict
from pausedesk.models.presentation import JSON_TEXT, TYPED, Button
from pausedesk.models.threads import Pause


class Buttons(Freeform):
    def __init__(self, pause: Pause, buttons: tuple[Button, ...], *, names_state: bool) -> None:
        super().__init__(pause)
        # An action has its button's label, so that a page from before a change of the settings presses no other.
        self.buttons = {f"button:{button.label}": button for button in buttons}
        self.is_whole = names_state

    @classmethod
    def of(cls, pause: Pause) -> Self | None:
        given = pause.presentation
        return cls(pause, given.buttons, names_state=given.show is not None) if given and given.buttons else None

    def offers(self) -> list[Offer]:
        return [
            Offer(action, each.label, each.verdict, (reason_field(f"reason{at}"),) * _needs_text(each), each.label)
            for at, (action, each) in enumerate(self.buttons.items())
        ]

    def ballot(self, reply: Reply) -> Ballot:
        if reply.action == "value" or reply.amount is not None:
            return super().ballot(reply)
        button = self.buttons.get(reply.action) or self._first(reply.action)
        if _needs_text(button) and not reply.reason:
            raise BadInput(f"Give a reason for “{button.label}”")
        if button.verdict == "refuse":
            return Ballot("refuse")
        answer = _filled(button.value, storable(refuse_mask(reply.reason) if button.holds_text else ""))
        if (other := self._meant(answer)) and other.verdict != button.verdict:
            raise BadInput(f"The application could take this text for “{other.label}”. Begin it with other words")
        return super().ballot(replace(reply, action="value", value=answer))

    def departures(self, answer: Any) -> list[Departure | None]:
        verdict = button.verdict if (button := self._meant(answer)) else "answer"
        return [None if verdict == "approve" else "rejected" if verdict in SAYS_NO else "answered"]

    def _reply(self, offer: Offer, given: dict[str, Any]) -> Reply:
        return Reply(action=offer.action, reason=given.get("reason", ""))

    def _verdict(self, answer: Any) -> Verdict:
        if not ((button := self._meant(answer)) and _fits(button, answer, exactly=True)):
            raise self._only_buttons()
        return button.verdict

    def _first(self, action: str) -> Button:
        verdicts = {"approve": ("approve",), "reject": SAYS_NO}.get(action, ())
        found = [each for each in self.buttons.values() if each.verdict in verdicts]
        # Any no will do, but only a person can choose between two ways of going ahead.
        if not found or (action == "approve" and len(found) > 1):
            raise self._only_buttons()
        return found[0]

    def _meant(self, answer: Any) -> Button | None:
        """The button that an application would most likely take the answer for. One vote must never pass for two."""
        fitting = (each for each in self.buttons.values() if each.verdict != "refuse" and _fits(each, answer))
        return max(fitting, key=lambda each: len(canonical(each.value).replace(TYPED, "")), default=None)

    def _only_buttons(self) -> BadInput:
        labels = ", ".join(f"“{button.label}”" for button in self.buttons.values())
        return BadInput(f"This question takes only its own buttons: {labels}")


def _needs_text(button: Button) -> bool:
    return button.holds_text or button.verdict in SAYS_NO


def _filled(value: Any, text: str) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, text) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, text) for item in value]
    if not isinstance(value, str):
        return value
    return value.replace(TYPED, json.dumps(text, ensure_ascii=False)[1:-1] if JSON_TEXT.search(value) else text)


def _fits(button: Button, answer: Any, *, exactly: bool = False) -> bool:
    """Applications often look only at how a text begins, and in any letter case."""
    if exactly and isinstance(button.value, str) != isinstance(answer, str):
        return False
    for own, given in _paired(unpacked(button.value), unpacked(answer)):
        if not (isinstance(own, str) and isinstance(given, str)):
            is_same = canonical(own) == canonical(given)
        elif exactly or not own:
            first, *rest = own.split(TYPED)
            is_same = given.startswith(first) and given.endswith(rest[-1]) if rest else given == own
        else:
            start = own.partition(TYPED)[0].strip().casefold()
            # "Note" is no "no". But whatever begins as a yes does could let money move.
            ending = r"\b" * (start[-1:].isalnum() and button.verdict != "approve")
            is_same = bool(re.match(re.escape(start) + ending, given.strip().casefold()))
        if not is_same:
            return False
    return True


def _paired(value: Any, answer: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict) and isinstance(answer, dict) and value.keys() == answer.keys():
        yield from (pair for key in value for pair in _paired(value[key], answer[key]))
    elif isinstance(value, list) and isinstance(answer, list) and len(value) == len(answer):
        yield from (pair for items in zip(value, answer, strict=True) for pair in _paired(*items))
    else:
        yield value, answer
