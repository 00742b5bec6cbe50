"""Turn a file into the rows below its header, with cells by column name."""

import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

from pausedesk.errors import BadInput
from pausedesk.refunds.files import delimited, workbook
from pausedesk.refunds.files.cells import MAX_BYTES, MAX_ROWS, UNCALCULATED, Cell, ReadOptions, Row, RowError, quoted
from pausedesk.refunds.files.columns import Header, Layout, as_header, key
from pausedesk.refunds.files.markers import Marker, marker_places
from pausedesk.refunds.files.words import is_telling

HEADER_ROWS = 50
MAX_COLUMNS = 1000
# Opens the two rows of totals that end a WeChat Pay bill.
_BILL_SUMMARY = "总交易单数"
SPREADSHEET_ERROR = re.compile(
    r"#(N/A|NAME\?|GETTING_DATA|(NULL|DIV/0|VALUE|REF|NUM|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|ERROR)!)"
)


@dataclass(frozen=True, kw_only=True)
class Table:
    header: Header
    rows: list[tuple[int, dict[str, Cell]]]
    """Every column of the layout is there; one that the file lacks is empty."""
    markers: dict[int, list[Marker]]
    """By line."""
    body: list[Row]
    """All rows below the header, as the file has them."""
    errors: list[RowError]
    notes: list[str]

    def keep(self, lines: Container[int], skipped: Counter[str]) -> None:
        """Drop the other rows. That comes before the file's spelling is worked out, since they often have no amount."""
        self.rows[:] = [row for row in self.rows if row[0] in lines]
        self.notes.extend(f"{n:,} {why} {'row was' if n == 1 else 'rows were'} skipped" for why, n in skipped.items())

    def ids_in(self, row: Row) -> list[Cell]:
        """The cells that may name the row's payment. A separator too many has pushed some of them to the right."""
        places = [self.header.places[name][0] for name in ("refund_of", "payment_id") if name in self.header.places]
        shifts = {0, max(len(row.cells) - len(self.header.row.cells), 0)}
        return [cell for place in places for by in shifts for cell in row.cells[place + by : place + by + 1] if cell]


def load(data: bytes, layouts: Sequence[Layout], options: ReadOptions) -> Table:
    """Read the file by the first of the layouts that it fits."""
    if unknown := [column for column, _ in options.columns if column not in layouts[-1].names]:
        raise BadInput(f"--column {unknown[0]!r} is none of {', '.join(layouts[-1].names)}")
    found = _find(data, layouts, options)
    if len(found.fitting) > 1:
        raise BadInput(
            f"the sheets {', '.join(map(repr, found.fitting))} all have the columns; choose one with --sheet"
        )
    table = _table(found.header, found.rows, shifts=found.sheet is None, guessed=found.guessed)
    if found.sheet and found.sheets > 1:
        table.notes.append(f"Only the sheet {found.sheet!r} was read")
    if found.guessed:
        _check_guessed_encoding(table)
    return table


def load_download(data: bytes, layout: Layout) -> Table:
    """Read what a provider has sent. The limits are for uploads."""
    text, _ = delimited.decode(gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data, "utf-8")
    header = _header(delimited.split(text, ","), [layout], ReadOptions())
    return _table(header, delimited.split(text, ","), shifts=True, guessed=False, limit=len(text))


def header_of(data: bytes, layouts: Sequence[Layout], options: ReadOptions) -> Header:
    """The row that is most like a header, even if it lacks columns."""
    return _find(data, layouts, options).header


@dataclass(frozen=True)
class _Found:
    header: Header
    rows: Iterable[Row]
    guessed: bool = False
    """Whether the encoding is a guess."""
    sheet: str | None = None
    sheets: int = 0
    fitting: Sequence[str] = ()


def _find(data: bytes, layouts: Sequence[Layout], options: ReadOptions) -> _Found:
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise BadInput("it is compressed, and damaged or cut off") from None
    if len(data) > MAX_BYTES:
        raise BadInput(f"it is larger than the limit of {MAX_BYTES // 2**20} MB; split it")
    if not data.strip():
        raise BadInput("it is empty")
    if data.startswith(workbook.SIGNATURES):
        if not (sheets := dict(workbook.sheets(data, options.sheet))):
            raise BadInput("it has no visible sheet; name one with --sheet")
        headers = {name: _header(rows, layouts, options) for name, rows in sheets.items()}
        name, fitting = max(headers, key=lambda name: _rank(headers[name])), [n for n in headers if headers[n].fits]
        return _Found(headers[name], sheets[name], sheet=name, sheets=len(sheets), fitting=fitting)
    text, guessed = delimited.decode(data, options.encoding)
    headers = {mark: _header(delimited.split(text, mark), layouts, options) for mark in delimited.separators(text)}
    separator = max(headers, key=lambda mark: _rank(headers[mark]))
    return _Found(headers[separator], delimited.split(text, separator), guessed)


def _rank(header: Header) -> tuple[bool, int, int]:
    return header.fits, len(header.places), len(header.row.cells)


