"""The counts and sums behind the insights page."""

import json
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
from pausedesk.store.desk.database import Database, Select, on_days, visible
from pausedesk.store.desk.tables import audit, decisions, pauses, questions, votes

Place = tuple[str | None, tuple[str, ...]]
"""A graph, and the path to one of its nodes."""
_KEPT = sa.select(questions.c.value).where(questions.c.decision == decisions.c.id).scalar_subquery()


@dataclass(frozen=True, kw_only=True)
class Period:
    days: Days = ALL_DAYS
    graph: str | None = None


@dataclass(frozen=True)
class Answered:
    """A decision, or one person's vote."""

    group: str
    """A decision's tier, or the voter."""
    verdict: Verdict
    answer: Any
    asked_at: datetime
    at: datetime
    question: Any
    """Masked or cut, if the desk has not kept it whole."""
    has_edits: bool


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

    def decisions(self) -> Iterator[Answered]:
        """Retrying a failure or giving it up decides no request, so those are left out."""
        columns = (decisions.c[name] for name in ("id", "tier", "verdict", "answer", "asked_at", "decided_at"))
        query = sa.select(*columns, _KEPT, self._vote(decisions)).where(
            self._in_period(),
            ~sa.cast(decisions.c.decided_by, sa.Text).startswith(f'["{BY_RULE}'),
            decisions.c.status.in_(("recorded", "applied")),
        )
        return self._answered(query, decisions)

    def votes(self) -> Iterator[Answered]:
        """Each person's own, whatever the others then did, and on requests that still wait too."""
        earlier = decisions.alias()
        first = sa.select(sa.func.min(earlier.c.id)).where(
            earlier.c.store == self.store, earlier.c.pause_id == votes.c.pause_id
        )
        decision = first.correlate(votes).scalar_subquery()
        query = (
            sa.select(*(votes.c[name] for name in ("id", "voter", "verdict", "answer")))
            .add_columns(sa.func.coalesce(decisions.c.asked_at, pauses.c.since), votes.c.at, _KEPT)
            .add_columns(self._vote(votes, audit.c.actor == votes.c.voter))
            .outerjoin_from(votes, decisions, decisions.c.id == decision)
            .outerjoin(pauses, sa.and_(pauses.c.id == votes.c.pause_id, pauses.c.view == self.view))
            .where(votes.c.store + "" == self.store, self._during(votes.c.at), ~votes.c.voter.startswith(BY_RULE))
        )
        decided = sa.and_(decisions.c.id.is_not(None), self._visible(decisions))
        waiting = sa.and_(decisions.c.id.is_(None), pauses.c.id.is_not(None), self._visible(pauses))
        return self._answered(query.where(decided | waiting), votes)

    def failing(self) -> Counter[Place]:
        query = sa.select(pauses.c.graph, pauses.c.path).where(
            pauses.c.view == self.view, pauses.c.kind == "error", self._visible(pauses), self._during(pauses.c.since)
        )
        return Counter((graph, tuple(path)) for graph, path in self.database.rows(query))

    def retried(self) -> Counter[Place]:
        """The failures that someone retried."""
        query = sa.select(decisions.c.graph, decisions.c.path, self._vote(decisions)).where(
            self._in_period(),
            decisions.c.verdict.in_(("continue", "ask_again")),
            decisions.c.attempts > 0,
            decisions.c.finished_at.is_not(None),
        )
        rows = self.database.rows(query)
        return Counter((graph, tuple(path)) for graph, path, vote in rows if json.loads(vote)["shown"]["error"])

    def _answered(self, query: Select, table: sa.Table) -> Iterator[Answered]:
        rows: Iterator[Any] = self.database.stream(query, table.c.id)
        for _, group, verdict, answer, asked_at, at, kept, vote in rows:
            if not (shown := (detail := json.loads(vote))["shown"])["error"]:
                yield Answered(group, verdict, answer, asked_at, at, kept or shown["value"], "edits" in detail)

    def _vote(self, table: sa.Table, *where: sa.ColumnElement[bool]) -> sa.ColumnElement[str]:
        """The audit entry of the pause's last vote. It has the question, and tells a failure from a breakpoint."""
        vote = sa.and_(audit.c.pause_id == table.c.pause_id, audit.c.store == self.store, audit.c.action == "vote")
        return sa.select(audit.c.detail).where(vote, *where).order_by(audit.c.seq.desc()).limit(1).scalar_subquery()

    def _in_period(self) -> sa.ColumnElement[bool]:
        # Written so that no index fits, and each batch is read on from the last by id, with no sorting.
        here = decisions.c.store + "" == self.store
        return sa.and_(here, self._visible(decisions), self._during(decisions.c.decided_at))

    def _visible(self, table: sa.Table) -> sa.ColumnElement[bool]:
        graph = table.c.graph == storable(self.period.graph) if self.period.graph else sa.true()
        return sa.and_(visible(table, self.scope), graph)

    def _during(self, moment: sa.ColumnElement[datetime]) -> sa.ColumnElement[bool]:
        return on_days(moment, self.period.days)
