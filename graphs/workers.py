"""The adapter between a parent graph and a worker subgraph, and the contracts on either side of it."""

import copy
import logging
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, Literal, TypedDict

from langgraph.errors import GraphBubbleUp, GraphRecursionError
from pydantic import BaseModel, Field, JsonValue, ValidationError

from pausedesk.errors import Refused, Unavailable, explain
from pausedesk.graphs.subgraphs import Graph

request_id: ContextVar[str] = ContextVar("request_id", default="-")


class _WithRequestId(logging.LoggerAdapter[logging.Logger]):
    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        current = kwargs.pop("request_id", None) or request_id.get()
        self.logger.log(level, f"request_id=%r {msg}", current, *args, extra={"request_id": current}, stacklevel=2)


# Inside a worker the id is known. Elsewhere, pass `request_id=`.
log: Any = _WithRequestId(logging.getLogger("pausedesk.graphs"))


class WorkerOutput(TypedDict):
    """The output schema of a worker subgraph."""

    status: str
    result_summary: str
    confidence_score: float
    artifacts: dict[str, Any]


def output(status: str, summary: str, confidence: float = 1.0, **artifacts: Any) -> WorkerOutput:
    return {"status": status, "result_summary": summary, "confidence_score": confidence, "artifacts": artifacts}


class WorkerResult(BaseModel):
    """All that a worker hands back. Anything else in its state stays private."""

    status: Literal["succeeded", "pending", "rejected", "refused", "failed"]
    result_summary: str
    confidence_score: float = Field(ge=0, le=1)
    artifacts: dict[str, JsonValue] = {}


class WorkerError(BaseModel):
    """What becomes of a worker's exception, at `artifacts["error"]` of a failed result."""

    kind: str
    retryable: bool
    detail: str


class WorkerFailure(Exception):
    """Raise this in a worker to choose the kind of its error."""

    def __init__(self, kind: str, detail: str, *, retryable: bool) -> None:
        super().__init__(detail)
        self.error = WorkerError(kind=kind, retryable=retryable, detail=detail)


def worker_node(
    worker: Graph,
    takes: type[BaseModel],
    select: Callable[[Any], Mapping[str, Any]],
    *,
    into: str = "worker_result",
) -> Callable[..., dict[str, Any]]:
    """A node that runs the worker on what `select` picks from the parent's state, and writes the result to one key."""

    def run_worker(state: Any) -> dict[str, Any]:
        token = request_id.set(str(state.get("request_id", "-")))
        try:
            given = _validated(takes, copy.deepcopy(select(state)), "bad_input")
            log.info("%s starts", worker.name)
            result = _validated(WorkerResult, worker.invoke(given), "bad_output")
            log.info("%s ends: %s", worker.name, result["status"])
        except (GraphBubbleUp, Unavailable):
            # Interrupts and parent commands are not failures, and after an outage the same run goes on.
            raise
        except Exception as exception:
            error = _error_of(exception)
            # Its detail can quote the state, and a log can be neither erased nor encrypted.
            log.warning("%s failed: %s", worker.name, error.kind)
            result = dict(output("failed", error.detail, 0.0, error=error.model_dump()))
        finally:
            request_id.reset(token)
        return {into: result}

    return run_worker


def _validated(model: type[BaseModel], value: Any, kind: str) -> dict[str, Any]:
    # State stays plain data, because checkpoints name a class by its module, and modules move.
    try:
        return model.model_validate(value).model_dump(mode="json")
    except ValidationError as error:
        raise WorkerFailure(kind, explain(error), retryable=False) from None


def _error_of(exception: Exception) -> WorkerError:
    if isinstance(exception, WorkerFailure):
        return exception.error
    detail = f"{type(exception).__name__}: {exception}"
    if isinstance(exception, GraphRecursionError):
        return WorkerError(kind="recursion_limit", retryable=False, detail=detail)
    if isinstance(exception, Refused):
        return WorkerError(kind="refused", retryable=True, detail=str(exception))
    return WorkerError(kind="crash", retryable=True, detail=detail)
