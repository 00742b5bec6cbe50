"""What every search box takes as the same text."""

import unicodedata

from pausedesk.models.data import storable

ACCENTS = "".join(map(chr, range(0x300, 0x370)))
"""Those of Latin, Greek and Cyrillic letters. Other scripts' marks make another letter, and stay."""
# Turkish pairs I with a dotless i, and Greek drops its accents in capitals, so letter case alone would not do.
_PLAIN = str.maketrans("\u0131", "i", ACCENTS)


def folded(text: str) -> str:
    """The text without letter case, accents or variant forms. `store.desk.searching` does the same in SQL."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text).translate(_PLAIN).casefold())


def words_of(search: str) -> list[str]:
    return folded(storable(search)).split()


def finds(search: str, *texts: str | None) -> bool:
    """Whether each word of the search is in one of the texts."""
    text = folded(" ".join(filter(None, texts)))
    return all(word in text for word in words_of(search))
