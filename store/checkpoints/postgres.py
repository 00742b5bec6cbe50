"""Locks and savers on PostgreSQL. Only imported with the `postgres` extra."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import sqlalchemy as sa
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import Checkpoint
from langgraph.checkpoint.serde.base import CipherProtocol, SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from pausedesk.errors import BadInput, Unavailable
from pausedesk.store.advisory import AdvisoryLocks, Confirm
from pausedesk.store.checkpoints.savers import DeskSaver
from pausedesk.store.connections import outages, postgres_engine
from pausedesk.store.privileges import TO_RESUME, lacking
from pausedesk.store.transactions import POOLED, fetch, flush, send, transaction

try:
    import psycopg
    from langgraph.checkpoint.postgres import PostgresSaver as PostgresSaver
    from psycopg.rows import tuple_row
    from psycopg.types.json import Jsonb
    from psycopg_pool import ConnectionPool
except ImportError:
    raise BadInput("PostgreSQL needs the postgres extra: install pausedesk with [postgres]") from None

# A runner holds one thread. A dashboard holds one for each report that it is storing.
HELD_AT_ONCE = 4
_STORE = "checkpoint store"
_READ_ONLY = (psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction)


class _Lender(ConnectionPool[Any]):
    """Lends the saver a connection of the store's for each call, while the lock holds. A saver takes only a pool."""

    def __init__(self, engine: sa.Engine, confirm: Confirm) -> None:
        super().__init__(open=False)
        self._engine, self._confirm = engine, confirm
        self._in_transaction: sa.Connection | None = None

    @contextmanager
    def connection(self, timeout: float | None = None) -> Iterator[Any]:
        with outages(_STORE), ExitStack() as stack:
            connection = self._in_transaction or stack.enter_context(self._engine.connect())
            driver: Any = connection.connection.driver_connection
            self._confirm()
            try:
                yield driver
            finally:
                if driver.closed:
                    connection.invalidate()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with outages(_STORE), transaction(self._engine) as connection:
            flush(connection)
            self._in_transaction = connection
            try:
                yield
                self._confirm()
            finally:
                self._in_transaction = None


class PostgresDeskSaver(DeskSaver, PostgresSaver):
    outage = (psycopg.OperationalError, psycopg.InterfaceError, *_READ_ONLY)
    conn: _Lender

    def put(self, config: RunnableConfig, checkpoint: Checkpoint, metadata: Any, new_versions: Any) -> RunnableConfig:
        """The saver would keep a state's texts and numbers in the checkpoint's own JSON, which it never encrypts."""
        if isinstance(self.serde, EncryptedSerializer):
            values, versions = checkpoint["channel_values"], checkpoint["channel_versions"]
            inline = {key: versions[key] for key in values if _is_inline(values[key]) and key in versions}
            place = config["configurable"]
            with self._outages(), self._cursor() as cursor:
                blobs = self._dump_blobs(place["thread_id"], place["checkpoint_ns"], values, inline)
                cursor.executemany(self.UPSERT_CHECKPOINT_BLOBS_SQL, blobs)
            checkpoint = {**checkpoint, "channel_values": {key: values[key] for key in values if key not in inline}}
        return super().put(config, checkpoint, metadata, new_versions)

    def task_paths(self, thread_id: str) -> dict[str, str]:
        query = "SELECT task_id, task_path FROM checkpoint_writes WHERE thread_id = %s"
        with self._outages(), self.conn.connection() as driver, driver.cursor(row_factory=tuple_row) as cursor:
            return dict(cursor.execute(query, [thread_id]).fetchall())

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        try:
            with self._outages(), self.conn.transaction():
                yield
        except psycopg.DataError as error:
            raise ValueError(error.diag.message_primary or str(error)) from None


