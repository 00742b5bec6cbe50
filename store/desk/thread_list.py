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
from pausedesk.store.desk.database import on_days, record, visible
from pausedesk.store.desk.escalations import escalated
from pausedesk.store.desk.searching import among, rows_with
from pausedesk.store.desk.shelves import Shelf
from pausedesk.store.desk.tables import threads

_NEWEST_FIRST = (threads.c.updated_at.desc(), threads.c.thread_id.desc(), threads.c.view.desc())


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
        self._seen = sa.or_(
            *(
                (threads.c.view == view)
                & (
                    visible(threads, scope)
                    | escalated(scope, store=sa.literal(shelf.store), thread_id=threads.c.thread_id)
                )
                for view, shelf in self._shelves.items()
            )
        )

    def page(self, query: ThreadQuery, *, limit: int, offset: int) -> Page[ListedThread]:
        select = threads.select().where(self._where(query)).order_by(*_NEWEST_FIRST)
        return self._database.page(select, self._listed, limit=limit, offset=offset)

    def all(self, query: ThreadQuery) -> Iterator[ListedThread]:
        """By source and id, so that a thread which moves on meanwhile is still listed once."""
        for view in self._shelves:
            select = threads.select().where(threads.c.view == view, self._where(query))
            yield from map(self._listed, self._database.stream(select, threads.c.thread_id))

    def _listed(self, row: sa.Row[Any]) -> ListedThread:
        return record(ListedThread, row, source=self._shelves[row.view].source)

    def graphs(self) -> list[str]:
        query = sa.select(threads.c.graph).where(self._seen, threads.c.graph.is_not(None)).distinct()
        return sorted(graph for (graph,) in self._database.rows(query))

    def _where(self, query: ThreadQuery) -> sa.ColumnElement[bool]:
        exact = {"graph": query.graph, "status": query.status, "owner": same_name(query.owner or "")}
        return sa.and_(
            self._seen,
            on_days(threads.c.updated_at, query.days),
            *(threads.c[name] == storable(value) for name, value in exact.items() if value),
            self._has_words(words_of(query.search)),
        )

    def _has_words(self, words: list[str]) -> sa.ColumnElement[bool]:
        def in_view(here: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
            found = rows_with(self._database, words, threads.c.search, here)
            return sa.and_(here, *(among(threads.c.search, sa.literal(rows)) for rows in found))

        if words and self._database.cipher:
            return sa.or_(*(in_view(threads.c.view == view) for view in self._shelves))
        return sa.and_(sa.true(), *(threads.c.search.contains(word, autoescape=True) for word in words))
