"""Removes what graphs and people wrote from one store's rows, a batch of threads at a time."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from pausedesk.models.data import ERASED, now
from pausedesk.store.desk import tables
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.chain import ERASURE, without_requesters
from pausedesk.store.desk.columns import not_empty, written
from pausedesk.store.desk.database import OfStore
from pausedesk.store.desk.erasures import ErasedThread, Erasures
from pausedesk.store.desk.listing import NEVER
from pausedesk.store.desk.outbox import ITS_PAUSE
from pausedesk.store.desk.tables import audit, contents, decisions, launches, notices, questions, threads, views

Where = sa.ColumnElement[bool]
_ERASED_EDITS = [{"name": ERASED, "before": {}, "after": {}}]


def blanking(table: sa.Table, where: Where, **values: Any) -> sa.Update:
    """Each `Written` column that held something says "erased", unless `values` has another value for it."""
    blanks = {
        column.name: sa.case((not_empty(sa.cast(column, sa.Text)), sa.literal(ERASED, column.type)), else_=column)
        for column in written(table)
    }
    return table.update().where(where).values(blanks | values)


class Erasing(OfStore):
    def versions(self) -> dict[int, int]:
        """Of each of the store's views. Take them before the threads are read."""
        return dict(self.database.rows(sa.select(views.c.id, views.c.version).filter_by(store=self.store)))

    def overtaken(self, since: dict[int, int], thread_ids: Sequence[str]) -> set[str]:
        """Those that any process has indexed since, so that they may have a new pause."""
        select = sa.select(threads.c.thread_id, threads.c.view, threads.c.version).where(
            self._indexed(threads, thread_ids)
        )
        return {key for key, view, version in self.database.rows(select) if version > since.get(view, 0)}

    def at_work(self, thread_ids: Sequence[str]) -> set[str]:
        """Those with a decision or a launch that has not ended."""
        selects = (
            sa.select(table.c.thread_id).where(self._of(table, thread_ids), table.c.status + "" == "recorded")
            for table in (decisions, launches)
        )
        return {row[0] for row in self.database.rows(sa.union(*selects))}

    def latest_entries(self, thread_ids: Sequence[str]) -> dict[str, tuple[datetime, str | None]]:
        """When the desk last recorded anything of each thread, and for which team."""
        select = sa.select(audit.c.thread_id, audit.c.at, audit.c.team).order_by(audit.c.seq)
        rows = self.database.rows(select.where(self._of(audit, thread_ids), audit.c.action != ERASURE))
        return {row.thread_id: (row.at, row.team) for row in rows}

    def count(self, thread_ids: Sequence[str]) -> Counter[str]:
        """What `erase` would change."""
        tests = {
            "decisions": sa.select(decisions.c.title).where(self._of(decisions, thread_ids)),
            "votes": sa.select(tables.votes.c.answer).where(self._of_pauses(tables.votes, thread_ids)),
            "comments": sa.select(tables.comments.c.text).where(self._of(tables.comments, thread_ids)),
            "launches": sa.select(launches.c.fingerprint).where(self._of(launches, thread_ids)),
        }
        counts = {name: sum(row[0] != ERASED for row in self.database.rows(test)) for name, test in tests.items()}
        entries = AuditTrail(self.database, self.store).count(self._of(audit, thread_ids))
        again = Erasures(self.database, self.store).of(thread_ids)
        return Counter({**counts, "threads": len(thread_ids) - len(again), "audit_entries": entries})

    def erase(self, actor: str, by: str, erased: Sequence[ErasedThread]) -> None:
        """One transaction, or part of the open one."""
        thread_ids, erasures = [each.thread_id for each in erased], Erasures(self.database, self.store)
        with self.database.write() as connection:
            for row in self.database.rows(sa.select(decisions).where(self._of(decisions, thread_ids))):
                left = {"policy": without_requesters(row.policy), "edits": _ERASED_EDITS if row.edits else None}
                gone = dict.fromkeys(("owner", "amount", "currency")) | {"title": ERASED, "answer": ERASED, "place": {}}
                connection.execute(blanking(decisions, decisions.c.id == row.id, **left, **gone))
            for statement in self._statements(thread_ids):
                connection.execute(statement)
            again = erasures.of(thread_ids)
            new = {each.thread_id: each.team for each in erased if each.thread_id not in again}
            AuditTrail(self.database, self.store).erase(actor, by, self._of(audit, thread_ids), new)
            erasures.add(erased)

    def loose_entries(self, *, owner: str | None = None, before: datetime | None = None) -> Where:
        """The entries with no thread that can quote a customer's text: refused attempts, and voided payments."""
        whose = contents.c.owner == owner if before is None else audit.c.at < before
        quotes = audit.c.action.in_(("refused", "payment voided"))
        return sa.and_(audit.c.thread_id.is_(None), audit.c.store == self.store, quotes, whose)

    def _statements(self, thread_ids: Sequence[str]) -> list[sa.Executable]:
        work = {
            kind: sa.select(table.c.id).where(self._of(table, thread_ids))
            for kind, table in (("decision", decisions), ("launch", launches))
        }
        takes, attempts = tables.takes, tables.attempts
        pause_ids = sa.select(audit.c.pause_id).where(self._of(audit, thread_ids))
        is_queued = ITS_PAUSE.in_(pause_ids) | notices.c.data["thread_id"].as_string().in_(thread_ids)
        return [
            blanking(tables.votes, self._of_pauses(tables.votes, thread_ids), answer=ERASED, counts=False),
            # A pause's id is a hash of its question and its checkpoint's id. Without that id it confirms no guess.
            blanking(
                questions,
                self._of(questions, thread_ids),
                value=ERASED,
                response_schema=None,
                checkpoint_id="",
                is_whole=False,
            ),
            blanking(launches, self._of(launches, thread_ids), input=ERASED, owner=ERASED, fingerprint=ERASED),
            # An outcome that comes late could bring an error along.
            blanking(
                takes,
                takes.c.decision.in_(work["decision"]),
                evidence=None,
                ended_at=sa.func.coalesce(takes.c.ended_at, sa.literal(now(), takes.c.ended_at.type)),
            ),
            *(
                blanking(attempts, (attempts.c.kind == kind) & attempts.c.work_id.in_(ids))
                for kind, ids in work.items()
            ),
            blanking(tables.owners, self._of(tables.owners, thread_ids), owner=None, customers="", fingerprints=None),
            tables.comments.delete().where(self._of(tables.comments, thread_ids)),
            *(
                table.delete().filter_by(store=self.store).where(table.c.pause_id.in_(pause_ids))
                for table in (tables.keys, tables.claims)
            ),
            tables.posts.update()
            .filter_by(store=self.store)
            .where(tables.posts.c.pause_id.in_(pause_ids))
            .values(stamp="", until=NEVER),
            notices.delete().where(notices.c.store == self.store, tables.UNSENT, is_queued),
            *(table.delete().where(self._indexed(table, thread_ids)) for table in (threads, tables.pauses)),
            # An indexer that has read these threads already then reads them again.
            views.update()
            .filter_by(store=self.store)
            .values(version=views.c.version + 1, last_removal=views.c.version + 1),
        ]

    def _of(self, table: sa.Table, thread_ids: Sequence[str]) -> Where:
        return sa.and_(table.c.store == self.store, table.c.thread_id.in_(thread_ids))

    def _of_pauses(self, table: sa.Table, thread_ids: Sequence[str]) -> Where:
        pause_ids = sa.select(questions.c.pause_id).where(self._of(questions, thread_ids))
        return sa.and_(table.c.store == self.store, table.c.pause_id.in_(pause_ids))

    def _indexed(self, table: sa.Table, thread_ids: Sequence[str]) -> Where:
        return sa.and_(table.c.view.in_(list(self.versions())), table.c.thread_id.in_(thread_ids))
