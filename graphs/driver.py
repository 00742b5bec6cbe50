"""Runs a prepared graph until its thread pauses or ends. The caller holds the thread's lock."""

import asyncio
from concurrent.futures import CancelledError
from contextvars import copy_context
from typing import Any

from anyio.from_thread import BlockingPortal
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.errors import GraphDrained
from langgraph.runtime import RunControl, Runtime

from pausedesk.errors import ShuttingDown, Unavailable
from pausedesk.graphs.editing import apply_edit
from pausedesk.graphs.event_loop import on_the_loop, portal_of_run
from pausedesk.graphs.preparing import Prepared
from pausedesk.graphs.stand_ins import stop_at_config
from pausedesk.guard.hooks import GUARD
from pausedesk.guard.orders import Fault
from pausedesk.guard.watch import Guard
from pausedesk.langgraph_internals import RUNTIME, allow_stateless_subgraphs, ensure_config
from pausedesk.models.ids import without_ids
from pausedesk.models.runs import OnStep
from pausedesk.store.checkpoints.savers import DeskSaver

# Holds the id of the checkpoint that a person asked to continue from. LangGraph stores no key that starts with "__".
CONTINUED_FROM = "__pausedesk_continued_from"
_ENDS_THE_LOOP = (CancelledError, asyncio.CancelledError, KeyboardInterrupt, SystemExit)
_LOOP_ENDED = "An asynchronous node raised KeyboardInterrupt, SystemExit or CancelledError, which ended its run"

allow_stateless_subgraphs()


class Driver:
    """Asynchronous graphs all run on the portal's event loop, since their clients are often bound to one loop."""

    def __init__(self, portal: BlockingPortal) -> None:
        self._portal = portal
        self._control = RunControl()

    def drain(self) -> None:
        """Let every run finish its current step, and then end with `ShuttingDown`."""
        self._control.request_drain()

    def check_open(self) -> None:
        if self._control.drain_requested:
            raise ShuttingDown("The desk is shutting down; the run goes on when it starts again")

    def edit(self, prepared: Prepared, saver: DeskSaver, before: CheckpointTuple, edit: dict[str, Any]) -> None:
        """No node runs, but routers do, so they are given the run's context."""
        graph = prepared.attached.graph
        graph.checkpointer, config = saver, ensure_config(graph.config, prepared.config)
        config["configurable"][RUNTIME] = Runtime(context=prepared.context, store=graph.store)

        def call(edges: Runnable[Any, Any], config: RunnableConfig) -> object:
            if prepared.attached.runs_async:
                return self._portal.call(edges.ainvoke, None, config)
            return edges.invoke(None, config)

        apply_edit(graph, config, saver, before, edit, call)

    def run(self, prepared: Prepared, payload: Any, guard: Guard, on_step: OnStep | None) -> None:
        """What comes of it is left in the guard's evidence."""
        graph, config = prepared.attached.graph, prepared.config
        config["configurable"][GUARD] = guard
        options: dict[str, Any] = {
            "context": prepared.context,
            # Any other durability can lose the answer after the money has moved.
            "durability": "sync",
            "control": self._control,
            "stream_mode": "updates",
            "subgraphs": on_step is not None,
        }

        def report(chunk: Any) -> None:
            if on_step:
                namespace, update = chunk
                for node in (name for name in update if not name.startswith("__")):
                    on_step(without_ids("|".join(namespace)), node)

        async def run_async() -> None:
            async for chunk in graph.astream(payload, config, **options):
                report(chunk)

        def run_blocking() -> None:
            chunks = graph.stream(payload, config, **options)
            portal_of_run.set(self._portal)
            for chunk in chunks:
                report(chunk)

        (own := copy_context()).run(stop_at_config.set, prepared.stop_at_config)
        try:
            if prepared.attached.runs_async:
                own.run(on_the_loop, self._portal, run_async)
            else:
                own.run(run_blocking)
        except GraphDrained:
            self.check_open()
        except Unavailable:
            raise
        # A node can raise `KeyboardInterrupt` or `SystemExit`. The process that runs graphs gets neither from outside.
        except BaseException as error:
            if not (guard.evidence.failure and guard.evidence.failure.raised is error):
                guard.evidence.failure = Fault.of(error)
            if prepared.attached.runs_async and isinstance(error, _ENDS_THE_LOOP):
                guard.evidence.failure = Fault("error", _LOOP_ENDED, error)
                # Without its event loop, this process cannot take another run.
                self.drain()
