"""Finds what people have always approved, and words that as automatic rules. It switches nothing on.

Calls are alike if they differ only in their quantities. A rule covers one set of like calls, so it never joins one
call's recipient with another's currency or amount.
"""

import glob
import json
import math
import operator
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from pausedesk.formats import Buttons, format_of
from pausedesk.history.record import Record
from pausedesk.models.cases import Case
from pausedesk.models.data import UNKNOWN, digest
from pausedesk.models.people import Person
from pausedesk.plugin import Rulebook
from pausedesk.rules.matching import Keys, arguments, keys_of, leaves, number_in
from pausedesk.rules.subjects import approvable
from pausedesk.store.desk.insights import Period

FEWEST = 20
SAMPLE = 0.05
LONGEST_TEXT = 200
TRIED = 20
# Any other number may name something, such as an account, and then the numbers between two mean nothing.
_QUANTITY = re.compile(
    r"(^|_)(amount|price|cost|fee|total|discount|cents|quantity|qty|count|size|limit|seconds|minutes|hours|days)"
    r"(_(gbp|eur|usd|cny|minor))?$"
)

Sizes = tuple[float, ...]
"""A call's quantities, without their signs."""


@dataclass(frozen=True, kw_only=True)
class Suggestion:
    place: dict[str, str]
    """Its `source`, `graph`, `node` and `tool`, as far as it has them."""
    when: list[dict[str, Any]]
    approved: int
    """In how many decisions people approved what it covers, as it was."""

    @property
    def upper_bound(self) -> float:
        """The highest rate of rejections that would give none in this many at least 5% of the time."""
        return float(1 - 0.05 ** (1 / self.approved))

    @property
    def name(self) -> str:
        """A rule replaces any other of its name. The name is never masked, so it quotes no argument."""
        graph = f" in {self.place['graph']}" if "graph" in self.place else ""
        return f"{self.place.get('tool') or self.place['node']}{graph} ({digest([self.place, self.when])[:6]})"

    @property
    def toml(self) -> str:
        texts = {"name": self.name} | {key: glob.escape(text) for key, text in self.place.items()}
        when = ["when = [", *(f"    {{ {', '.join(_pairs(each))} }}," for each in self.when), "]"] if self.when else []
        ending = _pairs({"only": True, "automatic": True, "sample": SAMPLE})
        return "\n".join(["[[policy.rules]]", *_pairs(texts), *when, *ending, ""])


class _Shape(NamedTuple):
    """What like calls have in common."""

    fixed: dict[Keys, Any]
    signs: dict[Keys, int]
    """Of their quantities."""

    def conditions(self, covered: list[Sizes]) -> list[dict[str, Any]]:
        when = [{"field": _path(keys), "equals": each} for keys, each in self.fixed.items()]
        for (keys, sign), seen in zip(self.signs.items(), zip(*covered, strict=True), strict=True):
            least, most = sorted((sign * min(seen), sign * max(seen)))
            when.append({"field": _path(keys), "at_least": least, "at_most": most})
        return when


@dataclass(frozen=True)
class Suggestions:
    record: Record
    rulebook: Rulebook

    def of(self, who: Person, period: Period) -> list[Suggestion]:
        """The widest first."""
        approved: defaultdict[str, list[tuple[Sizes, str]]] = defaultdict(list)
        refused: defaultdict[str, set[Sizes]] = defaultdict(set)
        candidates = []
        for case in self.record.cases(who, period):
            question = format_of(case.pause)
            # What such a question is about lies in the state, which no rule can bound.
            subjects = [] if isinstance(question, Buttons) else approvable(question)
            if not (case.is_whole and case.is_peoples and subjects):
                continue
            # What is always approved in staging says nothing of production.
            source = case.source if len(self.record.shelves.by_source) > 1 else None
            is_covered = self.rulebook.requirement(case, question).sources
            for subject, departure in zip(subjects, question.departures(case.answer), strict=True):
                parts = dict(sorted(leaves(given := arguments(subject)), key=lambda leaf: _path(leaf[0])))
                signs = {keys: -1 if each < 0 else 1 for keys, each in parts.items() if _is_quantity(keys, each)}
                shape = _Shape({keys: each for keys, each in parts.items() if keys not in signs}, signs)
                kind = digest([subject[0], [*shape.fixed.items()], [*signs.items()]])
                sizes = tuple(abs(parts[keys]) for keys in signs)
                names = {"source": source, "graph": case.graph, "node": "/".join(case.pause.path), "tool": subject[0]}
                place = {key: name for key, name in names.items() if name is not None}
                if departure:
                    # Wherever it was, since a rule's node also matches in a subgraph.
                    refused[kind].add(sizes)
                elif not is_covered and UNKNOWN not in (case.graph, *case.pause.path):
                    (alike := approved[digest([kind, place])]).append((sizes, case.pause.id))
                    if len(alike) == FEWEST and _can_be_written(place, parts) and self._is_shown(case, given):
                        candidates.append((place, shape, alike, refused[kind]))
        found = []
        for place, shape, alike, ceilings in candidates:
            covered = _widest(alike, sorted(ceilings))
            if (decisions := len({pause_id for _, pause_id in covered})) >= FEWEST:
                when = shape.conditions([sizes for sizes, _ in covered])
                found.append(Suggestion(place=place, when=when, approved=decisions))
        return sorted(found, key=lambda each: -each.approved)

    def _is_shown(self, case: Case, given: dict[str, Any]) -> bool:
        return all(shown(given) == given for _, shown in self.record.with_masks([case]))


def _widest(approved: list[tuple[Sizes, str]], refused: list[Sizes]) -> list[tuple[Sizes, str]]:
    """The calls up to one large approved call that has no refusal below it.

    With a bound for each quantity by itself, the largest price would be approved in the largest number.
    """
    largest = sorted({sizes for sizes, _ in approved}, key=lambda sizes: (-math.prod(1 + n for n in sizes), sizes))
    tops = islice((top for top in largest if not any(_is_within(each, top) for each in refused)), TRIED)
    return max(([each for each in approved if _is_within(each[0], top)] for top in tops), key=len, default=[])


def _is_quantity(keys: Keys, value: Any) -> bool:
    name = re.sub("(?<=[a-z])(?=[A-Z])", "_", str(keys[-1])).lower()
    return number_in(value) is not None and _QUANTITY.search(name) is not None


def _is_within(sizes: Sizes, top: Sizes) -> bool:
    return all(map(operator.le, sizes, top))


def _can_be_written(place: dict[str, str], parts: dict[Keys, Any]) -> bool:
    """Whether a rule can name each part and its value, in a way that a person can check."""
    texts = [*place.values(), *map(_path, parts), *(each for each in parts.values() if isinstance(each, str))]
    return (
        all(place.values())
        and all(text.isprintable() and len(text) <= LONGEST_TEXT for text in texts)
        and all(keys_of(_path(keys)) == keys for keys in parts)
        and all(isinstance(each, str | bool) or number_in(each) is not None for each in parts.values())
    )


def _path(keys: Keys) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)[1:]


def _pairs(table: dict[str, Any]) -> Iterator[str]:
    return (f"{key} = {json.dumps(each, ensure_ascii=False)}" for key, each in table.items())
