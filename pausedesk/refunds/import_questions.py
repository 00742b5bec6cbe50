"""What a person is shown, so that they can say what a file means."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from pausedesk.errors import BadInput
from pausedesk.models.data import MASK, cut
from pausedesk.refunds.files import amounts
from pausedesk.refunds.files.cells import Row, key
from pausedesk.refunds.files.layouts import BUILT_IN
from pausedesk.refunds.files.reading import Reading
from pausedesk.refunds.files.spelling import infer_spelling

FEW = 8
"""A column with no more values than this is shown with all of them."""
MANY = 60
"""No more of a deciding column's values than this are asked about at once."""


@dataclass(frozen=True)
class Value:
    word: str
    text: str
    rows: int
    total: str
    meaning: str | None


def suggestions(reading: Reading) -> dict[str, int]:
    """Where the columns may be, by their headers. The amount is suggested only where nothing else could be it."""
    found = dict(reading.places)
    for layout in (each for each in BUILT_IN if each.kind == reading.kind and each.headers):
        for column, at in reading.table.header.places(layout, {}).items():
            if column in ("payment_id", "currency", "customer_id", "paid_at") and at not in found.values():
                found.setdefault(column, at)
    if len(reading.currencies) == 1:
        found.setdefault("currency", reading.currencies[0])
    if "amount" not in reading.answers.columns:
        found.pop("amount", None)
        if len(candidates := [at for at in reading.figures if at not in found.values()]) == 1:
            found["amount"] = candidates[0]
    return found


def examples(reading: Reading, at: int, masked: frozenset[str]) -> str:
    cells = reading.table.contents[at]
    names = [reading.title(at), *(column for column, place in reading.places.items() if place == at)]
    if not set(map(key, names)).isdisjoint(map(key, masked)):
        return MASK
    shown = ", ".join(cut(" ".join(str(cell).split()), 30) for cell in cells[: FEW if len(cells) <= FEW else 3])
    return shown if len(cells) <= FEW else f"{shown} and {len(cells) - 3:,} more"


def values_of(reading: Reading, at: int) -> list[Value]:
    """Those of a deciding column, the commonest first. They have totals once the amount's column is known."""
    places, known, mark = suggestions(reading) | reading.places, reading.deciding[at], reading.options.decimal
    money = {places[column]: sign for column, sign in (("amount", 1), ("amount_back", -1)) if column in places}
    try:
        cells = ((0, cell) for place in money for cell in reading.table.contents[place])
        spelled = mark or infer_spelling(cells, amounts.readings, "") or "point"
    except BadInput:
        money = {}

    def total(rows: list[Row]) -> str:
        sums = defaultdict[str, Decimal](Decimal)
        for row in rows:
            currency = str(row.at(places["currency"])) if "currency" in places else ""
            for place, sign in money.items():
                with suppress(KeyError):
                    size = abs(amounts.readings(cell := row.at(place))[spelled])
                    name = (currency or reading.options.currency or "").upper()[:10]
                    sums[name] += -size if sign < 0 or amounts.is_negative(cell) else size
        return ", ".join(f"{size:,} {currency}".strip() for currency, size in sorted(sums.items())[:FEW])

    by_count = sorted(reading.values[at].items(), key=lambda item: -len(item[1]))
    return [Value(word, str(rows[0].at(at)), len(rows), total(rows), known.get(word)) for word, rows in by_count]
