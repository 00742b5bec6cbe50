"""One read transaction on a checkpoint store, and the queries that fetch a batch of threads' heads."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import orjson
import sqlalchemy as sa

from pausedesk.errors import Unreadable
from pausedesk.models.data import now
from pausedesk.models.threads import Thread
from pausedesk.store.checkpoints.decode import Decoder
from pausedesk.store.checkpoints.dialects import Dialect
from pausedesk.store.checkpoints.metadata import metadata_of
from pausedesk.store.checkpoints.pauses import Walk, give_up, status_of
from pausedesk.store.checkpoints.tasks import INTERRUPT, NULL_TASK, RESUME, START, Head, Write, state_of
from pausedesk.store.connections import outages
from pausedesk.store.transactions import Query, fetch_each, fetch_last, flush

if TYPE_CHECKING:
    from langgraph.checkpoint.base import BaseCheckpointSaver

# What a row of the wrong shape raises, once it has been decoded.
MALFORMED = (Unreadable, LookupError, ArithmeticError, TypeError, ValueError, AttributeError, RecursionError)


class Ended(Exception):
    """The snapshot was asked for more after its last queries."""


class Snapshot:
    """A read transaction on the store."""

    def __init__(self, connection: sa.Connection, sql: Dialect, decoder: Decoder) -> None:
        self._connection = connection
        self.sql = sql
        self.decoder = decoder
        self._has_ended = False
        if connection.dialect.name == "sqlite":
            # SQLite takes any bytes as text. One that is not UTF-8 must not fail a query for all threads.
            driver: Any = connection.connection.driver_connection
            driver.text_factory = partial(str, encoding="utf-8", errors="surrogateescape")

    def rows(self, query: str, *arguments: Any) -> Sequence[Any]:
        """Run a query that is written with `?` and the placeholders of `Dialect`. A list is passed as JSON."""
        if self._has_ended:
            raise Ended
        return fetch_each(self._connection, [self._query(query, *arguments)])[0]

    def last_rows(self, queries: Sequence[str], *arguments: Any) -> list[Sequence[Any]]:
        """The rows of each of these queries, which end the snapshot."""
        self._has_ended = True
        return fetch_last(self._connection, [self._query(query, *arguments) for query in queries])

    def columns(self, table: str) -> list[str]:
        return list(self._connection.exec_driver_sql(self.sql.render(f"SELECT * FROM {table} LIMIT 0")).keys())

    @contextmanager
    def viewer(self) -> Iterator["BaseCheckpointSaver[str]"]:
        """LangGraph's own saver on this transaction. It cannot write, and decodes to plain data."""
        flush(self._connection)
        driver: Any = self._connection.connection.driver_connection
        if self._connection.dialect.name == "sqlite":
            from pausedesk.langgraph_internals import read_only_saver

            yield read_only_saver(driver, self.decoder, has_task_path="task_path" in self.columns("{writes}"))
            return
        from pausedesk.store.checkpoints.postgres import PostgresSaver

        with outages("checkpoint store", self._connection.dialect.loaded_dbapi.OperationalError):
            yield PostgresSaver(driver, serde=self.decoder)

    def checkpoint(self, kind: Any, content: Any, decoder: Decoder | None = None) -> dict[str, Any]:
        """Decode the two columns of `{checkpoint}`."""
        decoder = decoder or self.decoder
        if isinstance(content, str):
            # PostgreSQL keeps primitives inline and every other value as a blob.
            checkpoint: dict[str, Any] = orjson.loads(content)
            values = checkpoint.setdefault("channel_values", {})
            for channel, encoding, blob in kind or ():
                if encoding != b"empty":
                    values[channel.decode()] = decoder.loads_typed((encoding.decode(), blob))
            return checkpoint
        return cast("dict[str, Any]", decoder.loads_typed((kind, content)))

    def unfinished(self, thread_ids: Sequence[str]) -> list[str]:
        """The threads whose parent graph has work left, or cannot be read."""

        def is_finished(kind: Any, content: Any) -> bool:
            try:
                return Head("", "", self.checkpoint(kind, content), {}, []).is_finished()
            except MALFORMED:
                return False

        rows = self.rows(_ROOT_ENDS, list(thread_ids))
        return [thread_id for thread_id, written, kind, content in rows if written or not is_finished(kind, content)]

    def threads(self, thread_ids: Sequence[str], names: Collection[str], *, at_once: bool = False) -> list[Thread]:
        """`at_once` asks PostgreSQL for all that most threads need in one round trip. Others then raise `Ended`."""
        if any("\0" in thread_id for thread_id in thread_ids):
            raise Unreadable("SQLite's JSON would cut this id short, and PostgreSQL cannot hold it")
        read_at = now()
        if at_once:
            roots, root_writes, *below = self.last_rows([_ROOTS, _ROOT_WRITES, *_BELOW], list(thread_ids))
        else:
            roots, root_writes = self._with_writes(_ROOTS, _ROOT_WRITES, list(thread_ids))
        writes = _by_namespace(root_writes)
        threads, unfinished = [], {}
        for thread_id, head_id, kind, content, metadata, first_id, first_metadata in roots:
            thread = Thread(id=thread_id, head=head_id, first=first_id, lacks_start=True, read_at=read_at)
            threads.append(thread)
            try:
                # An application may pass its own keys, such as the user's id, with the first input only.
                thread.keys, first = metadata_of(metadata), metadata_of(first_metadata)
                thread.metadata = thread.keys | first | {k: v for k, v in thread.keys.items() if v is not None}
                thread.lacks_start = first.get("step") != -1 and not self._is_of_first_run(thread, first, kind, content)
                root = self._head("", head_id, kind, content, metadata, writes.get((thread_id, "")))
                thread.values = state_of(root.checkpoint["channel_values"])
                thread.channels = frozenset(root.checkpoint["channel_versions"])
                if not root.is_finished():
                    unfinished[thread_id] = (thread, root)
            except MALFORMED as error:
                _give_up(thread, error)
        if unfinished:
            self._find_pauses(unfinished, names, *(below if at_once else self._below(unfinished)))
        return threads

    def _is_of_first_run(self, thread: Thread, metadata: dict[str, Any], kind: Any, content: Any) -> bool:
        """Whether the thread's oldest checkpoint, though it is not an input's, has the keys that the thread began with.

        That is so after `durability="exit"`, and if it was pruned before its second run. The columns are its head's.
        """
        if metadata.get("source") != "loop":
            return metadata.get("step") == 0
        if thread.first != thread.head:
            [(*_, kind, content, _)] = self.rows(_HEADS, [[thread.id, "", thread.first]])
        seen = self.checkpoint(kind, content)["versions_seen"]
        # A resume leaves its mark there, and each new input has a later version than 1.
        inputs = {str(versions[START]).partition(".")[0].lstrip("0") for versions in seen.values() if START in versions}
        return INTERRUPT not in seen and inputs == {"1"}

    def _below(self, unfinished: dict[str, tuple[Thread, Head]]) -> list[Sequence[Any]]:
        heads = self.rows(_NAMESPACES, list(unfinished))
        live = [[key, ns, head_id] for key, ns, head_id in heads if _may_be_live(ns, head_id, unfinished[key][1])]
        return self._with_writes(_HEADS, _WRITES, live) if live else [(), ()]

    def _find_pauses(
        self, unfinished: dict[str, tuple[Thread, Head]], names: Collection[str], *found: Sequence[Any]
    ) -> None:
        """`found` are the rows of the subgraphs' heads, and those of their writes."""
        below, writes = defaultdict[str, list[Any]](list), _by_namespace(found[1])
        for thread_id, ns, *row in found[0]:
            if thread_id in unfinished and _may_be_live(ns, row[0], unfinished[thread_id][1]):
                below[thread_id].append((ns, *row, writes.get((thread_id, ns))))
        for thread, root in unfinished.values():
            try:
                heads = {"": root} | {row[0]: self._head(*row) for row in below[thread.id]}
                thread.pauses = Walk(thread.id, heads, names, partial(self._questions, thread.id)).pauses()
                thread.status = status_of(thread.pauses)
                thread.resuming = self._has_untaken_answer(thread.id, root)
            except MALFORMED as error:
                _give_up(thread, error)

    def _head(self, ns: str, head_id: str, kind: Any, content: Any, metadata: Any, writes: list[Any] | None) -> Head:
        decoded = [
            (task_id, path, channel, None if value is None else self.decoder.loads_typed((encoding, value)))
            for _, _, task_id, path, channel, encoding, value in writes or ()
        ]
        return Head(ns, head_id, self.checkpoint(kind, content), metadata_of(metadata), decoded)

    def _query(self, query: str, *arguments: Any) -> Query:
        values = [orjson.dumps(item).decode() if isinstance(item, list) else item for item in arguments]
        return self.sql.render(query), values

    def _with_writes(self, heads: str, writes: str, keys: list[Any]) -> list[Sequence[Any]]:
        return fetch_each(self._connection, [self._query(heads, keys), self._query(writes, keys)])

    def _has_untaken_answer(self, thread_id: str, root: Head) -> bool:
        """An answer that is sent without an id is stored before its node runs, and stays after the node has taken
        it."""
        sent = [value for task_id, _, channel, value in root.writes if (task_id, channel) == (NULL_TASK, RESUME)]
        if not sent:
            return False
        query = (
            "SELECT type, {value} FROM {writes} w WHERE thread_id = ? AND checkpoint_id >= ? AND channel "
            "= ? AND task_id != ?"
        )
        taken = (self.decoder.loads_typed(row) for row in self.rows(query, thread_id, root.id, RESUME, NULL_TASK))
        return not any(sent[0] in answers for answers in taken)

    def _questions(self, thread_id: str) -> Iterator[tuple[str, Write]]:
        query = f"SELECT {_WRITE} FROM {{writes}} w WHERE w.thread_id = ? AND w.channel IN (?, ?)"
        for _, ns, task_id, path, channel, encoding, value in self.rows(query, thread_id, INTERRUPT, RESUME):
            yield ns, (task_id, path, channel, self.decoder.loads_typed((encoding, value)))


