"""WeChat Pay as the payment provider, for a direct merchant in mainland China."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime, time, timedelta, tzinfo
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

from pausedesk.errors import BadInput
from pausedesk.models.data import now
from pausedesk.models.days import ALL_DAYS, Days
from pausedesk.models.refunds import NUMBER_PREFIX, Payment, PaymentStatus, Payout, Refund
from pausedesk.models.refunds.interfaces import ProviderDeclined, ProviderUnavailable, require_same
from pausedesk.refunds.files.bill import BEIJING, refunds_in_bill
from pausedesk.refunds.patience import patiently
from pausedesk.refunds.wechat_gateway import Gateway, Refusal
from pausedesk.sections import WeChatSettings
from pausedesk.settings import is_loopback

DEFAULT_DAYS, KEPT_DAYS = 30, 90
# A day's bill is ready at 10:00 on the next.
BILL_DELAY = timedelta(days=1, hours=10)
_REFUNDS = "/v3/refund/domestic/refunds"
_FINAL = ("USER_ACCOUNT_ABNORMAL", "NO_AUTH", "PARAM_ERROR", "INVALID_REQUEST")
_STATUSES: dict[str, PaymentStatus] = {"SUCCESS": "succeeded", "CLOSED": "failed"}
_DETAILS = {
    "CLOSED": "WeChat Pay closed the refund unpaid",
    "ABNORMAL": (
        "WeChat Pay reports ABNORMAL: the customer's card did not take it. Redirect it in the merchant platform"
    ),
}


class WeChatPay:
    gap = timedelta(seconds=65)
    """It wants a minute, and a request takes a moment to arrive."""
    zone: tzinfo = BEIJING

    def __init__(self, settings: WeChatSettings) -> None:
        self._gateway, self._settings = Gateway(settings), settings
        # WeChat Pay has no test mode, so only a stand-in on this machine is not live.
        self.live = not is_loopback(urlsplit(settings.api_base or "").hostname or "")
        self.name = "wechat" if self.live else "wechat-test"

    def reference(self, refund: Refund) -> str:
        """The `out_refund_no`."""
        return refund.number

    def check(self, payment: Payment) -> None:
        amount = self._order(payment.payment_id)["amount"]
        require_same(payment, "WeChat Pay", amount["total"], amount.get("currency", "CNY"))

    def send(self, refund: Refund) -> Payout:
        order = self._order(refund.payment_id)
        # No reason is sent, because the customer would see it.
        body = {
            "transaction_id": order["transaction_id"],
            "out_refund_no": self.reference(refund),
            "amount": {"refund": refund.amount, "total": order["amount"]["total"], "currency": refund.currency},
        } | ({"notify_url": self._settings.notify_url} if self._settings.notify_url else {})
        try:
            return _payout(self._gateway.call(_REFUNDS, body))
        except Refusal as refusal:
            if refusal.reason in _FINAL:
                raise ProviderDeclined(str(refusal)) from None
            raise

    def look_up(self, refund: Refund) -> Payout | None:
        try:
            return self._refund(self.reference(refund))
        except Refusal as refusal:
            if refusal.reason != "RESOURCE_NOT_EXISTS":
                raise
        # That answer is unsigned, and another merchant's id gets it too. A signed reply on the payment vouches for it.
        self._order(refund.payment_id)
        return None

    def period(self, days: Days) -> Days:
        """The days in Beijing that these touch, as far as they have a bill."""
        days, today = days.widened_to(BEIJING), now().astimezone(BEIJING)
        oldest, newest = today.date() - timedelta(days=KEPT_DAYS), (today - BILL_DELAY).date()
        if (last := min(days.last or newest, newest)) < oldest or (days.first or oldest) < oldest:
            raise BadInput(f"WeChat Pay keeps bills for three months, so the period cannot start before {oldest}")
        if days.first and days.first > newest:
            raise BadInput(f"WeChat Pay has no bill for these days yet. Its latest is for {newest} ({BEIJING})")
        return Days(days.first or max(last - timedelta(days=DEFAULT_DAYS - 1), oldest), last, BEIJING)

    def payouts(self, days: Days = ALL_DAYS) -> Iterator[Payout]:
        days = self.period(days)
        assert days.first and days.last
        for day in (days.first + timedelta(days=n) for n in range((days.last - days.first).days + 1)):
            for row in patiently(partial(self._bill, day)):
                # A bill keeps the state that a refund had on its day.
                number = row.request_id or ""
                payout = row if row.status == "succeeded" else patiently(partial(self._refund, number))
                yield replace(payout, request_id=_own(number), made_at=datetime.combine(day, time.min, BEIJING))

    def notified(self, headers: Mapping[str, str], body: bytes) -> list[str]:
        return list(_payment_ids(self._gateway.notification(headers, body)))

    def _refund(self, number: str) -> Payout:
        return _payout(self._gateway.call(f"{_REFUNDS}/{quote(number, safe='')}"))

    def _order(self, payment_id: str) -> Any:
        """A payment's id is WeChat Pay's own, which is 28 digits or more, or else the merchant's order number."""
        is_theirs = payment_id.isdecimal() and len(payment_id) >= 28
        for kind in ("id", "out-trade-no") if is_theirs else ("out-trade-no", "id"):
            try:
                order = self._gateway.call(
                    f"/v3/pay/transactions/{kind}/{quote(payment_id, safe='')}?mchid={self._settings.merchant_id}"
                )
            except Refusal as refusal:
                if refusal.reason not in ("RESOURCE_NOT_EXISTS", "ORDER_NOT_EXIST", "PARAM_ERROR"):
                    raise
            else:
                # An order that nobody has paid has no such id.
                if order.get("transaction_id"):
                    return order
        raise ProviderUnavailable(
            "WeChat Pay has no such paid order. Check the payment's id and wechat.merchant_id", "set_up"
        )

    def _bill(self, day: date) -> list[Payout]:
        try:
            bill = self._gateway.call(f"/v3/bill/tradebill?bill_date={day}&bill_type=REFUND")
        except Refusal as refusal:
            if refusal.reason == "NO_STATEMENT_EXIST":
                return []
            raise
        return refunds_in_bill(self._gateway.download(bill), f"The bill of {day}")


def _own(number: str) -> str | None:
    return number if number.startswith(NUMBER_PREFIX) else None


def _payment_ids(record: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(record[key] for key in ("transaction_id", "out_trade_no") if record.get(key))


def _payout(record: Mapping[str, Any]) -> Payout:
    return Payout(
        provider_id=record["refund_id"],
        request_id=_own(record["out_refund_no"]),
        payment_ids=_payment_ids(record),
        # With coupons the customer gets less, but this is the figure that was approved.
        amount=record["amount"]["refund"],
        currency=record["amount"].get("currency", "CNY"),
        status=_STATUSES.get(record["status"], "pending"),
        detail=_DETAILS.get(record["status"], ""),
        needs_action=record["status"] == "ABNORMAL",
    )
