"""Payments and refunds. Amounts are in minor units."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pausedesk.errors import Sentence
from pausedesk.models.data import ERASED, digest, now
from pausedesk.models.money import show

PaymentStatus = Literal["pending", "succeeded", "failed", "unknown"]
RefundDecision = Literal["waiting", "reserved", "approved", "rejected", "refused"]
Trouble = Literal["no_answer", "error", "busy", "set_up", "balance", "stopped", "action", "differs", "failed"]
"""Why a refund has not simply been paid. docs/payments.md explains each."""
TRIED_AGAIN: tuple[Trouble, ...] = ("no_answer", "error", "busy", "set_up", "balance")

NOT_COUNTED = ("waiting", "refused", "failed", "rejected")
MAX_ID_LENGTH = 200
PERMISSION = "request refunds"
MEND = "mend the ledger"
"""The permission to void a payment, lift its hold, and settle."""
NUMBER_PREFIX = "pausedesk-"
UNRECORDED = "someone not on record"
"""Who approved a refund that the provider has paid, where the ledger has lost the approval."""


@dataclass(frozen=True, kw_only=True)
class Payment:
    payment_id: str
    customer_id: str | None
    amount: int
    currency: str
    paid_at: datetime | None = None
    refunded_elsewhere: int = 0
    """What was refunded outside the desk, according to the imported file or to a reconciliation."""
    other_id: str | None = None
    """A provider can know one payment by two ids, as Stripe does by its charge and its PaymentIntent."""
    hold: str = ""
    """Why none of it can be refunded for now, such as a dispute."""

    @property
    def ids(self) -> tuple[str, ...]:
        return (self.payment_id, self.other_id) if self.other_id else (self.payment_id,)

    @property
    def refundable(self) -> int:
        """Before the desk's own refunds."""
        return 0 if self.hold else self.amount - self.refunded_elsewhere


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
    """The sum of the payment's refunds when this one arrived, including this one. It decides the tier."""
    decision: RefundDecision
    decided_by: list[str]
    payment_status: PaymentStatus | None
    provider: str | None
    """The one that it was last tried with."""
    provider_id: str | None
    sent_at: datetime | None
    detail: str
    trouble: Trouble | None = None
    problem: str = ""
    """The trouble in the provider's words. It outlives a trouble that someone has dismissed."""
    tries: int = 0
    """How many have ended without an outcome."""
    check_at: datetime | None = None
    sending_until: datetime | None = None
    """Set while a try may be under way."""
    senders: int = 0
    """How many tries that may be."""
    tried_at: datetime | None = None
    """When it was last sent."""
    spent_keys: int = 0
    """How many of its idempotency keys the provider has bound to a refusal."""
    surplus: int = 0
    """What the provider has paid under this request beyond its amount."""
    followed_by: str | None = None
    """The request that was made in its place, after it failed."""
    first_id: str | None = None
    """If it was made in the place of another, the request that they all began with."""

    @property
    def number(self) -> str:
        """Its name where few characters are allowed, and the merchant's other systems make names too.

        Never change how it is made: it is all that keeps a repeated request from paying again.
        """
        return NUMBER_PREFIX + digest([self.request_id, self.payment_id])

    @property
    def counts(self) -> bool:
        """It counts against its payment once it is reserved, until it fails or its rejection is confirmed."""
        return self.is_held or self.status not in NOT_COUNTED

    @property
    def is_erased(self) -> bool:
        return self.requested_by == ERASED

    @property
    def is_held(self) -> bool:
        """It is rejected, and the provider has yet to confirm that it has not paid it."""
        return self.status == "rejected" and self.trouble is not None

    @property
    def is_undecided(self) -> bool:
        return self.decision in ("waiting", "reserved")

    @property
    def may_appear(self) -> bool:
        """It failed because the provider had no record of it, and what was sent can still arrive there."""
        return self.status == "failed" and self.sent_at is not None and self.provider_id is None

    @property
    def is_being_sent(self) -> bool:
        return self.sending_until is not None and self.sending_until > now()

    @property
    def status(self) -> str:
        return self.payment_status or self.decision

    @property
    def is_owed(self) -> bool:
        """It is approved, and the provider is not known to have it."""
        return self.status in ("approved", "unknown")

    @property
    def next_try(self) -> datetime | None:
        return self.check_at if self.trouble in TRIED_AGAIN else None

    @property
    def why(self) -> str:
        """What is wrong, if anything is, and when the desk next tries by itself."""
        problem = self.problem.removesuffix(".")
        return Sentence(problem and f"{problem}. ", "The next try is at ", self.next_try) if self.next_try else problem

    @property
    def summary(self) -> str:
        amount, people = show(self.amount, self.currency), " and ".join(self.decided_by)
        approval = f"approved by {people}" if people else "approved automatically"
        held = ". The amount stays held until the provider confirms that it has not paid it" * self.counts
        doubt = "" if self.trouble == "differs" else "; the provider has not said whether it paid"
        opening = {
            "waiting": f"{amount} is requested, and its payment has to be looked up at the provider",
            "reserved": f"{amount} is reserved, and nothing is decided",
            "approved": f"{amount} is {approval}, and not sent yet",
            "unknown": f"{amount} is {approval}{doubt}",
            "succeeded": f"Refunded {amount}, {approval}",
            "pending": f"Sent {amount}, {approval}" + "; the provider has not confirmed it yet" * (not self.problem),
            "failed": f"The payment of {amount} failed: {self.detail}",
            "rejected": f"Rejected by {people}: {self.detail}{held}",
            "refused": f"Refused. {self.detail}",
        }[self.status]
        return Sentence(f"{opening}. ", self.why) if self.why else opening

    @property
    def ruling(self) -> str:
        if self.decided_by:
            return f"{self.decision.capitalize()} by {' and '.join(self.decided_by)}"
        if self.is_undecided:
            return "Not decided yet"
        return "Approved automatically" if self.decision == "approved" else "Refused"

    @property
    def was_live(self) -> bool:
        """Whether it was sent as real money, whatever the desk's provider is now."""
        return self.provider is not None and self.provider != "sandbox" and not self.provider.endswith("-test")


