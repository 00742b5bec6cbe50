"""Whether the desk works, and how much waits. It gives counts and names only, never a thread's content."""

from collections.abc import Callable
from dataclasses import dataclass

from pausedesk.desk.sources import Sources
from pausedesk.models.people import Person
from pausedesk.rules.access import Access
from pausedesk.store.desk import gauges
from pausedesk.store.desk.database import Database
from pausedesk.threads.shelves import Shelves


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
