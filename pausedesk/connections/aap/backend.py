"""Agents' requests as a `Backend`. Each is a thread of two checkpoints: the call that waits, and how it ended."""

from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from pausedesk.errors import Finding
from pausedesk.formats.tool_shapes import AgentCall
from pausedesk.models import ids
from pausedesk.models.agent_requests import AgentRequest
from pausedesk.models.data import digest, now
from pausedesk.models.threads import GRAPH_KEY, TEAM_KEY, Pause, Thread
from pausedesk.store.checkpoints.changes import Changes, Cursor
from pausedesk.store.checkpoints.log import Saved
from pausedesk.store.checkpoints.pauses import status_of
from pausedesk.store.checkpoints.tasks import Task
from pausedesk.store.desk.requests import Requests
from pausedesk.threads.listed_log import ListedLog

# What every adapter adds to a call's context for itself.
_PLUMBING = ("call_id", "resume")
_DID_NOT_RUN = {
    "approved": "was approved, and did not run",
    "denied": "was rejected",
    "expired": "expired undecided",
    "cancelled": "was withdrawn",
}


@dataclass(frozen=True)
class RequestBackend:
    rows: Requests
    owner_key: str

    def read(self, thread_ids: Sequence[str], task_names: Collection[str] = ()) -> list[Thread]:
        return [*map(self._thread, self.rows.these(thread_ids))]

    def scan(self, after: str | None, limit: int) -> list[str]:
        return self.rows.scan(after, limit)

    def unfinished(self, thread_ids: Sequence[str]) -> list[str]:
        return [each.id for each in self.rows.these(thread_ids) if each.due_at or each.trouble]

    def count(self) -> int:
        return self.rows.count()

    def follow(self) -> "RequestFeed":
        return RequestFeed(self.rows)

    def checkpoints(self, thread_id: str) -> nullcontext[ListedLog]:
        rows, tasks = [], {}
        for request in self.rows.these([thread_id]):
            question = question_of(request)
            asked = [{"id": question.interrupt_id, "value": question.value}]
            task = Task(request.id, question.path[-1], written=True, finished=not request.due_at, questions=asked)
            rows, tasks = [_saved(question.checkpoint_id, None, request.submission)], {question.checkpoint_id: [task]}
            if request.closed_at:
                rows.append(_saved(_head(request), question.checkpoint_id, _state(request)))
                tasks[_head(request)] = []
        return nullcontext(ListedLog(rows, tasks))

    def check(self) -> list[Finding]:
        return []

    def _thread(self, request: AgentRequest) -> Thread:
        question, pauses = question_of(request), []
        if request.due_at and (request.status != "pending" or now() < request.deadline_at):
            pauses = [question]
        elif request.trouble:
            pauses = [_notice(request, question)]
        owner = request.submission.get("context", {}).get(self.owner_key)
        return Thread(
            id=request.id,
            status=status_of(pauses),
            pauses=pauses,
            first=question.checkpoint_id,
            head=_head(request),
            metadata={GRAPH_KEY: request.caller, TEAM_KEY: request.team, self.owner_key: owner},
            values=_state(request),
        )


class RequestFeed:
    """A request whose deadline has passed has changed, whether or not any process has noted that."""

    def __init__(self, rows: Requests) -> None:
        self._rows, self._seen = rows, -1

    def may_have_changed(self) -> bool:
        before, self._seen = self._seen, self._rows.version()
        return before != self._seen or bool(self._rows.overdue(now()))

    def start(self) -> Cursor:
        return {"version": self._rows.version()}

    def changed(self, cursor: Cursor) -> Changes | None:
        latest = self.start()
        if cursor["version"] > latest["version"]:
            return None
        return Changes([*{*self._rows.changed(cursor["version"]), *self._rows.overdue(now())}], latest)

    def overlooked(self, thread_ids: list[str], cursor: Cursor, *, unfinished: bool) -> list[str]:
        return []

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class OwnRequests:
    """They are `OwnThreads` in the desk database, which encrypts and scrubs itself."""

    rows: Requests
    are_all, are_copies, size = True, False, 0

    def has(self, thread: Thread) -> bool:
        return True

    def delete(self, thread_id: str, is_due: Callable[[], bool]) -> bool:
        with self.rows.database.write():
            if is_due():
                self.rows.erase(thread_id)
        return True

    def scrub(self) -> None:
        pass

    def encrypt(self) -> None:
        pass


def question_of(request: AgentRequest) -> Pause:
    sent = request.submission
    context = {key: value for key, value in sent.get("context", {}).items() if key not in _PLUMBING}
    about = {"server": sent.get("server"), "agent_reasoning": sent.get("agent_reasoning"), "context": context}
    call = {"type": AgentCall.TYPE, "name": sent["tool"], "args": sent["arguments"], "agent": request.caller}
    path = tuple(filter(None, (sent.get("server"), sent["tool"])))
    return Pause(
        id=digest(request.id),
        thread_id=request.id,
        kind="question",
        checkpoint_ns="",
        checkpoint_id=ids.id_at(request.created_at, request.id),
        path=path,
        since=request.created_at,
        expires_at=request.deadline_at,
        task_id=request.id,
        interrupt_id=ids.interrupt_id("", path[-1], request.id, 0),
        value=call | {key: value for key, value in about.items() if value},
        state=sent,
    )


def _notice(request: AgentRequest, question: Pause) -> Pause:
    """Nothing is left to run. A person takes note of it."""
    return replace(
        question,
        id=digest([request.id, request.outcome is None]),
        kind="error",
        error=f"{question.path[-1]}, by {request.caller}: {request.trouble}",
        value={"tool": request.submission["tool"], "arguments": request.submission["arguments"]},
        since=request.closed_at or request.created_at,
        expires_at=None,
        task_id="",
        interrupt_id=None,
        guarded=False,
        doubted=0,
    )


def _head(request: AgentRequest) -> str:
    ended = request.closed_at and max(request.closed_at, request.created_at + timedelta(microseconds=1))
    return ids.id_at(ended or request.created_at, request.id)


def _state(request: AgentRequest) -> dict[str, Any]:
    ending = {"status": request.status, "reason": request.note, "outcome": request.outcome}
    if request.closed_at:
        ran = (request.outcome or {}).get("status", "has no known outcome") if request.consumed_at else None
        ending["final_summary"] = f"The call of {request.submission['tool']} {ran or _DID_NOT_RUN[request.status]}"
    return request.submission | {key: value for key, value in ending.items() if value}


def _saved(checkpoint_id: str, parent: str | None, state: dict[str, Any]) -> Saved:
    metadata = {"source": "loop", "step": 0} if parent else {"source": "input", "step": -1}
    content = {"channel_values": state, "channel_versions": {}, "versions_seen": {}}
    return Saved(ns="", id=checkpoint_id, parent=parent, previous=parent, metadata=metadata, content=content)
