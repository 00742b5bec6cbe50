"""The rules by which a request is reserved or refused, and is told from a repeat."""

from typing import Any

from pausedesk.models.money import show
from pausedesk.models.refunds import Balance, Refund, RefundRequest
from pausedesk.models.refunds.account import conflict

NOT_REVIVED = TOO_MUCH, HELD = "More than is left", "The payment is held"


def refusal(request: RefundRequest | Refund, balance: Balance | None) -> str | None:
    if balance is None:
        return f"Unknown payment {request.payment_id}" if request.payment_id else "Unknown payment: none was named"
    if balance.payment.currency != request.currency:
        return f"The payment is in {balance.payment.currency}, not {request.currency}"
    if balance.payment.hold:
        return f"{HELD}: {balance.payment.hold}"
    if request.amount > balance.left:
        return f"{TOO_MUCH}: {show(max(balance.left, 0), request.currency)} of the payment remains"
    return None


def ruling(request: RefundRequest | Refund, balance: Balance | None, why_not: str | None) -> dict[str, Any]:
    """A request may use either of its payment's ids. The ledger keeps all of a payment's refunds under the first."""
    return {
        "payment_id": balance.payment.payment_id if balance else request.payment_id,
        "cumulative": request.amount + (balance.refunded + balance.reserved if balance else 0),
        "decision": "refused" if why_not else "reserved",
        "detail": why_not or "",
    }


def same_request(request: RefundRequest, refund: Refund, balance: Balance | None) -> Refund:
    """Raises unless the request is the one that made this refund."""
    if different := differences(request, refund, balance):
        raise conflict(f"request {request.request_id}", different, ". It is erased, so use a new id" * refund.is_erased)
    return refund


def differences(request: RefundRequest, refund: Refund, balance: Balance | None) -> list[str]:
    stored = {**vars(refund), "amount": refund.requested}
    if balance and refund.payment_id in balance.payment.ids:
        stored["payment_id"] = request.payment_id
    if refund.is_erased:
        stored["reason"] = request.reason
    return [key for key, value in vars(request).items() if value is not None and stored[key] != value]
