"""What an application can ask of its source. Only where it resumes its own threads may it do more than read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from pausedesk.errors import Refused
from pausedesk.models.decisions import Decision
from pausedesk.models.hand_off import FeedStatus, Handed, Position, Report
from pausedesk.models.people import Person
from pausedesk.models.threads import DEFAULT_SOURCE
from pausedesk.rules.access import Access
from pausedesk.threads.tables import Tables


@dataclass(frozen=True, kw_only=True)
class Item:
    """A decision in the feed. It holds nothing that anyone wrote."""

    id: int
    source: str
    graph: str | None
    pause_id: str
    thread_id: str
    interrupt_id: str | None
    verdict: str
    status: FeedStatus

    @classmethod
    def of(cls, decision: Decision) -> "Item":
        return cls(
            **{key: getattr(decision, key) for key in ("id", "source", "graph", "pause_id", "thread_id", "verdict")},
            interrupt_id=decision.place.get("interrupt_id"),
            status="taken" if decision.is_out else decision.status,
        )


@dataclass(frozen=True)
class Feed:
    access: Access
    tables: Tables

    @property
    def needs_reports(self) -> bool:
        return False

    def page(
        self,
        who: Person,
        *,
        thread_id: str | None = None,
        graph: str | None = None,
        status: FeedStatus | Literal["ready"] | None = None,
        after: int = 0,
        limit: int = 100,
    ) -> list[Item]:
        scope = self.access.require(who, "read")
        if status == "ready":
            self.require_takers()
        found = self.tables.takes.feed(scope, thread_id=thread_id, graph=graph, status=status, after=after, limit=limit)
        return [*map(Item.of, found)]

    def news(self, after: int | None) -> tuple[int, set[str | None]]:
        """A mark for this moment, and the threads whose decisions may have changed since an earlier one."""
        return self.tables.takes.news(after)

    @contextmanager
    def listening(self, listener: Callable[[], object]) -> Iterator[None]:
        """Have the function called whenever this process may have made news."""
        self.tables.database.listeners.add(listener)
        try:
            yield
        finally:
            self.tables.database.listeners.discard(listener)

    def require_takers(self) -> None:
        raise self._not_handed_off("carries out its decisions", "take them")

    def take(self, who: Person, decision_id: int, key: str | None = None) -> Handed:
        """Give the decision to one caller. With the same key, that caller can ask again for as long as it is out."""
        self.access.require(who, "take")
        raise self._not_handed_off("carries out its decisions", "take them")

    def outcome(
        self,
        who: Person,
        decision_id: int,
        receipt: str,
        error: str | None,
        evidence: dict[str, Any] | None = None,
        not_started: bool = False,
    ) -> Item:
        """Hear that the taker's run is over. What became of the decision rests on the guard's evidence and the rows."""
        self.access.require(who, "take")
        raise self._not_handed_off("carries out its decisions", "take them")

    def report(self, who: Person, report: Report) -> Position:
        self.access.require(who, "report")
        raise self._not_handed_off("resumes threads", "report to it")

    def _not_handed_off(self, does: str, wish: str) -> Refused:
        if (name := self.tables.source) == DEFAULT_SOURCE:
            return Refused(f"This desk {does} itself. Start it with --resume application to {wish}")
        return Refused(f'For {name}, the desk {does} itself. To {wish}, set sources.{name}.resume = "application"')
