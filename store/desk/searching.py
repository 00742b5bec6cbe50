"""Finds a word in columns that are stored as they were written.

Neither database folds as `models.search` does: SQLite knows only ASCII's letter case, and PostgreSQL its locale's.
Neither can search what is encrypted, so that is read and searched here.
"""

import json
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, reduce
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.ext.compiler import compiles

from pausedesk.models.search import ACCENTS, folded
from pausedesk.store.desk.columns import Written
from pausedesk.store.desk.database import Database

Text = sa.ColumnElement[Any]


def has_word(database: Database, word: str, *columns: Text) -> sa.ColumnElement[bool]:
    """Whether any of the columns has this word of `words_of`."""
    tests = (
        among(each, sa.literal(rows_with(database, [word], each)[0]))
        if database.cipher and isinstance(each.type, Written)
        else _folded(database, each, word).contains(word, autoescape=True)
        for each in columns
    )
    return sa.or_(sa.false(), *tests)


def rows_with(database: Database, words: Sequence[str], column: Text, *where: sa.ColumnElement[bool]) -> list[str]:
    """For each word, the rows whose encrypted column has it, as a list for `among`. It decrypts each row."""
    found: list[list[str]] = [[] for _ in words]
    rows: Iterator[Any] = database.stream(sa.select(_key(column), column).where(*where), _key(column))
    for key, stored in rows:
        text = folded(stored or "")
        for word, keys in zip(words, found, strict=True):
            if word in text:
                keys.append(str(key))
    return [*map(json.dumps, found)]


def among(column: Text, rows: Text) -> sa.ColumnElement[bool]:
    return sa.cast(_key(column), sa.Text).bool_op("IN")(_Items(rows))


class _Items(sa.sql.functions.FunctionElement[str]):
    """The texts of a JSON list. Unlike a list of parameters, it can have any length."""

    inherit_cache = True


@compiles(_Items)
def _spell_items(element: _Items, compiler: Any, **options: Any) -> str:
    items = compiler.process(element.clauses, **options)
    if compiler.dialect.name == "postgresql":
        return f"(SELECT jsonb_array_elements_text(CAST({items} AS jsonb)))"
    return f"(SELECT value FROM json_each({items}))"


def _key(column: Any) -> Any:
    """A table of the index is searched one view at a time."""
    return next(each for each in column.table.primary_key if each.name != "view")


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