def _by_namespace(writes: Sequence[Any]) -> dict[tuple[str, str], list[Any]]:
    grouped = defaultdict(list)
    for row in writes:
        grouped[row[0], row[1]].append(row)
    return grouped


def _may_be_live(ns: str, head_id: str, root: Head) -> bool:
    """Spares reading the subgraph calls of earlier steps. The last two tests hold even when clocks disagree."""
    task_id = ns.partition("|")[0].partition(":")[2]
    return head_id > root.id or not task_id or any(write[0] == task_id for write in root.writes)


def _give_up(thread: Thread, error: Exception) -> None:
    # The text of any other error could quote a masked value.
    other = f"a row is not a LangGraph checkpoint ({type(error).__name__})"
    give_up(thread, str(error) if isinstance(error, Unreadable) else other)


def _root(function: str) -> str:
    return f"(SELECT {function}(checkpoint_id) FROM checkpoints WHERE thread_id = k.value AND checkpoint_ns = '')"


def _at(table: str, thread_id: str, ns: str, checkpoint_id: str) -> str:
    return (
        f"{table}.thread_id = {thread_id} AND {table}.checkpoint_ns = {ns} AND {table}.checkpoint_id = {checkpoint_id}"
    )


# CROSS JOIN makes SQLite start from the keys. Only a control write's value is needed, and others can be large.
_WRITE = """w.thread_id, w.checkpoint_ns, w.task_id, {task_path}, w.channel, w.type,
    CASE WHEN w.channel IN ('__interrupt__', '__resume__', '__error__') THEN {value} END"""
