"""Puts the guard around LangGraph's loops, tasks and tools. A run that has no guard goes as it would without."""

import functools
import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from weakref import WeakSet

from langchain_core.tools import BaseTool
from langgraph.pregel import _loop, _runner

from . import internals
from .internals import Loop, Task
from .watch import Guard, around_call, around_tool

# A run's `configurable` holds its guard under this key. LangGraph neither stores nor streams a key with this prefix.
# The rest of it keeps the desk's copy of these modules apart from the client's, where one process has both.
GUARD = f"__pregel_{__package__}"
finders: list[Callable[[Loop], Guard | None]] = []
"""Each may give the guard of a run that has none in its config."""
_open_loops: "WeakSet[Loop]" = WeakSet()
_lock = threading.Lock()
_F = TypeVar("_F", bound=Callable[..., Any])


def wrapping(owner: Any, name: str) -> Callable[[_F], _F]:
    """Puts the function in the place of `owner.name`. Its first argument is what was there."""

    def put(wrapper: _F) -> _F:
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))
        return wrapper

    return put


def guard_of(part: Loop | Task) -> Guard | None:
    guard: Guard | None = part.config["configurable"].get(GUARD)
    return guard


def put_guard(loop: Loop, guard: Guard) -> None:
    loop.config = {**loop.config, "configurable": {**loop.config["configurable"], GUARD: guard}}


def is_saving(thread_id: str) -> bool:
    """Whether a run of the thread in this process has rows that its saver lacks."""
    _note_earlier_loops()
    with _lock:
        loops = list(_open_loops)
    return any(internals.thread_of(loop) == thread_id and internals.is_saving(loop) for loop in loops)


@functools.cache
def _note_earlier_loops() -> None:
    """Finds the runs that began before this module was imported."""
    kinds = (_loop.SyncPregelLoop, _loop.AsyncPregelLoop)
    loops = (each for each in gc.get_objects() if type(each) in kinds)
    with _lock:
        _open_loops.update(loop for loop in loops if hasattr(loop, "submit"))


@wrapping(_loop.PregelLoop, "_first")
def _first(first: Any, loop: Loop, **options: Any) -> Any:
    if not (guard_of(loop) or loop.is_nested) and (found := next(filter(None, (f(loop) for f in finders)), None)):
        put_guard(loop, found)
    if guard := guard_of(loop):
        guard.enter(loop)
    result = first(loop, **options)
    if guard:
        guard.entered(loop)
        if guard.is_root(loop):
            # The guard hands out the answers.
            loop.config["configurable"].pop(internals.RESUME_MAP, None)
        loop.is_unchecked = True
    with _lock:
        _open_loops.add(loop)
    return result


@wrapping(_loop.PregelLoop, "tick")
def _tick(tick: Any, loop: Loop) -> Any:
    goes_on = tick(loop)
    if (guard := guard_of(loop)) and loop.__dict__.pop("is_unchecked", False):
        guard.check(loop)
    return goes_on


@contextmanager
def _leaving(loop: Loop, raised: BaseException | None) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        raised = error
        raise
    finally:
        # A loop that is cancelled goes on saving in the background.
        if not internals.is_saving(loop):
            with _lock:
                _open_loops.discard(loop)
        if guard := guard_of(loop):
            guard.leave(loop, raised)


@wrapping(_loop.SyncPregelLoop, "__exit__")
def _exit(end: Any, loop: Loop, kind: Any, raised: BaseException | None, traceback: Any) -> Any:
    with _leaving(loop, raised):
        return end(loop, kind, raised, traceback)


@wrapping(_loop.AsyncPregelLoop, "__aexit__")
async def _aexit(end: Any, loop: Loop, kind: Any, raised: BaseException | None, traceback: Any) -> Any:
    with _leaving(loop, raised):
        return await end(loop, kind, raised, traceback)


@wrapping(_runner, "run_with_retry")
def _run(run: Any, task: Task, *args: Any, **options: Any) -> Any:
    if not (guard := guard_of(task)):
        return run(task, *args, **options)
    with guard.around(task) as answers:
        return run(internals.answered_by(task, answers, guard.holds_pause) if answers else task, *args, **options)


@wrapping(_runner, "arun_with_retry")
def _arun(run: Any, task: Task, *args: Any, **options: Any) -> Any:
    async def guarded(guard: Guard) -> Any:
        async with guard.around_async(task) as answers:
            answered = internals.answered_by(task, answers, guard.holds_pause) if answers else task
            return await run(answered, *args, **options)

    return guarded(guard) if (guard := guard_of(task)) else run(task, *args, **options)


@wrapping(BaseTool, "run")
def _run_tool(run: Any, tool: BaseTool, *args: Any, **options: Any) -> Any:
    with around_tool(tool.name, options.get("tool_call_id")):
        return run(tool, *args, **options)


@wrapping(BaseTool, "arun")
async def _arun_tool(run: Any, tool: BaseTool, *args: Any, **options: Any) -> Any:
    with around_tool(tool.name, options.get("tool_call_id")):
        return await run(tool, *args, **options)


def _run_call(run: Any, node: Any, call: Any, *args: Any, **options: Any) -> Any:
    with around_call(call) as results:
        if not results:
            results.append(run(node, call, *args, **options))
        return results[0]


async def _arun_call(run: Any, node: Any, call: Any, *args: Any, **options: Any) -> Any:
    with around_call(call) as results:
        if not results:
            results.append(await run(node, call, *args, **options))
        return results[0]


# LangGraph 1.0 installs a `langgraph-prebuilt` that it cannot import.
with suppress(ImportError):
    from langgraph.prebuilt import ToolNode

    wrapping(ToolNode, "_run_one")(_run_call)
    wrapping(ToolNode, "_arun_one")(_arun_call)
