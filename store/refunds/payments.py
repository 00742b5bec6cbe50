"""The ledger's payments, and what was taken back of them outside the desk."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from datetime import datetime

import sqlalchemy as sa

from pausedesk.errors import BadInput, NotFound, Refused
from pausedesk.models.data import cut, storable
from pausedesk.models.refunds import MAX_ID_LENGTH, Payment, Refund
from pausedesk.models.refunds.account import FIRST_TOTAL, LOOKED_UP, Account, TakenBack, admit
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.database import Database, record
from pausedesk.store.desk.owners import customer_mark
from pausedesk.store.desk.statements import Statement
from pausedesk.store.refunds.tables import payments, refunds, taken_back

_ID = sa.bindparam("payment", type_=sa.Text)
_PAYMENT = Statement(payments.select().where(sa.or_(payments.c.payment_id == _ID, payments.c.other_id == _ID)))
_TAKEN_BACK = Statement(taken_back.select().where(taken_back.c.payment_id == _ID).order_by(taken_back.c.id))
_NAMED = Statement(sa.select(taken_back.c.payment_id).where(taken_back.c.id == sa.bindparam("name")))
_REFUNDS = Statement(refunds.select().where(refunds.c.payment_id == _ID).order_by(refunds.c.sent_at))


class Payments:
    """A payment is found by either of its ids."""

    def __init__(self, database: Database, audit: AuditTrail) -> None:
        self._database = database
        self._audit = audit

    def get(self, payment_id: str) -> Payment | None:
        return next((record(Payment, row) for row in self._database.rows(_PAYMENT, payment=payment_id)), None)

    def every_id(self) -> Iterator[str]:
        for row in self._database.stream(payments.select(), payments.c.payment_id):
            yield from filter(None, (row.payment_id, row.other_id))

    def has_any_but(self, prefix: str) -> bool:
        others = sa.select(payments.c.payment_id).where(~payments.c.payment_id.startswith(prefix))
        return bool(self._database.rows(others.limit(1)))

    def refunds(self, payment_id: str) -> list[Refund]:
        return [record(Refund, row) for row in self._database.rows(_REFUNDS, payment=payment_id)]

    def taken_back(self, payment_id: str) -> list[TakenBack]:
        return [record(TakenBack, row) for row in self._database.rows(_TAKEN_BACK, payment=payment_id)]

    def account(self, payment_id: str) -> Account:
        payment = self.get(payment_id)
        entries = self.taken_back(payment.payment_id if payment else payment_id)
        own = [each for each in self.refunds(payment.payment_id) if each.counts and each.sent_at] if payment else []
        return Account(payment, {entry.id: entry for entry in entries}, own)

    def taken_from(self, name: str) -> str | None:
        """The id of the payment that has a refund or a chargeback with this id."""
        return next((row.payment_id for row in self._database.rows(_NAMED, name=name)), None)

    def add(self, new: Iterable[Payment]) -> list[bool | BadInput]:
        """For each payment, whether it was new, or the error if its id is taken by different content."""
        results: list[bool | BadInput] = []
        with self._database.write():
            for payment in new:
                before = [self.account(name) for name in payment.ids]
                after, error = admit(payment, before)
                self.save(payment.payment_id, before, after, by="ledger")
                results.append(error or not any(account.given for account in before))
        return results

    def adopt(self, theirs: Payment, known: Payment | None, *, by: str) -> None:
        """Add a payment that the provider has. Of one that is `known`, the ledger learns only its other id."""
        with self._database.write():
            if not all(map(self.get, theirs.ids)):
                before = [self.account(name) for name in theirs.ids]
                origin = TakenBack(id=LOOKED_UP, payment_id=theirs.payment_id, kind="origin")
                after, _ = admit(replace(theirs, amount=(known or theirs).amount), before, [] if known else [origin])
                self.save(theirs.payment_id, before, after, by=by)
                if not known:
                    detail = {key: getattr(theirs, key) for key in ("payment_id", "amount", "currency")}
                    self._audit.append(by, "payment looked up", detail)
            # Requests that came before the payment may have named it by its other id.
            if (payment := self.get((known or theirs).payment_id)) and payment.other_id:
                early = (refunds.c.payment_id == payment.other_id, refunds.c.decision == "waiting")
                self._database.change(refunds.update().where(*early).values(payment_id=payment.payment_id))

    def change(self, payment_id: str, how: Callable[[Account], Account], *, by: str, reason: str = "") -> None:
        with self._database.write():
            self.save(payment_id, [before := self.account(payment_id)], how(before), by=by, reason=reason)

    def save(self, payment_id: str, before: list[Account], after: Account, *, by: str, reason: str = "") -> None:
        """Store the account that these have become. Call it in the transaction that read them."""
        old, new = next((account.given for account in before if account.given), None), after.payment
        key = {"payment_id": new.payment_id if new else payment_id}
        with self._database.write() as connection:
            if any(account.entries != after.entries for account in before):
                connection.execute(
                    taken_back.delete().where(taken_back.c.payment_id.in_(new.ids if new else [payment_id]))
                )
                if after.entries:
                    connection.execute(taken_back.insert(), [asdict(entry) | key for entry in after.entries.values()])
            if new and not old:
                connection.execute(payments.insert(), asdict(new))
            if not (new and old) or new == old:
                return
            connection.execute(payments.update().filter_by(**key).values(asdict(new)))
            if new.refunded_elsewhere != old.refunded_elsewhere:
                change = {"before": old.refunded_elsewhere, "amount": new.refunded_elsewhere, "currency": new.currency}
                self._audit.append(by, "refunded elsewhere", key | change)
            if bool(new.hold) != bool(old.hold):
                why = new.hold or storable(reason) or "A later file, or the provider, has cleared it up"
                self._audit.append(by, "payment held" if new.hold else "hold lifted", key | {"reason": why})

    def claim(self, refund: Refund) -> None:
        """A file may have listed the desk's own refund before the desk knew its id. It must not count twice."""
        if refund.provider_id and self.taken_from(refund.provider_id) == refund.payment_id:

            def without_it(account: Account) -> Account:
                return replace(account, entries={k: v for k, v in account.entries.items() if k != refund.provider_id})

            self.change(refund.payment_id, without_it, by="ledger")

    def partly_taken_back(self, since: datetime | None) -> Iterable[Payment]:
        """Those that have something refunded outside the desk. With `since`, only those that were paid from then on."""
        select = payments.select().where(
            payments.c.refunded_elsewhere > 0, payments.c.paid_at >= since if since else sa.true()
        )
        return (record(Payment, row) for row in self._database.stream(select, payments.c.payment_id))

    def lift(self, payment_id: str, *, by: str, reason: str) -> Payment:
        """End a payment's hold. What is known to have gone back still counts."""
        with self._database.write():
            if not (payment := self._existing(payment_id)).hold:
                raise Refused("This payment is not held")
            self.change(payment.payment_id, Account.without_holds, by=by, reason=reason)
            return self._existing(payment_id)

    def void(self, payment_id: str, *, by: str, reason: str) -> Payment:
        """Remove a payment that was imported wrongly, so that its id can be imported again."""
        with self._database.write():
            name = (payment := self._existing(payment_id)).payment_id
            if any(refund.counts or (refund.may_appear and refund.check_at) for refund in self.refunds(name)):
                raise Refused("This payment has a refund that is paid, on its way or undecided, so it cannot be voided")
            # The figure in the payment's own row is as wrong as that row, and comes back with the corrected one.
            if any(e.note or (e.amount and e.id != FIRST_TOTAL) for e in self.account(name).entries.values()):
                raise Refused(
                    "This payment has a refund, a chargeback or a hold from outside the desk, which must stay"
                )
            for table in (payments, taken_back):
                self._database.change(table.delete().where(table.c.payment_id == name))
            detail = {"payment_id": name, "amount": payment.amount, "currency": payment.currency}
            # An erasure of the customer finds the reason by this.
            mark = payment.customer_id and customer_mark(name, payment.customer_id)
            self._audit.append(by, "payment voided", detail | {"reason": storable(reason), "customer_mark": mark})
        return payment

    def _existing(self, payment_id: str) -> Payment:
        if (payment := self.get(storable(payment_id))) is None:
            raise NotFound(f"The ledger has no payment {cut(payment_id, MAX_ID_LENGTH)!r}")
        return payment
