"""Stripe as the payment provider, through its official SDK."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import Any

import stripe

from pausedesk.errors import NotAllowed
from pausedesk.models.data import digest
from pausedesk.models.days import ALL_DAYS, Days
from pausedesk.models.money import exponent, show
from pausedesk.models.refunds import Payment, PaymentStatus, Payout, Refund
from pausedesk.models.refunds.account import TakenBack
from pausedesk.models.refunds.interfaces import (
    PaymentUnknown,
    Provider,
    ProviderDeclined,
    ProviderRecord,
    ProviderUnavailable,
)
from pausedesk.refunds.patience import patiently
from pausedesk.refunds.replies import expect, well_formed
from pausedesk.refunds.stripe_api import (
    Charge,
    Dispute,
    Intent,
    StripeRefund,
    Transaction,
    fetch,
    fetch_all,
    translated_errors,
)

REQUEST_KEY = "pausedesk_request_id"
TIMEOUT_SECONDS = 30
# Where Stripe's decimals are not those of ISO 4217.
_DECIMALS = {"ISK": 2, "UGX": 2, "MGA": 0}
# Any other status, such as requires_action, can still go either way.
_STATUSES: dict[str, PaymentStatus] = {"succeeded": "succeeded", "failed": "failed", "canceled": "failed"}
# By status and pending_reason. The other reasons, processing and charge_pending, end by themselves.
_ACTIONS = {
    ("pending", "insufficient_funds"): "insufficient funds. Top up the Stripe balance, and Stripe pays it",
    ("requires_action", None): "requires action. Open the refund in Stripe's Dashboard to see what it waits for",
}


class Stripe(Provider):
    def __init__(self, api_key: str, api_base: str | None, webhook_secret: str | None) -> None:
        self._webhook_secret = webhook_secret
        self.live = api_key[3:7] != "test"
        # The two modes share no data, so a refund that went to one is never looked for in the other.
        self.name = "stripe" if self.live else "stripe-test"
        self._api = stripe.StripeClient(
            api_key,
            base_addresses={"api": api_base.rstrip("/")} if api_base else None,
            # The SDK must not retry by itself. The desk does, and looks the refund up before each try.
            max_network_retries=0,
            http_client=stripe.RequestsClient(timeout=TIMEOUT_SECONDS),
        ).v1

    def record_of(self, payment_id: str, known: Payment | None) -> ProviderRecord:
        charge = self._payment(payment_id)
        if isinstance(charge, Intent) and charge.latest_charge:
            charge = fetch(self._api.charges, Charge, charge.latest_charge)
        if isinstance(charge, Intent) or charge.status != "succeeded":
            raise ProviderDeclined(f"At Stripe the payment is not paid. Its status is: {_words(charge.status)}")
        if not (charge.captured and charge.amount_captured):
            raise ProviderDeclined("At Stripe the payment was never captured, so there is nothing to refund")
        payment = Payment(
            payment_id=charge.id,
            other_id=charge.payment_intent,
            customer_id=charge.customer,
            amount=_minor(charge.amount_captured, charge.currency),
            currency=charge.currency,
            paid_at=charge.created,
        )
        authorised = _minor(charge.amount, charge.currency)
        # A ledger that has the authorised amount needs the uncaptured rest taken off it.
        is_gross = known is not None and known.amount == authorised
        refunds = fetch_all(self._api.refunds, StripeRefund, {"charge": charge.id})
        return ProviderRecord(
            payment=payment,
            other_amounts=[authorised] if authorised != payment.amount else [],
            payouts=[_payout(each, charge.id) for each in refunds if is_gross or not self._is_rest(each, charge)],
            holds=[TakenBack(id="dispute", payment_id=charge.id, kind="hold", note=self._dispute(charge))],
        )

    def send(self, refund: Refund, payment: Payment) -> Payout:
        amount = refund.amount * _scale(refund.currency)
        if amount.denominator != 1:
            raise ProviderDeclined(f"Stripe takes whole {refund.currency} only: {show(refund.amount, refund.currency)}")
        parameters: Any = _target(refund.payment_id) | {
            "amount": int(amount),
            "metadata": {REQUEST_KEY: refund.request_id},
        }
        # Never change how this key is made: a refund that is retried across an upgrade must send the same one.
        key = f"pausedesk-{digest([refund.request_id, refund.payment_id])}"
        key += f"-{refund.spent_keys}" if refund.spent_keys else ""
        with translated_errors(may_decline=True):
            made = self._api.refunds.create(parameters, {"idempotency_key": key})
            payout = _payout(StripeRefund.model_validate(made.to_dict()), refund.payment_id)
            expect(payout.request_id == refund.request_id)
        return payout

    def look_up(self, refund: Refund) -> Payout | None:
        if refund.provider_id:
            with suppress(PaymentUnknown):
                return _payout(fetch(self._api.refunds, StripeRefund, refund.provider_id), refund.payment_id)
        self._payment(refund.payment_id)
        listed = (
            _payout(r, refund.payment_id)
            for r in fetch_all(self._api.refunds, StripeRefund, _target(refund.payment_id))
        )
        found = [payout for payout in listed if payout.request_id == refund.request_id]
        return min(found, key=lambda payout: payout.status == "failed", default=None)

    def payouts(self, days: Days = ALL_DAYS) -> Iterator[Payout]:
        ends = (("gte", days.start, 0), ("lte", days.end, 1))
        created = {bound: int(at.timestamp()) - before for bound, at, before in ends if at}
        where = {"expand": ["data.charge"]} | ({"created": created} if created else {})
        for each in fetch_all(self._api.refunds, StripeRefund, where, patiently):
            if not (isinstance(each.charge, Charge) and patiently(partial(self._is_rest, each, each.charge))):
                yield _payout(each)

    def notified(self, headers: Mapping[str, str], body: bytes) -> list[str]:
        if not self._webhook_secret:
            raise NotAllowed("Stripe's events need the setting stripe.webhook_secret")
        try:
            stripe.WebhookSignature.verify_header(
                body.decode(),
                headers.get("stripe-signature", ""),
                self._webhook_secret,
                stripe.Webhook.DEFAULT_TOLERANCE,
            )
        except (stripe.SignatureVerificationError, ValueError):
            raise NotAllowed("The event is too old, or not signed with stripe.webhook_secret") from None
        with well_formed("Stripe"):
            about = json.loads(body).get("data", {}).get("object", {})
            return [name for key in ("id", "charge", "payment_intent") if isinstance(name := about.get(key), str)]

    def _payment(self, payment_id: str) -> Charge | Intent:
        if "charge" in _target(payment_id):
            return fetch(self._api.charges, Charge, payment_id)
        return fetch(self._api.payment_intents, Intent, payment_id)

    def _is_rest(self, refund: StripeRefund, charge: Charge) -> bool:
        """Older API versions list what was not captured as a refund. A real refund can have the same amount."""
        if refund.amount != charge.amount - charge.amount_captured or REQUEST_KEY in (refund.metadata or {}):
            return False
        if not charge.amount_captured:
            return True
        entry = fetch(self._api.refunds, StripeRefund, refund.id, expand=["balance_transaction"]).balance_transaction
        if isinstance(entry, Transaction):
            return entry.reporting_category == "partial_capture_reversal"
        # The rest always has an entry. A server that cannot expand it leaves only the amount to go by.
        return entry is not None

    def _dispute(self, charge: Charge) -> str:
        """Why the charge is held, if it is. It stays `disputed` after a dispute has ended."""
        if not charge.disputed:
            return ""
        try:
            disputes = list(fetch_all(self._api.disputes, Dispute, {"charge": charge.id}))
        except ProviderUnavailable as outage:
            if outage.trouble != "set_up":
                raise
            return "it is disputed at Stripe, and stripe.api_key cannot read how that stands"
        for each in disputes:
            if each.status not in ("won", "warning_closed") and (
                each.status != "prevented" or not each.is_charge_refundable
            ):
                return f"it is disputed at Stripe ({_words(each.status)})"
        return "" if disputes else "it is disputed at Stripe"


def _words(code: str) -> str:
    return code.replace("_", " ")


def _target(payment_id: str) -> dict[str, Any]:
    return {"payment_intent" if payment_id.startswith("pi_") else "charge": payment_id}


def _scale(currency: str) -> Fraction:
    """The factor from the ledger's minor units to Stripe's."""
    return Fraction(10) ** (_DECIMALS[currency] - exponent(currency)) if currency in _DECIMALS else Fraction(1)


def _minor(amount: int, currency: str) -> int:
    return round(amount / _scale(currency))


def _payout(refund: StripeRefund, payment_id: str | None = None) -> Payout:
    """With `payment_id`, it must be a refund of that payment."""
    charge = refund.charge.id if isinstance(refund.charge, Charge) else refund.charge
    with well_formed("Stripe"):
        expect(payment_id in (None, charge, refund.payment_intent))
    status = _STATUSES.get(refund.status, "pending")
    action = _ACTIONS.get((refund.status, refund.pending_reason if refund.status == "pending" else None))
    why = _words(refund.failure_reason or refund.status) if status == "failed" else action
    return Payout(
        provider_id=refund.id,
        request_id=(refund.metadata or {}).get(REQUEST_KEY),
        payment_ids=tuple(filter(None, (charge, refund.payment_intent))),
        amount=_minor(refund.amount, refund.currency),
        currency=refund.currency,
        status=status,
        detail=f"Stripe reports: {why}" if why else "",
        needs_action=action is not None,
        made_at=refund.created,
    )
