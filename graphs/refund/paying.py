"""One try at paying a refund. It can run any number of times, and pays at most once."""

from contextlib import suppress
from dataclasses import dataclass, replace

from pausedesk.graphs.refund.following import Following
from pausedesk.models.refunds import Payment, Payout, Refund
from pausedesk.models.refunds.interfaces import PaymentUnknown, Provider, ProviderDeclined, ProviderUnavailable
from pausedesk.store.refunds.ledger import Ledger


@dataclass(frozen=True)
class Payer:
    ledger: Ledger
    provider: Provider

    @property
    def following(self) -> Following:
        return Following(self.ledger, self.provider)

    def try_again(self, refund: Refund) -> Refund:
        """Repeat whichever call to the provider this refund waits for."""
        if refund.decision == "approved":
            return self.pay_once(refund.request_id)
        if refund.decision == "rejected":
            return self.following.reject(refund.request_id, refund.decided_by, refund.detail)
        return self.following.confirm(refund.request_id)

    def pay_once(self, request_id: str) -> Refund:
        """If the provider gives no final answer, the refund is still owed afterwards, and its next try is booked."""
        payouts, sent = self.following.payouts, None
        if not (refund := payouts.payable(request_id)).is_owed:
            return refund
        try:
            # Look before every send. The provider's idempotency keys expire, and a ledger that was restored from a
            # backup does not know of an earlier try.
            if (payout := self.provider.look_up(refund)) is None:
                self.following.late(self.ledger.kin(refund))
                if (payment := self.following.payment(refund.payment_id)) is None:
                    raise ProviderDeclined("The ledger no longer has its payment")
                self._require_no_twin(refund, payment)
                if (sent := payouts.begin_payment(request_id)) is None:
                    return self.ledger.existing(request_id)
                payout = self._send(sent, payment)
        except ProviderDeclined as declined:
            return payouts.record_failure(refund, str(declined))
        except ProviderUnavailable as outage:
            return payouts.postpone(request_id, outage, sent)
        except Exception as crash:
            payouts.postpone(request_id, ProviderUnavailable(f"The try ended in {type(crash).__name__}", "error"), sent)
            raise
        return payouts.record_payout(request_id, payout)

    def _require_no_twin(self, refund: Refund, payment: Payment) -> None:
        """A reference can depend on the payment's id, and a ledger that was lost may have used the other one."""
        for twin in (replace(refund, payment_id=name) for name in payment.ids):
            with suppress(PaymentUnknown):
                if self.provider.reference(twin) != self.provider.reference(refund) and self.provider.look_up(twin):
                    raise ProviderDeclined(f"The provider has this request already, for payment {twin.payment_id}")

    def _send(self, refund: Refund, payment: Payment) -> Payout:
        """Whatever the provider answers, this try or an earlier one may have gone through. So it looks once more."""
        try:
            return self.provider.send(refund, payment)
        except ProviderDeclined:
            if payout := self.provider.look_up(refund):
                return payout
            raise
        except ProviderUnavailable as outage:
            with suppress(ProviderUnavailable):
                if outage.trouble in ("no_answer", "error") and (payout := self.provider.look_up(refund)):
                    return payout
            raise
