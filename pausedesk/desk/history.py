"""Browsing threads and their checkpoints. Lists come from the index, and one thread from the checkpoint store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from pausedesk.desk import states, timeline, waiting
from pausedesk.desk.events import Happenings
from pausedesk.desk.parts import Parts
from pausedesk.errors import BadInput, NotFound
from pausedesk.models import ids
from pausedesk.models.data import cut, now, plain
from pausedesk.models.inbox import Page
from pausedesk.models.people import Person
from pausedesk.models.threads import Pause, Thread, ThreadStatus
from pausedesk.store.database import storable
from pausedesk.store.history import Key, Saved, Trail
from pausedesk.store.thread_list import ListedThread, ThreadList, ThreadQuery
from pausedesk.summaries import masked

PAGE_SIZE = 25
STATE_BATCH = 50
STEP_BATCH = 500


@dataclass(frozen=True, kw_only=True)
class Story:
    """A thread as a whole, and one page of its timeline. Every value in it is masked."""

    status: ThreadStatus
    graph: str | None
    owner: str | None
    team: str | None
    started_at: datetime
    pauses: list[Pause]
    errors: list[str]
    """What a worker's adapter caught, unless a pause already tells of it."""
    working: timedelta
    waiting: timedelta
    resting: timedelta
    """Between one run's end and the next one's input."""
    tree: list[timeline.Branch]
    steps: list[timeline.Step]
    page: int
    pages: int


