"""Warm child processes that run graphs, so that a node which crashes or hangs takes only its own run with it.

A runner opens a desk of its own, and takes the thread's lock itself. So the lock ends with the run's process, and
never before it: not when the time limit kills the runner, and not when its parent is killed.
"""

import atexit
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Any, NoReturn

from pausedesk.applying.steps import Begun, Progress
from pausedesk.connections.attached.child import Child, Ended, Overran
from pausedesk.errors import ShuttingDown, Unavailable
from pausedesk.models.runs import Failure
from pausedesk.store import connections

Opener = Callable[[], AbstractContextManager[Any]]
"""Opens a desk that runs graphs in its own process. It is pickled, and called in each runner."""

OPENING_SECONDS = 300
IDLE_KEPT = 4
CLEAN_START = "spawn" if os.name == "nt" else "forkserver"
# A child process runs the imports of its parent's script again, which for a command are those of `cli`.
PRELOADED = ["pausedesk.cli", "pausedesk.bootstrap.preload"]


class Died(Exception):
    def __init__(self, failure: Failure, begun: Begun) -> None:
        self.failure, self.begun = failure, begun


@dataclass(eq=False)
class Runner:
    child: Child
    source: str | None = None
    """The one whose graphs it has loaded. It serves no other, since their modules can have the same names."""


class RunnerPool:
    def __init__(self, opener: Opener, *, fork_first: bool = False) -> None:
        """Runners start from a clean server that has the imports done.

        With `fork_first`, the first is a copy of this process instead, which spares a command that server's start.
        That is safe only before this process has opened a database or started a thread.
        """
        self._opener, self._lock, self._draining = opener, threading.Lock(), False
        # A child inherits the path, to which every source's folders are about to be added.
        self._path = list(sys.path)
        multiprocessing.get_context(CLEAN_START).set_forkserver_preload(PRELOADED)
        self._idle = [self._start("fork" if sys.platform == "linux" else CLEAN_START)] if fork_first else []
        self._busy: set[Runner] = set()
        self._idle_kept: dict[str, int] = {}
        # Python waits for its child processes as it exits.
        atexit.register(self.close)

    def warm_up(self, source: str, idle_kept: int) -> None:
        self._idle_kept[source] = idle_kept
        self._call(source, os.getpid, seconds=OPENING_SECONDS)

    def step(self, source: str, thread_id: str, limit: timedelta) -> Progress:
        """Have a runner do `Steps.step`. Raises `Died` once a runner that crashed or overran has ended."""
        begun: Begun = {}
        try:
            progress: Progress = self._call(source, _step, thread_id, seconds=limit.total_seconds(), hear=begun.update)
        except ShuttingDown:
            if self._draining:
                raise
            # Only that one runner was shutting down.
            return "more"
        except Ended as end:
            self._check_draining()
            raise Died(Failure("crashed", f"The process that ran the graph ended: {end}"), begun) from None
        except Overran:
            raise Died(Failure("timed_out", f"The run was killed at its time limit of {limit}"), begun) from None
        return progress

    def drain(self) -> None:
        with self._lock:
            self._draining = True
            for runner in self._busy:
                if runner.source:
                    runner.child.terminate()

    def close(self) -> None:
        atexit.unregister(self.close)
        self._draining = True
        for runner in (*self._idle, *self._busy):
            runner.child.stop()

    def _call(self, source: str, function: Callable[..., Any], *arguments: str, **options: Any) -> Any:
        with self._lock:
            # An idle runner can be killed too, as when the machine is short of memory.
            self._idle = [runner for runner in self._idle if runner.child.is_alive()]
            if idle := next((each for each in reversed(self._idle) if each.source in (source, None)), None):
                self._idle.remove(idle)
        runner, reusable = idle or self._start(CLEAN_START), False
        with self._lock:
            self._busy.add(runner)
        try:
            self._open(runner, source)
            self._check_draining()
            result = runner.child.call(function, *arguments, **options)
            reusable = True
            return result
        except Unavailable as error:
            reusable = not isinstance(error, ShuttingDown)
            raise
        finally:
            with self._lock:
                self._busy.discard(runner)
                kept = sum(each.source == source for each in self._idle)
                if reusable := reusable and kept < self._idle_kept.get(source, IDLE_KEPT):
                    self._idle.append(runner)
            if not reusable:
                runner.child.stop()

    def _check_draining(self) -> None:
        if self._draining:
            raise ShuttingDown("The desk is shutting down; the run goes on when it starts again") from None

    def _start(self, method: str) -> Runner:
        return Runner(Child(method, partial(_begin, self._opener, self._path)))

    def _open(self, runner: Runner, source: str) -> None:
        """Loading the graphs is no part of a run, and does not count against its time limit."""
        if not runner.source:
            try:
                runner.child.call(_open, source, seconds=OPENING_SECONDS)
            except (Ended, Overran) as error:
                self._check_draining()
                raise Unavailable(f"A process for running graphs did not start: {error}") from None
            runner.source = source


# What follows runs in a runner.


@dataclass
class _Here:
    opener: Any = None
    desk: Any = None
    applier: Any = None
    running: bool = False
    stack: ExitStack = field(default_factory=ExitStack)


_here = _Here()


def abandon() -> NoReturn:
    """End this runner at once, and with it its run and its lock."""
    os._exit(1)


def _begin(opener: Opener, path: list[str]) -> None:
    def on_sigterm(*_: object) -> None:
        if not _here.running:
            try:
                _here.stack.close()
            finally:
                abandon()
        _here.applier.drain()

    _here.opener, sys.path[:] = opener, path
    connections.connections_each = 1
    # Whatever a user's graph prints must not end up inside a command's result.
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, on_sigterm)


def _open(source: str) -> None:
    _here.desk = _here.desk or _here.stack.enter_context(_here.opener())
    _here.applier = _here.desk.sources[source].applier


def _step(thread_id: str) -> Progress:
    _here.running = True
    try:
        progress: Progress = _here.applier.step(thread_id)
        return progress
    finally:
        _here.running = False
