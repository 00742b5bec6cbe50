"""Edits of a value in which the editor saw some parts masked."""

import json
from typing import Any

from pausedesk.errors import BadInput
from pausedesk.models.data import MASK


def restore(edited: Any, original: Any) -> Any:
    """Put back what was masked in a value that a person edited. The mask itself never reaches a graph."""
    if isinstance(edited, dict) and isinstance(original, dict):
        return {
            key: restore(item, original[key]) if key in original else refuse_mask(item) for key, item in edited.items()
        }
    if isinstance(edited, list) and isinstance(original, list) and len(edited) == len(original):
        return [restore(item, before) for item, before in zip(edited, original, strict=True)]
    if edited == MASK:
        return original
    return edited if edited == original else refuse_mask(edited)


def refuse_mask(value: Any) -> Any:
    if MASK in json.dumps(value, ensure_ascii=False):
        raise BadInput(
            f"A hidden value ({MASK}) stays only if it stands alone and in its place: write the rest in full"
        )
    return value
