"""The API's bearer tokens. Only a hash of each is kept."""

import hashlib
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import sqlalchemy as sa

from pausedesk.models.data import now, storable
from pausedesk.models.people import Person, same_name
from pausedesk.store.desk.database import Database, record
from pausedesk.store.desk.tables import accounts, tokens

_BY_HASH = tokens.select().where(tokens.c.hash == sa.bindparam("hash"))
Kind = Literal["own", "named", "capped", "unchecked"]
"""`people` did not name its person; or did; or the token is a person's, and nothing says where its roles came from;
or it is from before tokens had kinds, and no desk with sign-in has looked at it yet."""


@dataclass(frozen=True, kw_only=True)
class Token:
    id: str
    person: str
    roles: list[str]
    teams: list[str]
    """Where either is stored empty, the token has its person's, as the settings give them at each request."""
    kind: Kind
    source: str | None
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None

    @property
    def status(self) -> Literal["active", "expired", "revoked"]:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= now() else "active"


def add(database: Database, holder: Person, kind: Kind) -> tuple[Token, str]:
    """The new token and its secret. The secret contains the token's id, so whoever finds a leaked one can revoke it."""
    token = Token(
        id=secrets.token_hex(6),
        person=holder.name,
        roles=sorted(holder.roles),
        teams=sorted(holder.teams),
        kind=kind,
        source=holder.source,
        created_at=now(),
        expires_at=holder.expires_at,
        revoked_at=None,
    )
    secret = f"pausedesk_{token.id}_{secrets.token_urlsafe(32)}"
    database.change(tokens.insert(), **vars(token), hash=hash_of(secret))
    return token, secret


def classify(database: Database, people: Collection[str]) -> None:
    """Give each unchecked token its kind. It is a person's if its name is one of these, or has signed in."""
    if unknown := database.rows(sa.select(tokens.c.id, tokens.c.person).where(tokens.c.kind == "unchecked")):
        with database.write() as connection:
            people = {*people, *connection.scalars(sa.select(accounts.c.person))}
            for token_id, person in unknown:
                kind = "capped" if same_name(person) in people else "own"
                connection.execute(tokens.update().where(tokens.c.id == token_id).values(kind=kind))


def find(database: Database, secret: str) -> Token | None:
    return next((record(Token, row) for row in database.rows(_BY_HASH, hash=hash_of(secret))), None)


def every(database: Database) -> list[Token]:
    return [record(Token, row) for row in database.rows(tokens.select().order_by(tokens.c.created_at))]


def revoke(database: Database, token_id: str) -> Token | None:
    """The token, unless it is unknown or was revoked before."""
    change = tokens.update().where(tokens.c.id == storable(token_id), tokens.c.revoked_at.is_(None))
    rows = database.change(change.values(revoked_at=now()).returning(tokens))
    return record(Token, rows[0]) if rows else None


def hash_of(secret: str) -> str:
    # 256 random bits cannot be guessed, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()
