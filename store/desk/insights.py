"""The counts and sums behind the insights page."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from pausedesk.models.data import storable
from pausedesk.models.days import ALL_DAYS, Days
from pausedesk.models.decisions import BY_RULE, Verdict
from pausedesk.models.people import Scope
from pausedesk.models.threads import Pause
from pausedesk.store.desk.database import from_first_on, on_days, visible
from pausedesk.store.desk.shelves import Shelf
from pausedesk.store.desk.tables import decisions, pauses, questions, votes

Place = tuple[str | None, tuple[str, ...]]
"""A graph, and the path to one of its nodes."""


@dataclass(frozen=True, kw_only=True)
class Period:
    days: Days = ALL_DAYS
    source: str | None = None
    graph: str | None = None


@dataclass(frozen=True)
class Voted:
    voter: str
    pause: Pause
    verdict: Verdict
    answer: Any
    at: datetime


def asked_in(table: sa.Table) -> sa.ColumnElement[bool]:
    """Joins votes or decisions to their questions."""
    return sa.and_(questions.c.store == table.c.store, questions.c.pause_id == table.c.pause_id)


def pause_of(row: sa.Row[Any]) -> Pause:
    """From a question's columns, and `asked_at`."""
    names = ("thread_id", "kind", "checkpoint_ns", "checkpoint_id", "value", "response_schema")
    return Pause(id=row.pause_id, path=tuple(row.path), since=row.asked_at, **{key: getattr(row, key) for key in names})


@dataclass(frozen=True, kw_only=True)
class Figures:
    """What one person may see of one period."""

    shelf: Shelf
    scope: Scope | None
    period: Period

    def backlog(self, now: datetime, ages: Sequence[timedelta]) -> dict[int, int]:
        """Count the waiting pauses by age. Key 0 is younger than `ages[0]`, key 1 younger than `ages[1]`, and so on."""
        younger = [(pauses.c.since > now - age, position) for position, age in enumerate(ages)]
        waiting = sa.select(sa.case(*younger, else_=len(ages)).label("age")).where(
            pauses.c.view == self.shelf.view, pauses.c.lane == "waiting", self._visible(pauses)
        )
        age = waiting.subquery().c.age
        return {row[0]: row[1] for row in self.shelf.database.rows(sa.select(age, sa.func.count()).group_by(age))}

    def votes(self) -> Iterator[Voted]:
        """Each person's own, whatever the others then did, and on requests that still wait too, but no failures."""
        earlier = decisions.alias()
        first = sa.select(sa.func.min(earlier.c.id)).where(
            earlier.c.store == self.shelf.store, earlier.c.pause_id == votes.c.pause_id
        )
        decision = first.correlate(votes).scalar_subquery()
        query = (
            sa.select(*(votes.c[name] for name in ("id", "voter", "verdict", "answer")))
            .add_columns(
                votes.c.at, sa.func.coalesce(decisions.c.asked_at, pauses.c.since).label("asked_at"), questions
            )
            .join_from(votes, questions, asked_in(votes) & (questions.c.kind != "error"))
            .outerjoin(decisions, decisions.c.id == decision)
            .outerjoin(pauses, sa.and_(pauses.c.id == votes.c.pause_id, pauses.c.view == self.shelf.view))
            .where(votes.c.store + "" == self.shelf.store, ~votes.c.voter.startswith(BY_RULE))
            .where(from_first_on(votes.c.id, votes.c.at, self.period.days))
        )
        decided = sa.and_(decisions.c.id.is_not(None), self._visible(decisions))
        waiting = sa.and_(decisions.c.id.is_(None), pauses.c.id.is_not(None), self._visible(pauses))
        for row in self.shelf.database.stream(query.where(decided | waiting), votes.c.id):
            yield Voted(row.voter, pause_of(row), row.verdict, row.answer, row.at)

    def failing(self) -> Counter[Place]:
        query = sa.select(pauses.c.graph, pauses.c.path).where(
            pauses.c.view == self.shelf.view,
            pauses.c.kind == "error",
            self._visible(pauses),
            self._during(pauses.c.since),
        )
        return Counter((graph, tuple(path)) for graph, path in self.shelf.database.rows(query))

    def retried(self) -> Counter[Place]:
        """The failures that someone retried."""
        query = sa.select(decisions.c.graph, decisions.c.path).where(
            decisions.c.store + "" == self.shelf.store,
            self._visible(decisions),
            self._during(decisions.c.decided_at),
            asked_in(decisions),
            questions.c.kind == "error",
            decisions.c.verdict.in_(("continue", "ask_again")),
            decisions.c.attempts > 0,
            decisions.c.finished_at.is_not(None),
        )
        return Counter((graph, tuple(path)) for graph, path in self.shelf.database.rows(query))

    def _visible(self, table: sa.Table) -> sa.ColumnElement[bool]:
        graph = table.c.graph == storable(self.period.graph) if self.period.graph else sa.true()
        return sa.and_(visible(table, self.scope), graph)

    def _during(self, moment: sa.ColumnElement[datetime]) -> sa.ColumnElement[bool]:
        return on_days(moment, self.period.days)
