"""What the desk needs from a payment provider. `tests/contract/test_provider.py` holds each one to it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, timedelta, tzinfo
from typing import Protocol

from pausedesk.errors import DeskError
from pausedesk.models.days import Days
from pausedesk.models.money import show
from pausedesk.models.refunds import Payment, Payout, Refund, Trouble
from pausedesk.models.refunds.account import TakenBack


class ProviderUnavailable(DeskError):
    """The provider gave no final answer, so the same call is made again later. After a send, money may have moved."""

    def __init__(self, message: str, trouble: Trouble = "no_answer") -> None:
        super().__init__(message)
        self.trouble = trouble


class KeySpent(ProviderUnavailable):
    """The provider only repeats an earlier refusal under this idempotency key, which can therefore never pay."""


class PaymentUnknown(ProviderUnavailable):
    """The provider has no such payment. A key for another account or mode gets that answer too."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "set_up")


class ProviderDeclined(DeskError):
    """The provider refused for good, and no money moved."""


@dataclass(frozen=True, kw_only=True)
class ProviderRecord:
    """All that the provider has on one payment."""

    payment: Payment | None = None
    """Its ids, customer, amount, currency and time. None where the provider cannot give them."""
    other_amounts: Sequence[int] = ()
    """What an export may give as its amount instead, as when it was only partly captured."""
    payouts: Sequence[Payout] = ()
    """Its refunds, whoever made them."""
    is_complete: bool = True
    """False if it may have refunds that `payouts` lacks. With `payment` set, it then surely has some refund."""
    holds: Sequence[TakenBack] = ()
    """Causes to refund none of it, such as a dispute, and the ends of such causes."""


class Provider(Protocol):
    name: str
    live: bool = True
    keeps_payments: bool = True
    """Whether a payment that the ledger lacks can be looked up there."""
    gap: timedelta = timedelta(0)
    """How long it wants between two refunds of one payment, and between two look-ups of one refund."""
    zone: tzinfo = UTC
    """That of its own days."""

    def reference(self, refund: Refund) -> str:
        """What the provider knows the request by. It never changes."""
        return refund.request_id

    def record_of(self, payment_id: str, known: Payment | None) -> ProviderRecord:
        """`known` is the payment as the ledger has it.

        Raises `PaymentUnknown`, or `ProviderDeclined` if it is there and cannot be refunded, being unpaid or too old.
        """

    def send(self, refund: Refund, payment: Payment) -> Payout:
        """Pay under the reference. Sending the same one again never pays again."""

    def look_up(self, refund: Refund) -> Payout | None:
        """The payout that was made under the reference.

        None only if the provider has the payment, and no such payout. Without the payment, `PaymentUnknown`.
        """

    def period(self, days: Days) -> Days:
        """The days that it can list when it is asked for these."""
        return days

    def payouts(self, days: Days) -> Iterator[Payout]:
        """The refunds of the days that `period` gave. It waits out a provider that asks it to slow down."""

    def notified(self, headers: Mapping[str, str], body: bytes) -> list[str]:
        """The ids of the payment that a notification is about. Raises `NotAllowed` unless the provider signed it."""


def modes_of(provider: str) -> tuple[str, str]:
    """The provider's names in live and in test mode."""
    return (live := provider.removesuffix("-test")), f"{live}-test"


def require_same(ours: Payment, theirs: Payment, other_amounts: Sequence[int]) -> None:
    """A difference means that the import was wrong, as when cents were read as dollars, and so may the request be."""
    if theirs.currency != ours.currency or ours.amount not in (theirs.amount, *other_amounts):
        raise ProviderDeclined(
            f"At the provider the payment is {show(theirs.amount, theirs.currency)}, and the ledger has "
            f"{show(ours.amount, ours.currency)}. Nothing was sent. Void the payment, and request the refund again"
        )
