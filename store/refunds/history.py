"""What the ledger knew of a refund's customer when the request arrived."""

from collections.abc import Callable
from datetime import timedelta

import sqlalchemy as sa

from pausedesk.models.data import ERASED
from pausedesk.models.refunds import UNRECORDED, CustomerHistory, Refund
from pausedesk.store.desk.database import Database, record
from pausedesk.store.desk.statements import Statement
from pausedesk.store.refunds.payments import Payments
from pausedesk.store.refunds.tables import payments, refunds

RECENT = timedelta(days=30)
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


def history_of(
    database: Database, refund: Refund, book: Payments, team_of: Callable[[Refund], str | None]
) -> CustomerHistory:
    payment, entries = book.get(refund.payment_id), book.taken_back(refund.payment_id)
    others = (each for each in book.refunds(refund.payment_id) if each.seq > refund.seq)
    is_unseen = any(each.kind in ("refund", "total") and each.amount == refund.requested for each in entries) or any(
        each.decided_by == [UNRECORDED] and each.amount == refund.requested for each in others
    )
    keys = {
        "customer": payment.customer_id if payment and payment.customer_id != ERASED else None,
        "payment": refund.payment_id,
        "currency": refund.currency,
    }
    [(count, spent)] = database.rows(_SPENDING, **keys, at=refund.requested_at)
    earlier = [record(Refund, row) for row in database.rows(_EARLIER, **keys, seq=refund.seq)]
    standing = [row for row in earlier if row.decision != "rejected" and row.payment_status != "failed"]
    return CustomerHistory(
        payments=count,
        spent=int(spent),
        refunds=len(standing),
        refunded=sum(row.amount for row in standing),
        recent_refunds=sum(abs(refund.requested_at - row.requested_at) <= RECENT for row in standing),
        look_alikes=[
            row.request_id if team_of(row) in (None, team_of(refund)) else "another team's request"
            for row in earlier
            if (row.payment_id, row.requested) == (refund.payment_id, refund.requested)
        ]
        + ["a refund that was made outside the desk"] * is_unseen,
    )
