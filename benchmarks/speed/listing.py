"""Listing pauses over HTTP, and the server's memory."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path

import psycopg

from benchmarks.speed.lab import DATABASES, HUGE, LARGE, SMALL, Lab
from benchmarks.speed.measuring import Result, in_turns, timed
from benchmarks.speed.serving import PAUSES, Client, indexed_server
from benchmarks.speed.stores import Store
from pausedesk.rules.access import OPERATOR
from pausedesk.store.desk.thread_list import ThreadQuery
from tests.support.desks import Desk


def pages(lab: Lab) -> Iterator[Result]:
    results = _against_a_small_store({threads: lab.store("SQLite", threads) for threads in (SMALL, LARGE)}, "At")
    loop = in_turns({"loop": lab.get_state_loop}, 5)["loop"]
    yield Result("List 50 at 10,000 threads, against the `get_state` loop", results[0].against, loop, at_least=200)
    yield from results


def million(lab: Lab) -> Iterator[Result]:
    for kind in DATABASES:
        stores = {threads: lab.new_store(kind, threads, short=True) for threads in (SMALL, HUGE)}
        yield from _against_a_small_store(stores, f"{kind} at")
        with stores[HUGE].desk() as large, stores[SMALL].desk() as small:
            times = in_turns({1: partial(_threads_page, large), 2: partial(_threads_page, small)}, 5)
        yield Result(f"{kind} at 1,000,000, the Threads page, against 10,000", *times.values(), at_most=2)


def _threads_page(desk: Desk) -> float:
    return timed(lambda: (desk.threads.graphs(OPERATOR), desk.threads.page(OPERATOR, ThreadQuery(), limit=25)))


def _against_a_small_store(stores: dict[int, Store], opening: str) -> list[Result]:
    threads = max(stores)
    with ExitStack() as stack:
        servers = [stack.enter_context(indexed_server(stores[size], size)) for size in (threads, SMALL)]
        for database in filter(None, (store.database for store in stores.values())):
            with psycopg.connect(database, autocommit=True) as connection:
                connection.execute("VACUUM ANALYZE")
        large, small = (Client(port) for port, _ in servers)
        late = ""
        for _ in range(threads // 10 // 500 - 1):
            late = f"&after={large.json(f'/api/v1/pauses?limit=500{late}')['next']}"
        variants = {
            "first page": "",
            "filtered by risk and currency": "&risk=high&currency=GBP",
            "the same search again": "&search=customer-30",
            "sorted by amount": "&sort=amount",
            "late page": late,
        }
        assert all(len(large.json(PAUSES + query)["items"]) == 50 for query in variants.values())
        # Other spaces make another query for the same word, so that its total is counted again.
        spaces = count(1)
        timers = {name: large.timer(PAUSES + query) for name, query in variants.items()}
        timers["searched for a new word"] = lambda: large.timer(f"{PAUSES}&search=customer-30{'+' * next(spaces)}")()
        times = {name: in_turns({1: timer, 2: small.timer(PAUSES)}, 150).values() for name, timer in timers.items()}
        peaks = [_peak_megabytes(pid) for _, pid in servers]
    opening = f"{opening} {threads:,}"
    return [
        *(
            Result(f"{opening}, {name}, against the first page at 10,000", *pair, at_most=2)
            for name, pair in times.items()
        ),
        Result(f"{opening}, the server's peak memory, against 10,000", *peaks, at_most=1.25, unit="MB"),
    ]


def _peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024
