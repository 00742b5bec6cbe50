"""What happened between checkpoints: questions, errors, and what people did about them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from pausedesk.formats.tools import edits_in_words
from pausedesk.history.inspection import path_of
from pausedesk.models.data import UNKNOWN, now, plain
from pausedesk.models.decisions import AuditEntry, Decision, Edits, Launch
from pausedesk.models.money import show
from pausedesk.models.threads import Shows, Thread
from pausedesk.store.checkpoints.log import Saved
from pausedesk.store.checkpoints.tasks import NULL_TASK, RESUME, Task
from pausedesk.store.desk.attempts import Work
from pausedesk.store.desk.audit import AuditQuery
from pausedesk.threads.backend import CheckpointLog
from pausedesk.threads.tables import Tables

Kind = Literal["question", "answer", "breakpoint", "error", "retry", "vote", "comment", "decision", "unreadable"]
_RUN_FAILED = "The run failed"


@dataclass(frozen=True, kw_only=True)
class Event:
    kind: Kind
    title: str
    value: Any = None
    """The question, the answer, the error or the reason."""
    at: datetime | None = None
    """Only the desk's own records have a time."""
    traceback: str | None = None
    """Of an error in a run of the desk's own."""


@dataclass(frozen=True)
class EventReader:
    """Reads one thread's events, a page of its timeline at a time."""

    tables: Tables
    thread: Thread
    log: CheckpointLog
    decisions: Sequence[Decision]
    launches: Sequence[Launch]

    def after(
        self, rows: list[Saved], tasks: dict[str, list[Task]], following: Sequence[datetime | None]
    ) -> dict[str, list[Event]]:
        """The masked events after each row, by checkpoint id. `following` has the time of each row's successor."""
        people = self._people_events(rows[0].at, {row.id for row in rows})
        errors = [(path_of(row.ns), task.error) for row in rows for task in tasks[row.id] if task.error is not None]
        events, shown = {}, self.thread.shown
        for row, end in zip(rows, following, strict=True):
            runs = [run for run in self._failed_runs if run.at and row.at <= run.at and (end is None or run.at < end)]
            timed = sorted([*people.get(row.id, ()), *runs], key=lambda event: event.at or row.at)
            failed = []
            for task in tasks[row.id]:
                # Each graph above a failed node stores a copy of its error. Show only the deepest.
                own = (*path_of(row.ns), task.name or UNKNOWN)
                if task.error is not None and not any(at[: len(own)] == own and e == task.error for at, e in errors):
                    failed.append(task)
            timed = _with_node_errors(timed, failed, shown)
            retried = (task.name or UNKNOWN for task in failed if task.finished)
            found = [
                *self._stored_events(row, tasks[row.id], decided=row.id in people),
                *timed,
                *(Event(kind="retry", title=f"{name} ran again and finished") for name in retried),
            ]
            events[row.id] = [
                replace(event, value=shown(event.value), traceback=shown(event.traceback)) for event in found
            ]
        return events

    def _stored_events(self, row: Saved, tasks: list[Task], *, decided: bool) -> Iterator[Event]:
        if row.unreadable:
            yield Event(kind="unreadable", title="This checkpoint cannot be read", value=row.unreadable)
        live = [pause for pause in self.thread.pauses if pause.checkpoint_id == row.id]
        answers = {task: value for task, _, channel, value in row.writes if channel == RESUME and task != NULL_TASK}
        for task in tasks:
            name = task.name or UNKNOWN
            for question in task.questions:
                is_open = any(pause.interrupt_id == question["id"] for pause in live)
                # A node that calls a subgraph stores a copy of its question. Skip such copies, whose id does not derive
                # from this task.
                if is_open or task.name is None or task.asked_after(row.ns, name, question["id"]) is not None:
                    yield Event(kind="question", title=f"{name} asks", value=plain(question.get("value")))
                    if task.id in answers and not decided:
                        given = plain(answers[task.id])
                        title = "Answered outside the desk"
                        yield Event(kind="answer", title=title, value=given[0] if task.answers == 1 else given)
        yield from (Event(kind="breakpoint", title=f"Held before {p.path[-1]}") for p in live if p.kind == "breakpoint")

    def _people_events(self, since: datetime, checkpoint_ids: Collection[str]) -> dict[str, list[Event]]:
        query = AuditQuery(thread_id=self.thread.id, since=since, actions=("vote", "comment", "decision"))
        entries = [entry for entry in self.tables.trail.entries(query, None) if not entry.erased]
        places = {pause.id: pause.checkpoint_id for pause in self.thread.pauses}
        places |= {e.pause_id or "": e.detail["shown"]["checkpoint_id"] for e in entries if e.action == "vote"}
        decisions = {decision.id: decision for decision in self.decisions}
        found, show = defaultdict(list), self.thread.shown
        for entry in entries:
            if (place := places.get(entry.pause_id or "", "")) in checkpoint_ids:
                decision = decisions.get(entry.detail.get("decision", 0))
                if entry.action == "vote" and (shown := entry.detail["shown"])["error"]:
                    found[place].append(_node_error(shown["path"][-1], shown["error"], entry.at))
                if decision or entry.action != "decision":
                    found[place].append(_decision_event(show(decision)) if decision else _vote_or_comment(entry, show))
        return found

    @cached_property
    def _failed_runs(self) -> list[Event]:
        """Each of the desk's runs that failed, at the time that it ended. LangGraph keeps only a node's last error."""
        jobs: list[Work] = [*self.launches, *self.decisions]
        found = []
        for job in jobs:
            attempts, failed = self.tables.attempts.of(job), Event(kind="error", title=_RUN_FAILED)
            ends = [*(attempt.started_at for attempt in attempts[1:]), job.finished_at or now()]
            found += [
                replace(failed, value=attempt.error, traceback=attempt.traceback, at=end)
                for attempt, end in zip(attempts, ends, strict=False)
                if attempt.error
            ]
            # It can also end badly with no error in any attempt.
            if job.detail and job.attempts and not any(attempt.error for attempt in attempts):
                found.append(replace(failed, value=job.detail, at=job.finished_at))
        return found


