"""Where each source's rows are in the desk database. Lists need no more, so they work while a source is down."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from pausedesk.errors import BadInput, NotAllowed
from pausedesk.models.data import cut, storable
from pausedesk.models.people import Person, Scope
from pausedesk.store.desk.database import Database, visible
from pausedesk.store.desk.index import Index
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import audit, decisions, erasures, launches, pauses, threads, views

_NEWEST = Statement(
    sa.select(views.c.id).where(views.c.store == sa.bindparam("store")).order_by(views.c.opened_at.desc()).limit(1)
)
_WITHDRAWN = audit.select().where(audit.c.action.in_(("expired", "cancelled"))).subquery()


@dataclass
class Shelf:
    database: Database
    source: str
    store: str
    index: Index | None = None
    """Set once the source is open."""

    @property
    def view(self) -> int:
        """Of a source that does not open, the view that was last written."""
        if self.index:
            return self.index.view
        return next((row.id for row in self.database.rows(_NEWEST, store=self.store)), -1)

    def has_pause(self, pause_id: str) -> bool:
        own, pause_id = sa.select(views.c.id).where(views.c.store == self.store), storable(pause_id)
        listed = sa.exists().where(pauses.c.id == pause_id, pauses.c.view.in_(own))
        ended = (
            sa.exists().where(it.c.store == self.store, it.c.pause_id == pause_id) for it in (decisions, _WITHDRAWN)
        )
        return self._any(listed, *ended)

    def has_thread(self, thread_id: str, scope: Scope | None) -> bool:
        """A thread that is only being launched counts too, and so does an erased one."""
        places = {threads: threads.c.view == self.view} | {it: it.c.store == self.store for it in (launches, decisions)}
        erased = sa.select(erasures, sa.null().label("owner")).filter_by(store=self.store).subquery()
        return self._any(
            sa.exists().where(erased.c.thread_id == storable(thread_id), visible(erased, scope)),
            *(
                sa.exists().where(here, table.c.thread_id == storable(thread_id), visible(table, scope))
                for table, here in places.items()
            ),
        )

    def has_launch(self, launch_id: int) -> bool:
        return self._any(sa.exists().where(launches.c.id == launch_id, launches.c.store == self.store))

    def _any(self, *tests: sa.Exists) -> bool:
        return any(self.database.rows(sa.select(*tests))[0])


@dataclass(frozen=True)
class Shelves:
    """The sources whose rows a person may list."""

    by_source: Mapping[str, Shelf]

    def of(self, who: Person, source: str | None = None) -> list[Shelf]:
        """That of the source, or else all. A token that is tied to a source gets no other."""
        if who.source and source not in (None, "", who.source):
            raise NotAllowed(f"This token is for the source {who.source} only")
        if not (source := source or who.source):
            return list(self.by_source.values())
        if source not in self.by_source:
            known = "" if who.source else f" It has: {', '.join(self.by_source)}"
            raise BadInput(f"This desk has no source named {cut(source, 64)!r}.{known}")
        return [self.by_source[source]]


def sources_by_store(shelves: Iterable[Shelf]) -> dict[str, str]:
    return {shelf.store: shelf.source for shelf in shelves}
