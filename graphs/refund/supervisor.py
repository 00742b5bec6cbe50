"""The parent graph. It holds global fields only, and leaves the refund itself to the worker."""

from typing import Any, Literal, TypedDict
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph
from langgraph.types import Command
from pydantic import ValidationError

from pausedesk.errors import explain
from pausedesk.graphs.attached import Attached
from pausedesk.graphs.driver import CONTINUED_FROM
from pausedesk.graphs.refund.intent import EXAMPLE, IntentReader
from pausedesk.graphs.refund.request import RefundGoal, RefundInput, RefundLaunch
from pausedesk.graphs.subgraphs import Graph
from pausedesk.graphs.workers import WorkerError, WorkerFailure, log, worker_node
from pausedesk.models.refunds import PERMISSION

NAME = "refund"


class SupervisorInput(TypedDict):
    user_id: str
    session_id: str | None
    request_id: str
    goal: str | dict[str, Any]
    """Free text at first. `parse_intent` replaces it with the fields of a `RefundGoal`."""


class SupervisorState(SupervisorInput, total=False):
    current_worker: str | None
    worker_result: dict[str, Any]
    risk_level: str | None
    approval: dict[str, Any] | None
    final_summary: str
    global_error: dict[str, Any] | None


def attach_refund(worker: Graph, read_intent: IntentReader) -> Attached:
    def parse_intent(state: SupervisorState) -> Command[Literal["dispatch", "fall_back"]]:
        goal = state["goal"]
        fields = read_intent(goal) if isinstance(goal, str) else goal
        try:
            if fields is not None:
                return Command(
                    update={"goal": RefundGoal.model_validate(fields).model_dump(mode="json")}, goto="dispatch"
                )
            detail = f"No refund request was understood. Write one like: {EXAMPLE}"
        except ValidationError as error:
            detail = f"The request is incomplete: {explain(error)}"
        problem = WorkerError(kind="unclear_intent", retryable=False, detail=detail)
        return Command(update={"global_error": problem.model_dump()}, goto="fall_back")

    builder = StateGraph(SupervisorState, input_schema=SupervisorInput)
    builder.add_node(parse_intent).add_node(dispatch).add_node(aggregate).add_node(fall_back)
    builder.add_node("refund", worker_node(worker, RefundInput, worker_input), input_schema=SupervisorState)
    builder.add_edge(START, "parse_intent").add_edge("refund", "aggregate")
    return Attached(
        name=NAME,
        graph=builder.compile(name="supervisor"),
        description="A supervisor hands a refund to a worker, which pauses for approval and pays once.",
        built_in=True,
        input_model=RefundLaunch,
        make_input=_make_input,
        permission=PERMISSION,
        name_thread=lambda given: thread_of(given["request_id"]),
    )


def thread_of(request_id: str) -> str:
    return f"refund-{request_id}"


def worker_input(state: Any) -> dict[str, Any]:
    return {**state["goal"], "request_id": state["request_id"], "requested_by": state["user_id"]}


def dispatch(state: SupervisorState) -> Command[Literal["refund"]]:
    log.info("dispatching to the refund worker", request_id=state["request_id"])
    return Command(goto="refund", update={"current_worker": "refund", "global_error": None})


def aggregate(state: SupervisorState) -> Command[Literal["fall_back", "__end__"]]:
    result = state["worker_result"]
    artifacts = result["artifacts"]
    if "error" in artifacts:
        return Command(update={"current_worker": None, "global_error": artifacts["error"]}, goto="fall_back")
    update = {"risk_level": artifacts["risk_level"], "approval": artifacts["approval"]}
    return Command(update={**update, "current_worker": None, "final_summary": result["result_summary"]}, goto="__end__")


def fall_back(state: SupervisorState, config: RunnableConfig) -> Command[Literal["dispatch", "__end__"]]:
    """End the thread on a final error. On a retryable one, raise, so that the inbox lists the thread as failed.

    When a person retries it, the run's config names this checkpoint, and the worker is dispatched again.
    """
    error = WorkerError.model_validate(state["global_error"])
    log.info("falling back after %s", error.kind, request_id=state["request_id"])
    if not error.retryable:
        return Command(update={"final_summary": f"Nothing was refunded. {error.detail}"}, goto="__end__")
    if config["configurable"].get(CONTINUED_FROM) == config["configurable"]["checkpoint_map"][""]:
        return Command(goto="dispatch")
    raise WorkerFailure(error.kind, error.detail, retryable=True)


def _make_input(launch: RefundLaunch, owner: str) -> SupervisorInput:
    return {
        "user_id": launch.user_id or owner,
        "session_id": launch.session_id,
        "request_id": launch.request_id or f"R-{uuid4().hex[:10].upper()}",
        "goal": launch.goal or RefundGoal.model_validate(launch.fields()).model_dump(mode="json"),
    }
