"""The ready worker: takes the decisions of some graphs, and resumes their threads until it is told to stop."""

import asyncio
import copy
import inspect
import math
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from types import FrameType
from typing import Any

from langgraph.pregel import Pregel

from pausedesk_client._calls import DeskError, Flow, log
from pausedesk_client._flows import UNNAMED, Flows, Wait
from pausedesk_client._guard.hooks import GUARD
from pausedesk_client._records import Decision

Prepare = Callable[[Decision], Any]
# After the desk has failed on a call.
REST_SECONDS = 2


@dataclass
class Worker:
    run: Callable[[Flow[Any]], Awaitable[Any]]
    take: Callable[[Flows, Wait], Awaitable[Decision]]
    """Gives a decision back if it is cancelled while it takes that."""
    patience: float
    prepare: Prepare | None
    concurrency: int
    is_blocking: bool
    """Whether every graph is run with `invoke`, in a thread."""

    async def work(self, graphs: Any, stop: threading.Event | asyncio.Event | None) -> None:
        by_name, stopping = self._checked(graphs), threading.Event()
        lanes = {name: Flows(math.inf, None, if_wanted=graph.checkpointer) for name, graph in by_name.items()}
        self._running: set[asyncio.Task[None]] = set()
        self._threads = ThreadPoolExecutor(self.concurrency * len(lanes), "pausedesk-worker")
        with _on_signals(stopping.set), self._threads:
            loops = [asyncio.create_task(self._serve(name, by_name[name], lanes[name])) for name in lanes]
            if None not in lanes:
                loops.append(asyncio.create_task(self._tell_of_others({*lanes})))
            try:
                while not (stopping.is_set() or (stop and stop.is_set())):
                    for failed in (await asyncio.wait(loops, timeout=0.05, return_when=asyncio.FIRST_COMPLETED))[0]:
                        failed.result()
            finally:
                for flows in lanes.values():
                    flows.patience = self.patience
                for loop in loops:
                    loop.cancel()
                while pending := [task for task in (*loops, *self._running) if not task.done()]:
                    # Cancelling the worker once more must not cut a run off either.
                    with suppress(asyncio.CancelledError):
                        await asyncio.wait(pending)

    def _checked(self, graphs: Any) -> dict[str | None, Any]:
        """By the feed's filter for each."""
        named = isinstance(graphs, Mapping)
        found: dict[str | None, Any] = {key or UNNAMED: it for key, it in graphs.items()} if named else {None: graphs}
        if not found or self.concurrency < 1:
            raise ValueError("A worker needs a graph, and a concurrency of 1 or more")
        for name, graph in found.items():
            it = f"The graph {name!r}" if name else "The graph"
            if not (isinstance(graph, Pregel) and hasattr(graph.checkpointer, "get_tuple")):
                raise ValueError(f"{it} must be compiled, with the checkpointer that has its threads")
            if graph.context_schema and not self.prepare:
                raise ValueError(
                    f"{it} takes a context, which LangGraph does not store. Pass prepare=lambda decision: "
                    "{'context': ...}, with None if your application gives it none"
                )
        return found

    async def _serve(self, name: str | None, graph: Any, flows: Flows) -> None:
        """Each graph has slots of its own, so that a slow one holds up no other."""
        slots = asyncio.Semaphore(self.concurrency)
        is_blocking = self.is_blocking or await _only_blocks(graph.checkpointer)
        while True:
            await slots.acquire()
            decision = await _again_after_faults(lambda: self.take(flows, Wait(None, name, None)))
            self._running.add(task := asyncio.create_task(self._carry_out(decision, graph, flows, is_blocking)))
            task.add_done_callback(self._running.discard)
            task.add_done_callback(lambda _: slots.release())

    async def _carry_out(self, decision: Decision, graph: Any, flows: Flows, is_blocking: bool) -> None:
        guard, error = decision.guard, None
        assert guard is not None
        try:
            given = await self._call(self.prepare, decision) if self.prepare else {}
            graph, config, context = _prepared(graph, decision, given)
            # Any other durability can lose the answer after the money has moved.
            resume = partial(graph.invoke if is_blocking else graph.ainvoke, context=context, durability="sync")
            await self._call(resume, decision.command, config)
        # A node can raise `SystemExit` or `CancelledError`. Nothing else cancels this task.
        except BaseException as raised:
            error = raised
            log.error("Decision %d on the thread %r failed", decision.id, decision.thread_id, exc_info=raised)
        if guard.met_breakpoint and not error:
            try:
                await self.run(flows.breakpoint(decision.thread_id))
            except Exception as failure:
                # After a graph's last node, a breakpoint holds nothing.
                if getattr(failure, "code", None) != "refused":
                    log.warning("The breakpoint of the thread %r was not reported: %r", decision.thread_id, failure)
        await self.run(flows.finish(decision, error, not_started=bool(error) and not guard.evidence.began))

    async def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if not inspect.iscoroutinefunction(function):
            call = partial(copy_context().run, _without_stop_iteration, function, *arguments)
            result = await asyncio.get_running_loop().run_in_executor(self._threads, call)
        else:
            result = function(*arguments)
        return await result if inspect.isawaitable(result) else result

    async def _tell_of_others(self, own: set[str | None]) -> None:
        """Of decisions that this worker leaves alone, as it would in silence if a name were mistyped."""
        flows, after, told = Flows(math.inf, None), "0", set(own)
        while True:
            page = await _again_after_faults(partial(self._ready, flows, after))
            for item in page["items"]:
                if not item["graph"] and UNNAMED not in own:
                    log.warning(
                        "The thread %r names no graph, so this worker leaves its decision alone. Run each graph with "
                        'metadata={"graph_id": NAME}. For threads without it, give work() a graph under the key None',
                        item["thread_id"],
                    )
                elif item["graph"] and item["graph"] not in told:
                    told.add(item["graph"])
                    log.warning("work() was given no graph %r, so it leaves its decisions to others", item["graph"])
            after = page["next"]

    def _ready(self, flows: Flows, after: str) -> Awaitable[Any]:
        return self.run(flows.ready(Wait(None, None, None), after, math.inf))


