"""Remembers which threads are erased, so that one which is still in its source is not shown again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from pausedesk.store.desk.database import OfStore
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import IN_FILES, erasures

_HERE = erasures.c.store == sa.bindparam("in_store")
_THESE = sa.and_(_HERE, erasures.c.thread_id.in_(sa.bindparam("threads", expanding=True)))
_READ, _LIFT = Statement(erasures.select().where(_THESE)), Statement(erasures.delete().where(_THESE))
_IN_FILES = Statement(sa.select(erasures.c.thread_id).where(_HERE, IN_FILES).limit(1))


@dataclass(frozen=True, kw_only=True)
class ErasedThread:
    thread_id: str
    team: str | None
    at: datetime
    until: datetime
    """A thread that began later is another with the same id. The application's clock can be ahead of `at`."""
    owner = None


class Erasures(OfStore):
    def of(self, thread_ids: Sequence[str]) -> dict[str, ErasedThread]:
        found = self._records(ErasedThread, _READ, threads=thread_ids) if thread_ids else ()
        return {each.thread_id: each for each in found}

    def add(self, erased: Sequence[ErasedThread]) -> None:
        with self.database.write() as connection:
            self.lift([each.thread_id for each in erased])
            connection.execute(erasures.insert().values(store=self.store, in_files=True), [*map(vars, erased)])

    def lift(self, thread_ids: Sequence[str]) -> None:
        """These threads are in use again. What was erased of them stays so."""
        if thread_ids:
            self.database.change(_LIFT, in_store=self.store, threads=thread_ids)

    def is_any_in_files(self) -> bool:
        return bool(self._rows(_IN_FILES))

    def in_files(self) -> Iterator[str]:
        select = sa.select(erasures.c.thread_id).where(erasures.c.store == self.store, IN_FILES)
        return (row.thread_id for row in self.database.stream(select, erasures.c.thread_id))

    def set_in_files(self, thread_ids: Sequence[str], in_files: bool) -> None:
        change = erasures.update().where(_THESE).values(in_files=in_files)
        self.database.change(change, in_store=self.store, threads=thread_ids)
