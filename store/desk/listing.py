"""Searches, sorts, pages and totals the index's pauses, in SQL."""

import base64
import json
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from iso4217 import Currency

from pausedesk.errors import BadInput
from pausedesk.models.data import now, storable
from pausedesk.models.inbox import RISK_LEVELS, Listed, Page, PauseQuery, Sort
from pausedesk.models.money import MAX_MINOR_UNITS
from pausedesk.models.people import Scope
from pausedesk.store.desk.database import Database, visible
from pausedesk.store.desk.index import Index
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import AUTOMATIC, IN_A_TEAM, audit, claims, counts, pauses, views, votes

# The due time of a pause with no deadline, so that it sorts last without a NULL.
NEVER = datetime(9999, 1, 1, tzinfo=UTC)

_ORDER: dict[Sort, tuple[sa.Column[Any], bool]] = {
    "oldest": (pauses.c.since, False),
    "newest": (pauses.c.since, True),
    "amount": (pauses.c.amount_order, True),
    "risk": (pauses.c.risk, True),
    "due": (pauses.c.due_at, False),
}
_STORE, _NOW = sa.bindparam("store", type_=sa.Text), sa.bindparam("now", type_=pauses.c.since.type)
_LIVE_CLAIM = sa.and_(claims.c.store == _STORE, claims.c.until > _NOW)
_VOTES = sa.select(sa.func.count()).where(votes.c.store == _STORE, votes.c.pause_id == pauses.c.id, votes.c.counts)
_HOLDER = sa.select(claims.c.holder).where(_LIVE_CLAIM, claims.c.pause_id == pauses.c.id)
_DERIVED = {
    "votes": _VOTES.scalar_subquery() - pauses.c.lapsed_votes,
    "votes_needed": pauses.c.needed,
    "claimed_by": _HOLDER.scalar_subquery(),
}
_COLUMNS = [{**pauses.c, **_DERIVED}[field.name] for field in fields(Listed)]
_REVISION = Statement(
    sa.select(views.c.id, views.c.version, sa.select(sa.func.max(audit.c.seq)).scalar_subquery()).where(
        views.c.id == sa.bindparam("view")
    )
)


@dataclass(frozen=True, kw_only=True)
class Totals:
    count: int
    amounts: dict[str, int]
    """Per currency, in minor units."""
    oldest: datetime | None
    overdue: int


class Listing:
    def __init__(self, database: Database, index: Index, store: str) -> None:
        self._database = database
        self._index = index
        self._store = store
        self._found = lru_cache(64)(self._count)

    def page(self, query: PauseQuery, scope: Scope | None) -> Page[Listed]:
        arguments = self._arguments()
        select, count = _page(query, scope)
        if query.search and not (query.overdue or query.claimed_by or (scope and scope.escalation_roles)):
            # Counting a search reads every pause's text. Its next page, or a repeat, need not do so again.
            total = self._found(replace(query, limit=0, offset=0, after=None), scope, self.revision())
            rows = self._database.rows(select, **arguments) if total else []
        else:
            rows, [(total,)] = self._database.rows_of_each((select, arguments), (count, arguments))
        items = [_listed(row) for row in rows[: query.limit]]
        more = len(rows) > query.limit > 0
        return Page(items=items, total=total, next=_cursor(query.sort, rows[-2][-1], items[-1].id) if more else None)

    def is_quick(self, query: PauseQuery) -> bool:
        """Whether its page waits for no lock and no network, and is read from an index in order."""
        plain = PauseQuery(statuses=query.statuses, sort=query.sort, limit=query.limit, after=query.after)
        return query == plain and not self._database.is_postgres

    def totals(self, query: PauseQuery, scope: Scope | None) -> Totals:
        arguments = self._arguments()
        sums, [(overdue,)], *oldest = self._database.rows_of_each(*((it, arguments) for it in _totals(query, scope)))
        return Totals(
            count=sum(count for _, count, _ in sums),
            amounts={code: int(amount) for code, _, amount in sorted(row for row in sums if row[0])},
            oldest=min((since for rows in oldest for (since,) in rows), default=None),
            overdue=overdue,
        )

    def revision(self) -> str:
        """A text that changes whenever the index or the audit trail does."""
        return str([*map(tuple, self._database.rows(_REVISION, view=self._index.view))])

    def newly_overdue(self, action: str, limit: int) -> list[str]:
        """The waiting pauses that are past their deadline and have no audit entry of this action yet."""
        noted = sa.exists().where(audit.c.pause_id == pauses.c.id, audit.c.store == _STORE, audit.c.action == action)
        select = sa.select(pauses.c.id).where(_where(PauseQuery(overdue=True), None), ~noted).limit(limit)
        return [row.id for row in self._database.rows(select, **self._arguments())]

    def automatic(self, limit: int) -> list[str]:
        """The waiting pauses that a rule is about to approve."""
        select = sa.select(pauses.c.id).where(AUTOMATIC, pauses.c.view == self._index.view, pauses.c.lane == "waiting")
        return [row.id for row in self._database.rows(select.limit(limit))]

    def _count(self, query: PauseQuery, scope: Scope | None, _revision: str) -> int:
        return int(self._database.rows(_page(query, scope)[1], **self._arguments())[0][0])

    def _arguments(self) -> dict[str, Any]:
        return {"view": self._index.view, "store": self._store, "now": now()}


