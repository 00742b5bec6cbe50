"""Reads one thread from a server. That takes several requests, between which a run can begin or end."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from pausedesk.connections.server import runs as server_runs
from pausedesk.connections.server import unguarded
from pausedesk.connections.server.client import Broken, Forbidden, Json, Rejected, Server
from pausedesk.connections.server.pauses import ServerWalk, is_edited, place_of, values_of
from pausedesk.connections.server.runs import ServerRun
from pausedesk.guard.orders import EVIDENCE, LOST
from pausedesk.models import ids
from pausedesk.models.data import UNKNOWN, now
from pausedesk.models.threads import Pause, Thread
from pausedesk.store.checkpoints.pauses import give_up, status_of

TRIES = 3
_NO_RUN = (
    "The server lists no run of this thread, so the desk cannot know which assistant and context to resume it with. "
    "Resume it from its application."
)
_NODE_GONE = (
    "The server's graph no longer has the node at which this thread waits, and a resume would end the thread without "
    "it. Deploy the graph as it was, and change a node only once none waits there."
)
_STOPPED = (
    "The desk stopped the thread here, because the node before went on without asking its question again. "
    "A retry runs this node, whatever was decided."
)
_ENDINGS = {"error": "The run failed on the server", "timeout": "The run passed the server's time limit"}


@dataclass(frozen=True)
class ServerReading:
    thread: Thread | None
    """None if there is no such thread, or nothing has run on it."""
    runs: list[ServerRun]
    """Oldest first."""
    is_busy: bool = False
    error: str | None = None
    """What the server says of the last run, if it failed."""
    is_guarded: bool = False
    """Whether the thread's graph has `pausedesk_client.guard()`."""

    @property
    def pauses(self) -> list[Pause]:
        return self.thread.pauses if self.thread else []

    @property
    def settings(self) -> Json:
        """Those of the last run, but for one that only had its nodes ask again, with a breakpoint of the desk's."""
        return next(run for run in reversed(self.runs) if not run.signature.get("asks")).settings()


def read_thread(server: Server, thread_id: str) -> ServerReading:
    """A thread on which the server fails, though it answers otherwise, is unreadable. So it holds up no other."""
    row = None
    try:
        row = server.thread(thread_id)
        for tries_left in reversed(range(TRIES)):
            # The Agent Server finds a thread by any spelling of its UUID.
            if row is None or row["thread_id"] != thread_id:
                break
            reading = _read(server, row)
            if reading.is_busy or reading.thread is None or not reading.thread.pauses:
                return reading
            # A state from the middle of a run, beside that run's end, would look like a breakpoint.
            before, row = row, server.thread(thread_id)
            if row and stamp_of(row) == stamp_of(before):
                return reading
            if row and not tries_left:
                return _as_busy(reading)
    except (Broken, Rejected) as error:
        server.search("updated_at", 1)
        if isinstance(error, Broken) or server.thread(thread_id):
            give_up(thread := _bare(thread_id, row or {}, []), str(error))
            return ServerReading(thread, [])
    return ServerReading(None, [])


def stamp_of(row: Json) -> str:
    """Changes whenever a run of the thread begins or ends."""
    return f"{row['updated_at']} {row['status']}"


def _bare(thread_id: str, row: Json, runs: list[ServerRun]) -> Thread:
    """The thread without its state."""
    first, own = _id_at(datetime.fromisoformat(row["created_at"]) if row else now()), row.get("metadata") or {}
    return Thread(
        id=thread_id,
        head=first,
        first=first,
        # The application's keys must not replace the server's word on which graph this is.
        metadata=own | server_runs.keys_of(runs) | {key: own.get(key) for key in ("graph_id", "assistant_id")},
        runs_as_a_whole=True,
        lacks_start=True,
    )


def _read(server: Server, row: Json) -> ServerReading:
    runs = server_runs.oldest_first(server.runs(row["thread_id"]))
    last, thread = runs[-1] if runs else None, _bare(row["thread_id"], row, runs)
    is_busy = row["status"] == "busy" or any(run.is_active for run in runs)
    reading = ServerReading(thread, runs, error=_error(server, row, last))
    try:
        state = _state(server, row, reading)
        if not (place := place_of(state)):
            return ServerReading(None, runs, is_busy, reading.error)
        thread.head, thread.values = place[1], values_of(state)
        thread.metadata = (state.get("metadata") or {}) | thread.metadata
        thread.lacks_start = not any(run.has_input for run in runs)
        reading = replace(reading, is_guarded=thread.metadata.pop(EVIDENCE, None) is not None)
        walk = ServerWalk(server, thread.id, bool(last and last.went_well), reading.error, reading.is_guarded)
        whole = _completed(state, row, last)
        is_lost = len(whole["tasks"]) > len(state["tasks"]) and not _may_defer(server, runs[-1])
        thread.pauses = [_judged(server, reading, pause, is_lost) for pause in walk.pauses(whole)]
        thread.status = status_of(thread.pauses)
    except (Broken, Rejected) as error:
        give_up(thread, f"the server gives no state for it. {error}")
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        give_up(thread, f"the server's state of it has an unknown form ({type(error).__name__})")
    return _as_busy(reading) if is_busy else reading


