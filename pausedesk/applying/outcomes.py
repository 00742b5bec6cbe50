"""Records what became of a launch or a decision: its status, its audit entry and its index rows, in one transaction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pausedesk.applying.judging import Outcome
from pausedesk.models.data import cut
from pausedesk.models.decisions import Decision, Launch
from pausedesk.models.runs import Failure
from pausedesk.models.threads import Thread
from pausedesk.threads.indexer import Indexer
from pausedesk.threads.tables import Tables

ACTOR = "applier"
ERROR_LIMIT, TRACEBACK_LIMIT = 2000, 20_000
_NO_TURN = Failure("cut_off", "Another node of its step failed before this one had its turn")


@dataclass(frozen=True)
class Outcomes:
    indexer: Indexer
    tables: Tables

    def of_launch(self, launch: Launch, failure: Failure | None, *, ran: bool) -> None:
        """`ran` says that the failure is that of its latest attempt."""

        def record(after: list[Thread]) -> None:
            shown = self._shown(failure, after, launch.input)
            self.tables.launches.finish(launch, shown.error if shown else None)
            if shown:
                self.tables.trail.note_work(ACTOR, "launch failed", launch, error=shown.error)
                if ran:
                    self.tables.attempts.note_failure(launch, shown)

        self.indexer.refresh([launch.thread_id], record)

    def of_decision(self, decision: Decision, outcome: Outcome, *, ran: bool = False) -> None:
        self.of_decisions([decision], lambda *_: outcome, ran=ran)

    def of_decisions(
        self, group: Sequence[Decision], judge: Callable[[Decision, Thread | None], Outcome | None], *, ran: bool
    ) -> None:
        """`judge` gets the thread as it is afterwards. A decision for which it has no outcome stays recorded."""

        def record(after: list[Thread]) -> None:
            for decision in group:
                outcome = judge(decision, next(iter(after), None))
                failure = self._shown(outcome.failure, after, decision.answer) if outcome else _NO_TURN
                if failure and ran:
                    self.tables.attempts.note_failure(decision, failure)
                if outcome:
                    self.tables.decisions.finish(decision, outcome.status, failure, outcome.may_have_acted)
                    entry = {
                        "cause": failure and failure.cause,
                        "detail": failure and failure.error,
                        "may_have_acted": outcome.may_have_acted,
                        "thread": after[0].status if after else None,
                    }
                    self.tables.trail.note_work(ACTOR, outcome.status, decision, **entry)

        self.indexer.refresh([group[0].thread_id], record)

    def _shown(self, failure: Failure | None, threads: list[Thread], given: Any) -> Failure | None:
        if failure is None:
            return None
        failure = (threads[0].shown if threads else self.indexer.reader.shown)(failure, beside=given)
        # The ellipsis lets a later mask find a quote that was cut.
        traceback = failure.traceback and cut(failure.traceback[::-1], TRACEBACK_LIMIT)[::-1]
        return replace(failure, error=cut(failure.error, ERROR_LIMIT), traceback=traceback)
