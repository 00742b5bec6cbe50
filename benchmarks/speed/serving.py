"""A served desk, and a client that costs little time of its own."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from typing import Any

from benchmarks.speed.measuring import timed, until
from benchmarks.speed.stores import Store

PAUSES = "/api/v1/pauses?limit=50"


_HEADERS = {"Content-Type": "application/json", "Pausedesk-Person": "reviewer-1"}


class Client:
    def __init__(self, port: int) -> None:
        self._connection = HTTPConnection("127.0.0.1", port)

    def fetch(self, path: str, body: Any = None) -> bytes:
        content = None if body is None else json.dumps(body).encode()
        self._connection.request("POST" if content else "GET", path, content, _HEADERS)
        response = self._connection.getresponse()
        answer = response.read()
        assert response.status in (200, 202), answer
        return answer

    def json(self, path: str, body: Any = None) -> Any:
        return json.loads(self.fetch(path, body))

    def timer(self, path: str, body: Any = None) -> Callable[[], float]:
        return partial(timed, partial(self.fetch, path, body))


@contextmanager
def indexed_server(store: Store, threads: int) -> Iterator[tuple[int, int]]:
    """The server reads the store from nothing, so that its peak memory includes that."""
    with store.desk() as desk:
        desk.indexer.rebuild()
        with store.serve() as (port, pid):
            until(lambda: desk.indexer.progress() is None, seconds=3600, every=0.5)
            assert Client(port).json(PAUSES)["total"] >= threads // 10
            # Its runner processes are still starting.
            time.sleep(5)
            yield port, pid
