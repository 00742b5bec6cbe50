"""A PostgreSQL server that is 5 ms away, and one on which a transaction stays open."""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

import psycopg
from sqlalchemy import make_url

from benchmarks.speed.clicking import load_of
from benchmarks.speed.deciding import decide, resume, waiting
from benchmarks.speed.lab import Lab
from benchmarks.speed.measuring import Result, in_turns, until
from benchmarks.speed.serving import PAUSES, Client
from benchmarks.speed.stores import Store, config
from pausedesk.rules.access import OPERATOR

DELAY, MORE_THREADS = 0.005, 5000


@dataclass
class Link:
    """A proxy on loopback that holds each answer back."""

    target: int
    port: int = 0
    trips: int = 0
    """How often a client has spoken after the server had."""

    async def serve(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self.target)
        answered, loop = [True], asyncio.get_running_loop()

        def deliver(data: bytes) -> None:
            answered[0] = True
            to_client.write(data)

        async def down() -> None:
            while data := await from_server.read(2**16):
                loop.call_later(DELAY, deliver, data)

        answering = asyncio.create_task(down())
        with suppress(OSError):
            while data := await from_client.read(2**16):
                self.trips, answered[0] = self.trips + answered[0], False
                to_server.write(data)
        answering.cancel()
        to_server.close()


@contextmanager
def far_away(store: Store) -> Iterator[tuple[Store, Link]]:
    assert store.database
    link, loop = Link(make_url(store.location).port or 0), asyncio.new_event_loop()
    link.port = loop.run_until_complete(asyncio.start_server(link.serve, "127.0.0.1", 0)).sockets[0].getsockname()[1]
    threading.Thread(target=loop.run_forever, daemon=True).start()
    urls = (url.replace(f":{link.target}/", f":{link.port}/") for url in (store.location, store.database))
    yield replace(store, location=next(urls), database=next(urls)), link


def over_a_link(lab: Lab) -> Iterator[Result]:
    with (
        far_away(lab.new_store("PostgreSQL", 100, all_paused=True)) as (store, link),
        store.desk(runners=True) as desk,
        store.graph() as graph,
    ):
        pauses, trips = waiting(desk), []
        for pause in pauses[:20]:
            before = link.trips
            desk.sources.of_pause(OPERATOR, pause.id).reviews.review(OPERATOR, pause.id, places=True)
            trips.append(link.trips - before)
        times = in_turns({"ours": partial(decide, desk, pauses), "bare": partial(resume, graph, pauses)}, 50)
    yield Result(
        "5 ms from PostgreSQL: opening a request, against one round trip", median(trips), 1, at_most=4, unit="trips"
    )
    yield Result("5 ms from PostgreSQL: from vote to applied, against a bare resume", *times.values(), at_most=2)


def beside_an_open_transaction(lab: Lab) -> Iterator[Result]:
    early, late = _loads(lab.new_store("PostgreSQL", 500), stays_open=True)
    work = f"The desk's CPU with a transaction open on its server, after {MORE_THREADS:,} more threads"
    usual = _loads(lab.new_store("PostgreSQL", 500), stays_open=False)[1]
    yield Result(f"{work}, against none open", late, usual, at_most=1.5, unit="%")
    yield Result(f"{work}, against before those", late, early, at_most=1.5, unit="%")


def _loads(store: Store, *, stays_open: bool) -> list[float]:
    """Before and after the threads arrive. The application runs four more each second."""

    def trickle() -> None:
        time.sleep(0.25)
        graph.invoke({"number": 1}, config(str(time.time())))

    with psycopg.connect(store.location) as other, store.serve() as (port, pid), store.graph() as graph:
        if stays_open:
            other.execute("SELECT pg_current_xact_id()")
        time.sleep(10)
        loads = [load_of(pid, 15, trickle)]
        store.copy_threads(MORE_THREADS // 500 + 1, "thread_id LIKE '0___'")
        until(lambda: Client(port).json(PAUSES)["total"] >= MORE_THREADS // 10, every=1)
        time.sleep(10)
        return [*loads, load_of(pid, 15, trickle)]
