"""WeChat Pay's daily bills. They are its only list of an order's refunds, and of a combined payment's sub-orders."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from typing import TypeVar

from pausedesk.errors import BadInput
from pausedesk.models.data import now
from pausedesk.models.refunds import Payment, Payout
from pausedesk.models.refunds.interfaces import ProviderUnavailable
from pausedesk.refunds.files.bill import BEIJING, payments_in_download, refunds_in_bill
from pausedesk.refunds.wechat_gateway import Gateway, Refusal
from pausedesk.store.refunds.bill_rows import BillRows

KEPT_DAYS = 90
# A day's bill is ready at 10:00 on the next.
BILL_DELAY = timedelta(days=1, hours=10)
T = TypeVar("T")


def kept_days() -> tuple[date, date]:
    """The oldest and the newest day that has a bill."""
    today = now().astimezone(BEIJING)
    return today.date() - timedelta(days=KEPT_DAYS), (today - BILL_DELAY).date()


def each_day(first: date, last: date) -> Iterator[date]:
    return (first + timedelta(days=n) for n in range((last - first).days + 1))


class Bills:
    """A bill never changes, so a question about one order downloads only those that have not been read."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._downloading = gateway, threading.Lock()
        self._refunds, self._payments = BillRows[Payout](), BillRows[Payment]()

    def refunds_on(self, day: date) -> list[Payout]:
        """Downloaded afresh."""
        at = datetime.combine(day, time.min, BEIJING)
        rows = [replace(row, made_at=at) for row in self._download(day, "REFUND", refunds_in_bill)]
        self._refunds.keep(day, ((row.payment_ids[0], row) for row in rows), kept_days()[0])
        return rows

    def refunds_of(self, transaction_id: str, paid_at: datetime | None) -> list[Payout]:
        """Those in the bills that can be had."""
        oldest, newest = kept_days()
        for day in each_day(max(paid_at.astimezone(BEIJING).date(), oldest) if paid_at else oldest, newest):
            try:
                with self._downloading:
                    if not self._refunds.has(day):
                        self.refunds_on(day)
            except Refusal as refusal:
                # The newest can be late, and three months can be fewer days than KEPT_DAYS.
                if refusal.reason not in ("STATEMENT_CREATING", "INVALID_REQUEST"):
                    raise
        return self._refunds.of(transaction_id)

    def payment(self, transaction_id: str, made_on: date) -> Payment | None:
        """An order that is made just before midnight can be paid on the next day."""
        oldest, newest = kept_days()
        for day in each_day(made_on, min(made_on + timedelta(days=1), newest)):
            with self._downloading:
                if not self._payments.has(day):
                    rows = self._download(day, "SUCCESS", payments_in_download)
                    self._payments.keep(day, ((row.payment_id, row) for row in rows), oldest)
            if found := self._payments.of(transaction_id):
                return found[0]
        return None

    def _download(self, day: date, kind: str, read: Callable[[bytes, str], list[T]]) -> list[T]:
        data = self._gateway.bill(day, kind)
        try:
            return [] if data is None else read(data, f"The bill of {day}")
        except BadInput as error:
            raise ProviderUnavailable(str(error), "error") from None
