"""Reads threads from their source, and adds what only the connection and the desk's own records can tell."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pausedesk.errors import Erased, NotFound, Sentence
from pausedesk.models.data import NAME_LIMIT, cut, storable
from pausedesk.models.people import Scope, covers, same_name
from pausedesk.models.threads import OWNER_KEY, TEAM_KEY, UNKNOWN_TEAM, Shows, T, Thread
from pausedesk.rules.questions import presented
from pausedesk.sections import SourceSettings
from pausedesk.store.desk.owners import Owners
from pausedesk.threads.backend import Backend
from pausedesk.threads.isolation import ALIAS, apart, isolated, stand_in
from pausedesk.threads.run_records import RunRecords
from pausedesk.threads.secrets import Secrets
from pausedesk.threads.traces import Trace, trace_at


@dataclass(frozen=True)
class ThreadReader:
    settings: SourceSettings
    salt: str
    backend: Backend
    examine: Callable[[Thread], None]
    """The connection's method of that name."""
    records: RunRecords
    task_names: Collection[str]
    owners: Owners
    secrets: Secrets
    escalations: Callable[[Thread], Collection[str]]
    """The roles to which any of a thread's pauses has been escalated."""

    def thread(self, thread_id: str, *, for_a_run: bool = False) -> Thread | None:
        """The thread as it is this moment."""
        return next(iter(self.threads([thread_id], for_a_run=for_a_run)), None)

    def visible(self, scope: Scope | None, thread_id: str) -> Thread:
        """The same, but a thread that is missing and one that the scope does not cover both raise `NotFound`."""
        thread = self.thread(thread_id := storable(thread_id))
        if thread is None or thread.is_erased:
            for erased in filter(partial(covers, scope), self.records.tables.erasures.of([thread_id]).values()):
                raise Erased(Sentence(f"The thread {thread_id!r} was erased at ", erased.at))
            thread = None
        if thread is None or not (covers(scope, thread) or self.is_escalated(scope, thread)):
            raise NotFound(f"The thread {thread_id!r} is not found, or not yours")
        return thread

    def is_escalated(self, scope: Scope | None, thread: Thread) -> bool:
        """Whoever a pause was escalated to may read its thread, to judge it and to see what came of it."""
        return bool(scope and scope.escalation_roles and scope.escalation_roles.intersection(self.escalations(thread)))

    def shown(self, value: T, thread_id: str | None = None, *, beside: Any = None) -> T:
        """`Thread.shown`, for a caller that has not read the thread. With no id, nothing is read."""
        return self.masks([thread_id])[thread_id](value, beside=beside)

    def masks(self, thread_ids: Iterable[str | None]) -> dict[str | None, Shows]:
        """Each of these threads' `shown`. For one that is gone or unreadable, it knows the desk's own records."""
        mask = self.secrets.mask
        found: dict[str | None, Shows] = dict.fromkeys(thread_ids, mask)
        if mask.keys and (wanted := [key for key in found if key is not None]):
            found |= {thread.id: thread.shown for thread in self.read(wanted)}
            found |= {key: self.secrets.recorded(key) for key in wanted if found[key] is mask}
        return found

    def threads(self, thread_ids: Sequence[str], *, for_a_run: bool = False) -> list[Thread]:
        """Those of the threads that exist. For a run, the desk's own unfinished work hides none of their pauses."""
        return self.records.add_to(self.read(thread_ids), for_a_run=for_a_run)

    def read(self, thread_ids: Sequence[str]) -> list[Thread]:
        """The threads, each with its graph, owner and team, but with nothing of the desk's own runs on it."""
        return apart(thread_ids, self._read, lambda thread_id: self.owners.recall(self._own([stand_in(thread_id)])))

    def _read(self, thread_ids: Sequence[str]) -> list[Thread]:
        threads = self.backend.read(thread_ids, self.task_names)
        if aliases := {key for key in thread_ids if key.startswith(ALIAS)}:
            threads += map(stand_in, aliases.difference(thread.id for thread in threads))
        for thread in self._own(threads):
            keys = thread.metadata
            owner = keys.get(OWNER_KEY) or keys.get(self.settings.owner_key)
            team = keys.get(TEAM_KEY) or keys.get(self.settings.team_key)
            thread.owner = None if owner in (None, "") else storable(cut(same_name(str(owner)), NAME_LIMIT))
            thread.team = None if team is None else storable(cut(str(team), NAME_LIMIT)) or UNKNOWN_TEAM
        self.owners.recall(threads)
        for thread in threads:
            with isolated(thread):
                # If the rest fails, it still hides this much.
                if recorded := self.secrets.recorded(thread.id) if self.secrets.mask.keys else None:
                    thread.shown = recorded
                self.examine(thread)
                if entries := self.settings.questions:
                    thread.pauses = [presented(each, entries, thread.source, thread.graph) for each in thread.pauses]
                if recorded:
                    thread.shown = self.secrets.of(thread, recorded)
        return threads

    def _own(self, threads: list[Thread]) -> list[Thread]:
        for thread in threads:
            thread.source, thread.salt, thread.shown = self.settings.name, self.salt, self.secrets.mask
            thread.pauses = thread.salted(thread.pauses)
        return threads

    def trace_at(self, thread_id: str, place: dict[str, Any]) -> Trace:
        with self.backend.checkpoints(thread_id) as log:
            return trace_at(log, place)
