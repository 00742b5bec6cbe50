"""Lists the ledger's refunds."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import sqlalchemy as sa

from pausedesk.errors import BadInput
from pausedesk.models.data import batched, storable
from pausedesk.models.inbox import Page
from pausedesk.models.people import Scope
from pausedesk.models.refunds import NOT_COUNTED, Refund, Trouble
from pausedesk.models.search import finds, words_of
from pausedesk.store.desk.database import BATCH, Database, Select, on_days, record, visible
from pausedesk.store.desk.escalations import escalated
from pausedesk.store.desk.insights import Period
from pausedesk.store.desk.searching import has_word
from pausedesk.store.desk.tables import launches
from pausedesk.store.refunds.tables import payments, refunds, totals

STATUS = sa.func.coalesce(refunds.c.payment_status, refunds.c.decision)
HELD = "held"
"""In totals and filters, the status of a rejected refund that still counts against its payment."""
_LISTED_AS = sa.case(
    (
        sa.and_(sa.literal_column("'rejected'") == STATUS, refunds.c.trouble.is_not(None)),
        sa.literal_column(f"'{HELD}'"),
    ),
    else_=STATUS,
)
COUNTS = _LISTED_AS.not_in(NOT_COUNTED)
"""As `Refund.counts`."""
MAX_WORDS = 20
MAX_MASKED = 2000
"""Masking more matches than this would take longer than the page has between two redraws."""
SEARCHED = ("request_id", "payment_id", "provider_id", "reason", "customer_id")
_WITH_CUSTOMER = sa.select(refunds, payments.c.customer_id).outerjoin_from(
    refunds, payments, refunds.c.payment_id == payments.c.payment_id
)


@dataclass(frozen=True)
class Kin:
    """Another request for the same refund. It has only what is never masked."""

    request_id: str
    status: str
    amount: int
    counts: bool


@dataclass(frozen=True, kw_only=True)
class ListedRefund(Refund):
    customer_id: str | None
    kin: tuple[Kin, ...] = ()
    """As in `Ledger.kin`, in order of arrival."""


def _refund(row: sa.Row[Any]) -> ListedRefund:
    values = row._asdict()
    return ListedRefund(**{name: values[name] for name in (*Refund.__dataclass_fields__, "customer_id")})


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
    """A whole id, exactly."""
    customer_search: str = ""
    in_trouble: bool = False


@dataclass(frozen=True, kw_only=True)
class Total:
    currency: str
    status: str
    refunds: int
    amount: int


def _of_other_teams(scope: Scope) -> Select:
    return sa.select(launches.c.thread_id).where(launches.c.team.is_not(None), ~visible(launches, scope))


def seen_by(scope: Scope | None) -> sa.ColumnElement[bool]:
    """A refund is as visible as its thread. An escalation opens one refund, and not the thread's others."""
    if scope is None:
        return sa.true()
    own = refunds.c.thread_id.not_in(_of_other_teams(scope))
    has_thread_to_itself = refunds.c.thread_id == "refund-" + refunds.c.request_id
    decided = sa.cast(refunds.c.decided_by, sa.Text).contains(json.dumps(scope.name), autoescape=True)
    return own | (escalated(scope, thread_id=refunds.c.thread_id) & (has_thread_to_itself | decided))


