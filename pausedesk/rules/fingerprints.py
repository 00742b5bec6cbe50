"""Recognises a hidden value in a text without knowing the value, for the day that pruning has taken it. Pure."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple
from zlib import crc32

from pausedesk.models.data import digest
from pausedesk.rules.quotes import SHORTEST, folded


class Fingerprint(NamedTuple):
    key: str
    """The masked key that the value was under."""
    start: int
    """A short checksum of its first letters, which spares hashing at every place of a text."""
    length: int
    code: str

    @classmethod
    def of(cls, key: str, secret: str, salt: str) -> "Fingerprint":
        text = folded(secret)
        return cls(key, _checksum(text[:SHORTEST]), len(text), digest([salt, text]))


class Finder:
    def __init__(self, salted: Iterable[tuple[Fingerprint, str]]) -> None:
        self._by_start = defaultdict(list)
        for each, salt in salted:
            self._by_start[each.start].append((each.length, each.code, salt))

    def quoted_in(self, written: str) -> list[str]:
        """The values that the text quotes whole, as it spells them."""
        text = folded(written) if self._by_start else ""
        return [
            written[at : at + length]
            for at in range(len(text) - SHORTEST + 1)
            for length, code, salt in self._by_start.get(_checksum(text[at : at + SHORTEST]), ())
            if digest([salt, text[at : at + length]]) == code
        ]


def _checksum(letters: str) -> int:
    return crc32(letters.encode(errors="replace")) & 0xFFFF
