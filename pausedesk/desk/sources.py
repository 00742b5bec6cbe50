"""A desk's sources: finds the one that something belongs to, and opens each when it is first needed."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pausedesk.errors import Ambiguous, DeskError, NotFound, Refused, Unavailable
from pausedesk.models.data import batched, cut
from pausedesk.models.people import Person
from pausedesk.models.threads import DEFAULT_SOURCE, Shows
from pausedesk.rules.access import Access
from pausedesk.rules.masking import Mask, R
from pausedesk.store.desk.shelves import Shelves

if TYPE_CHECKING:
    from pausedesk.applying.applier import Applier
    from pausedesk.applying.loops import Activity
    from pausedesk.channels.notices import Notices
    from pausedesk.channels.webhooks import Webhooks
    from pausedesk.connections.feed import Feed
    from pausedesk.connections.interface import Connection
    from pausedesk.desk.automatic import AutomaticRules
    from pausedesk.desk.custody import Custody
    from pausedesk.desk.doctor import Doctor
    from pausedesk.desk.launcher import Launcher
    from pausedesk.desk.open_pauses import OpenPauses
    from pausedesk.desk.queue import Queue
    from pausedesk.desk.reruns import Reruns
    from pausedesk.desk.results import Results
    from pausedesk.desk.reviews import Reviews
    from pausedesk.desk.voting import Voting
    from pausedesk.graphs.registry import Registry
    from pausedesk.history.consequences import Consequences
    from pausedesk.history.eraser import Eraser
    from pausedesk.history.thread import ThreadHistory
    from pausedesk.plugin import Chore, Plugin
    from pausedesk.threads.indexer import Indexer

# How long a caller waits for a source that another is opening.
OPENING_SECONDS = 10
BATCH = 200


@dataclass(frozen=True, kw_only=True)
class Source:
    """One application in one environment, and what can be done with its threads."""

    name: str
    connection: "Connection"
    registry: "Registry"
    plugins: dict[str | None, "Plugin"]
    """The plug-in of each graph that has one."""
    pauses: "OpenPauses"
    reviews: "Reviews"
    voting: "Voting"
    queue: "Queue"
    results: "Results"
    feed: "Feed"
    launcher: "Launcher"
    reruns: "Reruns"
    history: "ThreadHistory"
    consequences: "Consequences"
    eraser: "Eraser"
    automatic: "AutomaticRules"
    doctor: "Doctor"
    custody: "Custody"
    notices: "Notices"
    webhooks: "Webhooks"
    indexer: "Indexer"
    applier: "Applier"
    chores: dict[str, "Chore"]
    work_recorded: threading.Event


class Sources:
    """A caller gets a source only through here, so that a token which is tied to one reaches no other."""

    def __init__(self, access: Access, shelves: Shelves, mask: Mask, opener: Callable[[str], Source]) -> None:
        self._access, self._shelves, self._mask, self._opener = access, shelves, mask, opener
        self.names = list(shelves.by_source)
        self._open: dict[str, Source] = {}
        self._locks = {name: threading.Lock() for name in self.names}
        self.followers: dict[str, Activity] = {}
        """What keeps each source's index up to date, in a process that does."""

    @property
    def are_several(self) -> bool:
        return len(self.names) > 1

    def __getitem__(self, name: str) -> Source:
        """For the desk's own work. Raises if the source does not open, and tries again at the next call."""
        if name not in self._open:
            if not self._locks[name].acquire(timeout=OPENING_SECONDS):
                raise Unavailable(f"The source {name} is still being opened")
            try:
                self._open[name] = self._open.get(name) or self._opener(name)
            except DeskError as error:
                # Its fault is not the caller's, who should try again later.
                raise (
                    Unavailable(f"The source {name} does not open. {error}") if self.are_several else error
                ) from None
            finally:
                self._locks[name].release()
        return self._open[name]

    def opened(self, who: Person) -> list[Source]:
        """Those that are open already."""
        return [self._open[shelf.source] for shelf in self._shelves.of(who) if shelf.source in self._open]

    def behind(self, name: str) -> str | None:
        """Why one of several sources should not be waited for just now."""
        return follower.problem if self.are_several and (follower := self.followers.get(name)) else None

    def named(self, who: Person, name: str | None = None) -> Source:
        """With no name, the token's own source, the only one, or `default`."""
        names = [shelf.source for shelf in self._shelves.of(who, name)]
        if len(names) > 1 and DEFAULT_SOURCE not in names:
            raise Ambiguous("This desk has several sources", names)
        return self[names[0] if len(names) == 1 else DEFAULT_SOURCE]

    def of_pause(self, who: Person, pause_id: str) -> Source:
        return self[self.name_of_pause(who, pause_id)]

    def name_of_pause(self, who: Person, pause_id: str) -> str:
        shelves = self._shelves.of(who)
        names = [shelf.source for shelf in shelves if len(shelves) == 1 or shelf.has_pause(pause_id)]
        if len(names) > 1:
            raise Refused(f"{' and '.join(names)} both have this request, since each was once the desk's only store")
        if not names:
            self._access.require(who, "read")
            raise NotFound(
                f"The request {cut(pause_id, 64)!r} is not found, or not yours. Its thread may have moved on"
            )
        return names[0]

    def of_thread(self, who: Person, thread_id: str, name: str | None = None) -> Source:
        """The name may be left out where only one source has the thread."""
        scope, shelves = self._access.require(who, "read"), self._shelves.of(who, name)
        names = [shelf.source for shelf in shelves if len(shelves) == 1 or shelf.has_thread(thread_id, scope)]
        if len(names) > 1:
            raise Ambiguous(f"Several sources have a thread {cut(thread_id, 64)!r}", names)
        if not names:
            raise NotFound(f"The thread {thread_id!r} is not found, or not yours")
        return self[names[0]]

    def of_launch(self, who: Person, launch_id: int) -> Source:
        for shelf in self._shelves.of(who):
            if shelf.has_launch(launch_id):
                return self[shelf.source]
        self._access.require(who, "read")
        raise NotFound(f"There is no launch {launch_id}")

    def with_masks(self, records: Iterable[R], *, skipping: bool = False) -> Iterator[tuple[R, Shows]]:
        """Each record with its thread's `shown`. That takes reading the thread, so a source that is down raises.

        With `skipping`, the records of one that is behind are left out, and do not keep the others from a page.
        """
        for batch in batched(records, BATCH):
            masks = {}
            if self._mask.keys:
                batch = [each for each in batch if not (skipping and each.source and self.behind(each.source))]
                for name in {each.source for each in batch if each.source and each.thread_id}:
                    masks[name] = self[name].pauses.reader.masks(it.thread_id for it in batch if it.source == name)
            yield from ((it, masks[it.source][it.thread_id] if it.source in masks else self._mask) for it in batch)
