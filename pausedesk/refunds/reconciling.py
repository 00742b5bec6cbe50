"""Compares the ledger with the provider, in both directions. Comparing only reads."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Literal

from pausedesk.graphs.refund.following import Following
from pausedesk.models.data import now
from pausedesk.models.days import Days
from pausedesk.models.money import show
from pausedesk.models.refunds import Payment, Payout, Refund, best_match
from pausedesk.models.refunds.account import Account, outside
from pausedesk.models.refunds.interfaces import Provider, ProviderDeclined, ProviderUnavailable
from pausedesk.refunds.patience import patiently
from pausedesk.store.refunds.ledger import Ledger
from pausedesk.store.refunds.payouts import LOST
from pausedesk.store.refunds.refund_list import RefundList, RefundQuery

Kind = Literal["not_at_provider", "not_in_ledger", "status", "amount", "duplicate", "refunded_elsewhere"]


@dataclass(frozen=True, kw_only=True)
class Difference:
    kind: Kind
    request_id: str | None
    payment_id: str
    provider_id: str | None
    ledger: str
    provider: str
    can_settle: bool
    """If not, settling leaves it as it is."""

    @property
    def as_settled(self) -> str:
        name = f"Request {self.request_id}" if self.request_id else f"Payment {self.payment_id}"
        if self.kind == "not_at_provider":
            return f"{name}: the provider has no such refund, so it is in trouble. Its amount stays held."
        if self.kind in ("not_in_ledger", "duplicate"):
            return f"Payment {self.payment_id}: {self.provider} ({self.provider_id}) now counts against it."
        return f"{name}: now {self.provider}, where the ledger had {self.ledger}."


@dataclass(kw_only=True)
class Reconciliation:
    at: datetime
    days: Days
    differences: list[Difference]
    settled: list[Difference] = field(default_factory=list)
    """What settling has changed, as it stood before."""
    matched: int = 0
    matched_elsewhere: int = 0
    """The payments whose refunds outside the desk match."""
    unrelated: int = 0
    """The provider's refunds that the desk did not make, of payments that it does not have."""
    other_provider: int = 0
    """The ledger's refunds that went to another provider or mode."""

    @property
    def is_clear(self) -> bool:
        """A comparison of nothing shows nothing."""
        return bool(self.matched or self.matched_elsewhere) and not self.differences

    @property
    def summary(self) -> str:
        counts = {
            "Payments whose refunds outside the desk match": self.matched_elsewhere,
            "Not compared, being refunds of payments that the ledger does not have": self.unrelated,
            "Not compared, having gone to another provider or mode": self.other_provider,
        }
        notes = "".join(f" {what}: {count:,}." for what, count in counts.items() if count)
        days = f" {self.days}" if self.days else ""
        settled = f"Settled: {len(self.settled):,}. " if self.settled else ""
        if not (self.is_clear or self.differences):
            return f"{settled}Nothing was compared: there is no refund to compare{days}.{notes}"
        notes += f" Compared{days}. Other days' refunds that the ledger lacks are not seen." if days else ""
        return f"{settled}Refunds that match: {self.matched:,}. Differences: {len(self.differences) or 'none'}.{notes}"


@dataclass(frozen=True)
class LedgerComparison:
    result: Reconciliation
    refunds: list[Refund] = field(default_factory=list)
    """Those whose state the ledger can take over."""
    elsewhere: dict[str, Callable[[Account], Account]] = field(default_factory=dict)
    """By payment id, how to take over what was refunded outside the desk."""
    payments: set[str] = field(default_factory=set)
    """Those that the ledger lacks, though a desk has refunded them."""

    def settle(self, following: Following) -> None:
        """What the provider does not answer for stays a difference."""
        for refund in self.refunds:
            with suppress(ProviderUnavailable):
                patiently(partial(following.refund, refund, overrule=True))
        for payment_id, take_over in self.elsewhere.items():
            following.ledger.payments.change(payment_id, take_over, by=following.actor)
        for payment_id in sorted(self.payments):
            with suppress(ProviderUnavailable, ProviderDeclined):
                patiently(partial(following.payment, payment_id))


def compare(
    ledger: Ledger, provider: Provider, refunds: RefundList, visible: RefundList, days: Days
) -> LedgerComparison:
    """The result leaves out the refunds that are not `visible`. They still explain their payouts."""
    found = LedgerComparison(result := Reconciliation(at=now(), days=provider.period(days), differences=[]))
    named: dict[str | None, list[Payout]] = defaultdict(list)
    for payout in provider.payouts(result.days):
        named[payout.request_id].append(payout)
    duplicates: list[tuple[Refund, Payout]] = []
    seen = {refund.seq for refund in visible.all(RefundQuery())}
    for refund in refunds.all(RefundQuery()):
        same_id = named.pop(reference := provider.reference(refund), [])
        payouts = [payout for payout in same_id if refund.payment_id in payout.payment_ids]
        if others := [payout for payout in same_id if payout not in payouts]:
            named[reference] = others
        if refund.seq not in seen:
            continue
        if refund.sent_at and (refund.sent_at >= result.at or not (payouts or refund.sent_at in result.days)):
            continue  # It was sent on another day, or while the provider's list was being read.
        if refund.provider not in (None, provider.name) and not payouts:
            result.other_provider += 1
            continue
        if not payouts and result.days and refund.counts:
            payouts = _made_on_another_day(provider, refund)
        own = best_match(refund, payouts) if payouts else None
        extra = [payout for payout in payouts if payout is not own and payout.status != "failed"]
        duplicates += [(refund, payout) for payout in extra]
        if difference := _difference(refund, own):
            result.differences.append(difference)
            found.refunds.extend([refund] * difference.can_settle)
        else:
            result.matched += bool(payouts and not extra)
    unmatched = [payout for payouts in named.values() for payout in payouts]
    _compare_unmatched(ledger, provider, unmatched, [payout for _, payout in duplicates], found)
    result.differences += [
        _of_refund("duplicate", r, payout, r.payment_id in found.elsewhere) for r, payout in duplicates
    ]
    return found


