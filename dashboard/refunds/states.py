"""What the list and the receipt say of a refund's state."""

from markupsafe import Markup

from pausedesk.dashboard import render
from pausedesk.models.money import show
from pausedesk.models.refunds import TRIED_AGAIN, Refund
from pausedesk.refunds.receipts import Receipt
from pausedesk.store.refunds.refund_list import HELD, ListedRefund

_MEANINGS = {
    "waiting": "The request waits for the provider's record of its payment. Nothing is reserved yet.",
    "reserved": "The amount is held, and nothing is decided yet.",
    "approved": "Approved, and not sent yet.",
    "unknown": "The provider has not said whether it paid, so the amount stays held. It cannot be paid twice.",
    "pending": "The provider has accepted the refund and not yet confirmed it. The desk keeps asking.",
}
_BECAME = {
    "succeeded": "was paid",
    "pending": "is on its way",
    "approved": "is approved",
    "unknown": "may have been paid",
    "reserved": "waits for a decision",
    "waiting": "waits for the provider",
    "failed": "failed",
    "rejected": "was rejected",
    "refused": "was refused",
}


def pills(refund: Refund) -> Markup:
    more = HELD if refund.is_held else "differs" if refund.trouble == "differs" else ""
    return render.pill(refund.status) + (render.pill(more, "orange") if more else "")


def meaning(receipt: Receipt) -> str:
    refund = receipt.refund
    if refund.is_held:
        return "Rejected. The amount stays held until the provider confirms that it has not paid it."
    if (refund.counts and refund.trouble == "differs") or (refund.status == "unknown" and _has_answered(refund)):
        return "The provider's records differ from the ledger's. The amount still counts against the payment."
    if refund.status == "reserved" and refund.trouble in TRIED_AGAIN:
        return "The amount is held while the desk asks the provider what it has refunded of this payment."
    if refund.status != "failed":
        return _MEANINGS.get(refund.status) or instead(refund)
    said = ["This request paid nothing, and holds no amount.", instead(refund)]
    if not any(other.counts or other.status == "waiting" for other in refund.kin):
        said.append(
            f"Other refunds take {show(receipt.taken, refund.currency)} of the payment. "
            "If this one is not among them, paying it takes a new request."
            if receipt.taken
            else "Paying it takes a new request."
        )
    return " ".join(filter(None, said))


def instead(refund: ListedRefund) -> str:
    """For a request that pays nothing, what became of the same refund under other ids."""
    if refund.counts or not refund.kin:
        return ""
    told = [other for other in refund.kin if other.counts or other.status == "waiting"] or refund.kin[-1:]
    return " ".join(
        f"As {other.request_id}, for {show(other.amount, refund.currency)}, the same refund {_BECAME[other.status]}."
        for other in told
    )


def _has_answered(refund: Refund) -> bool:
    """Dismissing a difference leaves its words, and retrying a lost refund leaves the provider's id."""
    return refund.provider_id is not None or (refund.trouble is None and bool(refund.problem))
