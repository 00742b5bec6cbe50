"""One try at paying a refund. It can run any number of times, and pays at most once."""

from pausedesk.models.refunds import PaymentStatus, Payout, Provider, ProviderDeclined, Refund, RefundLedger


def pay_once(ledger: RefundLedger, provider: Provider, request_id: str) -> Refund:
    """Raises `ProviderUnavailable` if the outcome is not known; the ledger then says `unknown`."""
    refund, sent_before = ledger.begin_payment(request_id, provider.name)
    if refund.payment_status != "unknown":
        return refund
    try:
        # A provider forgets idempotency keys, so an earlier try is looked up and not simply repeated.
        payout = (provider.look_up(refund) if sent_before else None) or provider.send(refund)
    except ProviderDeclined as declined:
        # "Already refunded" can be the answer to our own earlier try.
        payout = provider.look_up(refund) or _without_payout(refund, "failed", str(declined))
    return ledger.record_payout(request_id, payout)


def _without_payout(refund: Refund, status: PaymentStatus, detail: str) -> Payout:
    return Payout(
        provider_id=None,
        request_id=refund.request_id,
        payment_id=refund.payment_id,
        amount=refund.amount,
        currency=refund.currency,
        status=status,
        detail=detail,
    )
