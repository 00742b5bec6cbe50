"""When each refund is next looked up at its provider, or tried again."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import sqlalchemy as sa

from pausedesk.models.data import now, storable
from pausedesk.models.refunds import PaymentStatus, Refund
from pausedesk.models.refunds.interfaces import modes_of
from pausedesk.store.desk.database import Database, record
from pausedesk.store.desk.tables import decisions, pauses
from pausedesk.store.refunds.refund_list import STATUS
from pausedesk.store.refunds.tables import refunds

SOONEST = timedelta(seconds=10)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
# How long a success is watched for a late failure, and a refund that the provider lacked for a late appearance.
WATCHED = {"succeeded": timedelta(days=35), "failed": timedelta(days=3)}


def next_check(
    status: PaymentStatus | None, sent_at: datetime | None, at: datetime, gap: timedelta = timedelta(0)
) -> datetime | None:
    """When to look the refund up next. Older refunds are checked less often, because providers limit requests."""
    if sent_at is None:
        return None
    age = at - sent_at
    if status in WATCHED:
        return at + min(max(age, 6 * SOONEST, gap), DAY) if age < WATCHED[status] else None
    return at + min(max(age / 10, SOONEST, gap), HOUR)


def take_due(database: Database, provider: str, gap: timedelta) -> Refund | None:
    """A refund whose turn has come, open ones first. Its next turn is booked now, so no other process takes it."""
    # One that has never been sent waits for the provider that it was tried with, in either mode.
    unsent = sa.and_(
        refunds.c.sent_at.is_(None), sa.func.coalesce(refunds.c.provider, provider).in_(modes_of(provider))
    )
    ours = sa.or_(refunds.c.provider == provider, unsent)
    due = refunds.select().where(refunds.c.check_at <= now(), ours)
    first = due.order_by(sa.func.coalesce(refunds.c.payment_status, "").in_(WATCHED), refunds.c.check_at).limit(1)
    # Looking first avoids taking the writers' lock when nothing is due.
    if not database.rows(due.limit(1)):
        return None
    with database.write() as connection:
        if (row := connection.execute(first).first()) is None:
            return None
        refund = record(Refund, row)
        later = now() + 30 * SOONEST if refund.next_try else next_check(row.payment_status, row.sent_at, now(), gap)
        connection.execute(refunds.update().where(refunds.c.seq == row.seq).values(check_at=later))
    return refund


def check_now(database: Database, payment_ids: Sequence[str]) -> None:
    """Bring forward the look-up of these payments' refunds that were sent."""
    theirs = refunds.c.payment_id.in_([storable(payment_id) for payment_id in payment_ids])
    database.change(refunds.update().where(theirs, refunds.c.sent_at.is_not(None)).values(check_at=now()))


def retry_set_up_faults(database: Database) -> None:
    """Settings are read at the start, so a start is when a set-up fault may have been mended."""
    waiting = refunds.c.trouble == "set_up"
    if database.rows(refunds.select().where(waiting).limit(1)):
        database.change(refunds.update().where(waiting).values(check_at=now()))


def failures_that_are_over(database: Database, store: str, view: int, graph: str, actor: str) -> list[str]:
    """The ids of the failed pauses whose refund no longer waits for the provider.

    `actor` retries a thread once, and once more for each try that had no answer, so that a crash does not loop.
    """
    retries = sa.select(sa.func.count()).where(
        decisions.c.store == store,
        decisions.c.thread_id == refunds.c.thread_id,
        sa.cast(decisions.c.decided_by, sa.Text) == f'["{actor}"]',
    )
    answered = (STATUS == "reserved") & refunds.c.trouble.is_(None) & (refunds.c.tries > 0)
    over = sa.exists().where(
        refunds.c.thread_id == pauses.c.thread_id,
        STATUS.not_in(("waiting", "reserved", "approved", "unknown")) | answered,
        retries.correlate(refunds).scalar_subquery() <= refunds.c.tries,
    )
    failed = (pauses.c.view == view, pauses.c.lane == "trouble", pauses.c.status == "failed", pauses.c.graph == graph)
    return [row.id for row in database.rows(sa.select(pauses.c.id).where(*failed, pauses.c.kind == "error", over))]
