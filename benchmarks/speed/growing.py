"""Pages on a desk that has grown: in its years of records, and in its number of sources."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from datetime import timedelta
from functools import partial
from pathlib import Path

import psycopg

from benchmarks.speed import clicking
from benchmarks.speed.lab import DATABASES, Lab
from benchmarks.speed.measuring import Result, in_turns, timed, until
from benchmarks.speed.serving import PAUSES, Client, serving_folder
from pausedesk.history.audit import Filter
from pausedesk.models.data import now
from pausedesk.models.days import Days
from pausedesk.settings import Settings, load_settings
from pausedesk.store.desk.insights import Period
from pausedesk.store.desk.thread_list import ThreadQuery
from pausedesk.store.refunds.refund_list import RefundQuery
from tests.support.acting import REVIEWER_1, decide, waiting
from tests.support.desks import Desk, open_desk

REAL, FEW, MANY, SOURCES = 50, 1000, 100_000, 20
_MONTH = 31 * 86_400 * 10**6
# By table: the key that numbers its rows, the texts that must differ between copies, and the times.
_COPIED = {
    "desk_threads": (None, ["thread_id"], ["created_at", "updated_at"]),
    "desk_launches": ("id", ["thread_id", "key"], ["created_at"]),
    "desk_decisions": ("id", ["thread_id", "pause_id"], ["asked_at", "decided_at"]),
    "desk_questions": (None, ["thread_id", "pause_id"], []),
    "desk_votes": ("id", ["pause_id"], ["at"]),
    "desk_audit": ("seq", ["thread_id", "pause_id"], ["at"]),
    "desk_audit_contents": ("seq", [], []),
    "ledger_refunds": ("seq", ["thread_id", "request_id"], ["requested_at", "sent_at"]),
}
PAGES: dict[str, Callable[[Desk], object]] = {
    "Threads": lambda desk: (desk.threads.graphs(REVIEWER_1), desk.threads.page(REVIEWER_1, ThreadQuery(), limit=25)),
    "Refunds": lambda desk: (desk.book.totals(REVIEWER_1), desk.book.page(REVIEWER_1, RefundQuery(), limit=20)),
    "Audit": lambda desk: desk.audit.page(REVIEWER_1, Filter(), limit=25),
    "Decided": lambda desk: desk.inbox.decided(REVIEWER_1, limit=22),
    "Insights": lambda desk: (desk.insights.report(REVIEWER_1, _month()), desk.book.paid(REVIEWER_1, _month())),
}


def records(lab: Lab) -> Iterator[Result]:
    for kind in DATABASES:
        with ExitStack() as stack:
            desks = {count: stack.enter_context(open_desk(_grown(lab, kind, count))) for count in (MANY, FEW)}
            for name, read in PAGES.items():
                times = in_turns({count: partial(timed, partial(read, desk)) for count, desk in desks.items()}, 20)
                yield Result(f"{kind}: {name} with {MANY:,} refunds, against {FEW:,}", *times.values(), at_most=2)


def sources(lab: Lab) -> Iterator[Result]:
    stores = [lab.new_store("SQLite", 60, all_paused=True) for _ in range(SOURCES - 1)]
    tables = [
        f'[sources.app{at}]\ncheckpoints = "{store.location}"\nresume = "application"\n'
        for at, store in enumerate(stores)
    ]
    down = f'[sources.down]\ncheckpoints = "{lab.folder / "missing.sqlite"}"\nresume = "application"\n'
    with ExitStack() as stack:
        ports = [
            stack.enter_context(serving_folder(lab.folder / name, "".join(text)))
            for name, text in (("several", [*tables, down]), ("one", tables[:1]))
        ]
        clients = [Client(port) for port in ports]
        until(lambda: [client.json(PAUSES)["total"] for client in clients] == [60 * len(stores), 60])
        listing = in_turns({at: client.timer(PAUSES) for at, client in enumerate(clients)}, 300)
        browser = stack.enter_context(clicking.chromium())
        pages = {port: partial(clicking.load, browser, f"http://127.0.0.1:{port}") for port in ports}
        loading = in_turns(pages, 11)
    work = f"With {SOURCES} sources, one of them down, against one source"
    yield Result(f"{work}: the inbox's first page in Chromium", *loading.values(), at_most=1.5)
    yield Result(f"{work}: the API's list of 50", *listing.values(), at_most=1.5)


def _month() -> Period:
    return Period(days=Days((now() - timedelta(days=30)).date()))


def _grown(lab: Lab, kind: str, count: int) -> Settings:
    """Real refunds, copied under new ids into the past at 1,000 a month. The audit chain then does not verify."""
    home, url = lab.folder / f"grown-{kind}-{count}", lab.new_database() if kind == "PostgreSQL" else None
    with open_desk(settings := load_settings(home=home, database=url)) as desk:
        for number in range(REAL):
            decide(desk, waiting(desk, f"R{number}", "45"))
    with closing(psycopg.connect(url, autocommit=True) if url else _sqlite(home)) as database:
        copies = f"WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < {count // REAL - 1})"
        for table, (key, texts, times) in _COPIED.items():
            cursor = database.execute(f"SELECT * FROM {table} LIMIT 0")
            values = {f'"{column[0]}"': f'"{column[0]}"' for column in cursor.description or ()}
            values |= {f'"{name}"': f"{name} || '-' || n" for name in texts}
            values |= {f'"{name}"': f"{name} - CAST(n * {REAL} / {FEW} AS BIGINT) * {_MONTH}" for name in times}
            # The oldest copy has the lowest key.
            values |= {f'"{key}"': f"{key} + ({count // REAL} - n) * 1000"} if key else {}
            database.execute(
                f"{copies} INSERT INTO {table} ({', '.join(values)}) SELECT {', '.join(values.values())} "
                f"FROM c CROSS JOIN {table}"
            )
        for table, (key, *_) in _COPIED.items():
            if key and "audit" not in table:
                database.execute(f"UPDATE {table} SET {key} = {key} + {count // REAL} * 1000 WHERE {key} < 1000")
        database.execute("VACUUM ANALYZE" if url else "PRAGMA wal_checkpoint(TRUNCATE)")
    return settings


def _sqlite(home: Path) -> sqlite3.Connection:
    return sqlite3.connect(home / "desk.sqlite", isolation_level=None)
