"""Find a file's header, and the rows below it."""

import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, takewhile

from pausedesk.errors import BadInput, Option, Sentence
from pausedesk.refunds.files import amounts, dates, delimited, workbook
from pausedesk.refunds.files.cells import MAX_BYTES, MAX_ROWS, Cell, Kind, ReadOptions, Row, key, word
from pausedesk.refunds.files.layouts import BUILT_IN, OWN, REQUIRED, Layout

HEADER_ROWS = 50
MAX_COLUMNS = 1000
FEW = 8
"""A column with no more values than this is shown with all of them, and a layout remembers them."""
A_DATE = "A date"
GZIP = b"\x1f\x8b"
# Opens the two rows of totals that end a WeChat Pay bill.
_BILL_SUMMARY = "总交易单数"


@dataclass(frozen=True)
class Opened:
    """A file as text, or as a workbook's sheets."""

    content: str | dict[str, list[Row]]
    encoding: str = ""


@dataclass(frozen=True)
class Header:
    row: Row
    kind: Kind

    @cached_property
    def titles(self) -> list[str]:
        return [str(cell)[:100] or f"Column {place}" for place, cell in enumerate(self.row.cells, 1)]

    @cached_property
    def keys(self) -> list[str]:
        return [*map(key, self.titles)]

    @cached_property
    def signature(self) -> list[str]:
        """What a saved layout is known by."""
        return sorted(name for name, cell in zip(self.keys, self.row.cells, strict=True) if cell != "")

    @cached_property
    def built_in(self) -> Layout:
        return next((each for each in BUILT_IN if each.kind == self.kind and each.is_in(self.keys)), OWN[self.kind])

    @property
    def is_misplaced(self) -> bool:
        return self.kind == "payments" and {"requestid", "requestedat"} & set(self.keys) != set()

    def saved(self, layouts: Iterable[Layout]) -> Layout | None:
        """The one that has the most of these headers and no other, unless two have as many."""
        fitting = [
            each
            for each in layouts
            if each.kind == self.kind and each.is_in(self.signature)
            if not self.built_in.headers or self.built_in.is_in(each.headers)
        ]
        best = [each for each in fitting if len(each.headers) == max(len(other.headers) for other in fitting)]
        return best[0] if len(best) == 1 else None

    def places(self, layout: Layout, chosen: dict[str, str]) -> dict[str, int]:
        """Where each column is: as the person has chosen, or else as the layout names it."""
        places = {column: self.keys.index(name) for column, name in chosen.items() if name in self.keys}
        priced = [amounts.without_unit(title)[0] for title in self.titles]
        taken = set(places.values()) if not layout.headers else set()
        for column, names in layout.columns.items():
            keys = priced if column.startswith("amount") else self.keys
            found = [
                at for name in names.split("|") for at, each in enumerate(keys) if each == name and at not in taken
            ]
            places |= {column: found[0]} if found and column not in chosen else {}
        return places


@dataclass(frozen=True)
class Table:
    header: Header
    rows: list[Row]
    read_as: str
    notes: list[str]

    @cached_property
    def counts(self) -> list[Counter[Cell]]:
        """How often each column has each value."""
        rows = [row for row in self.rows if not row.fault]
        return [Counter(row.at(place) for row in rows) for place in range(len(self.header.titles))]

    @cached_property
    def contents(self) -> list[list[Cell]]:
        """The different values in each column, in the order of the file."""
        return [[cell for cell in cells if cell != ""] for cells in self.counts]

    @cached_property
    def sorts(self) -> list[dict[str, Cell]]:
        """Each column's sorts of value, with a cell of each, up to one more than a few."""
        found: list[dict[str, Cell]] = [{} for _ in self.counts]
        for sorts, cells in zip(found, self.counts, strict=True):
            for cell in cells:
                sorts.setdefault(_sort(cell), cell)
                if len(sorts) > FEW:
                    break
        return found


