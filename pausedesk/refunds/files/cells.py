"""What the readers take and give, and their limits."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Generic, Literal, TypeVar

from pausedesk.errors import BadInput, Option, Sentence
from pausedesk.models.refunds.account import TakenBack

MAX_BYTES = 20 * 1024 * 1024
MAX_ROWS = 100_000
# A workbook's formula that was saved without its result is given this content.
UNCALCULATED = "#FORMULA!"
ERROR = re.compile(
    r"#(N/A|NAME\?|GETTING_DATA|(NULL|DIV/0|VALUE|REF|NUM|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|ERROR|FORMULA)!)"
)

T = TypeVar("T")
Kind = Literal["payments", "refunds"]


class Dated(str):
    """A workbook's date or time, in ISO form."""


Cell = str | Decimal


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What a person says of a file."""

    decimal: Literal["point", "comma"] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    encoding: str | None = None
    currency: str | None = None
    sheet: str | None = None
    unit: Literal["major", "minor"] | None = None
    columns: tuple[tuple[str, str], ...] = ()
    """Each is one of the desk's columns, with the file's header for it, or with nothing if the file has none."""
    means: tuple[tuple[str, str, str], ...] = ()
    """Each is a header, a value under it, and what that means."""
    deciding: tuple[str, ...] = ()
    """More headers whose values need a meaning."""
    hold_if: tuple[str, ...] = ()
    """Headers under which anything but nothing or zero casts doubt on its row."""
    unrelated: tuple[str, ...] = ()
    """Headers that say nothing about whether the money is there."""
    earlier: tuple[str, ...] = ()
    """The ids of payments that the file takes money back from, and that neither it nor the ledger has."""


@dataclass(frozen=True)
class RowError:
    line: int
    cause: str


@dataclass(frozen=True)
class Sheet(Generic[T]):
    rows: list[tuple[int, T]]
    """Each record with the line that it starts on, as an editor or a spreadsheet numbers it."""
    errors: list[RowError]
    notes: list[str]
    taken_back: list[tuple[int, TakenBack]] = field(default_factory=list)
    """What else a file of payments says of them, or of others: refunds, chargebacks and causes for a hold."""
    other_ids: dict[str, str] = field(default_factory=dict)
    """The second id of each payment that those speak of, where the file gives one."""
    warnings: list[RowError] = field(default_factory=list)
    not_due: dict[str, int] = field(default_factory=dict)
    """The requests that a file says not to pay, with the line that says so."""
    read_as: str = field(default="", compare=False)
    """Names the encoding and the layout."""


@dataclass(frozen=True)
class Row:
    """A line of the file that is not blank, split into cells."""

    line: int
    cells: list[Cell]
    fault: str = ""
    """Why its cells may not be under their headers."""
    hidden: bool = False

    def at(self, place: int) -> Cell:
        return self.cells[place] if place < len(self.cells) else ""


@contextmanager
def errors_prefixed(name: str | Option) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        error.args = (Sentence(name, ": ", str(error)),)
        raise


def quoted(cell: Cell) -> str:
    """The cell as a message shows it: short, and with no control characters."""
    text = str(cell)
    return repr(text if len(text) <= 60 else text[:60] + "…")


def key(header: Cell) -> str:
    """A header without case, spaces and punctuation, unless that is all it has."""
    return re.sub(r"[\W_]+", "", str(header).casefold()) or word(header)


def word(value: Cell) -> str:
    """A value as a layout knows it: in lower case, with single spaces for underscores and all that cannot be typed."""
    text = str(value).casefold().replace("_", " ")
    return " ".join((text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)).split())


def unguarded(text: str) -> str:
    """The text without what exports put round a value to keep a spreadsheet from turning it into a number."""
    guarded = re.fullmatch(r'="([^"]*)"|`(.*)', text := text.strip(), re.DOTALL)
    return guarded[guarded.lastindex or 0].strip() if guarded else text
