"""Column types that SQLite and PostgreSQL treat alike, and short ways to declare columns."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Text

from pausedesk.store.cipher import Cipher

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
_DECODER = json.JSONDecoder()


class Moment(sa.TypeDecorator[datetime]):
    """An instant, kept as microseconds since 1970 so that both databases compare and hash it alike."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> int | None:
        return None if value is None else (value - EPOCH) // MICROSECOND

    def process_result_value(self, value: int | None, dialect: sa.Dialect) -> datetime | None:
        return None if value is None else EPOCH + value * MICROSECOND


class JsonText(sa.TypeDecorator[Any]):
    """SQLite gives a JSON column numeric affinity, and would turn the answer 1.0 into 1."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str:
        return json.dumps(value)

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> Any:
        return None if value is None else _DECODER.raw_decode(value)[0]


JSON = sa.JSON().with_variant(JsonText(), "sqlite")


def cipher_of(dialect: sa.Dialect) -> Cipher | None:
    """`Database` gives one to the dialect of each engine that it makes."""
    return getattr(dialect, "cipher", None)


class Written(sa.TypeDecorator[Any]):
    """Text that a graph or a person wrote. It is encrypted if the database is, and it goes when its thread is erased.

    So SQL can only tell whether it is empty or NULL, unless it is `findable`, which also lets it test for equality.
    """

    impl: Any = Text
    cache_ok = True

    def __init__(self, findable: bool = False) -> None:
        super().__init__()
        self.findable = findable

    def sealed(self, value: Any, cipher: Cipher) -> Any:
        return value and cipher.seal(value, findable=self.findable)

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> Any:
        return self.sealed(value, cipher) if (cipher := cipher_of(dialect)) else value

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> Any:
        return cipher.open(value) if value and (cipher := cipher_of(dialect)) else value


class WrittenJson(Written):
    impl = sa.JSON
    cache_ok = True

    def load_dialect_impl(self, dialect: sa.Dialect) -> sa.types.TypeEngine[Any]:
        return JsonText() if dialect.name == "sqlite" else dialect.type_descriptor(sa.JSON())

    def sealed(self, value: Any, cipher: Cipher) -> Any:
        return None if value is None else cipher.seal(json.dumps(value))

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> Any:
        return json.loads(cipher.open(value)) if value is not None and (cipher := cipher_of(dialect)) else value


def not_empty(column: sa.ColumnElement[Any]) -> sa.ColumnElement[bool]:
    return sa.type_coerce(column, Text) != ""


def written(table: sa.Table) -> list[Any]:
    return [column for column in table.c if isinstance(column.type, Written)]


def primary(*names: str) -> list[Column[Any]]:
    return [Column(name, Text, primary_key=True) for name in names]


def required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def optional(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


def flags(*names: str) -> list[Column[Any]]:
    return [Column(name, Boolean, nullable=False, server_default=sa.false()) for name in names]
