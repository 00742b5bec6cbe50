"""Votes with their questions, claims, passed deadlines and decisions."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from pausedesk.models.data import now, storable
from pausedesk.models.decisions import Decision, DecisionStatus, Vote
from pausedesk.models.inbox import Claim, Page
from pausedesk.models.people import Scope
from pausedesk.models.runs import Failure
from pausedesk.models.search import words_of
from pausedesk.models.threads import DEFAULT_SOURCE, Pause, Thread
from pausedesk.store.desk.columns import Moment
from pausedesk.store.desk.database import Database, OfStore, record, visible
from pausedesk.store.desk.events import Events
from pausedesk.store.desk.insights import asked_in
from pausedesk.store.desk.pause_queries import has_amount
from pausedesk.store.desk.searching import has_word, items_of
from pausedesk.store.desk.shelves import Shelf, sources_by_store
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import (
    STANDING,
    attempts,
    claims,
    deadlines,
    decisions,
    pauses,
    questions,
    stores,
    threads,
    views,
    votes,
)

_STORE, _PAUSE = sa.bindparam("in_store", type_=sa.Text), sa.bindparam("pause", type_=sa.Text)
_COUNTING = sa.and_(votes.c.store == _STORE, votes.c.pause_id == _PAUSE, votes.c.counts)
_VOTES = Statement(votes.select().where(_COUNTING).order_by(votes.c.id))
_CLOSE_VOTES = Statement(votes.update().where(_COUNTING).values(counts=False))
_FORGET_QUESTION = Statement(questions.delete().where(questions.c.store == _STORE, questions.c.pause_id == _PAUSE))
_ADD_QUESTION = Statement(questions.insert())
_VOTED = Statement(
    sa.select(questions.c.value, votes.c.answer).where(
        asked_in(votes), questions.c.store == _STORE, questions.c.thread_id == sa.bindparam("thread")
    )
)
_THIS_CLAIM = sa.and_(claims.c.store == _STORE, claims.c.pause_id == _PAUSE)
_CLAIM = Statement(claims.select().where(_THIS_CLAIM))
_RELEASE = claims.delete().where(_THIS_CLAIM)
_HERE = decisions.select().where(decisions.c.store == _STORE)
_LATEST = Statement(_HERE.where(decisions.c.pause_id == _PAUSE).order_by(decisions.c.id.desc()).limit(1))
_VIEWS = sa.select(views.c.id).where(views.c.store == _STORE)
_THREAD_OF = Statement(sa.select(pauses.c.thread_id).where(pauses.c.id == _PAUSE, pauses.c.view.in_(_VIEWS)).limit(1))
_BY_ID = Statement(_HERE.where(decisions.c.id == sa.bindparam("decision")))
_OF_THREAD = Statement(_HERE.where(decisions.c.thread_id == sa.bindparam("thread")))
_STANDING = Statement(_OF_THREAD.source.where(sa.text(STANDING)))
_PAUSES = sa.bindparam("pauses", expanding=True, type_=sa.Text)
_OF_PAUSES = Statement(_HERE.where(decisions.c.pause_id.in_(_PAUSES)))
_VOTED_IDS = Statement(
    sa.select(votes.c.pause_id).where(votes.c.store == _STORE, votes.c.pause_id.in_(_PAUSES), votes.c.counts)
)
_TROUBLED = sa.or_(decisions.c.may_have_acted, decisions.c.cause.is_not(None))
_OF_THREADS = _HERE.where(decisions.c.thread_id.in_(sa.bindparam("threads", expanding=True)))
_BEARING = Statement(_OF_THREADS.where(_TROUBLED | decisions.c.pause_id.in_(_PAUSES)))
_SINCE = sa.bindparam("since", type_=Moment)
_RECORDED = sa.and_(decisions.c.store == _STORE, decisions.c.status == "recorded")
_TRIED = sa.exists().where(
    attempts.c.kind == "decision", attempts.c.work_id == decisions.c.id, attempts.c.started_at >= _SINCE
)
# One with a `detail` waits for another decision, and a refusal asks for nothing. A taker's silence is noted apart.
_IS_NEGLECTED = sa.and_(
    decisions.c.decided_at < _SINCE,
    decisions.c.taken_by.is_(None),
    decisions.c.detail.is_(None),
    decisions.c.verdict != "refuse",
    ~_TRIED,
)
_NEGLECTED = _OF_THREADS.where(_RECORDED, _IS_NEGLECTED)
_LANE = sa.select(pauses.c.lane).where(pauses.c.id == decisions.c.pause_id, pauses.c.view == sa.bindparam("view"))
_HAS_RUNNING_THREAD = sa.exists().where(
    threads.c.view == sa.bindparam("view"), threads.c.thread_id == decisions.c.thread_id, threads.c.status == "running"
)
_IS_TAKEN_UP = sa.or_(decisions.c.attempts > 0, decisions.c.detail.is_not(None))
_MISPLACED = Statement(
    sa.select(decisions.c.thread_id).where(
        _RECORDED,
        sa.or_(
            _LANE.scalar_subquery() == sa.case((_IS_NEGLECTED, "decided"), (_IS_TAKEN_UP, "trouble")),
            _IS_NEGLECTED & _HAS_RUNNING_THREAD,
        ),
    )
)
_OTHER_NAMES = sa.select(stores.c.name).where(stores.c.name != _STORE)
_ELSEWHERE = Statement(
    sa.select(decisions.c.store, decisions.c.verdict).where(
        decisions.c.store.in_(_OTHER_NAMES),
        decisions.c.pause_id == _PAUSE,
        sa.or_(sa.text("status IN ('recorded', 'applied')"), decisions.c.may_have_acted),
    )
)
_CHANGE = Statement(decisions.update().where(decisions.c.id == sa.bindparam("decision")))
_NO_FAILURE = {"detail": None, "cause": None}
_ADD_VOTE, _ADD_DECISION = Statement(votes.insert()), Statement(decisions.insert().returning(decisions.c.id))


class OnPause(NamedTuple):
    latest: Decision | None
    claim: Claim | None
    """Unless it has lapsed."""
    votes: list[Vote]
    thread_id: str | None
    """If the index lists the pause."""


class Decisions(OfStore):
    def __init__(
        self, database: Database, store: str, events: Events | None = None, source: str = DEFAULT_SOURCE
    ) -> None:
        super().__init__(database, store, source)
        self._events = events

    def votes(self, pause_id: str) -> list[Vote]:
        """The votes that count towards the pause's decision, oldest first."""
        return self._records(Vote, _VOTES, pause=pause_id)

    def add_vote(self, pause: Pause, vote: Vote) -> None:
        """It also keeps the question, which has to outlive its checkpoints."""
        where = {"store": self.store, "pause_id": pause.id}
        names = ("thread_id", "checkpoint_ns", "checkpoint_id", "path", "value", "response_schema")
        asked = {name: getattr(pause, name) for name in names}
        kind = "error" if pause.error else "question" if pause.kind == "question" else "breakpoint"
        with self.database.write():
            self.database.change(_ADD_VOTE, **vars(vote), **where, counts=True)
            self.database.change(_FORGET_QUESTION, in_store=self.store, pause=pause.id)
            self.database.change(_ADD_QUESTION, **asked, **where, kind=kind, is_whole=True)

    def voted_values(self, thread_id: str) -> list[Any]:
        """The question and the answer of each vote in the thread, whether or not it still counts."""
        return [[*row] for row in self._rows(_VOTED, thread=thread_id)]

    def close_votes(self, pause_id: str, voters: Sequence[str] | None = None) -> None:
        """Stop counting the pause's votes, or those of these voters."""
        statement = _CLOSE_VOTES if voters is None else _CLOSE_VOTES.source.where(votes.c.voter.in_(voters))
        self.database.change(statement, in_store=self.store, pause=pause_id)

    def voted_on(self, pause_ids: Sequence[str]) -> set[str]:
        """Those of the pauses that have a vote that counts."""
        return {row[0] for row in self._rows(_VOTED_IDS, pauses=pause_ids)} if pause_ids else set()

    def on(self, pause_id: str) -> OnPause:
        where = {"in_store": self.store, "pause": pause_id}
        statements = (_LATEST, _CLAIM, _VOTES, _THREAD_OF)
        latest, held, cast, listed = self.database.rows_of_each(*((each, where) for each in statements))
        return OnPause(
            next((record(Decision, row, source=self.source) for row in latest), None),
            next((record(Claim, row) for row in held if row.until > now()), None),
            [record(Vote, row) for row in cast],
            next((row.thread_id for row in listed), None),
        )

    def set_claim(self, pause_id: str, claim: Claim | None) -> None:
        with self.database.write():
            self.database.change(_RELEASE, in_store=self.store, pause=pause_id)
            if claim:
                self.database.change(claims.insert(), **vars(claim), store=self.store, pause_id=pause_id)

    def add(self, **values: Any) -> Decision:
        """Record a decision. The unique index refuses a second one while this one stands."""
        values |= {"status": "recorded", "attempts": 0, "detail": None, "decided_at": now(), "finished_at": None}
        with self.database.write():
            [added] = self.database.change(_ADD_DECISION, **values, store=self.store)
            self._tell("decision.recorded", decision := Decision(id=added.id, source=self.source, **values))
        return decision

    def pass_deadline(self, pause_id: str) -> bool:
        """Note that it has passed. False if that was noted before."""
        with self.database.write():
            if not (noted := self.database.rows(deadlines.select().filter_by(store=self.store, pause_id=pause_id))):
                self.database.change(deadlines.insert(), store=self.store, pause_id=pause_id)
        return not noted

    def numbered(self, decision_id: int) -> Decision | None:
        return next(iter(self._sorted(_BY_ID, decision=decision_id)), None)

    def latest(self, pause_id: str) -> Decision | None:
        return next(iter(self._sorted(_LATEST, pause=pause_id)), None)

    def elsewhere(self, pause_id: str) -> tuple[str, str] | None:
        """Another store that has this very pause, so that one is a copy of the other, with its verdict there."""
        return next(((store, verdict) for store, verdict in self._rows(_ELSEWHERE, pause=pause_id)), None)

    def of_thread(self, thread_id: str) -> list[Decision]:
        return self._sorted(_OF_THREAD, thread=thread_id)

    def standing(self, thread_id: str) -> list[Decision]:
        """The thread's decisions that are not applied yet, and its refusals, oldest first."""
        return self._sorted(_STANDING, thread=thread_id)

    def of_pauses(self, pause_ids: Sequence[str]) -> dict[str, Decision]:
        """The latest decision of each of the pauses that has one."""
        found = self._sorted(_OF_PAUSES, pauses=pause_ids) if pause_ids else []
        return {decision.pause_id: decision for decision in found}

    def bearing_on(self, threads: Sequence[Thread]) -> list[Decision]:
        """The decisions of the threads' open pauses, and those of theirs that met with trouble, oldest first."""
        if not threads:
            return []
        # An id that no pause has keeps a finished thread on the compiled statement, which takes lists of one.
        pause_ids = [pause.id for thread in threads for pause in thread.pauses] or [""]
        return self._sorted(_BEARING, threads=[thread.id for thread in threads], pauses=pause_ids)

    def neglected(self, thread_ids: Sequence[str], since: datetime) -> list[Decision]:
        """The threads' decisions that were recorded before the moment, and that nobody has taken up since."""
        return self._sorted(_NEGLECTED, threads=thread_ids, since=since) if thread_ids else []

    def misplaced(self, view: int, since: datetime) -> list[str]:
        """The threads with a decision that has become `neglected`, or has ceased to be, since they were indexed."""
        return list({row.thread_id for row in self._rows(_MISPLACED, view=view, since=since)})

    def postpone(self, decision: Decision, why: str | None) -> None:
        """Leave the decision recorded until another decision on its thread lets it run. None ends that."""
        self.database.change(_CHANGE, decision=decision.id, detail=why and storable(why))

    def doubt(self, decision: Decision, failure: Failure) -> None:
        """Leave the decision recorded, though nobody knows whether it is being carried out."""
        values = {"cause": failure.cause, "detail": storable(failure.error), "may_have_acted": True}
        self.database.change(_CHANGE, decision=decision.id, **values)

    def finish(
        self, decision: Decision, status: DecisionStatus, failure: Failure | None, may_have_acted: bool = False
    ) -> None:
        values = {"detail": storable(failure.error), "cause": failure.cause} if failure else _NO_FAILURE
        with self.database.write():
            self.database.change(
                _CHANGE, decision=decision.id, status=status, may_have_acted=may_have_acted, finished_at=now(), **values
            )
            self.close_votes(decision.pause_id)
            # An outcome that is corrected is told of again.
            self._tell("decision.finished", decision, "" if decision.status == "recorded" else "/corrected")

    def _tell(self, kind: str, decision: Decision, suffix: str = "") -> None:
        if self._events:
            self._events.tell(kind, decision, suffix)

    def _sorted(self, statement: Statement | sa.Executable, **arguments: Any) -> list[Decision]:
        # ORDER BY would tempt SQLite to walk all of the store's decisions in id order.
        return sorted(self._records(Decision, statement, **arguments), key=lambda decision: decision.id)


def page(
    shelves: Sequence[Shelf], scope: Scope | None, *, search: str, limit: int, offset: int, since: int
) -> Page[Decision]:
    """The decisions after the one whose id is `since`, newest first."""
    database, sources = shelves[0].database, sources_by_store(shelves)
    texts = decisions.c.title, decisions.c.thread_id, items_of(database, decisions.c.decided_by)
    words = (has_word(database, word, *texts) | has_amount(decisions, word) for word in words_of(search))
    # Adding "" keeps the database on the order of the ids, so that it sorts nothing.
    select = decisions.select().where((decisions.c.store + "").in_(sources), visible(decisions, scope), *words)
    newest_first = select.where(decisions.c.id > sa.literal(since, sa.BigInteger)).order_by(decisions.c.id.desc())
    return database.page(
        newest_first, lambda row: record(Decision, row, source=sources[row.store]), limit=limit, offset=offset
    )
