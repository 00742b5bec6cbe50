"""Rows as CSV or JSON Lines, a line at a time."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, tzinfo
from decimal import Decimal
from functools import partial
from typing import Any, Literal

Kind = Literal["csv", "jsonl"]
Rows = Iterable[Mapping[str, Any]]

# Some readers end a line at these too.
_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


@dataclass(frozen=True)
class Export:
    """Rows whose columns are known even if there is none."""

    columns: Sequence[str]
    rows: Rows

    def __iter__(self) -> Iterator[Mapping[str, Any]]:
        return iter(self.rows)


def lines(rows: Rows, kind: Kind, zone: tzinfo = UTC) -> Iterator[str]:
    """In CSV, the first row's keys are the header. A time is written in the zone, with its offset."""
    position, text = -1, partial(_text, zone)
    for position, row in enumerate(rows):
        if kind == "jsonl":
            # Half of a surrogate pair cannot be written as UTF-8, and this gives it the escape that JSON has for it.
            yield (
                json.dumps(row, ensure_ascii=False, default=text)
                .encode(errors="backslashreplace")
                .decode()
                .translate(_BREAKS)
                + "\n"
            )
            continue
        if position == 0:
            yield _csv_line(_cell(key, text) for key in row)
        yield _csv_line(_cell(value, text) for value in row.values())
    if position < 0 and kind == "csv" and isinstance(rows, Export):
        yield _csv_line(rows.columns)


def _csv_line(values: Iterable[Any]) -> str:
    line = io.StringIO()
    # Every text is quoted, so that a spreadsheet which splits at semicolons finds no new cell inside one.
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(values)
    return line.getvalue().encode(errors="replace").decode()


def _cell(value: Any, as_text: Callable[[Any], str]) -> Any:
    if value is None or isinstance(value, int | float | Decimal):
        return value
    is_nested = isinstance(value, dict | list | tuple)
    text = json.dumps(value, ensure_ascii=False, default=as_text) if is_nested else as_text(value)
    return "'" + text if text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS) else text


def _text(zone: tzinfo, value: Any) -> str:
    if isinstance(value, datetime) and value.tzinfo:
        with suppress(OverflowError):
            value = value.astimezone(zone)
    return value.isoformat() if isinstance(value, date) else str(value)
