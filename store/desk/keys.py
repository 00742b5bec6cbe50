"""The idempotency keys of votes and comments, each with the result that a repeat is given."""

from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from pausedesk.errors import KeyReused
from pausedesk.models.data import digest, storable
from pausedesk.store.desk.database import OfStore
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import keys

_FIND = Statement(keys.select().where(*(column == sa.bindparam(column.name) for column in keys.primary_key)))
_ADD = Statement(keys.insert())


class Act(NamedTuple):
    kind: Literal["vote", "comment"]
    person: str
    pause_id: str
    key: str | None
    request: Any

    @property
    def fingerprint(self) -> str:
        """The key itself is not stored, so only its holder can test a guess at the request, which may be masked."""
        return digest([self.key, self.request])


class IdempotencyKeys(OfStore):
    def result_of(self, act: Act) -> dict[str, Any] | None:
        """None unless this person has sent the same before. Raises if they used its key for something else."""
        rows = self.database.rows(_FIND, **self._name(act)) if act.key else ()
        if rows and rows[0].fingerprint != act.fingerprint:
            raise KeyReused(f"This idempotency key was used for a different {act.kind}, which stands")
        return rows[0].result if rows else None

    def keep(self, act: Act, **result: Any) -> None:
        if act.key:
            self.database.change(_ADD, **self._name(act), fingerprint=act.fingerprint, result=result)

    def _name(self, act: Act) -> dict[str, str]:
        whose = {"store": self.store, "pause_id": storable(act.pause_id), "person": act.person}
        return whose | {"kind": act.kind, "key": digest(act.key)}
