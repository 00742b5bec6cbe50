"""Launches, and the work that is recorded but not finished."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from pausedesk.models.data import now, storable
from pausedesk.models.decisions import Launch
from pausedesk.models.people import Scope
from pausedesk.store.desk.database import OfStore, record, visible
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import decisions, launches

_STORE = sa.bindparam("in_store", type_=sa.Text)
_HERE = launches.select().where(launches.c.store == _STORE)
_BY_ID = Statement(_HERE.where(launches.c.id == sa.bindparam("launch")))
_BY_KEY = Statement(_HERE.where(launches.c.key == sa.bindparam("key")))
_OF_THREAD = Statement(_HERE.where(launches.c.thread_id == sa.bindparam("thread")))
_CHANGE = Statement(launches.update().where(launches.c.id == sa.bindparam("launch")))
_ADD = Statement(launches.insert().returning(launches))


class Launches(OfStore):
    def add(self, **values: Any) -> Launch:
        fresh = {"store": self.store, "status": "recorded", "attempts": 0, "created_at": now()}
        return record(Launch, self.database.change(_ADD, **values | fresh)[0])

    def get(self, launch_id: int) -> Launch | None:
        return next(iter(self._records(Launch, _BY_ID, launch=launch_id)), None)

    def by_key(self, key: str) -> Launch | None:
        return next(iter(self._records(Launch, _BY_KEY, key=key)), None)

    def of_thread(self, thread_id: str) -> list[Launch]:
        """Oldest first."""
        return sorted(self._records(Launch, _OF_THREAD, thread=thread_id), key=lambda launch: launch.id)

    def change(self, launch: Launch, **values: Any) -> None:
        self.database.change(_CHANGE, launch=launch.id, **values)

    def finish(self, launch: Launch, error: str | None) -> None:
        self.change(
            launch, status="failed" if error else "applied", detail=error and storable(error), finished_at=now()
        )

    def unfinished(self, scope: Scope | None = None) -> int:
        where = (launches.c.store == self.store, launches.c.status == "recorded", visible(launches, scope))
        return int(self.database.rows(sa.select(sa.func.count()).select_from(launches).where(*where))[0][0])

    def graphs_with_work(self) -> list[str]:
        queries = (
            sa.select(table.c.graph).where(table.c.store == self.store, table.c.status == "recorded")
            for table in (decisions, launches)
        )
        return [row.graph for row in self.database.rows(sa.union(*queries)) if row.graph]

    def due(self, graphs: Collection[str], limit: int | None = None, *, postponed: bool = False) -> list[str]:
        """The threads of these graphs that have work to do: decisions first, then launches, each oldest first.

        Work that was tried before comes last, since it may hang or crash again.

        With `postponed`, those whose decision waits for another decision instead.
        """
        calls = ((select, {"in_store": self.store}) for select in _due(tuple(graphs), limit, postponed))
        return list(dict.fromkeys(row.thread_id for rows in self.database.rows_of_each(*calls) for row in rows))


@lru_cache(maxsize=64)
def _due(graphs: tuple[str, ...], limit: int | None, postponed: bool) -> list[Statement]:
    def of(table: sa.Table) -> Statement:
        select = sa.select(table.c.thread_id).where(
            table.c.store == _STORE,
            table.c.status == "recorded",
            table.c.graph.in_(graphs),
            ~table.c.for_application if table is decisions else sa.true(),
            table.c.detail.is_not(None) if postponed else table.c.detail.is_(None),
        )
        return Statement(select.order_by(table.c.attempts, table.c.id).limit(limit))

    return [of(decisions), of(launches)]
