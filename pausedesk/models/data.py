"""Plain data: what a graph's state looks like once nothing in it is an object."""

import base64
import hashlib
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice
from typing import Any, TypeVar

from pydantic_core import from_json, to_jsonable_python

T = TypeVar("T")

# Values longer than this many characters are cut in lists and on pages.
DISPLAY_LIMIT = 20_000
UNKNOWN = "unknown"
# What people see in place of a hidden value.
MASK = "••••••"
# What stands in the place of a value that is erased.
ERASED = "(erased)"
MAX_REASON_LENGTH = 2000
# A longer thread id, team or key that someone gives the desk is refused.
MAX_NAME_LENGTH = 255
# A thread's owner, team and graph are cut to this length, because a database cannot index text of any length.
NAME_LIMIT = 256
_SIMPLE = frozenset({str, int, bool, type(None)})


def now() -> datetime:
    return datetime.now(UTC)


def plain(value: Any) -> Any:
    """A copy of the value that JSON can hold."""
    if type(value) in _SIMPLE:
        return value
    if type(value) is dict or isinstance(value, Mapping):
        return {str(key): item if type(item) in _SIMPLE else plain(item) for key, item in value.items()}
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, bytes | bytearray):
        return "base64:" + base64.b64encode(value).decode()
    return to_jsonable_python(value, fallback=repr, bytes_mode="base64", inf_nan_mode="strings")


def canonical(value: Any) -> str:
    """A plain value as JSON with sorted keys and no spaces. Stored hashes depend on this, so never change it."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def digest(value: Any) -> str:
    """A short URL-safe hash of a plain value."""
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:24]


def as_text(value: Any, indent: int | None = None) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)


def unpacked(value: Any) -> Any:
    """The object or list that a text holds as JSON, alone or in a code fence. Anything else is unchanged."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[", "```")):
        text = value.strip().removeprefix("```").removeprefix("json").removesuffix("```")
        with suppress(ValueError, RecursionError):
            data = json.loads(text, object_pairs_hook=without_repeats, parse_float=exact, parse_constant=exact)
            # This parser limits the nesting.
            return from_json(json.dumps(data)) if isinstance(data, dict | list) else value
    return value


def exact(text: str) -> float:
    number = float(text)
    if not Decimal(text).is_finite() or Decimal(repr(number)) != Decimal(text):
        raise ValueError(f"{text} cannot be kept exactly as a number")
    return number


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return found


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """As `itertools.batched`, which Python 3.11 lacks."""
    items = iter(items)
    while batch := list(islice(items, size)):
        yield batch


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def storable(text: str) -> str:
    """The text without what PostgreSQL or UTF-8 cannot hold."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()
