"""Warm child processes that run graphs, so that a node which crashes or hangs takes only its own run with it.

A runner opens a desk of its own, and takes the thread's lock itself. So the lock ends with the run's process, and
never before it: not when the time limit kills the runner, and not when its parent is killed.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NoReturn

from pebble import ProcessExpired, ProcessPool

from pausedesk.applying.steps import Progress
from pausedesk.errors import ShuttingDown, Unavailable
from pausedesk.models.runs import Failure

Opener = Callable[[], AbstractContextManager[Any]]
"""Opens a desk that runs graphs in its own process. It is pickled, and called in each runner."""

IDLE_KEPT = 4
OPENING_SECONDS = 300


class Died(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


@dataclass(eq=False)
class _Runner:
    """A pool of one process. A larger pool has a fixed size, and hung runs would fill it."""

    pool: ProcessPool
    pid: int | None = None
    """Set once its desk is open."""


class Runners:
    def __init__(self, opener: Opener, *, fork_first: bool = False) -> None:
        """With `fork_first`, the first runner is a copy of this process, which spares it the imports.

        That is safe only before this process has opened a database or started a thread.
        """
        self._opener, self._lock, self._draining = opener, threading.Lock(), False
        self._context = _Context(fork_first and sys.platform == "linux")
        self._idle: list[_Runner] = [self._start()] if fork_first else []
        self._busy: set[_Runner] = set()

    def warm_up(self) -> None:
        self._call(os.getpid, timeout=OPENING_SECONDS)

    def step(self, thread_id: str, limit: timedelta) -> Progress:
        """Have a runner do `Steps.step`. Raises `Died` once a runner that crashed or overran has ended."""
        try:
            progress: Progress = self._call(_step, thread_id, timeout=limit.total_seconds())
        except ShuttingDown:
            if self._draining:
                raise
            # Only that one runner was shutting down.
            return "more"
        except ProcessExpired as end:
            how = signal.strsignal(-end.exitcode) if end.exitcode < 0 else f"exit status {end.exitcode}"
            raise Died(Failure("crashed", f"The process that ran the graph ended: {how}")) from None
        except TimeoutError:
            raise Died(Failure("timed_out", f"The run was killed at its time limit of {limit}")) from None
        return progress

    def drain(self) -> None:
        with self._lock:
            self._draining = True
            for pid in filter(None, (runner.pid for runner in self._busy)):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGTERM)

    def close(self) -> None:
        self._draining = True
        for runner in (*self._idle, *self._busy):
            _stop(runner)

    def _call(self, function: Callable[..., Any], *arguments: str, timeout: float) -> Any:
        with self._lock:
            runner = self._idle.pop() if self._idle else None
        runner, reusable = runner or self._start(), False
        self._busy.add(runner)
        try:
            self._open(runner)
            if self._draining:
                raise ShuttingDown("The desk is shutting down; the run goes on when it starts again")
            result = runner.pool.schedule(function, arguments, timeout=timeout).result()
            reusable = True
            return result
        except Unavailable as error:
            reusable = not isinstance(error, ShuttingDown)
            raise
        finally:
            with self._lock:
                self._busy.discard(runner)
                if reusable := reusable and len(self._idle) < IDLE_KEPT:
                    self._idle.append(runner)
            if not reusable:
                _stop(runner)

    def _start(self) -> _Runner:
        context: Any = self._context
        pool = ProcessPool(1, initializer=_begin, initargs=[self._opener], context=context)
        # Asking this starts the process.
        assert pool.active
        return _Runner(pool)

    def _open(self, runner: _Runner) -> None:
        """Loading the graphs is no part of a run, and does not count against its time limit."""
        try:
            runner.pid = runner.pid or runner.pool.schedule(_open, timeout=OPENING_SECONDS).result()
        except (ProcessExpired, TimeoutError) as error:
            raise Unavailable(f"A process for running graphs did not start: {error}") from None


class _Context:
    """A multiprocessing context whose processes start from a clean server that has the imports done."""

    def __init__(self, fork_first: bool) -> None:
        self._fork = fork_first
        self._clean: Any = multiprocessing.get_context("spawn" if os.name == "nt" else "forkserver")
        self._clean.set_forkserver_preload(["pausedesk.bootstrap.wiring"])

    def __getattr__(self, name: str) -> Any:
        if name == "Process" and self._fork:
            self._fork = False
            return multiprocessing.get_context("fork").Process
        return getattr(self._clean, name)


def _stop(runner: _Runner) -> None:
    runner.pool.stop()  # type: ignore[no-untyped-call]
    runner.pool.join()


# What follows runs in a runner.


@dataclass
class _Here:
    opener: Any = None
    applier: Any = None
    running: bool = False
    stack: ExitStack = field(default_factory=ExitStack)


_here = _Here()


def abandon() -> NoReturn:
    """End this runner at once, and with it its run and its lock."""
    os._exit(1)


def _begin(opener: Opener) -> None:
    def on_sigterm(*_: object) -> None:
        if not _here.running:
            abandon()
        _here.applier.drain()

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            abandon()

    _here.opener = opener
    # Whatever a user's graph prints must not end up inside a command's result.
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, on_sigterm)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _open() -> int:
    _here.applier = _here.applier or _here.stack.enter_context(_here.opener()).applier
    return os.getpid()


def _step(thread_id: str) -> Progress:
    _here.running = True
    try:
        _open()
        progress: Progress = _here.applier.steps.step(thread_id)
        return progress
    finally:
        _here.running = False
