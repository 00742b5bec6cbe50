"""A served desk, and a client that costs little time of its own."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from benchmarks.speed.measuring import timed, until
from benchmarks.speed.stores import Store, started, wait_for
from tests.support.postgres import free_port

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
def serving_folder(folder: Path, settings: str) -> Iterator[int]:
    """The port of a server with this `pausedesk.toml`."""
    folder.mkdir(exist_ok=True)
    (folder / "pausedesk.toml").write_text(settings)
    command = [str(Path(sys.executable).with_name("pausedesk")), "serve", "--port", str(port := free_port())]
    with started(command, cwd=folder, stderr=subprocess.DEVNULL):
        wait_for(f"http://127.0.0.1:{port}/_stcore/health")
        yield port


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
