"""Checks a launch's input before anything is recorded."""

import json
from typing import Any

from pydantic import TypeAdapter, ValidationError

from pausedesk.errors import BadInput, explain
from pausedesk.formats.base import check_storable
from pausedesk.graphs.attached import Attached
from pausedesk.graphs.outline import Outline


def input_schema(attached: Attached) -> dict[str, Any] | None:
    """The JSON Schema of the graph's input, if it has one."""
    if isinstance(attached.graph, Outline):
        return attached.graph.description.input_schema if _input_channels(attached) else None
    if attached.input_model:
        return attached.input_model.model_json_schema()
    try:
        return attached.graph.get_input_jsonschema()
    except Exception:
        # Pydantic cannot describe every type that a state holds, nor a `typing.TypedDict` on Python 3.11.
        channels = _input_channels(attached)
        return channels and {"type": "object", "properties": {key: _schema(c) for key, c in channels.items()}}


def checked_input(attached: Attached, given: Any, owner: str) -> Any:
    """The graph's input, as plain data."""
    if attached.missing:
        raise BadInput(attached.missing)
    check_storable(given, "input")
    if attached.input_model:
        try:
            checked = attached.input_model.model_validate_json(json.dumps(given))
            return attached.make_input(checked, owner) if attached.make_input else checked.model_dump(mode="json")
        except ValidationError as error:
            raise BadInput(f"The input does not fit {attached.name}: {explain(error)}") from None
    if given is None:
        raise BadInput("The input cannot be null, which LangGraph reads as: continue")
    keys = _input_channels(attached)
    # LangGraph drops unknown keys in silence. Their types are its to check: it turns text into messages, for one.
    if keys is not None and (not isinstance(given, dict) or given.keys() - keys.keys()):
        raise BadInput(f"The input of {attached.name} is an object with keys among: {', '.join(keys)}")
    return given


def _input_channels(attached: Attached) -> dict[str, Any] | None:
    """None if the input is one value of any shape."""
    builder = getattr(attached.graph, "builder", None)
    channels: dict[str, Any] | None = builder and builder.schemas[builder.input_schema]
    if isinstance(attached.graph, Outline):
        channels = (attached.graph.description.input_schema or {}).get("properties")
    return None if channels is None or "__root__" in channels else channels


def _schema(channel: Any) -> dict[str, Any]:
    """Empty, which takes any JSON, unless the type is a plain one."""
    try:
        schema = TypeAdapter(channel.UpdateType).json_schema()
    except Exception:
        return {}
    return {} if "$defs" in schema else schema
