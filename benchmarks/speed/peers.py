"""Listing and opening pauses, against the two servers that can do so too."""

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

from benchmarks.speed import orders
from benchmarks.speed.lab import Lab
from benchmarks.speed.measuring import Result, in_turns, timed, until
from benchmarks.speed.serving import PAUSES, Client, indexed_server
from benchmarks.speed.stores import Store, started, wait_for
from tests.support.postgres import free_port
from tests.support.servers import QUIET

LANGGRAPH, AEGRA = (Path(f".tools/{name}").resolve() for name in ("peer/bin/langgraph", "aegra/bin/aegra"))
THREADS = 1000
INTERRUPTED = {"status": "interrupted", "limit": 50}


def langgraph_dev(lab: Lab) -> Iterator[Result]:
    command = [LANGGRAPH, "dev", "--no-browser", "--no-reload", "--n-jobs-per-worker", "20"]
    with _peer(command, lab.folder / "peer/langgraph.json", {}) as theirs:
        listing, opening = _compare(lab.store("SQLite", THREADS), theirs, theirs.timer("/threads/search", INTERRUPTED))
    yield Result("List 50 at 1,000 threads, against `langgraph dev`", *listing, at_least=1)
    yield Result("Open a pause with its state, against `langgraph dev`", *opening, at_least=10)


def aegra(lab: Lab) -> Iterator[Result]:
    def with_questions() -> None:
        """Its search gives no questions, so each thread's state is asked for."""
        for thread in theirs.json("/threads/search", INTERRUPTED):
            assert not thread.get("interrupts")
            theirs.fetch(f"/threads/{thread['thread_id']}/state")

    settings = {"DATABASE_URL": lab.new_database(), "AUTH_TYPE": "noop", "LOG_LEVEL": "WARNING"}
    with _peer([AEGRA, "serve"], lab.folder / "aegra/aegra.json", settings) as theirs:
        listing, opening = _compare(lab.store("PostgreSQL", THREADS), theirs, partial(timed, with_questions), 30)
    yield Result("PostgreSQL: list 50 with their questions, against Aegra", *listing, at_least=10)
    yield Result("PostgreSQL: open a pause with its state, against Aegra", *opening, at_least=10)


def _compare(
    store: Store, theirs: Client, their_list: Callable[[], float], rounds: int = 300
) -> list[tuple[float, ...]]:
    """Our time and theirs, for listing and for opening."""
    with indexed_server(store, THREADS) as (port, _):
        ours, found = Client(port), theirs.json("/threads/search", INTERRUPTED)
        threads = [f"/threads/{thread['thread_id']}/state?subgraphs=true" for thread in found]
        pauses = [f"/api/v1/pauses/{pause['id']}" for pause in ours.json(PAUSES)["items"]]
        assert len(threads) == len(pauses) == 50
        assert "risk" in theirs.json(threads[0])["tasks"][0]["state"]["values"]
        assert "risk" in ours.json(pauses[0])["state"]
        next_thread, next_pause = cycle(threads), cycle(pauses)
        listing = in_turns({"ours": ours.timer(PAUSES), "theirs": their_list}, rounds)
        opening = in_turns(
            {"ours": lambda: ours.timer(next(next_pause))(), "theirs": lambda: theirs.timer(next(next_thread))()}, 100
        )
    return [tuple(listing.values()), tuple(opening.values())]


@contextmanager
def _peer(command: list[Any], settings_file: Path, variables: dict[str, str]) -> Iterator[Client]:
    """A server through which all the threads have been run."""
    (folder := settings_file.parent).mkdir()
    shutil.copy(orders.__file__, folder)
    settings_file.write_text(json.dumps({"dependencies": ["."], "graphs": {"orders": "./orders.py:graph"}}))
    port = free_port()
    options = {"cwd": folder, "env": os.environ | QUIET | variables, "stderr": subprocess.DEVNULL}
    with started([*command, "--host", "127.0.0.1", "--port", str(port)], start_new_session=True, **options) as server:
        try:
            wait_for(f"http://127.0.0.1:{port}/info")
            client = Client(port)
            for number in range(THREADS):
                thread_id = client.json("/threads", {})["thread_id"]
                client.fetch(f"/threads/{thread_id}/runs", {"assistant_id": "orders", "input": {"number": number}})
            until(lambda: not client.json("/threads/search", {"status": "busy", "limit": 1}), every=1)
            yield Client(port)
        finally:
            # Aegra's command leaves its child running, so the whole group is ended.
            os.killpg(server.pid, signal.SIGKILL)
