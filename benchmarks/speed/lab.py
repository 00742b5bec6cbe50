"""Makes each store once, when a benchmark first asks for it."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from benchmarks.speed.measuring import timed
from benchmarks.speed.stores import Store, config
from tests.support.postgres import Postgres

SMALL, LARGE, HUGE = 10_000, 100_000, 1_000_000
DATABASES = ("SQLite", "PostgreSQL")


class Lab:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder = folder
        self._stack = stack
        self._stores: dict[tuple[str, int], Store] = {}
        self._made = 0

    def store(self, kind: str, threads: int) -> Store:
        """A store that the benchmarks share, with one thread in ten paused."""
        if (kind, threads) not in self._stores:
            self._stores[kind, threads] = self.new_store(kind, threads)
        return self._stores[kind, threads]

    def new_store(self, kind: str, threads: int, *, all_paused: bool = False, short: bool = False) -> Store:
        self._made += 1
        home = self.folder / f"home-{self._made}"
        if kind == "SQLite":
            store = Store(str(self.folder / f"store-{self._made}.sqlite"), home)
        else:
            checkpoints, database = (self.new_database() for _ in range(2))
            store = Store(checkpoints, home, database)
        store.fill(threads, all_paused=all_paused, short=short)
        return store

    def new_database(self) -> str:
        """Its URL. All are on one PostgreSQL server."""
        return str(self._stack.enter_context(self._postgres.database()))

    def get_state_loop(self) -> float:
        """What an application would do without a desk to find the waiting nodes among `SMALL` threads."""
        store = self.store("SQLite", SMALL)
        thread_ids = [row[0] for row in store.sql("SELECT DISTINCT thread_id FROM checkpoints")]
        with store.graph() as graph:
            states = (graph.get_state(config(thread_id), subgraphs=True) for thread_id in thread_ids)
            return timed(lambda: [state for state in states if state.interrupts])

    @cached_property
    def _postgres(self) -> Postgres:
        server: Postgres = self._stack.enter_context(Postgres(fsync=True))
        return server
