"""Lists the ledger's refunds."""

from collections.abc import Iterator

import sqlalchemy as sa

from pausedesk.models.people import Scope
from pausedesk.models.refunds import Refund
from pausedesk.store.database import Database, record, visible
from pausedesk.store.tables import launches, refunds

STATUS = sa.func.coalesce(refunds.c.payment_status, refunds.c.decision)


def seen_by(scope: Scope | None) -> sa.ColumnElement[bool]:
    """A refund is as visible as the thread that handles it."""
    if scope is None:
        return sa.true()
    return refunds.c.thread_id.not_in(sa.select(launches.c.thread_id).where(~visible(launches, scope)))


class RefundList:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self, scope: Scope | None, statuses: tuple[str, ...] = ()) -> Iterator[Refund]:
        """In order of arrival, read a batch at a time."""
        query = refunds.select().where(seen_by(scope), STATUS.in_(statuses) if statuses else sa.true())
        after = 0
        while True:
            with self._database.read() as connection:
                rows = connection.execute(query.where(refunds.c.seq > after).order_by(refunds.c.seq).limit(1000)).all()
            if not rows:
                return
            yield from (record(Refund, row) for row in rows)
            after = rows[-1].seq
