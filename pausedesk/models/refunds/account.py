"""What files and providers have said of one payment, and what is left of it by all of that.

Each statement is kept under an id, so that it counts once however often, and in whatever order, it is heard.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Any, Literal, Self

from pausedesk.errors import BadInput
from pausedesk.models.data import ERASED, now
from pausedesk.models.refunds import Payment, Payout, Refund

Kind = Literal["refund", "total", "own", "chargeback", "reversal", "hold", "doubt", "origin"]
"""
refund      one that was made outside the desk. An amount of 0 says that it came to nothing, which is final
total       an export's figure for all refunds so far, without the desk's own
own         a file's row that has no id, and was taken for one of the desk's own refunds
chargeback  money that went back in another way. No total and no provider's list of refunds includes it
reversal    a chargeback's money, returned
hold        a cause to refund none of the payment, given in `note`. An empty note ends the hold with that id
doubt       a hold that matters only to a payment which the ledger has already
origin      says that the payment was looked up at the provider, and came from no file
"""
FIRST_TOTAL, LATER_TOTAL, PARTLY_REFUNDED, NAMELESS = "first total", "later total", "partly refunded", "row "
LOOKED_UP = "looked up"


@dataclass(frozen=True, kw_only=True)
class TakenBack:
    """One statement about money that went back to a customer outside the desk."""

    id: str
    """The provider's id for it. That of a row which has none starts with `NAMELESS`."""
    payment_id: str
    kind: Kind = "refund"
    amount: int = 0
    currency: str = ""
    at: datetime | None = None
    """A refund was made no earlier than this, and a total includes none that was made later."""
    number: str = ""
    """The merchant's own number for a refund."""
    note: str = ""


@dataclass(frozen=True)
class Account:
    given: Payment | None = None
    """None while the ledger has only heard of its refunds."""
    entries: Mapping[str, TakenBack] = field(default_factory=dict)
    own: Sequence[Refund] = ()
    """The desk's refunds that were sent and have not failed, in that order."""

    @property
    def payment(self) -> Payment | None:
        if self.given is None:
            return None
        charged_back = max(self._sum("chargeback") - self._sum("reversal"), 0)
        gone = min(self.refunded + charged_back, self.given.amount)
        return replace(self.given, refunded_elsewhere=gone, hold=next(self._holds(self.given.currency), ""))

    @property
    def refunded(self) -> int:
        """By refunds outside the desk. Those that a total may include count only as far as they exceed it."""
        total, covered = self._total_and_covered()
        return self._sum("refund") + max(total - covered, 0)

    @property
    def is_unclear(self) -> bool:
        """Whether some refunds may or may not be part of a total, and do not simply add up to it."""
        total, covered = self._total_and_covered()
        return covered not in (0, total)

    def plus(self, more: Iterable[TakenBack]) -> Self:
        entries = dict(self.entries)
        for entry in more:
            known = entries.get(entry.id)
            is_settled = known and (known.kind == "own" or (known.kind == "refund" and not known.amount))
            if is_settled or self._is_own(entry) or (entry.kind == "doubt" and self.given is None):
                continue
            if entry.kind in ("hold", "doubt") and not entry.note:
                entries.pop(entry.id, None)
            elif not known and self._looks_own(entry, entries.values()):
                entries[entry.id] = replace(entry, kind="own")
            else:
                entries[entry.id] = entry
        return replace(self, entries=entries)

    def with_refunds(self, every: Iterable[TakenBack], *, is_all: bool) -> Self:
        """Take over a provider's list. Even a complete one says nothing of chargebacks and holds, so they stay."""
        if not is_all:
            return self.plus(every)
        others = {
            name: replace(entry, amount=0) if entry.kind == "refund" else entry
            for name, entry in self.entries.items()
            if entry.kind != "total"
        }
        return replace(self, entries=others | {entry.id: entry for entry in every})

    def without_holds(self) -> Self:
        currency = self.given.currency if self.given else ""
        kept = {name: e for name, e in self.entries.items() if not e.note and e.currency in ("", currency)}
        return replace(self, entries=kept)

    def with_total(self, row: Payment, name: str = LATER_TOTAL) -> Self:
        """Hear an export's figure. A later export also counts the desk's first few refunds, as many as fit."""
        known = self.refunded if self.own else self._total_and_covered()[0]
        if (growth := row.refunded_elsewhere - known) <= 0:
            return self
        own = max(part for part in accumulate((each.amount for each in self.own), initial=0) if part <= growth)
        if own == growth:
            return self
        figure: dict[str, Any] = {"amount": row.refunded_elsewhere - own, "currency": row.currency, "at": now()}
        return self.plus([TakenBack(id=name, payment_id=row.payment_id, kind="total", **figure)])

    def _sum(self, kind: Kind) -> int:
        return sum(entry.amount for entry in self.entries.values() if entry.kind == kind)

    def _total_and_covered(self) -> tuple[int, int]:
        """The largest total, and the sum of the refunds that are neither too large nor too late to be part of it."""
        totals = (entry for entry in self.entries.values() if entry.kind == "total")
        if (total := max(totals, key=lambda entry: entry.amount, default=None)) is None:
            return 0, 0
        return total.amount, sum(
            entry.amount
            for entry in self.entries.values()
            if entry.kind == "refund"
            and entry.amount <= total.amount
            and not (entry.at and total.at and entry.at > total.at)
        )

    def _holds(self, currency: str) -> Iterator[str]:
        for entry in self.entries.values():
            if entry.note and not (entry.id == PARTLY_REFUNDED and (self.refunded or self.own)):
                yield entry.note
            elif entry.amount and entry.currency != currency:
                yield f"some of it went back in {entry.currency}, so what is left is not known"

    def _is_own(self, entry: TakenBack) -> bool:
        """A provider's export also lists the desk's own refunds, which the ledger counts already."""
        return any(entry.id == own.provider_id or entry.number == own.number for own in self.own)

    def _looks_own(self, entry: TakenBack, others: Iterable[TakenBack]) -> bool:
        """Each of the desk's refunds explains one row with no id that has its amount, and is not days older."""
        if entry.kind != "refund" or not entry.id.startswith(NAMELESS):
            return False
        latest = entry.at + timedelta(days=2) if entry.at else now()
        alike = sum(own.amount == entry.amount and (own.sent_at or latest) <= latest for own in self.own)
        return alike > sum(other.kind == "own" and other.amount == entry.amount for other in others)


