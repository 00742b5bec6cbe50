"""A form for a JSON Schema: its fields, and the value that the typed texts stand for.

Every control holds text, and `Field.read` either takes that text as it is or says why it cannot.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, tzinfo
from decimal import Decimal
from typing import Any, Literal

from pausedesk.errors import BadInput
from pausedesk.models.data import as_text, exact, without_repeats
from pausedesk.models.money import without_grouping

Kind = Literal["text", "integer", "number", "amount", "choice", "date", "date-time", "time", "json", "group"]

# Stands for a value that was not given, since None is a value.
EMPTY: Any = object()
_MAX_DEPTH = 3
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", dict: "object"}
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
# What a browser's date and time controls can hold. Any other starting value is edited as text.
_MOMENTS: dict[Kind, str] = {"date": r"\d{4}-\d\d-\d\d", "date-time": "", "time": r"\d\d:\d\d(:\d\d)?"}


@dataclass(frozen=True, kw_only=True)
class Field:
    key: str
    """The name of its control, which is unique in the form."""
    name: str
    """Its key in the value."""
    label: str = ""
    kind: Kind
    required: bool = False
    nullable: bool = False
    description: str = ""
    initial: Any = EMPTY
    choices: tuple[Any, ...] = ()
    parts: tuple["Field", ...] = ()

    @property
    def title(self) -> str:
        return self.label or self.name

    @property
    def text(self) -> str:
        """What its control starts with. A choice is held as its position."""
        if self.initial is EMPTY or (self.initial is None and self.kind != "json"):
            return "0" if len(self.choices) == 1 and self.required else ""
        if self.kind == "choice":
            return next((str(at) for at, choice in enumerate(self.choices) if _same(choice, self.initial)), "")
        return json.dumps(self.initial, indent=2, ensure_ascii=False) if self.kind == "json" else as_text(self.initial)

    @property
    def labels(self) -> list[str]:
        return ["Yes" if choice is True else "No" if choice is False else as_text(choice) for choice in self.choices]

    def as_json(self) -> dict[str, Any]:
        always = {"name": self.name, "label": self.title, "kind": self.kind, "required": self.required}
        more = {"description": self.description, "choices": self.choices, "fields": [*map(Field.as_json, self.parts)]}
        initial = {} if self.initial is EMPTY else {"initial": self.initial}
        return always | {key: value for key, value in more.items() if value} | initial

    def controls(self) -> Iterator["Field"]:
        if self.kind != "group":
            yield self
        for part in self.parts:
            yield from part.controls()

    def read(self, typed: Mapping[str, str], zone: tzinfo = UTC) -> Any:
        """The value, or `EMPTY`. A date with a time is read in `zone`."""
        if self.kind == "group":
            return self._read_group(typed, zone)
        text = typed.get(self.key, "")
        # A browser rewrites line ends and NULs, so a control that nobody touched gives back the value itself.
        if self.initial is not EMPTY and _as_in_a_browser(text) == _as_in_a_browser(self.text):
            return self.initial
        if text if self.kind == "text" else text.strip():
            try:
                return self._parse(text, zone)
            except (ValueError, IndexError, RecursionError) as error:
                raise BadInput(f"{self.title}{' is not JSON' * (self.kind == 'json')}: {error}") from None
        if self.kind == "text" and isinstance(self.initial, str):
            return ""
        if self.required and not self.nullable:
            raise BadInput(f"{self.title} is required")
        return None if self.nullable and (self.required or self.initial is not EMPTY) else EMPTY

    def _read_group(self, typed: Mapping[str, str], zone: tzinfo) -> Any:
        untouched = all(typed.get(field.key, "") == field.text for field in self.controls())
        if untouched and not isinstance(self.initial, dict) and (self.nullable or not self.required):
            return None if self.required else self.initial
        return {part.name: value for part in self.parts if (value := part.read(typed, zone)) is not EMPTY}

    def _parse(self, text: str, zone: tzinfo) -> Any:
        match self.kind:
            case "choice":
                return self.choices[int(text)]
            case "integer" | "number":
                return self._number(text.strip())
            case "date":
                return date.fromisoformat(text).isoformat()
            case "time":
                return time.fromisoformat(text).isoformat()
            case "date-time":
                moment = datetime.fromisoformat(text)
                return moment.replace(tzinfo=moment.tzinfo or zone).isoformat()
            case "json":
                return json.loads(text, parse_float=exact, parse_constant=exact, object_pairs_hook=without_repeats)
        return text

    def _number(self, typed: str) -> int | float:
        if not _NUMBER.fullmatch(text := without_grouping(typed)):
            raise ValueError(f"{typed!r} is not a number; write it like 1500 or 49.99")
        if self.kind == "number" and not text.lstrip("+-").isdecimal():
            return exact(text)
        if Decimal(text) != int(Decimal(text)):
            raise ValueError(f"{typed} is not a whole number")
        return int(Decimal(text))


def form_for(schema: dict[str, Any], name: str, initial: Any = EMPTY, *, key: str = "f", label: str = "") -> Field:
    """A field that has no type in the schema takes the type of its initial value."""
    whole = Field(key=key, name=name, label=label, kind="json", required=True)
    return _field(schema, schema.get("$defs", {}), whole, initial, 0)


def _field(schema: Any, defs: dict[str, Any], base: Field, initial: Any, depth: int) -> Field:
    schema, nullable = _resolved(schema, defs)
    initial = schema.get("default", EMPTY) if initial is EMPTY else initial
    description = as_text(schema.get("description") or "") if depth else ""
    base = replace(base, nullable=nullable, initial=initial, description=description)
    kind, start = schema.get("type"), None if initial is EMPTY else initial
    if start is not None and not (kind == "integer" and type(start) is int):
        kind = _TYPES.get(type(start))
    choices = schema.get("enum") or _constants(schema) or [True, False] * (kind == "boolean")
    if choices and isinstance(choices, list):
        return replace(base, kind="choice", choices=tuple(choices))
    if kind == "object" and depth < _MAX_DEPTH and (schema.get("properties") or start):
        properties, needed = {name: {} for name in start or ()} | schema.get("properties", {}), schema.get("required")
        parts = []
        for at, (name, part) in enumerate(properties.items()):
            own = Field(key=f"{base.key}-{at}", name=name, kind="json", required=name in (needed or ()))
            parts.append(_field(part, defs, own, (start or {}).get(name, EMPTY), depth + 1))
        return replace(base, kind="group", parts=tuple(parts))
    if kind == "string":
        fitting = (moment for moment, shape in _MOMENTS.items() if not start or re.fullmatch(shape, start))
        return replace(base, kind=next((moment for moment in fitting if moment == schema.get("format")), "text"))
    return replace(base, kind=kind) if kind in ("integer", "number") else base


def _constants(schema: dict[str, Any]) -> list[Any]:
    """MCP writes a choice whose options have titles as a `oneOf` of constants."""
    members = schema["oneOf"] if isinstance(schema.get("oneOf"), list) and "const" not in schema else [schema]
    return [m["const"] for m in members] if all(isinstance(m, dict) and "const" in m for m in members) else []


def _resolved(schema: Any, defs: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """The schema behind a `$ref` or an `Optional`, and whether it takes null."""
    if not isinstance(schema, dict):
        return {}, False
    if isinstance(schema.get("type"), list):
        schema = schema | {"anyOf": [{"type": kind} for kind in schema["type"]], "type": None}
    members = schema.get("anyOf", [])
    others = [member for member in members if member != {"type": "null"}]
    if len(others) == 1 and isinstance(others[0], dict):
        schema = schema | others[0]
    if isinstance(target := defs.get(str(schema.get("$ref")).rpartition("/")[2]), dict):
        schema = target | schema
    return schema, len(others) < len(members)


def _same(one: Any, other: Any) -> bool:
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _as_in_a_browser(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text).replace("\0", "\ufffd")
