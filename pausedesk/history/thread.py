"""One thread's history, read from its source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from pausedesk.errors import BadInput, NotFound, Unreadable
from pausedesk.history import durations, inspection, timeline
from pausedesk.history.events import EventReader
from pausedesk.models import ids
from pausedesk.models.data import batched, cut, now, storable
from pausedesk.models.inbox import last_page
from pausedesk.models.people import Person
from pausedesk.models.threads import RERUN_KEY, Pause, Thread, ThreadStatus
from pausedesk.rules.access import Access
from pausedesk.store.checkpoints.log import Key, Saved
from pausedesk.threads.backend import CheckpointLog
from pausedesk.threads.reader import ThreadReader
from pausedesk.threads.state import StateReader
from pausedesk.threads.tables import Tables

PAGE_SIZE = 25
STATE_BATCH = 50
STEP_BATCH = 500
TOO_DEEP = "its state is nested too deeply"


@dataclass(frozen=True, kw_only=True)
class Story:
    """A thread as a whole, and one page of its timeline. Every value in it is masked."""

    status: ThreadStatus
    graph: str | None
    owner: str | None
    team: str | None
    started_at: datetime
    pauses: list[Pause]
    refusals: dict[str, list[str]]
    """See `Thread.refusals`."""
    rerun_of: str | None
    errors: list[str]
    """The errors that `worker_node` caught and stored in the state, except those that a pause already shows."""
    working: timedelta
    waiting: timedelta
    resting: timedelta
    """Between one run's end and the next one's input."""
    tree: list[timeline.Branch]
    steps: list[timeline.Step]
    page: int
    pages: int


@dataclass(frozen=True)
class ThreadHistory:
    access: Access
    reader: ThreadReader
    states: StateReader
    tables: Tables

    def thread(self, who: Person, thread_id: str) -> Thread:
        """The thread, fresh from the source and not masked."""
        return self.reader.visible(self.access.require(who, "read"), thread_id)

    def story(
        self, who: Person, thread_id: str, *, part: str | None = None, page: int | None = None, at: str | None = None
    ) -> Story:
        """`part` keeps the timeline to one subgraph, as `outer|inner`. The page defaults to `at`'s, or the last."""
        thread = self.thread(who, thread_id)
        with self.reader.backend.checkpoints(thread.id) as log:
            events, counts = self._events(thread, log), log.namespaces()
            within = _within(counts, part)
            pages = last_page(sum(counts[ns] for ns in (counts if within is None else within)), PAGE_SIZE)
            page = page or (last_page(log.position(storable(at), within) + 1, PAGE_SIZE) if at else pages)
            page = max(1, min(page, pages))
            keys = log.keys(within=within, offset=(page - 1) * PAGE_SIZE, limit=PAGE_SIZE + 1)
            waits, rests = _waits(events), [durations.span_of(rest) for rest in log.rests()]
            beyond = next(iter(keys[PAGE_SIZE:]), None)
            steps = timeline.steps(events, self.reader.task_names, keys[:PAGE_SIZE], beyond, waits)
        latest = max([thread.head, *(pause.checkpoint_id for pause in thread.pauses)])
        start, waited, idle = ids.made_at(thread.first), durations.length(waits), durations.length([*waits, *rests])
        stored = "\n".join(pause.error for pause in thread.pauses if pause.error)
        caught = [error for error in _worker_errors(thread) if error.partition(": ")[2] not in stored]
        return Story(
            status=thread.status,
            graph=thread.graph,
            owner=thread.owner,
            team=thread.team,
            started_at=start,
            pauses=thread.shown(thread.pauses),
            refusals=thread.refusals,
            rerun_of=thread.metadata.get(RERUN_KEY),
            errors=thread.shown(caught),
            working=durations.length([(start, ids.made_at(latest)), *waits, *rests]) - idle,
            waiting=waited,
            resting=idle - waited,
            tree=timeline.tree(counts),
            steps=steps,
            page=page,
            pages=pages,
        )

    def steps(
        self, who: Person, thread_id: str, *, part: str | None = None, after: str = ""
    ) -> Iterator[timeline.Step]:
        """The timeline after a checkpoint, or all of it, read a batch at a time."""
        thread = self.thread(who, thread_id)
        with self.reader.backend.checkpoints(thread.id) as log:
            keys = log.keys(within=_within(log.namespaces(), part), after=after)
            return self._steps(thread, keys, _waits(self._events(thread, log)))

    def inspect(
        self, who: Person, thread_id: str, checkpoint_id: str, *, against: str | None = None
    ) -> inspection.Inspection:
        """A checkpoint's state, compared with that of any other, or else with its parent's."""
        thread = self.thread(who, thread_id)
        with self.reader.backend.checkpoints(thread.id) as log:
            row = found_in(log, checkpoint_id)
            other = found_in(log, against) if against else log.find(row.parent) if row.parent else None
            try:
                return inspection.inspect(self.states, thread, log, row, other)
            except RecursionError:
                raise Unreadable(f"This checkpoint cannot be shown: {TOO_DEEP}") from None

    def state(self, who: Person, thread_id: str, checkpoint_id: str) -> Any:
        """One checkpoint's state, masked. None if it cannot be read."""
        thread = self.thread(who, thread_id)
        with self.reader.backend.checkpoints(thread.id) as log:
            row = found_in(log, checkpoint_id)
        return next(self._checkpoint_objects(thread, [(row.ns, row.id)]))["state"]

    def checkpoints(
        self,
        who: Person,
        thread_id: str,
        *,
        part: str | None = None,
        after: str | None = None,
        limit: int | None = None,
    ) -> Iterator[dict[str, Any]]:
        """The objects of `history --json`, oldest first, starting after the checkpoint id `after`.

        Access is checked by this call, and not later when the iterator is first read.
        """
        thread = self.thread(who, thread_id)
        if limit is not None and limit < 0:
            raise BadInput("A limit cannot be negative")
        with self.reader.backend.checkpoints(thread.id) as log:
            within = None if part is None else _within(log.namespaces(), part)
            return self._checkpoint_objects(thread, log.keys(within=within, after=storable(after or ""), limit=limit))

    def _checkpoint_objects(self, thread: Thread, keys: Sequence[Key]) -> Iterator[dict[str, Any]]:
        for batch in batched(keys, STATE_BATCH):
            # Read each batch in a transaction of its own, so that none stays open during a slow download.
            with self.reader.backend.checkpoints(thread.id) as log:
                rows = log.loaded(log.saved(batch))
            for row in rows:
                try:
                    state = thread.shown(inspection.values_of(self.states, thread, row)) if row.content else None
                except RecursionError:
                    state, row.unreadable = None, TOO_DEEP
                yield {
                    "checkpoint_ns": row.ns,
                    "checkpoint_id": row.id,
                    "parent_checkpoint_id": row.parent,
                    "step": row.step,
                    "created_at": row.at.isoformat(),
                    "state": state,
                    "unreadable": row.unreadable,
                }

    def _steps(self, thread: Thread, keys: Sequence[Key], waits: list[durations.Span]) -> Iterator[timeline.Step]:
        for end in range(STEP_BATCH, len(keys) + STEP_BATCH, STEP_BATCH):
            with self.reader.backend.checkpoints(thread.id) as log:
                beyond = keys[end] if end < len(keys) else None
                batch = timeline.steps(
                    self._events(thread, log), self.reader.task_names, keys[end - STEP_BATCH : end], beyond, waits
                )
            yield from batch

    def _events(self, thread: Thread, log: CheckpointLog) -> EventReader:
        decisions, launches = self.tables.decisions.of_thread(thread.id), self.tables.launches.of_thread(thread.id)
        return EventReader(self.tables, thread, log, decisions, launches)


def _waits(events: EventReader) -> list[durations.Span]:
    return durations.waits(events.log.holds(), events.decisions, events.thread.pauses, now())


def _within(namespaces: dict[str, int], part: str | None) -> list[str] | None:
    return None if part is None else [ns for ns in namespaces if ids.without_ids(ns) == part]


def found_in(log: CheckpointLog, checkpoint_id: str) -> Saved:
    if row := log.find(storable(checkpoint_id)):
        return row
    raise NotFound(f"This thread has no checkpoint {cut(checkpoint_id, 64)!r}")


def _worker_errors(thread: Thread) -> list[str]:
    results = (value.get("artifacts") for value in thread.values.values() if isinstance(value, dict))
    errors = (artifacts.get("error") for artifacts in results if isinstance(artifacts, dict))
    return [f"{e['kind']}: {e['detail']}" for e in errors if isinstance(e, dict) and {"kind", "detail"} <= e.keys()]
