"""A policy's rules, and which pauses each of them covers. Pure."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal, InvalidOperation
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Self

from pydantic import (
    Field,
    JsonValue,
    field_validator,
    model_validator,
)

from pausedesk.models import money
from pausedesk.models.data import MAX_REASON_LENGTH, UNKNOWN, as_text
from pausedesk.rules.terms import Section, Terms

Subject = tuple[str | None, Any]
"""A value that a rule looks at, with the name of the tool that it calls, if any."""
Keys = tuple[str | int, ...]
"""The way to a part of a value. A number is a place in a list."""
_MISSING = object()


class Condition(Section):
    """What a field must be."""

    field: str | None = None
    equals: JsonValue = None
    one_of: tuple[JsonValue, ...] | None = Field(default=None, min_length=1)
    above: Decimal | None = None
    # A key that is left out of the dump while it is unused changes the digest of no policy that lacks it.
    at_least: Decimal | None = Field(default=None, exclude_if=lambda given: given is None)
    at_most: Decimal | None = None

    @model_validator(mode="after")
    def _check_field(self) -> Self:
        if self.field is None and self.tests_a_value:
            raise ValueError("equals, one_of, above, at_least and at_most need a field")
        return self

    @cached_property
    def steps(self) -> Keys:
        return keys_of(self.field or "")

    @property
    def choices(self) -> list[tuple[JsonValue, ...]]:
        """The value must be in each of these."""
        return [each for each in (None if self.equals is None else (self.equals,), self.one_of) if each]

    @property
    def tests_a_value(self) -> bool:
        return bool(self.choices) or self._has_bounds

    def may_hold(self, value: Any) -> bool:
        return self.field is None or any(map(self._may_hold, _at(value, self.steps)))

    def surely_holds(self, value: Any, of_a_list: Callable[[Iterator[bool]], bool] = all) -> bool:
        return self.field is None or of_a_list(map(self._surely_holds, _at(value, self.steps)))

    @property
    def _has_bounds(self) -> bool:
        return (self.above, self.at_least, self.at_most) != (None, None, None)

    def _may_hold(self, found: Any) -> bool:
        if not self.tests_a_value:
            return found is not _MISSING
        if found is _MISSING or found is None or isinstance(found, dict):
            return True
        for allowed in self.choices:
            # A tool may well take " Prod" for "prod", or "7" for 7.
            if found not in allowed and _loosely(found) not in map(_loosely, allowed):
                return False
        try:
            return not self._has_bounds or self._is_between(Decimal(str(found)))
        except InvalidOperation:
            # A value that is no number must not slip past a threshold.
            return True

    def _surely_holds(self, found: Any) -> bool:
        for allowed in self.choices:
            # To Python, true equals 1.
            if not any(each == found and isinstance(each, bool) == isinstance(found, bool) for each in allowed):
                return False
        if not self._has_bounds:
            return True
        number, has_floor = number_in(found), (self.above, self.at_least) != (None, None)
        return number is not None and (number >= 0 or has_floor) and self._is_between(number)

    def _is_between(self, number: Decimal) -> bool:
        return (
            (self.above is None or number > self.above)
            and (self.at_least is None or number >= self.at_least)
            and (self.at_most is None or number <= self.at_most)
        )


class Rule(Condition, Terms):
    """Applies to the pauses that meet all of its conditions: its own, and those under `when`."""

    name: str
    source: str | None = Field(default=None, exclude_if=lambda given: given is None)
    graph: str | None = None
    node: str | None = None
    tool: str | None = None
    currency: str | None = None
    when: tuple[Condition, ...] = Field(default=(), exclude_if=lambda given: not given)
    only: bool = Field(default=False, strict=True, exclude_if=lambda given: not given)
    """It approves one call of a question, and none that has an argument which no condition names."""
    automatic: bool = Field(default=False, strict=True)
    sample: float = Field(default=0, ge=0, le=1)
    reject: str | None = Field(default=None, max_length=MAX_REASON_LENGTH, exclude_if=lambda given: given is None)
    """The reason with which it rejects."""

    @field_validator("reject", mode="before")
    @classmethod
    def _check_reason(cls, given: Any) -> Any:
        if given is not None and not (isinstance(given, str) and given.strip()):
            raise ValueError('write the reason that the requester is told, as reject = "Not in production"')
        return given

    @model_validator(mode="after")
    def _check_conditions(self) -> Self:
        if not all(each.field for each in self.when):
            raise ValueError("each condition under when needs a field")
        if (self.sample or self.only) and not self.automatic:
            raise ValueError(f"{'only' if self.only else 'sample'} needs automatic = true")
        if self.automatic and self.reject:
            raise ValueError("automatic = true approves, so it cannot go with reject")
        kind = "an automatic rule" if self.automatic else "a rule that rejects" if self.reject else None
        if kind and (self.approvers > 1 or self.role or self.deadline):
            raise ValueError(f"{kind} needs nobody, so it has no approvers, role or deadline")
        if self.reject and not (self.source or self.graph or self.node or self.reads_the_question):
            raise ValueError("a rule that rejects needs a condition, or it would reject everything")
        if self.automatic and not (self.graph or self.node or self.tool):
            raise ValueError("an automatic rule needs a graph, a node or a tool")
        if kind and any(each.field and not each.tests_a_value for each in self.conditions):
            raise ValueError(f"in {kind}, a field needs equals, one_of, above, at_least or at_most")
        return self

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return self.when if self.when and self.field is None else (self, *self.when)

    @property
    def reads_the_question(self) -> bool:
        return bool(self.tool or self.currency or self.field or self.when)

    def is_for(self, source: str) -> bool:
        return is_named(source, self.source)

    def matches(self, graph: str | None, path: tuple[str, ...], subjects: list[Subject]) -> bool:
        """For a rule that asks for more. What is unknown counts as a match."""
        return (
            _may_be(graph, self.graph)
            and any(_may_be(name, self.node) for name in (*path, "/".join(path)))
            and (not self.reads_the_question or self._may_cover(subjects))
        )

    def surely_covers(self, graph: str | None, path: tuple[str, ...], subject: Subject) -> bool:
        """For a rule that decides. What is unknown counts against, and one item of a list is enough to reject."""
        tool, value = subject
        return (
            is_named(graph, self.graph)
            and is_at(path, self.node)
            and is_named(tool, self.tool)
            and (not self.currency or _currency(tool, value) == self.currency.upper())
            and all(each.surely_holds(value, any if self.reject else all) for each in self.conditions)
            and (not self.only or dict(leaves(arguments(subject))).keys() <= {each.steps for each in self.conditions})
        )

    def _may_cover(self, subjects: list[Subject]) -> bool:
        """The conditions that are about tool calls must meet in one call."""
        about = [(each, self._among(subjects, each.steps[0])) for each in self.conditions]

        def fits(subject: Subject) -> bool:
            currency = _currency(*subject)
            is_in_another = self.currency and currency != self.currency.upper() and money.is_currency(currency)
            may_hold = all(each.may_hold(subject[1]) for each, among in about if subject in among)
            return _may_be(subject[0], self.tool) and not is_in_another and may_hold

        return all(any(map(fits, among)) for _, among in about)

    def _among(self, subjects: list[Subject], key: str | int) -> list[Subject]:
        """The tool calls, the whole question, or both: whichever a field that starts with this key is about."""
        calls = [each for each in subjects if each[0] is not None]
        whole = [each for each in subjects if each[0] is None]
        naming = [each for each in whole if isinstance(each[1], dict) and (key or "currency") in each[1]]
        if self.tool:
            return calls
        if key == "args" or (calls and key in ("", "name")):
            return [*calls, *naming]
        return whole


def is_named(name: str | None, pattern: str | None) -> bool:
    return not pattern or (name not in (None, UNKNOWN) and fnmatchcase(name or "", pattern))


def is_at(path: tuple[str, ...], pattern: str | None) -> bool:
    return any(is_named(name, pattern) for name in (*path, None if UNKNOWN in path else "/".join(path)))


def _may_be(name: str | None, pattern: str | None) -> bool:
    return name in (None, UNKNOWN) or is_named(name, pattern)


def _currency(tool: str | None, value: Any) -> str:
    fields = value["args"] if tool else value
    return str(fields.get("currency", "")).upper() if isinstance(fields, dict) else ""


def _loosely(value: Any) -> str:
    return as_text(value).strip().casefold()


def number_in(value: Any) -> Decimal | None:
    """None for all but a finite JSON number. A tool may read the text "1,000" in its own way."""
    return number if type(value) in (int, float) and (number := Decimal(str(value))).is_finite() else None


def arguments(subject: Subject) -> dict[str, Any]:
    """What a person would be approving: a call's arguments, or all that is filled in of a request."""
    tool, value = subject
    if tool is not None:
        return {"args": value["args"]} if value["args"] else {}
    return {key: each for key, each in value.items() if each and key not in ("type", "approvers")}


def leaves(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Each part of the value that has no parts."""
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else None
    if keys and not (parts and value):
        yield keys, value
    for key, item in parts or ():
        yield from leaves(item, (*keys, key))


def keys_of(field: str) -> Keys:
    """Of a path such as `args.lines[0].price`."""
    keys: list[str | int] = []
    for part in field.split("."):
        name = re.sub(r"(\[[0-9]{1,9}\])+\Z", "", part)
        keys += [name, *map(int, re.findall("[0-9]+", part.removeprefix(name)))]
    return tuple(keys)


def _at(value: Any, keys: Keys) -> Iterator[Any]:
    if keys and isinstance(keys[0], int):
        yield from _at(value[keys[0]], keys[1:]) if isinstance(value, list) and keys[0] < len(value) else [_MISSING]
    elif isinstance(value, list) and value:
        for item in value:
            yield from _at(item, keys)
    elif isinstance(value, dict) and keys and keys[0] in value:
        yield from _at(value[keys[0]], keys[1:])
    else:
        yield _MISSING if keys or value == [] else value
