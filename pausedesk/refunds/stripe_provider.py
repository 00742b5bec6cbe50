"""Stripe as the payment provider, through its official SDK."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta, tzinfo
from fractions import Fraction
from typing import Any

import stripe

from pausedesk.errors import NotAllowed
from pausedesk.models.data import cut, digest
from pausedesk.models.days import ALL_DAYS, Days
from pausedesk.models.money import exponent, show
from pausedesk.models.refunds import Payment, PaymentStatus, Payout, Refund
from pausedesk.models.refunds.interfaces import KeySpent, ProviderDeclined, ProviderUnavailable, require_same
from pausedesk.refunds.patience import patiently

REQUEST_KEY = "pausedesk_request_id"
TIMEOUT_SECONDS = 30
_AMOUNTS = ("amount", "amount_captured", "amount_received")
# Where Stripe's decimals are not those of ISO 4217.
_DECIMALS = {"ISK": 2, "UGX": 2, "MGA": 0}
# Any other status, such as requires_action, can still go either way.
_STATUSES: dict[str, PaymentStatus] = {"succeeded": "succeeded", "failed": "failed", "canceled": "failed"}


class Stripe:
    gap = timedelta(0)
    zone: tzinfo = UTC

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

    def reference(self, refund: Refund) -> str:
        return refund.request_id

    def check(self, payment: Payment) -> None:
        """Stripe's refund call takes no currency, and reads the amount in that of the payment."""
        payments = self._api.charges if "charge" in _target(payment.payment_id) else self._api.payment_intents
        with _translated_errors():
            theirs = payments.retrieve(payment.payment_id).to_dict()
        currency = theirs["currency"].upper()
        # A partly captured payment has both figures, and an export can give either.
        amounts = [round(theirs[key] / _scale(currency)) for key in _AMOUNTS if theirs.get(key) is not None]
        require_same(
            payment,
            "Stripe",
            min(amounts, key=lambda amount: amount != payment.amount, default=payment.amount),
            currency,
        )

    def send(self, refund: Refund) -> Payout:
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
        with _translated_errors(may_decline=True):
            return _payout(self._api.refunds.create(parameters, {"idempotency_key": key}))

    def look_up(self, refund: Refund) -> Payout | None:
        if refund.provider_id:
            with _translated_errors():
                return _payout(self._api.refunds.retrieve(refund.provider_id))
        listed = self._list(_target(refund.payment_id), lambda call: call())
        found = [payout for payout in listed if payout.request_id == refund.request_id]
        return min(found, key=lambda payout: payout.status == "failed", default=None)

    def period(self, days: Days) -> Days:
        return days

    def payouts(self, days: Days = ALL_DAYS) -> Iterator[Payout]:
        ends = (("gte", days.start, 0), ("lte", days.end, 1))
        created = {bound: int(at.timestamp()) - before for bound, at, before in ends if at}
        return self._list({"created": created} if created else {}, patiently)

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
            about = json.loads(body).get("data", {}).get("object", {})
        except (stripe.SignatureVerificationError, ValueError):
            raise NotAllowed("The event is too old, or not signed with stripe.webhook_secret") from None
        return [name for key in ("id", "charge", "payment_intent") if isinstance(name := about.get(key), str)]

    def _list(self, where: Mapping[str, Any], calling: Callable[[Callable[[], Any]], Any]) -> Iterator[Payout]:
        """It pages by itself, so that `calling` can repeat one page."""
        parameters: Any = {**where, "limit": 100}
        read = _translated_errors()(lambda: self._api.refunds.list(parameters))
        while (page := calling(read)).data:
            yield from map(_payout, page.data)
            if not page.has_more:
                return
            parameters["starting_after"] = page.data[-1].id


@contextmanager
def _translated_errors(*, may_decline: bool = False) -> Iterator[None]:
    """Translate Stripe's errors. Only the refusal of a refund is final."""
    try:
        yield
    except stripe.RateLimitError:
        raise ProviderUnavailable("Stripe asks for fewer calls", "busy") from None
    except (stripe.InvalidRequestError, stripe.CardError) as error:
        if error.code == "balance_insufficient":
            # Stripe would go on replaying this refusal for a day, however much is paid in meanwhile.
            is_replay = (error.headers or {}).get("Idempotent-Replayed") == "true"
            raise (KeySpent if is_replay else ProviderUnavailable)(
                f"The Stripe balance is short: {_message(error)}", "balance"
            ) from None
        # This is how Stripe answers a key for the other mode, or for another account.
        if error.code == "resource_missing" or error.http_status == 404:
            why = f"{_message(error)}. Check that stripe.api_key is for the right account and mode"
            raise ProviderUnavailable(f"Stripe does not have it. {why}", "set_up") from None
        if may_decline:
            raise ProviderDeclined(f"Stripe refused: {_message(error)}") from None
        raise ProviderUnavailable(f"Stripe answered {error.http_status}: {_message(error)}", "error") from None
    except (stripe.AuthenticationError, stripe.PermissionError):
        raise ProviderUnavailable("Stripe does not accept the key for this: check stripe.api_key", "set_up") from None
    except stripe.APIConnectionError:
        raise ProviderUnavailable("Stripe could not be reached, or its reply was lost") from None
    except stripe.StripeError as error:
        raise ProviderUnavailable(f"Stripe answered {error.http_status}: {_message(error)}", "error") from None


def _message(error: stripe.StripeError) -> str:
    return cut(error.user_message or "no reason given", 300) + (f" ({error.code})" if error.code else "")


def _target(payment_id: str) -> dict[str, Any]:
    return {"payment_intent" if payment_id.startswith("pi_") else "charge": payment_id}


def _scale(currency: str) -> Fraction:
    """The factor from the ledger's minor units to Stripe's."""
    return Fraction(10) ** (_DECIMALS[currency] - exponent(currency)) if currency in _DECIMALS else Fraction(1)


def _payout(refund: stripe.Refund) -> Payout:
    fields = refund.to_dict()
    currency, status = fields["currency"].upper(), _STATUSES.get(fields["status"], "pending")
    needs_action = fields["status"] == "requires_action"
    why = str(fields.get("failure_reason") or fields["status"]).replace("_", " ")
    return Payout(
        provider_id=fields["id"],
        request_id=(fields.get("metadata") or {}).get(REQUEST_KEY),
        payment_ids=tuple(fields[key] for key in ("charge", "payment_intent") if fields.get(key)),
        amount=round(fields["amount"] / _scale(currency)),
        currency=currency,
        status=status,
        detail=f"Stripe reports: {why}" if status == "failed" or needs_action else "",
        needs_action=needs_action,
        made_at=datetime.fromtimestamp(fields["created"], UTC),
    )