def amount_columns(amount: int | None, currency: str | None) -> dict[str, int]:
    """Sorting by amount keeps each currency together, because yen and cents share no scale."""
    order = int(Currency(currency).number) * (MAX_MINOR_UNITS + 1) + amount if amount and currency else 0
    return {"amount": amount or 0, "amount_order": order}


@lru_cache(maxsize=256)
def _page(query: PauseQuery, scope: Scope | None) -> tuple[Statement, Statement]:
    """The queries for a page and its total. They are cached, because building one takes longer than running it."""
    where = _where(query, scope)
    column, descending = _ORDER[query.sort]
    key = sa.type_coerce(column, sa.BigInteger)
    order = [part.desc() if descending else part for part in (column, pauses.c.id)]
    # Select the ids first, which the database can do from an index alone. A large offset then skips index entries and
    # not whole rows.
    ids = sa.select(pauses.c.id).where(where).order_by(*order).limit(query.limit + 1).offset(query.offset)
    if query.after:
        position, last = sa.tuple_(key, pauses.c.id), _position(query.sort, query.after)
        ids = ids.where(position < last if descending else position > last)
    chosen = ids.subquery()
    select = (
        sa.select(*_COLUMNS, key.label("position"))
        .join_from(chosen, pauses, sa.and_(pauses.c.id == chosen.c.id, pauses.c.view == sa.bindparam("view")))
        .order_by(*order)
    )
    total = sa.func.coalesce(sa.func.sum(_counted(query, scope).c.pauses), 0)
    return Statement(select), Statement(sa.select(sa.cast(total, sa.Integer)))


@lru_cache(maxsize=256)
def _totals(query: PauseQuery, scope: Scope | None) -> list[Statement]:
    """The queries for each currency's count and sum, for how many are overdue, and for each lane's oldest."""
    rows = _counted(query, scope).c
    count = sa.cast(sa.func.sum(rows.pauses), sa.Integer)
    amount = sa.type_coerce(sa.func.sum(rows.amount), sa.BigInteger)
    oldest = sa.select(pauses.c.since).order_by(pauses.c.since).limit(1)
    selects = (
        sa.select(rows.currency, count, amount).group_by(rows.currency),
        sa.select(sa.func.count()).where(_where(replace(query, overdue=True), scope)),
        *(oldest.where(_where(replace(query, lanes=(lane,)), scope)) for lane in query.lanes),
    )
    return [*map(Statement, selects)]


