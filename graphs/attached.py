"""A loaded graph, and what the desk knows of how to run it."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import EXCLUDED_METADATA_KEYS
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel

from pausedesk.graphs import needs, subgraphs
from pausedesk.graphs.matching import GraphMatcher
from pausedesk.graphs.subgraphs import Graph
from pausedesk.models.data import canonical
from pausedesk.models.threads import Thread, is_begun_by_desk

# What LangGraph and LangChain themselves put into a checkpoint's metadata.
_FRAMEWORK_KEYS = {"source", "step", "parents", "run_id", "writes", "lc_agent_name", "ls_integration", "ls_agent_type"}
# The client names each decision in the metadata of its own run.
_FRAMEWORK_KEYS |= {"pausedesk_decision", "pausedesk_pause"}


def carried_over(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The application's own config keys, which LangGraph stores but does not hand back on resume."""
    own = {key: value for key, value in metadata.items() if key not in _FRAMEWORK_KEYS | EXCLUDED_METADATA_KEYS}
    return {
        key: value for key, value in own.items() if isinstance(value, str | int | float) and not key.startswith("__")
    }


@dataclass(frozen=True, kw_only=True)
class Attached:
    """A graph, and how the desk runs it."""

    name: str
    graph: Graph
    description: str = ""
    context: Any = None
    configurable: Mapping[str, Any] | None = None
    """None says that nobody has said what the application passes."""
    threads: str | None = None
    """A pattern of the thread ids that belong to this graph."""
    asynchronous: bool | None = None
    store: BaseStore | Literal[False] | None = None
    """False says that the application has none, and None that nobody has said."""
    serializer: SerializerProtocol | None = None
    recursion_limit: int | None = None
    same_question: bool = True
    """Whether an answer is held back from a node that asks something else when it runs again."""
    rerun: bool = False
    """Whether its threads may be copied and run again, with all their side effects."""
    prepare: Callable[[str, dict[str, Any], dict[str, Any]], Any] | None = None
    """The user's hook. From a thread's id, stored keys and state, it gives the run's context, config and store."""
    factory: Callable[[RunnableConfig, ExitStack], Graph] | None = None
    """Builds the graph for one run, where that depends on the run's config."""
    factory_reads_config: bool = False
    built_in: bool = False
    input_model: type[BaseModel] | None = None
    """Checks a launch's input in place of the graph's input schema."""
    example: Mapping[str, Any] | None = None
    """Input that the launcher starts with."""
    make_input: Callable[[Any, str], Any] | None = None
    """Turns the checked input and the launching person's name into the graph's input."""
    permission: str = "launch"
    """What a person needs to launch it."""
    name_thread: Callable[[Any], str] | None = None
    """For a graph whose every thread handles one request: gives that thread's id, from the graph's input."""
    served_as: str | None = None
    """For an assistant of a server: the name of its graph there."""

    @cached_property
    def matcher(self) -> GraphMatcher:
        return GraphMatcher(self.graph)

    @cached_property
    def family(self) -> list[Graph]:
        return subgraphs.family(self.graph)

    @cached_property
    def runs_async(self) -> bool:
        if self.asynchronous is not None:
            return self.asynchronous
        return not self.built_in and any(map(needs.needs_event_loop, self.family))

    @cached_property
    def missing(self) -> str | None:
        """What the graph can be seen to need, and no setting gives."""
        if self.prepare:
            return None
        setting = f"graphs.{self.name}"
        if (
            self.context != {}
            and isinstance(self.context, Mapping | None)
            and (fields := needs.context_fields(self.graph) - set(self.context or ()))
        ):
            return (
                f"The graph {self.name} needs {', '.join(sorted(fields))} in its context, which LangGraph "
                "does not store. "
                f"Set {setting}.context, or {setting}.prepare."
            )
        if self.store is None and self.graph.store is None and needs.needs_store(self.family):
            return (
                f"The graph {self.name} needs its application's long-term store. Set {setting}.store, or "
                f"{setting}.prepare."
            )
        return None

    @property
    def has_no_store(self) -> bool:
        """One that is compiled into the graph and lives in memory is not the application's, but an empty twin of it."""
        return self.store is None and isinstance(self.graph.store, InMemoryStore | None)

    @cached_property
    def lacks(self) -> frozenset[str]:
        """See `Thread.lacks`. Only a run can tell what a hook gives."""
        unset = {"missing_context": self.context is None, "missing_store": self.has_no_store}
        unset["missing_config"] = self.configurable is None and not self.built_in
        return frozenset(cause for cause, is_unset in unset.items() if is_unset and not self.prepare)

    @cached_property
    def missing_config(self) -> str | None:
        """LangGraph stores only a config's texts, numbers and booleans, and nothing shows that it had other values."""
        if self.configurable is not None or self.prepare or self.built_in:
            return None
        reader = "its factory" if self.factory_reads_config else needs.config_reader(self.graph)
        return reader and (
            f"The graph {self.name} reads its config, in {reader}, and LangGraph stores only a config's texts, numbers "
            f"and booleans. Set graphs.{self.name}.configurable or graphs.{self.name}.prepare; configurable = {{}} "
            "says that the application passes nothing more."
        )

    def missing_for(self, keys: Mapping[str, Any]) -> str | None:
        """What stands in the way of every run of a thread with these config keys."""
        return self.missing or (None if is_begun_by_desk(keys) else self.missing_config)

    def as_built_for(self, thread: Thread) -> "Attached":
        """This, with the graph that its factory builds from the thread's keys.

        It is for looking at, not for running.
        """
        return self._built(canonical(carried_over(thread.keys))) if self.factory else self

    @cached_property
    def _built(self) -> Callable[[str], "Attached"]:
        @lru_cache(maxsize=64)
        def build(keys: str) -> Attached:
            # A factory that fails is reported by the run that needs it.
            with suppress(Exception), ExitStack() as stack:
                assert self.factory is not None
                return replace(
                    self, graph=self.factory({"configurable": {**(self.configurable or {}), **json.loads(keys)}}, stack)
                )
            return self

        return build
