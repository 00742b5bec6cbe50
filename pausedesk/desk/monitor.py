"""Whether the desk works, and how much waits. It gives counts and names only, never a thread's content."""

from collections.abc import Callable
from dataclasses import dataclass

from pausedesk.models.people import Person
from pausedesk.rules.access import Access
from pausedesk.store.desk import gauges
from pausedesk.store.desk.database import Database
from pausedesk.threads.backend import Backend


@dataclass(frozen=True)
class Monitor:
    access: Access
    database: Database
    store_name: str
    backend: Backend

    def work(self, who: Person) -> gauges.Work:
        return gauges.work(self.database, self.store_name, self.access.require(who, "read"))

    def databases(self) -> dict[str, bool]:
        """Whether each can be read now."""
        return {
            "desk database": _works(lambda: gauges.ping(self.database)),
            "checkpoint store": _works(lambda: self.backend.scan(None, 1)),
        }


def _works(check: Callable[[], object]) -> bool:
    try:
        check()
    # A lost table or privilege fails the check just as a lost connection does.
    except Exception:
        return False
    return True
