"""Sign-ins. They are kept in the desk database, so every dashboard sees one end at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pausedesk.errors import NotAllowed, NotFound
from pausedesk.models.data import storable
from pausedesk.models.people import Person, same_name
from pausedesk.people.openid import arrival_of
from pausedesk.people.permits import Permits
from pausedesk.settings import Settings
from pausedesk.store.desk.sessions import Session, SessionRows, SignInAccount


@dataclass(frozen=True)
class Sessions:
    settings: Settings
    permits: Permits
    rows: SessionRows

    def begin(self, claims: Mapping[str, Any], id_token: str) -> str:
        """Sign in whom these verified claims name, and give the secret for their cookie."""
        oidc = self.settings.oidc
        assert oidc is not None
        arrival = arrival_of(claims, oidc)
        name, own = self.settings.person(arrival.name).name, {"issuer": arrival.issuer, "subject": arrival.subject}
        with self.rows.database.write():
            if tied := self.rows.accounts(person=name):
                if (tied[0].issuer, tied[0].subject) != (arrival.issuer, arrival.subject):
                    raise NotAllowed(
                        f"The name {name} belongs to another account at the sign-in provider. If yours has taken "
                        "its place, an admin can untie that name."
                    )
            # With two names, one person could make a request and approve it.
            elif earlier := self.rows.accounts(**own, name_claim=oidc.name_claim):
                raise NotAllowed(
                    f"This account first signed in as {earlier[0].person}, and now calls itself {name}. An admin "
                    "can untie the first name."
                )
            else:
                self.rows.tie(SignInAccount(person=name, **own, name_claim=oidc.name_claim))
            return self.rows.add(
                name, arrival.groups, arrival.no_groups, id_token, oidc.session_lasts, verified=arrival.verified
            )

    def find(self, secret: str) -> Session | None:
        """It may have ended. Its person then has an `expires_at` in the past, and so may do nothing."""
        return self.rows.find(secret) if secret else None

    def person(self, session: Session) -> Person:
        settings = self.settings if session.verified else self.settings.model_copy(update={"people": {}})
        return settings.person(session.person, session.groups, session.expires_at)

    def sign_out(self, secret: str) -> str | None:
        """Gives the ID token, which the provider wants for its own sign-out."""
        if session := self.find(secret):
            self.rows.end(id=session.id)
        return self.rows.id_token(secret)

    def open(self, who: Person) -> list[Session]:
        self.permits.access.require(who, "administer")
        return self.rows.open()

    def accounts(self, who: Person) -> list[SignInAccount]:
        self.permits.access.require(who, "administer")
        return self.rows.accounts()

    def end(self, who: Person, id_or_name: str) -> list[Session]:
        """End one session, or all of one person's."""
        with self.permits.attempt(who, "administer", "end a session"), self.rows.database.write():
            if not (ended := self.rows.end(id=id_or_name) or self.rows.end(person=same_name(id_or_name))):
                raise NotFound("No open session has that id or that person")
            self.permits.audit.append(who.name, "sessions ended", {"person": ended[0].person, "sessions": len(ended)})
        return ended

    def untie(self, who: Person, name: str) -> SignInAccount:
        """End the name's sessions, and let the next account that signs in with it have it."""
        with self.permits.attempt(who, "administer", "untie a name"), self.rows.database.write():
            if not (tied := self.rows.accounts(person=(name := storable(same_name(name))))):
                raise NotFound(f"Nobody has signed in as {name!r}")
            self.rows.untie(name)
            self.rows.end(person=name)
            self.permits.audit.append(who.name, "name untied", vars(tied[0]))
        return tied[0]
