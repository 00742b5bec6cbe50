"""Procrastinate's tables in the desk database. Only imported with the `postgres` extra.

A job is only a reminder of work that the desk's own tables record, so losing one loses nothing. Each version of
Procrastinate's tables therefore gets a fresh PostgreSQL schema, and old and new workers can run side by side.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import procrastinate
import psycopg
import sqlalchemy as sa
from procrastinate.jobs import Job
from procrastinate.manager import JobManager
from procrastinate.schema import SchemaManager

from pausedesk.errors import Unavailable
from pausedesk.models.data import digest
from pausedesk.store.connections import CONNECT_OPTIONS, first_line, outages
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.tables import decisions
from pausedesk.store.transactions import transaction

APPLY = "apply"
# Procrastinate is slow to notice that a job's process has died. So once a job has run this long, a second one is
# queued for the same thread. It does nothing while the first holds the thread's lock, and takes over when that ends.
TAKEOVER_SECONDS = 5
# How many decisions, and how many launches, have a job at one time.
WINDOW = 100

_ENTER = sa.text("""SELECT set_config('search_path', :schema, true),
    set_config('idle_in_transaction_session_timeout', '10s', true),
    pg_advisory_xact_lock(hashtextextended(:schema || :name, 0))""")
_LIVE = sa.text(f"""SELECT args ->> 'thread_id', attempts FROM procrastinate_jobs AS job
    WHERE queue_name = :queue AND (status = 'todo' OR EXISTS (
        SELECT FROM procrastinate_events WHERE job_id = job.id AND at > now() - interval '{TAKEOVER_SECONDS} s'
    ))""")


class Jobs:
    def __init__(self, database: Database, store: str, graphs: list[str]) -> None:
        self._database = database
        self._store = store
        self._manager = JobManager(procrastinate.SyncPsycopgConnector())
        with database.read() as connection:
            home = connection.scalar(sa.text("SELECT current_schema()"))
        self.schema = f"desk_jobs_{digest([home, SchemaManager.get_schema()])[:12]}"
        # Workers share a queue only if they can do each other's jobs.
        self.queue = digest([store, sorted(graphs)])[:24]

    def install(self) -> None:
        """Make the tables if they are missing. Any number of processes can do so at once."""
        with self._turn("install") as connection:
            if connection.scalar(sa.text("SELECT to_regnamespace(:schema)"), {"schema": self.schema}) is None:
                connection.exec_driver_sql(f"CREATE SCHEMA {self.schema}")
                connection.exec_driver_sql(SchemaManager.get_schema().replace("%", "%%"))

    def connector(self) -> procrastinate.PsycopgConnector:
        async def configure(connection: psycopg.AsyncConnection[Any]) -> None:
            await connection.set_autocommit(True)
            await connection.execute(f"SET search_path = {self.schema}; SET synchronous_commit = off")

        url = self._database.url.set(drivername="postgresql").render_as_string(hide_password=False)
        return procrastinate.PsycopgConnector(
            conninfo=url, kwargs=CONNECT_OPTIONS, configure=configure, min_size=1, max_size=3, timeout=5
        )

    def defer(self, due: Callable[[int], list[str]]) -> None:
        """Give a job to each thread that has work and no job. Decisions go before launches."""
        if not due(1):
            return
        with self._turn(self.queue) as connection:
            live = connection.execute(_LIVE, {"queue": self.queue}).all()
            # Threads that are locked elsewhere, or that fail, must not crowd out the others.
            wanted = due(WINDOW + sum(attempts > 0 for _, attempts in live))
            covered = {thread_id for thread_id, _ in live}
            if missing := [thread_id for thread_id in wanted if thread_id not in covered]:
                decided = self._decided(missing)
                jobs = [self._job(thread_id, priority=int(thread_id in decided)) for thread_id in missing]
                self._manager.batch_defer_jobs(jobs, connection=connection.connection.driver_connection)

    def _job(self, thread_id: str, priority: int) -> Job:
        arguments: dict[str, Any] = {"thread_id": thread_id}
        return Job(
            queue=self.queue, task_name=APPLY, task_kwargs=arguments, priority=priority, lock=None, queueing_lock=None
        )

    def _decided(self, thread_ids: list[str]) -> set[str]:
        query = sa.select(decisions.c.thread_id).where(
            decisions.c.store == self._store, decisions.c.status == "recorded", decisions.c.thread_id.in_(thread_ids)
        )
        with self._database.read() as connection:
            return set(connection.scalars(query))

    @contextmanager
    def _turn(self, name: str) -> Iterator[sa.Connection]:
        """A transaction in the jobs' schema, for one process at a time. Votes do not wait for it."""
        try:
            with job_outages(), outages("desk database"), transaction(self._database.engine) as connection:
                connection.execute(_ENTER, {"schema": self.schema, "name": name})
                yield connection
        except sa.exc.ProgrammingError as error:
            raise Unavailable(
                f"The workers' schema {self.schema} cannot be made or used: {first_line(error)}"
            ) from error


@contextmanager
def job_outages() -> Iterator[None]:
    """Report Procrastinate's database errors as `Unavailable`."""
    try:
        yield
    except (procrastinate.exceptions.ConnectorException, psycopg.OperationalError) as error:
        raise Unavailable(f"The desk database cannot be used: {first_line(error.__cause__ or error)}") from error
