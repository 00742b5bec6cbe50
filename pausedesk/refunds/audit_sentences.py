"""The refund plug-in's audit entries in words."""

from pausedesk.models.decisions import AuditEntry
from pausedesk.models.money import show


def describe(entry: AuditEntry) -> str | None:
    detail = entry.detail
    if entry.action.startswith("refund "):
        money = f"{show(detail['amount'], detail['currency'])} of payment {detail['payment_id'] or '(none)'}"
        opening = ", ".join(filter(None, (money, detail["provider_id"] or detail["provider"])))
        return ". ".join(
            filter(None, (f"Request {detail['request_id']}: {opening}", detail.get("problem") or detail["detail"]))
        )
    if entry.action == "import payments":
        return f"Payments added from {detail['file']}: {len(detail['payment_ids']):,}"
    if entry.action in ("layout saved", "layout removed"):
        return f"The layout {detail['name']}"
    if entry.action == "payment voided":
        payment = f"Payment {detail['payment_id']}, of {show(detail['amount'], detail['currency'])}"
        return ": ".join(filter(None, (payment, detail["reason"])))
    if entry.action == "payment looked up":
        return f"Payment {detail['payment_id']}, of {show(detail['amount'], detail['currency'])}, from the provider"
    if entry.action in ("payment held", "hold lifted"):
        return ": ".join(filter(None, (f"Payment {detail['payment_id']}", detail["reason"])))
    if entry.action == "refunded elsewhere":
        before, amount = (show(detail[key], detail["currency"]) for key in ("before", "amount"))
        return f"Payment {detail['payment_id']}: {amount} refunded outside the desk, where the ledger had {before}"
    return None
