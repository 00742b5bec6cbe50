"""Money is an integer of minor units with an ISO 4217 currency, never a float."""

import re
from decimal import Decimal
from functools import cache

from babel.core import get_global
from babel.numbers import format_currency, get_currency_precision, get_currency_symbol
from iso4217 import Currency

from pausedesk.errors import BadInput

# Far above any real amount, and low enough for SQL to add up thousands of them in 64 bits.
MAX_MINOR_UNITS = 10**15
# ISO 4217 drops a currency once it is withdrawn, and books keep it. These ended since the euro began.
WITHDRAWN = frozenset(
    code
    for currencies in get_global("territory_currencies").values()
    for code, _, until, is_tender in currencies
    if is_tender and until and until >= (1999,)
)


def exponent(currency: str) -> int:
    """The number of decimals in the currency."""
    try:
        decimals: int | None = Currency(currency).exponent
    except ValueError:
        decimals = get_currency_precision(currency) if currency in WITHDRAWN else None
    if decimals is None:
        raise BadInput(f"{currency!r} is not an ISO 4217 currency code, such as GBP")
    return decimals


def is_currency(code: str) -> bool:
    try:
        return exponent(code) >= 0
    except BadInput:
        return False


def to_minor(amount: Decimal | str, currency: str) -> int:
    """Turn major units, as in "25.50", into minor units. Nothing is ever rounded."""
    if isinstance(amount, str):
        amount = _read(amount, currency)
    if not amount.is_finite():
        raise BadInput(f"{amount} is not an amount")
    if amount <= 0:
        raise BadInput(f"the amount {amount} must be more than zero")
    decimals = exponent(currency)
    if amount > Decimal(MAX_MINOR_UNITS).scaleb(-decimals):
        raise BadInput(f"the amount {amount} is too large")
    if amount != round(amount, decimals):
        raise BadInput(f"the amount {amount} has more decimals than {currency}, which has {decimals}")
    return int(amount.scaleb(decimals))


def without_grouping(number: str) -> str:
    """Drop the commas of 1,500.00. Any other comma stays, since it may be a decimal mark."""
    return number.replace(",", "") if re.fullmatch(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?", number) else number


def _read(typed: str, currency: str) -> Decimal:
    """An amount as `show` prints it, with or without its symbol, code and commas."""
    decimals, text = exponent(currency), typed.strip().upper()
    symbol = get_currency_symbol(currency, "en").upper()
    text = text.removeprefix(currency).removesuffix(currency).strip().removeprefix(symbol).strip()
    # In a currency with three decimals, 1,500 could mean one and a half.
    if decimals != 3 or "." in text:
        text = without_grouping(text)
    if not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", text):
        raise BadInput(f"{typed!r} is not an amount; write it like 25.50, in {currency}")
    return Decimal(text)


def as_shown(word: str) -> tuple[int, list[str]] | None:
    """The minor units, and the currencies, of each amount that `show` prints as this word, in any letter case."""
    found = re.fullmatch(r"(\D{0,4})([0-9][0-9,.]{0,21})", word)
    if not found or (minor := int(re.sub(r"\D", "", found[2]))) > MAX_MINOR_UNITS:
        return None
    number = without_grouping(found[2])
    decimals, symbol = len(number.partition(".")[2]), found[1].casefold()
    codes = [code for code, own in _symbols().items() if exponent(code) == decimals and symbol in ("", own)]
    return (minor, codes) if codes and number.replace(".", "", 1).isdecimal() else None


@cache
def _symbols() -> dict[str, str]:
    codes = filter(is_currency, {currency.code for currency in Currency} | WITHDRAWN)
    return {code: get_currency_symbol(code, "en").casefold() for code in codes}


def to_major(minor: int, currency: str) -> Decimal:
    """The amount in major units, whose `str` has exactly the currency's decimals."""
    return Decimal(minor).scaleb(-exponent(currency))


def show(minor: int, currency: str) -> str:
    """The amount as people read it: £1,250.00."""
    major = to_major(minor, currency)
    return format_currency(major, currency, locale="en", decimal_quantization=False)
