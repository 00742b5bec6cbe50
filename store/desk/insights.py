"""The counts and sums behind the insights page."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from pausedesk.models.data import storable
from pausedesk.models.days import ALL_DAYS, Days
from pausedesk.models.decisions import BY_RULE, Verdict
from pausedesk.models.people import Scope
from pausedesk.store.desk.database import Database, on_days, visible
from pausedesk.store.desk.tables import audit, decisions, pauses, votes

Place = tuple[str | None, tuple[str, ...]]
"""A graph, and the path to one of its nodes."""


@dataclass(frozen=True, kw_only=True)
class Period:
    days: Days = ALL_DAYS
    graph: str | None = None


@dataclass(frozen=True)
class Decided:
    verdict: Verdict
    tier: str
    asked_at: datetime
    decided_at: datetime


@dataclass(frozen=True)
class Voted:
    asked_at: datetime
    voter: str
    verdict: Verdict
    at: datetime


@dataclass(frozen=True, kw_only=True)
class Figures:
    """What one person may see of one period."""

    database: Database
    store: str
    view: int
    scope: Scope | None
    period: Period

    def backlog(self, now: datetime, ages: Sequence[timedelta]) -> dict[int, int]:
        """Count the waiting pauses by age. Key 0 is younger than `ages[0]`, key 1 younger than `ages[1]`, and so on."""
        younger = [(pauses.c.since > now - age, position) for position, age in enumerate(ages)]
        waiting = sa.select(sa.case(*younger, else_=len(ages)).label("age")).where(
            pauses.c.view == self.view, pauses.c.lane == "waiting", self._visible(pauses)
        )
        age = waiting.subquery().c.age
        return {row[0]: row[1] for row in self.database.rows(sa.select(age, sa.func.count()).group_by(age))}

    def decisions(self) -> Iterator[Decided]:
        """Retrying a failure or giving it up decides no request, so those are left out."""
        columns = (decisions.c[name] for name in Decided.__dataclass_fields__)
        query = sa.select(*columns, self._first_vote(decisions))
        by_people = ~sa.cast(decisions.c.decided_by, sa.Text).startswith(f'["{BY_RULE}')
        rows = self.database.rows(
            query.where(self._in_period(), by_people, decisions.c.status.in_(("recorded", "applied")))
        )
        return (Decided(*row[:-1]) for row in rows if not _was_on_a_failure(row[-1]))

    def votes(self) -> Iterator[Voted]:
        """Each person's own, whatever the others then did, and on requests that still wait too."""
        first = (
            sa.select(sa.func.min(decisions.c.id)).where(decisions.c.store == self.store).group_by(decisions.c.pause_id)
        )
        columns = (votes.c.voter, votes.c.verdict, votes.c.at, self._first_vote(votes))
        cast = sa.and_(votes.c.store == self.store, self._during(votes.c.at), ~votes.c.voter.startswith(BY_RULE))
        decided = sa.select(decisions.c.asked_at, *columns).join_from(
            votes, decisions, decisions.c.pause_id == votes.c.pause_id
        )
        waiting = sa.select(pauses.c.since, *columns).join_from(votes, pauses, pauses.c.id == votes.c.pause_id)
        has_decision = sa.exists().where(decisions.c.store == self.store, decisions.c.pause_id == votes.c.pause_id)
        query = sa.union_all(
            decided.where(cast, decisions.c.id.in_(first.correlate(None)), self._visible(decisions)),
            waiting.where(cast, pauses.c.view == self.view, ~has_decision, self._visible(pauses)),
        )
        return (Voted(*row[:-1]) for row in self.database.rows(query) if not _was_on_a_failure(row[-1]))

    def failing(self) -> Counter[Place]:
        query = sa.select(pauses.c.graph, pauses.c.path).where(
            pauses.c.view == self.view, pauses.c.kind == "error", self._visible(pauses), self._during(pauses.c.since)
        )
        return Counter((graph, tuple(path)) for graph, path in self.database.rows(query))

    def retried(self) -> Counter[Place]:
        """The failures that someone retried."""
        query = sa.select(decisions.c.graph, decisions.c.path, self._first_vote(decisions)).where(
            self._in_period(),
            decisions.c.verdict.in_(("continue", "ask_again")),
            decisions.c.attempts > 0,
            decisions.c.finished_at.is_not(None),
        )
        rows = self.database.rows(query)
        return Counter((graph, tuple(path)) for graph, path, detail in rows if _was_on_a_failure(detail))

    def _first_vote(self, table: sa.Table) -> sa.ColumnElement[str]:
        """Of a pause that asked no question. Only a vote's audit entry tells a failure from a breakpoint."""
        vote = sa.and_(audit.c.pause_id == table.c.pause_id, audit.c.store == self.store, audit.c.action == "vote")
        detail = sa.select(audit.c.detail).where(vote).order_by(audit.c.seq).limit(1).scalar_subquery()
        return sa.case((table.c.verdict.in_(("continue", "refuse", "ask_again")), detail))

    def _in_period(self) -> sa.ColumnElement[bool]:
        return sa.and_(decisions.c.store == self.store, self._visible(decisions), self._during(decisions.c.decided_at))

    def _visible(self, table: sa.Table) -> sa.ColumnElement[bool]:
        graph = table.c.graph == storable(self.period.graph) if self.period.graph else sa.true()
        return sa.and_(visible(table, self.scope), graph)

    def _during(self, moment: sa.ColumnElement[datetime]) -> sa.ColumnElement[bool]:
        return on_days(moment, self.period.days)


def _was_on_a_failure(vote: str | None) -> bool:
    return bool(vote and json.loads(vote)["shown"]["error"])
