"""Finds a word in columns that are stored as they were written.

Neither database folds as `models.search` does: SQLite knows only ASCII's letter case, and PostgreSQL its locale's.
"""

import unicodedata
from functools import cache, reduce
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from pausedesk.models.search import ACCENTS, folded
from pausedesk.store.desk.database import Database

Text = sa.ColumnElement[Any]


def has_word(database: Database, word: str, *columns: Text) -> sa.ColumnElement[bool]:
    """Whether any of the columns has this word of `words_of`."""
    return sa.or_(sa.false(), *(_folded(database, each, word).contains(word, autoescape=True) for each in columns))


def items_of(database: Database, column: Text) -> Text:
    """A JSON list of texts as one text, with nothing left escaped for being outside ASCII."""
    if database.is_postgres:
        return sa.cast(sa.cast(column, JSONB), sa.Text)
    items = sa.func.json_each(column).table_valued("value")
    return sa.select(sa.func.group_concat(items.c.value, " ", type_=sa.Text)).scalar_subquery()


def _folded(database: Database, text: Text, word: str) -> Text:
    """Folded far enough to find the word in. Most texts are ASCII, which takes a quicker way."""
    call = sa.func
    if not database.is_postgres:
        # SQLite's LIKE ignores the case of ASCII. Each connection has Python's `folded`.
        is_wide = call.length(sa.cast(text, sa.LargeBinary)) > call.length(text)
        return sa.case((is_wide, call.folded(text, type_=sa.Text)), else_=text)
    letters = set(unicodedata.normalize("NFD", word))
    pairs = [(other, plain) for other, plain in _letters().items() if letters.intersection(plain)]
    single = {other: plain for other, plain in pairs if len(plain) == 1}
    apart: Text = call.normalize(text, sa.literal_column("NFKD"))
    apart = reduce(lambda inner, pair: call.replace(inner, *pair), (p for p in pairs if p[0] not in single), apart)
    wide = call.normalize(call.translate(apart, "".join(single) + ACCENTS, "".join(single.values())), type_=sa.Text)
    is_wide = call.octet_length(text) > call.length(text)
    return sa.case((is_wide, wide), else_=call.lower(sa.collate(text, "C")))


@cache
def _letters() -> dict[str, str]:
    """What each letter that has no parts is folded to, if to another. No script beyond these two planes has cases."""
    whole = (letter for letter in map(chr, range(0x20000)) if unicodedata.is_normalized("NFKD", letter))
    cased = (letter for letter in whole if letter.swapcase() != letter and letter not in ACCENTS)
    return {letter: plain for letter in cased if (plain := folded(letter)) != letter}
