"""What a person is shown, so that they can say what a file means."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from pausedesk.errors import BadInput
from pausedesk.models.data import MASK, cut
from pausedesk.refunds.files import amounts
from pausedesk.refunds.files.cells import Row
from pausedesk.refunds.files.layouts import BUILT_IN, BUILT_IN_MEANINGS, MEANINGS
from pausedesk.refunds.files.reading import FileReading
from pausedesk.refunds.files.spelling import infer_spelling
from pausedesk.refunds.files.table import FEW


@dataclass(frozen=True)
class Value:
    word: str
    text: str
    rows: int
    total: str
    meaning: str | None


def suggestions(reading: FileReading) -> dict[str, int]:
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


def examples(reading: FileReading, at: int) -> str:
    """All of a column's values with their counts, or else the first three."""
    if reading.is_masked(at):
        return MASK
    counts, cells = reading.table.counts[at], reading.table.contents[at]
    texts = {cell: cut(" ".join(str(cell).split()), 30) or "empty" for cell in ["", *cells[:FEW]]}
    if len(cells) > FEW:
        return f"{', '.join(texts[cell] for cell in cells[:3])} and {len(cells) - 3:,} more"
    return ", ".join(f"{texts[cell]} ({count:,})" for cell, count in counts.most_common())


def legend(reading: FileReading) -> dict[str, str]:
    """The meanings to choose from, and those others that the file's values have."""
    used = {reading.deciding[at].get(value) for at, values in reading.values.items() for value in values}
    fixed = {name: f"{what} (built in, and not to choose)" for name, what in BUILT_IN_MEANINGS.items() if name in used}
    return MEANINGS[reading.kind] | fixed


def values_of(reading: FileReading, at: int) -> list[Value]:
    """Those of a deciding column, the commonest first. They have totals once the amount's column is known."""
    places, known, mark = suggestions(reading) | reading.places, reading.deciding[at], reading.options.decimal
    money = {places[column]: sign for column, sign in (("amount", 1), ("amount_back", -1)) if column in places}
    try:
        cells = ((0, cell) for place in money for cell in reading.table.contents[place])
        codes = reading.table.contents[places["currency"]] if "currency" in places else [reading.options.currency]
        spelled = mark or infer_spelling(cells, amounts.readings_in(map(str, codes)), "") or "point"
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
