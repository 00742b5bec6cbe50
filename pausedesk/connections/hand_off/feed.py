"""The feed from which an application takes each decision, and to which it says what came of it."""

import hmac
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pausedesk.applying import planning
from pausedesk.applying.judging import MOVED_ON, Outcome
from pausedesk.connections.feed import Feed, Item
from pausedesk.connections.hand_off.follower import MOST_RETURNS, Follower, is_resting
from pausedesk.connections.hand_off.reports import Reports
from pausedesk.errors import BadInput, NotAllowed, NotFound, Refused, Stale, Taken
from pausedesk.graphs.attached import carried_over
from pausedesk.models.data import cut, digest, now, plain, storable
from pausedesk.models.decisions import RUNS_NOTHING, Decision
from pausedesk.models.hand_off import Evidence, Handed, Position, Report
from pausedesk.models.people import Person, Scope, covers
from pausedesk.models.threads import Thread

ERROR_LIMIT = 20_000


@dataclass(frozen=True)
class HandOffFeed(Feed):
    follower: Follower
    reports: Reports
    other_desk: Callable[[], str | None]

    @property
    def needs_reports(self) -> bool:
        return self.follower.by_reports

    def require_takers(self) -> None:
        """The application is one."""

    def report(self, who: Person, report: Report) -> Position:
        return self.reports.report(who, report)

    def take(self, who: Person, decision_id: int, key: str | None = None) -> Handed:
        scope, key = self.access.require(who, "take"), digest([who.name, key]) if key else None
        while True:
            decision = self._find(scope, decision_id)
            if decision.status != "recorded" or decision.taken_by:
                return self._again(decision, key)
            if why := self.other_desk():
                raise Refused(why)
            before, earlier = self.tables.decisions.of_thread(decision.thread_id), self.tables.takes.last(decision)
            if is_resting(earlier) or (key and earlier and key == earlier.key):
                raise Taken("This decision has just come back from a run that did not start, and is offered again soon")
            if any(other.is_out for other in before):
                raise Taken("Another decision of this thread is out. Take this one once that has ended")
            thread = self.follower.thread_of(decision)
            self._check(decision, thread, [other for other in before if other.stands])
            with self.tables.database.write():
                # If any decision of the thread has changed meanwhile, so may the thread.
                if decision in before and self.tables.decisions.of_thread(decision.thread_id) == before:
                    self.tables.attempts.begin([decision])
                    self.tables.trail.note_work(who.name, "taken", decision)
                    return _handed(decision, thread, before, self.tables.takes.add(decision, who.name, key, earlier))

    def outcome(
        self,
        who: Person,
        decision_id: int,
        receipt: str,
        error: str | None,
        evidence: dict[str, Any] | None = None,
        not_started: bool = False,
    ) -> Item:
        decision = self._find(scope := self.access.require(who, "take"), decision_id)
        text = None if error is None else storable(error[:ERROR_LIMIT]) or "An error with no text"
        if not_started and evidence and (evidence["began"] or evidence["started"] or evidence["taken"]):
            raise BadInput("The evidence is of a run that began, so it cannot go with not_started")
        why = cut(self.follower.indexer.reader.shown(text, decision.thread_id) or "", 500) if not_started else ""
        with self.tables.database.write():
            take = self.tables.takes.last(decision := self._find(scope, decision_id))
            if take is None or not hmac.compare_digest(take.receipt.encode(), storable(receipt).encode()):
                raise NotAllowed("That is not the receipt of this decision")
            if (
                not_started
                and not take.ended_at
                and decision.is_out
                and not decision.cause
                and take.returns < MOST_RETURNS
            ):
                self.tables.takes.give_back(decision, take, f"Its run did not start, and is tried again. {why}".strip())
                self.tables.trail.note_work(who.name, "given back", decision, detail=why)
            elif not take.ended_at:
                if not_started:
                    failure = {"cause": "set_up", "error": f"Its run did not start in {take.returns + 1} tries. {why}"}
                    evidence = Evidence(began=False).model_dump() | {"failure": failure}
                self.tables.takes.change(decision, ended_at=now(), error=text, evidence=evidence)
                self.tables.trail.note_work(who.name, "outcome", decision, failed=text is not None)
        self.follower.correct(decision)
        self.follower.follow(decision.thread_id)
        return Item.of(self._find(scope, decision_id))

    def _find(self, scope: Scope | None, decision_id: int) -> Decision:
        decision = self.tables.decisions.numbered(decision_id)
        if decision is None or not covers(scope, decision):
            raise NotFound(f"There is no decision {decision_id}")
        if not decision.for_application:
            raise Refused("The desk carries out this decision itself. Start it with --resume application to take them")
        return decision

    def _again(self, decision: Decision, key: str | None) -> Handed:
        if (take := self.tables.takes.of(decision)) is None:
            raise Stale(f"This decision has ended as {decision.status}, with nobody taking it")
        if not (key and key == take.key and decision.is_out and not (take.ended_at or decision.cause)):
            raise Taken(f"This decision was taken at {take.taken_at:%Y-%m-%d %H:%M:%S} UTC")
        thread = self.follower.thread_of(decision)
        return _handed(decision, thread, self.tables.decisions.of_thread(decision.thread_id), take.receipt)

    def _check(self, decision: Decision, thread: Thread | None, standing: list[Decision]) -> None:
        """Raise unless running the thread on now does what was decided, and no more."""
        if decision.verdict in RUNS_NOTHING:
            self.follower.follow(decision.thread_id)
            raise Stale("This decision asks for no run, so there is nothing to take")
        match planning.may_run(decision, thread, standing, everywhere=True):
            case planning.Wait(why, for_decision=False):
                raise Refused(why)
            case planning.Wait(why):
                with self.tables.database.write():
                    if self.tables.decisions.numbered(decision.id) == decision:
                        self.tables.decisions.postpone(decision, why)
                raise Taken(f"{why}. Take this one once that is decided")
            case Outcome(failure=failure) as outcome:
                self.follower.end(decision, outcome)
                raise Stale(failure and failure.error)
            case None:
                self.follower.follow(decision.thread_id, patient=False)
                raise Stale(MOVED_ON.error)


def _handed(decision: Decision, thread: Thread | None, of_thread: Sequence[Decision], receipt: str) -> Handed:
    plan = planning.may_run(decision, thread, [each for each in of_thread if each.stands], everywhere=True)
    if thread is None or not isinstance(plan, planning.Go):
        raise Stale(MOVED_ON.error)
    resumption = planning.resumption([decision, *plan.along], thread, of_thread)
    order = dict(resumption.for_guard(thread, digest([decision.pause_id, decision.id])))
    key, answer = plan.pause.interrupt_id, planning.origin(decision, of_thread).answer
    return Handed(
        receipt=receipt,
        thread_id=thread.id,
        interrupt_id=key,
        answer=answer,
        decided_by=decision.decided_by,
        reason=decision.reason,
        keys=plain(carried_over(thread.keys)),
        order=order,
    )
