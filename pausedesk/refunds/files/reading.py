"""A table under its layout and a person's answers: what each row says, and what is still to be asked."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from pausedesk.errors import BadInput
from pausedesk.models.data import MASK, digest
from pausedesk.refunds.files import amounts
from pausedesk.refunds.files.cells import ERROR, UNCALCULATED, Cell, ReadOptions, Row, key, quoted, word
from pausedesk.refunds.files.layouts import COLUMNS, REQUIRED, Layout
from pausedesk.refunds.files.table import A_DATE, FEW, Table

MANY = 60
"""No more of a deciding column's values than this are asked about at once."""
# Where these are changes nothing about money.
LABELS = {"customer_id", "paid_at", "reason", "requested_at"}
# Headers that nobody may call unrelated. In a file of requests, any header may speak of the refund that is asked for.
_STATUS = re.compile("status|state(?!ment)|type|状态|类型")
_BACK = {"payments": "refund|disput|charged?back|退款", "refunds": "refunded|disput|charged?back"}
_TOTALS = ("total", "totals", "subtotal", "grandtotal", "sum", "summe", "gesamt", "合计", "总计")


@dataclass(frozen=True)
class Line:
    row: Row
    cells: dict[str, Cell]
    """By the desk's column. One that the file lacks is empty."""
    says: dict[str, str]
    """Each meaning that its deciding cells have, with the cell that has it."""
    fault: str
    """Why it is not known what the row says."""