def _node_error(name: str | None, error: str | None, at: datetime | None = None) -> Event:
    return Event(kind="error", title=f"{name or UNKNOWN} failed", value=error, at=at)


def _with_node_errors(timed: list[Event], failed: list[Task], shown: Shows) -> list[Event]:
    """The events in order of time, with each error of these tasks once.

    LangGraph keeps only a task's last error, with no time. Earlier ones are among `timed`, as each voter saw them.
    """
    stored = [_node_error(task.name, task.error) for task in failed]
    asked = {event.title: bool(task.questions) for event, task in zip(stored, failed, strict=True)}
    events: list[Event] = []
    seen: dict[str, list[str]] = defaultdict(list)
    for event in (*timed, *stored):
        if event.kind != "error" or event.title == _RUN_FAILED:
            events.append(event)
        elif event.title in asked:
            name, earlier = _exception_name(event.value), seen[event.title]
            runs = [at for at, e in enumerate(events) if e.title == _RUN_FAILED and _exception_name(e.value) == name]
            if runs:
                events[runs[-1]] = replace(events[runs[-1]], title=event.title)
            elif shown(event.value) not in earlier:
                # No run of the desk's own raised it. It follows the decision that answered or retried its node.
                decided = [at + 1 for at, e in enumerate(events) if e.kind == "decision"]
                events.insert(max(decided, default=0) if earlier or asked[event.title] else 0, replace(event, at=None))
            earlier.append(shown(event.value))
    return events


def _vote_or_comment(entry: AuditEntry, shown: Shows) -> Event:
    detail = entry.detail
    if entry.action == "comment":
        return Event(kind="comment", title=f"{entry.actor} comments", value=detail["text"], at=entry.at)
    title = f"{entry.actor} votes to {detail['verdict'].replace('_', ' ')}"
    edits = edits_in_words(shown(Edits(detail.get("edits", []))))
    said = detail["answer"] if detail["verdict"] == "answer" else detail["reason"] or edits
    return Event(kind="vote", title=title, value=said, at=entry.at)


def _decision_event(decision: Decision) -> Event:
    amount = f": {show(decision.amount, decision.currency)}" if decision.amount and decision.currency else ""
    fate = "" if decision.status == "applied" else f" ({decision.status})"
    title = f"{decision.verb.capitalize()} by {' and '.join(decision.decided_by)}{amount}{fate}"
    # The error of a run is an event of its own.
    why = None if decision.attempts else decision.detail
    return Event(kind="decision", title=title, value=why or edits_in_words(decision.edits), at=decision.decided_at)


def _exception_name(error: str) -> str:
    return error.partition(":")[0].partition("(")[0]
