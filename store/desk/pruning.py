"""Deletes the rows that only served work which ended long ago, so that their tables do not grow for ever."""

from collections.abc import Iterator
from datetime import datetime

import sqlalchemy as sa

from pausedesk.store.desk import tables
from pausedesk.store.desk.notices import Topics
from pausedesk.store.desk.outbox import ITS_PAUSE, KEPT
from pausedesk.store.desk.tables import attempts, audit, decisions, launches, notices, pauses, threads

BATCH = 500


def prune(topics: Topics, moment: datetime) -> Iterator[None]:
    """Yields after each batch. The index must list every pause, since what is open keeps its rows."""
    database, arguments = topics.outbox.database, {"view": topics.index.view, "now": moment}
    arguments["in_store"] = topics.outbox.store
    for table, is_spent in _spent(topics, moment - KEPT):
        key = table.primary_key.columns
        while rows := database.rows(sa.select(*key).where(is_spent).limit(BATCH), **arguments):
            this = (column == sa.bindparam(f"this_{column.name}") for column in key)
            with database.write() as connection:
                names = [f"this_{column.name}" for column in key]
                connection.execute(table.delete().where(*this), [dict(zip(names, row, strict=True)) for row in rows])
            yield


def _spent(topics: Topics, before: datetime) -> Iterator[tuple[sa.Table, sa.ColumnElement[bool]]]:
    store, view = topics.outbox.store, topics.index.view

    def is_listed(pause_id: sa.ColumnElement[str]) -> sa.Exists:
        return sa.exists().where(pauses.c.view == view, pauses.c.id == pause_id)

    # A sent row is all that keeps an item which is still open from being told of again.
    is_open = (notices.c.pause_id.in_(sa.select(topic.items.subquery().c.id)) for topic in topics.all)
    is_old = sa.and_(notices.c.store == store, notices.c.sent_at < before, notices.c.kind != "mark")
    yield notices, is_old & ~sa.or_(is_listed(ITS_PAUSE), *is_open)
    for kind, work in (("decision", decisions), ("launch", launches)):
        stands = sa.exists().where(
            threads.c.view == view, threads.c.thread_id == work.c.thread_id, threads.c.status != "done"
        )
        ended = sa.exists().where(
            work.c.id == attempts.c.work_id, work.c.store == store, work.c.finished_at < before, ~stands
        )
        yield attempts, (attempts.c.kind == kind) & ended
    erased = tables.requests.c
    yield tables.requests, (erased.store == store) & erased.is_erased & (erased.closed_at < before)
    for table in (tables.keys, tables.claims, tables.deadlines, tables.breakpoints):
        is_recent = sa.exists().where(audit.c.pause_id == table.c.pause_id, audit.c.at >= before)
        yield table, (table.c.store == store) & ~is_listed(table.c.pause_id) & ~is_recent
