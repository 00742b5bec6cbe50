"""Make payments from a file's rows, and note all that the rows say of money that went back or never came."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cached_property
from typing import Any

from pausedesk.errors import BadInput, Option, Sentence
from pausedesk.models.data import cut, digest, storable
from pausedesk.models.money import to_major
from pausedesk.models.refunds import Payment
from pausedesk.models.refunds.account import NAMELESS, PARTLY_REFUNDED, Kind, TakenBack
from pausedesk.refunds.files import amounts
from pausedesk.refunds.files.cells import Cell, RowError, Sheet, key, quoted, word
from pausedesk.refunds.files.fields import MADE_REFUND, Fields, names_in, read_lines, skipped
from pausedesk.refunds.files.reading import FileReading, Line

_BACK: dict[str, Kind] = {"chargeback": "chargeback", "refund": "refund"}
_REFUNDED = ("refunded", "received-less-refunds")
_RECEIVED = (*_REFUNDED, "won", "received")
_SKIPPED = {
    "hold": "{} because the file casts doubt on the payment",
    "failed": "unpaid {}",
    "pending": "unpaid {}",
    "skip": "non-payment {}",
}
# Of a row's meanings, the first in this order is the row's.
_ORDER = (*_BACK, *_SKIPPED, "reversal", *_RECEIVED)
# Stripe's credit notes, payouts, disputes and fees.
_NOT_A_PAYMENT = re.compile(r"(cn|po|dp|du|fee)_\w+")


class Strays(BadInput):
    """Money went back from payments that nobody has, and the person may know them for earlier ones."""

    ids: list[str]


Find = Callable[[str], Payment | None]


def payments_in(
    reading: FileReading, in_ledger: Find = lambda name: None, ledger_ids: Callable[[], Iterable[str]] = tuple
) -> Sheet[Payment]:
    return _Payments(reading, in_ledger, ledger_ids).read()


class _Payments:
    def __init__(self, reading: FileReading, in_ledger: Find, ledger_ids: Callable[[], Iterable[str]]) -> None:
        self.reading, self.in_ledger, self.ledger_ids, self.lines = reading, in_ledger, ledger_ids, reading.lines()
        self.sheet = Sheet[Payment]([], [], [*reading.notes()], read_as=reading.read_as)
        self.alike, self.doubted = Counter[tuple[str, str]](), dict[str, str]()
        self.meanings = {line.row.line: _meaning(line) for line in self.lines}
        paid = [line for line in self.lines if self.meanings[line.row.line] in _RECEIVED and not _is_out(line)]
        self.paid = {name: line for line in paid for name in self.names(line, "payment_id", "other_id")}
        held = [line for line in self.lines if self.meanings[line.row.line] == "hold" and not _is_out(line)]
        self.listed = {name for line in held for name in self.names(line, "payment_id")}.union(self.paid)

    def read(self) -> Sheet[Payment]:
        kept, counts, strays = [], Counter[str](), []
        for line in self.lines:
            meaning = self.meanings[line.row.line] = self._signed(line)
            takes_back = (meaning in _BACK and "failed" not in line.says) or (meaning == "hold" and _is_out(line))
            if (takes_back and not self._is_placed(line)) or (meaning == "hold" and not self.names(line)):
                strays.append(line)
            self._note_what_it_says(line, meaning)
            if meaning in _SKIPPED or (meaning in (*_BACK, "reversal") and not self.names(line)):
                counts[_SKIPPED.get(meaning, _SKIPPED["skip"])] += not line.row.hidden
            elif not line.row.hidden or meaning in (*_BACK, "unread"):
                kept.append(line)
            elif meaning in _RECEIVED and (meaning in _REFUNDED or not _is_plain(line)):
                self._doubt(line, f"the hidden line {line.row.line} may say that some of it went back")
        if strays:
            raise self._unplaced(strays)
        self.sheet.notes.extend(skipped(count, why) for why, count in counts.items() if count)
        errors = {error.line: error for error in read_lines(self.reading, kept, self._read)}
        for line in (line for line in kept if line.row.line in errors):
            self._doubt_unread(line, errors[line.row.line])
        self.sheet.errors.extend(errors.values())
        self._leave_out_doubted()
        return self.sheet

    def names(self, line: Line, *columns: str) -> list[str]:
        """By default, those of the payments that the row may be about, the likeliest first."""
        return names_in(line, self.reading, *columns or ("refund_of", "payment_id"))

    def _is_known(self, name: str) -> bool:
        return name in self.listed or bool(self.in_ledger(name))

    def _signed(self, line: Line) -> str:
        """A negative amount is never money received. In a built-in layout, one with an id of its own is a bad row."""
        if (meaning := self.meanings[line.row.line]) == "reversal" and _is_out(line):
            return "chargeback"
        if meaning == "pending" and "skip" not in line.says and _is_out(line):
            return "refund" if any(map(self._is_known, self.names(line))) else meaning
        if meaning not in _RECEIVED or not _is_out(line):
            return meaning
        has_own_id = self.names(line) and not self.names(line, "refund_of")
        return meaning if self.reading.is_built_in and has_own_id and not self._is_placed(line) else "refund"

    def _is_placed(self, line: Line) -> bool:
        """Whether it is known which payment the row takes money back from."""
        if not (named := self.names(line, "refund_of")):
            return any(map(self._is_known, self.names(line)))
        # A provider's export names real payments. In the desk's own columns, a slip could be meant for one beside it.
        if (self.reading.is_built_in and self.reading.base.headers) or self._is_known(named[0]):
            return True
        is_vouched = (self.reading.is_built_in and not self.paid) or named[0] in self.reading.options.earlier
        return is_vouched and self._may_be_earlier(line)

    def _may_be_earlier(self, line: Line) -> bool:
        """Not if a payment has nearly that id, or has that text in another column, such as the number of its order."""
        named = self.names(line, "refund_of")
        return (
            bool(named) and line.cells["refund_of"] not in self._cells_of_payments and _loose(named[0]) not in self._ids
        )

    @cached_property
    def _ids(self) -> dict[str, str]:
        return {_loose(name): name for name in (*self.ledger_ids(), *self.listed)}

    @cached_property
    def _cells_of_payments(self) -> set[Cell]:
        return {cell for line in self.paid.values() for cell in line.row.cells}

    def _unplaced(self, lines: list[Line]) -> BadInput:
        line = next((line for line in lines if not self._may_be_earlier(line)), lines[0])
        meaning, names = self.meanings[line.row.line], self.names(line)
        says = line.says.get(meaning, "a negative amount")
        whose = f"neither the file nor the ledger has a payment {quoted(names[0])}" if names else "it names none"
        said = f"line {line.row.line} has {says}, and does not say which payment that is about: {whose}"
        if not self._may_be_earlier(line):
            said += f", but there is {quoted(like)}" if names and (like := self._ids.get(_loose(names[0]))) else ""
            is_own_row = names and not _is_out(line) and "refund_of" not in self.reading.places
            said += ". Write the payment's id in that row, or name the column that has it with "
            hint = ". A value in the payment's own row means hold" if is_own_row else ""
            return BadInput(Sentence(said, Option("column", "refund_of=HEADER"), hint))
        ids = list(dict.fromkeys(self.names(line)[0] for line in lines))
        said += ". Import the file with that payment first, or name those from before it with "
        error = Strays(Sentence(said, Option("earlier", *ids)))
        error.ids = ids
        return error

    def _note_what_it_says(self, line: Line, meaning: str) -> None:
        """The ledger may have the payment from another file."""
        if "hold" in line.says and "won" not in line.says:
            self._note(line, self.names(line), "dispute", "hold", f"a file has {line.says['hold']}")
        elif "won" in line.says and meaning in _RECEIVED and not line.row.hidden:
            self._note(line, self.names(line, "payment_id"), "dispute", "hold", "")
        own = self.names(line, "payment_id")
        for name in own if meaning == "failed" else ():
            if name not in self.paid or not self._is_failed_try(line, self.paid[name]):
                kind: Kind = "hold" if name in self.paid else "doubt"
                self._note(line, [name], "unpaid", kind, f"a file has {line.says['failed']}")
        if meaning in _SKIPPED and (_has_refunds(line.cells) or line.says.keys() & {*_REFUNDED}):
            why = f"a file says that some of it was refunded, in a row that is skipped for {line.says[meaning]}"
            self._note(line, own, "skipped", "hold", why)
        if meaning in _SKIPPED and "skip" in line.says and _is_out(line) and not self.reading.base.headers:
            for name in filter(self._is_known, self.names(line)):
                self._note_money_out(line, name)

    def _is_failed_try(self, line: Line, paid: Line) -> bool:
        """Otherwise the payment may have bounced, or been voided."""
        is_before = line.row.line < paid.row.line and line.says["failed"].casefold().endswith("'failed'")
        return self.reading.is_built_in and (bool(self.reading.base.headers) or is_before)

    def _note_money_out(self, line: Line, name: str) -> None:
        """A skipped row that takes out less than its payment may be a fee. One that takes it all is not."""
        whole = _sizes(self.paid[name].cells["amount"]) if name in self.paid else set()
        if payment := self.in_ledger(name):
            whole |= {to_major(payment.amount, payment.currency), Decimal(payment.amount)}
        if whole & _sizes(line.cells[_column_out(line)]):
            self._note(line, [name], "taken out", "hold", f"a file takes all of it out, under {line.says['skip']}")
        else:
            said = f"this row takes money out under payment_id {quoted(name)}, and is skipped for {line.says['skip']}"
            self.sheet.warnings.append(RowError(line.row.line, f"{said}. If the customer got it, that means refund"))

    def _note(self, line: Line, names: list[str], entry_id: str, kind: Kind, note: str) -> None:
        for name in names:
            entry = TakenBack(id=entry_id, payment_id=name, kind=kind, note=storable(cut(note, 200)))
            self._say(line, entry)

    def _say(self, line: Line, entry: TakenBack) -> None:
        self.sheet.taken_back.append((line.row.line, entry))
        if [entry.payment_id] == self.names(line, "payment_id"):
            self.sheet.other_ids.update(dict.fromkeys([entry.payment_id], "".join(self.names(line, "other_id"))))

    def _read(self, line: Line, fields: Fields) -> None:
        if (meaning := self.meanings[line.row.line]) in _RECEIVED:
            self.sheet.rows.append((line.row.line, _payment(fields, is_built_in=self.reading.is_built_in)))
            return
        kind, payment_id, has_failed = _BACK.get(meaning, "reversal"), self.names(line)[0], "failed" in line.says
        amount, at = 0 if has_failed else fields.amount(_column_out(line), any_sign=True), fields.moment("paid_at")
        own = next((name for name in self.names(line, "refund_id", "payment_id") if name != payment_id), "")
        if has_failed and not own:
            return
        # A row with no id is known by its content, so that it counts once however often it is imported.
        name = own or NAMELESS + digest([kind, payment_id, amount, str(at)])
        self.alike[name, payment_id] += not has_failed
        # Two rows can be alike in all. Only in a provider's export is a repeated id sure to be the same refund.
        if not own or (self.alike[name, payment_id] > 1 and not self.reading.base.headers):
            name += f"-{self.alike[name, payment_id]}"
        number = "".join(self.names(line, "refund_number"))
        said: dict[str, Any] = {"amount": amount, "currency": fields.currency(), "at": at, "number": number}
        self._say(line, TakenBack(id=name, payment_id=payment_id, kind="refund" if has_failed else kind, **said))

    def _doubt_unread(self, line: Line, error: RowError) -> None:
        """A row that cannot be read holds the payments that it may be about, or else stops the import."""
        meaning, reading = self.meanings[error.line], self.reading
        names = self.names(line)
        is_ordinary = meaning in _RECEIVED and meaning not in _REFUNDED and _is_plain(line)
        # A payment's only row, with a sound amount, says nothing against it. Nor does a row with no id and no amount.
        is_only_row, amount = all(self._rows_with[name] == 1 for name in names), line.cells["amount"]
        if meaning == "reversal" or (is_ordinary and is_only_row and (amounts.is_something(amount) or not names)):
            return
        could_be_back = any(each in _BACK for known in reading.deciding.values() for each in known.values())
        if not names or (meaning == "unread" and could_be_back and not any(map(self._is_known, names))):
            raise BadInput(f"line {error.line} may take money back from any payment, and cannot be read: {error.cause}")
        what = "its refund on" if meaning in _BACK else "what may be about it on"
        self._doubt(line, f"{what} line {error.line} cannot be read")
        if meaning in _RECEIVED and (_is_out(line) or (is_only_row and amounts.has_stray_mark(amount))):
            # With an id of its own it names no payment. It may refund one that it has something in common with.
            for other in (other for trait in _traits(line) for other in self._paid_by_trait.pop(trait, ())):
                self._doubt(other, f"the amount on line {error.line} may be its refund")

    @cached_property
    def _rows_with(self) -> Counter[str]:
        return Counter(name for line in self.lines for name in self.names(line))

    @cached_property
    def _paid_by_trait(self) -> dict[object, list[Line]]:
        found = defaultdict[object, list[Line]](list)
        for line in self.paid.values():
            for trait in _traits(line):
                found[trait].append(line)
        return found

    def _doubt(self, line: Line, why: str) -> None:
        self.doubted |= dict.fromkeys(self.names(line), why)
        self._note(line, self.names(line), "unread", "doubt", f"in a file, {why}")

    def _leave_out_doubted(self) -> None:
        """Those are the payments that have lost an amount which the file does not give."""
        lowered = {entry.payment_id for _, entry in self.sheet.taken_back if entry.amount}
        lines, rows = {line.row.line: line for line in self.lines}, self.sheet.rows[:]
        self.sheet.rows.clear()
        for number, payment in rows:
            why, meaning = next(filter(None, map(self.doubted.get, payment.ids)), ""), self.meanings[number]
            if not why and meaning in _REFUNDED and not (payment.refunded_elsewhere or lowered & set(payment.ids)):
                why = f"{lines[number].says[meaning]} says that it was refunded, but not how much"
                name = "refunded" if meaning == "refunded" else PARTLY_REFUNDED
                self._note(lines[number], [payment.payment_id], name, "doubt", f"in a file, {why}")
            if why:
                self.sheet.errors.append(RowError(number, why))
            else:
                self.sheet.rows.append((number, payment))
        self.sheet.errors.sort(key=lambda error: error.line)


def _meaning(line: Line) -> str:
    meanings = line.says.keys() - ({"hold"} if "won" in line.says else set())
    return "unread" if line.fault else min(meanings, key=_ORDER.index, default="received")


def _is_out(line: Line) -> bool:
    return amounts.is_negative(line.cells["amount"]) or amounts.is_something(line.cells["amount_back"])


def _column_out(line: Line) -> str:
    """The one that has the amount which went out."""
    return "amount_back" if amounts.is_something(line.cells["amount_back"]) else "amount"


def _traits(line: Line) -> set[object]:
    """Its customer, and the size of its amount."""
    return {str(line.cells["customer_id"]), *_sizes(line.cells["amount"])} - {""}


def _sizes(cell: Cell) -> set[Decimal]:
    return set(amounts.readings(amounts.unsigned(cell)).values())


def _loose(name: str) -> str:
    """An id without case, punctuation and leading zeros."""
    return key(re.sub("(?<![0-9])0+(?=[0-9])", "", name))


def _is_plain(line: Line) -> bool:
    """Whether its amounts show that nothing went back."""
    amount = line.cells["amount"]
    is_positive = amount == "" or (amounts.readings(amount) and not amounts.has_stray_mark(amount))
    return bool(is_positive) and not _is_out(line) and not _has_refunds(line.cells)


def _has_refunds(cells: dict[str, Cell]) -> bool:
    refunded = cells["amount_refunded"]
    return amounts.is_something(refunded) and word(refunded) not in ("false", "no", "null")


def _payment(fields: Fields, *, is_built_in: bool) -> Payment:
    payment_id, other_id = fields.identifier("payment_id", required=True), fields.identifier("other_id")
    if MADE_REFUND.fullmatch(payment_id) or (is_built_in and _NOT_A_PAYMENT.fullmatch(payment_id)):
        raise BadInput(f"payment_id {quoted(payment_id)} is how Stripe names a refund or a payout, not a payment")
    if not any(map(str.isalnum, payment_id)):
        raise BadInput(f"payment_id {quoted(payment_id)} is not an id")
    payment = Payment(
        payment_id=payment_id,
        other_id=other_id if any(map(str.isalnum, other_id)) and other_id != payment_id else None,
        customer_id=fields.identifier("customer_id") or None,
        amount=fields.amount("amount"),
        currency=fields.currency(),
        paid_at=fields.moment("paid_at"),
        refunded_elsewhere=fields.amount("amount_refunded", any_sign=True) if _has_refunds(fields.cells) else 0,
    )
    if payment.refunded_elsewhere > payment.amount:
        raise BadInput(f"amount_refunded {quoted(fields.cells['amount_refunded'])} is more than the amount")
    return payment