class FileReading:
    def __init__(
        self, table: Table, options: ReadOptions, saved: Sequence[Layout] = (), masked: frozenset[str] = frozenset()
    ) -> None:
        self.table, header, self._masked = table, table.header, set(map(key, masked))
        self.kind, self.base, self.saved = header.kind, header.built_in, header.saved(saved)
        self.answers = replace(self.saved or Layout(kind=self.kind), headers=header.signature).plus(options)
        """All that people have said of files with these headers."""
        self.answers = replace(self.answers, unrelated=self._remembering(options.unrelated))
        self.options = replace(options, **self.base.options | self.answers.options)
        chosen, keys = self.answers.columns, header.keys
        self.places = header.places(self.base, chosen)
        unread = [at for at in range(len(keys)) if at not in self.places.values()]
        self.is_foreign = not self.base.headers and any(
            keys[at] not in self.base.values and table.contents[at] for at in unread
        )
        self.is_built_in = not self.is_foreign and chosen.keys() <= LABELS and not self._missing_columns()
        """Whether a built-in layout vouches for its ids and amounts."""
        self.documented = dict(self.base.values if self.base.headers or self.is_built_in else {})
        for at, name in enumerate(keys):
            # Beside other statuses, or someone else's words, an empty cell need not mean what it does alone.
            if not self.base.headers and (known := self.documented.get(name)):
                words = {word(cell) for cell in table.contents[at] if not ERROR.fullmatch(str(cell))}
                is_unclear = words if name == "status" else words - known.keys()
                self.documented[name] = {value: known[value] for value in known if value or not is_unclear}
        filled = self.base.filled | self.answers.filled
        self.filled = {at: filled[name] for at, name in enumerate(keys) if name in filled}
        self.deciding = {
            at: self.documented.get(name, {}) | self.answers.values.get(name, {})
            for at, name in enumerate(keys)
            if name in self.documented or name in self.answers.values or self._must_decide(at)
        }
        """By place, the meaning of each value."""
        self.unread = [at for at in unread if at not in self.deciding and at not in self.filled]
        named = header.places(self.base, {})
        read = {at for column, at in self.places.items() if column not in LABELS or named.get(column) == at}
        told = {*read, *self.deciding, *self.filled}
        self._untold = [at for at, cells in enumerate(table.contents) if cells and at not in told]
        self._check()

    @property
    def read_as(self) -> str:
        layout = f"the saved layout {self.saved.name!r}" if self.saved else f"{self.base.name} layout"
        given = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in self.answers.options.items())
        layout = layout if self.saved or self.base.headers or self.is_built_in else "the layout that was given"
        return f"Read as {self.table.read_as}, in {layout}" + (f" ({given})" if given else "")

    @cached_property
    def rows(self) -> list[Row]:
        """Those that can matter. A hidden request cannot, but a hidden refund of a payment does."""
        amount, totals = self.places.get("amount", 0), set(self._totals)
        return [
            row
            for row in self.table.rows
            if row.line not in totals and not (row.hidden and self.kind == "refunds")
            if row.fault or not self.base.has_items or any(row.at(at) != "" for at in (amount, *self.deciding))
        ]

    @cached_property
    def values(self) -> dict[int, dict[str, list[Row]]]:
        """By deciding column, the rows that have each value."""
        found: dict[int, dict[str, list[Row]]] = {at: {} for at in self.deciding}
        for row in (row for row in self.rows if not row.fault):
            for at in self.deciding:
                if not ERROR.fullmatch(str(row.at(at))):
                    found[at].setdefault(word(row.at(at)), []).append(row)
        return found

    @cached_property
    def figures(self) -> list[int]:
        """The columns that could hold an amount."""
        others = {at for column, at in self.places.items() if not column.startswith("amount")}
        samples = ((at, cells[:200]) for at, cells in enumerate(self.table.contents) if at not in others)
        return [at for at, cells in samples if 2 * sum(map(amounts.is_figure, cells)) >= max(len(cells), 1)]

    @cached_property
    def currencies(self) -> list[int]:
        """The columns that hold nothing but currency codes."""
        codes = ({str(cell).upper() for cell in cells[:200]} for cells in self.table.contents)
        return [at for at, found in enumerate(codes) if found and found <= amounts.CODES]

    @property
    def open_columns(self) -> list[str]:
        """Those of the desk's columns that someone has yet to point out."""
        if not self.is_foreign:
            return self._missing_columns()
        given = self.answers.columns
        needed = (
            self._missing_columns() if self.saved else [name for name in REQUIRED[self.kind] if not given.get(name)]
        )
        has_currency = "currency" in given or "currency" in self.places
        return needed + ["currency"] * (not has_currency and not set(self.currencies).isdisjoint(self.unread))

    @cached_property
    def open_headers(self) -> list[int]:
        """The columns of which nobody has said whether they bear on the money. Reading one as a label does not."""
        return [] if self.base.headers else [at for at in self._untold if self._news(at)]

    @property
    def open_values(self) -> list[tuple[int, str]]:
        return [(at, value) for at, values in self.values.items() for value in values if value not in self.deciding[at]]

    def lines(self) -> list[Line]:
        """Raises `BadInput` while any question is open."""
        unknown = "" if self.saved else "it is in no layout that the desk knows; "
        if columns := self.open_columns:
            raise BadInput(f"{unknown}say which column is {', '.join(columns)}")
        if values := self.open_values:
            (at, value), more = values[0], f" ({len(values):,} values have no meaning yet)" * (len(values) > 1)
            raise BadInput(f"say what the value {quoted(value)} of {quoted(self.title(at))} means{more}")
        if self.open_headers:
            titles = ", ".join(map(self._asked, self.open_headers))
            raise BadInput(f"{unknown}say whether these columns tell if the money is there: {titles}")
        empty: dict[str, Cell] = dict.fromkeys((*COLUMNS[self.kind], *self.base.columns), "")
        return [self._line(row, empty | {name: row.at(at) for name, at in self.places.items()}) for row in self.rows]

    def notes(self) -> Iterator[str]:
        yield from self.table.notes
        if titles := [quoted(self.title(at)) for at in self.unread if self.table.header.row.cells[at] != ""]:
            more = f" and {len(titles) - 8} more" if len(titles) > 8 else ""
            yield f"Columns that were not read: {', '.join(titles[:8])}{more}"
        yield from (f"The total on line {line} was skipped" for line in self._totals)
        if hidden := sum(row.hidden for row in self.table.rows):
            still = ". Money that went back in a hidden row still counts" * (self.kind == "payments")
            yield f"{hidden:,} hidden {'row was' if hidden == 1 else 'rows were'} left out{still}"

    def title(self, place: int) -> str:
        return self.table.header.titles[place]

    def is_masked(self, at: int) -> bool:
        names = [self.title(at), *(column for column, place in self.places.items() if place == at)]
        return not self._masked.isdisjoint(map(key, names))

    def speaks_of_refunds(self, at: int) -> bool:
        return bool(re.search(_BACK[self.kind], self.table.header.keys[at]))

    def may_be_unrelated(self, at: int) -> bool:
        """A header that speaks of a status or of refunds may be only where no other answer could load the file."""
        is_endless = len(self.table.contents[at]) > MANY
        if self.speaks_of_refunds(at):
            return is_endless and all(map(amounts.is_something, self.table.counts[at])) and at not in self.figures
        return not _STATUS.search(self.table.header.keys[at]) or is_endless or [*self.table.sorts[at]] == [A_DATE]

    def _line(self, row: Row, cells: dict[str, Cell]) -> Line:
        deciding = {at: row.at(at) for at in (*self.deciding, *self.filled)}
        if fault := row.fault or "".join(error_in(self.title(at), cell) for at, cell in deciding.items()):
            return Line(row, cells, {}, fault)
        meanings = [(at, known[_word(row.at(at))]) for at, known in self.deciding.items()]
        # A refund's own row is counted, so its "Refund reason" casts no more doubt.
        is_refund, keys = any(meaning == "refund" for _, meaning in meanings), self.table.header.keys
        filled = (at for at in self.filled if not (is_refund and "refund" in keys[at]))
        meanings += [(at, self.filled[at]) for at in filled if amounts.is_something(row.at(at))]
        return Line(row, cells, {meaning: f"{self.title(at)} {quoted(row.at(at))}" for at, meaning in meanings}, "")

    @cached_property
    def _totals(self) -> list[int]:
        at = self.places.get(REQUIRED[self.kind][0], 0)
        labels = ((row.line, row.at(at) or next((cell for cell in row.cells if cell), "")) for row in self.table.rows)
        return [line for line, label in labels if key(label) in _TOTALS]

    def _remembering(self, headers: Sequence[str]) -> dict[str, list[str] | None]:
        """As digests, since all who may import can read a layout, and a column can hold customers' names."""
        known, names = dict(self.answers.unrelated), set(map(key, headers))
        for at, name in enumerate(self.table.header.keys):
            if name in names and (before := known.get(name, [])) is not None:
                sorts = {*before, *map(digest, self.table.sorts[at])}
                known[name] = sorted(sorts) if len(sorts) <= FEW else None
        return known

    def _news(self, at: int) -> list[Cell]:
        """What the column has that nobody saw when they called it unrelated. What is filled comes first."""
        seen, sorts = self.answers.unrelated.get(self.table.header.keys[at], []), self.table.sorts[at]
        new = [sort for sort in sorts if seen is not None and digest(sort) not in seen]
        return [sorts[sort] for sort in sorted(new, key=lambda sort: not sort)]

    def _asked(self, at: int) -> str:
        value = MASK if self.is_masked(at) else quoted(self._news(at)[0])
        return quoted(self.title(at)) + f" (which now has {value})" * bool(self.saved)

    def _missing_columns(self) -> list[str]:
        return [column for column in REQUIRED[self.kind] if column not in self.places]

    def _must_decide(self, at: int) -> bool:
        name = self.table.header.keys[at]
        if self.base.headers:
            # Its other columns are known to be about cards, addresses and shipping, unless someone has added one.
            is_added = name in ("refunded", "disputed", "chargeback", "chargedback") and self.table.contents[at]
            return name in ("status", "type") or bool(is_added and at not in self.filled)
        columns = {column for column, place in self.places.items() if place == at}
        if at in self.filled or columns & {*REQUIRED[self.kind], "amount_refunded", "amount_back"}:
            return False
        is_status = _STATUS.search(name) and not (self.speaks_of_refunds(at) and at in self.figures)
        return bool(is_status and self.table.contents[at] and self._news(at) and not self.may_be_unrelated(at))

    def _check(self) -> None:
        header, answers = self.table.header, self.answers
        where = f"the header on line {header.row.line}"
        unrelated = [*map(key, self.options.unrelated)]
        for name in filter(None, (*answers.columns.values(), *answers.values, *answers.filled, *unrelated)):
            if name not in header.keys:
                found = ", ".join(map(quoted, header.titles[:30]))
                raise BadInput(f"{where} has no column {quoted(name)}; read as {self.table.read_as}, it has {found}")
        for at in (at for at in self._untold if header.keys[at] in unrelated and not self.may_be_unrelated(at)):
            raise BadInput(f"{quoted(self.title(at))} cannot be unrelated: it speaks of a status, a type or a refund")
        for at in (*self.places.values(), *self.deciding, *self.filled):
            if header.keys.count(header.keys[at]) > 1:
                raise BadInput(f"{where} has the column {quoted(self.title(at))} more than once; rename one")
        for column, at in header.places(self.base, {}).items() if self.base.headers else ():
            if column not in {*LABELS, "payment_id", "other_id"} and self.places.get(column) != at:
                raise BadInput(f"in {self.base.name} layout, {column} is always {quoted(self.title(at))}")
        for name, known in self.documented.items():
            for value, meaning in answers.values.get(name, {}).items():
                if known.get(value, meaning) not in (meaning, "received"):
                    raise BadInput(f"in {self.base.name} layout, {quoted(value)} always means {known[value]}")


_word = lru_cache(1024, typed=True)(word)


def error_in(column: str, cell: Cell) -> str:
    if cell == UNCALCULATED:
        return f"{column} is a formula with no saved result; open the file in a spreadsheet and save it again"
    return f"{column} is the spreadsheet error {quoted(cell)}" if ERROR.fullmatch(str(cell)) else ""
