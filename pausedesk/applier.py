"""Carries out recorded launches and decisions, each once, under the thread's lock.

Every step can be cut off at any point. An attempt is marked before the graph runs, so the next try knows whether a
pause that has gone was taken by this decision or by someone else.
"""

from dataclasses import dataclass, field
from typing import Any

from pausedesk.graphs.runner import CONTINUED_FROM, OnStep, Runner, answer, carried_over
from pausedesk.indexer import Indexer
from pausedesk.masking import Mask
from pausedesk.models.data import cut, plain
from pausedesk.models.decisions import Decision, DecisionStatus, Launch
from pausedesk.models.threads import GRAPH_KEY, OWNER_KEY, TEAM_KEY, Pause, Thread
from pausedesk.store.audit import AuditTrail
from pausedesk.store.database import Database
from pausedesk.store.savers import DeskSaver
from pausedesk.survey import Survey

ACTOR = "applier"
ERROR_LIMIT = 2000
PROGRESS_LIMIT = 200


@dataclass(frozen=True, kw_only=True)
class Applier:
    database: Database
    survey: Survey
    indexer: Indexer
    audit: AuditTrail
    mask: Mask
    runner: Runner = field(default_factory=Runner)

    def due(self, limit: int | None = None) -> list[str]:
        """The threads with recorded work that this process has the graph for."""
        return self.survey.launches.due(list(self.survey.registry.graphs), limit)

    def recheck_held(self) -> None:
        """A decision that waits for a breakpoint goes stale if another program passes that breakpoint."""
        for thread_id in self.survey.launches.due(list(self.survey.registry.graphs), held=True):
            self.settle(thread_id, wait=False)

    def settle(self, thread_id: str, *, wait: bool = True) -> bool:
        """Do the thread's recorded work. Without `wait`, returns False if another is at it.

        Raises `Unavailable` if a database fails or the desk is shutting down; the work then stays recorded.
        """
        loaded = self.survey.registry.graphs
        with self.survey.locks.hold(thread_id, wait=wait) as saver:
            if saver is None:
                return False
            for launch in self.survey.launches.of_thread(thread_id):
                if launch.status == "recorded" and launch.graph in loaded:
                    self._launch(launch, saver)
            seen: set[int] = set()
            while True:
                standing = self.survey.decisions.standing(thread_id)
                due = [d for d in standing if d.status == "recorded" and d.graph in loaded and d.id not in seen]
                if not due:
                    return True
                seen.add(due[0].id)
                self._apply(due[0], standing, saver)

    def _launch(self, launch: Launch, saver: DeskSaver) -> None:
        launches, thread = self.survey.launches, self._read(launch.thread_id)
        head = thread.head if thread else None
        error: str | None
        if thread and launch.attempts and head != launch.base:
            error = self._finish_run(thread, self.survey.decisions.standing(thread.id), saver, self._watcher(launch))
        elif thread and thread.pauses:
            error = "The thread is paused, and new input would drop its question"
        else:
            launches.change(launch, attempts=launch.attempts + 1, base=head)
            ours = {GRAPH_KEY: launch.graph, OWNER_KEY: launch.owner} | ({TEAM_KEY: launch.team} if launch.team else {})
            # A later turn keeps the thread's owner and team.
            keys = ours | carried_over(thread.metadata if thread else {})
            attached, saver.held = self.survey.registry.graphs[launch.graph], frozenset()
            error = self.runner.run(attached, saver, launch.thread_id, launch.input, keys, self._watcher(launch))
        with self.database.write():
            after = self.survey.read([launch.thread_id])
            launches.finish(launch, error := self._shown(error, after, launch.input))
            if error:
                where = {"thread_id": launch.thread_id, "owner": launch.owner, "team": launch.team}
                self.audit.append(ACTOR, "launch failed", {"error": error}, **where)
            self.indexer.replace([launch.thread_id], after)

    def _apply(self, decision: Decision, standing: list[Decision], saver: DeskSaver) -> None:
        thread = self._read(decision.thread_id)
        pause = thread.pause(decision.pause_id) if thread else None
        if thread is None or pause is None:
            if thread and decision.attempts:
                self._conclude([decision], "applied", self._finish_run(thread, standing, saver))
            else:
                self._conclude([decision], "stale", "The thread moved on before the decision could be applied")
        elif pause.obstacle:
            self._conclude([decision], "failed", pause.obstacle)
        elif decision.verdict == "refuse":
            self._conclude([decision], "applied", None)
        elif group := self._group(decision, pause, thread, standing):
            with self.database.write():
                for member in group:
                    self.survey.decisions.mark_attempt(member)
            error = None
            if decision.verdict == "ask_again":
                saver.withdraw_answer(pause)
            else:
                payload = answer(pause.interrupt_id, decision.answer) if pause.interrupt_id else None
                saver.held = _held(thread, standing) - {level.checkpoint_ns for level in pause.levels}
                extra = {CONTINUED_FROM: pause.checkpoint_id} if decision.verdict == "continue" else {}
                error = self._resume(thread, saver, payload, extra)
            self._conclude(group, None, error)

    def _group(self, decision: Decision, pause: Pause, thread: Thread, standing: list[Decision]) -> list[Decision]:
        """The decisions that this run applies. None yet, if it would run a node that nobody has let through.

        LangGraph runs all of a step's nodes together, in this subgraph and in each one above it.
        """
        by_pause = {other.pause_id: other for other in standing}
        on_the_way = {level.checkpoint_ns for level in pause.levels}
        group = [decision]
        for other in thread.pauses if decision.verdict != "ask_again" else ():
            if other is pause or other.kind == "question" or other.checkpoint_ns not in on_the_way:
                continue
            theirs, node = by_pause.get(other.id), other.path[-1]
            if theirs and theirs.verdict == "refuse":
                self._conclude(
                    [decision], "failed", f"It can only run together with {node}, which was {theirs.summary}"
                )
                return []
            if theirs and theirs.verdict == "continue":
                group.append(theirs)
            elif other.guarded:
                self.survey.decisions.hold(
                    decision, f"It runs together with {node}, whose breakpoint is still undecided"
                )
                return []
        return group

    def _finish_run(
        self, thread: Thread, standing: list[Decision], saver: DeskSaver, on_step: OnStep | None = None
    ) -> str | None:
        """Go on with a run that was cut off, but never past a breakpoint."""
        saver.held = _held(thread, standing)
        left = [
            pause
            for pause in thread.pauses
            if pause.kind in ("stuck", "error") and saver.held.isdisjoint(level.checkpoint_ns for level in pause.levels)
        ]
        if not left or any(pause.obstacle for pause in left):
            return None
        return self._resume(thread, saver, None, {}, on_step)

    def _resume(
        self, thread: Thread, saver: DeskSaver, payload: Any, extra: dict[str, str], on_step: OnStep | None = None
    ) -> str | None:
        attached = self.survey.registry.graphs[thread.graph or ""]
        return self.runner.run(attached, saver, thread.id, payload, carried_over(thread.metadata) | extra, on_step)

    def _conclude(self, group: list[Decision], status: DecisionStatus | None, detail: str | None) -> None:
        """Record the outcome. With no status, a decision is applied if its pause has gone."""
        thread_id = group[0].thread_id
        with self.database.write():
            after = self.survey.read([thread_id])
            detail = self._shown(detail, after)
            for decision in group:
                still_open = any(thread.pause(decision.pause_id) for thread in after)
                outcome = status or ("failed" if still_open else "applied")
                why = detail or ("The graph did not take the answer" if outcome == "failed" else None)
                self.survey.decisions.finish(decision, outcome, why)
                self.audit.append(
                    ACTOR,
                    outcome,
                    {"decision": decision.id, "detail": why, "thread": after[0].status if after else None},
                    thread_id=thread_id,
                    pause_id=decision.pause_id,
                    owner=decision.owner,
                    team=decision.team,
                )
            self.indexer.replace([thread_id], after)

    def _read(self, thread_id: str) -> Thread | None:
        return next(iter(self.survey.read([thread_id])), None)

    def _shown(self, error: str | None, threads: list[Thread], given: Any = None) -> str | None:
        if error is None:
            return None
        states = [plain(level.values) for thread in threads for pause in thread.pauses for level in pause.levels]
        return cut(self.mask(error, beside=[given, *states]), ERROR_LIMIT)

    def _watcher(self, launch: Launch) -> OnStep | None:
        if (steps := launch.progress) is None:
            return None

        def note(namespace: str, node: str) -> None:
            steps.append({"namespace": namespace, "node": node})
            self.survey.launches.change(launch, progress=steps[-PROGRESS_LIMIT:])

        return note


def _held(thread: Thread, standing: list[Decision]) -> frozenset[str]:
    """The namespaces that stand at a breakpoint, or may do, or that a person has refused to continue."""
    refused = {decision.pause_id for decision in standing if decision.verdict == "refuse"}
    return frozenset(
        pause.checkpoint_ns
        for pause in thread.pauses
        if pause.kind != "question" and (pause.guarded is not False or pause.id in refused)
    )
