"""A question of the past, with what became of it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pausedesk.models.decisions import BY_RULE, DEADLINE, Verdict
from pausedesk.models.threads import DEFAULT_SOURCE, Pause


@dataclass(kw_only=True, slots=True)
class Case:
    """Nothing in it is masked but its title."""

    source: str = DEFAULT_SOURCE
    thread_id: str
    graph: str | None
    owner: str | None
    title: str
    tier: str = ""
    pause: Pause
    is_whole: bool
    """If not, its pause's value is masked or cut, and no policy can be tried on it."""
    verdict: Verdict
    answer: Any
    reason: str
    decided_by: list[str]
    """Empty if its graph did not ask."""
    decided_at: datetime

    @property
    def is_peoples(self) -> bool:
        return bool(self.decided_by) and self.decided_by != [DEADLINE] and not self.decided_by[0].startswith(BY_RULE)