def admit(row: Payment, accounts: Sequence[Account], more: Iterable[TakenBack] = ()) -> tuple[Account, BadInput | None]:
    """The account once a file has listed this payment and said `more` of it, and the conflict if there is one.

    `accounts` are those under each of its ids. Even a row that conflicts can lower what is left.
    """
    known = [account for account in accounts if account.given]
    if len({account.given for account in known}) > 1:
        twice = f"payment {' and '.join(row.ids)} are one payment, which the ledger has twice; void one"
        return known[0].plus(more), BadInput(twice)
    entries = {name: entry for account in accounts for name, entry in account.entries.items()}
    if not known or (stored := known[0].given) is None:
        return replace(Account(None, entries).with_total(row, FIRST_TOTAL).plus(more), given=row), None
    # Files that use different ids for it come from different systems, which also name customers and times differently.
    is_same_system = row.payment_id == stored.payment_id and LOOKED_UP not in entries
    keys = ("amount", "currency", *(("customer_id", "paid_at") if is_same_system else ()))
    row = replace(row, customer_id=ERASED) if stored.customer_id == ERASED else row
    if (row.amount, row.currency) != (stored.amount, stored.currency):
        account = known[0].plus(more)
    else:
        other_id = stored.other_id or next((name for name in row.ids if name != stored.payment_id), None)
        account = Account(replace(stored, other_id=other_id), entries, known[0].own).plus(more).with_total(row)
    different = {key: getattr(row, key) for key in keys if getattr(row, key) != getattr(stored, key)}
    advice = (
        ". If the ledger is wrong, void the payment on the Import page or with `pausedesk void`, and import it again"
    )
    return account, conflict(f"payment {row.payment_id}", different, advice) if different else None


def conflict(name: str, different: Iterable[str], advice: str = "") -> BadInput:
    return BadInput(
        f"{name} is already in the ledger with a different {', '.join(different)}, and is never overwritten{advice}"
    )


def outside(payout: Payout, payment: Payment) -> TakenBack:
    """A provider's refund that is none of the ledger's own."""
    return TakenBack(
        id=payout.provider_id or "",
        payment_id=payment.payment_id,
        amount=0 if payout.status == "failed" else payout.amount,
        currency=payout.currency,
        at=payout.made_at,
    )
