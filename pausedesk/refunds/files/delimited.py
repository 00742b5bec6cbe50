"""Split a CSV file into rows."""

import csv
import io
import re
from collections.abc import Iterator

from bs4 import UnicodeDammit

from pausedesk.errors import BadInput, Option, Sentence
from pausedesk.refunds.files.cells import Row, unguarded


def decode(data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    option = Option("encoding")
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff"), encoding
        except UnicodeError as error:
            raise BadInput(Sentence(f"it is not {encoding} text ({error}); give another ", option)) from error
        except (LookupError, ValueError) as error:
            raise BadInput(Sentence(option, f" {encoding!r} is not an encoding; try utf-8 or cp1252")) from error
    # These come after a byte-order mark, and before the guess of any detector that happens to be installed.
    read = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    text, name = read.unicode_markup or "", read.original_encoding or ""
    # UTF-16 without its mark passes for those, with a NUL beside each letter.
    if read.contains_replacement_characters or not re.match("utf|windows-1252", name) or re.match("[^\n]*\0", text):
        why = "its text cannot be decoded; name its encoding, such as gb18030 or utf-16-le, with "
        raise BadInput(Sentence(why, option))
    return text, name


def separators(text: str) -> str:
    """The separators that the file may use."""
    declared = re.match(r'"?sep=([^\w"\r\n ])', text, re.IGNORECASE)
    return declared[1] if declared else ",;\t|"


def split(text: str, separator: str) -> Iterator[Row]:
    lines = io.StringIO(text, newline="")
    # Without `strict`, a stray quotation mark swallows the rows below it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        line, start = reader.line_num + 1, lines.tell()
        try:
            cells = [unguarded(cell) for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            # The pieces of one line can still show which payment it is about.
            pieces = text[start : lines.tell()].replace('"', "").split(separator) if reader.line_num == line else []
            where = "the row" if pieces else f"lines {line} to {reader.line_num}"
            fault = f"{where} cannot be split into cells ({error}); check the quotation marks"
            yield Row(line, [*map(unguarded, pieces)], fault)
        else:
            if any(cells):
                yield Row(line, [*cells])
