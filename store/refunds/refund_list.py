"""Lists the ledger's refunds."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import sqlalchemy as sa

from pausedesk.models.data import storable
from pausedesk.models.inbox import Page
from pausedesk.models.people import Scope
from pausedesk.models.refunds import Refund, Trouble
from pausedesk.store.desk.database import Database, Select, on_days, record, visible
from pausedesk.store.desk.escalations import escalated
from pausedesk.store.desk.insights import Period
from pausedesk.store.desk.tables import launches
from pausedesk.store.refunds.tables import payments, refunds

STATUS = sa.func.coalesce(refunds.c.payment_status, refunds.c.decision)
SEARCHED = ("request_id", "payment_id", "provider_id", "reason", "customer_id")
_WITH_CUSTOMER = sa.select(refunds, payments.c.customer_id).outerjoin_from(
    refunds, payments, refunds.c.payment_id == payments.c.payment_id
)


@dataclass(frozen=True, kw_only=True)
class ListedRefund(Refund):
    customer_id: str | None


_refund = partial(record, ListedRefund)


def troubled_payments(store: str, troubles: Collection[Trouble]) -> Select:
    """The numbers, as text, of the refunds of this store's threads that have one of these troubles."""
    here = (launches.c.store == store, launches.c.thread_id == refunds.c.thread_id)
    team = sa.select(sa.func.max(launches.c.team)).where(*here).scalar_subquery()
    items = sa.select(sa.cast(refunds.c.seq, sa.Text).label("id"), team.label("team"))
    return items.where(refunds.c.trouble.in_(troubles), sa.exists().where(*here))


def approved_by_nobody(database: Database, store: str, scope: Scope | None, period: Period) -> Iterator[sa.Row[Any]]:
    """Each with its payment's amount and customer, its thread's `graph` and `owner`, and the time `at`."""
    own = (launches.c.store == store, launches.c.thread_id == refunds.c.thread_id)
    first = sa.select(sa.func.min(launches.c.id)).where(*own).correlate(refunds).scalar_subquery()
    at = sa.func.coalesce(refunds.c.sent_at, launches.c.created_at)
    select = (
        _WITH_CUSTOMER.add_columns(
            payments.c.amount.label("payment_amount"), launches.c.graph, launches.c.owner, at.label("at")
        )
        .join(launches, launches.c.id == first)
        .where(
            refunds.c.decision == "approved",
            sa.cast(refunds.c.decided_by, sa.Text) == "[]",
            launches.c.graph == storable(period.graph) if period.graph else sa.true(),
            on_days(at, period.days),
            visible(launches, scope),
        )
    )
    return database.stream(select, refunds.c.seq)


@dataclass(frozen=True, kw_only=True)
class RefundQuery:
    statuses: tuple[str, ...] = ()
    search: str = ""
    customer: str = ""
    in_trouble: bool = False


@dataclass(frozen=True, kw_only=True)
class Total:
    currency: str
    status: str
    refunds: int
    amount: int


def seen_by(scope: Scope | None) -> sa.ColumnElement[bool]:
    """A refund is as visible as its thread. An escalation opens one refund, and not the thread's others."""
    if scope is None:
        return sa.true()
    own = refunds.c.thread_id.not_in(sa.select(launches.c.thread_id).where(~visible(launches, scope)))
    has_thread_to_itself = refunds.c.thread_id == "refund-" + refunds.c.request_id
    decided = sa.cast(refunds.c.decided_by, sa.Text).contains(json.dumps(scope.name), autoescape=True)
    return own | (escalated(scope, thread_id=refunds.c.thread_id) & (has_thread_to_itself | decided))


class RefundList:
    """The refunds that a scope sees. A search passes over the `hidden` columns."""

    def __init__(self, database: Database, scope: Scope | None, hidden: frozenset[str] = frozenset()) -> None:
        self._database = database
        self._seen = seen_by(scope)
        self._searched = [_WITH_CUSTOMER.selected_columns[name] for name in SEARCHED if name not in hidden]
        self._hides_customers = "customer_id" in hidden

    def one(self, request_id: str) -> ListedRefund | None:
        query = _WITH_CUSTOMER.where(self._seen, refunds.c.request_id == storable(request_id))
        return next(map(_refund, self._database.rows(query)), None)

    def all(self, query: RefundQuery) -> Iterator[ListedRefund]:
        """In order of arrival."""
        return map(_refund, self._database.stream(_WITH_CUSTOMER.where(self._where(query)), refunds.c.seq))

    def page(self, query: RefundQuery, *, limit: int, offset: int) -> Page[ListedRefund]:
        """Newest first."""
        select = _WITH_CUSTOMER.where(self._where(query)).order_by(refunds.c.seq.desc())
        return self._database.page(select, _refund, limit=limit, offset=offset)

    def totals(self, query: RefundQuery) -> list[Total]:
        return self._totals(
            refunds.c.seq.in_(_WITH_CUSTOMER.with_only_columns(refunds.c.seq).where(self._where(query)))
        )

    def _totals(self, *where: sa.ColumnElement[bool]) -> list[Total]:
        groups = (refunds.c.currency, STATUS)
        query = sa.select(*groups, sa.func.count(), sa.func.sum(refunds.c.amount)).where(self._seen, *where)
        rows = self._database.rows(query.group_by(*groups).order_by(*groups))
        return [Total(currency=row[0], status=row[1], refunds=row[2], amount=int(row[3])) for row in rows]

    def paid(self, period: Period) -> list[Total]:
        """For each currency, the refunds that were sent in the period and succeeded."""
        launched = sa.select(launches.c.thread_id).where(launches.c.graph == storable(period.graph or ""))
        of_graph = refunds.c.thread_id.in_(launched) if period.graph else sa.true()
        return self._totals(STATUS == "succeeded", on_days(refunds.c.sent_at, period.days), of_graph)

    def _where(self, query: RefundQuery) -> sa.ColumnElement[bool]:
        words = (
            sa.or_(sa.false(), *(column.icontains(word, autoescape=True) for column in self._searched))
            for word in storable(query.search).split()[:20]
        )
        conditions = [self._seen, *words]
        if query.statuses:
            conditions.append(STATUS.in_(query.statuses))
        if query.customer:
            conditions.append(
                sa.false() if self._hides_customers else payments.c.customer_id == storable(query.customer)
            )
        if query.in_trouble:
            conditions.append(refunds.c.trouble.is_not(None))
        return sa.and_(*conditions)
