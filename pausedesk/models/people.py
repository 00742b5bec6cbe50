"""Who is acting."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime
from typing import Any

# Unicode's default ignorable code points, which are drawn as nothing, and the blank Braille cell.
_INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u2800\u3164"
    "\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufff8\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)


def same_name(name: str) -> str:
    """Normalise a name, so that "Reviewer-1" and "reviewer-1" cannot count as two approvers."""
    return unicodedata.normalize("NFKC", _INVISIBLE.sub("", name)).strip().casefold()


@dataclass(frozen=True, kw_only=True)
class Person:
    name: str
    roles: frozenset[str]
    teams: frozenset[str] = frozenset()
    sees_every_team: bool = False
    expires_at: datetime | None = None
    """When the sign-in behind this person ends."""
    source: str | None = None
    """Set for a token that is tied to one."""

    @property
    def sees_every_thread(self) -> bool:
        return "admin" in self.roles or self.sees_every_team


@dataclass(frozen=True, kw_only=True)
class Scope:
    """The threads that a person sees: those of no team, of their teams, and their own."""

    name: str
    teams: frozenset[str]
    escalation_roles: frozenset[str] = frozenset()
    """Those of their roles that the policy escalates to. What is escalated to one is theirs, whatever its team."""


def covers(scope: Scope | None, thing: Any) -> bool:
    """Whether the scope may see a thread, decision, launch or audit entry. A scope of None sees everything."""
    if scope is None or thing.team is None or thing.team in scope.teams or thing.owner == scope.name:
        return True
    return getattr(thing, "escalated_to", None) in scope.escalation_roles
