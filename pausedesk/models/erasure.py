"""What is to be erased, and what came of that."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pausedesk.models.data import digest

COUNTED = ("threads", "decisions", "votes", "comments", "launches", "audit_entries")
"""A plug-in can count more."""
_CUSTOMER_KEYS = ("customer", "customerid")


def customers_in(value: Any) -> Iterator[str]:
    """What a question gives as `customer` or `customer_id`, in any spelling of those keys and at any depth."""
    waiting = [value]
    while waiting:
        if isinstance(value := waiting.pop(), list | tuple):
            waiting += value
        elif isinstance(value, dict):
            waiting += value.values()
            yield from customers_at_top(value)


def customers_at_top(values: dict[Any, Any]) -> Iterator[str]:
    for item in _under(values, _CUSTOMER_KEYS):
        names = _under(item, (*_CUSTOMER_KEYS, "id", "email", "name")) if isinstance(item, dict) else [item]
        yield from (str(name).strip() for name in names if type(name) in (str, int))


def _under(values: dict[Any, Any], keys: tuple[str, ...]) -> list[Any]:
    return [item for key, item in values.items() if str(key).lower().replace("_", "") in keys]


@dataclass(frozen=True, kw_only=True)
class Subject:
    """It has one of the first three."""

    thread_ids: tuple[str, ...] = ()
    owner: str | None = None
    customer: str | None = None
    source: str | None = None

    @property
    def kind(self) -> str:
        return "thread" if self.thread_ids else "owner" if self.owner else "customer"

    @property
    def nothing_found(self) -> str:
        """For when nothing is erased and nothing is left, which a slip in a name must not pass for a success."""
        hints = {
            "customer": "No payment, and no thread's customer or customer_id, is exactly this. Letter case counts. "
            "Threads that name the customer otherwise can be erased by their owner or their ids.",
            "owner": "The desk keeps nothing of an owner with this name.",
        }
        return hints.get(self.kind, "It is erased already.")


class Place(NamedTuple):
    source: str
    thread_id: str


class Spared(NamedTuple):
    source: str
    thread_id: str | None
    """None if it is the whole source's trouble."""
    why: str

    @property
    def sentence(self) -> str:
        what = "the source" if self.thread_id is None else f"{self.thread_id!r} in"
        return f"{what} {self.source}, since {self.why.removesuffix('.')}."


@dataclass
class Erasure:
    dry_run: bool
    counts: Counter[str] = field(default_factory=Counter)
    erased: list[Place] = field(default_factory=list)
    still_in_source: list[Place] = field(default_factory=list)
    """Those of the erased threads that the application's own store still has."""
    spared: list[Spared] = field(default_factory=list)

    @property
    def mark(self) -> str:
        """Two dry runs with the same mark would erase the same."""
        return digest([self.erased, +self.counts])

    def as_json(self) -> dict[str, Any]:
        there = set(self.still_in_source)
        return {
            "dry_run": self.dry_run,
            "counts": self._all_counts,
            "erased": [place._asdict() | {"still_in_source": place in there} for place in self.erased],
            "not_erased": [each._asdict() for each in self.spared],
        }

    @property
    def figures(self) -> dict[str, int]:
        """In words, and without those that are 0."""
        return {name.replace("_", " "): count for name, count in self._all_counts.items() if count}

    @property
    def _all_counts(self) -> dict[str, int]:
        return dict.fromkeys(COUNTED, 0) | dict(sorted((+self.counts).items()))
