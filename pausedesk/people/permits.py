"""Checks the permission for an action, and keeps a record of every action that is refused."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pausedesk.errors import BadInput, Refused
from pausedesk.models.data import cut
from pausedesk.models.people import Person, Scope
from pausedesk.rules.access import Access
from pausedesk.rules.masking import Mask
from pausedesk.store.desk.audit import AuditTrail


@dataclass(frozen=True)
class Permits:
    access: Access
    audit: AuditTrail
    mask: Mask

    @contextmanager
    def attempt(
        self, who: Person, permission: str, tried: str, about: Callable[[], dict[str, Any]] | None = None, **more: str
    ) -> Iterator[Scope | None]:
        """Goes around the action's transaction, so that the audit entry of a refusal outlives the rollback.

        `about` gives the thread, pause, owner and team of that entry.
        """
        try:
            yield self.access.require(who, permission)
        except (Refused, BadInput) as refusal:
            # A schema error can quote the answer, masked keys and all.
            because = refusal.code if self.mask.keys and isinstance(refusal, BadInput) else cut(str(refusal), 1000)
            where = about() if about else {"owner": who.name}
            self.audit.append(who.name, "refused", {"tried": tried, **more, "because": because}, **where)
            raise
