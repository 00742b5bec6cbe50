"""The tries at each decision and launch. A try is written before its run starts, so that even a killed one counts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import sqlalchemy as sa

from pausedesk.models.data import now, storable
from pausedesk.models.decisions import Decision, Launch
from pausedesk.models.runs import Attempt, Failure
from pausedesk.store.desk.database import Database, record
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import attempts, decisions, launches

Work = Decision | Launch
W = TypeVar("W", Decision, Launch)

_OF_WORK = sa.and_(attempts.c.kind == sa.bindparam("of_kind"), attempts.c.work_id == sa.bindparam("work"))
_ALL = Statement(attempts.select().where(_OF_WORK).order_by(attempts.c.number))
_ADD = Statement(attempts.insert())
_CHANGE = Statement(attempts.update().where(_OF_WORK, attempts.c.number == sa.bindparam("of_number")))
_COUNT = {
    kind: Statement(
        table.update().where(table.c.id == sa.bindparam("work")).values(attempts=table.c.attempts + 1, detail=None)
    )
    for kind, table in (("decision", decisions), ("launch", launches))
}


class Attempts:
    """An attempt has one writer at a time, the run or whoever outlives it, so none waits for a turn."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, group: Sequence[W]) -> list[W]:
        """Count one more try of each, and give them as they then are."""
        begun, kind = [replace(work, attempts=work.attempts + 1) for work in group], _kind(group[0])
        fresh = {"kind": kind, "started_at": now(), "taken": False}
        with self._database.write(in_turn=False, has_text=False):
            for work in begun:
                self._database.change(_COUNT[kind], work=work.id)
                self._database.change(_ADD, **fresh, work_id=work.id, number=work.attempts)
        return begun

    def of(self, work: Work) -> list[Attempt]:
        """Oldest first."""
        rows = self._database.rows(_ALL, of_kind=_kind(work), work=work.id) if work.attempts else ()
        return [record(Attempt, row) for row in rows]

    def note_taken(self, work: Work) -> None:
        self._change_latest(work, taken=True)

    def renew(self, work: Work) -> None:
        """The attempt is about to send a further request, which may be on its way from now."""
        self._change_latest(work, started_at=now())

    def note_failure(self, work: Work, failure: Failure) -> None:
        self._change_latest(work, **{key: text and storable(text) for key, text in vars(failure).items()})

    def _change_latest(self, work: Work, **values: object) -> None:
        with self._database.write(in_turn=False, has_text="error" in values):
            self._database.change(_CHANGE, of_kind=_kind(work), work=work.id, of_number=work.attempts, **values)


def _kind(work: Work) -> str:
    return "decision" if isinstance(work, Decision) else "launch"
