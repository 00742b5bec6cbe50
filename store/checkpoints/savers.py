"""LangGraph's own savers, as the desk runs graphs with them. They are all that ever writes to a checkpoint store."""

import asyncio
import sqlite3
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.errors import GraphInterrupt

from pausedesk.errors import Unavailable
from pausedesk.models.threads import Pause
from pausedesk.store.checkpoints.tasks import ERROR, ERROR_SOURCE, RESUME, config_at
from pausedesk.store.connections import outages


def _in_thread(method: str) -> Any:
    async def call(saver: "DeskSaver", *args: Any, **kwargs: Any) -> Any:
        return await asyncio.to_thread(getattr(saver, method), *args, **kwargs)

    return call


class DeskSaver(BaseCheckpointSaver[str]):
    """Goes in front of a synchronous saver, and makes it serve asynchronous graphs too."""

    outage: tuple[type[Exception], ...] = ()
    frozen: frozenset[str] = frozenset()
    """Namespaces that stay where they are. Any resume would otherwise carry every subgraph past its breakpoint."""

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        if config["configurable"].get("checkpoint_ns") in self.frozen:
            raise GraphInterrupt()
        with self._outages():
            return super().get_tuple(config)

    def put(self, *args: Any, **kwargs: Any) -> RunnableConfig:
        with self._outages():
            return super().put(*args, **kwargs)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        written = dict(writes)
        if isinstance(written.get(ERROR), Exception) and ERROR_SOURCE not in written:
            # A node whose router raised has output. Stored, it would pass for finished, and a retry would end the
            # thread without taking any edge.
            writes = [write for write in writes if write[0] in (ERROR, RESUME)]
        with self._outages():
            super().put_writes(config, writes, task_id, task_path)

    @abstractmethod
    def all_or_nothing(self) -> AbstractContextManager[None]:
        """Makes one transaction of the saves inside it."""

    @abstractmethod
    def task_paths(self, thread_id: str) -> dict[str, str]:
        """By task id. A saver stores these, and orders a step's writes by them, but does not give them back."""

    def withdraw_answer(self, pause: Pause) -> None:
        """Take back the last answer of a failed node, so that its question stands again. Nothing runs."""
        saved = self.get_tuple(place := config_at(pause.thread_id, pause.checkpoint_ns, pause.checkpoint_id))
        for task_id, channel, answers in saved.pending_writes or () if saved else ():
            if (task_id, channel) == (pause.task_id, RESUME):
                self.put_writes(place, [(RESUME, answers[:-1])], task_id)

    aget_tuple, aput, aput_writes = _in_thread("get_tuple"), _in_thread("put"), _in_thread("put_writes")
    aget_delta_channel_history = _in_thread("get_delta_channel_history")

    async def alist(self, *args: Any, **kwargs: Any) -> AsyncIterator[CheckpointTuple]:
        for saved in await asyncio.to_thread(lambda: [*self.list(*args, **kwargs)]):
            yield saved

    def _outages(self) -> AbstractContextManager[None]:
        return outages("checkpoint store", *self.outage)


class SqliteDeskSaver(DeskSaver, SqliteSaver):
    inode: int
    """Of the file that it has open."""
    current_inode: Callable[[], int]
    _commits = True

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        self._commits = False
        try:
            with self._outages(), self.conn:
                yield
        finally:
            self._commits = True

    def task_paths(self, thread_id: str) -> dict[str, str]:
        with self._outages(), self.cursor(transaction=False) as cursor:
            return dict(cursor.execute("SELECT task_id, task_path FROM writes WHERE thread_id = ?", [thread_id]))

    @contextmanager
    def cursor(self, transaction: bool = True) -> Iterator[sqlite3.Cursor]:
        if self.current_inode() != self.inode:
            raise Unavailable("The checkpoint store was replaced by another file, so the run was stopped")
        with super().cursor(transaction and self._commits) as cursor:
            yield cursor