class PostgresLocks:
    """The saver asks whether its lock still holds before each call, so losing the lock stops its writes."""

    def __init__(
        self, engine: sa.Engine, serializer: Callable[[str], SerializerProtocol], on_lost: Callable[[], None] | None
    ) -> None:
        self._engine, self._serializer = engine, serializer
        self._locks = AdvisoryLocks(engine, _STORE, HELD_AT_ONCE, on_lost)

    @contextmanager
    def hold(self, thread_id: str) -> Iterator[DeskSaver | None]:
        with self._locks.hold(f"pausedesk:{thread_id}") as confirm:
            if confirm is None:
                yield None
                return
            with self._engine.connect() as connection:
                why, is_pooled = lacking(connection, TO_RESUME), connection.info[POOLED]
            # LangGraph would run the node, side effects and all, before it found that it cannot save.
            if why:
                raise Unavailable(
                    f"The checkpoint store is read-only for this role: {why}. "
                    "The work stays recorded until a worker or a command that may write there applies it"
                )
            saver = PostgresDeskSaver(_Lender(self._engine, confirm), serde=self._serializer(thread_id))
            saver.supports_pipeline &= not is_pooled
            yield saver

    def close(self) -> None:
        self._locks.close()


def create_tables(url: sa.URL) -> None:
    engine = postgres_engine(url)
    try:
        with outages(_STORE, psycopg.OperationalError), closing(AdvisoryLocks(engine, _STORE, 1)) as locks:
            # A session that waited for the lock would deadlock with the saver's CREATE INDEX CONCURRENTLY.
            while not _is_current(engine):
                with locks.hold("pausedesk tables") as confirm:
                    if confirm:
                        # A role that may only read uses the tables as they are.
                        with suppress(*_READ_ONLY):
                            PostgresSaver(_Lender(engine, confirm)).setup()
                        return
                time.sleep(0.1)
    finally:
        engine.dispose()


def encrypt_rows(engine: sa.Engine, cipher: CipherProtocol, thread_ids: list[str], seal: Callable[[Any], Any]) -> None:
    """These threads' rows become what `PostgresDeskSaver` would have written with the key, in one transaction.

    `seal` gives each checkpoint's new metadata.
    """
    serializer, own = EncryptedSerializer(cipher), "thread_id = ANY(%s)"
    with outages(_STORE), transaction(engine) as connection:
        for table in ("checkpoint_blobs", "checkpoint_writes"):
            plain = f"SELECT ctid::text, blob FROM {table} WHERE {own} AND type NOT LIKE '%%+%%' AND type != 'empty'"
            for row, content in fetch(connection, f"{plain} FOR UPDATE", [thread_ids]):
                change = f"UPDATE {table} SET type = type || '+aes', blob = %s WHERE ctid = %s::tid"
                send(connection, change, [cipher.encrypt(content or b"")[1], row])
        saved = "SELECT ctid::text, thread_id, checkpoint_ns, checkpoint, metadata FROM checkpoints"
        for row, *place, checkpoint, metadata in fetch(connection, f"{saved} WHERE {own} FOR UPDATE", [thread_ids]):
            values, versions = checkpoint.get("channel_values", {}), checkpoint["channel_versions"]
            for key in [key for key in values if _is_inline(values[key]) and key in versions]:
                blob = [*place, key, str(versions[key]), *serializer.dumps_typed(values.pop(key))]
                send(connection, PostgresSaver.UPSERT_CHECKPOINT_BLOBS_SQL, blob)
            change = "UPDATE checkpoints SET checkpoint = %s, metadata = %s WHERE ctid = %s::tid"
            send(connection, change, [Jsonb(checkpoint), Jsonb(seal(metadata)), row])


def _is_inline(value: Any) -> bool:
    """Whether the saver keeps it in the checkpoint's JSON. It has its own uses for true and null there, which stay."""
    return isinstance(value, str | int | float) and not isinstance(value, bool)


def _is_current(engine: sa.Engine) -> bool:
    with suppress(sa.exc.ProgrammingError), engine.connect() as connection:
        [(applied,)] = fetch(connection, "SELECT count(*) FROM checkpoint_migrations")
        return bool(applied >= len(PostgresSaver.MIGRATIONS))
    return False
