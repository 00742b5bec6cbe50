"""Sends a held thread's work to the server once, waits for the run, and says what the thread shows of it."""

import threading
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from pausedesk.connections.server import evidence, unguarded
from pausedesk.connections.server.assistants import Assistants
from pausedesk.connections.server.client import Json, Rejected, Server
from pausedesk.connections.server.log import read_log
from pausedesk.connections.server.reading import ServerReading, read_thread
from pausedesk.connections.server.runs import ServerRun, carrying, oldest_first, signed
from pausedesk.connections.server.sendings import Sendings, mark_of
from pausedesk.errors import BadInput, Refused, ShuttingDown, Unavailable
from pausedesk.guard.orders import CHANGED, Order
from pausedesk.guard.questions import is_same
from pausedesk.models import ids
from pausedesk.models.data import UNKNOWN, digest, now
from pausedesk.models.decisions import Decision, Launch
from pausedesk.models.runs import Failure, OnStep, Resumption, Run
from pausedesk.models.threads import OWNER_KEY, TEAM_KEY, Pause, Thread
from pausedesk.store.advisory import Confirm
from pausedesk.store.checkpoints.tasks import START

FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.05, 1.0


class _NotSent(Exception):
    """The input or the answers were not sent. `run` says why."""

    def __init__(self, run: Run) -> None:
        self.run = run


