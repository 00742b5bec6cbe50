"""Hides the values of configured keys, wherever in a value they stand."""

import json
from collections.abc import Iterable
from typing import Any

from pydantic_core import from_json

from pausedesk.errors import BadInput

MASK = "••••••"


class Mask:
    """Replaces the value of each named key, in any letter case and at any depth."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = frozenset(key.casefold() for key in keys)

    def __call__(self, value: Any, *, beside: Any = None) -> Any:
        """A masked copy. Text that quotes a hidden value of this value, or of `beside`, loses the quote."""
        if not self.keys:
            return value
        secrets = sorted({*self._secrets(value, hidden=False), *self._secrets(beside, hidden=False)}, key=len)
        return self._hide(value, secrets[::-1])

    def _secrets(self, value: Any, *, hidden: bool) -> Iterable[str]:
        value = _opened(value)
        if isinstance(value, dict):
            for key, item in value.items():
                yield from self._secrets(item, hidden=hidden or key.casefold() in self.keys)
        elif isinstance(value, list):
            for item in value:
                yield from self._secrets(item, hidden=hidden)
        # Very short values would blank out unrelated text.
        elif hidden and type(value) in (str, int, float) and len(str(value)) >= 4:
            # As it is, and as JSON and an exception's repr escape it.
            text = str(value)
            yield from (text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1], repr(text)[1:-1])

    def _hide(self, value: Any, secrets: list[str]) -> Any:
        if isinstance(value, dict):
            return {k: MASK if k.casefold() in self.keys else self._hide(v, secrets) for k, v in value.items()}
        # Short numbers recur by chance, as an amount that equals a PIN does.
        if type(value) is int and value >= 10**8 and str(value) in secrets:
            return MASK
        if isinstance(value, list):
            return [self._hide(item, secrets) for item in value]
        if isinstance(value, str):
            if (inner := _opened(value)) is not value and (masked := self._hide(inner, secrets)) != inner:
                return json.dumps(masked, ensure_ascii=False)
            for secret in secrets:
                value = value.replace(secret, MASK)
        return value


def restore(edited: Any, original: Any) -> Any:
    """Put back what was masked in a value that a person edited. The mask itself never reaches a graph."""
    if isinstance(edited, dict) and isinstance(original, dict):
        return {
            key: restore(item, original[key]) if key in original else _unmasked(item) for key, item in edited.items()
        }
    if isinstance(edited, list) and isinstance(original, list) and len(edited) == len(original):
        return [restore(item, before) for item, before in zip(edited, original, strict=True)]
    if edited == MASK:
        return original
    return edited if edited == original else _unmasked(edited)


def _unmasked(value: Any) -> Any:
    if MASK in json.dumps(value, ensure_ascii=False):
        raise BadInput(
            f"A hidden value ({MASK}) stays only if it stands alone and in its place: write the rest in full"
        )
    return value


def _opened(value: Any) -> Any:
    """Tool results and some questions are JSON inside a string."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            # Unlike json, this stops at a depth that the walks above can follow.
            return from_json(value.encode(errors="replace"))
        except ValueError:
            pass
    return value
