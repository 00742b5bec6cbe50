"""`Backend`: where threads come from. A backend only reads."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from pausedesk.errors import Finding
from pausedesk.models.threads import Thread
from pausedesk.store.checkpoints.changes import Changes, Cursor
from pausedesk.store.checkpoints.log import Contents, Halt, Key, Saved
from pausedesk.store.checkpoints.tasks import Task


class Backend(Protocol):
    """Any method raises `Unavailable` while the backend cannot be reached."""

    def read(self, thread_ids: Sequence[str], task_names: Collection[str] = ()) -> list[Thread]:
        """Those of the threads that exist, each with its pauses. `task_names` helps to name `@task`s."""

    def scan(self, after: str | None, limit: int) -> list[str]:
        """The next ids of all threads, in a fixed order."""

    def unfinished(self, thread_ids: Sequence[str]) -> list[str]:
        """Those of the threads that may have a pause, as far as that is quicker to tell than to `read` them."""

    def count(self) -> int: ...

    def follow(self) -> "ChangeFeed": ...

    def checkpoints(self, thread_id: str) -> AbstractContextManager["CheckpointLog"]: ...

    def check(self) -> list[Finding]:
        """What `doctor` should say of this backend."""


class ChangeFeed(Protocol):
    """Tells one follower what has changed. A cursor is JSON, and outlives the feed."""

    def may_have_changed(self) -> bool:
        """Whether anything can have changed since the last call. It costs the same on a backend of any size."""

    def start(self) -> Cursor:
        """A cursor for this moment."""

    def changed(self, cursor: Cursor) -> Changes | None:
        """The threads that were written since, and the next cursor; None if the cursor means nothing here."""

    def overlooked(self, thread_ids: list[str], cursor: Cursor, *, unfinished: bool) -> list[str]:
        """Those of the threads that changed in a way that `changed` misses, such as being deleted."""

    def close(self) -> None: ...


class CheckpointLog(Protocol):
    """One thread's checkpoints, across namespaces. A state is decoded only on request, since a thread can be long."""

    def namespaces(self) -> dict[str, int]:
        """How many checkpoints each holds, in the order in which they began."""

    def keys(
        self, *, within: list[str] | None = None, after: str = "", offset: int = 0, limit: int | None = None
    ) -> list[Key]:
        """Oldest first, from the namespaces `within` or from all."""

    def position(self, checkpoint_id: str, within: list[str] | None) -> int:
        """How many of `keys` come before the checkpoint."""

    def saved(self, keys: Sequence[Key]) -> list[Saved]:
        """The checkpoints that exist, oldest first, without their states."""

    def loaded(self, rows: list[Saved]) -> list[Saved]:
        """The same rows, each with its `content` or with why it is `unreadable`."""

    def find(self, checkpoint_id: str) -> Saved | None:
        """The checkpoint with its state, in whichever namespace it is."""

    def call(self, child: Saved, caller: Saved) -> list[Saved]:
        """The first and last checkpoints, with their states, that a subgraph saved during one step of its parent."""

    def tasks(self, rows: list[Saved], names: Collection[str]) -> dict[str, list[Task]]:
        """By checkpoint id, the tasks that started from each row and left writes. Fills in the rows' `writes`."""

    def written(self, row: Saved, task_ids: Collection[str]) -> list[tuple[str, Any]]:
        """What these tasks wrote after the checkpoint: each channel, with its value."""

    def contents(self, places: Sequence[str]) -> Iterator[Contents]:
        """What the checkpoints with these ids hold, and all that come after the last of them. Newest first."""

    def runs_before(self, rows: list[Saved]) -> dict[tuple[str, str], int]:
        """By namespace and task path, how many steps ran that task before the earliest of these rows there."""

    def holds(self) -> list[Halt]:
        """Where a question or an error held the thread up, and it later went on."""

    def rests(self) -> list[Halt]:
        """Where a run ended, and another later began."""

    def deltas(self, ns: str, checkpoint_id: str, channels: Sequence[str]) -> Mapping[str, Any]:
        """The last snapshot and the later writes of each of these delta channels, as plain data."""
