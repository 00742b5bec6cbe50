"""Every use of a private name of LangGraph outside the guard. Check each before raising the version that we need."""

from collections.abc import Iterator
from typing import Any

from langgraph._internal._config import ensure_config
from langgraph._internal._constants import INPUT
from langgraph._internal._runnable import RunnableCallable, RunnableSeq
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import _TaskFunction as TaskFunction
from langgraph.prebuilt import ToolNode
from langgraph.pregel._algo import apply_writes, prepare_next_tasks
from langgraph.pregel._checkpoint import channels_from_checkpoint, create_checkpoint
from langgraph.pregel._loop import AsyncPregelLoop, SyncPregelLoop

__all__ = ["INPUT", "RunnableCallable", "RunnableSeq", "TaskFunction", "ensure_config"]
__all__ += ["apply_writes", "channels_from_checkpoint", "create_checkpoint", "prepare_next_tasks"]

# In a run's `configurable`, this makes LangGraph refuse an answer to a question that no longer waits.
STRICT_RESUME = {"__pregel_strict_resume": True}
# The key under which `configurable` holds the `Runtime`.
RUNTIME = "__pregel_runtime"
# The function in which LangChain dumps a tool's arguments, the runtime among them, and then drops the dump.
DUMPS_TOOL_ARGUMENTS = "_parse_input"


def read_only_saver(connection: Any, serde: SerializerProtocol, *, has_task_path: bool) -> SqliteSaver:
    """A saver that skips `setup()`, which would try to change the file."""
    saver = SqliteSaver(connection, serde=serde)
    saver.is_setup, saver._has_task_path = True, has_task_path
    return saver


class _NothingToSave:
    """Stands for a finished save, to `result()` and to `await` alike."""

    def result(self) -> None:
        pass

    def __await__(self) -> Iterator[None]:
        return iter(())


def allow_stateless_subgraphs() -> None:
    """With durability="sync", LangGraph waits after each step for a save, and raises AttributeError in a stateless
    subgraph, which never starts one. This gives every loop a finished save to wait for until it makes its own."""
    for loop in (SyncPregelLoop, AsyncPregelLoop):
        loop._put_checkpoint_fut = _NothingToSave()  # type: ignore[assignment]


def takes_store(part: object) -> bool:
    """Whether a node, an `@task` or one of a node's tools has a parameter for the long-term store, with no default."""
    if isinstance(part, ToolNode):
        return any(injected.store for injected in part._injected_args.values())
    part = RunnableCallable(part.func) if isinstance(part, TaskFunction) else part
    return isinstance(part, RunnableCallable) and part.func_accepts.get("store", ("", None))[1] is not None


def wrappers_of(node: object) -> list[object]:
    """The functions of an agent's node, whose closures are all that holds the middleware which only wraps calls."""
    return [getattr(node, name, None) for name in ("func", "afunc", "_wrap_tool_call", "_awrap_tool_call")]
