"""What the desk does to threads of its own in a checkpoint store, and never to an application's: delete and encrypt."""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from pausedesk.models.threads import GRAPH_KEY, RERUN_KEY, Thread, is_begun_by_desk
from pausedesk.sections import SourceSettings
from pausedesk.store.checkpoints.backend import StoreBackend
from pausedesk.store.checkpoints.locks import Locks
from pausedesk.store.checkpoints.metadata import metadata_of, sealed
from pausedesk.store.checkpoints.store import CheckpointStore
from pausedesk.store.connections import connect_file, outages
from pausedesk.store.scrubbing import rewrite

_OTHERS = "SELECT 1 FROM checkpoints WHERE checkpoint_ns = '' AND CAST(metadata AS TEXT) NOT LIKE ? LIMIT 1"
BATCH = 100


@dataclass(frozen=True)
class OwnCheckpoints:
    """The `OwnThreads` of a store whose tables the desk may make. An application can share one that is named."""

    store: CheckpointStore
    locks: Locks
    settings: SourceSettings

    def has(self, thread: Thread) -> bool:
        return self.settings.has_store_to_itself or is_begun_by_desk(thread.metadata) or RERUN_KEY in thread.metadata

    @property
    def are_all(self) -> bool:
        return self.settings.has_store_to_itself

    @property
    def are_copies(self) -> bool:
        return self.settings.resume == "application"

    def delete(self, thread_id: str, is_due: Callable[[], bool]) -> bool:
        with self.locks.hold(thread_id) as saver:
            if saver and is_due():
                with saver.all_or_nothing():
                    saver.delete_thread(thread_id)
        return saver is not None

    @property
    def size(self) -> int:
        return 0 if self.store.is_postgres else self.store.path.stat().st_size

    def scrub(self) -> None:
        if not self.store.is_postgres:
            rewrite(self.store.path)

    def encrypt(self) -> None:
        """Encrypt the plain rows as LangGraph would have, unless an application has to read the store too."""
        cipher = self.store.decoder.cipher
        if not cipher or (not self.settings.has_store_to_itself and self.store.rows(_OTHERS, f'%"{GRAPH_KEY}"%')):
            return
        if self.store.is_postgres:
            from pausedesk.store.checkpoints.postgres import encrypt_rows

            after = None
            while thread_ids := StoreBackend(self.store).scan(after, BATCH):
                encrypt_rows(self.store.engine, cipher, thread_ids, sealed if self.are_copies else dict)
                after = thread_ids[-1]
            return
        with outages("checkpoint store"), closing(connect_file(self.store.path, "rw")) as file, file:
            file.create_function("sealed", 1, lambda content: cipher.encrypt(content or b"")[1])
            for table, column in (("checkpoints", "checkpoint"), ("writes", "value")):
                file.execute(
                    f"UPDATE {table} SET type = type || '+aes', {column} = sealed({column}) WHERE type NOT LIKE '%+%'"
                )
            if self.are_copies:
                file.create_function("resealed", 1, lambda stored: json.dumps(sealed(metadata_of(stored))).encode())
                file.execute("UPDATE checkpoints SET metadata = resealed(metadata)")
        self.scrub()
