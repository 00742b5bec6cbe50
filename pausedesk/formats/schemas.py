"""Checks a value against a JSON Schema that someone else's graph wrote."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

from pydantic_core import SchemaError, SchemaValidator, core_schema

from pausedesk.errors import BadInput


def check_schema(value: Any, schema: dict[str, Any], what: str) -> None:
    from jsonschema import Draft202012Validator, exceptions, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    kind = _with_pydantic_patterns(validators.validator_for(schema, default=Draft202012Validator))
    try:
        # The format checker would refuse every pattern that Python's `re` cannot compile.
        kind.check_schema(schema, format_checker=None)
        # With an empty registry, a `$ref` in someone else's schema is never fetched.
        errors = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER).iter_errors(value)
        problem = exceptions.best_match(errors)
    except (exceptions.SchemaError, Unresolvable, re.error) as error:
        raise BadInput(f"The question's schema cannot be used: {str(error).splitlines()[0]}") from None
    if problem is not None:
        place = ".".join(map(str, problem.absolute_path))
        # These four messages do not give their limit.
        is_a_length = problem.validator in ("minLength", "maxLength", "minItems", "maxItems")
        limit = f" ({problem.validator} is {problem.validator_value})" if is_a_length else ""
        raise BadInput(f"{what}: {place + ': ' if place else ''}{problem.message}{limit}")


@cache
def _with_pydantic_patterns(kind: Any) -> Any:
    from jsonschema import ValidationError, validators

    def pattern(validator: Any, expression: str, value: Any, schema: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not _matcher(expression)(value):
            yield ValidationError(f"{value!r} does not match {expression!r}")

    def pattern_properties(validator: Any, parts: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        for expression, part in parts.items() if isinstance(value, dict) else ():
            for key in filter(_matcher(expression), value):
                yield from validator.descend(value[key], part, path=key, schema_path=expression)

    extend: Any = validators.extend
    return extend(kind, {"pattern": pattern, "patternProperties": pattern_properties})


@lru_cache(maxsize=256)
def _matcher(expression: str) -> Callable[[str], object]:
    r"""Pydantic's own engine knows `\p{L}`, and Python's knows look-arounds. A graph can use either."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=expression)).isinstance_python
    except SchemaError:
        return re.compile(expression).search
