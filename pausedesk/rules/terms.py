"""The terms of a policy: who must decide, and by when. Pure."""

import re
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from pausedesk.models.approval import MAX_APPROVERS

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _duration(value: Any, info: ValidationInfo) -> Any:
    # In JSON it is a duration that the desk has stored.
    if isinstance(value, timedelta) or info.mode == "json":
        return value
    if not (match := re.fullmatch(r"([1-9][0-9]{0,4}) ?([smhd])", str(value))):
        raise ValueError('write a duration like "90s", "15m", "4h" or "2d"')
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


Duration = Annotated[timedelta, BeforeValidator(_duration)]


class Section(BaseModel):
    """A table of `pausedesk.toml`. A misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Terms(Section):
    approvers: int = Field(default=1, ge=1, le=MAX_APPROVERS, strict=True)
    role: str | None = None
    deadline: Duration | None = None
    on_deadline: Literal["escalate", "reject"] = "escalate"
    escalate_to: str | None = None

    @model_validator(mode="after")
    def _check_deadline(self) -> Self:
        if self.deadline is None and (self.escalate_to or self.on_deadline == "reject"):
            raise ValueError("on_deadline and escalate_to need a deadline")
        return self


NamedTerms = Sequence[tuple[str, Terms]]


class Tier(Terms):
    up_to: Decimal | None = None
    approvers: int = Field(ge=0, le=MAX_APPROVERS, strict=True)
