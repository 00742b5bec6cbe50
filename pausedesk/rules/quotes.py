"""Finds a hidden value where a text quotes it. Pure."""

import json
import re
from collections.abc import Collection, Iterator

from pausedesk.models.data import MASK

# Shorter values would blank out unrelated text.
SHORTEST = 4
# Where a text lacks something: a mask, or a cut, which can fall inside a mask.
_GAP = re.compile(rf"(?:{MASK}+|{MASK[0]}*…|\.\.\.)+")


def spellings(value: object) -> set[str]:
    """How a text may quote the value: as it is, on one line, or escaped by JSON or by an exception's repr."""
    text = str(value)
    ways = {text, " ".join(text.split()), repr(text)[1:-1]}
    ways |= {json.dumps(text, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    # A value from the desk's own records can be masked in part already.
    return {way for way in ways if len(way) >= SHORTEST} if len(text.replace(MASK, "")) >= SHORTEST else set()


def is_word(text: str) -> bool:
    """Whether it looks like a name that a program uses, such as a key or a JSON Schema's keyword."""
    return re.fullmatch("[a-z_]+", text) is not None


def folded(text: str) -> str:
    """In one letter case, with each character in its place."""
    return whole if len(whole := text.casefold()) == len(text) else "".join(each.casefold()[0] for each in text)


def without(written: str, secrets: Collection[str], *, in_any_case: bool = False) -> str:
    """The text with each quote masked, even one that an ellipsis has cut short or an earlier mask has broken up.

    With `in_any_case`, the secrets must be `folded`.
    """
    text = folded(written) if in_any_case else written
    if has_holes := MASK[0] in text:
        near = list(secrets)
    elif "…" in text or "..." in text:
        near = [each for each in secrets if each[:SHORTEST] in text or each[-SHORTEST:] in text]
    else:
        near = list(filter(text.__contains__, secrets))
    if not near:
        return written
    spans = [(start, start + len(secret)) for secret in near for start in _places(secret, text)]
    edges = [0, *(edge for gap in _GAP.finditer(text) for edge in gap.span()), len(text)]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        piece, ends = text[start:end], (start > 0, end < len(text))
        for secret in near if piece and any(ends) else ():
            for at, first, last in _fragments(piece, secret, *ends):
                if last - first >= SHORTEST or (has_holes and _lies_between_others(secret, first, last, secrets)):
                    spans.append((start + at, start + at + last - first))
    shown, reached = [], 0
    for start, end in sorted(spans):
        shown += [written[reached:start], MASK]
        reached = max(reached, end)
    return re.sub(f"{MASK}+", MASK, "".join(shown) + written[reached:]) if spans else written


def _fragments(piece: str, secret: str, gap_before: bool, gap_after: bool) -> Iterator[tuple[int, int, int]]:
    """Where the piece has a part of the secret whose rest may be in the gaps, and that part's bounds in the secret."""
    if gap_after:
        yield from ((len(piece) - size, 0, size) for size in _overlaps(piece, secret))
    if gap_before:
        yield from ((0, len(secret) - size, len(secret)) for size in _overlaps(secret, piece))
    if gap_before and gap_after:
        yield from ((0, first, first + len(piece)) for first in _places(piece, secret))


def _lies_between_others(secret: str, first: int, last: int, secrets: Collection[str]) -> bool:
    """A short fragment can match by chance. It counts if other hidden values explain why the rest is missing."""
    before, after = secret[:first], secret[last:]
    return (not before or any(before.endswith(other) or other.endswith(before) for other in secrets)) and (
        not after or any(after.startswith(other) or other.startswith(after) for other in secrets)
    )


def _overlaps(left: str, right: str) -> Iterator[int]:
    """The lengths of the texts that end the one and start the other."""
    tail = left[-len(right) :]
    yield from (len(tail) - start for start in _places(right[:SHORTEST], tail) if right.startswith(tail[start:]))
    yield from (size for size in range(1, min(SHORTEST, len(right) + 1)) if tail.endswith(right[:size]))


def _places(part: str, text: str) -> Iterator[int]:
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + 1)
