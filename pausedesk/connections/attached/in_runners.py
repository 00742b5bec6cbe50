"""The applier that has each step made in a runner process, within its graph's time limit."""

from pausedesk.applying.applier import Applier
from pausedesk.applying.steps import Progress, Steps
from pausedesk.connections.attached.runners import Died
from pausedesk.connections.interface import Pool
from pausedesk.errors import Unavailable
from pausedesk.sections import TIME_LIMIT, SourceSettings


class InRunners(Applier):
    has_processes = True

    def __init__(self, steps: Steps, pool: Pool, settings: SourceSettings) -> None:
        super().__init__(steps.tables.launches, lambda: steps.resumer.graphs, self._in_runner, pool.drain)
        self._steps, self._pool, self._source = steps, pool, settings.name
        self._limits = {name: it.time_limit for name, it in settings.graphs.items() if it.time_limit != TIME_LIMIT}

    def warm_up(self, concurrency: int = 1) -> None:
        self._pool.warm_up(self._source, concurrency)

    def _in_runner(self, thread_id: str) -> Progress:
        work = self._steps.recorded(thread_id) if self._limits else []
        limit = self._limits.get(work[0].graph or "", TIME_LIMIT) if work else TIME_LIMIT
        try:
            return self._pool.step(self._source, thread_id, limit)
        except Died as death:
            if not death.begun and self._steps.recorded(thread_id):
                raise Unavailable(f"The thread {thread_id!r} could not be read. {death.failure.error}") from None
            self._steps.note_death(thread_id, death.begun, death.failure)
            return "more"