def _made_on_another_day(provider: Provider, refund: Refund) -> list[Payout]:
    """A later try may have made it, or a ledger that was lost, and WeChat Pay lists no refund of today."""
    try:
        payout = patiently(lambda: provider.look_up(refund))
    except ProviderUnavailable as outage:
        if outage.trouble != "set_up":
            raise
        payout = None
    return [payout] if payout else []


def _difference(refund: Refund, own: Payout | None) -> Difference | None:
    if own is None:
        can_settle = refund.status != "unknown" and not refund.problem.startswith(LOST)
        is_expected = refund.payment_status not in (None, "failed")
        return _of_refund("not_at_provider", refund, None, can_settle) if is_expected else None
    if own.status == "failed":
        is_open = refund.decision == "approved" and refund.counts
        return _of_refund("status", refund, own, True) if is_open else None
    if (own.amount, own.currency) != (refund.amount, refund.currency):
        return _of_refund("amount", refund, own, own.currency == refund.currency)
    return _of_refund("status", refund, own, True) if own.status != refund.status else None


def _of_refund(kind: Kind, refund: Refund, payout: Payout | None, can_settle: bool) -> Difference:
    return Difference(
        kind=kind,
        request_id=refund.request_id,
        payment_id=refund.payment_id,
        provider_id=payout.provider_id if payout else refund.provider_id,
        ledger=_state(refund),
        provider=_state(payout) if payout else "no such refund",
        can_settle=can_settle,
    )


def _compare_unmatched(
    ledger: Ledger, provider: Provider, payouts: list[Payout], duplicates: list[Payout], found: LedgerComparison
) -> None:
    """Compare the payouts that match no refund in the ledger with what each payment has refunded elsewhere."""
    result, by_payment = found.result, defaultdict[Payment, list[Payout]](list)
    for payout in (*payouts, *duplicates):
        if payment := next(filter(None, map(ledger.payment, payout.payment_ids)), None):
            by_payment[payment].append(payout)
        elif payout.request_id is None:
            result.unrelated += 1
        elif payout.status != "failed":
            can_settle = bool(payment_id := next(iter(payout.payment_ids), "")) and provider.keeps_payments
            found.payments.update([payment_id] * can_settle)
            result.differences.append(_not_in_ledger(payout, payment_id, can_settle))
    # A period shows all of a payment's refunds only if it began before the payment, and runs up to the present.
    start = result.days.start and min(result.days.start, result.at) + timedelta(days=1)
    is_current = not result.days.end or result.days.end > result.at - timedelta(days=2)
    wholly_seen = set(ledger.payments.partly_taken_back(start)) if is_current else set()
    for payment in [*by_payment, *sorted(wholly_seen - by_payment.keys(), key=lambda each: each.payment_id)]:
        account, made = ledger.payments.account(payment.payment_id), by_payment[payment]
        taken, currency = [outside(payout, payment) for payout in made], made[0].currency if made else payment.currency
        listed, merged = sum(each.amount for each in taken), account.plus(taken)
        theirs = listed if payment in wholly_seen else merged.refunded
        is_unclear = payment not in wholly_seen and listed > 0 and merged.is_unclear
        if theirs == account.refunded and not is_unclear and (account.refunded or not listed):
            result.matched_elsewhere += bool(made)
            continue
        # A provider that knows of none at all may be the wrong one, so settling never frees money on that.
        if made and currency == payment.currency:
            # Only a list of all days can show that a refund which it does not name was never made.
            is_all = payment in wholly_seen and (listed >= account.refunded or not result.days)
            if (take_over := partial(Account.with_refunds, every=taken, is_all=is_all))(account) != account:
                found.elsewhere[payment.payment_id] = take_over
        can_settle = payment.payment_id in found.elsewhere
        if not account.refunded:
            new = (payout for payout in made if payout.status != "failed" and payout not in duplicates)
            result.differences += [_not_in_ledger(payout, payment.payment_id, can_settle) for payout in new]
            continue
        unclear = f"{show(listed, currency)} on these days, which may or may not be part of the ledger's figure"
        result.differences.append(
            Difference(
                kind="refunded_elsewhere",
                request_id=None,
                payment_id=payment.payment_id,
                provider_id=None,
                ledger=f"{show(account.refunded, payment.currency)} refunded outside the desk",
                provider=unclear if is_unclear else f"{show(theirs, currency)} refunded outside the desk",
                can_settle=can_settle,
            )
        )


def _not_in_ledger(payout: Payout, payment_id: str, can_settle: bool) -> Difference:
    return Difference(
        kind="not_in_ledger",
        request_id=payout.request_id,
        payment_id=payment_id,
        provider_id=payout.provider_id,
        ledger="no such refund",
        provider=_state(payout),
        can_settle=can_settle,
    )


def _state(refund: Refund | Payout) -> str:
    return f"{show(refund.amount, refund.currency)} {refund.status}"
