"""A checkpoint's metadata, which LangGraph never encrypts. The desk does, in its copies of reported threads."""

import json
from typing import Any

from pydantic_core import from_json

from pausedesk.errors import Unreadable
from pausedesk.store.cipher import KEY_VARIABLE, desk_cipher

_SEALED = "pausedesk_sealed"
# LangGraph needs these to read the checkpoint.
_PLAIN = ("source", "step", "parents", "counters_since_delta_snapshot", _SEALED)


def metadata_of(stored: str | None) -> dict[str, Any]:
    """LangGraph writes an infinite float as `Infinity`, which orjson refuses."""
    metadata = dict(from_json(stored or "{}"))
    if (rest := metadata.pop(_SEALED, None)) is None:
        return metadata
    if (cipher := desk_cipher()) is None:
        raise Unreadable(f"it is encrypted: set {KEY_VARIABLE}")
    return metadata | dict(from_json(cipher.open(rest)))


def sealed(metadata: dict[str, Any]) -> Any:
    """Unchanged if the desk has no key."""
    cipher, rest = desk_cipher(), {key: value for key, value in metadata.items() if key not in _PLAIN}
    if not (cipher and rest):
        return metadata
    return {key: metadata[key] for key in _PLAIN if key in metadata} | {_SEALED: cipher.seal(json.dumps(rest))}
