"""The two clients. Each only carries out the steps of the conversations in `_flows.py`."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakSet

import httpx

from pausedesk_client._calls import Flow, Read, Send, Sleep, T
from pausedesk_client._flows import Flows, Wait
from pausedesk_client._records import Decision, Status

# A stream that its reader has left ends a moment later. Leaving the block waits this long for that.
CLOSING_SECONDS = 0.5
CONCURRENCY = 4


def _may_go_on(decision: Decision, error: BaseException | None) -> bool:
    return decision.guard is not None and decision.guard.may_go_on(has_failed=error is not None)


def _is_handed_on(decision: Decision, error: BaseException | None) -> bool:
    """The outcome of such a run is sent once it has ended, and the block does not wait for that."""
    return decision.guard is not None and decision.guard.is_handed_on(has_failed=error is not None)


class _Client:
    _Http: Callable[..., Any]
    _Finishing: Callable[[], Any]
    """Makes the set of the threads or tasks that are still sending an outcome."""

    def __init__(
        self,
        url: str,
        token: str | None = None,
        *,
        source: str | None = None,
        checkpointer: Any = None,
        patience: float = 120,
    ) -> None:
        if httpx.URL(url).scheme not in ("http", "https"):
            raise ValueError("The desk's URL starts with http:// or https://")
        self._http = self._Http(
            base_url=f"{url.rstrip('/')}/api/v1/",
            params={"source": source} if source else {},
            headers={"Authorization": f"Bearer {token}"} if token else {},
            # Each wait holds a connection, and must never keep a take or an outcome from getting one.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
        )
        self._flows, self._finishing = Flows(patience, checkpointer), self._Finishing()
        self._for_asyncio = partial(AsyncDesk, url, token, source=source, patience=patience)


class Desk(_Client):
    """A Pausedesk that runs with `--resume application`. Threads can share one.

    `token` is needed if the desk has sign-in. A call is repeated for `patience` seconds while the desk is down.
    `source` is this application's name on a desk that serves several.
    Give the `checkpointer` if threads are reported, so that each is reported again just before its decision is taken.
    """

    _Http, _Finishing = httpx.Client, WeakSet

    def work(
        self,
        graphs: Any,
        *,
        prepare: Callable[[Decision], Any] | None = None,
        concurrency: int = CONCURRENCY,
        stop: threading.Event | None = None,
    ) -> None:
        """Resume these graphs' threads as they are decided, until SIGTERM, SIGINT or `stop`. Runs under way finish.

        `graphs` has compiled graphs by their `graph_id`, or is the source's only graph. Of each, `concurrency` threads
        run at once. `prepare` gives a dict with any of the run's `context`, `config` and `store`.
        """

        async def work(desk: AsyncDesk) -> None:
            try:
                await desk.work(graphs, prepare=prepare, concurrency=concurrency, stop=stop, in_threads=True)
            finally:
                await desk.aclose()

        # Ctrl-C has stopped the worker by the time that asyncio raises for it.
        with suppress(KeyboardInterrupt):
            asyncio.run(work(self._for_asyncio()))

    def status(self, thread_id: str) -> Status:
        """Whether the thread's request waits, is decided, has been applied or is in trouble."""
        return self._run(self._flows.status(str(thread_id)))

    def report(self, checkpointer: Any, thread_id: str, *, replace: bool = False) -> None:
        """Send the thread's new checkpoints to a desk that cannot read the store. Call it after each run.

        Call it after deleting a thread too, which then leaves the desk.
        If the desk has another thread under this id, it refuses. With `replace`, it drops that one instead.
        """
        self._run(self._flows.report(checkpointer, str(thread_id), replace))

    def report_breakpoint(self, thread_id: str) -> None:
        """Say that the run has just stopped at a static breakpoint, which the rows cannot tell from a crash."""
        self._run(self._flows.breakpoint(str(thread_id)))

    def next_decision(
        self, *, thread_id: str | None = None, graph: str | None = None, timeout: float | None = None
    ) -> AbstractContextManager[Decision]:
        """Wait for a decision on the thread, or on any, and take it. Raises `TimeoutError` if none comes in time.

        With `graph`, other graphs' decisions are left alone. So are those of unknown graphs, without `thread_id`.
        Use it in a `with` block, and resume the thread inside, under the guard. Leaving the block sends the outcome.
        """
        return self._holding(self._run(self._flows.next_decision(Wait(thread_id, graph, timeout))))

    def close(self) -> None:
        for thread in list(self._finishing):
            thread.join()
        self._http.close()

    @contextmanager
    def _holding(self, decision: Decision) -> Iterator[Decision]:
        try:
            yield decision
        except BaseException as error:
            self._finish(decision, error)
            raise
        self._finish(decision, None)

    def _finish(self, decision: Decision, error: BaseException | None) -> None:
        while _may_go_on(decision, error) and not _is_handed_on(decision, error):
            time.sleep(0.01)
        if not _is_handed_on(decision, error):
            return self._run(self._flows.finish(decision, error))
        later = threading.Thread(target=self._run, args=[self._flows.finish(decision, error)], daemon=False)
        self._finishing.add(later)
        return later.start()

    def _run(self, flow: Flow[T]) -> T:
        try:
            step = next(flow)
            while True:
                try:
                    result = self._do(step)
                except Exception as error:
                    step = flow.throw(error)
                else:
                    step = flow.send(result)
        except StopIteration as end:
            value: T = end.value
            return value

    def _do(self, step: Send | Sleep | Read) -> Any:
        if isinstance(step, Sleep):
            return time.sleep(max(step.seconds, 0))
        if isinstance(step, Read):
            return step.run()
        try:
            return self._http.request(**step.options)
        except httpx.TransportError as error:
            return error


