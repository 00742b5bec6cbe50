"""Reads the text of a policy that is to be tried. Each part of it is used, refused, or named as not tried."""

import tomllib
from typing import Any, NamedTuple

from pydantic import ValidationError

from pausedesk.errors import BadInput, explain
from pausedesk.rules.matching import Rule
from pausedesk.rules.policy import Policy
from pausedesk.settings import Settings


class Proposal(NamedTuple):
    policy: Policy
    untried: list[str]
    """The text's other settings, which play no part in a replay."""


def proposal(text: str, in_force: Policy, *, adds: bool) -> Proposal:
    """If it `adds`, it replaces only the rules of the same names and the tiers of the same currencies."""
    try:
        tables = tomllib.loads(text.removeprefix("\ufeff"))
        # A policy's keys may stand alone, under [policy], or both. What is no setting is refused as one of them.
        parts = [{key: each for key, each in tables.items() if key not in Settings.model_fields}]
        parts.append(tables.get("policy", {}))
        tiers: dict[str, Any] = {}
        rules: list[Rule] = []
        for part in parts:
            rules += (given := Policy.model_validate(part)).rules
            for code in map(str.upper, part.get("tiers", ())):
                if code in tiers:
                    raise BadInput(f"The policy cannot be used: it has tiers for {code} twice")
                tiers[code] = given.tiers[code]
        if adds:
            names = {rule.name for rule in rules}
            tiers, rules = in_force.tiers | tiers, [*(old for old in in_force.rules if old.name not in names), *rules]
        untried = {*tables, *parts[1]} - {"policy", "tiers", "rules"}
        return Proposal(Policy(tiers=tiers, rules=tuple(rules)), sorted(untried))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise BadInput(f"The policy is not valid TOML: {error}") from None
    except ValidationError as error:
        raise BadInput(f"The policy cannot be used: {explain(error)}") from None
