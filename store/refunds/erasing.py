"""The ledger's part in an erasure. Amounts, ids and states stay, so that nothing can be paid again."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from pausedesk.models.data import ERASED
from pausedesk.models.refunds import Refund
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.database import OfStore, record
from pausedesk.store.desk.erasing import blanking
from pausedesk.store.desk.owners import customer_mark
from pausedesk.store.desk.tables import audit, contents, launches
from pausedesk.store.refunds.tables import payments, refunds

_IS_WHOLE = refunds.c.requested_by != ERASED
_WITH_A_REASON = ("payment held", "hold lifted", "payment voided")


class LedgerErasing(OfStore):
    """It takes part even while the plug-in is off, since the ledger's rows are still there."""

    def of_customer(self, customer: str) -> Iterator[str]:
        theirs = sa.select(payments.c.payment_id).where(payments.c.customer_id == customer)
        select = sa.select(refunds.c.thread_id).where(refunds.c.payment_id.in_(theirs), self._is_here)
        return (row.thread_id for row in self.database.rows(select))

    def copies(self) -> Iterator[tuple[str, str]]:
        """The thread of a refund that was requested again, and that of the new request."""
        new = refunds.alias()
        select = sa.select(refunds.c.thread_id, new.c.thread_id).join(new, new.c.request_id == refunds.c.followed_by)
        return ((old, copy) for old, copy in self.database.rows(select.where(self._is_here)))

    def still_open(self, thread_ids: Sequence[str]) -> dict[str, str]:
        found = (record(Refund, row) for row in self.database.rows(refunds.select().where(self._of(thread_ids))))
        return {
            each.thread_id: f"its refund {each.request_id} is {'in trouble' if each.trouble else each.status}"
            for each in found
            if each.trouble or each.is_undecided or each.is_owed or each.status == "pending"
        }

    def erase(self, actor: str, by: str, thread_ids: Sequence[str], *, dry_run: bool) -> Counter[str]:
        """A payment loses its customer with the last of its refunds."""
        going = self.database.rows(sa.select(refunds.c.payment_id).where(self._of(thread_ids), _IS_WHOLE))
        if not going:
            return Counter()
        stays = sa.exists().where(
            refunds.c.payment_id == payments.c.payment_id, _IS_WHOLE, refunds.c.thread_id.not_in(thread_ids)
        )
        counts = self._erase_payments(actor, by, payments.c.payment_id.in_({row[0] for row in going}) & ~stays, dry_run)
        if not dry_run:
            self.database.change(blanking(refunds, self._of(thread_ids), requested_by=ERASED))
        return counts + Counter(refunds=len(going))

    def erase_customer(self, actor: str, customer: str, *, dry_run: bool) -> Counter[str]:
        """From the payments that have no refund which still has its text."""
        stays = sa.exists().where(refunds.c.payment_id == payments.c.payment_id, _IS_WHOLE)
        return self._erase_payments(actor, "customer", (payments.c.customer_id == customer) & ~stays, dry_run, customer)

    def _erase_payments(
        self, actor: str, by: str, where: sa.ColumnElement[bool], dry_run: bool, customer: str = ""
    ) -> Counter[str]:
        where &= payments.c.customer_id != ERASED
        found = {row[0] for row in self.database.rows(sa.select(payments.c.payment_id).where(where))}
        said = sa.select(audit.c.seq, contents.c.detail).join(contents, contents.c.seq == audit.c.seq)
        said = said.where(audit.c.thread_id.is_(None), audit.c.action.in_(_WITH_A_REASON))
        details = {seq: {"payment_id": ""} | json.loads(detail) for seq, detail in self.database.rows(said)}
        voided = {
            each["payment_id"]
            for each in details.values()
            if each.get("customer_mark") == customer_mark(each["payment_id"], customer)
        }
        numbers = [seq for seq, each in details.items() if each["payment_id"] in found or each["payment_id"] in voided]
        if (found or numbers) and not dry_run:
            self.database.change(blanking(payments, where))
            AuditTrail(self.database, self.store).erase(actor, by, audit.c.seq.in_(numbers), {})
        return Counter(payments=len(found), audit_entries=len(numbers))

    def _of(self, thread_ids: Sequence[str]) -> sa.ColumnElement[bool]:
        return refunds.c.thread_id.in_(thread_ids) & self._is_here

    @property
    def _is_here(self) -> sa.Exists:
        """Another source can have a thread of the same id."""
        return sa.exists().where(launches.c.store == self.store, launches.c.thread_id == refunds.c.thread_id)
