"""Reads a refund request from a goal in words."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field, ValidationError

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

IntentReader = Callable[[str], dict[str, Any] | None]
"""Gives the fields of a `RefundGoal`, unchecked, or None if the words ask for no refund."""

EXAMPLE = "Refund 25.50 GBP of payment 536488: arrived broken"

_SENTENCE = re.compile(
    r"refund\s+(?P<amount>\S+)\s+(?P<currency>[a-z]{3})\s+(?:of|on|for)\s+payment\s+(?P<payment_id>[^\s:]+)"
    r"(?:\s*:\s*(?P<reason>.*))?",
    re.IGNORECASE | re.DOTALL,
)
_BRIEF = "Report the refund that the message asks for. Leave out whatever it does not say, and never guess."


class Reading(BaseModel):
    """The refund that a message asks for. Leave every field out if it asks for none."""

    payment_id: str | None = Field(default=None, description="Exactly as it was written.")
    amount: str | float | None = Field(default=None, description="In major units, like 25.50.")
    currency: str | None = Field(default=None, description="An ISO 4217 code, like GBP.")
    reason: str | None = None

    def goal(self, words: str) -> dict[str, Any]:
        """The fields of a `RefundGoal`. `read_from` keeps the original words, which sends the refund to a reviewer."""
        return self.model_dump(exclude_none=True) | {"read_from": words}


def read_sentence(goal: str) -> dict[str, Any] | None:
    """Understands only sentences like `EXAMPLE`, and needs no model."""
    match = _SENTENCE.fullmatch(goal.strip())
    return match.groupdict("") if match else None


def model_reader(model: "BaseChatModel") -> IntentReader:
    """Asks the model about whatever `read_sentence` does not understand."""

    def read(goal: str) -> dict[str, Any] | None:
        if fields := read_sentence(goal):
            return fields
        # Given a JSON Schema and `include_raw`, no provider raises at a reply that does not fit. Only an outage raises,
        # and the node can then be retried.
        reply: Any = model.with_structured_output(Reading.model_json_schema(), include_raw=True).invoke(
            [("system", _BRIEF), ("user", goal)]
        )
        try:
            reading = Reading.model_validate(reply["parsed"])
        except ValidationError:
            return None
        return reading.goal(goal) if reading.payment_id and reading.payment_id in goal else None

    return read
