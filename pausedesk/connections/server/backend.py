"""A server as a `Backend`."""

import threading
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import lru_cache, partial

from pausedesk.connections.server.client import PAGE, Broken, Forbidden, Rejected, Server
from pausedesk.connections.server.feed import ServerFeed, all_thread_ids
from pausedesk.connections.server.log import read_log
from pausedesk.connections.server.pauses import place_of
from pausedesk.connections.server.reading import read_thread, stamp_of
from pausedesk.connections.server.unguarded import ADD_GUARD
from pausedesk.errors import Finding
from pausedesk.guard.orders import EVIDENCE
from pausedesk.models.data import now
from pausedesk.models.threads import Thread
from pausedesk.threads.listed_log import ListedLog

READERS = 4
HISTORIES_KEPT = 8
LONG_RUN = timedelta(minutes=15)


class ServerBackend:
    def __init__(self, server: Server, each_round: Callable[[], None] = lambda: None) -> None:
        """A feed calls `each_round` at its first poll, and every few minutes."""
        self._server, self._each_round = server, each_round
        self._scanning = threading.local()
        # One page of history opens its log several times.
        self._log = lru_cache(HISTORIES_KEPT)(lambda thread_id, _stamp: read_log(server, thread_id))

    def read(self, thread_ids: Sequence[str], task_names: Collection[str] = ()) -> list[Thread]:
        with ThreadPoolExecutor(READERS, "pausedesk-reader") as pool:
            readings = pool.map(partial(read_thread, self._server), thread_ids)
            return [reading.thread for reading in readings if reading.thread]

    def scan(self, after: str | None, limit: int) -> list[str]:
        """The greatest id comes first. A server pages only by offset, so one scan lists all the ids once."""
        if after is None and limit == 1:
            return [row["thread_id"] for row in self._server.search("thread_id", 1)]
        listed, reached = getattr(self._scanning, "place", ([], None))
        if after is None or after != reached:
            listed = sorted(all_thread_ids(self._server))
        end = len(listed) if after is None else bisect_left(listed, after)
        batch: list[str] = listed[max(0, end - limit) : end][::-1]
        self._scanning.place = (listed, batch[-1]) if batch else ([], None)
        return batch

    def unfinished(self, thread_ids: Sequence[str]) -> list[str]:
        return list(thread_ids)

    def count(self) -> int:
        return len(all_thread_ids(self._server))

    def follow(self) -> ServerFeed:
        return ServerFeed(self._server, self._each_round)

    @contextmanager
    def checkpoints(self, thread_id: str) -> Iterator[ListedLog]:
        row = self._server.thread(thread_id)
        if row is None or row["status"] == "busy":
            yield read_log(self._server, thread_id)
        else:
            # On Aegra, only the head shows that the state was edited.
            head = self._server.head(thread_id, "")
            yield self._log(thread_id, (stamp_of(row), place_of(head)))

    def check(self) -> list[Finding]:
        server, findings = self._server, []
        if not server.search("updated_at", 1):
            why = (
                "Aegra shows each identity only the threads that it made."
                if server.is_aegra
                else "The server's own auth handler decides which threads an identity sees."
            )
            fix = "If there are threads, put the credentials of an identity that sees them in server.headers."
            findings.append(Finding("warning", f"The desk's identity sees no thread on this server. {why}", fix))
        try:
            findings += _check_guards(server)
        except (Forbidden, Rejected, Broken) as refusal:
            what = f"No assistant can be launched or drawn. {refusal}"
            findings.append(Finding("warning", what, "Let the desk's identity search and read assistants."))
        busy = server.search("updated_at", PAGE, status="busy", sort_order="asc")
        if old := [row for row in busy if now() - datetime.fromisoformat(row["updated_at"]) > LONG_RUN]:
            what = (
                f"Threads that the server has called busy for over {LONG_RUN.seconds // 60} minutes: {len(old)}, "
                f"such as {old[0]['thread_id']}. Decisions on them wait, and their failures are not listed."
            )
            findings.append(Finding("warning", what, "If such a run is dead, cancel it on the server."))
        if names := ", ".join(sorted(server.copied_headers)):
            what = f"The server passes the desk's headers {names} to its graphs, and stores them with each run."
            findings.append(Finding("problem", what, "Add them to `excludes` under its http.configurable_headers."))
        if server.sends_secrets_in_the_clear:
            what = "The headers travel to the server unencrypted."
            findings.append(Finding("warning", what, "Use an https:// address, unless the network is private."))
        return findings


def _check_guards(server: Server) -> list[Finding]:
    told = {}
    for graph, assistant_id in {each["graph_id"]: each["assistant_id"] for each in server.assistants()}.items():
        # A server cannot draw every graph that it can run.
        with suppress(Rejected, Broken):
            told[graph] = server.drawing(assistant_id, xray=False)
    if not (names := sorted(graph for graph, drawing in told.items() if EVIDENCE not in drawing)):
        return []
    what = (
        f"These graphs lack the guard: {', '.join(names)}. The desk has each node ask again before it answers, but "
        "cannot stop a subgraph whose node no longer asks."
    )
    return [Finding("warning", what, ADD_GUARD)]
