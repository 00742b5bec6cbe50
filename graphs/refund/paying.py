"""One try at paying a refund. It can run any number of times, and pays at most once."""

from collections.abc import Iterable
from contextlib import suppress

from pausedesk.models.refunds import Payment, Payout, Refund
from pausedesk.models.refunds.interfaces import Provider, ProviderDeclined, ProviderUnavailable
from pausedesk.store.refunds.ledger import Ledger
from pausedesk.store.refunds.payouts import Payouts


def pay_once(ledger: Ledger, provider: Provider, request_id: str) -> Refund:
    """If the provider gives no final answer, the refund is still owed afterwards, and its next try is booked."""
    payouts, sent = Payouts(ledger), None
    if not (refund := payouts.payable(request_id, provider.name)).is_owed:
        return refund
    try:
        # Look before every send. The provider's idempotency keys expire, and a ledger that was restored from a backup
        # does not know of an earlier try.
        if (payout := provider.look_up(refund)) is None:
            look_for_late(ledger, provider, ledger.kin(refund))
            payment = ledger.payment(refund.payment_id)
            if (sent := payouts.begin_payment(request_id, provider)) is None:
                return ledger.existing(request_id)
            payout = _send(provider, sent, payment)
    except ProviderDeclined as declined:
        return payouts.record_failure(refund, str(declined))
    except ProviderUnavailable as outage:
        return payouts.postpone(request_id, outage, provider.name, sent)
    return payouts.record_payout(request_id, payout, provider.name)


def look_for_late(ledger: Ledger, provider: Provider, failed: Iterable[Refund]) -> None:
    """Record those that have reached the provider since. Raises `ProviderUnavailable` if it cannot say."""
    for refund in (refund for refund in failed if refund.may_appear):
        if refund.provider != provider.name:
            raise ProviderUnavailable(f"Only {refund.provider} can say whether it paid {refund.request_id}", "set_up")
        if payout := provider.look_up(refund):
            Payouts(ledger).record_payout(refund.request_id, payout, provider.name)


def _send(provider: Provider, refund: Refund, payment: Payment) -> Payout:
    """Whatever the provider answers, this try or an earlier one may have gone through. So it looks once more."""
    try:
        return provider.send(refund, payment)
    except ProviderDeclined:
        if payout := provider.look_up(refund):
            return payout
        raise
    except ProviderUnavailable as outage:
        with suppress(ProviderUnavailable):
            if outage.trouble in ("no_answer", "error") and (payout := provider.look_up(refund)):
                return payout
        raise
