"""Big checkpoint stores: real runs of the order graph, copied under new thread ids."""

import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.request import urlopen

import psycopg
from langgraph.checkpoint import base
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver

from benchmarks.speed import orders
from benchmarks.speed.measuring import until
from pausedesk.bootstrap.desk import pool_for
from pausedesk.settings import load_settings
from tests.support.desks import Desk, open_desk
from tests.support.postgres import free_port

REAL_RUNS = 500
TARGET = f"{orders.__file__}:graph"
_DAY = 86_400 * 10**9


def config(thread_id: str) -> Any:
    return {"configurable": {"thread_id": thread_id}}


@dataclass(frozen=True)
class Store:
    """A checkpoint store, and a desk for it."""

    location: str
    home: Path
    database: str | None = None

    @contextmanager
    def graph(self) -> Iterator[Any]:
        """The graph as its own application runs it."""
        saver: Any = PostgresSaver if self.database else SqliteSaver
        with saver.from_conn_string(self.location) as opened:
            opened.setup()
            yield orders.builder.compile(opened)

    def sql(self, statement: str) -> list[Any]:
        connection: Any = (
            psycopg.connect(self.location, autocommit=True)
            if self.database
            else sqlite3.connect(self.location, isolation_level=None)
        )
        with closing(connection):
            cursor = connection.execute(statement)
            return list(cursor) if cursor.description else []

    def fill(self, threads: int, *, all_paused: bool = False, short: bool = False) -> None:
        """The runs are dated yesterday, so that a new pause is the only recent thing in the store.

        `short` threads are pruned to the last checkpoint of the parent graph, and of a subgraph that waits.
        """
        real, clock = min(threads, REAL_RUNS), time.time_ns
        ids = sys.modules[base.uuid6.__module__]
        yesterday = patch("time.time_ns", lambda: clock() - _DAY)
        with self.graph() as graph, yesterday, patch.object(ids, "_last_v6_timestamp", None):
            for number in range(real):
                graph.invoke({"number": number * (10 if all_paused else 1)}, config(f"{number:04}"))
        tables = self._tables
        if short:
            waiting = f"SELECT checkpoint_id FROM {tables[-1]} WHERE channel = '__interrupt__'"
            heads = f"SELECT max(checkpoint_id) FROM checkpoints GROUP BY thread_id UNION {waiting}"
            for table in (tables[0], tables[-1]):
                self.sql(f"DELETE FROM {table} WHERE checkpoint_id NOT IN ({heads})")
            if self.database:
                self.sql("""DELETE FROM checkpoint_blobs b WHERE NOT EXISTS (SELECT FROM checkpoints c
                    WHERE c.thread_id = b.thread_id AND c.checkpoint -> 'channel_versions' ->> channel = version)""")
        self.copy_threads(threads // real)
        self.sql("VACUUM ANALYZE" if self.database else "PRAGMA wal_checkpoint(TRUNCATE)")

    @property
    def _tables(self) -> tuple[str, ...]:
        return ("checkpoints", "checkpoint_blobs", "checkpoint_writes") if self.database else ("checkpoints", "writes")

    def copy_threads(self, times: int, which: str = "true") -> None:
        """Afterwards there are so many of each."""
        copies = f"WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < {times})"
        for table in self._tables if times > 1 else ():
            listing = f"SELECT name FROM pragma_table_info('{table}')"
            if self.database:
                listing = f"SELECT column_name FROM information_schema.columns WHERE table_name = '{table}'"
            rest = ", ".join(name for (name,) in self.sql(listing) if name != "thread_id")
            self.sql(f"""{copies} INSERT INTO {table} (thread_id, {rest})
                SELECT (1000 + n) || '-' || thread_id, {rest} FROM c CROSS JOIN {table} WHERE n > 1 AND {which}""")

    @contextmanager
    def desk(self, *, runners: bool = False, **more: Any) -> Iterator[Desk]:
        """With `runners`, graphs run in child processes, as they do under every command."""
        place = {"home": self.home, "checkpoints": self.location, "database": self.database}
        settings = load_settings(**place, graphs={"orders": TARGET}, **more)
        with (
            closing(pool_for(settings)) if runners else nullcontext() as children,
            open_desk(settings, pool=children) as desk,
        ):
            desk.applier.warm_up()
            yield desk

    @contextmanager
    def process(self, *arguments: str, **options: Any) -> Iterator["subprocess.Popen[str]"]:
        """A `pausedesk` command on this store, ended with the block."""
        place = ["--home", str(self.home), "--checkpoints", self.location, "--graph", f"orders={TARGET}"]
        place += ["--database", self.database] if self.database else []
        with started([str(Path(sys.executable).with_name("pausedesk")), *arguments, *place], **options) as process:
            yield process

    @contextmanager
    def serve(self, *options: str) -> Iterator[tuple[int, int]]:
        """The port and the process id of a server."""
        port = free_port()
        with self.process("serve", "--port", str(port), *options) as server:
            wait_for(f"http://127.0.0.1:{port}/_stcore/health")
            yield port, server.pid


@contextmanager
def started(command: list[str], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(command, text=True, **{"stdout": subprocess.DEVNULL} | options) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_for(url: str) -> None:
    def answers() -> bool:
        try:
            urlopen(url).close()
        except OSError:
            return False
        return True

    until(answers)
