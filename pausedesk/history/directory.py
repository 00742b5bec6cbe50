"""The list of all threads, from the index."""

from dataclasses import dataclass, replace

from pausedesk.history.export import Export
from pausedesk.models.inbox import Page
from pausedesk.models.people import Person
from pausedesk.plugin import Rulebook
from pausedesk.rules.access import Access
from pausedesk.rules.masking import WithMasks
from pausedesk.store.desk.shelves import Shelves
from pausedesk.store.desk.thread_list import ListedThread, ThreadList, ThreadQuery


@dataclass(frozen=True)
class ThreadDirectory:
    access: Access
    shelves: Shelves
    rulebook: Rulebook
    with_masks: WithMasks

    def page(self, who: Person, query: ThreadQuery, *, limit: int, offset: int = 0) -> Page[ListedThread]:
        """The most recently active first."""
        page = self._list(who, query.source).page(query, limit=limit, offset=offset)
        return replace(page, items=[*map(self._current, page.items)])

    def export(self, who: Person, query: ThreadQuery) -> Export:
        return Export(
            list(ListedThread.__dataclass_fields__),
            map(vars, map(self._current, self._list(who, query.source).all(query))),
        )

    def graphs(self, who: Person) -> list[str]:
        """Those that have a thread, loaded or not."""
        return self._list(who).graphs()

    def _current(self, thread: ListedThread) -> ListedThread:
        """A finished thread's own summary can have become untrue."""
        if thread.status != "done" or not self.rulebook.plugin(thread):
            return thread
        [(_, shown)] = self.with_masks([thread])
        standing = self.rulebook.standing(thread, thread.thread_id, shown)
        return replace(thread, summary=standing.text) if standing else thread

    def _list(self, who: Person, source: str | None = None) -> ThreadList:
        return ThreadList(self.shelves.of(who, source), self.access.require(who, "read"))
