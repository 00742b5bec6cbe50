"""WeChat Pay's daily bills. They are its only list of an order's refunds, and of a combined payment's sub-orders."""

import pickle
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from typing import Any, Literal

from pausedesk.errors import BadInput
from pausedesk.models.data import now
from pausedesk.models.refunds import Payment, Payout
from pausedesk.models.refunds.interfaces import ProviderUnavailable
from pausedesk.refunds.files.bill import BEIJING, payments_in_download, refunds_in_bill
from pausedesk.refunds.wechat_gateway import Gateway, Refusal

KEPT_DAYS = 90
# A day's bill is ready at 10:00 on the next.
BILL_DELAY = timedelta(days=1, hours=10)
Kind = Literal["REFUND", "SUCCESS"]


def kept_days() -> tuple[date, date]:
    """The oldest and the newest day that has a bill."""
    today = now().astimezone(BEIJING)
    return today.date() - timedelta(days=KEPT_DAYS), (today - BILL_DELAY).date()


def each_day(first: date, last: date) -> Iterator[date]:
    return (first + timedelta(days=n) for n in range((last - first).days + 1))


class Bills:
    """A bill never changes, so its rows are kept. They can be many, so they go to SQLite's private temporary file."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._lock = gateway, threading.RLock()
        self._days: set[tuple[Kind, date]] = set()
        self._rows = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._rows.close)
        self._rows.executescript(
            "CREATE TABLE rows (kind, day, transaction_id, row);"
            "CREATE INDEX by_order ON rows (transaction_id); CREATE INDEX by_day ON rows (day)"
        )

    def refunds_on(self, day: date) -> list[Payout]:
        """Downloaded afresh."""
        return self._download("REFUND", day)

    def refunds_of(self, transaction_id: str, paid_at: datetime | None) -> list[Payout]:
        """Those in the bills that can be had."""
        oldest, newest = kept_days()
        with self._lock:
            for day in each_day(max(paid_at.astimezone(BEIJING).date(), oldest) if paid_at else oldest, newest):
                try:
                    self._have("REFUND", day)
                except Refusal as refusal:
                    # The newest can be late, and three months can be fewer days than KEPT_DAYS.
                    if refusal.reason not in ("STATEMENT_CREATING", "INVALID_REQUEST"):
                        raise
            return self._find("REFUND", transaction_id)

    def payment(self, transaction_id: str, day: date) -> Payment | None:
        """An order that is made just before midnight can be paid on the next day."""
        with self._lock:
            for each in each_day(day, min(day + timedelta(days=1), kept_days()[1])):
                self._have("SUCCESS", each)
                if found := self._find("SUCCESS", transaction_id):
                    payment: Payment = found[0]
                    return payment
        return None

    def _have(self, kind: Kind, day: date) -> None:
        if (kind, day) not in self._days:
            self._download(kind, day)

    def _find(self, kind: Kind, transaction_id: str) -> list[Any]:
        query = "SELECT row FROM rows WHERE transaction_id = ? AND kind = ? ORDER BY day, rowid"
        return [pickle.loads(row) for (row,) in self._rows.execute(query, (transaction_id, kind))]

    def _download(self, kind: Kind, day: date) -> list[Any]:
        data, name, oldest = self._gateway.bill(day, kind), f"The bill of {day}", kept_days()[0]
        rows: list[tuple[str, Payment | Payout]] = []
        try:
            if data is not None and kind == "REFUND":
                at = datetime.combine(day, time.min, BEIJING)
                rows = [(row.payment_ids[0], replace(row, made_at=at)) for row in refunds_in_bill(data, name)]
            elif data is not None:
                rows = [(row.payment_id, row) for row in payments_in_download(data, name)]
        except BadInput as error:
            raise ProviderUnavailable(str(error), "error") from None
        with self._lock, self._rows:
            self._rows.execute("DELETE FROM rows WHERE day < ? OR day = ? AND kind = ?", (str(oldest), str(day), kind))
            self._rows.executemany(
                "INSERT INTO rows VALUES (?, ?, ?, ?)", ((kind, str(day), key, pickle.dumps(row)) for key, row in rows)
            )
            self._days = {each for each in self._days if each[1] >= oldest} | {(kind, day)}
        return [row for _, row in rows]