class RefundList:
    """The refunds that a scope sees.

    A search passes over the `hidden` columns. Other columns can quote a hidden value, so what it finds in them must
    still be there in the refunds as they are `shown`.
    """

    def __init__(
        self,
        database: Database,
        scope: Scope | None,
        hidden: frozenset[str] = frozenset(),
        shown: Callable[[Iterable[ListedRefund]], Iterable[ListedRefund]] = iter,
    ) -> None:
        self._database, self._seen, self._hidden, self._shown = database, seen_by(scope), hidden, shown
        self._scope = scope

    def one(self, request_id: str) -> ListedRefund | None:
        query = _WITH_CUSTOMER.where(self._seen, refunds.c.request_id == storable(request_id))
        return next(self._with_kin(map(_refund, self._database.rows(query))), None)

    def all(self, query: RefundQuery) -> Iterator[ListedRefund]:
        """In order of arrival."""
        return self._with_kin(self._stream(self._where(query)))

    def page(self, query: RefundQuery, *, limit: int, offset: int) -> Page[ListedRefund]:
        """Newest first."""
        select = _WITH_CUSTOMER.where(self._where(query)).order_by(refunds.c.seq.desc())
        page = self._database.page(select, _refund, limit=limit, offset=offset)
        return replace(page, items=list(self._with_kin(page.items)))

    def totals(self, query: RefundQuery) -> list[Total]:
        if query == RefundQuery() and self._sees_all():
            kept = totals.select().where(totals.c.refunds > 0).order_by(*totals.primary_key)
            return [Total(**row._asdict() | {"amount": int(row.amount)}) for row in self._database.rows(kept)]
        needs_customer = query.search or query.customer or query.customer_search
        return self._totals(_WITH_CUSTOMER if needs_customer else refunds.select(), self._where(query))

    def paid(self, period: Period) -> list[Total]:
        """For each currency, the refunds that were sent in the period and succeeded."""
        launched = sa.select(launches.c.thread_id).where(launches.c.graph == storable(period.graph or ""))
        of_graph = refunds.c.thread_id.in_(launched) if period.graph else sa.true()
        sent = on_days(refunds.c.sent_at, period.days)
        return self._totals(refunds.select(), self._seen, STATUS == "succeeded", sent, of_graph)

    def _sees_all(self) -> bool:
        return self._scope is None or not self._database.rows(_of_other_teams(self._scope).limit(1))

    def _totals(self, rows: Select, *where: sa.ColumnElement[bool]) -> list[Total]:
        groups = (refunds.c.currency, _LISTED_AS)
        query = rows.with_only_columns(*groups, sa.func.count(), sa.func.sum(refunds.c.amount)).where(*where)
        found = self._database.rows(query.group_by(*groups).order_by(*groups))
        return [Total(currency=row[0], status=row[1], refunds=row[2], amount=int(row[3])) for row in found]

    def _stream(self, where: sa.ColumnElement[bool]) -> Iterator[ListedRefund]:
        return map(_refund, self._database.stream(_WITH_CUSTOMER.where(where), refunds.c.seq))

    def _with_kin(self, listed: Iterable[ListedRefund]) -> Iterator[ListedRefund]:
        """Kin are told of whatever their team, as a payment's balance is: not to know of one is to pay twice."""
        for batch in batched(listed, BATCH):
            chains: dict[str, list[Kin]] = {}
            if paid_by := {each.payment_id for each in batch if each.first_id or each.followed_by}:
                query = refunds.select().where(refunds.c.payment_id.in_(paid_by)).order_by(refunds.c.seq)
                for other in (record(Refund, row) for row in self._database.rows(query)):
                    kin = Kin(other.request_id, other.status, other.amount, other.counts)
                    chains.setdefault(other.first_id or other.request_id, []).append(kin)
            for each in batch:
                chain = chains.get(each.first_id or each.request_id, ())
                others = tuple(other for other in chain if other.request_id != each.request_id)
                yield replace(each, kin=others) if others else each

    def _where(self, query: RefundQuery) -> sa.ColumnElement[bool]:
        conditions = [self._seen]
        if query.statuses:
            conditions.append(_LISTED_AS.in_(query.statuses))
        if query.customer:
            is_hidden = "customer_id" in self._hidden
            conditions.append(sa.false() if is_hidden else payments.c.customer_id == storable(query.customer))
        if query.in_trouble:
            conditions.append(refunds.c.trouble.is_not(None))
        wanted = [
            (word, [name for name in names if name not in self._hidden])
            for search, names in ((query.search, SEARCHED), (query.customer_search, ("customer_id",)))
            for word in words_of(search)[:MAX_WORDS]
        ]
        columns = _WITH_CUSTOMER.selected_columns
        conditions += [has_word(self._database, word, *(columns[name] for name in names)) for word, names in wanted]
        if wanted and self._hidden:
            found = list(islice(self._stream(sa.and_(*conditions)), MAX_MASKED + 1))
            if len(found) > MAX_MASKED:
                raise BadInput(f"With a mask set, a search can match at most {MAX_MASKED:,} refunds. Narrow it")
            by_a_quote = [
                refund.seq
                for refund in self._shown(found)
                if not all(finds(word, *(getattr(refund, name) for name in names)) for word, names in wanted)
            ]
            conditions.append(refunds.c.seq.not_in(by_a_quote))
        return sa.and_(*conditions)
