"""Reads Stripe's API: the form of its objects, its paged lists, and its errors in the desk's terms."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar

import stripe
from pydantic import Field

from pausedesk.models.data import cut
from pausedesk.models.refunds.interfaces import KeySpent, PaymentUnknown, ProviderDeclined, ProviderUnavailable
from pausedesk.refunds.patience import Busy
from pausedesk.refunds.replies import Amount, Currency, Name, ProviderReply, expect, well_formed

_Time = Annotated[datetime, Field(strict=False)]


class _Object(ProviderReply):
    id: Name


class Intent(_Object):
    status: Name
    latest_charge: Name | None


class Charge(_Object):
    amount: Amount
    amount_captured: Amount
    currency: Currency
    created: _Time
    status: Name
    captured: bool
    disputed: bool
    customer: Name | None = None
    payment_intent: Name | None = None


class Dispute(_Object):
    status: Name
    is_charge_refundable: bool


class Transaction(ProviderReply):
    reporting_category: Name


class StripeRefund(_Object):
    amount: Amount
    currency: Currency
    created: _Time
    status: Name
    charge: Charge | Name | None
    metadata: dict[str, str] | None
    payment_intent: Name | None = None
    balance_transaction: Transaction | Name | None = None
    failure_reason: str | None = None
    pending_reason: str | None = None


T = TypeVar("T", bound=_Object)


class _Page(ProviderReply, Generic[T]):
    data: list[T]
    has_more: bool


def fetch(service: Any, kind: type[T], name: str, **parameters: Any) -> T:
    # Other characters could make the path that of something else.
    if not re.fullmatch(r"[\w-]{1,255}", name, re.ASCII):
        raise PaymentUnknown("Stripe has no such id. That of a payment starts with ch_, py_ or pi_")
    with translated_errors():
        found = kind.model_validate(service.retrieve(name, parameters).to_dict())
        expect(found.id == name)
    return found


def fetch_all(
    service: Any,
    kind: type[T],
    where: Mapping[str, Any],
    calling: Callable[[Callable[[], _Page[T]]], _Page[T]] = lambda call: call(),
) -> Iterator[T]:
    """It pages by itself, so that `calling` can repeat one page."""
    parameters = {**where, "limit": 100}

    @translated_errors()
    def read() -> _Page[T]:
        page: _Page[T] = _Page[kind].model_validate(service.list(parameters).to_dict())  # type: ignore[valid-type]
        expect(not page.has_more or page.data[-1].id != parameters.get("starting_after"))
        return page

    while True:
        yield from (page := calling(read)).data
        if not page.has_more:
            return
        parameters["starting_after"] = page.data[-1].id


@contextmanager
def translated_errors(*, may_decline: bool = False) -> Iterator[None]:
    """Translate Stripe's errors. Only the refusal of a refund is final."""
    try:
        with well_formed("Stripe"):
            yield
    except stripe.RateLimitError:
        raise Busy("Stripe asks for fewer calls") from None
    except (stripe.InvalidRequestError, stripe.CardError) as error:
        if error.code == "balance_insufficient":
            # Stripe would go on replaying this refusal for a day, however much is paid in meanwhile.
            is_replay = (error.headers or {}).get("Idempotent-Replayed") == "true"
            raise (KeySpent if is_replay else ProviderUnavailable)(
                f"The Stripe balance is short: {_message(error)}", "balance"
            ) from None
        # This is also how Stripe answers a key for the other mode, or for another account.
        if error.code == "resource_missing":
            why = f"{_message(error)}. Check the id, and that stripe.api_key is for the right account and mode"
            raise PaymentUnknown(f"Stripe does not have it. {why}") from None
        is_meant = isinstance(error.user_message, str)
        if may_decline and is_meant and error.http_status != 404:
            raise ProviderDeclined(f"Stripe refused: {_message(error)}") from None
        why = f"Stripe answered {error.http_status}: {_message(error)}"
        raise ProviderUnavailable(why, "set_up" if is_meant and error.http_status == 404 else "error") from None
    except (stripe.AuthenticationError, stripe.PermissionError):
        raise ProviderUnavailable("Stripe does not accept the key for this: check stripe.api_key", "set_up") from None
    except stripe.APIConnectionError:
        raise ProviderUnavailable("Stripe could not be reached, or its reply was lost") from None
    except stripe.StripeError as error:
        raise ProviderUnavailable(f"Stripe answered {error.http_status}: {_message(error)}", "error") from None


def _message(error: stripe.StripeError) -> str:
    return cut(str(error.user_message or "no reason given"), 300) + (f" ({error.code})" if error.code else "")
