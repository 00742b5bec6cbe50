"""Read dates as people write them. A missing time is midnight and a missing zone is UTC; nothing else is guessed."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from babel.dates import get_month_names

from pausedesk.errors import BadInput, Option, Sentence
from pausedesk.refunds.files.cells import Cell, quoted

MONTHS = {"sept": 9} | {
    name.lower(): number
    for names in (get_month_names("wide", locale="en"), get_month_names("abbreviated", locale="en"))
    for number, name in names.items()
}
DAY, MONTH, YEAR = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)", r"(?P<year>\d{4}|\d\d)"
NAMED, NTH = rf"(?P<month>{'|'.join(MONTHS)})\.?", r"(?:st|nd|rd|th|\.)?"
CLOCK = (
    r"(?:(?:t|,? |,? at )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>am|pm)? ?(?:z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?)?)?"
)
BOTH = ("dmy", "mdy")
SPELLINGS = [
    (re.compile(rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{spelling}{CLOCK}"), orders)
    for spelling, orders in [
        (rf"(?P<year>\d{{4}})[-/.]{MONTH}[-/.]{DAY}", BOTH),
        (rf"(?P<year>\d{{4}})年{MONTH}月{DAY}日", BOTH),
        (r"(?P<year>19\d\d|20\d\d)(?P<month>\d\d)(?P<day>\d\d)", BOTH),
        (rf"{DAY}{NTH}[-/ ]?{NAMED},?[-/ ]?{YEAR}", BOTH),
        (rf"{NAMED}[- ]{DAY}{NTH},?[- ]{YEAR}", BOTH),
        (rf"{DAY}[-/.]{MONTH}[-/.]{YEAR}", ("dmy",)),
        (rf"{MONTH}[-/.]{DAY}[-/.]{YEAR}", ("mdy",)),
    ]
]
# A spreadsheet stores a date as the number of days since this one. Five-digit numbers cover 1927 to 2173.
SERIAL_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
# Seconds since 1970, from 2001 to 2029. A longer run of digits could be a date and an hour.
UNIX_TIME = r"1[0-8]\d{8}"


def readings(cell: Cell) -> dict[str, datetime]:
    """The cell's moment, in UTC, under each date order that can read it."""
    # A workbook's dates print in ISO form.
    text = " ".join(str(cell).lower().split())
    if re.fullmatch(r"[1-9]\d{4}([.,]\d+)?", text):
        seconds = round(float(text.replace(",", ".")) * 86400)
        return dict.fromkeys(BOTH, SERIAL_EPOCH + timedelta(seconds=seconds))
    if re.fullmatch(UNIX_TIME, text):
        return dict.fromkeys(BOTH, datetime.fromtimestamp(int(text), UTC))
    moments: dict[str, datetime] = {}
    for pattern, orders in SPELLINGS:
        if match := pattern.fullmatch(text):
            with suppress(ValueError, OverflowError):
                moments |= dict.fromkeys(orders, _moment(match))
    return moments


def read_date(cell: Cell, order: str | None) -> datetime | None:
    if cell == "":
        return None
    if not (moments := readings(cell)):
        raise BadInput(f"{quoted(cell)} is not a date; write it like 2011-03-25 or 2011-03-25 14:30+01:00")
    if (moment := moments.get(order or "dmy")) is None:
        misfit = f"{quoted(cell)} does not fit the file's date order, {order}"
        raise BadInput(Sentence(misfit, " (", Option("date-order"), ")"))
    return moment


def _moment(match: re.Match[str]) -> datetime:
    part = match.groupdict("0")
    year, hour = int(part["year"]), int(part["hour"])
    if len(part["year"]) == 2:
        year += 2000 if year < 69 else 1900
    if match["half"]:
        if hour > 12:
            raise ValueError(hour)
        hour = hour % 12 + (12 if match["half"] == "pm" else 0)
    day = date(year, MONTHS.get(part["month"]) or int(part["month"]), int(part["day"]))
    clock = time(hour, int(part["minute"]), int(part["second"]), int(part["fraction"][:6].ljust(6, "0")))
    offset = timedelta(hours=int(part["hours"]), minutes=int(part["minutes"]))
    return datetime.combine(day, clock, UTC) + (offset if match["sign"] == "-" else -offset)