def _judged(server: Server, reading: ServerReading, pause: Pause, has_lost_a_node: bool) -> Pause:
    if not reading.runs:
        return replace(pause, obstacle=_NO_RUN)
    if has_lost_a_node:
        return replace(pause, obstacle=_NODE_GONE)
    if pause.kind == "breakpoint" and len(pause.levels) == 1 and reading.runs[-1].signature.get("asks"):
        return replace(pause, kind="error", error=_STOPPED)
    if reading.is_guarded or pause.obstacle:
        return pause
    return replace(pause, obstacle=unguarded.obstacle(pause, server.langgraph_version))


def _may_defer(server: Server, run: ServerRun) -> bool:
    """Whether the graph may have a deferred node, whose task a state can lack although the node is there."""
    with suppress(Broken, Rejected, Forbidden):
        nodes = server.drawing(run.listed["assistant_id"], xray=False)["nodes"]
        return any((node.get("metadata") or {}).get("defer") for node in nodes)
    return True


def _as_busy(reading: ServerReading) -> ServerReading:
    """While a run goes on, its state still shows the questions that it began with, and tasks that are only running."""
    assert reading.thread is not None
    thread, active = reading.thread, [run for run in reading.runs if run.is_active] or reading.runs[-1:]
    thread.pauses = [pause for pause in thread.pauses if pause.kind == "question"]
    thread.status = "waiting" if thread.pauses else "running"
    thread.resuming = not (active and all(run.signature for run in active))
    return replace(reading, is_busy=True)


def _state(server: Server, row: Json, reading: ServerReading) -> Json:
    try:
        return server.state(str(row["thread_id"]))
    except Broken as error:
        if "ThreadState" not in str(error):
            raise
    # Aegra fails on a state that is not an object, such as an entrypoint's. Its last run tells what it asked.
    task = _unknown_task(reading.runs[-1].questions if reading.runs else [], reading.error)
    head = _id_at(reading.runs[-1].ended if reading.runs else datetime.fromisoformat(row["updated_at"]))
    return {
        "tasks": [] if row["status"] == "idle" else [task],
        "next": [UNKNOWN],
        "checkpoint": {"checkpoint_id": head},
    }


def _completed(state: Json, row: Json, last: ServerRun | None) -> Json:
    """The state, with the pauses that only the thread or its last run tells of.

    A state has no task for an error handler, and that of `langgraph dev` has none for a deferred join.
    """
    if last and (lost := ((state.get("metadata") or {}).get(EVIDENCE) or {}).get(LOST)):
        return state | {"tasks": [_unknown_task(lost, None)], "next": [UNKNOWN]}
    if not (last and last.went_well and row["status"] == "interrupted") or is_edited(state):
        return state
    tasks = state["tasks"]
    shown = {question["id"] for task in tasks for question in task["interrupts"]}
    # After a run with no input, the thread's row also has the old questions of tasks that had finished.
    known = {task["id"] for task in tasks}
    by_task = (asked for task_id, asked in (row.get("interrupts") or {}).items() if task_id not in known)
    told = [*last.questions, *(question for asked in by_task for question in asked)]
    missing = [question for question in told if question["id"] not in shown]
    if tasks and not missing:
        return state
    if len(failed := [task for task in tasks if task["error"] and task.get("result") is None]) == 1:
        return state | {"tasks": [task | {"interrupts": missing} if task is failed[0] else task for task in tasks]}
    return state | {"tasks": [*tasks, _unknown_task(missing, None)], "next": [*state["next"], UNKNOWN]}


def _unknown_task(questions: list[Json], error: str | None) -> Json:
    return {"id": UNKNOWN, "name": UNKNOWN, "interrupts": questions, "error": error}


def _error(server: Server, row: Json, last: ServerRun | None) -> str | None:
    if last is None or last.status not in _ENDINGS:
        return None
    said = row.get("error")
    said = f"{said.get('error')}: {said.get('message')}" if isinstance(said, dict) else last.listed.get("error_message")
    return server.without_secrets(said or _ENDINGS[last.status])


def _id_at(moment: datetime) -> str:
    """Stands for the id of a checkpoint made at that moment, where only its time is needed."""
    return f"{ids.first_id_at(moment)}-6000"
