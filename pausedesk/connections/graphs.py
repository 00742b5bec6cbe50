"""Loads the graphs that the settings name."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import replace

from anyio.from_thread import BlockingPortal
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.store.base import BaseStore

from pausedesk.connections.interface import Opening
from pausedesk.errors import BadInput
from pausedesk.graphs.attached import Attached
from pausedesk.graphs.loading import Loader, imported_apart, langgraph_json_targets
from pausedesk.graphs.registry import Registry
from pausedesk.models.threads import DEFAULT_SOURCE
from pausedesk.sections import GraphSettings, SourceSettings


def load_registry(opening: Opening, portal: BlockingPortal, *, to_run: bool) -> Registry:
    attached, problems = load(opening.settings, opening.stack, portal, to_run=to_run)
    return Registry([*opening.built_in, *attached, *opening.given], problems)


def load(
    settings: SourceSettings, stack: ExitStack, portal: BlockingPortal, *, to_run: bool
) -> tuple[list[Attached], Mapping[str, str]]:
    with imported_apart(settings.name) if to_run or settings.graphs else nullcontext():
        return _load(settings, stack, portal, to_run=to_run)


def _load(
    settings: SourceSettings, stack: ExitStack, portal: BlockingPortal, *, to_run: bool
) -> tuple[list[Attached], Mapping[str, str]]:
    """Graphs that the settings name must load. Those that are only found in langgraph.json may fail."""
    named = {name: graph.target for name, graph in settings.graphs.items() if graph.target}
    if not to_run:
        # The application's graphs may not import here. One that is named only helps to show its threads.
        return [attach(name, named[name], settings.graphs[name], Loader(stack, portal)) for name in named], {}
    found = {} if named or settings.name != DEFAULT_SOURCE else langgraph_json_targets()
    if unnamed := settings.graphs.keys() - named.keys() - found.keys():
        raise BadInput(f"Bad setting: graphs.{min(unnamed)} needs a target")
    attached, problems = [], {}
    for name, target in (named | found).items():
        options = settings.graphs.get(name, GraphSettings())
        try:
            attached.append(attach(name, target, options, Loader(stack, portal)))
        except BadInput as error:
            if name in named:
                raise
            problems[name] = str(error)
            logging.getLogger(__name__).warning("%s", error)
    return attached, problems


def attach(name: str, target: str, options: GraphSettings, loader: Loader) -> Attached:
    loaded = loader.graph(name, target, options.configurable or {})
    store, serializer = options.store, options.serializer
    return replace(
        loaded,
        context=options.context,
        configurable=options.configurable,
        threads=options.threads,
        asynchronous=loaded.asynchronous if options.asynchronous is None else options.asynchronous,
        store=loader.instance("store", store, BaseStore) if isinstance(store, str) else store,
        serializer=loader.instance("serializer", serializer, SerializerProtocol) if serializer else None,
        prepare=loader.function("hook", options.prepare) if options.prepare else None,
        recursion_limit=options.recursion_limit,
        same_question=options.same_question,
        rerun=options.rerun,
    )
