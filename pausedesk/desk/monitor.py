"""Whether the desk works, and how much waits. It gives counts and names only, never a thread's content."""

from collections.abc import Callable
from dataclasses import dataclass

from pausedesk.desk.sources import Sources
from pausedesk.errors import Finding
from pausedesk.models.inbox import PauseQuery
from pausedesk.models.people import Person
from pausedesk.models.threads import DEFAULT_SOURCE
from pausedesk.rules.access import Access
from pausedesk.store.desk import gauges
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.listing import Listing
from pausedesk.store.desk.shelves import Shelf, Shelves
from pausedesk.store.desk.stores import KnownStores

_NAME_IT = "If they are still to be decided, give that address to a source."


@dataclass(frozen=True)
class Monitor:
    access: Access
    shelves: Shelves
    sources: Sources
    database: Database

    def work(self, who: Person) -> dict[str, gauges.Work]:
        """By source."""
        scope = self.access.require(who, "read")
        return {shelf.source: gauges.work(self.database, shelf.store, scope) for shelf in self.shelves.of(who)}

    def left_behind(self) -> list[Finding]:
        """A source that is removed, or renamed along with its file of reports, takes its requests off the inbox."""
        # On PostgreSQL, they may well be another desk's.
        if self.database.is_postgres or list(self.shelves.by_source) == [DEFAULT_SOURCE]:
            return []
        own = {shelf.store for shelf in self.shelves.by_source.values()}
        others = {it.name: it.address for it in KnownStores(self.database).all().values() if it.name not in own}
        return [
            Finding("warning", f"Requests waited in {address}, which no source names now: {count:,}.", _NAME_IT)
            for store, address in others.items()
            if (count := Listing(Shelf(self.database, "", store)).totals(PauseQuery(), None).count)
        ]

    def databases(self) -> dict[str, bool]:
        """Whether each that the desk cannot do without can be read now. One of several sources is no such thing."""
        checks = {"desk database": _works(lambda: gauges.ping(self.database))}
        if not self.sources.are_several:
            checks["checkpoint store"] = _works(
                lambda: self.sources[self.sources.names[0]].connection.backend.scan(None, 1)
            )
        return checks


def _works(check: Callable[[], object]) -> bool:
    try:
        check()
    # A lost table or privilege fails the check just as a lost connection does.
    except Exception:
        return False
    return True
