"""What each role may do. The desk asks here before every action; pages only hide what would be refused. Pure."""

from collections.abc import Collection, Mapping

from pausedesk.errors import BadInput, NotAllowed
from pausedesk.models.data import MAX_NAME_LENGTH, now
from pausedesk.models.people import Person, Scope

# Each permission, with the roles that have it. An admin has them all but "take", which gives unmasked answers.
_HOLDERS = {
    "read": ("analyst", "reviewer", "developer", "application"),
    "comment": ("reviewer", "developer"),
    "decide": ("reviewer",),
    "retry": ("reviewer", "developer"),
    "launch": ("developer",),
    "report": ("application",),
    "administer": (),
}
_OF_PEOPLE = frozenset({"analyst", "reviewer", "developer", "admin"})
ROLES = _OF_PEOPLE | {"application"}
_OF_POLICY_ROLES = ("read", "comment", "decide")

# Whoever runs a command on the desk's own machine already has its databases.
OPERATOR = Person(name="operator", roles=frozenset({"admin"}))
# Without sign-in, whoever calls the hand-off's routes with no name. It sees every team.
LOCAL_APPLICATION = Person(name="application", roles=frozenset({"application", "admin"}))


class Access:
    def __init__(
        self,
        policy_roles: frozenset[str],
        escalation_roles: frozenset[str],
        plugin_permissions: Mapping[str, Collection[str]],
    ) -> None:
        self._escalation_roles = escalation_roles
        self.roles = ROLES | policy_roles
        self._holders = {name: {"admin", *roles} for name, roles in {**_HOLDERS, **plugin_permissions}.items()}
        for name in _OF_POLICY_ROLES:
            self._holders[name] |= policy_roles - _OF_PEOPLE
        self._holders["take"] = {"application"}

    def become(self, other: "Access") -> None:
        """For a change of policy, which every holder of this object is to see."""
        vars(self).update(vars(other))

    def may(self, who: Person, permission: str) -> bool:
        return not _expired(who) and not who.roles.isdisjoint(self._holders[permission])

    def holders(self, permission: str) -> list[str]:
        """The roles that have the permission."""
        return sorted(self._holders[permission])

    def require(self, who: Person, permission: str) -> Scope | None:
        """Raise unless the person may, and return the threads that they see. None is all of them."""
        if _expired(who):
            raise NotAllowed(f"The sign-in of {who.name} has expired: sign in again")
        if not self.may(who, permission):
            needed = self.holders(permission)
            raise NotAllowed(f"{who.name} may not {permission}: that needs the role {' or '.join(needed)}")
        if who.sees_every_thread:
            return None
        return Scope(name=who.name, teams=who.teams, escalation_roles=who.roles & self._escalation_roles)


def _expired(who: Person) -> bool:
    return who.expires_at is not None and who.expires_at <= now()


def check_team(scope: Scope | None, team: str | None) -> None:
    if team is not None and not (0 < len(team) <= MAX_NAME_LENGTH and team.isprintable()):
        raise BadInput(f"A team's name is text of 1 to {MAX_NAME_LENGTH} characters")
    if team is not None and scope is not None and team not in scope.teams:
        raise NotAllowed(f"{scope.name} is not in the team {team!r}")
