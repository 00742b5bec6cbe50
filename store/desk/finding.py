"""Finds the threads that an erasure is for, in any of one store's rows. An id can come more than once."""

import json
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

import sqlalchemy as sa

from pausedesk.models.erasure import customers_in
from pausedesk.store.desk.chain import ERASURE
from pausedesk.store.desk.columns import EPOCH, not_empty
from pausedesk.store.desk.database import Database, OfStore
from pausedesk.store.desk.owners import customer_mark
from pausedesk.store.desk.tables import (
    audit,
    contents,
    decisions,
    launches,
    owners,
    pauses,
    questions,
    stores,
    threads,
    views,
)


def every_store(database: Database) -> list[str]:
    return sorted(row[0] for row in database.rows(sa.union(sa.select(stores.c.name), sa.select(views.c.store))))


def asked_at(database: Database, store: str, view: int) -> set[tuple[str | None, tuple[str, ...]]]:
    """The graph and the path of each pause that is open or has been decided."""
    selects = (
        sa.select(table.c.graph, sa.cast(table.c.path, sa.Text)).where(where)
        for table, where in ((pauses, pauses.c.view == view), (decisions, decisions.c.store == store))
    )
    return {(graph, tuple(json.loads(path))) for graph, path in database.rows(sa.union(*selects))}


class Finder(OfStore):
    def known(self, thread_ids: Sequence[str]) -> set[str]:
        """Those of which the desk has, or had, anything."""
        return set(self._anywhere(lambda table: table.c.thread_id.in_(thread_ids)))

    def of_owner(self, name: str) -> Iterator[str]:
        return self._anywhere(lambda table: (contents if table is audit else table).c.owner == name)

    def of_customer(self, customer: str) -> Iterator[str]:
        """Those that have named the customer. It reads all questions, since they may be encrypted."""
        named = owners.select().where(owners.c.store == self.store, not_empty(owners.c.customers))
        for row in self.database.stream(named, owners.c.thread_id):
            if customer_mark(row.thread_id, customer) in row.customers:
                yield row.thread_id
        asked = sa.select(*questions.c["pause_id", "thread_id", "value"]).where(questions.c.store == self.store)
        for row in self.database.stream(asked, questions.c.pause_id):
            if customer in customers_in(row.value):
                yield row.thread_id

    def older_than(self, moment: datetime) -> Iterator[str]:
        """Those that have a checkpoint or a record from before it, and are not erased."""
        old = sa.select(threads.c.view, threads.c.thread_id).where(
            self._is_here(threads), threads.c.updated_at < moment, threads.c.updated_at > EPOCH
        )
        yield from (row.thread_id for row in self.database.stream(old, threads.c.view, threads.c.thread_id))
        entries = sa.select(contents.c.seq, audit.c.thread_id).join_from(contents, audit, contents.c.seq == audit.c.seq)
        entries = entries.where(audit.c.store == self.store, audit.c.at < moment, audit.c.thread_id + "" != "")
        yield from (row.thread_id for row in self.database.stream(entries, contents.c.seq))

    def copies(self) -> Iterator[tuple[str, str]]:
        """Each re-run's original, and the re-run."""
        select = sa.select(launches.c.id, launches.c.thread_id, launches.c.origin)
        rows = self.database.stream(
            select.where(launches.c.store + "" == self.store, launches.c.origin.is_not(None)), launches.c.id
        )
        return ((row.origin["thread_id"], row.thread_id) for row in rows if row.origin)

    def last_act(self) -> datetime:
        """When anything but an erasure was last recorded, in any store."""
        select = sa.select(audit.c.at).where(audit.c.action != ERASURE).order_by(audit.c.seq.desc()).limit(1)
        return next((row.at for row in self.database.rows(select)), EPOCH)

    def _anywhere(self, test: Callable[[sa.Table], sa.ColumnElement[bool]]) -> Iterator[str]:
        for table in (owners, threads, decisions, launches, audit):
            rows = audit.outerjoin(contents, contents.c.seq == audit.c.seq) if table is audit else table
            select = sa.select(table.c.thread_id).select_from(rows).where(self._is_here(table), test(table))
            yield from (row[0] for row in self.database.rows(select.distinct()) if row[0] is not None)

    def _is_here(self, table: sa.Table) -> sa.ColumnElement[bool]:
        if table is threads:
            return threads.c.view.in_(sa.select(views.c.id).where(views.c.store == self.store))
        return table.c.store == self.store
