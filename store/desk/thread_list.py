"""Searches and pages the index's threads, in SQL."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pausedesk.models.data import storable
from pausedesk.models.days import ALL_DAYS, Days
from pausedesk.models.inbox import Page
from pausedesk.models.people import Scope, same_name
from pausedesk.models.search import words_of
from pausedesk.store.desk.database import COUNTED, Select, on_days, record, visible
from pausedesk.store.desk.escalations import escalated
from pausedesk.store.desk.searching import among, rows_with
from pausedesk.store.desk.shelves import Shelf
from pausedesk.store.desk.tables import threads


@dataclass(frozen=True, kw_only=True)
class ThreadQuery:
    source: str | None = None
    search: str = ""
    graph: str | None = None
    status: str | None = None
    owner: str | None = None
    days: Days = ALL_DAYS
    """When the thread was last active."""


@dataclass(frozen=True, kw_only=True)
class ListedThread:
    thread_id: str
    status: str
    graph: str | None
    owner: str | None
    team: str | None
    summary: str
    created_at: datetime
    updated_at: datetime
    source: str


class ThreadList:
    def __init__(self, shelves: Sequence[Shelf], scope: Scope | None) -> None:
        self._database, self._shelves = shelves[0].database, {shelf.view: shelf for shelf in shelves}
        self._seen = {
            view: (threads.c.view == view)
            & (visible(threads, scope) | escalated(scope, store=sa.literal(shelf.store), thread_id=threads.c.thread_id))
            for view, shelf in self._shelves.items()
        }

    def page(self, query: ThreadQuery, *, limit: int, offset: int) -> Page[ListedThread]:
        """Each source gives its own newest ones from an index, so that only those are sorted."""
        own = [threads.select().where(self._where(query, view)) for view in self._shelves]
        if len(own) > 1:
            most = min(offset + limit, 2**60) + COUNTED + 1 if limit else None
            rows = sa.union_all(*(_newest_first(each).limit(most).subquery().select() for each in own)).subquery()
            own = [rows.select()]
        return self._database.page(_newest_first(own[0]), self._listed, limit=limit, offset=offset)

    def all(self, query: ThreadQuery) -> Iterator[ListedThread]:
        """By source and id, so that a thread which moves on meanwhile is still listed once."""
        for view in self._shelves:
            select = threads.select().where(self._where(query, view))
            yield from map(self._listed, self._database.stream(select, threads.c.thread_id))

    def _listed(self, row: sa.Row[Any]) -> ListedThread:
        return record(ListedThread, row, source=self._shelves[row.view].source)

    def graphs(self) -> list[str]:
        """Hopping from name to name reads one index entry for each, however many threads it has."""

        def hops(view: int) -> Select:
            first = sa.select(threads.c.graph).where(self._seen[view]).order_by(threads.c.graph).limit(1)
            hop = sa.select(first.where(threads.c.graph >= "").scalar_subquery().label("name")).cte(recursive=True)
            after = sa.select(first.where(threads.c.graph > hop.c.name).scalar_subquery()).where(
                hop.c.name.is_not(None)
            )
            return hop.union_all(after).select()

        return sorted({name for (name,) in self._database.rows(sa.union_all(*map(hops, self._shelves))) if name})

    def _where(self, query: ThreadQuery, view: int) -> sa.ColumnElement[bool]:
        exact = {"graph": query.graph, "status": query.status, "owner": same_name(query.owner or "")}
        return sa.and_(
            self._seen[view],
            on_days(threads.c.updated_at, query.days),
            *(threads.c[name] == storable(value) for name, value in exact.items() if value),
            *self._has_words(words_of(query.search), view),
        )

    def _has_words(self, words: list[str], view: int) -> list[sa.ColumnElement[bool]]:
        if words and self._database.cipher:
            found = rows_with(self._database, words, threads.c.search, threads.c.view == view)
            return [among(threads.c.search, sa.literal(rows)) for rows in found]
        return [threads.c.search.contains(word, autoescape=True) for word in words]


def _newest_first(select: Select) -> Select:
    return select.order_by(*(select.selected_columns[name].desc() for name in ("updated_at", "thread_id", "view")))
