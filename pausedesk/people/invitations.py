"""Sign-in by a link that works once. Those who are invited count as being in `people`."""

import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import timedelta

from pausedesk.errors import BadInput, NotFound, Refused
from pausedesk.models.data import now, storable
from pausedesk.models.people import Person, same_name
from pausedesk.people.permits import Permits
from pausedesk.rules.access import check_team
from pausedesk.sections import InvitationSettings
from pausedesk.settings import Settings
from pausedesk.store.desk.invited import Invited, InvitedRows
from pausedesk.store.desk.sessions import SessionRows
from pausedesk.store.desk.tokens import hash_of

PATH = "/invitation/"
# The second click of a double click makes the browser drop the answer to the first.
REPEATS_FOR = timedelta(minutes=1)


@dataclass(frozen=True)
class Invitations:
    settings: Settings
    permits: Permits
    rows: InvitedRows
    sessions: SessionRows
    follow_settings: Callable[[], object]

    def invite(
        self, who: Person, name: str, roles: Collection[str] = (), teams: Collection[str] | None = None
    ) -> tuple[Invited, str]:
        """Gives the link too, which takes the place of any earlier one. Roles or teams that are not given stay."""
        with self.permits.attempt(who, "administer", "invite someone"), self.rows.database.write():
            own, known, secret = self._own(), self.settings.person(name), secrets.token_urlsafe(32)
            earlier, allowed = self.rows.find(person=known.name), self.permits.access.roles - {"application"}
            if not (roles or known.roles or earlier) or {*roles} - allowed:
                wrong = "".join(f"{role!r} is no role for a person. " for role in sorted({*roles} - allowed)[:1])
                raise BadInput(f"{wrong}Give one or more of the roles {', '.join(sorted(allowed))}")
            for team in teams or ():
                check_team(None, team)
            person = Invited(
                person=known.name,
                roles=sorted({*(roles or (earlier.roles if earlier else ()))}),
                teams=sorted({*(earlier.teams if earlier and teams is None else teams or ())}),
                link=hash_of(secret),
                expires_at=now() + own.link_lasts,
            )
            self.rows.put(person)
            detail = {"person": person.person, "roles": person.roles, "teams": person.teams}
            self.permits.audit.append(who.name, "person invited", detail)
        self.follow_settings()
        return person, f"{self.settings.url}{PATH}{secret}"

    def all(self, who: Person) -> list[Invited]:
        self.permits.access.require(who, "administer")
        return self.rows.all()

    def remove(self, who: Person, name: str) -> None:
        """Ends the name's link, its sessions and the roles that it was invited with."""
        with self.permits.attempt(who, "administer", "remove someone"), self.rows.database.write():
            if not self.rows.find(person=(name := storable(same_name(name)))):
                raise NotFound(f"Nobody is invited as {name!r}")
            if name == who.name:
                raise Refused("You would lock yourself out. Ask another admin to remove you")
            self.rows.remove(name)
            self.sessions.end(person=name)
            self.permits.audit.append(who.name, "person removed", {"person": name})
        self.follow_settings()

    def invited_by(self, secret: str, browser: str = "") -> Invited:
        """Raises unless the link can be used in this browser. It changes nothing."""
        if not (person := self.rows.find(link=hash_of(secret))):
            raise NotFound("This link is not complete, or a newer one has replaced it")
        if person.used_at and not (person.used_by == hash_of(browser) and now() - person.used_at < REPEATS_FOR):
            raise Refused("This link has been used, and works only once")
        if person.expires_at <= now():
            raise Refused("This link has expired")
        return person

    def accept(self, secret: str, browser: str) -> str:
        """Uses the link up, and gives the secret for the session's cookie."""
        with self.rows.database.write():
            if not (person := self.invited_by(secret, browser)).used_at:
                self.rows.put(replace(person, used_at=now(), used_by=hash_of(browser)))
                self.permits.audit.append(person.person, "invitation used", {})
            cookie = self.sessions.add(person.person, [], "", "", self._own().session_lasts, verified=True)
        self.follow_settings()
        return cookie

    def _own(self) -> InvitationSettings:
        if not self.settings.invitations:
            raise BadInput("This desk does not sign in by invitation. Put invitations = true into pausedesk.toml")
        return self.settings.invitations
