"""Follows the decisions that the application carries out, and ends each once its outcome or the store shows how."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from pausedesk.applying import planning
from pausedesk.applying.judging import Grounds, Outcome, judge
from pausedesk.applying.outcomes import ACTOR, Outcomes
from pausedesk.models import ids
from pausedesk.models.data import now
from pausedesk.models.decisions import Decision
from pausedesk.models.hand_off import Take
from pausedesk.models.runs import Failure, Run
from pausedesk.models.threads import Thread
from pausedesk.store.failures import is_caused_by_data
from pausedesk.threads.indexer import Indexer
from pausedesk.threads.isolation import log_unreadable
from pausedesk.threads.run_records import doubt_id
from pausedesk.threads.tables import Tables

# By default LangGraph saves in the background, so a node's rows can arrive just after the next checkpoint.
SAVING = timedelta(seconds=2)
# A decision whose run did not start is offered again this often. Each rest is twice as long as the one before.
MOST_RETURNS, FIRST_REST = 6, timedelta(seconds=1)


class _Overtaken(Exception):
    """The decision changed while its thread was being read. Whoever changed it follows it from there."""


@dataclass(frozen=True)
class Follower:
    tables: Tables
    indexer: Indexer
    outcomes: Outcomes
    stuck_after: timedelta
    by_reports: bool
    """Whether the desk sees the application's rows only once they are reported."""

    def follow_all(self) -> None:
        for thread_id in self.tables.takes.to_follow(self.indexer.index.view):
            try:
                self.follow(thread_id)
            except Exception as error:
                if not is_caused_by_data(error):
                    raise
                log_unreadable(thread_id, error)

    def follow(self, thread_id: str, *, patient: bool = True) -> None:
        """Unless `patient`, a decision that nobody took ends without waiting for rows that may still be on their
        way."""
        for decision in self.tables.decisions.standing(thread_id):
            if decision.status == "recorded" and decision.for_application:
                with suppress(_Overtaken):
                    self._follow(decision, patient)

    def end(self, decision: Decision, outcome: Outcome, take: Take | None = None) -> None:
        """Does nothing if the decision or its take has changed since they were read."""

        def unchanged(*_: object) -> Outcome:
            self._require_unchanged(decision, take)
            return outcome

        with suppress(_Overtaken):
            self.outcomes.of_decisions([decision], unchanged, ran=take is not None)

    def correct(self, decision: Decision) -> None:
        """Judge a decision again that had ended for want of its taker's word, which has now come."""
        if decision.status != "failed" or decision.cause not in ("silent", "unconfirmed"):
            return
        take = self.tables.takes.of(decision)
        if take and take.evidence and (outcome := self._judge(decision, take, self.thread_of(decision))):
            self.end(decision, outcome, take)

    def thread_of(self, decision: Decision) -> Thread | None:
        return self.indexer.reader.thread(decision.thread_id, for_a_run=True)

    def _judge(self, decision: Decision, take: Take | None, thread: Thread | None) -> Outcome | None:
        earlier = self.tables.decisions.of_thread(decision.thread_id) if decision.verdict == "continue" else []
        grounds = Grounds(
            thread=thread,
            run=Run.of(take.evidence) if take and take.evidence else None,
            trace=self.indexer.reader.trace_at(decision.thread_id, decision.place),
            answer=planning.origin(decision, earlier).answer,
            watched=False,
            ended=bool(take and take.ended_at),
            error=take.error if take else None,
        )
        return judge(decision, grounds)

    def _follow(self, decision: Decision, patient: bool) -> None:
        # The take is read first: an outcome that comes after the thread was read must not be judged by that reading.
        take, thread = self.tables.takes.of(decision), self.thread_of(decision)
        plan = planning.may_run(decision, thread, self.tables.decisions.standing(decision.thread_id), everywhere=True)
        if isinstance(plan, planning.Wait) and not plan.for_decision:
            return None
        if isinstance(plan, Outcome) and plan.status == "applied":
            return self.end(decision, plan)
        outcome, active = self._judge(decision, take, thread), _last_active(thread, decision)
        if take is None:
            if outcome and (outcome.status == "applied" or not patient or active + SAVING < now()):
                self.end(decision, outcome)
            elif (
                plan
                and not isinstance(plan, planning.Wait)
                and decision.detail
                and not is_resting(self.tables.takes.last(decision))
            ):
                self._release(decision)
        elif outcome and (self._is_over(decision, take, outcome, thread, active) or self._is_overdue(take, active)):
            self.end(decision, outcome, take)
        elif decision.cause == "silent":
            if self.tables.decisions.latest(doubt_id(decision)):
                self.end(decision, Outcome("failed", Failure("silent", decision.detail or ""), True), take)
        elif self._is_overdue(take, active):
            self._note_silence(decision, take)
        return None

    def _is_over(
        self, decision: Decision, take: Take, outcome: Outcome, thread: Thread | None, active: datetime
    ) -> bool:
        """Whether the taker's run has ended, and its rows are here.

        Until then no other decision of the thread is out.
        """
        if take.ended_at:
            return bool(take.error) or take.reported or not self.by_reports
        if outcome.failure and outcome.failure.cause == "unconfirmed":
            # The taker's own word may be a moment away.
            return False
        # The run also repeats the nodes of older pauses, and their rows look the same while it does.
        own = decision.place.get("task_id")
        pauses = thread.pauses if thread else []
        at_rest = all(each.kind != "stuck" and (each.since > take.taken_at or each.task_id == own) for each in pauses)
        return at_rest and active + SAVING < now()

    def _is_overdue(self, take: Take, active: datetime) -> bool:
        return max(take.taken_at, active) + self.stuck_after < now()

    def _note_silence(self, decision: Decision, take: Take) -> None:
        why = (
            f"{decision.taken_by} took the decision at {take.taken_at:%Y-%m-%d %H:%M} UTC, and has not said what came "
            "of it. Retry offers it again, so first make sure that it has stopped."
        )

        def note(_: list[Thread]) -> None:
            self._require_unchanged(decision, take)
            self.tables.decisions.doubt(decision, Failure("silent", why))
            self.tables.trail.note_work(ACTOR, "taker silent", decision)

        self.indexer.refresh([decision.thread_id], note)

    def _release(self, decision: Decision) -> None:
        """Offer a postponed decision again, now that it has rested, or its breakpoint is decided or gone."""
        with self.tables.database.write():
            self._require_unchanged(decision, None)
            self.tables.decisions.postpone(decision, None)
            self.tables.trail.note_work(ACTOR, "ready", decision)

    def _require_unchanged(self, decision: Decision, take: Take | None) -> None:
        if self.tables.decisions.numbered(decision.id) != decision or self.tables.takes.of(decision) != take:
            raise _Overtaken


def is_resting(returned: Take | None) -> bool:
    return bool(returned and returned.ended_at and now() < returned.ended_at + FIRST_REST * 2 ** (returned.returns - 1))


def _last_active(thread: Thread | None, decision: Decision) -> datetime:
    checkpoints = [thread.head, *(pause.checkpoint_id for pause in thread.pauses)] if thread else []
    return max(map(ids.made_at, checkpoints), default=decision.asked_at)
