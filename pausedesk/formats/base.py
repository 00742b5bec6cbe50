"""What every format does, and the two that need no knowledge of the value."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

from pausedesk.errors import BadInput
from pausedesk.formats.schemas import check_schema
from pausedesk.models.data import as_text
from pausedesk.models.decisions import Edits, Reply, Verdict
from pausedesk.models.inbox import Headline
from pausedesk.models.threads import Pause

Departure = Literal["rejected", "lowered", "edited", "answered"]
MAX_VALUE_BYTES = 1_000_000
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

    def __init__(self, pause: Pause) -> None:
        self.pause = pause

    @abstractmethod
    def headline(self) -> Headline: ...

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
        value = self.pause.value
        if isinstance(value, dict):
            value = next((value[key] for key in _TITLE_KEYS if isinstance(value.get(key), str)), value)
        return Headline(title=as_text(value) if value not in (None, "") else f"{self.pause.path[-1]} asks for input")


class Gate(Format):
    """A pause without a question: a breakpoint, a stuck run or a failure."""

    def headline(self) -> Headline:
        node, error = self.pause.path[-1], self.pause.error
        titles = {
            "breakpoint": f"Run {node}?",
            "stuck": f"Stopped before {node}, or still running it",
            "error": f"{node} failed: {error}",
        }
        return Headline(title=titles.get(self.pause.kind, error or ""))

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
