"""Finds what people are to be told of, and keeps the outbox in step with it."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from pausedesk.models.data import batched
from pausedesk.models.inbox import RISK_LEVELS, Headline
from pausedesk.store.desk.columns import MICROSECOND, Moment
from pausedesk.store.desk.database import BATCH, Select
from pausedesk.store.desk.index import Index
from pausedesk.store.desk.listing import NEVER
from pausedesk.store.desk.outbox import KEPT, TO, WAITING, Outbox
from pausedesk.store.desk.tables import audit, decisions, erasures, launches, notices, pauses, views

_STORE, _TARGET = sa.bindparam("in_store", type_=sa.Text), sa.bindparam("to", type_=sa.Text)
_VIEW, _NOW = sa.bindparam("view", type_=sa.Integer), sa.bindparam("now", type_=Moment)
_WAITING = sa.and_(pauses.c.view == _VIEW, pauses.c.lane == "waiting")
_OVERDUE = sa.and_(_WAITING, pauses.c.due_at < _NOW)


@dataclass(frozen=True)
class Topic:
    """One kind of item that people are told of."""

    kind: str
    noun: str
    link: str
    """The path of an item's page, with `{}` for its id."""
    items: Select | sa.CompoundSelect[Any]
    """Selects the `id` and `team` of each item that is open now. For a pause, also its `roles` and `escalated_to`."""
    goes_with: str = ""
    """Whoever asks for that kind is told of this one too."""


class Waiting(NamedTuple):
    """What the index has of a pause. It is masked."""

    id: str
    graph: str | None
    headline: Headline
    due_at: datetime | None
    value: Any


@dataclass(frozen=True)
class Audience:
    """What one target is told of. None is no limit."""

    teams: Collection[str] | None = None
    roles: Collection[str] | None = None
    decides_by_default: bool = True
    """Whether any of the roles may decide an item that asks for no particular role."""
    kinds: Collection[str] | None = None

    def asks_for(self, topic: Topic) -> bool:
        return self.kinds is None or topic.kind in self.kinds or topic.goes_with in self.kinds

    def wants(self, items: sa.Subquery) -> sa.ColumnElement[bool]:
        in_team = sa.true() if self.teams is None else sa.func.coalesce(items.c.team, "").in_(self.teams)
        if self.roles is None:
            return in_team
        asked = items.c.get("roles", sa.literal(""))
        named = (asked.contains(f"\n{role}\n", autoescape=True) for role in self.roles)
        theirs = sa.and_(in_team, sa.or_(asked == "" if self.decides_by_default else sa.false(), *named))
        return sa.or_(theirs, items.c.escalated_to.in_(self.roles)) if "escalated_to" in items.c else theirs


_FAILED = sa.union(
    sa.select(pauses.c.id, pauses.c.team).where(
        pauses.c.view == _VIEW, pauses.c.lane == "trouble", pauses.c.status == "failed"
    ),
    sa.select(decisions.c.pause_id, decisions.c.team).where(
        decisions.c.store == _STORE,
        decisions.c.status == "failed",
        sa.type_coerce(_NOW - decisions.c.finished_at, sa.BigInteger) < KEPT // MICROSECOND,
        ~sa.exists().where(erasures.c.store == _STORE, erasures.c.thread_id == decisions.c.thread_id),
    ),
)
_UNAPPLIED = (
    sa.select(pauses.c.id, pauses.c.team)
    .join(decisions, decisions.c.pause_id == pauses.c.id)
    .where(
        pauses.c.view == _VIEW,
        pauses.c.lane == "trouble",
        decisions.c.store == _STORE,
        decisions.c.status == "recorded",
    )
)
_PAUSES = sa.select(pauses.c.id, pauses.c.team, pauses.c.roles)
_ESCALATED = pauses.c.escalate_to.label("escalated_to")
TOPICS = (
    Topic("new", "new request", "/review?pause={}", _PAUSES.where(_WAITING)),
    Topic("overdue", "overdue request", "/review?pause={}", _PAUSES.add_columns(_ESCALATED).where(_OVERDUE)),
    Topic("failed", "failed run", "/review?pause={}", _FAILED),
    Topic("unapplied", "unapplied decision", "/review?pause={}", _UNAPPLIED, goes_with="failed"),
)
_MARK = sa.select(
    sa.select(views.c.opened_at).where(views.c.id == _VIEW).scalar_subquery(),
    sa.select(sa.func.max(audit.c.seq)).scalar_subquery(),
    sa.select(pauses.c.due_at).where(_OVERDUE).order_by(pauses.c.due_at.desc()).limit(1).scalar_subquery(),
)


@dataclass(frozen=True)
class Topics:
    """Each method sees the items as they are at the moment that it is given."""

    outbox: Outbox
    index: Index
    all: Sequence[Topic]

    def mark(self, moment: datetime) -> tuple[Any, ...]:
        """Changes whenever there can be something new to tell of. It costs the same on a store of any size."""
        return tuple(self.outbox.rows(_MARK, "", view=self.index.view, now=moment)[0])

    def collect(self, target: str, audience: Audience, moment: datetime) -> None:
        """Add the items that the target has no row for."""
        columns = ["store", "target", "pause_id", "kind", "attempts", "created_at", "next_at"]
        as_of = {"view": self.index.view, "now": moment}
        for topic in (topic for topic in self.all if audience.asks_for(topic)):
            item = (items := topic.items.subquery()).c.id
            told = sa.exists().where(TO, notices.c.pause_id == item, notices.c.kind == topic.kind)
            fresh = sa.select(_STORE, _TARGET, item, sa.literal(topic.kind), sa.literal(0), _NOW, _NOW.label("next"))
            fresh = fresh.where(audience.wants(items), ~told)
            # Looking first avoids taking the writers' lock when there is nothing to add.
            if self.outbox.rows(fresh.limit(1), target, **as_of):
                self.outbox.change(notices.insert().from_select(columns, fresh), target, **as_of)

    def drop_closed(self, target: str, moment: datetime) -> None:
        """Drop the target's unsent items that are no longer open."""
        for topic in self.all:
            still_open = sa.exists().where(topic.items.subquery().c.id == notices.c.pause_id)
            closed = notices.delete().where(WAITING, notices.c.kind == topic.kind, ~still_open)
            self.outbox.change(closed, target, view=self.index.view, now=moment)

    def waiting(self, ids: Sequence[str]) -> Iterator[Waiting]:
        """Those of these items that are listed pauses."""
        for batch in batched(ids, BATCH):
            select = pauses.select().where(pauses.c.view == self.index.view, pauses.c.id.in_(batch))
            for row in self.outbox.database.rows(select):
                head = Headline(title=row.title, amount=row.amount, currency=row.currency, risk=RISK_LEVELS[row.risk])
                yield Waiting(row.id, row.graph, head, None if row.due_at == NEVER else row.due_at, row.value)

    def has_launches(self, graphs: Collection[str], *, running: bool) -> bool:
        """Whether any is queued or, with `running`, unfinished."""
        queued = sa.select(launches.c.id).where(
            launches.c.store == _STORE,
            launches.c.status == "recorded",
            sa.true() if running else launches.c.attempts == 0,
            launches.c.graph.in_(graphs),
        )
        return bool(self.outbox.rows(queued.limit(1), ""))
