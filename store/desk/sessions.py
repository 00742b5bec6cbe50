"""Sign-ins, and the account that each name belongs to. Only a hash of each cookie is kept."""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from pausedesk.models.data import now, storable
from pausedesk.store.desk.database import Database, record
from pausedesk.store.desk.tables import accounts, sessions
from pausedesk.store.desk.tokens import hash_of

# An ended session is kept this long, so that its open tabs are told why, and what they try is audited.
KEPT = timedelta(days=7)
_BY_HASH = sessions.select().where(sessions.c.hash == sa.bindparam("hash"))


@dataclass(frozen=True, kw_only=True)
class Session:
    id: str
    person: str
    verified: bool
    """Whether the name gets what `people` gives it."""
    groups: list[str]
    no_groups: str
    created_at: datetime
    expires_at: datetime
    """Signing out brings it forward."""


@dataclass(frozen=True, kw_only=True)
class SignInAccount:
    person: str
    issuer: str
    subject: str
    name_claim: str


@dataclass(frozen=True)
class SessionRows:
    database: Database

    def add(
        self, person: str, groups: list[str], no_groups: str, id_token: str, lasts: timedelta, *, verified: bool
    ) -> str:
        """Gives the secret for its cookie."""
        secret, at = secrets.token_urlsafe(32), now()
        session = Session(
            id=secrets.token_hex(6),
            person=person,
            verified=verified,
            groups=groups,
            no_groups=no_groups,
            created_at=at,
            expires_at=at + lasts,
        )
        self.database.change(sessions.delete().where(sessions.c.expires_at < at - KEPT))
        self.database.change(sessions.insert(), **vars(session), hash=hash_of(secret), id_token=id_token)
        return secret

    def find(self, secret: str) -> Session | None:
        return next((record(Session, row) for row in self.database.rows(_BY_HASH, hash=hash_of(secret))), None)

    def id_token(self, secret: str) -> str | None:
        return next((row.id_token for row in self.database.rows(_BY_HASH, hash=hash_of(secret))), None)

    def open(self) -> list[Session]:
        select = (
            sessions.select().where(sessions.c.expires_at > now()).order_by(sessions.c.person, sessions.c.created_at)
        )
        return [record(Session, row) for row in self.database.rows(select)]

    def end(self, **where: str) -> list[Session]:
        """End the open sessions with this `id` or `person`, and give them."""
        change = sessions.update().filter_by(**{key: storable(value) for key, value in where.items()})
        # A minute early, in case another dashboard's clock is behind.
        change = change.where(sessions.c.expires_at > now()).values(expires_at=now() - timedelta(minutes=1))
        return [record(Session, row) for row in self.database.change(change.returning(sessions))]

    def accounts(self, **where: str) -> list[SignInAccount]:
        select = accounts.select().filter_by(**where).order_by(accounts.c.person)
        return [record(SignInAccount, row) for row in self.database.rows(select)]

    def tie(self, account: SignInAccount) -> None:
        self.database.change(accounts.insert(), **vars(account))

    def untie(self, person: str) -> None:
        self.database.change(accounts.delete().where(accounts.c.person == person))