@dataclass(frozen=True, kw_only=True)
class History:
    parts: Parts

    def threads(self, who: Person, query: ThreadQuery, *, limit: int, offset: int = 0) -> Page[ListedThread]:
        """The most recently active first."""
        return self._list(who).page(query, limit=limit, offset=offset)

    def all_threads(self, who: Person, query: ThreadQuery) -> Iterator[dict[str, Any]]:
        return map(vars, self._list(who).all(query))

    def graphs(self, who: Person) -> list[str]:
        """Those that have a thread, loaded or not."""
        return self._list(who).graphs()

    def story(
        self, who: Person, thread_id: str, *, part: str | None = None, page: int | None = None, at: str | None = None
    ) -> Story:
        """`part` keeps the timeline to one subgraph, as `outer|inner`. The page defaults to `at`'s, or the last."""
        parts, thread = self.parts, self.parts.thread(who, thread_id)
        with self._trail(thread) as trail:
            happenings, counts = self._happenings(thread, trail), trail.namespaces()
            within = _within(counts, part)
            pages = max(1, -(-sum(counts[ns] for ns in (counts if within is None else within)) // PAGE_SIZE))
            page = page or (trail.position(storable(at), within) // PAGE_SIZE + 1 if at else pages)
            page = max(1, min(page, pages))
            keys = trail.keys(within=within, offset=(page - 1) * PAGE_SIZE, limit=PAGE_SIZE + 1)
            waits, rests = _waits(happenings), [waiting.span_of(rest) for rest in trail.rests()]
            steps = timeline.steps(happenings, keys[:PAGE_SIZE], next(iter(keys[PAGE_SIZE:]), None), waits)
        latest = max([thread.head, *(pause.checkpoint_id for pause in thread.pauses)])
        start, waited, idle = ids.made_at(thread.first), waiting.length(waits), waiting.length([*waits, *rests])
        pauses = [masked(pause, parts.mask) for pause in thread.pauses]
        stored = "\n".join(pause.error for pause in thread.pauses if pause.error)
        caught = [error for error in _worker_errors(thread) if error.partition(": ")[2] not in stored]
        return Story(
            status=thread.status,
            graph=thread.graph,
            owner=thread.owner,
            team=thread.team,
            started_at=start,
            pauses=pauses,
            errors=parts.mask(caught, beside=self._around(thread)),
            working=waiting.length([(start, ids.made_at(latest)), *waits, *rests]) - idle,
            waiting=waited,
            resting=idle - waited,
            tree=timeline.tree(counts),
            steps=steps,
            page=page,
            pages=pages,
        )

    def steps(self, who: Person, thread_id: str, *, part: str | None = None) -> Iterator[timeline.Step]:
        """The whole timeline, read a batch at a time."""
        thread = self.parts.thread(who, thread_id)
        with self._trail(thread) as trail:
            keys = trail.keys(within=_within(trail.namespaces(), part))
            return self._steps(thread, keys, _waits(self._happenings(thread, trail)))

    def inspect(
        self, who: Person, thread_id: str, checkpoint_id: str, *, against: str | None = None
    ) -> states.Inspection:
        """A checkpoint's state, compared with that of any other, or else with its parent's."""
        thread = self.parts.thread(who, thread_id)
        with self._trail(thread) as trail:
            row = _found(trail, checkpoint_id)
            other = _found(trail, against) if against else trail.find(row.parent) if row.parent else None
            return states.inspect(self.parts, thread, trail, row, other)

    def checkpoints(
        self, who: Person, thread_id: str, *, after: str | None = None, limit: int | None = None
    ) -> Iterator[dict[str, Any]]:
        """The objects of `history --json`, oldest first, from past the checkpoint id `after`. Refuses at once."""
        thread = self.parts.thread(who, thread_id)
        if limit is not None and limit < 0:
            raise BadInput("A limit cannot be negative")
        with self._trail(thread) as trail:
            return self._objects(thread, trail.keys(after=storable(after or ""), limit=limit))

    def _objects(self, thread: Thread, keys: Sequence[Key]) -> Iterator[dict[str, Any]]:
        around = self._around(thread)
        for start in range(0, len(keys), STATE_BATCH):
            # No transaction stays open while a slow reader takes the rows.
            with self._trail(thread) as trail:
                rows = trail.loaded(trail.saved(keys[start : start + STATE_BATCH]))
            for row in rows:
                state = states.values_of(self.parts, thread, row) if row.content else None
                yield {
                    "checkpoint_ns": row.ns,
                    "checkpoint_id": row.id,
                    "parent_checkpoint_id": row.parent,
                    "step": row.step,
                    "created_at": row.at.isoformat(),
                    "state": self.parts.mask(state, beside=around),
                    "unreadable": row.unreadable,
                }

    def _steps(self, thread: Thread, keys: Sequence[Key], waits: list[waiting.Span]) -> Iterator[timeline.Step]:
        for end in range(STEP_BATCH, len(keys) + STEP_BATCH, STEP_BATCH):
            with self._trail(thread) as trail:
                beyond = keys[end] if end < len(keys) else None
                batch = timeline.steps(self._happenings(thread, trail), keys[end - STEP_BATCH : end], beyond, waits)
            yield from batch

    def _list(self, who: Person) -> ThreadList:
        return ThreadList(self.parts.database, self.parts.index.view, self.parts.access.require(who, "read"))

    def _happenings(self, thread: Thread, trail: Trail) -> Happenings:
        decisions = self.parts.decisions.of_thread(thread.id)
        return Happenings(parts=self.parts, thread=thread, trail=trail, decisions=decisions)

    def _around(self, thread: Thread) -> Any:
        """What holds the hidden values that a subgraph's state or an error may quote."""
        return plain(thread.values) if self.parts.mask.keys else None

    @contextmanager
    def _trail(self, thread: Thread) -> Iterator[Trail]:
        with self.parts.store.snapshot() as snapshot:
            yield Trail(snapshot, thread.id)


def _waits(happenings: Happenings) -> list[waiting.Span]:
    return waiting.waits(happenings.trail.holds(), happenings.decisions, happenings.thread.pauses, now())


def _within(namespaces: dict[str, int], part: str | None) -> list[str] | None:
    return None if part is None else [ns for ns in namespaces if ids.without_ids(ns) == part]


def _found(trail: Trail, checkpoint_id: str) -> Saved:
    if row := trail.find(storable(checkpoint_id)):
        return row
    raise NotFound(f"This thread has no checkpoint {cut(checkpoint_id, 64)!r}")


def _worker_errors(thread: Thread) -> list[str]:
    results = (value.get("artifacts") for value in thread.values.values() if isinstance(value, dict))
    errors = (artifacts.get("error") for artifacts in results if isinstance(artifacts, dict))
    return [f"{e['kind']}: {e['detail']}" for e in errors if isinstance(e, dict) and {"kind", "detail"} <= e.keys()]