def _sort(cell: Cell) -> str:
    """Dates are all alike, and so are amounts of one sign. A whole number may be a code, and stands for itself."""
    if not amounts.is_something(cell):
        return ""
    if re.search(r"[0-9][.,][0-9]", str(cell)) and amounts.is_figure(cell):
        return "A negative amount" if amounts.is_negative(cell) else "An amount"
    return A_DATE if not str(cell).isdigit() and dates.readings(cell) else word(cell)


def open_file(data: bytes, options: ReadOptions) -> Opened:
    if data.startswith(GZIP):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise BadInput("it is compressed, and damaged or cut off") from None
    if len(data) > MAX_BYTES:
        raise BadInput(f"it is larger than the limit of {MAX_BYTES // 2**20} MB; split it")
    if not data.strip():
        raise BadInput("it is empty")
    if data.startswith(workbook.SIGNATURES):
        return Opened(workbook.sheets(data, options.sheet))
    return Opened(*delimited.decode(data, options.encoding))


def table_in(
    file: Opened, kind: Kind, options: ReadOptions, saved: Sequence[Layout] = (), limit: int = MAX_ROWS
) -> Table:
    """The header is the first row that has the required columns, or else the first with the most words."""
    content, chosen = file.content, Layout(kind=kind).plus(options).columns

    def rank(header: Header) -> tuple[bool, int]:
        has_columns = header.saved(saved) or header.places(header.built_in, chosen).keys() >= {*REQUIRED[kind]}
        if has_columns and not header.is_misplaced:
            return True, 0
        return False, sum(cell != "" and not amounts.readings(cell) for cell in header.row.cells)

    def rows(part: str) -> Iterator[Row]:
        return delimited.split(content, part) if isinstance(content, str) else iter(content[part])

    headers = {}
    for part in delimited.separators(content) if isinstance(content, str) else content:
        first = (row for row in islice(rows(part), HEADER_ROWS) if not row.fault and len(row.cells) <= MAX_COLUMNS)
        headers[part] = max((Header(row, kind) for row in first), key=rank, default=Header(Row(0, []), kind))
    header = headers[part := max(headers, key=lambda part: rank(headers[part]))]
    if not header.row.cells:
        raise BadInput(f"it has no header among its first {HEADER_ROWS} rows")
    if header.is_misplaced:
        raise BadInput(f"the header on line {header.row.line} is that of refund requests; import the file as refunds")
    below = (row for row in rows(part) if row.line > header.row.line and row.cells != header.row.cells)
    body = list(islice(takewhile(lambda row: row.at(0) != _BILL_SUMMARY, below), limit + 1))
    if len(body) > limit:
        raise BadInput(f"it has more than the limit of {limit:,} rows; split it")
    if isinstance(content, str):
        return Table(header, _with_shifts(header, body), f"{file.encoding} text", [])
    if len(fitting := [repr(name) for name in headers if rank(headers[name])[0]]) > 1:
        several = f"the sheets {', '.join(fitting)} all have the columns"
        raise BadInput(Sentence(several, "; choose one with ", Option("sheet")))
    # A column can have values and no header.
    unnamed = max((len(row.cells) for row in body), default=0) - len(header.row.cells)
    header = Header(replace(header.row, cells=header.row.cells + [""] * unnamed), kind)
    others = ", ".join(repr(name) for name in content if name != part and content[name])
    return Table(header, body, "a workbook", [f"Only the sheet {part!r} was read, and not {others}"] * bool(others))


def _with_shifts(header: Header, rows: list[Row]) -> list[Row]:
    """Mark the rows in which an unquoted separator has pushed cells into the wrong columns."""
    titles = header.row.cells
    named = max(place for place, title in enumerate(titles) if title != "") + 1
    # Some programs end every row with a separator, but not the header.
    widths = Counter(len(row.cells) for row in rows if not row.fault)
    width = len(titles) if len(titles) in widths else max(len(titles), min(widths, default=0))
    fault = "the row has more cells than the header; put quotation marks round a value that holds the separator"
    return [
        replace(row, fault=row.fault or fault) if len(row.cells) > width or any(row.cells[named:]) else row
        for row in rows
    ]
