"""The automatic rules that are suspended."""

from dataclasses import dataclass
from datetime import datetime

from pausedesk.models.data import now, storable
from pausedesk.store.desk.database import OfStore, record
from pausedesk.store.desk.tables import suspensions


@dataclass(frozen=True, kw_only=True)
class Suspension:
    rule: str
    pause_id: str
    """The pause that the rule would have approved, and a person did not."""
    at: datetime


class Suspensions(OfStore):
    def all(self) -> dict[str, Suspension]:
        rows = self.database.rows(suspensions.select().filter_by(store=self.store))
        return {row.rule: record(Suspension, row) for row in rows}

    def add(self, rule: str, pause_id: str) -> None:
        self.database.change(suspensions.insert(), store=self.store, rule=rule, pause_id=pause_id, at=now())

    def remove(self, rule: str) -> bool:
        delete = suspensions.delete().filter_by(store=self.store, rule=storable(rule))
        return bool(self.database.change(delete.returning(suspensions.c.rule)))
