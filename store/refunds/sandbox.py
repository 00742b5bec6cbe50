"""The built-in TEST provider. It moves no money, and keeps its payouts in a table of its own."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import sqlalchemy as sa

from pausedesk.errors import NotAllowed
from pausedesk.models.days import ALL_DAYS, Days
from pausedesk.models.refunds import Payment, Payout, Refund
from pausedesk.models.refunds.interfaces import Provider, ProviderDeclined, ProviderRecord, ProviderUnavailable
from pausedesk.store.desk.database import Database, on_days
from pausedesk.store.refunds.tables import refunds, sandbox_faults, sandbox_payouts

Fault = Literal["timeout", "lost_reply", "decline"]

_PAYOUT = sandbox_payouts.select().where(sandbox_payouts.c.request_id == sa.bindparam("request"))
_OF_PAYMENT = sandbox_payouts.select().where(
    sandbox_payouts.c.request_id.in_(
        sa.select(refunds.c.request_id).where(refunds.c.payment_id == sa.bindparam("payment"))
    )
)
_TAKE_FAULT = (
    sandbox_faults.update()
    .where(sandbox_faults.c.request_id == sa.bindparam("request"), sandbox_faults.c.times > 0)
    .values(times=sandbox_faults.c.times - 1)
    .returning(sandbox_faults.c.fault)
)


class Sandbox(Provider):
    name = "sandbox"
    live = keeps_payments = False

    def __init__(self, database: Database) -> None:
        self._database = database

    def fail(self, request_id: str, fault: Fault, times: int = 1) -> None:
        """Make the next sends of this request time out before paying, time out after paying, or be declined."""
        with self._database.write() as connection:
            connection.execute(sandbox_faults.delete().where(sandbox_faults.c.request_id == request_id))
            connection.execute(sandbox_faults.insert(), {"request_id": request_id, "fault": fault, "times": times})

    def record_of(self, payment_id: str, known: Payment | None) -> ProviderRecord:
        return ProviderRecord(payouts=[_payout(row) for row in self._database.rows(_OF_PAYMENT, payment=payment_id)])

    def send(self, refund: Refund, payment: Payment) -> Payout:
        with self._database.write() as connection:
            fault = connection.scalar(_TAKE_FAULT, {"request": refund.request_id})
            payout = self.look_up(refund)
            if payout is None and fault in (None, "lost_reply"):
                values = {key: getattr(refund, key) for key in ("request_id", "payment_id", "amount", "currency")}
                payout = _payout(connection.execute(sandbox_payouts.insert().returning(sandbox_payouts), values).one())
        if payout is None and fault == "decline":
            raise ProviderDeclined("The sandbox declined the refund")
        if payout is None or fault is not None:
            raise ProviderUnavailable("The sandbox timed out")
        return payout

    def look_up(self, refund: Refund) -> Payout | None:
        return next(map(_payout, self._database.rows(_PAYOUT, request=refund.request_id)), None)

    def payouts(self, days: Days = ALL_DAYS) -> Iterator[Payout]:
        """It keeps no times of its own either, so a payout's day is that of the ledger."""
        on_other_days = sa.select(refunds.c.request_id).where(~on_days(refunds.c.sent_at, days))
        select = sandbox_payouts.select().where(sandbox_payouts.c.request_id.not_in(on_other_days))
        return map(_payout, self._database.rows(select.order_by(sandbox_payouts.c.id)))

    def notified(self, headers: Mapping[str, str], body: bytes) -> list[str]:
        raise NotAllowed("The sandbox sends no notifications")


def _payout(row: sa.Row[Any]) -> Payout:
    return Payout(
        provider_id=f"sbx_{row.id:08}",
        request_id=row.request_id,
        payment_ids=(row.payment_id,),
        amount=row.amount,
        currency=row.currency,
        status="succeeded",
    )
