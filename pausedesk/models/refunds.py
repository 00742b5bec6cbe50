"""Payments and refunds, and what the refund graph needs from a ledger and a provider. Amounts are in minor units."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from pausedesk.errors import DeskError
from pausedesk.models.money import show

PaymentStatus = Literal["pending", "succeeded", "failed", "unknown"]
RefundDecision = Literal["reserved", "approved", "rejected", "refused"]

MAX_ID_LENGTH = 200
MAX_REASON_LENGTH = 2000


@dataclass(frozen=True, kw_only=True)
class Payment:
    payment_id: str
    customer_id: str | None
    amount: int
    currency: str
    paid_at: datetime | None = None
    refunded_elsewhere: int = 0
    """What was refunded outside the desk, according to the imported file or to a reconciliation."""


@dataclass(frozen=True, kw_only=True)
class RefundRequest:
    request_id: str
    payment_id: str
    amount: int
    currency: str
    reason: str = ""
    requested_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Refund:
    """One request in the ledger. The decision and the payment are separate states."""

    seq: int
    request_id: str
    payment_id: str
    thread_id: str
    requested: int
    amount: int
    """What is reserved or was approved; a reviewer can lower it."""
    currency: str
    reason: str
    requested_by: str
    requested_at: datetime
    cumulative: int
    """The payment's refunds when this one arrived, itself included. It sets the tier."""
    decision: RefundDecision
    decided_by: list[str]
    payment_status: PaymentStatus | None
    provider: str | None
    provider_id: str | None
    sent_at: datetime | None
    detail: str

    @property
    def status(self) -> str:
        return self.payment_status or self.decision

    @property
    def ruling(self) -> str:
        if self.decided_by:
            return f"{self.decision.capitalize()} by {' and '.join(self.decided_by)}"
        return {"reserved": "Not decided yet", "approved": "Approved automatically"}.get(self.decision, "Refused")

    @property
    def was_live(self) -> bool:
        """Whether it was sent as real money, whatever the desk's provider is now."""
        return self.provider is not None and self.provider != "sandbox" and not self.provider.endswith("-test")


@dataclass(frozen=True, kw_only=True)
class Balance:
    """A payment, seen from one of its refunds."""

    payment: Payment
    refunded: int
    """Other refunds that are paid or on their way."""
    reserved: int
    """Other requests that are not paid yet."""

    @property
    def left(self) -> int:
        return self.payment.amount - self.refunded - self.reserved

    def sentence(self, amount: int) -> str:
        """What refunding this amount would do to the payment."""
        currency = self.payment.currency
        reserved = f"{show(self.reserved, currency)} reserved by other requests; " if self.reserved else ""
        return (
            f"Refund {show(amount, currency)} of {show(self.payment.amount, currency)}; "
            f"{show(self.refunded, currency)} already refunded; {reserved}"
            f"{show(self.left - amount, currency)} left after this."
        )


@dataclass(frozen=True, kw_only=True)
class History:
    """What the ledger knew of the customer, in the refund's currency, when the request arrived."""

    payments: int
    spent: int
    refunds: int
    refunded: int
    recent_refunds: int
    look_alikes: list[str]


@dataclass(frozen=True, kw_only=True)
class Payout:
    """A refund as the provider knows it."""

    provider_id: str | None
    request_id: str | None
    """None for a refund that was made outside the desk."""
    payment_ids: tuple[str, ...]
    """A provider can know one payment by several ids, as Stripe does by its charge and its PaymentIntent."""
    amount: int
    currency: str
    status: PaymentStatus
    detail: str = ""


class ProviderUnavailable(DeskError):
    """The provider gave no clear answer, so the money may or may not have moved."""


class ProviderDeclined(DeskError):
    """The provider refused for good, and no money moved."""


class Provider(Protocol):
    name: str
    live: bool

    def send(self, refund: Refund) -> Payout:
        """Pay under the request id. Sending the same id again never pays again."""

    def look_up(self, refund: Refund) -> Payout | None:
        """The payout that was made under the request id, if there is one."""

    def payouts(self) -> Iterator[Payout]:
        """Every refund that the provider knows."""


class RefundLedger(Protocol):
    def reserve(self, request: RefundRequest, *, thread_id: str, requested_by: str) -> Refund: ...

    def refund(self, request_id: str) -> Refund | None: ...

    def balance(self, refund: Refund) -> Balance | None: ...

    def history(self, refund: Refund) -> History: ...

    def decide(self, request_id: str, *, amount: int | None, by: list[str], reason: str) -> Refund: ...

    def begin_payment(self, request_id: str, provider: str) -> tuple[Refund, bool]: ...

    def record_payout(self, request_id: str, payout: Payout) -> Refund: ...