_KEY = ("k.thread_id", "k.checkpoint_ns", "k.checkpoint_id")
_ROOTS = f"""SELECT c.thread_id, c.checkpoint_id, {{checkpoint}}, CAST(c.metadata AS TEXT),
        f.checkpoint_id, CAST(f.metadata AS TEXT)
    FROM (SELECT k.value AS id, {_root("max")} AS head, {_root("min")} AS tail FROM {{ids}} {{fence}}) k
    CROSS JOIN checkpoints c CROSS JOIN checkpoints f
    WHERE {_at("c", "k.id", "''", "k.head")} AND {_at("f", "k.id", "''", "k.tail")}"""
_ROOT_ENDS = f"""SELECT k.id, (SELECT 1 FROM {{writes}} w WHERE {_at("w", "k.id", "''", "k.head")} LIMIT 1),
        {{checkpoint}}
    FROM (SELECT k.value AS id, {_root("max")} AS head FROM {{ids}} {{fence}}) k
    CROSS JOIN checkpoints c WHERE {_at("c", "k.id", "''", "k.head")}"""
_ROOT_WRITES = f"""SELECT {_WRITE} FROM (SELECT k.value AS id, {_root("max")} AS head FROM {{ids}} {{fence}}) k
    CROSS JOIN {{writes}} w WHERE {_at("w", "k.id", "''", "k.head")}"""
_NAMESPACES = """SELECT c.thread_id, c.checkpoint_ns, max(c.checkpoint_id) FROM {ids} CROSS JOIN checkpoints c
    WHERE c.thread_id = k.value AND c.checkpoint_ns > '' GROUP BY c.thread_id, c.checkpoint_ns"""
_HEADS = f"""SELECT c.thread_id, c.checkpoint_ns, c.checkpoint_id, {{checkpoint}}, CAST(c.metadata AS TEXT)
    FROM {{keys}} CROSS JOIN checkpoints c WHERE {_at("c", *_KEY)}"""
_WRITES = f"SELECT {_WRITE} FROM {{keys}} CROSS JOIN {{writes}} w WHERE {_at('w', *_KEY)}"
# PostgreSQL's own way to the keys of those two. It lets through all that `_may_be_live` does.
_LIVE = f"""(SELECT n.* FROM (SELECT k.value AS id, {_root("max")} AS head FROM {{ids}} {{fence}}) k
    CROSS JOIN LATERAL (
        SELECT thread_id, checkpoint_ns, max(checkpoint_id) AS checkpoint_id FROM checkpoints
        WHERE thread_id = k.id AND checkpoint_ns > '' GROUP BY thread_id, checkpoint_ns
    ) n WHERE n.checkpoint_id > k.head COLLATE "C"
    OR split_part(split_part(n.checkpoint_ns, '|', 1), ':', 2) = ANY (
        ARRAY(SELECT task_id FROM {{writes}} w WHERE {_at("w", "k.id", "''", "k.head")}) || ARRAY['']
    ) {{fence}}) k"""
_BELOW = [query.replace("{keys}", _LIVE) for query in (_HEADS, _WRITES)]
