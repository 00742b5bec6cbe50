"""A program that reads a workbook from standard input, and prints its sheets as JSON, or else the limit that it passes.

Each format has a library of its own, since none that reads all three tells of hidden rows and error cells.
"""

import io
import json
import sys
import zipfile
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

MAX_UNPACKED_BYTES, MAX_CELLS, MAX_MEMORY = 200 * 2**20, 5_000_000, 2 * 2**30
TOO_BIG = f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**20} MB"
TOO_MANY_CELLS = f"its sheets span more than the limit of {MAX_CELLS:,} cells"
UNCALCULATED = {"error": "#FORMULA!"}

Rows = Iterator[tuple[int, bool, dict[int, Any]]]
"""Each row's number, whether it is hidden, and its values by column, counted from 0."""
Sheets = Iterator[tuple[str, bool, Rows]]
"""Each sheet's name, whether it is visible, and its rows."""


def xlsx(data: bytes) -> Sheets:
    from openpyxl import load_workbook
    from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

    # Openpyxl's public way to hidden rows keeps every cell in memory, and needs a second reading for formulas.
    class Parser(WorkSheetParser):  # type: ignore[misc]
        def parse_cell(self, element: Any) -> tuple[int, Any]:
            value = (cell := super().parse_cell(element))["value"]
            if cell["data_type"] == "e":
                value = {"error": value or ""}
            elif value is None and element.get("t") != "str" and element.find(FORMULA_TAG) is not None:
                value = UNCALCULATED
            return cell["column"] - 1, value

    def rows(sheet: Any) -> Rows:
        formats = book.epoch, book._date_formats, book._timedelta_formats
        parser = Parser(sheet._get_source(), sheet._shared_strings, True, *formats)
        for line, cells in parser.parse():
            look = parser.row_dimensions.pop(str(line), {})
            yield line, look.get("hidden") in ("1", "true") or float(look.get("ht", 1)) == 0, dict(cells)

    book = load_workbook(io.BytesIO(data), read_only=True, keep_links=False)
    return ((sheet.title, sheet.sheet_state == "visible", rows(sheet)) for sheet in book.worksheets)


def xls(data: bytes) -> Sheets:
    import xlrd

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return {"error": xlrd.error_text_from_code.get(cell.value, "")}
        if cell.ctype == xlrd.XL_CELL_DATE:
            with suppress(OverflowError):
                return xlrd.xldate_as_datetime(cell.value, book.datemode)
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    def rows(sheet: Any) -> Rows:
        for at in range(sheet.nrows):
            look = sheet.rowinfo_map.get(at)
            yield at + 1, bool(look and (look.hidden or not look.height)), dict(enumerate(map(value, sheet.row(at))))

    book = xlrd.open_workbook(file_contents=data, formatting_info=True, ragged_rows=True, logfile=sys.stderr)
    return ((sheet.name, not sheet.visibility, rows(sheet)) for sheet in book.sheets())


def ods(data: bytes) -> Sheets:
    from odfdo import Document

    def value(cell: Any) -> Any:
        kind = cell.get_attribute_string("office:value-type")
        if kind and not cell.formula and kind != "error" and cell.get_attribute("calcext:value-type") != "error":
            return cell.get_value()
        text = "\n".join(part.inner_text for part in cell.get_elements("text:p"))
        if "error" in (kind, cell.get_attribute("calcext:value-type")) or text.startswith(("#", "Err:")):
            return {"error": text}
        return cell.get_value() if kind else UNCALCULATED if cell.formula and not cell.children else text

    def rows(table: Any) -> Rows:
        line = 1
        for row in table.get_elements("descendant::table:table-row"):
            cells, column = dict[int, Any](), 0
            for cell in row.get_elements("table:table-cell|table:covered-table-cell"):
                if (found := value(cell)) not in (None, ""):
                    cells |= dict.fromkeys(range(column, column + (cell.repeated or 1)), found)
                column += cell.repeated or 1
            hidden = row.get_attribute("table:visibility") in ("collapse", "filter")
            yield from ((line + n, hidden, cells) for n in range((row.repeated or 1) if cells else 0))
            line += row.repeated or 1

    book = Document(io.BytesIO(data))
    return ((tab.name or "", not tab.style or book.get_table_displayed(tab), rows(tab)) for tab in book.body.tables)


def read(data: bytes) -> list[Any] | str:
    sheets, book, cells, size = xls, [], 0, 0
    if data.startswith(b"PK"):
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
        if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
            return TOO_BIG
        sheets = ods if any(part.filename == "content.xml" for part in parts) else xlsx
    for name, is_visible, rows in sheets(data):
        lines, height, width = [], 0, 0
        for line, hidden, values in rows:
            if filled := [column for column, value in values.items() if value not in (None, "")]:
                height, width = max(height + 1, line), max(width, max(filled) + 1)
                size += sum(len(value) for value in values.values() if isinstance(value, str))
                if size > MAX_UNPACKED_BYTES or cells + height * width > MAX_CELLS:
                    return TOO_BIG if size > MAX_UNPACKED_BYTES else TOO_MANY_CELLS
                lines.append((line, hidden, [_plain(values.get(column)) for column in range(max(filled) + 1)]))
        cells += height * width
        book.append((name, is_visible, lines))
    return book


def _plain(value: Any) -> Any:
    if isinstance(value, date | time | timedelta):
        return {"date": str(value)}
    return float(value) if type(value) in (int, Decimal) else "" if value is None else value


if __name__ == "__main__":
    with suppress(ImportError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    try:
        with redirect_stdout(sys.stderr):
            result = read(sys.stdin.buffer.read())
    except MemoryError:
        result = f"reading it takes more than the limit of {MAX_MEMORY // 2**30} GB of memory"
    sys.stdout.buffer.write(json.dumps(result, ensure_ascii=False).encode(errors="surrogatepass"))
