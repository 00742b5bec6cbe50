"""WeChat Pay as the payment provider, for a direct merchant in mainland China."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, date, timedelta
from functools import partial
from urllib.parse import quote, urlsplit

from pydantic import AwareDatetime

from pausedesk.errors import BadInput
from pausedesk.models.data import now
from pausedesk.models.days import ALL_DAYS, Days
from pausedesk.models.refunds import NUMBER_PREFIX, Payment, PaymentStatus, Payout, Refund
from pausedesk.models.refunds.interfaces import (
    PaymentUnknown,
    Provider,
    ProviderDeclined,
    ProviderRecord,
    ProviderUnavailable,
)
from pausedesk.refunds.files.bill import BEIJING
from pausedesk.refunds.patience import patiently
from pausedesk.refunds.replies import Amount, Currency, Name, ProviderReply, expect, well_formed
from pausedesk.refunds.wechat_bills import Bills, each_day, kept_days
from pausedesk.refunds.wechat_gateway import NAME, Gateway, Refusal
from pausedesk.sections import WeChatSettings
from pausedesk.settings import is_loopback

DEFAULT_DAYS, REFUNDABLE_DAYS, MOST_REFUNDS = 30, 365, 50
_REFUNDS = "/v3/refund/domestic/refunds"
_FINAL = ("USER_ACCOUNT_ABNORMAL", "NO_AUTH", "PARAM_ERROR", "INVALID_REQUEST")
_PAID = ("SUCCESS", "REFUND")
_STATUSES: dict[str, PaymentStatus] = {"SUCCESS": "succeeded", "CLOSED": "failed"}
_MERCHANTS_ACCOUNTS = ("商户基本账户", "商户结算银行账户")
_DETAILS = {
    "CLOSED": "WeChat Pay closed the refund unpaid",
    "ABNORMAL": (
        "WeChat Pay reports ABNORMAL: the customer's card did not take it. Redirect it in the merchant platform"
    ),
    "REDIRECTED": (
        "The refund was redirected to the merchant's own account, so the customer has nothing. "
        "WeChat Pay counts it as refunded: pay the customer in another way"
    ),
}
_NO_ORDER = "WeChat Pay has no such order. Check the payment's id and wechat.merchant_id"


class _Total(ProviderReply):
    total: Amount
    currency: Currency = "CNY"


class _Payer(ProviderReply):
    openid: str | None = None


class _State(ProviderReply):
    out_trade_no: Name
    trade_state: Name
    transaction_id: str | None = None


class _Paid(_State):
    transaction_id: Name
    amount: _Total
    success_time: AwareDatetime
    payer: _Payer | None = None


class _Refunded(ProviderReply):
    refund: Amount
    """With coupons the customer gets less, but this is the figure that was approved."""
    currency: Currency = "CNY"


class _Refund(ProviderReply):
    refund_id: Name
    out_refund_no: Name
    transaction_id: Name
    out_trade_no: Name
    status: Name
    user_received_account: str
    amount: _Refunded


class _NotListed(PaymentUnknown):
    """The order query does not have it, which is also its answer for a sub-order of a combined payment."""


class WeChatPay(Provider):
    gap = timedelta(seconds=65)
    """It wants a minute, and a request takes a moment to arrive."""
    zone = BEIJING

    def __init__(self, settings: WeChatSettings) -> None:
        self._gateway, self._settings = Gateway(settings), settings
        self._bills = Bills(self._gateway)
        # WeChat Pay has no test mode, so only a stand-in on this machine is not live.
        self.live = not is_loopback(urlsplit(settings.api_base or "").hostname or "")
        self.name = "wechat" if self.live else "wechat-test"

    def reference(self, refund: Refund) -> str:
        """The `out_refund_no`."""
        return refund.number

    def record_of(self, payment_id: str, known: Payment | None) -> ProviderRecord:
        try:
            order = _paid(self._order(payment_id))
        except _NotListed:
            if known:
                return ProviderRecord(payouts=self._billed_refunds(_transaction_id(known), known), is_complete=False)
            if not (payment := self._billed_payment(payment_id)):
                raise PaymentUnknown(f"{_NO_ORDER}. If it is part of a combined payment, import its bill") from None
            if payment.hold:
                raise ProviderDeclined(f"The payment cannot be refunded: {payment.hold}") from None
            # No state says whether it has refunds, so the bills are taken at their word, as when they are imported.
            payouts = self._billed_refunds(payment.payment_id, payment)
            return ProviderRecord(payment=payment, payouts=payouts, is_complete=not payouts)
        payment = Payment(
            payment_id=order.transaction_id,
            other_id=order.out_trade_no,
            customer_id=(order.payer.openid or None) if order.payer else None,
            amount=order.amount.total,
            currency=order.amount.currency,
            paid_at=order.success_time.astimezone(UTC),
        )
        if order.trade_state == "REFUND":
            return ProviderRecord(
                payment=payment, payouts=self._billed_refunds(payment.payment_id, payment), is_complete=False
            )
        _require_recent(payment)
        return ProviderRecord(payment=payment)

    def send(self, refund: Refund, payment: Payment) -> Payout:
        try:
            order = _paid(self._order(refund.payment_id))
            transaction_id, total, is_listed = order.transaction_id, order.amount.total, True
        except _NotListed:
            transaction_id, total, is_listed = _transaction_id(payment), payment.amount, False
        # No reason is sent, because the customer would see it.
        body = {
            "transaction_id": transaction_id,
            "out_refund_no": self.reference(refund),
            "amount": {"refund": refund.amount, "total": total, "currency": refund.currency},
        } | ({"notify_url": self._settings.notify_url} if self._settings.notify_url else {})
        try:
            return _payout(self._gateway.call(_REFUNDS, body), self.reference(refund), transaction_id)
        except Refusal as refusal:
            if refusal.reason in _FINAL:
                raise ProviderDeclined(str(refusal)) from None
            if refusal.reason in ("RESOURCE_NOT_EXISTS", "ORDER_NOT_EXIST") and not is_listed:
                raise ProviderDeclined(_NO_ORDER) from None
            raise

    def look_up(self, refund: Refund) -> Payout | None:
        try:
            return self._refund(self.reference(refund), refund.payment_id)
        except Refusal as refusal:
            if refusal.reason != "RESOURCE_NOT_EXISTS":
                raise
        # That answer is unsigned, and another merchant's id gets it too. A signed reply on the payment vouches for it.
        try:
            self._order(refund.payment_id)
        except _NotListed:
            # For a sub-order only its bill can, while that is kept. Sending again under the number is safe regardless.
            can_vouch = refund.sent_at and _day_of(refund.payment_id)
            if not _is_transaction(refund.payment_id) or (can_vouch and not self._billed_payment(refund.payment_id)):
                raise
        return None

    def period(self, days: Days) -> Days:
        """The days in Beijing that these touch, as far as they have a bill."""
        days, (oldest, newest) = days.widened_to(BEIJING), kept_days()
        if (last := min(days.last or newest, newest)) < oldest or (days.first or oldest) < oldest:
            raise BadInput(f"WeChat Pay keeps bills for three months, so the period cannot start before {oldest}")
        if days.first and days.first > newest:
            raise BadInput(f"WeChat Pay has no bill for these days yet. Its latest is for {newest} ({BEIJING})")
        return Days(days.first or max(last - timedelta(days=DEFAULT_DAYS - 1), oldest), last, BEIJING)

    def payouts(self, days: Days = ALL_DAYS) -> Iterator[Payout]:
        days = self.period(days)
        assert days.first and days.last
        for day in each_day(days.first, days.last):
            for row in patiently(partial(self._bills.refunds_on, day)):
                yield patiently(partial(self._present, row))

    def notified(self, headers: Mapping[str, str], body: bytes) -> list[str]:
        about = self._gateway.notification(headers, body)
        with well_formed(NAME):
            return [name for key in ("transaction_id", "out_trade_no") if isinstance(name := about.get(key), str)]

    def _refund(self, number: str, payment_id: str) -> Payout:
        return _payout(self._gateway.call(f"{_REFUNDS}/{quote(number, safe='')}"), number, payment_id)

    def _present(self, row: Payout) -> Payout:
        """A bill keeps the state that a refund had on its day, and does not say whose account got the money."""
        number = row.request_id or ""
        if row.status == "succeeded" and not _own(number):
            return replace(row, request_id=None)
        return replace(self._refund(number, row.payment_ids[0]), made_at=row.made_at)

    def _billed_refunds(self, transaction_id: str, payment: Payment) -> list[Payout]:
        _require_recent(payment)
        payouts = [self._present(row) for row in self._bills.refunds_of(transaction_id, payment.paid_at)]
        if sum(payout.status != "failed" for payout in payouts) >= MOST_REFUNDS:
            raise ProviderDeclined(f"WeChat Pay refunds a payment {MOST_REFUNDS} times at most, and this one has been")
        return payouts

    def _billed_payment(self, payment_id: str) -> Payment | None:
        if not (day := _day_of(payment_id)):
            return None
        if day > kept_days()[1]:
            why = "WeChat Pay does not list the order. If it is part of a combined payment, it will be in the bill of"
            raise ProviderUnavailable(f"{why} {day}, which is ready at 10:00 on the next day ({BEIJING})")
        return self._bills.payment(payment_id, day)

    def _order(self, payment_id: str) -> _State:
        """A payment's id is WeChat Pay's own, or else the merchant's order number."""
        kinds, reasons = ("id", "out-trade-no") if _is_transaction(payment_id) else ("out-trade-no", "id"), set()
        # An empty name, or one of dots, would make the path that of something else.
        for kind in kinds if payment_id.strip(".") else ():
            path = f"/v3/pay/transactions/{kind}/{quote(payment_id, safe='')}?mchid={self._settings.merchant_id}"
            try:
                reply = self._gateway.call(path)
            except Refusal as refusal:
                if refusal.reason not in ("RESOURCE_NOT_EXISTS", "ORDER_NOT_EXIST", "PARAM_ERROR"):
                    raise
                reasons.add(refusal.reason)
                continue
            with well_formed(NAME):
                order = _State.model_validate_json(reply)
                expect(payment_id in (order.transaction_id, order.out_trade_no))
                return _Paid.model_validate_json(reply) if order.trade_state in _PAID else order
        raise (_NotListed if "ORDER_NOT_EXIST" in reasons else PaymentUnknown)(_NO_ORDER)