def _counted(query: PauseQuery, scope: Scope | None) -> sa.Subquery:
    """Rows of a currency, a number of pauses and their amount, which together cover the query's pauses."""
    each = sa.select(pauses.c.currency, sa.literal_column("1", sa.Integer).label("pauses"), pauses.c.amount)
    if _particulars(query) or (scope and scope.escalation_roles):
        return each.where(_where(query, scope)).subquery()
    kept = sa.select(counts.c.currency, counts.c.pauses, counts.c.amount)
    kept = kept.where(*_of_kind(counts, query), counts.c.pauses > 0)
    if scope is None:
        return kept.subquery()
    teams = sorted(scope.teams)
    # Adding "" keeps the database off the indexes of lanes, and on that of owners.
    own = each.where(*_of_kind(pauses, query, pauses.c.lane + ""), IN_A_TEAM, pauses.c.owner == scope.name)
    return sa.union_all(
        kept.where(counts.c.team.is_(None) | counts.c.team.in_(teams)), own.where(pauses.c.team.not_in(teams))
    ).subquery()


def _where(query: PauseQuery, scope: Scope | None) -> sa.ColumnElement[bool]:
    seen = visible(pauses, scope)
    if scope and scope.escalation_roles:
        seen |= sa.and_(pauses.c.escalate_to.in_(sorted(scope.escalation_roles)), pauses.c.due_at < _NOW)
    return sa.and_(*_of_kind(pauses, query), seen, *_particulars(query))


def _of_kind(
    table: sa.Table, query: PauseQuery, lane: sa.ColumnElement[str] | None = None
) -> list[sa.ColumnElement[bool]]:
    """The conditions on the columns that `counts` has too."""

    def one_of(column: sa.ColumnElement[str], values: tuple[str, ...]) -> sa.ColumnElement[bool]:
        return column == values[0] if len(values) == 1 else column.in_(values)

    conditions = [table.c.view == sa.bindparam("view"), one_of(table.c.lane if lane is None else lane, query.lanes)]
    if query.statuses:
        conditions.append(one_of(table.c.status, query.statuses))
    exact = {"graph": query.graph, "currency": query.currency}
    conditions += [table.c[name] == storable(value) for name, value in exact.items() if value]
    if query.risk:
        conditions.append(table.c.risk == RISK_LEVELS.index(query.risk))
    return conditions


def _particulars(query: PauseQuery) -> list[sa.ColumnElement[bool]]:
    """The conditions that only a pause's own row can answer."""
    conditions = [pauses.c.search.contains(word, autoescape=True) for word in storable(query.search).casefold().split()]
    if query.thread_id:
        conditions.append(pauses.c.thread_id == storable(query.thread_id))
    if query.overdue:
        conditions.append(pauses.c.due_at < _NOW)
    if query.claimed_by:
        held = sa.select(claims.c.pause_id).where(_LIVE_CLAIM, claims.c.holder == query.claimed_by)
        conditions.append(pauses.c.id.in_(held))
    return conditions


def _listed(row: Any) -> Listed:
    listed = Listed(*row[:-1])
    listed.risk = RISK_LEVELS[row.risk]
    if listed.currency is None:
        listed.amount = None
    if listed.due_at == NEVER:
        listed.due_at = None
    return listed


def _cursor(sort: Sort, key: int, pause_id: str) -> str:
    return base64.urlsafe_b64encode(json.dumps([sort, key, pause_id]).encode()).decode().rstrip("=")


def _position(sort: Sort, cursor: str) -> sa.Tuple:
    try:
        made_for, key, pause_id = json.loads(base64.urlsafe_b64decode(cursor + "=="))
    except (ValueError, TypeError):
        made_for = None
    if made_for != sort or type(key) is not int or abs(key) >= 2**63 or not isinstance(pause_id, str):
        raise BadInput("The cursor is not the `next` of an earlier page with this order")
    return sa.tuple_(sa.literal(key, sa.BigInteger), sa.literal(storable(pause_id)))
