"""Whether the desk works, and how much waits. Nothing here holds anyone's text."""

from collections.abc import Callable
from dataclasses import dataclass

from pausedesk.desk.parts import Parts
from pausedesk.models.people import Person
from pausedesk.store import gauges


@dataclass(frozen=True, kw_only=True)
class Monitor:
    parts: Parts

    def work(self, who: Person) -> gauges.Work:
        return gauges.work(self.parts.database, self.parts.store_name, self.parts.access.require(who, "read"))

    def databases(self) -> dict[str, bool]:
        """Whether each can be read now."""
        return {
            "desk database": _works(lambda: gauges.ping(self.parts.database)),
            "checkpoint store": _works(lambda: self.parts.store.thread_ids(None, 1)),
        }


def _works(check: Callable[[], object]) -> bool:
    try:
        check()
    # A lost table or privilege fails the check just as a lost connection does.
    except Exception:
        return False
    return True
