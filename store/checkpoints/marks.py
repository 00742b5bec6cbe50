"""The places where a desk leaves word that it decides for a store. A place that may not be written stays empty."""

import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from uuid import uuid4

import sqlalchemy as sa
from platformdirs import user_state_path

from pausedesk.models.data import digest
from pausedesk.store.checkpoints.store import EMPTY_THE_LOG, CheckpointStore
from pausedesk.store.connections import connect_file, outages

# A value of a thread that has no checkpoint, which LangGraph therefore never reads.
_KEY = {"thread_id": "pausedesk:desk", "checkpoint_ns": "", "channel": "desk", "version": "1"}
_TABLE = "pausedesk_desk"
# A vote does not wait for an application's long write. The next one leaves the mark.
_WAIT_SECONDS = 1


class MarkPlace(Protocol):
    def read(self) -> str | None: ...

    def write(self, text: str) -> None: ...


@dataclass(frozen=True)
class _File:
    path: Path

    def read(self) -> str | None:
        with suppress(OSError):
            return self.path.read_text("utf-8")
        return None

    def write(self, text: str) -> None:
        with suppress(OSError):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            (draft := self.path.with_suffix(f".{uuid4().hex}")).write_text(text, "utf-8")
            draft.replace(self.path)


@dataclass(frozen=True)
class _SqliteTable:
    store: CheckpointStore

    def read(self) -> str | None:
        with self.store.snapshot() as snapshot:
            exists = snapshot.rows("SELECT 1 FROM sqlite_master WHERE name = ?", _TABLE)
            rows = snapshot.rows(f"SELECT mark FROM {_TABLE}") if exists else ()
        return str(rows[0][0]) if rows else None

    def write(self, text: str) -> None:
        with suppress(sqlite3.OperationalError), closing(connect_file(self.store.path, "rw", _WAIT_SECONDS)) as file:
            file.execute("BEGIN IMMEDIATE")
            file.execute(f"CREATE TABLE IF NOT EXISTS {_TABLE} (id INTEGER PRIMARY KEY, mark TEXT)")
            file.execute(f"REPLACE INTO {_TABLE} VALUES (1, ?)", [text])
            file.commit()
            file.execute(EMPTY_THE_LOG)


@dataclass(frozen=True)
class _PostgresRow:
    """A table of its own would take a privilege that the desk does not otherwise need there."""

    store: CheckpointStore

    def read(self) -> str | None:
        rows = self.store.rows("SELECT blob FROM checkpoint_blobs WHERE thread_id = ?", _KEY["thread_id"])
        return bytes(rows[0][0]).decode() if rows else None

    def write(self, text: str) -> None:
        upsert = sa.text(
            f"INSERT INTO checkpoint_blobs ({', '.join(_KEY)}, type, blob) VALUES (:{', :'.join(_KEY)}, 'json', :blob) "
            f"ON CONFLICT ({', '.join(_KEY)}) DO UPDATE SET blob = excluded.blob"
        )
        refusals = suppress(sa.exc.ProgrammingError, sa.exc.InternalError)
        with outages("checkpoint store"), refusals, self.store.engine.connect() as connection:
            connection.execute(upsert, {**_KEY, "blob": text.encode()})


def on_this_machine(address: str) -> MarkPlace:
    return _File(user_state_path("pausedesk") / digest(address))


def in_the_store(store: CheckpointStore) -> MarkPlace:
    """There it goes along when the store is moved or backed up."""
    return _PostgresRow(store) if store.is_postgres else _SqliteTable(store)
