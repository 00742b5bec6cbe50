"""Searches, sorts, pages and totals the index's pauses."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from iso4217 import Currency

from pausedesk.models.data import now
from pausedesk.models.inbox import RISK_LEVELS, Listed, Page, PauseQuery, Rank
from pausedesk.models.money import MAX_MINOR_UNITS
from pausedesk.models.people import Scope
from pausedesk.store.desk import pause_queries
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.index import Index
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import AUTOMATIC, audit, deadlines, pauses, views

# The due time of a pause with no deadline, so that it sorts last without a NULL.
NEVER = datetime(9999, 1, 1, tzinfo=UTC)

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
        shape, arguments = self._shape_of(query)
        select, count = pause_queries.page(shape, scope)
        if query.search and not (query.overdue or query.claimed_by or (scope and scope.escalation_roles)):
            # Counting a search reads every pause's text. Its next page, or a repeat, need not do so again.
            total = self._found(replace(query, offset=0, after=None), scope, self.revision())
            rows = self._database.rows(select, **arguments) if total else []
        else:
            rows, [(total,)] = self._database.rows_of_each((select, arguments), (count, arguments))
        items = [_listed(row) for row in rows[: query.limit]]
        after = pause_queries.cursor(query.sort, rows[-2][-1], items[-1].id) if len(rows) > query.limit > 0 else None
        return Page(items=items, total=total, next=after)

    def rank(self, query: PauseQuery, scope: Scope | None, pause_id: str, position: int | None) -> Rank | None:
        shape, arguments = self._shape_of(query)
        if position is None:
            if not (rows := self._database.rows(pause_queries.position_of(shape, scope, pause_id), **arguments)):
                return None
            position = int(rows[0][0])
        [(before,)] = self._database.rows(pause_queries.count_before(shape, scope, position, pause_id), **arguments)
        return Rank(position, before)

    def is_quick(self, query: PauseQuery) -> bool:
        """Whether its page waits for no lock and no network, and is read from an index in order."""
        plain = PauseQuery(statuses=query.statuses, sort=query.sort, limit=query.limit, after=query.after)
        return query == plain and not self._database.is_postgres

    def totals(self, query: PauseQuery, scope: Scope | None) -> Totals:
        shape, arguments = self._shape_of(query)
        calls = ((select, arguments) for select in pause_queries.totals(shape, scope))
        sums, [(overdue,)], *oldest = self._database.rows_of_each(*calls)
        return Totals(
            count=sum(count for _, count, _ in sums),
            amounts={code: int(amount) for code, _, amount in sorted(row for row in sums if row[0])},
            oldest=min((since for rows in oldest for (since,) in rows), default=None),
            overdue=overdue,
        )

    def revision(self) -> str:
        """A text that changes whenever the index or the audit trail does."""
        return str([*map(tuple, self._database.rows(_REVISION, view=self._index.view))])

    def newly_overdue(self, limit: int) -> list[str]:
        """The waiting pauses that are past their deadline, which has not been acted on yet."""
        shape, arguments = self._shape_of(PauseQuery(overdue=True))
        noted = sa.exists().where(deadlines.c.pause_id == pauses.c.id, deadlines.c.store == self._store)
        select = sa.select(pauses.c.id).where(pause_queries.where_of(shape, None), ~noted).limit(limit)
        return [row.id for row in self._database.rows(select, **arguments)]

    def automatic(self, limit: int) -> list[str]:
        """The waiting pauses that a rule is about to approve."""
        select = sa.select(pauses.c.id).where(AUTOMATIC, pauses.c.view == self._index.view, pauses.c.lane == "waiting")
        return [row.id for row in self._database.rows(select.limit(limit))]

    def _count(self, query: PauseQuery, scope: Scope | None, _revision: str) -> int:
        shape, arguments = self._shape_of(query)
        return int(self._database.rows(pause_queries.page(shape, scope)[1], **arguments)[0][0])

    def _shape_of(self, query: PauseQuery) -> tuple[PauseQuery, dict[str, Any]]:
        shape, arguments = pause_queries.shape_of(query)
        return shape, arguments | {"view": self._index.view, "store": self._store, "now": now()}


def amount_columns(amount: int | None, currency: str | None) -> dict[str, int]:
    """Sorting by amount keeps each currency together, because yen and cents share no scale."""
    order = int(Currency(currency).number) * (MAX_MINOR_UNITS + 1) + amount if amount and currency else 0
    return {"amount": amount or 0, "amount_order": order}


def _listed(row: Any) -> Listed:
    listed = Listed(*row)
    listed.risk = RISK_LEVELS[row.risk]
    if listed.currency is None:
        listed.amount = None
    if listed.due_at == NEVER:
        listed.due_at = None
    return listed
