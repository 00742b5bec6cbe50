"""The controls that each running process has, and those that were last put into force."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

import sqlalchemy as sa

from pausedesk.store.desk.database import Database, record
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import processes

_OF_STORES = Statement(
    processes.select().where(processes.c.store.in_(sa.bindparam("stores", expanding=True))).order_by(processes.c.since)
)


@dataclass(frozen=True, kw_only=True)
class Process:
    id: str
    folder: str
    database: str
    address: str
    """Where it found the desk database and the store."""
    controls: str
    """As JSON."""
    since: datetime
    """When it got these controls."""
    until: datetime
    """It counts as running until then."""


class Processes:
    """A process has a row for each of its stores, so that it binds every other that shares any of them."""

    def __init__(self, database: Database, stores: Mapping[str, str]) -> None:
        """`stores` has the address of each."""
        self._database, self._stores = database, stores

    def all(self) -> list[Process]:
        """The one with the newest controls comes last."""
        rows = (record(Process, row) for row in self._database.rows(_OF_STORES, stores=list(self._stores)))
        return list({(key := row.id.partition(" ")[0]): replace(row, id=key) for row in rows}.values())

    def put(self, process: Process, *, instead_of: list[str]) -> None:
        gone = (processes.c.id.startswith(key) for key in (process.id, *instead_of))
        with self._database.write() as connection:
            connection.execute(processes.delete().where(processes.c.store.in_(self._stores), sa.or_(*gone)))
            for store, address in self._stores.items():
                own = {"id": f"{process.id} {store}", "store": store, "address": address}
                connection.execute(processes.insert(), vars(process) | own)
