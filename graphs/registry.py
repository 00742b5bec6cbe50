"""The loaded graphs, and which of them a thread belongs to."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from pausedesk.errors import BadInput
from pausedesk.graphs import subgraphs
from pausedesk.graphs.attached import Attached
from pausedesk.graphs.subgraphs import Graph
from pausedesk.models.data import NAME_LIMIT, cut, digest, storable
from pausedesk.models.threads import GRAPH_KEY, Level, Thread


class Registry:
    def __init__(self, graphs: Iterable[Attached], problems: Mapping[str, str] | None = None) -> None:
        self.graphs = {attached.name: attached for attached in graphs}
        self.problems = dict(problems or {})
        """Why a graph of `langgraph.json` did not load, by name."""
        self._members = [(name, member) for name, attached in self.graphs.items() for member in attached.family]
        self.task_names = frozenset().union(*(subgraphs.task_names(member) for _, member in self._members))
        self._claims = [attached for attached in self.graphs.values() if attached.threads]

    @property
    def signature(self) -> str:
        """Changes with anything that changes what the desk makes of a thread."""
        layouts = [
            [name, sorted(graph.channels), graph.interrupt_before_nodes, graph.interrupt_after_nodes]
            for name, graph in self._members
        ]
        return digest([layouts, sorted(self.task_names), [[a.name, a.threads] for a in self._claims]])

    def get(self, name: str) -> Attached:
        if name in self.graphs:
            return self.graphs[name]
        loaded = ", ".join(self.graphs) or "none"
        hint = "The built-in graphs need --demos on another application's store. " * all(
            not a.built_in for a in self.graphs.values()
        )
        raise BadInput(self.problems.get(name) or f"No graph named {name!r} is loaded. {hint}Loaded graphs: {loaded}")

    def graph_at(self, thread: Thread, levels: Sequence[Level]) -> Graph | None:
        """The graph or subgraph of the last of the levels, if it is known."""
        attached = self.graphs.get(thread.graph or "")
        return attached.matcher.at(levels) if attached else None

    def owner(self, thread: Thread) -> tuple[str | None, str | None]:
        """The name of the thread's graph, if known, and why the thread cannot be resumed, if it cannot."""
        named = thread.metadata.get(GRAPH_KEY) or thread.metadata.get("graph_id")
        named = storable(cut(named, NAME_LIMIT)) if isinstance(named, str) else None
        claiming = [attached for attached in self._claims if fnmatchcase(thread.id, attached.threads or "")]
        if not claiming and named in self.graphs:
            claiming = [self.graphs[named]]
        candidates = claiming or [a for a in self.graphs.values() if not (a.built_in or a.threads)]
        known_as = claiming[0].name if len(claiming) == 1 else named
        if not candidates:
            missing = f"The graph {known_as} is not loaded" if known_as else "No graph is loaded for this thread"
            if self.problems:
                failed = named if named in self.problems else " and ".join(self.problems)
                return known_as, f"{missing}. langgraph.json names {failed}, which failed to load."
            fix = "Attach it with --graph NAME=path/to/file.py:attr"
            return known_as, f"{missing}. {fix}, or add --resume application if your application resumes it."
        # A graph that is known to own the thread may have gained and lost other nodes and keys since.
        misfits = {a.name: a.matcher.misfit(thread, strict=not (a.built_in or a.threads)) for a in candidates}
        fitting = [name for name, misfit in misfits.items() if misfit is None]
        # A factory can build other nodes for this thread's keys than it did for none.
        rebuilt = (a.as_built_for(thread) for a in candidates if a.factory and thread.pauses)
        fitting = fitting or [a.name for a in rebuilt if a.matcher.misfit(thread, strict=not a.threads) is None]
        if agent := thread.metadata.get("lc_agent_name"):
            fitting = [name for name in fitting if self.graphs[name].graph.name in (agent, "LangGraph")]
        if len(fitting) == 1:
            return fitting[0], None
        if fitting:
            fix = (
                'Have the application name the graph in its config, as metadata={"graph_id": NAME}. '
                "Or give each a `threads` pattern in pausedesk.toml, or load only the right one."
            )
            return None, f"The graphs {' and '.join(fitting)} all fit this thread. {fix}"
        reasons = "; ".join(f"{name} {misfit or 'is another agent'}" for name, misfit in misfits.items())
        return known_as, f"No loaded graph is the one that paused: {reasons}."