def _header(rows: Iterable[Row], layouts: Sequence[Layout], options: ReadOptions) -> Header:
    """The first row that has the columns of a layout, or else the nearest to those of the last."""
    first = [row for row in islice(rows, HEADER_ROWS) if len(row.cells) <= MAX_COLUMNS] or [Row(0, [])]
    headers = [[as_header(row, layout, options) for row in first] for layout in layouts]
    return next((header for each in headers for header in each if header.fits), max(headers[-1], key=_rank))


def _table(header: Header, rows: Iterable[Row], *, shifts: bool, guessed: bool, limit: int = MAX_ROWS) -> Table:
    """`shifts` says that an unquoted separator can push a row's cells into the wrong columns."""
    layout = header.layout
    if not header.places:
        found = ", ".join(quoted(cell) for cell in header.row.cells[:30])
        garbled = guessed or "\\x00" in found
        way = "name its encoding with --encoding" if garbled else "say which is which with --column NAME=HEADER"
        raise BadInput(
            f"none of its first {HEADER_ROWS} rows is a header with the columns {', '.join(layout.required)}. "
            f"Line {header.row.line} has {found}; if that is its header, {way}"
        )
    header.check()
    marked = marker_places(header)
    body = list(islice((row for row in rows if row.line > header.row.line), limit + 1))
    if len(body) > limit:
        raise BadInput(f"it has more than the limit of {MAX_ROWS:,} rows; split it")
    titles = header.row.cells
    named = max(place for place, title in enumerate(titles) if title != "") + 1
    # Some programs end every row with a separator, but not the header.
    widths = Counter(len(row.cells) for row in body if not row.fault)
    width = len(titles) if len(titles) in widths else max(len(titles), min(widths, default=0))
    known = [at for at, kind in marked.items() if kind != "unknown"]
    values = {at: frozenset(row.cells[at] for row in body if at < len(row.cells)) - {titles[at]} for at in marked}
    telling = {at: values[at] if at in known else set(filter(is_telling, values[at])) for at in marked}
    table = Table(header=header, rows=[], markers={}, body=body, errors=[], notes=[*_unread(header, known)])
    for row in takewhile(lambda row: row.cells[:1] != [_BILL_SUMMARY], body):
        cells: dict[str, Cell] = dict.fromkeys(layout.names, "")
        cells |= {column: row.cells[place] for column, (place,) in header.places.items() if place < len(row.cells)}
        markers = [
            Marker(kind, str(titles[at]), row.cells[at], values[at])
            for at, kind in marked.items()
            if at < len(row.cells) and row.cells[at] in telling[at]
        ]
        if row.fault:
            table.errors.append(RowError(row.line, row.fault))
        elif row.cells == titles:
            continue
        elif _is_total(row, cells[layout.required[0]]):
            table.notes.append(f"The total on line {row.line} was skipped")
        elif shifts and (len(row.cells) > width or any(row.cells[named:])):
            cause = "the row has more cells than the header; put quotation marks round a value that holds the separator"
            table.errors.append(RowError(row.line, cause))
        elif any(isinstance(cell, str) and re.search("[\0\ud800-\udfff]", cell) for cell in cells.values()):
            table.errors.append(RowError(row.line, "the row holds a NUL character, or another that is not text"))
        elif cause := next(_errors(cells | {marker.title: marker.cell for marker in markers}), ""):
            table.errors.append(RowError(row.line, cause))
        else:
            table.rows.append((row.line, cells))
            table.markers[row.line] = markers
    return table


def _errors(cells: dict[str, Cell]) -> Iterator[str]:
    for column, cell in cells.items():
        if cell == UNCALCULATED:
            yield f"{column} is a formula with no saved result; open the file in a spreadsheet and save it again"
        elif isinstance(cell, str) and SPREADSHEET_ERROR.fullmatch(cell):
            yield f"{column} is the spreadsheet error {quoted(cell)}"


def _is_total(row: Row, identifier: Cell) -> bool:
    label = identifier or next(cell for cell in row.cells if cell != "")
    return key(label) in ("total", "totals", "subtotal", "grandtotal", "sum", "summe", "gesamt", "合计", "总计")


def _unread(header: Header, marked: Iterable[int]) -> Iterator[str]:
    used = {place for (place,) in header.places.values()}.union(marked)
    if titles := [quoted(title) for place, title in enumerate(header.row.cells) if title and place not in used]:
        more = f" and {len(titles) - 8} more" if len(titles) > 8 else ""
        yield f"Columns that were not read: {', '.join(titles[:8])}{more}"


def _check_guessed_encoding(table: Table) -> None:
    """Deal with a guessed encoding, which can be wrong about any character outside ASCII.

    Such a character in an id stops the import. In other text it adds a note with a sample to check.
    """
    unsure = [(line, *cell) for line, cells in table.rows for cell in cells.items() if not str(cell[1]).isascii()]
    for line, column, cell in unsure:
        if column.endswith("_id"):
            raise BadInput(
                f"line {line}: the file is not Unicode, and {column} may or may not be {quoted(cell)}; "
                f"pass --encoding {delimited.CODE_PAGE} if that is right, or else the file's own encoding"
            )
    for line, _, cell in sorted(unsure, key=lambda found: found[1] != "reason")[:1]:
        table.notes.append(
            f"The file was read as Windows-1252, so line {line} has {quoted(cell)}; if that is wrong, pass --encoding"
        )
