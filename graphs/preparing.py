"""Gathers what a run needs and LangGraph does not store: the graph itself, its config, context and long-term store."""

import copy
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

from pausedesk.errors import BadInput
from pausedesk.graphs import needs
from pausedesk.graphs.attached import Attached, carried_over
from pausedesk.graphs.stand_ins import missing_context, missing_store
from pausedesk.guard.orders import Fault
from pausedesk.guard.watch import Guard
from pausedesk.models.data import plain
from pausedesk.models.threads import Thread, is_begun_by_desk


@dataclass(frozen=True)
class Prepared:
    attached: Attached
    """With a graph that is this run's own copy."""
    config: RunnableConfig
    context: Any
    stop_at_config: Callable[[], NoReturn] | None = None


def prepare(
    attached: Attached,
    thread_id: str,
    keys: Mapping[str, Any],
    thread: Thread | None,
    guard: Guard,
    stack: ExitStack,
    state: dict[str, Any] | None = None,
) -> Prepared:
    """Runs the user's hook and factory, and raises whatever they raise. `keys` are the run's config keys.

    `state` is for the hook, where the thread does not exist yet.
    """
    stored = carried_over(keys)
    given = (
        attached.prepare(thread_id, dict(stored), plain(thread.values if thread else state or {}))
        if attached.prepare
        else {}
    )
    if not isinstance(given, Mapping) or given.keys() - {"context", "config", "store"}:
        raise BadInput(f"graphs.{attached.name}.prepare must return a dict with any of context, config and store")
    config: dict[str, Any] = {"recursion_limit": attached.recursion_limit} if attached.recursion_limit else {}
    config |= given.get("config") or {}
    hooked = config.get("configurable", {})
    config["configurable"] = {**(attached.configurable or {}), **keys, **hooked, "thread_id": thread_id}
    # LangGraph stores the metadata's value where the two differ, so the hook's values must be in both.
    config["metadata"] = stored | carried_over(hooked) | config.get("metadata", {})
    if attached.factory:
        own = {**config, "configurable": dict(config["configurable"])}
        attached = replace(attached, graph=attached.factory(cast("RunnableConfig", own), stack))
        if thread and thread.pauses and (misfit := attached.matcher.misfit(thread, strict=False)):
            raise BadInput(f"the graph that the factory built for this thread {misfit}")
        if missing := attached.missing_for(keys):
            raise BadInput(missing)
    graph, context = copy.copy(attached.graph), given.get("context", copy.deepcopy(attached.context))
    if context == {} and needs.context_fields(graph):
        context = None
    store = given.get("store", attached.store)
    graph.store = graph.store if store is None and "store" not in given else None if store is False else store
    # A run that the desk itself began had nothing from an application, so nothing of that can be missing.
    stop_at_config = None
    if not is_begun_by_desk(keys):
        if "missing_config" in attached.lacks:
            stop_at_config = partial(guard.stop, _missing(attached.name, "configurable"))
        if attached.context is None and "context" not in given:
            context = missing_context(partial(guard.stop, _missing(attached.name, "context")))
        if attached.has_no_store and "store" not in given:
            graph.store = missing_store(partial(guard.stop, _missing(attached.name, "store")))
    return Prepared(
        replace(attached, graph=graph, asynchronous=attached.runs_async),
        cast("RunnableConfig", config),
        context,
        stop_at_config,
    )


def serializer_of(attached: Attached, default: SerializerProtocol) -> SerializerProtocol:
    """The setting's serializer, or else the graph's own. It encrypts if the `default` for its store does."""
    own = attached.serializer or getattr(attached.graph.checkpointer, "serde", None) or default
    if isinstance(default, EncryptedSerializer) and not isinstance(own, EncryptedSerializer):
        return EncryptedSerializer(default.cipher, own)
    return own


def _missing(graph: str, setting: str) -> Fault:
    cause, thing, none = {
        "context": ("missing_context", "context", "{}"),
        "store": ("missing_store", "long-term store", "false"),
        "configurable": ("missing_config", "config", "{}"),
    }[setting]
    return Fault(
        cause,
        f"The graph used its {thing}, which LangGraph does not store, so the run was stopped there. That node will run "
        f"again from its start. Set graphs.{graph}.{setting} or graphs.{graph}.prepare; {setting} = {none} says that "
        "there is none",
    )
