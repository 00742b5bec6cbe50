"""Searches and pages the index's threads, in SQL."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import sqlalchemy as sa

from pausedesk.models.data import storable
from pausedesk.models.days import ALL_DAYS, Days
from pausedesk.models.inbox import Page
from pausedesk.models.people import Scope, same_name
from pausedesk.models.search import words_of
from pausedesk.store.desk.database import Database, on_days, record, visible
from pausedesk.store.desk.escalations import escalated
from pausedesk.store.desk.tables import threads, views

_NEWEST_FIRST = (threads.c.updated_at.desc(), threads.c.thread_id.desc())


@dataclass(frozen=True, kw_only=True)
class ThreadQuery:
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


_listed = partial(record, ListedThread)


class ThreadList:
    def __init__(self, database: Database, view: int, scope: Scope | None) -> None:
        self._database = database
        store = sa.select(views.c.store).where(views.c.id == view).scalar_subquery()
        seen = visible(threads, scope) | escalated(scope, store=store, thread_id=threads.c.thread_id)
        self._seen = sa.and_(threads.c.view == view, seen)

    def page(self, query: ThreadQuery, *, limit: int, offset: int) -> Page[ListedThread]:
        select = threads.select().where(self._where(query)).order_by(*_NEWEST_FIRST)
        return self._database.page(select, _listed, limit=limit, offset=offset)

    def all(self, query: ThreadQuery) -> Iterator[ListedThread]:
        """In the order of their ids, so that a thread which moves on meanwhile is still listed once."""
        return map(_listed, self._database.stream(threads.select().where(self._where(query)), threads.c.thread_id))

    def graphs(self) -> list[str]:
        query = sa.select(threads.c.graph).where(self._seen, threads.c.graph.is_not(None)).distinct()
        return sorted(graph for (graph,) in self._database.rows(query))

    def _where(self, query: ThreadQuery) -> sa.ColumnElement[bool]:
        exact = {"graph": query.graph, "status": query.status, "owner": same_name(query.owner or "")}
        return sa.and_(
            self._seen,
            on_days(threads.c.updated_at, query.days),
            *(threads.c[name] == storable(value) for name, value in exact.items() if value),
            *(threads.c.search.contains(word, autoescape=True) for word in words_of(query.search)),
        )
