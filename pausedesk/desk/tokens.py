"""The API's bearer tokens."""

from dataclasses import dataclass

from pausedesk.desk.guard import Guard
from pausedesk.errors import BadInput, NotFound
from pausedesk.models.people import Person, same_name
from pausedesk.rules.access import Access, check_team
from pausedesk.store.desk import tokens
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.tokens import Token


@dataclass(frozen=True)
class Tokens:
    access: Access
    guard: Guard
    database: Database
    audit: AuditTrail

    def create(self, who: Person, holder: Person) -> tuple[Token, str]:
        """A token that acts as the holder, and its secret, which cannot be read again."""
        with self.guard.attempt(who, "administer", "create a token"), self.database.write():
            if not holder.roles or holder.roles - self.access.roles:
                raise BadInput(f"A token needs one or more of the roles {', '.join(sorted(self.access.roles))}")
            for team in holder.teams:
                check_team(None, team)
            token, secret = tokens.add(self.database, holder)
            detail = {"token": token.id, "person": token.person, "roles": token.roles, "teams": token.teams}
            self.audit.append(who.name, "token created", detail)
        return token, secret

    def all(self, who: Person) -> list[Token]:
        self.access.require(who, "administer")
        return tokens.every(self.database)

    def revoke(self, who: Person, token_id: str) -> Token:
        with self.guard.attempt(who, "administer", "revoke a token"), self.database.write():
            # The error never quotes the id, which could be a secret that was pasted in its place.
            if (token := tokens.revoke(self.database, token_id)) is None:
                raise NotFound("No token has that id, or it is already revoked")
            self.audit.append(who.name, "token revoked", {"token": token.id, "person": token.person})
        return token

    def holder(self, secret: str) -> Person | None:
        """The person whom an active token acts as."""
        token = tokens.find(self.database, secret)
        if token is None or token.status != "active":
            return None
        return Person(
            name=same_name(token.person),
            roles=frozenset(token.roles),
            teams=frozenset(token.teams),
            expires_at=token.expires_at,
        )
