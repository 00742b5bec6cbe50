"""Replaying a policy over many decisions."""

import os
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from json import loads

from benchmarks.speed.lab import LARGE, SMALL, Lab
from benchmarks.speed.measuring import Result
from benchmarks.speed.stores import REAL_RUNS, Store
from pausedesk.models.decisions import Reply
from pausedesk.models.inbox import PauseQuery
from pausedesk.rules.access import OPERATOR

POLICY = 'rules = [{ name = "Small", graph = "orders", field = "amount", at_most = 20000, automatic = true }]'


def policy_test(lab: Lab) -> Iterator[Result]:
    (small_time, small_memory), (time_, memory) = (_replay(_decided(lab, count), count) for count in (SMALL, LARGE))
    yield Result("`policy test` on 100,000 decisions, against 10,000", time_, small_time, unit="s")
    yield Result("Its peak memory, against that on 10,000", memory, small_memory, at_most=1.25, unit="MB")


def _decided(lab: Lab, count: int) -> Store:
    """Real decisions, one in twenty of them a rejection, copied with their questions under new pause ids."""
    store = lab.new_store("SQLite", REAL_RUNS, all_paused=True)
    with store.desk() as desk:
        desk.indexer.catch_up()
        for number, pause in enumerate(desk.inbox.page(OPERATOR, PauseQuery(limit=REAL_RUNS)).items):
            desk.voting.vote(
                OPERATOR, pause.id, Reply(action="approve" if number % 20 else "reject", reason="generated")
            )
    copies = f"WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < {count // REAL_RUNS})"
    with closing(sqlite3.connect(store.home / "desk.sqlite", isolation_level=None)) as connection:
        for table in ("desk_decisions", "desk_questions"):
            names = [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]
            rest = ", ".join(name for name in names if name not in ("id", "pause_id"))
            connection.execute(
                f"{copies} INSERT INTO {table} (pause_id, {rest}) "
                f"SELECT pause_id || n, {rest} FROM c CROSS JOIN {table} WHERE n > 1"
            )
    return store


def _replay(store: Store, count: int) -> tuple[float, float]:
    """The whole command's seconds and megabytes."""
    (file := store.home / "proposed.toml").write_text(POLICY)
    start = time.perf_counter()
    with store.process("policy", "test", str(file), "--json", stdout=subprocess.PIPE) as process:
        assert process.stdout and loads(process.stdout.read())["cases"] == count
        usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_maxrss / 1024
