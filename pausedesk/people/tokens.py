"""The API's bearer tokens."""

from dataclasses import dataclass, replace

from pausedesk.errors import BadInput, NotAllowed, NotFound
from pausedesk.models.people import Person, same_name
from pausedesk.models.threads import DEFAULT_SOURCE
from pausedesk.people.permits import Permits
from pausedesk.rules.access import check_team
from pausedesk.settings import Settings
from pausedesk.store.desk import tokens
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.tokens import Token


@dataclass(frozen=True)
class Tokens:
    settings: Settings
    permits: Permits
    database: Database

    def __post_init__(self) -> None:
        if self.settings.has_sign_in:
            tokens.classify(self.database, [*map(same_name, self.settings.people)])

    def create(self, who: Person, holder: Person) -> tuple[Token, str]:
        """A token that acts as the holder, and its secret, which cannot be read again.

        If the holder has no roles, or no teams, the token's follow the settings.
        """
        with self.permits.attempt(who, "administer", "create a token"), self.database.write():
            roles = self.permits.access.roles
            if not (holder.roles or self.settings.person(holder.name).roles) or holder.roles - roles:
                raise BadInput(f"A token needs one or more of the roles {', '.join(sorted(roles))}")
            if holder.source not in (None, DEFAULT_SOURCE, *self.settings.sources):
                raise BadInput(f"This desk has no source named {holder.source!r}")
            for team in holder.teams:
                check_team(None, team)
            token, secret = tokens.add(self.database, holder, "named" if self._is_named(holder.name) else "own")
            token = self._today(token)
            detail = {"token": token.id, "person": token.person, "roles": token.roles, "teams": token.teams}
            detail |= {"source": token.source} if token.source else {}
            self.permits.audit.append(who.name, "token created", detail)
        return token, secret

    def all(self, who: Person) -> list[Token]:
        """Each with the roles and teams that it has now."""
        self.permits.access.require(who, "administer")
        return [self._today(token) for token in tokens.every(self.database)]

    def revoke(self, who: Person, token_id: str) -> Token:
        with self.permits.attempt(who, "administer", "revoke a token"), self.database.write():
            # The error never quotes the id, which could be a secret that was pasted in its place.
            if (token := tokens.revoke(self.database, token_id)) is None:
                raise NotFound("No token has that id, or it is already revoked")
            self.permits.audit.append(who.name, "token revoked", {"token": token.id, "person": token.person})
        return token

    def holder(self, secret: str) -> Person | None:
        """The person whom an active token acts as."""
        stored = tokens.find(self.database, secret)
        if stored is None or stored.status != "active":
            return None
        if not (token := self._today(stored)).roles:
            raise NotAllowed(
                f"This token has only what [people] in the desk's settings gives {token.person}, which is none of its "
                "roles. An admin can give them there, or make a new token"
            )
        return Person(
            name=same_name(token.person),
            roles=frozenset(token.roles),
            teams=frozenset(token.teams),
            expires_at=token.expires_at,
            source=token.source,
        )

    def _today(self, token: Token) -> Token:
        own = self.settings.person(token.person)
        if token.kind == "capped":
            # Nothing says whether these came from the settings, so they hold only while the settings give them.
            return replace(token, roles=sorted(own.roles & {*token.roles}), teams=sorted(own.teams & {*token.teams}))
        if token.kind == "named" and not self._is_named(token.person):
            return replace(token, roles=[], teams=[])
        return replace(token, roles=token.roles or sorted(own.roles), teams=token.teams or sorted(own.teams))

    def _is_named(self, name: str) -> bool:
        return same_name(name) in map(same_name, self.settings.people)
