"""Lists the ledger's refunds."""

from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa

from pausedesk.models.inbox import Page
from pausedesk.models.people import Scope
from pausedesk.models.refunds import Refund
from pausedesk.store.database import Database, record, storable, visible
from pausedesk.store.tables import launches, refunds

STATUS = sa.func.coalesce(refunds.c.payment_status, refunds.c.decision)
SEARCHED = ("request_id", "payment_id", "provider_id", "reason")


@dataclass(frozen=True, kw_only=True)
class RefundQuery:
    statuses: tuple[str, ...] = ()
    search: str = ""


@dataclass(frozen=True, kw_only=True)
class Total:
    currency: str
    status: str
    refunds: int
    amount: int


def seen_by(scope: Scope | None) -> sa.ColumnElement[bool]:
    """A refund is as visible as the thread that handles it."""
    if scope is None:
        return sa.true()
    return refunds.c.thread_id.not_in(sa.select(launches.c.thread_id).where(~visible(launches, scope)))


class RefundList:
    """The refunds that a scope sees. A search passes over the `hidden` columns."""

    def __init__(self, database: Database, scope: Scope | None, hidden: frozenset[str] = frozenset()) -> None:
        self._database = database
        self._seen = seen_by(scope)
        self._searched = [refunds.c[name] for name in SEARCHED if name not in hidden]

    def one(self, request_id: str) -> Refund | None:
        query = refunds.select().where(self._seen, refunds.c.request_id == storable(request_id))
        with self._database.read() as connection:
            row = connection.execute(query).first()
        return record(Refund, row) if row else None

    def all(self, query: RefundQuery) -> Iterator[Refund]:
        """In order of arrival, read a batch at a time."""
        batch, after = refunds.select().where(self._where(query)).order_by(refunds.c.seq).limit(1000), 0
        while True:
            with self._database.read() as connection:
                rows = connection.execute(batch.where(refunds.c.seq > after)).all()
            if not rows:
                return
            yield from (record(Refund, row) for row in rows)
            after = rows[-1].seq

    def page(self, query: RefundQuery, *, limit: int, offset: int) -> Page[Refund]:
        """Newest first."""
        where = self._where(query)
        with self._database.read() as connection:
            total = connection.execute(sa.select(sa.func.count()).select_from(refunds).where(where)).scalar_one()
            rows = connection.execute(
                refunds.select().where(where).order_by(refunds.c.seq.desc()).limit(limit).offset(offset)
            )
            return Page(items=[record(Refund, row) for row in rows], total=total)

    def totals(self) -> list[Total]:
        query = sa.select(refunds.c.currency, STATUS, sa.func.count(), sa.func.sum(refunds.c.amount)).where(self._seen)
        with self._database.read() as connection:
            rows = connection.execute(query.group_by(refunds.c.currency, STATUS).order_by(refunds.c.currency, STATUS))
            return [Total(currency=row[0], status=row[1], refunds=row[2], amount=int(row[3])) for row in rows]

    def _where(self, query: RefundQuery) -> sa.ColumnElement[bool]:
        words = (
            sa.or_(sa.false(), *(column.icontains(word, autoescape=True) for column in self._searched))
            for word in storable(query.search).split()[:20]
        )
        return sa.and_(self._seen, STATUS.in_(query.statuses) if query.statuses else sa.true(), *words)
