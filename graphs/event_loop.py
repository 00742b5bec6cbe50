"""Lets a blocking run call what exists only in an asynchronous form, wherever that turns up.

A sub-agent that a tool picks or builds as it runs cannot be seen beforehand, and nor can what it needs.
"""

from contextvars import ContextVar
from functools import partial
from typing import Any

from anyio.from_thread import BlockingPortal
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph.pregel import Pregel

from pausedesk.graphs.needs import needs_event_loop
from pausedesk.guard.hooks import wrapping

portal_of_run: ContextVar[BlockingPortal | None] = ContextVar("portal_of_run", default=None)
"""Set in the tasks of a blocking run, and nowhere else."""


def on_the_loop(portal: BlockingPortal, call: Any) -> Any:
    async def run() -> tuple[Any, BaseException | None]:
        portal_of_run.set(None)
        # The portal would end for good on anything but an `Exception`.
        try:
            return await call(), None
        except BaseException as error:
            return None, error

    result, raised = portal.call(run)
    if raised:
        raise raised
    return result


@wrapping(Pregel, "stream")
def _stream(stream: Any, graph: Any, *args: Any, **options: Any) -> Any:
    async def chunks() -> list[Any]:
        return [chunk async for chunk in graph.astream(*args, **options)]

    portal = portal_of_run.get()
    return iter(on_the_loop(portal, chunks)) if portal and needs_event_loop(graph) else stream(graph, *args, **options)


@wrapping(BaseTool, "invoke")
def _invoke(invoke: Any, tool: BaseTool, *args: Any, **options: Any) -> Any:
    """A tool's class must have a blocking form, so an asynchronous one has a stub that raises."""
    try:
        return invoke(tool, *args, **options)
    except NotImplementedError:
        if (portal := portal_of_run.get()) is None or not _has_async_form(tool):
            raise
    return on_the_loop(portal, partial(tool.ainvoke, *args, **options))


def _has_async_form(tool: BaseTool) -> bool:
    if isinstance(tool, StructuredTool | Tool):
        return tool.coroutine is not None
    return vars(BaseTool)["_arun"] is not getattr(type(tool), "_arun", None)
