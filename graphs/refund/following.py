"""Brings the ledger into line with the provider, which is the truth about money. Nothing here sends any."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from pausedesk.models.refunds import Payment, Payout, Refund, best_match
from pausedesk.models.refunds.account import Account, TakenBack, outside
from pausedesk.models.refunds.interfaces import (
    PaymentUnknown,
    Provider,
    ProviderDeclined,
    ProviderRecord,
    ProviderUnavailable,
    require_same,
)
from pausedesk.store.refunds.ledger import Ledger
from pausedesk.store.refunds.payouts import Payouts

_UNLISTED = "the provider has refunded some of it, and does not say how much until that day's bill is out"


@dataclass(frozen=True)
class Following:
    ledger: Ledger
    provider: Provider
    actor: str = "ledger"

    @property
    def payouts(self) -> Payouts:
        return Payouts(self.ledger, self.provider, self.actor)

    def confirm(self, request_id: str) -> Refund:
        """Ask before a request's tier is chosen. With no answer it has a trouble, and its next try is booked."""
        refund, why_not = self.ledger.existing(request_id), ""
        self.payouts.require_own(refund)
        try:
            try:
                self.payment(refund.payment_id)
            except ProviderDeclined as declined:
                why_not = str(declined)
                if refund.decision == "reserved":
                    self.refund(refund)
        except ProviderUnavailable as outage:
            # Where a file has listed the payment, the likelier mistake is the key.
            if not isinstance(outage, PaymentUnknown) or refund.decision != "waiting":
                return self.payouts.postpone(request_id, outage)
            why_not = f"Unknown payment {refund.payment_id}. {outage}"
        return self.ledger.review(request_id, why_not)

    def reject(self, request_id: str, by: list[str], reason: str) -> Refund:
        """The amount is free once the provider has said that it has not paid it. Until then, call this again."""
        if not (refund := self.ledger.existing(request_id)).counts:
            return self.ledger.decide(request_id, amount=None, by=by, reason=reason)
        answer: Payout | ProviderUnavailable | None
        try:
            answer = self.provider.look_up(refund)
        except ProviderUnavailable as outage:
            answer = None if isinstance(outage, PaymentUnknown) else outage
        with self.ledger.transaction():
            was_held = self.ledger.existing(request_id).counts
            refund = self.ledger.decide(request_id, amount=None, by=by, reason=reason)
            if isinstance(answer, Payout):
                refund = self.payouts.record_payout(request_id, answer)
            if refund.decision != "rejected" or not was_held:
                return refund
            if isinstance(answer, ProviderUnavailable):
                return self.payouts.postpone(request_id, answer)
            return self.ledger.confirmed(refund)

    def refund(self, refund: Refund, *, overrule: bool = False) -> None:
        """Record what the provider has under this request, or that it has lost it."""
        try:
            payout = self.provider.look_up(refund)
        except PaymentUnknown as unknown:
            self.payouts.record_loss(refund, doubt=str(unknown))
            raise
        if payout:
            self.payouts.record_payout(refund.request_id, payout, overrule=overrule)
        else:
            self.payouts.record_loss(refund)

    def late(self, failed: Iterable[Refund]) -> None:
        """Record those that have reached the provider since. Raises `ProviderUnavailable` if it cannot say."""
        for refund in (refund for refund in failed if refund.may_appear):
            if refund.provider != self.provider.name:
                why = f"Only {refund.provider} can say whether it paid {refund.request_id}"
                raise ProviderUnavailable(why, "set_up")
            self.refund(refund)

    def payment(self, payment_id: str) -> Payment | None:
        """Take over the payment, if it is new, with its holds and all of its refunds that the ledger lacks."""
        known = self.ledger.payment(payment_id)
        record = self.provider.record_of(known.payment_id if known else payment_id, known)
        if record.payment:
            known = self._admit(record, record.payment, known)
        if known is None:
            return None
        if record.payment or record.payouts or record.holds:
            with self.ledger.transaction():
                self._take_over(record, known)
        if not record.is_complete:
            for refund in self.ledger.payments.refunds(known.payment_id):
                if refund.provider_id is None:
                    self.refund(refund)
            if record.payment:
                is_explained = record.payouts or any(
                    r.provider_id for r in self.ledger.payments.refunds(known.payment_id)
                )
                self.ledger.payments.change(known.payment_id, partial(_unlisted, bool(is_explained)), by=self.actor)
        return known

    def _admit(self, record: ProviderRecord, theirs: Payment, known: Payment | None) -> Payment | None:
        with self.ledger.transaction():
            if known := known or next(filter(None, map(self.ledger.payment, theirs.ids)), None):
                require_same(known, theirs, record.other_amounts)
            twins = {payment.payment_id for payment in map(self.ledger.payment, theirs.ids) if payment}
            unused = [name for name in twins if not any(r.sent_at for r in self.ledger.payments.refunds(name))]
            if len(twins) > 1 and unused:
                raise ProviderDeclined(
                    f"The ledger has one payment twice, as {' and '.join(theirs.ids)}. Void {min(unused)}"
                )
            self.ledger.payments.adopt(theirs, known, by=self.actor)
            return self.ledger.payment((known or theirs).payment_id)

    def _take_over(self, record: ProviderRecord, payment: Payment) -> None:
        others = list(record.payouts)
        for refund in self.ledger.payments.refunds(payment.payment_id) if others else ():
            reference = self.provider.reference(refund)
            if own := [payout for payout in others if payout.request_id == reference]:
                others.remove(payout := best_match(refund, own))
                # Any other is polled, and the ledger's state of it may be newer than this record.
                if refund.provider_id is None:
                    self.payouts.record_payout(refund.request_id, payout)
        if record.payment or not record.is_complete:
            taken = [outside(payout, payment) for payout in others]
            self.ledger.payments.change(payment.payment_id, partial(_heard, record, taken), by=self.actor)


def _heard(record: ProviderRecord, taken: list[TakenBack], account: Account) -> Account:
    # A larger figure from a file stays: that money may have gone back in another way.
    is_all = record.is_complete and sum(each.amount for each in taken) >= account.refunded
    return account.with_refunds(taken, is_all=is_all).plus(record.holds)


def _unlisted(is_explained: bool, account: Account) -> Account:
    note = "" if is_explained or account.refunded else _UNLISTED
    return account.plus([TakenBack(id="unlisted", payment_id="", kind="hold", note=note)])
