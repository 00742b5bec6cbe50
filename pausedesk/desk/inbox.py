"""The one inbox: lists of every source's pauses and decisions. They come from the desk database alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import get_args

from pausedesk.desk.sources import Sources
from pausedesk.models.data import digest
from pausedesk.models.decisions import Decision
from pausedesk.models.inbox import Lane, Listed, Page, PauseQuery, Rank
from pausedesk.models.money import show
from pausedesk.models.people import Person
from pausedesk.models.search import finds
from pausedesk.models.threads import Pause, PauseStatus
from pausedesk.rules.access import Access
from pausedesk.store.desk import decisions
from pausedesk.store.desk.listing import Listing, Totals
from pausedesk.store.desk.shelves import Shelves

FRESH_BATCH = 200


class Inbox:
    def __init__(self, access: Access, shelves: Shelves, sources: Sources) -> None:
        self._access, self._shelves, self._sources = access, shelves, sources
        self._listing = lru_cache(64)(lambda names: Listing(*(shelves.by_source[name] for name in names)))

    def page(self, who: Person, query: PauseQuery) -> Page[Listed]:
        return self._listed(who, query.source).page(query, self._access.require(who, "read"))

    def rank(self, who: Person, query: PauseQuery, pause_id: str, position: int | None) -> Rank | None:
        """Without the position that the pause once had, it has a rank only while it is in the list."""
        scope, listing = self._access.require(who, "read"), self._listed(who, query.source)
        if position is None and (position := listing.position(query, scope, pause_id)) is None:
            return None
        return Rank(position, listing.before(query, scope, pause_id, position))

    def totals(self, who: Person, query: PauseQuery) -> Totals:
        scope = self._access.require(who, "read")
        return self._listed(who, query.source).totals(query, scope)

    def revision(self) -> str:
        """A short text that changes whenever a list or a review may have. It says nothing of what changed."""
        names = tuple(self._sources.names)
        return digest([self._listing(names).revision(), [bool(self._sources.behind(name)) for name in names]])

    def fresh(
        self, who: Person, statuses: tuple[PauseStatus, ...], sources: Sequence[str | None] = (None,)
    ) -> Iterator[tuple[Listed, Pause]]:
        """The pauses that nobody has refused, oldest first, each read again from its source and not cut."""
        # The index calls a pause stuck whose decision is neglected. Here it goes by its own status as well.
        query = PauseQuery(lanes=get_args(Lane), statuses=(*statuses, "stopped"), limit=FRESH_BATCH)
        while sources:
            page = self._listed(who, *sources).page(query, self._access.require(who, "read"))
            items = [item for item in page.items if item.status in statuses or item.kind == "stuck"]
            found: dict[str, tuple[PauseStatus, Callable[[], Pause]]] = {}
            for name in {item.source for item in items}:
                found |= self._sources[name].reviews.of_threads({it.thread_id for it in items if it.source == name})
            for item in items:
                if item.id in found and (item.status in statuses or found[item.id][0] in statuses):
                    yield item, found[item.id][1]()
            if page.next is None:
                return
            query = replace(query, after=page.next)

    def decided(
        self, who: Person, *, source: str = "", search: str = "", limit: int = 50, offset: int = 0, since: int = 0
    ) -> Page[Decision]:
        scope, shelves = self._access.require(who, "read"), self._shelves.of(who, source)
        page = decisions.page(shelves, scope, search=search, limit=limit, offset=offset, since=since)
        shown = [(show(each), show.keys) for each, show in self._sources.with_masks(page.items, skipping=True)]
        # A title that was stored before its key was masked must not be found by the hidden value.
        items = [each for each, masked in shown if not masked or _is_found(each, search)]
        return replace(page, items=items, total=page.total - len(page.items) + len(items))

    def _listed(self, who: Person, *sources: str | None) -> Listing:
        return self._listing(tuple(shelf.source for name in sources for shelf in self._shelves.of(who, name)))


def _is_found(decision: Decision, search: str) -> bool:
    amount = show(decision.amount, decision.currency) if decision.amount and decision.currency else ""
    return finds(search, decision.title, decision.thread_id, *decision.decided_by, amount, amount.replace(",", ""))