class AsyncDesk(_Client):
    """The same as `Desk`, for asyncio."""

    _Http, _Finishing = httpx.AsyncClient, set

    async def work(
        self,
        graphs: Any,
        *,
        prepare: Callable[[Decision], Any] | None = None,
        concurrency: int = CONCURRENCY,
        stop: asyncio.Event | threading.Event | None = None,
        in_threads: bool = False,
    ) -> None:
        """Cancelling it stops it too. Graphs run with `ainvoke`, unless `in_threads` is set or their saver blocks."""
        from pausedesk_client._working import Worker

        try:
            await Worker(self._run, self._take, self._flows.patience, prepare, concurrency, in_threads).work(
                graphs, stop
            )
        finally:
            await asyncio.gather(*self._finishing)

    async def status(self, thread_id: str) -> Status:
        return await self._run(self._flows.status(str(thread_id)))

    async def report(self, checkpointer: Any, thread_id: str, *, replace: bool = False) -> None:
        await self._run(self._flows.report(checkpointer, str(thread_id), replace))

    async def report_breakpoint(self, thread_id: str) -> None:
        await self._run(self._flows.breakpoint(str(thread_id)))

    @asynccontextmanager
    async def next_decision(
        self, *, thread_id: str | None = None, graph: str | None = None, timeout: float | None = None
    ) -> AsyncIterator[Decision]:
        """Use it as `async with desk.next_decision() as decision`."""
        decision = await self._take(self._flows, Wait(thread_id, graph, timeout))
        try:
            yield decision
        except BaseException as error:
            await self._finish(decision, error)
            raise
        await self._finish(decision, None)

    async def aclose(self) -> None:
        await asyncio.gather(*self._finishing)
        await self._http.aclose()

    async def _finish(self, decision: Decision, error: BaseException | None) -> None:
        """The outcome is sent even if this task is cancelled, as when the application's own user disconnects."""
        finishing = self._keep(self._run(self._flows.finish(decision, error)))
        await asyncio.wait([finishing], timeout=CLOSING_SECONDS)
        if not _is_handed_on(decision, error):
            await asyncio.wait([finishing])

    async def _take(self, flows: Flows, wait: Wait) -> Decision:
        waiting = asyncio.create_task(self._run(flows.next_decision(wait)))
        try:
            return await asyncio.shield(waiting)
        except asyncio.CancelledError as error:
            wait.is_abandoned = True
            if not wait.is_taking:
                waiting.cancel()
            self._keep(self._give_back(flows, waiting, error))
            raise

    async def _give_back(self, flows: Flows, waiting: "asyncio.Task[Decision]", error: BaseException) -> None:
        """A decision that was taken for a caller who has gone."""
        [taken] = await asyncio.gather(waiting, return_exceptions=True)
        if isinstance(taken, Decision):
            await self._run(flows.finish(taken, error, not_started=True))

    def _keep(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        self._finishing.add(task := asyncio.create_task(work))
        task.add_done_callback(self._finishing.discard)
        return task

    async def _run(self, flow: Flow[T]) -> T:
        try:
            step = next(flow)
            while True:
                try:
                    result = await self._do(step)
                except Exception as error:
                    step = flow.throw(error)
                else:
                    step = flow.send(result)
        except StopIteration as end:
            value: T = end.value
            return value

    async def _do(self, step: Send | Sleep | Read) -> Any:
        if isinstance(step, Sleep):
            return await asyncio.sleep(step.seconds)
        if isinstance(step, Read):
            return await step.arun()
        try:
            return await self._http.request(**step.options)
        except httpx.TransportError as error:
            return error
