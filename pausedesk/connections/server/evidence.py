"""Says what one of the desk's runs did with the questions that it was sent for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pausedesk.connections.server.client import Rejected, Server
from pausedesk.connections.server.reading import ServerReading
from pausedesk.connections.server.runs import ServerRun
from pausedesk.guard.orders import CHANGED, EVIDENCE
from pausedesk.models.runs import Failure, Run

MOVED = Failure("moved_on", "Another program ran the thread just before the desk could")
CROSSED = Failure(
    "answered_elsewhere",
    "Another program ran the thread at the same moment, and the server does not tell whose answer the node took",
)
SKIPPED = Failure(
    "question_skipped",
    "The node went on without asking, so it ignored the decision. What decides whether it asks was different this "
    "time: its code, its data or the caller. The graph lacks pausedesk_client.guard(), so the rest of a subgraph may "
    "have run",
)
_NEW_ID = Failure(
    "answer_not_taken",
    "The node asks again under a new id, from a place that the server does not show. "
    "If that is a subgraph compiled with checkpointer=False, no answer can reach it",
)
_CANCELLED = Failure("error", "The run was cancelled on the server")
# How each server words LangGraph's refusal of an answer to a question that no longer waits.
_STALE_ANSWER = ("UnknownInterruptError", "Unknown or already-consumed interrupt")


def of_run(server: Server, reading: ServerReading, sent: ServerRun, places: Sequence[dict[str, Any]]) -> Run:
    """`reading` is from after the run, and `places` are the `Pause.place`s of the questions."""
    failure, asked = failure_of(reading, sent), {place["interrupt_id"]: place for place in places}
    if guarded := _by_the_guard(server, reading, sent):
        run = replace(guarded, failure=guarded.failure or failure)
        for key in asked.keys() - run.started - run.failures.keys():
            run.failures |= {key: _NEW_ID} if _asked_again(reading, asked[key]) == _NEW_ID else {}
    elif not sent.has_answers:
        found = {key: _asked_again(reading, place) for key, place in asked.items()}
        # Where another program has run the thread too, what it shows now need not be this run's doing.
        is_ours = sent.id == reading.runs[-1].id and not sent.crossed(reading.runs)
        failures = {key: each if is_ours else MOVED for key, each in found.items() if each}
        return Run(began=True, failure=failure, started=set(asked), failures=failures)
    elif _was_refused(reading, sent) and not was_repeated(reading, sent):
        return Run(failure=MOVED)
    else:
        # Each question had just been asked again, and nothing but this run has come since.
        errors = {key: error for key, place in asked.items() if (error := _error_at(reading, place))}
        run = Run(began=True, failure=failure, started=set(asked), taken=set(asked), failures=errors)
    if run.taken and sent.crossed(reading.runs):
        run.failures, run.taken = dict.fromkeys(run.taken, CROSSED), set()
    return run


def was_repeated(reading: ServerReading, sent: ServerRun) -> bool:
    """Whether the server tried the run again after a fault, and was refused the answer that its first try had used."""
    is_edited = reading.thread is None or reading.thread.metadata.get("source") == "update"
    return bool(sent.signature) and _was_refused(reading, sent) and not (is_edited or sent.crossed(reading.runs))


def failure_of(reading: ServerReading, run: ServerRun) -> Failure | None:
    if run.went_well:
        return None
    errors = [pause.error for pause in reading.pauses if pause.error]
    # When one node fails, LangGraph cancels those beside it.
    error = min(errors, key=lambda text: text.startswith("CancelledError"), default=reading.error)
    return Failure("timed_out" if run.status == "timeout" else "error", error) if error else _CANCELLED


def _by_the_guard(server: Server, reading: ServerReading, sent: ServerRun) -> Run | None:
    if not (reading.thread and (order := sent.signature.get("order"))):
        return None
    try:
        state = server.state(reading.thread.id, {"checkpoint_ns": "", "checkpoint_id": order["head"]})
    except Rejected:
        # The checkpoint has been pruned, and the evidence with it.
        return None
    if not (told := (state.get("metadata") or {}).get(EVIDENCE, {}).get(order["id"])):
        return None
    for fault in filter(None, (told["failure"], *told["failures"].values())):
        fault["error"] = server.without_secrets(fault["error"])
    return Run.of(told)


def _asked_again(reading: ServerReading, place: dict[str, Any]) -> Failure | None:
    """What is wrong with a question whose node has run with no answer. Its value is for the caller to compare."""
    if any(pause.interrupt_id == place["interrupt_id"] for pause in reading.pauses):
        return None
    if own := [pause for pause in reading.pauses if pause.task_id == place["task_id"] and pause.interrupt_id]:
        return _NEW_ID if own[0].state is None else Failure("question_changed", CHANGED)
    return _error_at(reading, place) or SKIPPED


def _error_at(reading: ServerReading, place: dict[str, Any]) -> Failure | None:
    own = (pause for pause in reading.pauses if pause.levels and pause.levels[-1].task_id == place["task_id"])
    return next((Failure("error", pause.error) for pause in own if pause.error), None)


def _was_refused(reading: ServerReading, sent: ServerRun) -> bool:
    return sent.status == "error" and (reading.error or "").startswith(_STALE_ANSWER)
