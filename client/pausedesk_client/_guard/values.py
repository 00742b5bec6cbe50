"""Turns an application's values into plain JSON, which the client and the desk hash alike."""

import base64
import dataclasses
import hashlib
import json
import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, time
from enum import Enum
from typing import Any


def plain(value: Any) -> Any:
    """LangGraph's own classes are known by their names, because the client depends on no version of it."""
    kind = type(value)
    if isinstance(value, Enum) or kind.__name__ == "_DeltaSnapshot":
        return plain(value.value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, int | float):
        fits = -(2**63) <= value < 2**64 if isinstance(value, int) else math.isfinite(value)
        return value if fits else str(value)
    if isinstance(value, bytes | bytearray):
        return "base64:" + base64.b64encode(value).decode()
    if isinstance(value, Mapping):
        return {plain(str(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | deque):
        return [plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=repr)
    return plain(_content(value))


def hash_of(writes: Iterable[Sequence[Any]]) -> str:
    """Covers all that the pause rule reads of a checkpoint's plain writes."""
    control = ("__interrupt__", "__resume__", "__error__")
    shown = [[task, channel, value if channel in control else None] for task, channel, value in writes]
    text = json.dumps(sorted(shown, key=lambda write: write[:2]), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _content(value: Any) -> Any:
    kind = type(value)
    if kind.__name__ == "Send" and kind.__module__.startswith("langgraph"):
        return {"node": value.node, "arg": value.arg}
    if hasattr(kind, "model_dump"):
        return value.model_dump()
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, BaseException):
        return repr(value)
    # The default text of an object holds its address, which would make the same question look new in each report.
    has_text = any("__str__" in vars(base) or "__repr__" in vars(base) for base in kind.__mro__[:-1])
    return str(value) if has_text and not callable(value) else f"<{kind.__name__}>"
