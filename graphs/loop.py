"""The one event loop for asynchronous graphs, whose clients are often bound to the loop that made them."""

import asyncio
import threading
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")

_starting = threading.Lock()
_loops: list[asyncio.AbstractEventLoop] = []


def wait_for(work: Awaitable[T]) -> T:
    async def run() -> T:
        return await work

    with _starting:
        if not _loops:
            _loops.append(asyncio.new_event_loop())
            threading.Thread(target=_loops[0].run_forever, name="pausedesk-graphs", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(run(), _loops[0]).result()
