"""Threads, pauses and decisions as plain records, for the tables of the pure rules."""

from datetime import UTC, datetime

from pausedesk.models.decisions import Decision
from pausedesk.models.runs import Attempt
from pausedesk.models.threads import Level, Pause, Thread

THEN = datetime(2026, 1, 1, tzinfo=UTC)


def pause(node, kind="question", ns="", **fields):
    level = Level(
        checkpoint_ns=ns,
        checkpoint_id="c1",
        node=node,
        task_id=node,
        step=1,
        call=False,
        values={},
        channels=frozenset(),
        started=True,
        begun=True,
        just_ran=frozenset(),
        deltas=(),
    )
    usual = {
        "id": f"{kind} at {node}",
        "interrupt_id": node if kind == "question" else None,
        "guarded": {"breakpoint": True, "error": False}.get(kind),
        "task_id": node,
        "levels": (level,),
    }
    return Pause(
        thread_id="t", kind=kind, checkpoint_ns=ns, checkpoint_id="c1", path=(node,), since=THEN, **usual | fields
    )


def thread(*pauses, **fields):
    empty = {"metadata": {}, "values": {}, "channels": frozenset()}
    return Thread(id="t", status="waiting", pauses=list(pauses), head="c1", first="c0", **empty | fields)


def decision(on, verdict="approve", **fields):
    usual = {"id": 1, "source": "default", "answer": True, "status": "recorded", "attempts": 0, "place": on.place}
    usual |= dict.fromkeys(("graph", "owner", "team", "amount", "currency", "detail", "finished_at"))
    usual |= {"title": "", "reason": "", "tier": "", "policy": {}, "asked_at": THEN, "decided_at": THEN}
    return Decision(
        pause_id=on.id, thread_id="t", path=list(on.path), verdict=verdict, decided_by=["reviewer-1"], **usual | fields
    )


def attempt(cause=None, *, taken=False):
    return Attempt(number=1, started_at=THEN, taken=taken, cause=cause, error=cause, traceback=None)
