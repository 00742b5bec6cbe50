"""Column types that SQLite and PostgreSQL treat alike, and short ways to declare columns."""

import json
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy import BigInteger, Boolean, Column, Text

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


def primary(*names: str) -> list[Column[Any]]:
    return [Column(name, Text, primary_key=True) for name in names]


def required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def optional(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


def flags(*names: str) -> list[Column[Any]]:
    return [Column(name, Boolean, nullable=False, server_default=sa.false()) for name in names]
