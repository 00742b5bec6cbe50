"""Read the sheets of an Excel or OpenDocument workbook as rows, in a process that has limited memory and time."""

import json
import math
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

from pausedesk.errors import BadInput, Option, Sentence
from pausedesk.refunds.files.cells import ERROR, Cell, Dated, Row, unguarded

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
SECONDS = 180


def sheets(data: bytes, wanted: str | None) -> dict[str, list[Row]]:
    """The wanted sheet, or else every visible one, by name."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("workbook_process.py"))]
    try:
        done = subprocess.run(command, input=data, capture_output=True, timeout=SECONDS)
    except subprocess.TimeoutExpired:
        raise BadInput(f"reading it takes more than {SECONDS} seconds; split it, or save it as CSV") from None
    if done.returncode:
        raise BadInput("it cannot be read as a workbook; save it as .xlsx with no password, or as CSV")
    if isinstance(book := json.loads(done.stdout), str):
        raise BadInput(f"{book}; split it, or save it as CSV")
    found = {}
    for name, is_visible, lines in book:
        if name.casefold() == wanted.casefold() if wanted else is_visible:
            rows = (Row(line, [*map(_cell, values)], hidden=hidden) for line, hidden, values in lines)
            found[name] = [row for row in rows if any(cell != "" for cell in row.cells)]
    if not found:
        names = ", ".join(repr(name) for name, _, _ in book)
        if wanted:
            raise BadInput(Sentence(Option("sheet"), f" {wanted!r} is not one of {names}"))
        raise BadInput(Sentence("it has no visible sheet (", Option("sheet"), ")"))
    return found


def _cell(value: float | str | dict[str, str]) -> Cell:
    if isinstance(value, dict):
        if "date" in value:
            return Dated(value["date"])
        return value["error"] if ERROR.fullmatch(value["error"]) else "#ERROR!"
    if isinstance(value, str | bool):
        return unguarded(str(value))
    # Excel keeps 15 digits, and a subtraction leaves binary noise even within those.
    return Decimal(f"{round(value, 9):.15g}") if math.isfinite(value) else str(value)
