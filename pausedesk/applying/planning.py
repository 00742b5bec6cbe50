"""Says whether a decision may run, and what that run may do, for every connection. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass

from pausedesk.applying.judging import Outcome
from pausedesk.models.decisions import RUNS_NOTHING, Decision
from pausedesk.models.runs import Attempt, Failure, Resumption
from pausedesk.models.threads import Pause, Thread

MAX_ATTEMPTS = 3

_RESUMING = Failure("moved_on", "Another program had begun to resume the thread")
_VANISHED = Failure("crashed", "The process that ran it ended")


@dataclass(frozen=True)
class Go:
    pause: Pause
    along: Sequence[Decision] = ()
    """The decisions that let through the other nodes which the same run passes."""


@dataclass(frozen=True)
class Wait:
    why: str
    for_decision: bool = True
    """As opposed to waiting until the thread can be read."""


def may_run(
    decision: Decision,
    thread: Thread | None,
    standing: Sequence[Decision],
    attempts: Sequence[Attempt] = (),
    *,
    everywhere: bool = False,
) -> Go | Wait | Outcome | None:
    """An outcome ends the decision with no run. None says that its pause has gone, and leaves it to `judge`.

    `everywhere` is for a run that cannot hold other subgraphs still, and so runs every pause's node.
    """
    # The pauses of a thread that cannot be read have not gone.
    for each in thread.pauses if thread else ():
        if each.kind == "unreadable" and each.id != decision.pause_id:
            return Wait(each.obstacle or "The thread cannot be read", for_decision=False)
    pause, place = thread.pause(decision.pause_id) if thread else None, decision.place
    # Before LangGraph 1.2, a node that asks the same thing twice gives both questions one id.
    if thread is None or pause is None or place.get("answers", pause.answers) != pause.answers:
        # A notice, which has no task, goes as soon as it is decided.
        return Outcome("applied") if decision.verdict == "refuse" and place.get("task_id") == "" else None
    if decision.verdict == "refuse" or (decision.verdict == "ask_again" and pause.doubted is not None):
        return Outcome("applied")
    acted = any(attempt.taken or pause.interrupt_id is None for attempt in attempts)
    if failure := Failure("read_only", pause.obstacle) if pause.obstacle else exhausted(attempts):
        return Outcome("failed", failure, acted)
    if decision.verdict in RUNS_NOTHING:
        return Go(pause)
    if thread.resuming and not decision.forced:
        return Outcome("failed" if acted else "stale", _RESUMING, acted)
    found = _company(pause, thread, standing, everywhere or thread.runs_as_a_whole)
    return Outcome("failed", found, acted) if isinstance(found, Failure) else found


def _company(pause: Pause, thread: Thread, standing: Sequence[Decision], everywhere: bool) -> Go | Wait | Failure:
    """LangGraph runs all of a step's nodes together, in a pause's own subgraph and in each one above it."""
    by_pause, on_the_way = {each.pause_id: each for each in standing}, {level.checkpoint_ns for level in pause.levels}
    along, why = [], None
    for other in thread.pauses:
        if other is pause or other.interrupt_id or other.is_notice:
            continue
        if not everywhere and other.checkpoint_ns not in on_the_way:
            continue
        theirs, node = by_pause.get(other.id), other.path[-1]
        if theirs and theirs.verdict == "refuse":
            return Failure("blocked", f"It can only run together with {node}, which was {theirs.summary}")
        if theirs and theirs.verdict == "continue":
            along.append(theirs)
        elif other.guarded:
            why = f"It runs together with {node}, whose breakpoint is still undecided"
        elif everywhere and other.kind == "error" and other.answers:
            why = f"It would run {node} again on its old answer, and that failure is still undecided"
        elif thread.runs_as_a_whole and other.guarded is None:
            why = f"The server can only run it together with {node}, which is still undecided"
    return Wait(why) if why else Go(pause, along)


def exhausted(attempts: Sequence[Attempt]) -> Failure | None:
    """Why there will be no further attempt, if there will be none. One that was cut off by an outage does not count."""
    counted = [attempt for attempt in attempts if attempt.cause != "cut_off"]
    if len(counted) < MAX_ATTEMPTS:
        return None
    last = counted[-1]
    return Failure(last.cause or _VANISHED.cause, f"{last.error or _VANISHED.error}. It was tried {len(counted)} times")


def resumption(batch: Sequence[Decision], thread: Thread, of_thread: Sequence[Decision]) -> Resumption:
    """The run that carries out these decisions, and no more.

    `of_thread` are the decisions that stand, and all earlier ones if a pause of the batch is in doubt.
    """
    decided = [(each, pause) for each in batch if (pause := thread.pause(each.pause_id))]
    asked = {pause.interrupt_id: origin(each, of_thread) for each, pause in decided if pause.interrupt_id}
    return Resumption(
        answers={key: each.answer for key, each in asked.items()},
        rejections=[key for key, each in asked.items() if each.verdict == "reject"],
        continued=[pause for each, pause in decided if each.verdict == "continue"],
        parked=parked(thread, [pause for _, pause in decided]),
        frozen=frozen(thread, [each for each in of_thread if each.stands])
        - {level.checkpoint_ns for _, pause in decided for level in pause.levels},
    )


def frozen(thread: Thread, standing: Sequence[Decision]) -> frozenset[str]:
    """The namespaces that stand at a breakpoint, or may do, or that a person has refused to continue."""
    refused = {decision.pause_id for decision in standing if decision.verdict == "refuse"}
    return frozenset(
        pause.checkpoint_ns
        for pause in thread.pauses
        if pause.kind != "question" and not pause.is_notice and (pause.guarded is not False or pause.id in refused)
    )


def parked(thread: Thread, decided: Sequence[Pause]) -> list[Pause]:
    """The other questions, and the other failures whose node has an answer and so would act on it again."""
    return [p for p in thread.pauses if p not in decided and (p.interrupt_id or (p.kind == "error" and p.answered))]


def origin(decision: Decision, of_thread: Sequence[Decision]) -> Decision:
    """The decision whose answer this one carries. A retry of one that is in doubt has none of its own."""
    if decision.verdict != "continue" or not decision.place.get("interrupt_id"):
        return decision
    earlier = [each for each in of_thread if each.id < decision.id and each.place in (decision.place, {})]
    return next(each for each in reversed(earlier) if each.verdict in ("approve", "reject", "answer"))


def left_to_run(thread: Thread, standing: Sequence[Decision]) -> bool:
    """Whether a run that was cut off can be finished without passing a breakpoint."""
    still = frozen(thread, standing)
    left = [
        pause
        for pause in thread.pauses
        if pause.kind in ("stuck", "error")
        and pause.doubted is None
        and still.isdisjoint(level.checkpoint_ns for level in pause.levels)
    ]
    return bool(left) and not any(pause.obstacle for pause in left)
