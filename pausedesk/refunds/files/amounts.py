"""Read amounts as people write them."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import cache

from babel import Locale, UnknownLocaleError
from babel.numbers import get_currency_symbol
from iso4217 import Currency

from pausedesk.errors import BadInput, Option, Sentence
from pausedesk.models.money import WITHDRAWN, exponent, to_minor
from pausedesk.refunds.files.cells import Cell, key, quoted

CODES = frozenset(currency.code for currency in Currency) | WITHDRAWN
MINOR = "minor"
# Written after an amount where they are at home. Babel has only the signs that come before one.
_WORDS = {"CNY": ("元", "RMB"), "TWD": ("元",), "JPY": ("円",), "KRW": ("원",)}

# Turns full-width and typographic characters into plain ones. NFKC would do that too, but it would also turn a
# footnote's superscript into a digit.
PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "\u00a0\u2009\u202f\u2019\u2212\u2013\uffe5\uffe1", "   '--¥£"
)
# Splits a cell into its figure and the symbols around it. "kr.50" is refused on purpose, because its point could end
# the abbreviation or be the decimal mark.
PARTS = re.compile(
    r"(?P<before>(?:[^\W\d]\. |[^0-9.,#])*+)(?!(?<=[^\W\d])\.)(?P<figure>[0-9.,' ]*[0-9])(?P<after>[^0-9]*)"
)


def _figure(mark: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?P<gap>[{thousands} '])[0-9]{{3}}(?:(?P=gap)[0-9]{{3}})*"
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if thousands == "," else ""
    return re.compile(rf"(?P<whole>[0-9]*|{grouped}{lakhs})(?:[{mark}](?P<fraction>[0-9]+))?")


FIGURES = {"point": _figure(".", ","), "comma": _figure(",", ".")}


def _parts(cell: Cell) -> re.Match[str] | None:
    return PARTS.fullmatch(cell.translate(PLAIN)) if isinstance(cell, str) and len(cell) <= 60 else None


def readings(cell: Cell) -> dict[str, Decimal]:
    """The number that the cell means under each decimal mark, for the marks with which it can be read."""
    if isinstance(cell, Decimal):
        return dict.fromkeys(FIGURES, cell)
    if not (parts := _parts(cell)):
        return {}
    return {
        mark: Decimal(f"0{re.sub('[^0-9]', '', match['whole'])}.{match['fraction'] or ''}")
        for mark, pattern in FIGURES.items()
        if (match := pattern.fullmatch(parts["figure"]))
    }


def readings_in(currencies: Iterable[str]) -> Callable[[Cell], dict[str, Decimal]]:
    """Where no currency has decimals, `1,200` reads only one way."""

    def whole(cell: Cell) -> dict[str, Decimal]:
        sizes = readings(cell)
        return {mark: size for mark, size in sizes.items() if size.as_tuple().exponent == 0} or sizes

    with suppress(BadInput):
        if not any(exponent(currency.upper()) for currency in set(currencies)):
            return whole
    return readings


def read_amount(cell: Cell, currency: str, mark: str | None) -> int:
    """The amount in minor units."""
    if not (sizes := readings(cell)):
        rounded = re.fullmatch(r"[0-9.,]+[eE][+-]?[0-9]+", str(cell))
        why = "is in exponent notation, which may have lost digits" if rounded else "is not an amount"
        raise BadInput(f"{quoted(cell)} {why}; write it like 1250.50")
    if (size := sizes.get(mark or "point")) is None:
        raise BadInput(Sentence(f"{quoted(cell)} does not fit the file's decimal {mark} (", Option("decimal"), ")"))
    if parts := _parts(cell):
        if is_negative(cell):
            raise BadInput(f"{quoted(cell)} is negative; an amount must be more than zero")
        for symbol in parts["before"].replace("+", ""), parts["after"]:
            check_symbol(symbol, currency, cell)
    return to_minor(size, currency)


def is_negative(cell: Cell) -> bool:
    if parts := _parts(cell):
        return bool(re.search(r"[-(]", parts["before"])) or parts["after"].rstrip().endswith(("-", ")"))
    return isinstance(cell, Decimal) and cell < 0


def check_symbol(symbol: str, currency: str, source: Cell) -> None:
    if _bare(symbol) not in _symbols(currency):
        raise BadInput(f"{quoted(source)} has {quoted(symbol.strip())}, which does not stand for {currency}")


def _bare(symbol: str) -> str:
    return symbol.translate(PLAIN).strip().rstrip(".").casefold()


@cache
def _symbols(currency: str) -> frozenset[str]:
    """The symbols that may stand beside an amount in this currency. For CAD they are none, CAD, CA$ and $.

    The local symbol comes from the country that the code's first two letters name.
    """
    locales = [Locale("en"), Locale("en", "001")]
    with suppress(UnknownLocaleError, ValueError):
        locales.append(Locale.parse(f"und_{currency[:2]}"))
    symbols = {get_currency_symbol(currency, locale) for locale in locales}
    signs = {re.sub("^[A-Z]+", "", symbol) for symbol in symbols if not symbol[-1].isalpha()}
    return frozenset(map(_bare, {"", currency, *symbols, *signs, *_WORDS.get(currency, ())}))


def unsigned(cell: Cell) -> Cell:
    return abs(cell) if isinstance(cell, Decimal) else re.sub("[-()]", "", str(cell).translate(PLAIN))


def is_something(cell: Cell) -> bool:
    """Whether it is neither empty nor zero."""
    return cell not in ("", "0", "0.00") and not (
        (sizes := readings(cell)) and not any(sizes.values()) and is_figure(cell)
    )


def is_figure(cell: Cell) -> bool:
    """Whether it could be an amount. `P-1` could not."""
    letters = re.sub("[^A-Za-z$]", "", parts["before"]) if (parts := _parts(cell)) else ""
    return bool(readings(cell)) and (not letters or letters in CODES or letters.endswith("$"))


def has_stray_mark(cell: Cell) -> bool:
    """Whether anything but a currency stands beside the figure. `DR` and `▲` are some people's minus."""
    marks = (parts["before"], parts["after"]) if (parts := _parts(cell)) else ()
    return not all(not mark.strip("+ ") or _is_unit(mark.strip("+ ")) for mark in marks)


def _is_unit(text: str) -> bool:
    is_sign = any(unicodedata.category(c) == "Sc" for c in text) or any(text in each for each in _WORDS.values())
    return is_sign or text.upper() in CODES


def without_unit(title: str) -> tuple[str, str]:
    """The header's key without the currency or the minor unit that it names, and that unit."""
    if match := re.fullmatch("(.+?)(?:in)?(cents|pence|fen|minor|minorunits|分)", key(title)):
        return match[1], MINOR
    match = re.fullmatch(r"(.+?)(?:[(\[（](.+)[)\]）]|[ _]([A-Za-z]{3})|([^\x00-\x7f]|\$))", title)
    if match and _is_unit(unit := match[match.lastindex or 0].strip()):
        return key(match[1]), unit
    return key(title), ""
