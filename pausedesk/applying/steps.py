"""Carries out a thread's recorded launches and decisions, each once, under the thread's lock.

It can be cut off at any point. An attempt is written before the graph runs, and a mark before a node can act on its
answer. So the next try knows whether a pause that has gone was taken by this decision or by someone else.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from pausedesk.applying import planning
from pausedesk.applying.judging import MOVED_ON, Grounds, Outcome, judge
from pausedesk.applying.outcomes import Outcomes
from pausedesk.applying.resumer import HeldThread, Resumer
from pausedesk.errors import Unavailable
from pausedesk.models.decisions import Decision, Launch
from pausedesk.models.runs import Failure, OnStep, Resumption, Run
from pausedesk.models.threads import Pause, Thread
from pausedesk.store.desk.attempts import W, Work
from pausedesk.threads.reader import ThreadReader
from pausedesk.threads.tables import Tables

T = TypeVar("T")
Progress = Literal["locked", "more", "done"]
Begun = dict[tuple[type[Work], int], int]
"""The number of the attempt that a step has begun, by the kind and id of each work."""

PROGRESS_LIMIT = 200


@dataclass(frozen=True)
class Steps:
    resumer: Resumer
    reader: ThreadReader
    tables: Tables
    outcomes: Outcomes
    catch_up: Callable[[], object]
    """Brings this process's settings up to date."""
    other_desk: Callable[[], str | None]
    """Why this desk may not act on the store, if another has it."""
    on_begun: Callable[[Begun], None] = lambda _: None

    def recorded(self, thread_id: str) -> list[Work]:
        """The thread's unfinished work that this process has the graph for: launches first, and oldest first."""
        return self._unfinished(thread_id, self.tables.decisions.standing(thread_id))

    def step(self, thread_id: str) -> Progress:
        """Do the thread's work up to the end of one run, so that each run has its own time limit.

        Raises `Unavailable` if a database fails or the desk is shutting down; the work then stays recorded.
        """
        self.catch_up()
        with self.resumer.hold(thread_id) as held:
            if held is None:
                return "locked"
            standing = self.tables.decisions.standing(thread_id)
            if not (work := self._unfinished(thread_id, standing)):
                return "done"
            if why := self.other_desk():
                raise Unavailable(why)
            thread = self.reader.thread(thread_id, for_a_run=True)
            if isinstance(work[0], Launch):
                self._launch(work[0], thread, standing, held)
            elif not self._decisions([each for each in work if isinstance(each, Decision)], thread, standing, held):
                return "done"
            return "more" if len(work) > 1 else "done"

    def note_death(self, thread_id: str, begun: Begun, failure: Failure) -> None:
        """Give the attempts that a runner process left open their cause.

        It does without the thread's lock, which can outlast the runner for a moment, or be another worker's by now.
        """
        for work in self.recorded(thread_id):
            if number := begun.get((type(work), work.id)):
                self.tables.attempts.note_failure(replace(work, attempts=number), failure)

    def _unfinished(self, thread_id: str, standing: list[Decision]) -> list[Work]:
        work: list[Work] = [*self.tables.launches.of_thread(thread_id), *(d for d in standing if not d.for_application)]
        return [each for each in work if each.status == "recorded" and each.graph in self.resumer.graphs]

    def _launch(self, launch: Launch, thread: Thread | None, standing: list[Decision], held: HeldThread) -> None:
        head, watcher = thread.head if thread else None, self._watcher(launch)
        if thread and launch.attempts and head != launch.base:
            tried, failure = self._finish_run(launch, thread, standing, held, watcher)
        elif thread and thread.pauses:
            tried, failure = launch, Failure("moved_on", "The thread is paused, and new input would drop its question")
        elif failure := planning.exhausted(self.tables.attempts.of(launch)):
            tried = launch
        else:
            if head != launch.base:
                self.tables.launches.change(launch, base=head)
            [tried], run = self._attempt([launch], lambda _: held.start(launch, thread, watcher))
            failure = run.failure
            if launch.origin and not failure:
                # A plain resume would pass a breakpoint that the copy stands at.
                [copy] = self.reader.threads([launch.thread_id], for_a_run=True)
                tried, failure = self._finish_run(tried, copy, standing, held, watcher)
        self.outcomes.of_launch(tried, failure, ran=tried is not launch)

    def _decisions(
        self, due: list[Decision], thread: Thread | None, standing: list[Decision], held: HeldThread
    ) -> bool:
        """Conclude one decision, or run all that can run together. False if each must wait."""
        batch: dict[int, Decision] = {}
        for decision in due:
            match planning.may_run(decision, thread, standing, self.tables.attempts.of(decision)):
                case planning.Wait(why):
                    self.tables.decisions.postpone(decision, why)
                case planning.Go(pause) if thread and decision.verdict == "ask_again":
                    self._withdraw(decision, thread, pause, held)
                    return True
                case planning.Go(pause, along):
                    if not batch or pause.kind == "question":
                        batch |= {each.id: each for each in (decision, *along)}
                case Outcome() as outcome:
                    self.outcomes.of_decision(decision, outcome)
                    return True
                case None:
                    self._gone(decision, thread, standing, held)
                    return True
        if thread and batch:
            self._run(list(batch.values()), thread, standing, held)
        return bool(batch)

    def _withdraw(self, decision: Decision, thread: Thread, pause: Pause, held: HeldThread) -> None:
        self._attempt([decision], lambda _: held.withdraw(thread, pause))
        self.outcomes.of_decision(decision, Outcome("applied"))

    def _run(self, batch: list[Decision], thread: Thread, standing: list[Decision], held: HeldThread) -> None:
        pauses = {each.id: pause for each in batch if (pause := thread.pause(each.pause_id))}
        of_thread = self.tables.decisions.of_thread(thread.id) if any(p.doubted for p in pauses.values()) else standing
        order = planning.resumption(batch, thread, of_thread)
        attempts = self.tables.attempts
        earlier = {each.id: attempts.of(each) for each in batch}

        def resume(tried: list[Decision]) -> Run:
            by_question = {pauses[each.id].interrupt_id: each for each in tried}
            return held.resume(thread, replace(order, on_taken=lambda key: attempts.note_taken(by_question[key])))

        tried, run = self._attempt(batch, resume)
        self.outcomes.of_decisions(
            [replace(each, place=pauses[each.id].place) for each in tried],
            lambda each, after: judge(each, Grounds(thread=after, run=run, attempts=earlier[each.id])),
            ran=True,
        )

    def _gone(self, decision: Decision, thread: Thread | None, standing: list[Decision], held: HeldThread) -> None:
        grounds, tried = Grounds(thread=thread, attempts=self.tables.attempts.of(decision)), decision
        if thread and decision.attempts and decision.place:
            answer = planning.origin(decision, self.tables.decisions.of_thread(thread.id)).answer
            grounds = replace(grounds, trace=self.reader.trace_at(thread.id, decision.place), answer=answer)
        outcome = judge(decision, grounds) or Outcome("stale", MOVED_ON)
        if thread and outcome.status == "applied" and decision.verdict != "ask_again":
            tried, failure = self._finish_run(decision, thread, standing, held)
            outcome = replace(outcome, failure=failure)
        self.outcomes.of_decision(tried, outcome, ran=tried is not decision)

    def _finish_run(
        self, work: W, thread: Thread, standing: list[Decision], held: HeldThread, on_step: OnStep | None = None
    ) -> tuple[W, Failure | None]:
        """Go on with a run that was cut off, but never past a breakpoint. Gives the work as it then is."""
        if not planning.left_to_run(thread, standing):
            return work, None
        if failure := planning.exhausted(self.tables.attempts.of(work)):
            return work, failure
        questions = [pause for pause in thread.pauses if pause.interrupt_id]
        order = Resumption(parked=questions, frozen=planning.frozen(thread, standing), on_step=on_step)
        [tried], run = self._attempt([work], lambda _: held.resume(thread, order))
        return tried, run.failure

    def _attempt(self, group: Sequence[W], run: Callable[[list[W]], T]) -> tuple[list[W], T]:
        tried = self.tables.attempts.begin(group)
        self.on_begun({(type(work), work.id): work.attempts for work in tried})
        try:
            return tried, run(tried)
        except Unavailable as outage:
            with suppress(Unavailable):
                for work in tried:
                    self.tables.attempts.note_failure(work, Failure("cut_off", str(outage)))
            raise

    def _watcher(self, launch: Launch) -> OnStep | None:
        if (steps := launch.progress) is None:
            return None

        def note(namespace: str, node: str) -> None:
            steps.append({"namespace": namespace, "node": node})
            self.tables.launches.change(launch, progress=steps[-PROGRESS_LIMIT:])

        return note
