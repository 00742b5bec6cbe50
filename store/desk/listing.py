"""Searches, sorts, pages and totals the index's pauses."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from iso4217 import Currency

from pausedesk.models.data import now
from pausedesk.models.inbox import RISK_LEVELS, Listed, Page, PauseQuery
from pausedesk.models.money import MAX_MINOR_UNITS
from pausedesk.models.people import Scope
from pausedesk.models.search import words_of
from pausedesk.store.desk import pause_queries
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.searching import rows_with
from pausedesk.store.desk.shelves import Shelf
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import AUTOMATIC, audit, deadlines, pauses, views

# The due time of a pause with no deadline, so that it sorts last without a NULL.
NEVER = datetime(9999, 1, 1, tzinfo=UTC)

_REVISION = Statement(sa.select(views.c.id, views.c.version, sa.select(sa.func.max(audit.c.seq)).scalar_subquery()))


@dataclass(frozen=True, kw_only=True)
class Totals:
    count: int
    amounts: dict[str, int]
    """Per currency, in minor units."""
    oldest: datetime | None
    overdue: int


class Listing:
    """Of one source, or of several together."""

    def __init__(self, *shelves: Shelf) -> None:
        self._shelves, self._database = shelves, shelves[0].database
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
        sources = {arguments[f"view{at}"]: shelf.source for at, shelf in enumerate(self._shelves)}
        items = [_listed(sources[row.view], row) for row in rows[: query.limit]]
        after = pause_queries.cursor(query.sort, rows[-2][-1], items[-1].id) if len(rows) > query.limit > 0 else None
        return Page(items=items, total=total, next=after)

    def position(self, query: PauseQuery, scope: Scope | None, pause_id: str) -> int | None:
        """None if the pause is not in the list."""
        shape, arguments = self._shape_of(query)
        rows = self._database.rows(pause_queries.position_of(shape, scope, pause_id), **arguments)
        return int(rows[0][0]) if rows else None

    def before(self, query: PauseQuery, scope: Scope | None, pause_id: str, position: int) -> int:
        """How many of the list come before a pause that has, or had, this position."""
        shape, arguments = self._shape_of(query)
        return int(self._database.rows(pause_queries.count_before(shape, scope, position, pause_id), **arguments)[0][0])

    def totals(self, query: PauseQuery, scope: Scope | None) -> Totals:
        shape, arguments = self._shape_of(query)
        calls = ((select, arguments) for select in pause_queries.totals(shape, scope))
        sums, [(overdue,)], [oldest] = self._database.rows_of_each(*calls)
        return Totals(
            count=sum(count for _, count, _ in sums),
            amounts={code: int(amount) for code, _, amount in sorted(row for row in sums if row[0])},
            oldest=min(filter(None, oldest), default=None),
            overdue=overdue,
        )

    def revision(self) -> str:
        """A text that changes whenever the index or the audit trail does."""
        own = {shelf.view for shelf in self._shelves}
        return str(sorted(tuple(row) for row in self._database.rows(_REVISION) if row.id in own))

    def newly_overdue(self, limit: int) -> list[str]:
        """The waiting pauses that are past their deadline, which has not been acted on yet, of the one source."""
        shape, arguments = self._shape_of(PauseQuery(overdue=True))
        noted = sa.exists().where(deadlines.c.pause_id == pauses.c.id, deadlines.c.store == self._shelves[0].store)
        select = sa.select(pauses.c.id).where(pause_queries.where_of(shape, None), ~noted).limit(limit)
        return [row.id for row in self._database.rows(select, **arguments)]

    def automatic(self, limit: int) -> list[str]:
        """The waiting pauses that a rule is about to decide, of the one source."""
        select = sa.select(pauses.c.id).where(AUTOMATIC, pauses.c.lane == "waiting")
        return [row.id for row in self._database.rows(select.filter_by(view=self._shelves[0].view).limit(limit))]

    def _count(self, query: PauseQuery, scope: Scope | None, _revision: str) -> int:
        shape, arguments = self._shape_of(query)
        return int(self._database.rows(pause_queries.page(shape, scope)[1], **arguments)[0][0])

    def _shape_of(self, query: PauseQuery) -> tuple[PauseQuery, dict[str, Any]]:
        own = tuple(shelf.view for shelf in self._shelves)
        is_sealed = self._database.cipher and query.search
        found = _rows_with(self._database, own, query.search, self.revision()) if is_sealed else None
        shape, arguments = pause_queries.shape_of(query, len(own), found)
        for at, (view, shelf) in enumerate(zip(own, self._shelves, strict=True)):
            arguments |= {f"view{at}": view, f"store{at}": shelf.store}
        return shape, arguments | {"now": now()}


@lru_cache(maxsize=8)
def _rows_with(database: Database, own: tuple[int, ...], search: str, _revision: str) -> list[str]:
    """One page asks several queries with the same search."""
    return rows_with(database, words_of(search), pauses.c.search, pauses.c.view.in_(own))


def amount_columns(amount: int | None, currency: str | None) -> dict[str, int]:
    """Sorting by amount keeps each currency together, because yen and cents share no scale."""
    order = int(Currency(currency).number) * (MAX_MINOR_UNITS + 1) + amount if amount and currency else 0
    return {"amount": amount or 0, "amount_order": order}


def _listed(source: str, row: Any) -> Listed:
    listed = Listed(source, *row[1:])
    listed.risk = RISK_LEVELS[row.risk]
    if listed.currency is None:
        listed.amount = None
    if listed.due_at == NEVER:
        listed.due_at = None
    return listed
