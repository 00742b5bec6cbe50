"""The hand-off's records: the feed of decisions, who has taken which, and the stops that are breakpoints."""

import secrets
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

import sqlalchemy as sa

from pausedesk.models.data import now, storable
from pausedesk.models.decisions import RUNS_NOTHING, Decision
from pausedesk.models.hand_off import FeedStatus, Take
from pausedesk.models.people import Scope
from pausedesk.store.desk.database import OfStore, record, visible
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import attempts, audit, breakpoints, decisions, pauses, takes

_STORE = sa.bindparam("in_store", type_=sa.Text)
_HERE = decisions.select().where(decisions.c.store == _STORE)
_RECORDED = decisions.c.status == "recorded"
_other = decisions.alias()
_THREAD_IS_OUT = sa.exists().where(
    _other.c.store == _STORE,
    _other.c.thread_id == decisions.c.thread_id,
    _other.c.status + "" == "recorded",
    _other.c.taken_by.is_not(None),
)
_IN_THE_WAY = sa.or_(decisions.c.detail.is_not(None), decisions.c.verdict.in_(RUNS_NOTHING))
_STATUS = {
    "ready": sa.and_(_RECORDED, decisions.c.for_application, ~_IN_THE_WAY, ~_THREAD_IS_OUT),
    "recorded": sa.and_(_RECORDED, decisions.c.taken_by.is_(None)),
    "taken": sa.and_(_RECORDED, decisions.c.taken_by.is_not(None)),
}
_LISTED = sa.exists().where(pauses.c.id == decisions.c.pause_id, pauses.c.view == sa.bindparam("view"))
_TO_FOLLOW = Statement(
    sa.select(decisions.c.thread_id)
    .where(decisions.c.store == _STORE, _RECORDED, decisions.c.for_application)
    .where(sa.or_(decisions.c.taken_by.is_not(None), _IN_THE_WAY, ~_LISTED))
    .distinct()
)
_THIS_TAKE = takes.c.decision == sa.bindparam("of")
_TAKE, _CHANGE = Statement(takes.select().where(_THIS_TAKE)), Statement(takes.update().where(_THIS_TAKE))
_ADD = Statement(takes.insert())
_MARK_TAKEN = Statement(decisions.update().where(decisions.c.id == sa.bindparam("decision")))
_BREAKPOINTS = Statement(
    sa.select(breakpoints.c.pause_id).where(
        breakpoints.c.store == _STORE, breakpoints.c.pause_id.in_(sa.bindparam("ids", type_=sa.Text, expanding=True))
    )
)
_LAST_ENTRY = Statement(sa.select(sa.func.coalesce(sa.func.max(audit.c.seq), 0)))
_ENTRIES = Statement(
    sa.select(audit.c.seq, audit.c.thread_id).where(audit.c.seq > sa.bindparam("after", type_=sa.BigInteger))
)


class Takes(OfStore):
    def feed(
        self,
        scope: Scope | None,
        *,
        thread_id: str | None,
        graph: str | None,
        status: FeedStatus | Literal["ready"] | None,
        after: int,
        limit: int,
    ) -> list[Decision]:
        """In order of commit. Writers take turns and get their id in their turn, so no smaller id appears later."""
        select = _feed(scope, thread_id is not None, graph and storable(graph), status, limit)
        return self._records(Decision, select, after=after, thread=storable(thread_id or ""))

    def news(self, after: int | None) -> tuple[int, set[str | None]]:
        """The number of the last audit entry, and the threads of the entries since.

        Every change of the feed has one.
        """
        if after is None:
            return self.database.rows(_LAST_ENTRY)[0][0], set()
        rows = self.database.rows(_ENTRIES, after=after)
        return max((row.seq for row in rows), default=after), {row.thread_id for row in rows}

    def to_follow(self, view: int) -> list[str]:
        """The threads with a decision that does more than wait, on a pause that is still listed, to be taken."""
        return [row.thread_id for row in self._rows(_TO_FOLLOW, view=view)]

    def of(self, decision: Decision) -> Take | None:
        return self.last(decision) if decision.taken_by else None

    def last(self, decision: Decision) -> Take | None:
        """It may have been given back."""
        return next((record(Take, row) for row in self.database.rows(_TAKE, of=decision.id)), None)

    def add(self, decision: Decision, taker: str, key: str | None, earlier: Take | None = None) -> str:
        """Gives the receipt. It replaces an `earlier` take that was given back."""
        receipt = secrets.token_urlsafe(24)
        values = {"key": key, "receipt": receipt, "taken_at": now(), "ended_at": None, "reported": False}
        with self.database.write():
            if earlier:
                self.change(decision, **values)
            else:
                self.database.change(_ADD, decision=decision.id, **values)
            self.database.change(_MARK_TAKEN, decision=decision.id, taken_by=taker)
        return receipt

    def give_back(self, decision: Decision, take: Take, why: str) -> None:
        """Leave the decision as if nobody had tried it, and postponed for this reason."""
        with self.database.write():
            self.change(decision, ended_at=now(), returns=take.returns + 1)
            self.database.change(attempts.delete().filter_by(kind="decision", work_id=decision.id))
            self.database.change(_MARK_TAKEN, decision=decision.id, taken_by=None, attempts=0, detail=storable(why))

    def change(self, decision: Decision, **values: Any) -> None:
        self.database.change(_CHANGE, of=decision.id, **values)

    def breakpoints(self, pause_ids: Sequence[str]) -> set[str]:
        return {row.pause_id for row in self._rows(_BREAKPOINTS, ids=pause_ids)} if pause_ids else set()

    def add_breakpoint(self, pause_id: str) -> None:
        self.database.change(breakpoints.insert(), store=self.store, pause_id=pause_id)


@lru_cache(maxsize=256)
def _feed(scope: Scope | None, of_one_thread: bool, graph: str | None, status: str | None, limit: int) -> Statement:
    select = _HERE.where(decisions.c.id > sa.bindparam("after"), visible(decisions, scope))
    if of_one_thread:
        select = select.where(decisions.c.thread_id == sa.bindparam("thread"))
    if graph == "":
        select = select.where(decisions.c.graph.is_(None))
    elif graph:
        # Whoever names the thread knows its graph better than the desk does.
        select = select.where((decisions.c.graph == graph) | (decisions.c.graph.is_(None) & of_one_thread))
    if status:
        select = select.where(_STATUS.get(status, decisions.c.status == status))
    return Statement(select.order_by(decisions.c.id).limit(limit))
