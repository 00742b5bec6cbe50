"""The background work of a running desk. Each source has threads of its own, so that none can delay another."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from pausedesk.applying.dispatcher import Dispatcher
from pausedesk.applying.loops import Activity, Loop
from pausedesk.applying.slots import Slots
from pausedesk.desk.live_settings import LiveSettings
from pausedesk.desk.sources import Source, Sources
from pausedesk.store.room import Room

# One of several sources counts as behind once a look at it has lasted this long.
SLOW_SECONDS = 15
REOPEN_SECONDS = 5


@dataclass(frozen=True)
class Background:
    sources: Sources
    live: LiveSettings

    @contextmanager
    def running(
        self, *, apply: bool = True, concurrency: int | None = None, poll_seconds: float = 0.25
    ) -> Iterator[list[Activity]]:
        """Run the work in this process. The activities, which grow as sources open, say what is going wrong.

        Without `apply`, it only follows the sources and notifies, and leaves the rest to other processes.
        """
        activities: list[Activity] = []

        def start(part: Loop, source: str | None, stack: ExitStack) -> None:
            for activity in part.activities:
                activity.source = source
            activities.extend(part.activities)
            part.start()
            stack.callback(part.stop)

        def begin(name: str, stack: ExitStack, opening: Loop | None = None) -> None:
            source = self.sources[name]
            if opening and opening.is_stopping:
                return
            parts = self._parts(source, apply, concurrency, poll_seconds)
            self.sources.followers[name] = parts[0]
            for part in parts:
                start(part, name, stack)
            if opening:
                opening.finish()

        with self.live.running(), ExitStack() as stack:
            stack.callback(self.sources.followers.clear)
            start(Loop("settings", 1, self.live.beat), None, stack)
            for name in self.sources.names:
                own = stack.enter_context(ExitStack())
                if not self.sources.are_several:
                    begin(name, own)
                    continue
                opening = self.sources.followers[name] = Loop("index", REOPEN_SECONDS, lambda: None, None, SLOW_SECONDS)
                # An import that hangs must not keep the desk from stopping.
                opening.work, opening.grace = partial(begin, name, own, opening), REOPEN_SECONDS
                start(opening, name, stack)
            yield activities

    def _parts(self, source: Source, apply: bool, concurrency: int | None, poll: float) -> list[Loop]:
        """The index's loop comes first."""
        connection, slow = source.connection, SLOW_SECONDS if self.sources.are_several else None
        index = Loop("index", max(poll, connection.least_poll.total_seconds()), source.indexer.poll, None, slow)
        loops = [index, Loop("other desk", 5, source.custody.keep)]
        if not apply:
            # With no worker at all, this is the only process that can tell anyone so.
            return [
                *loops,
                *(Loop(name, *source.chores[name]) for name in ("notifications", "slack") if name in source.chores),
            ]
        database = connection.tables.database
        engines = [*[database.engine] * database.is_postgres, *connection.engines]
        slots = Slots(source.applier, concurrency, Room(engines) if engines else None)
        slots.warm_up()
        loops += [Loop(name, *chore) for name, chore in source.chores.items()]
        return [*loops, Dispatcher(source.applier, source.work_recorded, slots)]
