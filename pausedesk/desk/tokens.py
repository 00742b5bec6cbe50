"""The API's bearer tokens."""

from dataclasses import dataclass

from pausedesk.desk.launcher import check_team
from pausedesk.desk.parts import Parts
from pausedesk.errors import BadInput, NotFound
from pausedesk.models.people import Person
from pausedesk.store import tokens
from pausedesk.store.tokens import Token


@dataclass(frozen=True, kw_only=True)
class Tokens:
    parts: Parts

    def create(self, who: Person, holder: Person) -> tuple[Token, str]:
        """A token that acts as the holder, and its secret, which cannot be read again."""
        parts = self.parts
        with parts.acting(who, "administer", {"tried": "create a token"}):
            if not holder.roles or holder.roles - parts.access.roles:
                raise BadInput(f"A token needs one or more of the roles {', '.join(sorted(parts.access.roles))}")
            for team in holder.teams:
                check_team(None, team)
            token, secret = tokens.add(parts.database, holder)
            detail = {"token": token.id, "person": token.person, "roles": token.roles, "teams": token.teams}
            parts.audit.append(who.name, "token created", detail)
        return token, secret

    def all(self, who: Person) -> list[Token]:
        self.parts.access.require(who, "administer")
        return tokens.every(self.parts.database)

    def revoke(self, who: Person, token_id: str) -> Token:
        parts = self.parts
        with parts.acting(who, "administer", {"tried": "revoke a token"}):
            # The error never quotes the id, which could be a secret that was pasted in its place.
            if (token := tokens.revoke(parts.database, token_id)) is None:
                raise NotFound("No token has that id, or it is already revoked")
            parts.audit.append(who.name, "token revoked", {"token": token.id, "person": token.person})
        return token

    def holder(self, secret: str) -> Person | None:
        """The person whom an active token acts as."""
        token = tokens.find(self.parts.database, secret)
        if token is None or token.status != "active":
            return None
        return Person(
            name=token.person, roles=frozenset(token.roles), teams=frozenset(token.teams), expires_at=token.expires_at
        )
