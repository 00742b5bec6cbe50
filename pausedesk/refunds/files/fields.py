"""Read one row's cells as ids, amounts and times, in the spelling that the whole file shows."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from pausedesk.errors import BadInput, Option, Sentence
from pausedesk.models.money import exponent, to_major
from pausedesk.models.refunds import MAX_ID_LENGTH
from pausedesk.refunds.files import amounts, dates
from pausedesk.refunds.files.cells import Cell, Dated, RowError, errors_prefixed, quoted
from pausedesk.refunds.files.reading import FileReading, Line, error_in
from pausedesk.refunds.files.spelling import CHOOSE, could_be, infer_spelling

MADE_REFUND = re.compile(r"(re|pyr)_\w+")
"""How Stripe names a refund that exists."""


def identifier(column: str, cell: Cell, *, is_name: bool = False) -> str:
    if (text := str(cell)).isascii() and text.isalnum() and len(text) <= MAX_ID_LENGTH:
        return text
    # Any kind of space is a space, as a no-break one in a name is.
    text = re.sub(r"[^\S\x00-\x1f\x85]", " ", unicodedata.normalize("NFC", text))
    if is_name:
        # Joiners and the like are part of a name. Marks that reorder the text around it are not.
        text = re.sub("[\u202a-\u202e\u2066-\u2069]", "", re.sub(r" *[\x00-\x1f\x7f-\x9f]+ *", " ", text)).strip()
    elif not text.isprintable():
        raise BadInput(f"{column} {quoted(text)} holds an invisible character")
    if isinstance(cell, Dated):
        raise BadInput(f"{column} is the date or time {cell}; format the column as text")
    # A number past Excel's 15 digits prints like this too.
    if re.fullmatch(r"[0-9]([.,][0-9]+)?E\+[0-9]+", text):
        raise BadInput(f"{column} {quoted(text)} has lost digits in a spreadsheet; format the column as text")
    if re.fullmatch(r"#(N/A|[A-Z/0]+[!?])", text):
        raise BadInput(f"{column} is the spreadsheet error {quoted(text)}")
    if len(text) > MAX_ID_LENGTH:
        raise BadInput(f"{column} is longer than {MAX_ID_LENGTH} characters")
    # Programs that hold a column of ids as floats write 536365 as 536365.0.
    return text.removesuffix(".0") if re.fullmatch(r"[1-9][0-9]{0,14}\.0", text) else text


@dataclass(frozen=True)
class Fields:
    """One row's cells, with the currency, decimal mark and date order that apply to the whole file."""

    cells: dict[str, Cell]
    units: dict[str, str]
    """What a money column's header adds, as in "Amount (GBP)"."""
    default_currency: str
    mark: str | None
    order: str | None
    reading: FileReading

    def identifier(self, column: str, *, required: bool = False) -> str:
        text = identifier(column, self.cells[column], is_name=column == "customer_id")
        if required and not text:
            raise BadInput(f"{column} is empty")
        return text

    def currency(self) -> str:
        currency = str(self.cells["currency"]).upper() or self.default_currency
        currency = "CNY" if currency in ("RMB", "人民币") else currency
        if not currency:
            raise BadInput(Sentence("currency is empty; fill it in, or set ", Option("currency")))
        if currency not in amounts.CODES:
            raise BadInput(f"currency {quoted(self.cells['currency'])} is not an ISO 4217 code, such as GBP")
        return currency

    def amount(self, column: str, *, any_sign: bool = False) -> int:
        if self.cells[column] == "":
            raise BadInput(f"{column} is empty")
        currency = self.currency()
        with errors_prefixed(column):
            cell, unit = self.cells[column], self.units[column]
            if unit != amounts.MINOR:
                amounts.check_symbol(unit, currency, f"{column} ({unit})")
            cell = amounts.unsigned(cell) if any_sign else cell
            amount = amounts.read_amount(cell, currency, self.mark)
            if amounts.MINOR not in (unit, self.reading.options.unit):
                return amount
            whole, rest = divmod(amount, int(10 ** exponent(currency)))
            if rest:
                raise BadInput(f"{quoted(cell)} is in minor units, so it must be a whole number")
            return whole

    def moment(self, column: str) -> datetime | None:
        with errors_prefixed(column):
            moment = dates.read_date(self.cells[column], self.order)
        return moment and moment - timedelta(hours=self.reading.base.hours)


