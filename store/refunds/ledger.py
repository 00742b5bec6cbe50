"""The ledger of payments and refunds. Every change is one transaction, and making it again changes nothing."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from pausedesk.errors import BadInput, NotFound, Refused
from pausedesk.models.data import now
from pausedesk.models.money import show
from pausedesk.models.refunds import Balance, History, Payment, Refund, RefundRequest
from pausedesk.models.refunds.account import conflict
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.database import Database, record
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import launches
from pausedesk.store.refunds.payments import Payments
from pausedesk.store.refunds.tables import payments, refunds

RECENT = timedelta(days=30)
_TOO_MUCH = "More than is left"

# A refund counts against its payment from its arrival until it is rejected or its payment fails.
_COUNTS = sa.and_(
    sa.or_(refunds.c.decision == "reserved", refunds.c.decision == "approved"),
    refunds.c.payment_status.is_distinct_from("failed"),
)
_REFUND = Statement(refunds.select().where(refunds.c.request_id == sa.bindparam("request")))
_OF_THREAD = Statement(refunds.select().where(refunds.c.thread_id == sa.bindparam("thread")).order_by(refunds.c.seq))
_ADD = Statement(refunds.insert().returning(refunds))
_FORGET = Statement(
    refunds.delete().where(refunds.c.request_id == sa.bindparam("request"), refunds.c.decision == "refused")
)
_CHANGE = Statement(refunds.update().where(refunds.c.request_id == sa.bindparam("request")).returning(refunds))
_OTHERS = Statement(
    sa.select(refunds.c.amount + refunds.c.surplus, refunds.c.payment_status).where(
        refunds.c.payment_id == sa.bindparam("payment"), refunds.c.request_id != sa.bindparam("request"), _COUNTS
    )
)
_SPENDING = Statement(
    sa.select(sa.func.count(), sa.func.coalesce(sa.func.sum(payments.c.amount), 0)).where(
        sa.or_(payments.c.customer_id == sa.bindparam("customer"), payments.c.payment_id == sa.bindparam("payment")),
        payments.c.currency == sa.bindparam("currency"),
        sa.or_(
            payments.c.paid_at.is_(None),
            payments.c.paid_at <= sa.bindparam("at"),
            payments.c.payment_id == sa.bindparam("payment"),
        ),
    )
)
_EARLIER = Statement(
    sa.select(refunds)
    .join(payments, payments.c.payment_id == refunds.c.payment_id)
    .where(
        sa.or_(payments.c.customer_id == sa.bindparam("customer"), payments.c.payment_id == sa.bindparam("payment")),
        refunds.c.currency == sa.bindparam("currency"),
        refunds.c.seq < sa.bindparam("seq"),
        refunds.c.decision != "refused",
    )
    .order_by(refunds.c.seq)
)
_OWNER_AND_TEAM = Statement(
    sa.select(launches.c.owner, launches.c.team).where(
        launches.c.store == sa.bindparam("store"), launches.c.thread_id == sa.bindparam("thread")
    )
)


class Ledger:
    def __init__(self, database: Database, audit: AuditTrail, store: str) -> None:
        self._database = database
        self._audit = audit
        self._store = store
        self.payments = Payments(database, audit)

    def transaction(self) -> AbstractContextManager[object]:
        return self._database.write()

    def add_payments(self, new: Iterable[Payment]) -> list[bool | BadInput]:
        return self.payments.add(new)

    def payment(self, payment_id: str) -> Payment | None:
        return self.payments.get(payment_id)

    def refund(self, request_id: str) -> Refund | None:
        return next((record(Refund, row) for row in self._database.rows(_REFUND, request=request_id)), None)

    def of_thread(self, thread_id: str) -> list[Refund]:
        return [record(Refund, row) for row in self._database.rows(_OF_THREAD, thread=thread_id)]

    def kin(self, refund: Refund) -> list[Refund]:
        """The other requests for the same refund: those that it was made in the place of, or that were made in its."""
        if not (refund.first_id or refund.followed_by):
            return []
        first = refund.first_id or refund.request_id
        others = (each for each in self.payments.refunds(refund.payment_id) if each.seq != refund.seq)
        return [each for each in others if first in (each.request_id, each.first_id)]

    def known(self, request: RefundRequest, *, again: bool = False) -> Refund | None:
        """The refund that this request already made. Raises if its id is taken by different content.

        With `again`, a refused request that this one corrects or revives does not count.
        """
        if (refund := self.refund(request.request_id)) is None:
            return None
        balance = self.balance_of(request.payment_id, request.request_id)
        return None if again and replaces(request, refund, balance) else same_request(request, refund, balance)

    def reserve(self, request: RefundRequest, *, thread_id: str, requested_by: str, again: bool = False) -> Refund:
        """Reserve the amount, or record why the request is refused.

        A refusal that it replaces stays in the audit trail.
        """
        if refund := self.known(request, again=again):
            return refund
        with self._database.write():
            if refund := self.known(request, again=again):
                return refund
            if again:
                self._database.change(_FORGET, request=request.request_id)
            balance = self.balance_of(request.payment_id, request.request_id)
            why_not = refusal(request, balance)
            values = {
                **asdict(_as_stored(request, balance)),
                "requested_at": request.requested_at or now(),
                "requested": request.amount,
                "thread_id": thread_id,
                "requested_by": requested_by,
                "cumulative": request.amount + (balance.refunded + balance.reserved if balance else 0),
                "decision": "refused" if why_not else "reserved",
                "decided_by": [],
                "detail": why_not or "",
            }
            return self._audited(record(Refund, self._database.change(_ADD, **values)[0]))

    def balance(self, refund: Refund) -> Balance | None:
        return self.balance_of(refund.payment_id, refund.request_id)

    def history(self, refund: Refund) -> History:
        payment = self.payment(refund.payment_id)
        keys = {
            "customer": payment.customer_id if payment else None,
            "payment": refund.payment_id,
            "currency": refund.currency,
        }
        [(count, spent)] = self._database.rows(_SPENDING, **keys, at=refund.requested_at)
        earlier = [record(Refund, row) for row in self._database.rows(_EARLIER, **keys, seq=refund.seq)]
        standing = [row for row in earlier if row.decision != "rejected" and row.payment_status != "failed"]
        return History(
            payments=count,
            spent=int(spent),
            refunds=len(standing),
            refunded=sum(row.amount for row in standing),
            recent_refunds=sum(abs(refund.requested_at - row.requested_at) <= RECENT for row in standing),
            look_alikes=[
                row.request_id
                if self._launcher(row)[1] in (None, self._launcher(refund)[1])
                else "another team's request"
                for row in earlier
                if (row.payment_id, row.requested) == (refund.payment_id, refund.requested)
            ],
        )

    def decide(self, request_id: str, *, amount: int | None, by: list[str], reason: str) -> Refund:
        """Approve the amount, or reject the refund if it is None. A refund that is already decided stays as it is."""
        with self._database.write():
            refund = self.existing(request_id)
            if refund.decision != "reserved":
                return refund
            decided: dict[str, Any] = {"decided_by": by, "detail": reason, "trouble": None, "problem": ""}
            if amount is None:
                return self.change(request_id, decision="rejected", **decided)
            if not 0 < amount <= refund.requested:
                raise Refused(f"An approval cannot exceed the {show(refund.requested, refund.currency)} requested")
            return self.change(request_id, decision="approved", amount=amount, **decided)

    def existing(self, request_id: str) -> Refund:
        if (refund := self.refund(request_id)) is None:
            raise NotFound(f"The ledger has no refund request {request_id}")
        return refund

    def balance_of(self, payment_id: str, request_id: str) -> Balance | None:
        if (payment := self.payment(payment_id)) is None:
            return None
        others = self._database.rows(_OTHERS, payment=payment.payment_id, request=request_id)
        return Balance(
            payment=payment,
            refunded=payment.refunded_elsewhere + sum(amount for amount, status in others if status),
            reserved=sum(amount for amount, status in others if not status),
        )

    def change(self, request_id: str, step: str | None = None, actor: str = "ledger", **values: Any) -> Refund:
        """Change a refund, with an audit entry that is named after the step, or else after its new state."""
        with self._database.write():
            return self._audited(self.note(request_id, **values), step, actor)

    def note(self, request_id: str, **values: Any) -> Refund:
        """The same with no audit entry, for what is only bookkeeping, such as the time of the next try."""
        [changed] = self._database.change(_CHANGE, request=request_id, **values)
        return record(Refund, changed)

    def _launcher(self, refund: Refund) -> tuple[str, str | None]:
        """The owner and the team of its thread."""
        launched = self._database.rows(_OWNER_AND_TEAM, store=self._store, thread=refund.thread_id)
        return (launched[0].owner, launched[0].team) if launched else (refund.requested_by, None)

    def _audited(self, refund: Refund, step: str | None = None, actor: str = "ledger") -> Refund:
        owner, team = self._launcher(refund)
        keys = ("request_id", "payment_id", "amount", "currency", "decided_by", "provider", "provider_id", "detail")
        step = step or refund.status
        detail = {key: getattr(refund, key) for key in keys} | ({"problem": refund.problem} if refund.problem else {})
        self._audit.append(actor, f"refund {step}", detail, thread_id=refund.thread_id, owner=owner, team=team)
        return refund


def refusal(request: RefundRequest, balance: Balance | None) -> str | None:
    if balance is None:
        return f"Unknown payment {request.payment_id}" if request.payment_id else "Unknown payment: none was named"
    if balance.payment.currency != request.currency:
        return f"The payment is in {balance.payment.currency}, not {request.currency}"
    if balance.payment.hold:
        return f"{_TOO_MUCH}, while the payment is held: {balance.payment.hold}"
    if request.amount > balance.left:
        return f"{_TOO_MUCH}: {show(max(balance.left, 0), request.currency)} of the payment remains"
    return None


def replaces(request: RefundRequest, earlier: Refund, balance: Balance | None) -> bool:
    """Whether the request takes the place of a refused one with its id: it differs, or its payment has now arrived.

    One that asked for too much is not revived by being repeated, since importing a file again must pay nothing new.
    """
    if earlier.decision != "refused":
        return False
    return bool(_differences(request, earlier, balance)) or not (
        earlier.detail.startswith(_TOO_MUCH) or refusal(request, balance) == earlier.detail
    )


def same_request(request: RefundRequest, refund: Refund, balance: Balance | None) -> Refund:
    """Raises unless the request is the one that made this refund."""
    if differences := _differences(request, refund, balance):
        raise conflict(f"request {request.request_id}", differences)
    return refund


def _as_stored(request: RefundRequest, balance: Balance | None) -> RefundRequest:
    """A request may use either of its payment's ids. The ledger keeps all of a payment's refunds under the first."""
    return replace(request, payment_id=balance.payment.payment_id) if balance else request


def _differences(request: RefundRequest, refund: Refund, balance: Balance | None) -> list[str]:
    stored, given = {**vars(refund), "amount": refund.requested}, vars(_as_stored(request, balance))
    return [key for key, value in given.items() if value is not None and stored[key] != value]