@dataclass(frozen=True, kw_only=True)
class Balance:
    """A payment, and how much of it is taken by its refunds other than the one in question."""

    payment: Payment
    refunded: int
    """Other refunds that are paid or on their way."""
    reserved: int
    """Other requests that are not paid yet."""
    withdrawn: str = ""
    """Why the refund in question will not be paid, whatever is decided."""

    @property
    def left(self) -> int:
        return 0 if self.payment.hold else self.payment.amount - self.refunded - self.reserved

    def sentence(self, amount: int) -> str:
        """What refunding this amount would do to the payment."""
        if why := self.withdrawn or (self.payment.hold and f"The payment is held: {self.payment.hold}"):
            return f"Approving pays nothing. {why}."
        currency = self.payment.currency
        reserved = f"{show(self.reserved, currency)} reserved by other requests; " if self.reserved else ""
        return (
            f"Refund {show(amount, currency)} of {show(self.payment.amount, currency)}; "
            f"{show(self.refunded, currency)} already refunded; {reserved}"
            f"{show(self.left - amount, currency)} left after this."
        )

    def shown(self, amount: int | None) -> dict[str, str]:
        return {"balance": self.sentence(amount)} if amount else {}


@dataclass(frozen=True, kw_only=True)
class CustomerHistory:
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
    """The `Provider.reference` that it was made under, and None for a refund that was made outside the desk."""
    payment_ids: tuple[str, ...]
    """A provider can know one payment by several ids, as Stripe does by its charge and its PaymentIntent."""
    amount: int
    currency: str
    status: PaymentStatus
    detail: str = ""
    needs_action: bool = False
    """It is pending, and stays so until a person does something at the provider."""
    made_at: datetime | None = None
    """It was made no earlier than this."""


def best_match(refund: Refund, payouts: Iterable[Payout]) -> Payout:
    """Of several that were made under its reference, the one that is this refund. The others are duplicates."""
    return min(payouts, key=lambda payout: (payout.provider_id != refund.provider_id, payout.status == "failed"))
