"""Encrypts the rows that a desk wrote before it had a key."""

from collections.abc import Callable
from contextlib import suppress

import sqlalchemy as sa

from pausedesk.models.data import batched
from pausedesk.store.cipher import Cipher
from pausedesk.store.desk.columns import written
from pausedesk.store.desk.database import BATCH, Database, EncryptedMeanwhile
from pausedesk.store.desk.tables import encrypted, metadata, pauses, views
from pausedesk.store.scrubbing import rewrite


def encrypt(database: Database, cipher: Cipher) -> None:
    """All rows change in one transaction, so that no reader has to tell plain ones from others."""
    if not database.cipher:
        with suppress(EncryptedMeanwhile), database.write() as connection:
            # Its search texts could outgrow their index. They are read from the sources again.
            connection.execute(pauses.delete())
            connection.execute(views.update().values(cursor=None, scan=None))
            for table in filter(written, metadata.tables.values()):
                _convert(database, table, cipher)
            connection.execute(encrypted.insert(), {"name": "rows", "proof": cipher.seal("rows")})
        database.unlock()
    if file := database.file:
        once(database, "files", lambda: rewrite(file))


def once(database: Database, name: str, work: Callable[[], object]) -> None:
    """In an encrypted database, do this part of encrypting unless it has been done to its end before."""
    done = encrypted.select().filter_by(name=name)
    if database.cipher and not database.rows(done):
        work()
        with database.write():
            if not database.rows(done):
                database.change(encrypted.insert(), name=name, proof=database.cipher.seal(name))


def _convert(database: Database, table: sa.Table, cipher: Cipher) -> None:
    key, columns = list(table.primary_key), written(table)
    rows = database.stream(sa.select(*key, *columns), *key)
    change = table.update().where(*(column == sa.bindparam(f"this_{column.name}") for column in key))
    for batch in batched((row._asdict() for row in rows), BATCH):
        values = [
            {f"this_{column.name}": row[column.name] for column in key}
            | {column.name: column.type.sealed(row[column.name], cipher) for column in columns}
            for row in batch
        ]
        with database.write() as connection:
            connection.execute(change, values)