async def _only_blocks(saver: Any) -> bool:
    try:
        await saver.aget_tuple({"configurable": {"thread_id": "pausedesk-proof", "checkpoint_ns": ""}})
    except Exception as error:
        return isinstance(error, NotImplementedError)
    return False


def _without_stop_iteration(function: Callable[..., Any], *arguments: Any) -> Any:
    """A future cannot hold that error, and would never be done."""
    try:
        return function(*arguments)
    except StopIteration as error:
        raise RuntimeError("StopIteration was raised") from error


async def _again_after_faults(call: Callable[[], Awaitable[Any]]) -> Any:
    """A refusal, as of the token, is raised. That would not mend by itself."""
    while True:
        try:
            return await call()
        except DeskError as error:
            if error.code != "failed":
                raise
            log.warning("%s", error)
        await asyncio.sleep(REST_SECONDS)


def _prepared(graph: Any, decision: Decision, given: Any) -> tuple[Any, dict[str, Any], Any]:
    """The graph, the config and the context of one run."""
    if not isinstance(given, Mapping) or given.keys() - {"context", "config", "store"}:
        raise TypeError("prepare must return a dict with any of context, config and store")
    config, stored = dict(given.get("config") or {}), decision.config
    own = config.get("configurable", {})
    config["configurable"] = {**stored["configurable"], **own, "thread_id": decision.thread_id, GUARD: decision.guard}
    # LangGraph stores the metadata's value where the two differ.
    unchanged = {key: value for key, value in stored["metadata"].items() if key not in own}
    config["metadata"] = unchanged | config.get("metadata", {})
    if "store" in given:
        graph = copy.copy(graph)
        graph.store = None if given["store"] is False else given["store"]
    return graph, config, given.get("context")


@contextmanager
def _on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """A handler that the application or its web server has set is still called."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT) if is_main}

    def handle(number: int, frame: FrameType | None) -> None:
        stop()
        if callable(theirs := before[signal.Signals(number)]) and theirs is not signal.default_int_handler:
            theirs(number, frame)

    for number in before:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, theirs in before.items():
            if signal.getsignal(number) is handle and theirs is not None:
                signal.signal(number, theirs)
