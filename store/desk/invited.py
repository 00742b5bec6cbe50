"""The people who have been invited, each with the hash of their latest link."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from pausedesk.store.desk.database import Database, record
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import invited

_ALL = Statement(invited.select().order_by(invited.c.person))


@dataclass(frozen=True, kw_only=True)
class Invited:
    person: str
    roles: list[str]
    teams: list[str]
    link: str
    expires_at: datetime
    used_at: datetime | None = None
    used_by: str | None = None
    """A hash of a secret of the browser that used the link."""


@dataclass(frozen=True)
class InvitedRows:
    database: Database

    def all(self) -> list[Invited]:
        return [record(Invited, row) for row in self.database.rows(_ALL)]

    def find(self, **where: str) -> Invited | None:
        return next((record(Invited, row) for row in self.database.rows(sa.select(invited).filter_by(**where))), None)

    def put(self, person: Invited) -> None:
        with self.database.write():
            self.remove(person.person)
            self.database.change(invited.insert(), **vars(person))

    def remove(self, name: str) -> None:
        self.database.change(invited.delete().where(invited.c.person == name))
