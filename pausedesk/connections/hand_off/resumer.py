"""The `Resumer` of a desk that runs nothing."""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

from pausedesk.errors import Finding
from pausedesk.graphs.registry import Registry
from pausedesk.models.threads import Pause, Thread
from pausedesk.store.desk.takes import Takes

NO_LAUNCHES = "Launching is off, because this desk runs no graph. Your application starts and resumes its own threads."


@dataclass(frozen=True)
class HandOffResumer:
    registry: Registry
    takes: Takes
    any_question: Collection[str] = ()
    graphs: Collection[str] = ()

    def examine(self, thread: Thread) -> None:
        """No graph is needed. One that is loaded names its threads, and knows its own breakpoints."""
        thread.graph, misfit = self.registry.owner(thread)
        thread.same_question = thread.graph not in self.any_question
        attached = None if misfit else self.registry.graphs.get(thread.graph or "")
        declared = self.takes.breakpoints([pause.id for pause in thread.pauses if pause.kind == "stuck"])
        for position, pause in enumerate(thread.pauses):
            if pause.kind == "stuck" and (pause.id in declared or (attached and attached.matcher.guards(pause))):
                thread.pauses[position] = replace(pause, kind="breakpoint", guarded=True, error=None)
            elif pause.kind == "error" or (pause.kind == "stuck" and pause.error):
                # Taking an answer back would mean writing to the application's store.
                thread.pauses[position] = replace(pause, kind="error", guarded=False, answered=False)
                thread.status = "waiting" if thread.status == "waiting" else "failed"

    def warning(self, thread: Thread, pause: Pause) -> Finding | None:
        return None

    def hold(self, thread_id: str) -> AbstractContextManager[None]:
        """Every thread is the application's, so the desk never gets one."""
        return nullcontext()

    def drain(self) -> None:
        """There is no run to end."""
