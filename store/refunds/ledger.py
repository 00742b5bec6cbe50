"""The ledger of payments and refunds. Every change is one transaction, and making it again changes nothing."""

from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from pausedesk.errors import NotFound, Refused
from pausedesk.models.data import now
from pausedesk.models.money import show
from pausedesk.models.refunds import UNRECORDED, Balance, CustomerHistory, Payment, Refund, RefundRequest, arrival
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.database import Database, record
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import launches
from pausedesk.store.refunds.history import history_of
from pausedesk.store.refunds.payments import Payments
from pausedesk.store.refunds.refund_list import COUNTS
from pausedesk.store.refunds.tables import refunds

_ANSWERED: dict[str, Any] = {"trouble": None, "problem": "", "check_at": None, "provider": None}
_REFUND = Statement(refunds.select().where(refunds.c.request_id == sa.bindparam("request")))
_OF_THREAD = Statement(refunds.select().where(refunds.c.thread_id == sa.bindparam("thread")).order_by(refunds.c.seq))
_ADD = Statement(refunds.insert().returning(refunds))
_FORGET = Statement(
    refunds.delete().where(refunds.c.request_id == sa.bindparam("request"), refunds.c.decision == "refused")
)
_CHANGE = Statement(refunds.update().where(refunds.c.request_id == sa.bindparam("request")).returning(refunds))
_OTHERS = Statement(
    sa.select(refunds.c.amount + refunds.c.surplus, refunds.c.payment_status).where(
        refunds.c.payment_id == sa.bindparam("payment"), refunds.c.request_id != sa.bindparam("request"), COUNTS
    )
)
_OWNER_AND_TEAM = Statement(
    sa.select(launches.c.owner, launches.c.team).where(
        launches.c.store == sa.bindparam("store"), launches.c.thread_id == sa.bindparam("thread")
    )
)


class Ledger:
    """With `looks_up`, a request waits for the provider's word where that could spare it a refusal."""

    def __init__(self, database: Database, audit: AuditTrail, store: str, *, looks_up: bool = False) -> None:
        self._looks_up = looks_up
        self._database = database
        self._audit = audit
        self._store = store
        self.payments = Payments(database, audit)

    def transaction(self) -> AbstractContextManager[object]:
        return self._database.write()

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
        if again and self.replaces(request, refund, balance):
            return None
        return arrival.same_request(request, refund, balance)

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
            values = {
                **asdict(request),
                "requested_at": request.requested_at or now(),
                "requested": request.amount,
                "thread_id": thread_id,
                "requested_by": requested_by,
                "decided_by": [],
                **arrival.ruling(request, balance, self.refusal(request, balance)),
            }
            values |= {"decision": "waiting"} if self._waits(request, balance) else {}
            return self._audited(record(Refund, self._database.change(_ADD, **values)[0]))

    def refusal(self, request: RefundRequest, balance: Balance | None) -> str | None:
        """Why the request would be refused as it arrives."""
        return None if self._waits(request, balance) else arrival.refusal(request, balance)

    def replaces(self, request: RefundRequest, earlier: Refund, balance: Balance | None) -> bool:
        """Whether it takes the place of a refused request with its id: it differs, or its payment may be there now.

        One that asked for too much is not revived by being repeated, since importing a file again must pay nothing new.
        """
        if earlier.decision != "refused" or earlier.is_erased:
            return False
        return bool(arrival.differences(request, earlier, balance)) or not (
            earlier.detail.startswith(arrival.NOT_REVIVED) or self.refusal(request, balance) == earlier.detail
        )

    def review(self, request_id: str, why_not: str = "") -> Refund:
        """The provider has answered, so reserve or refuse an undecided request by what the ledger now knows."""
        with self._database.write():
            if not (refund := self.existing(request_id)).is_undecided:
                return refund
            balance = self.balance(refund)
            if why_not or balance is None:
                detail = why_not or arrival.refusal(refund, None)
                return self.change(request_id, decision="refused", detail=detail, **_ANSWERED)
            if refund.decision == "waiting" or refund.amount > balance.left:
                self._serve_in_order(refund, balance.payment)
                refund = self.existing(request_id)
            if refund.decision == "reserved" and (total := self.cumulative(refund)) > refund.cumulative:
                refund = self.note(request_id, cumulative=total)
            return self.confirmed(refund)

    def confirmed(self, refund: Refund) -> Refund:
        """End its wait for the provider's answer."""
        return self.change(refund.request_id, "confirmed", **_ANSWERED) if refund.next_try else refund

    def cumulative(self, refund: Refund) -> int:
        """The sum that would decide its tier now. A later request has counted this one towards its own."""
        payment = self.payment(refund.payment_id)
        others = (each for each in self.payments.refunds(refund.payment_id) if each.counts and each.seq != refund.seq)
        own = sum(r.amount + r.surplus for r in others if r.seq < refund.seq or r.decided_by == [UNRECORDED])
        return refund.requested + own + (payment.refunded_elsewhere if payment else 0)

    def balance(self, refund: Refund) -> Balance | None:
        return self.balance_of(refund.payment_id, refund.request_id)

    def history(self, refund: Refund) -> CustomerHistory:
        return history_of(self._database, refund, self.payments, lambda row: self._launcher(row)[1])

    def decide(self, request_id: str, *, amount: int | None, by: list[str], reason: str) -> Refund:
        """Approve the amount, or reject the refund if it is None. A refund that is already decided stays as it is."""
        with self._database.write():
            refund = self.existing(request_id)
            if not refund.is_undecided:
                return refund
            decided: dict[str, Any] = {"decided_by": by, "detail": reason, **_ANSWERED}
            if amount is None:
                return self.change(request_id, decision="rejected", **decided)
            if not 0 < amount <= refund.requested:
                raise Refused(f"An approval cannot exceed the {show(refund.requested, refund.currency)} requested")
            return self.change(request_id, decision="approved", amount=amount, tries=0, **decided)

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

    def _waits(self, request: RefundRequest, balance: Balance | None) -> bool:
        """A hold can have ended at the provider, and a refund that was made there can have failed."""
        if not (self._looks_up and request.payment_id):
            return False
        if balance is None or balance.payment.hold:
            return True
        return balance.left < request.amount <= balance.left + balance.payment.refunded_elsewhere

    def _serve_in_order(self, refund: Refund, payment: Payment) -> None:
        """Rule anew on it, on the payment's later requests and on those that wait, in their order of arrival."""
        every = (each for name in payment.ids for each in self.payments.refunds(name))
        queue = [r for r in every if r.decision == "waiting" or (r.decision == "reserved" and r.seq >= refund.seq)]
        for each in queue:
            self.note(each.request_id, decision="waiting")
        for each in sorted(queue, key=lambda each: each.seq):
            balance = self.balance(each)
            values = arrival.ruling(each, balance, why_not := arrival.refusal(each, balance))
            values |= _ANSWERED if why_not else {}
            if values["decision"] == each.decision:
                self.note(each.request_id, decision=each.decision)
            else:
                self.change(each.request_id, **values)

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
