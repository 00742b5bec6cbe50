"""Holds calls to the feed until there is news. However many wait, one task looks for it, and none has a thread."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import TypeVar

from starlette.concurrency import run_in_threadpool

from pausedesk.connections.feed import Feed
from pausedesk.errors import Unavailable

T = TypeVar("T")

MAX_WAIT_SECONDS = 30
# How often it looks for what other processes have recorded. This process's own commits wake it at once.
POLL_SECONDS = 0.04


class WaitingRoom:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._waiting: dict[asyncio.Event, str | None] = {}
        """The thread that each call waits for, if it names one."""
        self._watcher: asyncio.Task[None] | None = None
        self._closing = False

    async def wait(self, thread_id: str | None, seconds: float, look: Callable[[], Awaitable[list[T]]]) -> list[T]:
        """What `look` finds, as soon as that is anything. After so many seconds, or at a shutdown, nothing."""
        news, loop = asyncio.Event(), asyncio.get_running_loop()
        end, self._waiting[news] = loop.time() + seconds, thread_id
        try:
            while not (found := await look()) and loop.time() < end and not self._closing:
                if self._watcher is None:
                    self._close_on_signals()
                if self._watcher is None or self._watcher.done():
                    self._watcher = asyncio.create_task(self._watch())
                with suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), end - loop.time())
                news.clear()
            return found
        finally:
            del self._waiting[news]

    async def _watch(self) -> None:
        committed, mark, loop = asyncio.Event(), None, asyncio.get_running_loop()

        def tell() -> None:
            # The loop may have just closed, and that must not fail the write which has been committed.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(committed.set)

        with self._feed.listening(tell):
            while self._waiting:
                committed.clear()
                # Without a mark it cannot know what it has missed, so every call looks for itself.
                everyone = mark is None or self._closing
                try:
                    mark, threads = await run_in_threadpool(self._feed.news, mark)
                except Unavailable:
                    mark, threads, everyone = None, set(), True
                for news, thread_id in self._waiting.items():
                    if everyone or thread_id in threads or (threads and thread_id is None):
                        news.set()
                with suppress(TimeoutError):
                    await asyncio.wait_for(committed.wait(), POLL_SECONDS)

    def _close_on_signals(self) -> None:
        """The server lets open calls finish before it stops, and tells them nothing. They would delay each restart."""

        def close(before: Callable[[int, FrameType | None], object], number: int, frame: FrameType | None) -> None:
            self._closing = True
            before(number, frame)

        for number in (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ():
            if callable(before := signal.getsignal(number)):
                signal.signal(number, partial(close, before))
