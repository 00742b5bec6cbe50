"""Adds to a thread what only the desk's records of its own runs can tell."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import timedelta

from pausedesk.models import ids
from pausedesk.models.data import digest, now
from pausedesk.models.decisions import Decision, Launch
from pausedesk.models.threads import Pause, Thread
from pausedesk.store.checkpoints.pauses import status_of
from pausedesk.threads.tables import Tables


@dataclass(frozen=True)
class RunRecords:
    tables: Tables
    stuck_after: timedelta
    neglected_after: timedelta

    def misplaced(self, view: int) -> list[str]:
        return self.tables.decisions.misplaced(view, now() - self.neglected_after)

    def add_to(self, threads: list[Thread], *, for_a_run: bool = False) -> list[Thread]:
        by_thread = defaultdict(list)
        for decision in self.tables.decisions.bearing_on(threads):
            by_thread[decision.thread_id].append(decision)
        for thread in threads:
            own, open_ids = by_thread.get(thread.id, []), {pause.id for pause in thread.pauses}
            doubts = [decision for decision in own if decision.status == "failed" and decision.may_have_acted]
            if doubts or thread.pauses:
                latest = {decision.pause_id: decision for decision in own if decision.pause_id in open_ids}
                self._add_doubts(thread, latest, doubts)
                self._add_runs(thread, for_a_run)
                if any(decision.cause in thread.lacks for decision in own):
                    self._add_lacks(thread, latest)
                self._add_refusals(thread, latest)
        since = now() - self.neglected_after
        old = {each.id: each for each in threads if any(it.decided_at < since for it in by_thread.get(each.id, ()))}
        for decision in self.tables.decisions.neglected(list(old), since):
            why = "no application has taken it" if decision.for_application else "no worker has applied it"
            old[decision.thread_id].neglected[decision.pause_id] = f"It was {decision.summary}, but {why}"
        self._hide_erased({thread.id: thread for thread in threads if thread.is_finished})
        return threads

    def _hide_erased(self, finished: dict[str, Thread]) -> None:
        """An erased thread that goes on to pause is shown again, since every pause must be found."""
        for thread_id, erased in self.tables.erasures.of(list(finished)).items():
            if ids.made_at((thread := finished[thread_id]).first) <= erased.until:
                thread.is_erased, thread.owner, thread.values, thread.pauses = True, None, {}, []
                thread.fingerprints = frozenset()

    def _add_doubts(self, thread: Thread, latest: dict[str, Decision], doubts: list[Decision]) -> None:
        """A question whose node may have acted is shown as a failure, until a person asks again, retries or gives up.

        The rows show it as if nobody had answered, and answering it once more would act once more.
        """
        for position, pause in enumerate(thread.pauses):
            shown, decision = pause, latest.get(pause.id)
            # Before LangGraph 1.2, a node that asks the same thing twice gives both questions one id.
            asks = pause.kind in ("question", "breakpoint") and decision and decision.place in ({}, pause.place)
            if decision and asks and (why := self._doubt(decision, thread)):
                shown = _failure(pause, decision, why)
                decision = self.tables.decisions.latest(shown.id)
            while decision and decision.cause == "silent" and shown.kind != "question":
                shown = replace(shown, id=doubt_id(decision), kind="error", error=decision.detail)
                decision = self.tables.decisions.latest(shown.id)
            if decision and shown.doubted is not None:
                if decision.verdict == "ask_again" and decision.status == "applied":
                    continue
                if decision.cause:
                    shown = replace(shown, error=f"{shown.error} The last retry ended like this: {decision.detail}")
            thread.pauses[position] = shown
        for decision in doubts:
            unheeded = decision.cause == "unconfirmed" and decision.verdict == "reject"
            is_shown = any(pause.id == doubt_id(decision) for pause in thread.pauses)
            disobeyed = unheeded or decision.cause in ("question_skipped", "answered_elsewhere")
            if disobeyed and not is_shown and not self.tables.decisions.latest(doubt_id(decision)):
                thread.pauses.append(_notice(thread, decision))

    def _doubt(self, decision: Decision, thread: Thread) -> str | None:
        if decision.may_have_acted and decision.for_application:
            return f"It was {decision.summary}, and the application may have acted on that. {decision.detail}"
        if decision.may_have_acted:
            return f"It was {decision.summary}, and the node may have acted before the run failed. {decision.detail}"
        ran_well = decision.status == "applied" and decision.attempts and not decision.detail
        if not (ran_well and decision.finished_at and decision.finished_at < thread.read_at):
            return None
        # If its answer was taken back since, the question is meant to wait again.
        later = (each for each in self.tables.decisions.of_thread(thread.id) if each.id > decision.id and each.attempts)
        if any(each.verdict == "ask_again" for each in later):
            return None
        return (
            f"It was {decision.summary} and applied at {decision.finished_at:%Y-%m-%d %H:%M} UTC, yet it waits again. "
            "The checkpoint store may have been restored from a backup, so the node may already have acted."
        )

    def _add_lacks(self, thread: Thread, latest: dict[str, Decision]) -> None:
        """A run that was stopped for want of a setting would do the same again, with all that its node does before."""
        if any(pause.kind != "question" or pause.id in latest for pause in thread.pauses):
            stopped = [each for each in self.tables.decisions.of_thread(thread.id)[-1:] if each.cause in thread.lacks]
            for decision in stopped:
                thread.pauses = [replace(pause, obstacle=pause.obstacle or decision.detail) for pause in thread.pauses]

    def _add_refusals(self, thread: Thread, latest: dict[str, Decision]) -> None:
        """The rows show a pause that was refused as if it still waited."""
        ends = (self.tables.decisions.latest(p.id) if p.doubted else latest.get(p.id) for p in thread.pauses)
        closed = [decision for decision in ends if decision and decision.verdict == "refuse" and decision.stands]
        thread.refusals = {decision.pause_id: decision.decided_by for decision in closed}
        if still_open := [pause for pause in thread.pauses if pause.id not in thread.refusals]:
            thread.status = status_of(still_open)
        elif closed:
            thread.status = "given up" if thread.status == "failed" else "refused"

    def _add_runs(self, thread: Thread, for_a_run: bool) -> None:
        """Tell a run in progress from a stuck one, and add the errors that LangGraph leaves no row for."""
        if thread.resuming or any(
            pause.kind not in ("question", "unreadable") or pause.answered for pause in thread.pauses
        ):
            decisions = self.tables.decisions.of_thread(thread.id)
            work: list[Decision | Launch] = [*self.tables.launches.of_thread(thread.id), *decisions]
            # Asking again takes an answer out of its task's row, and so makes a leftover one look new.
            thread.resuming = thread.resuming and all(decision.verdict != "ask_again" for decision in decisions)
            thread.busy = any(each.status == "recorded" and each.attempts and not each.detail for each in work)
            # A run whose worker has died waits for another. Once it is neglected, it no longer counts as running.
            since = now() - self.neglected_after
            if thread.busy and not for_a_run and self.tables.decisions.neglected([thread.id], since):
                thread.busy = False
            runs = [(each.finished_at, each.detail) for each in work if each.attempts and each.finished_at]
            ended, error = max(runs, key=lambda run: run[0], default=(None, None))
            # A breakpoint halts every node of its step, so none of them is running.
            halted = {pause.checkpoint_ns for pause in thread.pauses if pause.kind == "breakpoint"}
            active = max([ids.made_at(thread.head), *(pause.since for pause in thread.pauses)])
            for position, pause in enumerate(thread.pauses):
                if not (ended and ended > pause.since):
                    if pause.kind == "stuck" and pause.checkpoint_ns not in halted and not thread.busy:
                        thread.running_until = active + self.stuck_after
                elif pause.kind == "stuck" and error:
                    thread.pauses[position] = replace(pause, kind="error", error=error)
                elif pause.kind == "question" and pause.answered:
                    # A node's next question shares the checkpoint of its first.
                    thread.pauses[position] = replace(pause, since=ended)
        if thread.busy and not for_a_run:
            thread.pauses = [pause for pause in thread.pauses if pause.kind == "question"]
        thread.status = "running" if thread.busy and not thread.pauses else status_of(thread.pauses)


def doubt_id(decision: Decision) -> str:
    """Of the failure that stands for a decision in doubt. A page that still shows the question cannot decide that."""
    return digest([decision.pause_id, decision.id])


def _failure(pause: Pause, decision: Decision, why: str) -> Pause:
    asked = pause.kind == "question"
    return replace(
        pause,
        id=doubt_id(decision),
        kind="error",
        error=why,
        answered=asked,
        guarded=not asked,
        doubted=decision.id,
    )


def _notice(thread: Thread, decision: Decision) -> Pause:
    return Pause(
        id=doubt_id(decision),
        thread_id=thread.id,
        kind="error",
        checkpoint_ns="",
        checkpoint_id=thread.head,
        path=tuple(decision.path),
        since=decision.finished_at or decision.decided_at,
        error=f"It was {decision.summary}. {decision.detail}",
        guarded=False,
        doubted=decision.id,
    )
