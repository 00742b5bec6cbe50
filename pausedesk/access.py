"""What each role may do. The desk asks here before every action; pages only hide what would be refused. Pure."""

from typing import Literal, get_args

from pausedesk.errors import NotAllowed
from pausedesk.models.data import now
from pausedesk.models.people import Person, Scope

Permission = Literal["read", "comment", "decide", "retry", "request refunds", "launch", "administer"]

_GRANTS: dict[str, frozenset[Permission]] = {
    "analyst": frozenset({"read"}),
    "reviewer": frozenset({"read", "comment", "decide", "retry", "request refunds"}),
    "developer": frozenset({"read", "comment", "retry", "request refunds", "launch"}),
    "admin": frozenset(get_args(Permission)),
}
_POLICY_ROLE: frozenset[Permission] = frozenset({"read", "comment", "decide"})

# Whoever runs a command on the desk's own machine already has its databases.
OPERATOR = Person(name="operator", roles=frozenset({"admin"}))


class Access:
    def __init__(self, policy_roles: frozenset[str]) -> None:
        self._grants = dict.fromkeys(policy_roles, _POLICY_ROLE) | _GRANTS

    @property
    def roles(self) -> frozenset[str]:
        return frozenset(self._grants)

    def may(self, who: Person, permission: Permission) -> bool:
        return not _expired(who) and any(permission in self._grants.get(role, ()) for role in who.roles)

    def require(self, who: Person, permission: Permission) -> Scope | None:
        """Raise unless the person may, and return the threads that they see. None is all of them."""
        if _expired(who):
            raise NotAllowed(f"The sign-in of {who.name} has expired: sign in again")
        if not self.may(who, permission):
            needed = sorted(role for role, granted in self._grants.items() if permission in granted)
            raise NotAllowed(f"{who.name} may not {permission}: that needs the role {' or '.join(needed)}")
        return None if "admin" in who.roles else Scope(name=who.name, teams=who.teams)


def _expired(who: Person) -> bool:
    return who.expires_at is not None and who.expires_at <= now()