def read_lines(reading: FileReading, lines: Sequence[Line], read: Callable[[Line, Fields], None]) -> list[RowError]:
    """Call `read` with each line and its fields. Gives the lines' own faults, and the errors that it raised."""
    options, dated = reading.options, "paid_at" if reading.kind == "payments" else "requested_at"
    places = reading.places.items()
    units = {name: amounts.without_unit(reading.title(at))[1] for name, at in places if name.startswith("amount")}
    currency, sound = _default_currency(reading, units["amount"].upper()), [line for line in lines if not line.fault]
    money = [(line.row.line, line.cells[column]) for line in sound for column in units]
    readings = amounts.readings_in(str(line.cells["currency"]) or currency for line in sound)
    mark = options.decimal or infer_spelling(money, readings, "decimal")
    days = ((line.row.line, line.cells[dated]) for line in sound)
    order = options.date_order or infer_spelling(days, dates.readings, "date-order")
    # A program that holds cents as floats writes 4071 as 4071.0.
    has_cents = any(re.search(r"[0-9][.,]([1-9]|[0-9]{2})[^0-9]*$", str(cell)) for _, cell in money)
    for line in () if options.unit or units["amount"] or has_cents else sound:
        _check_unit(line, str(line.cells["currency"]) or currency, line.cells[dated], reading.is_built_in)
    errors = []
    for line in lines:
        try:
            if fault := line.fault or next(filter(None, map(error_in, line.cells, line.cells.values())), ""):
                raise BadInput(fault)
            if re.search("[\0\ud800-\udfff]", "".join(map(str, line.cells.values()))):
                raise BadInput("the row holds a NUL character, or another that is not text")
            read(line, Fields(line.cells, units, currency, mark, order, reading))
        except BadInput as error:
            errors.append(RowError(line.row.line, str(error)))
    return errors


def _default_currency(reading: FileReading, unit: str) -> str:
    if currency := (reading.options.currency or "").upper():
        with errors_prefixed(Option("currency")):
            exponent(currency)
    elif unit in amounts.CODES:
        return unit
    elif "currency" not in reading.places:
        lack = f"the header on line {reading.table.header.row.line} has no column currency"
        raise BadInput(Sentence(lack, "; add one, or set ", Option("currency"), ", such as GBP"))
    return currency


def _check_unit(line: Line, currency: str, date: Cell, is_own: bool) -> None:
    """A file of whole numbers may count in cents. One in the desk's own columns does not, unless an API wrote it."""
    whole, code = re.fullmatch(r"([0-9]{3,18})(\.0)?", str(line.cells["amount"])), currency.upper()
    if not whole or (is_own and not currency.islower() and not re.fullmatch(dates.UNIX_TIME, str(date))):
        return
    try:
        minor = to_major(amount := int(whole[1]), code)
    except BadInput:
        return
    if minor != amount:
        either = could_be("unit", {"major": f"{amount:,} {code}", "minor": f"{minor:,} {code}"})
        why = ", since payment providers count in cents"
        raise BadInput(Sentence(f"line {line.row.line}: the amount {amount}", either, why, CHOOSE))


def skipped(count: int, why: str) -> str:
    """`why` has `{}` for the words "row was skipped"."""
    return f"{count:,} " + why.format(f"{'row was' if count == 1 else 'rows were'} skipped")


def names_in(line: Line, reading: FileReading, *columns: str) -> list[str]:
    """The ids that the row may have in these columns. Separators too many have pushed some to the right."""
    shifts = range(max(len(line.row.cells) - len(reading.table.header.titles), 0) + 1 if line.row.fault else 1)
    places = [reading.places[column] + by for column in columns if column in reading.places for by in shifts]
    names = []
    for place in places:
        with suppress(BadInput):
            names.append(identifier("", line.row.at(place)))
    # Exports write a dash or the like where there is no id.
    return [name for name in dict.fromkeys(names) if any(map(str.isalnum, name))]