@dataclass
class HeldOnServer:
    server: Server
    assistants: Assistants
    sendings: Sendings
    drained: threading.Event
    confirm_lock: Confirm
    reading: ServerReading
    """The thread as it was when it was taken hold of, or after this holder's last run."""
    since: datetime = field(default_factory=now)

    def start(self, launch: Launch, earlier: Thread | None, on_step: OnStep | None = None) -> Run:
        thread_id, marks = launch.thread_id, [mark_of(launch)]
        try:
            if not (sent := carrying(self.reading.runs, marks)):
                settings: Json = {"assistant_id": self.assistants.id_of(launch.graph)}
                # A later turn keeps the thread's context and keys.
                if self.reading.runs and (same := self.reading.settings).items() >= settings.items():
                    settings = same
                keys = {OWNER_KEY: launch.owner} | ({TEAM_KEY: launch.team} if launch.team else {})
                self.server.create_thread(thread_id, keys)
                sent = self._run(thread_id, settings | {"input": launch.input}, marks)
        except _NotSent as stop:
            return stop.run
        except (Rejected, BadInput) as refusal:
            return Run(failure=Failure("set_up", str(refusal)))
        if on_step:
            with suppress(Unavailable, Rejected):
                self._tell_steps(thread_id, earlier.head if earlier else "", on_step)
        return Run(began=True, failure=evidence.failure_of(self.reading, sent))

    def resume(self, thread: Thread, order: Resumption) -> Run:
        try:
            if not (order.answers or order.continued):
                # The desk's death cuts off no run of a server. Running on would retry a failure that is undecided.
                return Run(began=True, failure=self._ending(thread) if self.reading.runs else None)
            decided = {p.id for p in thread.pauses if p.interrupt_id in order.answers or p in order.continued}
            recorded = (work for work in self.sendings.recorded(thread.id) if isinstance(work, Decision))
            run = self._carry(thread, order, {each.pause_id: each for each in recorded if each.pause_id in decided})
        except _NotSent as stop:
            return stop.run
        except Rejected as refusal:
            return Run(failure=Failure("set_up", str(refusal)))
        for key in run.taken:
            order.on_taken(key)
        return run

    def withdraw(self, thread: Thread, pause: Pause) -> None:
        raise Refused("A server cannot take an answer back")

    def _carry(self, thread: Thread, order: Resumption, decisions: dict[str, Decision]) -> Run:
        """`decisions` are by the id of their pause."""
        marks = {key: mark_of(each) for key, each in decisions.items()}
        asked = [pause for pause in thread.pauses if pause.interrupt_id in order.answers]
        settings, later = self.reading.settings, set()
        if sent := carrying(self.reading.runs, marks.values()):
            later = {key for key, mark in marks.items() if mark not in sent.signature["work"]}
        elif self.reading.is_guarded:
            # The answers are in the order alone, so a copy of the server that lacks the guard gets none.
            for_guard = order.for_guard(thread, digest([thread.head, sorted(marks.values()), list(order.answers)]))
            sent = self._run(thread.id, settings, marks.values(), order=for_guard)
        else:
            if asked:
                self._ask_again(thread, order, asked, decisions)
                settings |= {"command": {"resume": dict(order.answers)}}
                marks = {pause.id: marks[pause.id] for pause in asked if pause.id in marks}
            sent = self._run(thread.id, settings, marks.values())
        run = evidence.of_run(self.server, self.reading, sent, [p.place for p in asked if p.id not in later])
        if evidence.was_repeated(self.reading, sent):
            run.failure = self._ending(thread)
        run.left_out = later
        return run

    def _ask_again(self, thread: Thread, order: Resumption, asked: list[Pause], decisions: dict[str, Decision]) -> None:
        """Have the nodes run with no answer, and raise `_NotSent` unless each asks what the person saw.

        That also makes Aegra call the thread interrupted, without which it takes no answer.
        """
        own = [decisions[pause.id] for pause in asked if pause.id in decisions]
        earlier = self.sendings.tables.decisions.of_thread(thread.id)
        if why := next(filter(None, (unguarded.old_approval(each, earlier) for each in own)), None):
            raise _NotSent(Run(failure=Failure("read_only", why)))
        # If a node does not ask, the thread stops after it. The run also passes the breakpoints and retries the
        # failures that were decided, so it carries those.
        request = self.reading.settings | {"interrupt_after": sorted({p.path[0] for p in asked} - {UNKNOWN}) or None}
        gates = [mark_of(each) for each in decisions.values() if each not in own]
        sent = self._run(thread.id, request, gates, asks=[mark_of(each) for each in own])
        run = evidence.of_run(self.server, self.reading, sent, [pause.place for pause in asked])
        again = {pause.interrupt_id: pause.value for pause in self.reading.pauses}
        for pause in asked:
            key = pause.interrupt_id or ""
            if key in again and thread.same_question and not is_same(pause.value, again[key], pause.since.timestamp()):
                run.failures[key] = Failure("question_changed", CHANGED)
        # The run with the answers would also pass whatever has come up beside the questions.
        gates_left = [p for p in self.reading.pauses if p.kind != "question" and (p.guarded is not False or p.answers)]
        if run.failures or gates_left:
            run.left_out = {pause.id for pause in asked if pause.interrupt_id not in run.failures}
        if run.failures or gates_left or run.failure:
            raise _NotSent(run)
        for each in own:
            self.sendings.tables.attempts.renew(each)
        self.since = now()

    def _ending(self, thread: Thread) -> Failure | None:
        """How the last run ended. One that strict mode kept the server from finishing is finished first."""
        last, stops = self.reading.runs[-1], [pause for pause in self.reading.pauses if pause.kind != "question"]
        if evidence.was_repeated(self.reading, last):
            if not stops:
                return None
            settings = self.reading.settings
            if all(pause.guarded is False for pause in stops) or not self.assistants.may_stop(settings):
                self.since = now()
                last = self._run(thread.id, settings, ())
        return evidence.failure_of(self.reading, last)

    def _run(
        self,
        thread_id: str,
        request: Json,
        marks: Collection[str],
        *,
        asks: Collection[str] = (),
        order: Order | None = None,
    ) -> ServerRun:
        """Send the request, unless another run has come first, and wait for its run to end."""
        runs = oldest_first(self.server.runs(thread_id))
        if [run.id for run in runs] != [run.id for run in self.reading.runs]:
            raise _NotSent(Run(failure=evidence.MOVED))
        # Others wait `lost_after` for a request of this attempt, and half of that is left for it to travel in.
        if now() - self.since > self.sendings.lost_after / 2:
            raise Unavailable(f"The server at {self.server.url} is too slow. The work stays recorded")
        self.confirm_lock()
        try:
            sent = ServerRun(self.server.create_run(thread_id, signed(request, marks, runs, asks, order)))
        except Unavailable:
            # It may be only the reply that was lost.
            new = oldest_first(self.server.runs(thread_id))[len(runs) :]
            if not (found := carrying(new, marks) or carrying(new, asks, "asks")):
                raise
            sent = found
        seconds = FIRST_POLL_SECONDS
        while True:
            if self.drained.wait(seconds):
                raise ShuttingDown("The desk is shutting down. The run goes on on the server")
            seconds = min(seconds * 1.3, LONGEST_POLL_SECONDS)
            try:
                sent = ServerRun(self.server.run(sent.listed))
            except Rejected as error:
                raise Unavailable(f"The run has gone from the server. {error}") from None
            if not sent.is_active:
                self.reading = read_thread(self.server, thread_id)
                return sent

    def _tell_steps(self, thread_id: str, since: str, on_step: OnStep) -> None:
        log = read_log(self.server, thread_id)
        rows = log.saved(log.keys(after=since))
        for row, tasks in zip(rows, log.tasks(rows, ()).values(), strict=True):
            for task in tasks:
                if task.finished and task.name and task.name != START:
                    on_step(ids.without_ids(row.ns), task.name)
