"""The conversations with the desk: reporting a thread, waiting for a decision, and saying what came of it."""

import math
import random
import time
from dataclasses import dataclass, fields, replace
from importlib.util import find_spec
from typing import Any
from uuid import uuid4
from weakref import WeakSet

from pausedesk_client._calls import DeskError, Flow, Sleep, call, log
from pausedesk_client._guard.proof import why_not_guarded
from pausedesk_client._records import Decision, Status, is_unread
from pausedesk_client._rows import base, batches
from pausedesk_client._savers import read

MAX_WAIT_SECONDS = 30
UNNAMED = ""
"""In the feed's filter, the graph of a thread that names none."""
_NOT_ABOUT_ONE_THREAD = ("unreachable", "unauthenticated", "not_allowed")
# How long a report waits for rows that a run of this process is still saving.
SAVING_SECONDS = 30


@dataclass
class Wait:
    """One call of `next_decision`."""

    thread_id: str | None
    graph: str | None
    timeout: float | None
    is_taking: bool = False
    """A take is under way. Breaking off now could leave the decision with nobody."""
    is_abandoned: bool = False


class Flows:
    def __init__(self, patience: float, checkpointer: Any, *, if_wanted: Any = None) -> None:
        """The checkpointer `if_wanted` is reported from only if the desk says that it cannot read the threads."""
        self.patience, self._if_wanted = patience, if_wanted
        self._has_langgraph = find_spec("langgraph") is not None
        self._unguarded = why_not_guarded() if self._has_langgraph else None
        self._checkpointers: WeakSet[Any] = WeakSet([] if checkpointer is None else [checkpointer])
        """Those that have been reported from. A thread is reported again around each of its decisions."""
        self._kept = checkpointer

    def report(self, checkpointer: Any, thread_id: str, replacing: bool = False, *, asked: bool = True) -> Flow[None]:
        """Only the application's own call is `asked`, and may say that the thread is deleted."""
        # Even if the report is refused: this client must then not take the decision of the thread that the desk has.
        self._checkpointers.add(checkpointer)
        yield from self._wait_for_rows(thread_id)
        if not (yield from self._report(checkpointer, thread_id, replacing, asked)):
            raise DeskError("not_found", f"The checkpointer has no thread {thread_id!r}")

    def breakpoint(self, thread_id: str) -> Flow[None]:
        yield from self._wait_for_rows(thread_id)
        yield from self._refresh(thread_id)
        yield from call("reports", self._patience, {"thread_id": thread_id, "breakpoint": True})

    def status(self, thread_id: str) -> Flow[Status]:
        found = yield from call("status", self._patience, thread_id=thread_id)
        return Status(**{field.name: found[field.name] for field in fields(Status)})

    def ready(self, wait: Wait, after: str | None, end: float, longest: float = MAX_WAIT_SECONDS) -> Flow[Any]:
        """A page of the decisions that can be taken, as soon as there is one."""
        query = {"thread_id": wait.thread_id, "graph": wait.graph, "after": after, "wait": longest}
        try:
            page = yield from call("decisions", self._patience, None, key="", until=end, status="ready", **query)
        except DeskError as error:
            if error.code == "unreachable" and time.monotonic() >= end:
                raise TimeoutError(f"No decision came within {wait.timeout} seconds. {error}") from error
            raise
        if "reports" not in page:
            raise DeskError("outdated", "Upgrade the desk before its clients")
        if page["reports"] and self._if_wanted is not None:
            self._checkpointers.add(self._if_wanted)
        return page

    def next_decision(self, wait: Wait) -> Flow[Decision]:
        if self._unguarded:
            raise DeskError("unguarded", f"No decision is taken. {self._unguarded}")
        end, after = time.monotonic() + (math.inf if wait.timeout is None else wait.timeout), None
        while True:
            # Past decisions that are not for this caller it waits only briefly, and then looks from the start again.
            page = yield from self.ready(wait, after, end, 1 if after else MAX_WAIT_SECONDS)
            after = None
            for item in page["items"]:
                try:
                    if decision := (yield from self._take(item, wait)):
                        return decision
                except Exception as error:
                    if wait.thread_id is not None or getattr(error, "code", None) in _NOT_ABOUT_ONE_THREAD:
                        raise
                    log.warning("Decision %d was left for another caller: %r", item["id"], error)
                    after = page["next"]
                if wait.is_abandoned:
                    raise TimeoutError("The wait was cancelled")
            if time.monotonic() >= end:
                raise TimeoutError(f"No decision came within {wait.timeout} seconds")

    def finish(self, decision: Decision, error: BaseException | None, *, not_started: bool = False) -> Flow[None]:
        """Waits for a run that the block has handed on. Never raises, since the run is over either way.

        A desk that hears nothing goes by the store, or asks a person. `not_started` has it offer the decision again.
        """
        text = None if error is None else f"{type(error).__name__}: {error}"[:2000]
        while decision.guard and decision.guard.may_go_on(has_failed=error is not None):
            yield Sleep(0.01)
        outcome: dict[str, Any] = {"receipt": decision.receipt, "error": text}
        if evidence := decision.guard and decision.guard.close():
            outcome["evidence"] = evidence
        if not_started or (error and decision.guard and not evidence and is_unread(decision)):
            outcome["not_started"] = True
        try:
            yield from self._wait_for_rows(decision.thread_id)
            yield from self._refresh(decision.thread_id)
        except Exception as failure:
            log.warning("The thread %r was not reported: %r", decision.thread_id, failure)
        try:
            yield from call(f"decisions/{decision.id}/outcome", self._patience, outcome)
        except DeskError as failure:
            log.warning("The outcome of decision %d was not sent: %s", decision.id, failure)

    def _take(self, item: dict[str, Any], wait: Wait) -> Flow[Decision | None]:
        """The desk checks the pause against the rows that it has, so those must be the present ones."""
        yield from self._refresh(item["thread_id"])
        wait.is_taking = True
        try:
            handed = yield from call(f"decisions/{item['id']}/take", self._patience, key=uuid4().hex)
        except DeskError as error:
            wait.is_taking = False
            if error.code in ("taken", "stale"):
                return None
            raise
        given = item | handed | {"guard": None}
        decision = Decision(**{field.name: given[field.name] for field in fields(Decision)})
        if not self._has_langgraph:
            return decision
        from pausedesk_client._resuming import Resuming

        return replace(decision, guard=Resuming(handed["order"]))

    def _patience(self) -> float:
        return self.patience

    def _wait_for_rows(self, thread_id: str) -> Flow[None]:
        """A stream tells of a question before the saver has it, and its reader may leave at that moment."""
        if self._has_langgraph and not self._unguarded:
            from pausedesk_client._guard.hooks import is_saving

            end = time.monotonic() + SAVING_SECONDS
            while is_saving(thread_id) and time.monotonic() < end:
                yield Sleep(0.01)

    def _refresh(self, thread_id: str) -> Flow[None]:
        """If this client reports, it raises unless the thread was reported. The application may have closed a saver."""
        failure: Exception | None = None
        for checkpointer in list(self._checkpointers):
            try:
                return (yield from self.report(checkpointer, thread_id, asked=False))
            except Exception as error:
                failure = error
        if failure:
            raise failure
        return None

    def _report(self, checkpointer: Any, thread_id: str, replacing: bool, asked: bool) -> Flow[bool]:
        """False if the checkpointer has no such thread, and that was not reported."""
        forget = False
        while True:
            try:
                # The position is asked for first. The desk refuses these rows if newer ones have arrived since.
                position = yield from call("reports", self._patience, {"thread_id": thread_id, "forget": forget})
                forget = False
                if not (saved := (yield from read(checkpointer, thread_id, position))):
                    if asked:
                        deletion = {"thread_id": thread_id, "after": position["position"], "deleted": True}
                        yield from call("reports", self._patience, deletion)
                    return asked
                for batch in list(batches(saved, position)):
                    report = {"thread_id": thread_id, "after": position["position"], "checkpoints": batch}
                    position = yield from call("reports", self._patience, report | {"base": base(saved, position)})
                return True
            except DeskError as error:
                if replacing and error.code == "thread_conflict":
                    forget, replacing = True, False
                elif error.code != "out_of_order":
                    raise
                yield Sleep(random.uniform(0.01, 0.1))