def _paid(order: _State) -> _Paid:
    if not isinstance(order, _Paid):
        raise ProviderDeclined(f"At WeChat Pay the order is not paid. Its state is {order.trade_state}")
    return order


def _require_recent(payment: Payment) -> None:
    if payment.paid_at and now() - payment.paid_at > timedelta(days=REFUNDABLE_DAYS):
        day = payment.paid_at.astimezone(BEIJING).date()
        raise ProviderDeclined(f"WeChat Pay refunds a payment for one year, and this one was made on {day}")


def _is_transaction(payment_id: str) -> bool:
    return payment_id.isdecimal() and len(payment_id) >= 28


def _transaction_id(payment: Payment) -> str:
    """All that a sub-order can be refunded by."""
    for name in filter(_is_transaction, payment.ids):
        return name
    raise PaymentUnknown(f"{_NO_ORDER}. If it is part of a combined payment, import its bill") from None


def _day_of(payment_id: str) -> date | None:
    """The day that a transaction id spells after its tenth digit, unless it is to come or its bill is gone."""
    try:
        day = date.fromisoformat(payment_id[10:18])
    except ValueError:
        return None
    return day if _is_transaction(payment_id) and kept_days()[0] <= day <= now().astimezone(BEIJING).date() else None


def _own(number: str) -> str | None:
    return number if number.startswith(NUMBER_PREFIX) else None


def _payout(reply: str | bytes, number: str, payment_id: str) -> Payout:
    with well_formed(NAME):
        refund = _Refund.model_validate_json(reply)
        ids = (refund.transaction_id, refund.out_trade_no)
        expect(refund.out_refund_no == number and payment_id in ids)
    is_redirected = refund.status != "CLOSED" and any(a in refund.user_received_account for a in _MERCHANTS_ACCOUNTS)
    state = "REDIRECTED" if is_redirected else refund.status
    return Payout(
        provider_id=refund.refund_id,
        request_id=_own(number),
        payment_ids=ids,
        amount=refund.amount.refund,
        currency=refund.amount.currency,
        status=_STATUSES.get(state, "pending"),
        detail=_DETAILS.get(state, ""),
        needs_action=state in ("ABNORMAL", "REDIRECTED"),
    )
