"""How the settings have a question shown and answered, where its value alone does not say."""

import re
from itertools import accumulate
from typing import Literal, Self

from pydantic import BaseModel, Field, JsonValue, model_validator

from pausedesk.models.data import canonical

TYPED = "{reason}"
"""In a button's value, it stands for what the reviewer types."""
JSON_TEXT = re.compile(r'[{\[]\s*"')
"""A text that holds this is JSON, or ends in some, so what is typed into it has to be escaped."""


class Button(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    # Slack takes no longer label.
    label: str = Field(pattern=r"^\S(.*\S)?$", max_length=75)
    verdict: Literal["approve", "reject", "answer", "refuse"]
    value: JsonValue = None

    @property
    def holds_text(self) -> bool:
        return TYPED in canonical(self.value)

    @model_validator(mode="after")
    def _check_value(self) -> Self:
        if (self.verdict == "refuse") == ("value" in self.model_fields_set):
            raise ValueError('a button needs a value, unless its verdict is "refuse", which sends nothing')
        if isinstance(self.value, str) and JSON_TEXT.search(self.value):
            before = re.sub(r"\\.", "", self.value).split(TYPED)[:-1]
            if any(count % 2 == 0 for count in accumulate(part.count('"') for part in before)):
                raise ValueError(f"in JSON text, {TYPED} must stand between quotation marks")
        if unknown := {*re.findall(r"\{\w+\}", canonical(self.value))} - {TYPED}:
            raise ValueError(f"{min(unknown)} would be sent as it is. What the reviewer types is {TYPED}")
        return self


class Presentation(BaseModel, extra="forbid", frozen=True):
    title: str | None = Field(default=None, min_length=1)
    show: tuple[str, ...] | None = None
    """The keys of the node's state that the question is about."""
    buttons: tuple[Button, ...] = Field(default=(), max_length=10)

    @model_validator(mode="after")
    def _check_buttons(self) -> Self:
        if len({button.label.casefold() for button in self.buttons}) < len(self.buttons):
            raise ValueError("two buttons have the same label")
        verdicts: dict[str, str] = {}
        for button in self.buttons:
            if verdicts.setdefault(canonical(button.value), button.verdict) != button.verdict:
                raise ValueError("two buttons send the same value, and so need the same verdict")
        return self
