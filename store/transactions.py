"""Runs SQL on the driver's own connection, in as few round trips as it can.

On PostgreSQL a statement takes far less time than its trip to the server. So inside a transaction, one whose result is
not needed waits, and travels with the next one that has a result, or with the commit. Its error is raised there.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import sqlalchemy as sa

Query = tuple[str, Any]
"""SQL in the driver's own style, and its parameters."""

_WAITING = "pausedesk_waiting"
POOLED = "pausedesk_pooled"
"""The key in a connection's `info` that says whether it leads through a pooler.

There statements travel one by one. The driver ends a pipeline with a message that gets no answer, which stops the
server's idle limit from counting, and can keep a pooler's session taken.
"""

# The server ends the transaction of a machine that has vanished, and so frees its locks, after 30 seconds of silence.
# Behind a pooler only the idle limit can do that.
IDLE_LIMIT = "idle_in_transaction_session_timeout"
SILENCE: dict[str, object] = {
    "tcp_keepalives_idle": 10,
    "tcp_keepalives_interval": 5,
    "tcp_keepalives_count": 4,
    "tcp_user_timeout": 30_000,
    IDLE_LIMIT: "1min",
}


def setting(values: Mapping[str, object]) -> str:
    """The statement that gives PostgreSQL's settings these values until the transaction ends."""
    return "SELECT " + ", ".join(f"set_config('{name}', '{value}', true)" for name, value in values.items())


@contextmanager
def transaction(engine: sa.Engine, begin: str = "BEGIN", **settings: object) -> Iterator[sa.Connection]:
    """Outside one, each statement commits by itself. `settings` are for PostgreSQL."""
    with engine.begin() as connection:
        notes = connection.info
        try:
            if engine.dialect.name == "postgresql":
                notes[_WAITING] = [(begin, ()), (setting(SILENCE | settings), ())]
            else:
                fetch(connection, begin)
            yield connection
            if engine.dialect.name != "postgresql" or _WAITING in notes:
                fetch(connection, "COMMIT")
        finally:
            notes.pop(_WAITING, None)


def fetch_last(connection: sa.Connection, queries: Sequence[Query]) -> list[Sequence[Any]]:
    """`fetch_each`, for a transaction's last queries. On PostgreSQL its commit travels with them."""
    if _WAITING not in connection.info:
        return fetch_each(connection, queries)
    found = fetch_each(connection, [*queries, ("COMMIT", ())])
    del connection.info[_WAITING]
    return found[:-1]


def send(connection: sa.Connection, text: str, parameters: Any = ()) -> None:
    """Run a statement whose result is not needed."""
    if (waiting := connection.info.get(_WAITING)) is None:
        fetch(connection, text, parameters)
    else:
        waiting.append((text, parameters))


def flush(connection: sa.Connection, *_: object) -> None:
    """Run the statements that wait. Whoever else uses the driver's connection calls this first."""
    if connection.info.get(_WAITING):
        fetch_each(connection, [])


def fetch(connection: sa.Connection, text: str, parameters: Any = ()) -> Sequence[Any]:
    return fetch_each(connection, [(text, parameters)])[0]


def fetch_each(connection: sa.Connection, queries: Sequence[Query]) -> list[Sequence[Any]]:
    """The rows of each query. A failure is raised as SQLAlchemy would raise it."""
    driver: Any = connection.connection.driver_connection
    dialect, waiting = connection.dialect, connection.info.get(_WAITING, [])
    try:
        if dialect.name == "sqlite":
            return [driver.execute(*query).fetchall() for query in queries]
        together = len(waiting) + len(queries) > 1 and not connection.info[POOLED]
        with driver.pipeline() if together else nullcontext():
            cursors = [driver.execute(*query) for query in (*waiting, *queries)][len(waiting) :]
        # After a failure they stay, so that the commit fails too, even if the error was caught.
        waiting.clear()
        for cursor in cursors:
            # Of several statements in one text, the last one's rows count.
            while cursor.nextset():
                pass
        return [() if cursor.rownumber is None else cursor.fetchall() for cursor in cursors]
    except dialect.loaded_dbapi.Error as error:
        if dialect.is_disconnect(error, driver, None):
            connection.invalidate()
        raise sa.exc.DBAPIError.instance(None, None, error, dialect.loaded_dbapi.Error, dialect=dialect) from error
