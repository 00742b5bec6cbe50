"""What the protocol's messages hold. Its clients refuse unknown keys and nulls, and compare what they sent. Pure."""

import json
import re
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import from_json

from pausedesk.errors import BadInput, Refused, explain
from pausedesk.models.agent_requests import AgentRequest
from pausedesk.models.data import MAX_NAME_LENGTH, exact, without_repeats

# For how long an approval lets its call start.
VALIDITY = timedelta(minutes=5)
MAX_DEPTH = 50
_DURATION = r"^([1-9][0-9]{0,8})([smhd])$"
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH, pattern=r"^[^\x00-\x1f]*$")]


class Conflict(Refused):
    """The request's state does not allow this. The protocol has a code for each case."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class TooMany(Refused):
    code = "too_many_open_requests"


class Submission(BaseModel, extra="forbid", strict=True):
    tool: _Name
    arguments: dict[str, Any]
    timeout: str
    server: _Name = ""
    agent_reasoning: str = ""
    context: dict[str, Any] = {}


class Outcome(BaseModel, extra="forbid", strict=True):
    status: Literal["succeeded", "failed"]
    note: str = ""


def parsed(body: bytes, kind: type[BaseModel]) -> dict[str, Any]:
    """What a reviewer would be shown otherwise than it was sent is refused: a repeated key, or a rounded number."""
    try:
        # This parser refuses half of a surrogate pair, and nesting that would overflow the stack.
        if _depth(from_json(body)) > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        content: dict[str, Any] = json.loads(
            body, object_pairs_hook=without_repeats, parse_float=exact, parse_constant=exact
        )
        kind.model_validate(content)
        duration(content.get("timeout", "1s"))
    except ValidationError as error:
        raise BadInput(explain(error)) from None
    except (ValueError, ArithmeticError) as error:
        raise BadInput(f"The body cannot be used as JSON: {error}") from None
    return content


def duration(text: str) -> timedelta:
    if not (match := re.fullmatch(_DURATION, text)):
        raise BadInput('Write a duration like "25s", "30m" or "24h": one whole number, and its unit')
    return timedelta(**{_UNITS[match[2]]: int(match[1])})


def as_json(request: AgentRequest) -> dict[str, Any]:
    decided, outcome = request.decided_at, request.outcome
    expires = decided + VALIDITY if decided and request.status == "approved" else None
    reported = outcome and _object(**outcome, reported_at=request.reported_at)
    return request.submission | _object(
        id=request.id,
        status=request.status,
        created_at=request.created_at,
        deadline_at=request.deadline_at,
        decision=decided and _object(status=request.status, decided_at=decided, note=request.note, expires_at=expires),
        consumption=request.consumed_at and _object(consumed_at=request.consumed_at, outcome=reported),
    )


def _object(**fields: Any) -> dict[str, Any]:
    filled = {name: value for name, value in fields.items() if value}
    return {name: f"{it:%Y-%m-%dT%H:%M:%S.%fZ}" if isinstance(it, datetime) else it for name, it in filled.items()}


def _depth(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if inner is None else 1 + max(map(_depth, inner), default=0)
