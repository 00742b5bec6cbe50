"""Reads a refund request from a goal in words."""

import re
from collections.abc import Callable
from typing import Any

IntentReader = Callable[[str], dict[str, Any] | None]
"""Gives the fields of a `RefundGoal`, unchecked, or None if the words ask for no refund."""

EXAMPLE = "Refund 25.50 GBP of payment 536488: arrived broken"

_SENTENCE = re.compile(
    r"refund\s+(?P<amount>\S+)\s+(?P<currency>[a-z]{3})\s+(?:of|on|for)\s+payment\s+(?P<payment_id>[^\s:]+)"
    r"(?:\s*:\s*(?P<reason>.*))?",
    re.IGNORECASE | re.DOTALL,
)


def read_sentence(goal: str) -> dict[str, Any] | None:
    """Understands only sentences like `EXAMPLE`, and needs no model."""
    match = _SENTENCE.fullmatch(goal.strip())
    return match.groupdict("") if match else None
