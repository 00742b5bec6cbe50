"""Read the sheets of an Excel workbook as rows."""

import io
import math
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from xml.parsers import expat

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from pausedesk.errors import BadInput
from pausedesk.files.shapes import Cell, Row

MAX_UNPACKED_BYTES = 200 * 1024 * 1024
MAX_CELLS = 5_000_000

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
UNREADABLE = "it cannot be read as an Excel workbook; save it as .xlsx with no password, or as CSV"
TOO_BIG = f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**20} MB; split it, or save it as CSV"
DAMAGE = (zipfile.BadZipFile, zlib.error, expat.ExpatError, EOFError, LookupError, OSError, RuntimeError, ValueError)


def sheets(data: bytes, wanted: str | None) -> Iterator[tuple[str, list[Row]]]:
    """The wanted sheet, or else every visible one, with its name."""
    try:
        _measure(data)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            tabs = [tab for tab in book.sheets_metadata if tab.typ == SheetTypeEnum.WorkSheet]
            if wanted is None:
                names = [tab.name for tab in tabs if tab.visible == SheetVisibleEnum.Visible]
            elif not (names := [tab.name for tab in tabs if tab.name.casefold() == wanted.casefold()]):
                raise BadInput(f"--sheet {wanted!r} is not one of {', '.join(repr(tab.name) for tab in tabs)}")
            for name in names:
                lines = enumerate(book.get_sheet_by_name(name).to_python(skip_empty_area=False), 1)
                rows = (Row(line, [_cell(value) for value in values]) for line, values in lines)
                yield name, [row for row in rows if any(cell != "" for cell in row.cells)]
    except (CalamineError, *DAMAGE) as error:
        raise BadInput(UNREADABLE) from error


def _cell(value: float | str | date | time | timedelta) -> Cell:
    if isinstance(value, str | bool):
        return str(value).strip()
    if isinstance(value, int | float):
        # Excel keeps 15 digits, and a subtraction leaves binary noise even within those.
        return Decimal(f"{round(value, 9):.15g}") if math.isfinite(value) else str(value)
    return value


def _measure(data: bytes) -> None:
    """Refuse a workbook that would fill the memory: calamine aborts the process when it cannot allocate."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise BadInput(TOO_BIG)
        if "xl/workbook.xml" not in archive.namelist():
            raise BadInput(UNREADABLE)
        gauge = _Gauge()
        for part in archive.infolist():
            if part.filename.lower().endswith(".xml"):
                with archive.open(part) as stream:
                    gauge.parser().ParseFile(stream)
    if sum(length * gauge.uses[index] for index, length in enumerate(gauge.lengths)) > MAX_UNPACKED_BYTES:
        raise BadInput(TOO_BIG)


class _Gauge:
    """Follows what calamine allocates: a full rectangle for each sheet, and a copy of a shared string for each use."""

    def __init__(self) -> None:
        self.lengths: list[int] = []
        self.uses: Counter[int] = Counter()
        self.cells = self.row = self.column = self.height = self.width = 0
        self.inside = ""

    def parser(self) -> expat.XMLParserType:
        self.cells += self.height * self.width
        self.row = self.column = self.height = self.width = 0
        self.inside = ""
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self.start
        parser.CharacterDataHandler = self.text
        return parser

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "si":
            self.inside = "string"
            self.lengths.append(0)
        elif tag == "row":
            self.row, self.column = int(attributes.get("r", self.row + 1)), 0
        elif tag == "c":
            self.inside = "shared" if attributes.get("t") == "s" else "cell"
            self.column += 1
            if place := re.fullmatch(r"([A-Z]{1,9})([0-9]+)", attributes.get("r", "").upper()):
                self.row = int(place[2])
                self.column = sum((ord(letter) - 64) * 26**power for power, letter in enumerate(place[1][::-1]))
        elif tag in ("v", "is") and self.inside:
            self.height, self.width = max(self.height, self.row), max(self.width, self.column)
            if self.cells + self.height * self.width > MAX_CELLS:
                raise BadInput(
                    f"its sheets span more than the limit of {MAX_CELLS:,} cells; split it, or save it as CSV"
                )

    def text(self, text: str) -> None:
        if self.inside == "string":
            self.lengths[-1] += len(text)
        elif self.inside == "shared" and text.strip().isdecimal():
            self.uses[int(text)] += 1
