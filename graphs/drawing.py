"""A graph's nodes and edges for drawing, and what each of its subgraphs shares and keeps."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

from pausedesk.graphs.outline import Drawing, Keys, Outline
from pausedesk.graphs.subgraphs import Graph, subgraphs

Persistence = Literal["per call", "per thread", "stateless", "own checkpointer", "unknown"]


@dataclass(frozen=True, kw_only=True)
class Subgraph:
    path: tuple[str, ...]
    """The nodes on the way down to it."""
    graph: Graph
    direct: bool | None = None
    """It is the node itself, as opposed to being called by the node's code. A server does not tell."""
    keys: Keys | None
    persistence: Persistence = "unknown"
    inner: tuple["Subgraph", ...]


def drawing_of(graph: Graph) -> Drawing:
    return graph.description.drawing if isinstance(graph, Outline) else _drawing_of(graph)


@cache
def _drawing_of(graph: Graph) -> Drawing:
    stops = (graph.interrupt_before_nodes, graph.interrupt_after_nodes)
    guarded = frozenset(node for node in graph.nodes if any(at == "*" or node in at for at in stops))
    try:
        drawing = graph.get_graph()
    except Exception:
        # LangGraph finds the edges by a dry run, which some channels and reducers cannot take.
        return Drawing(tuple(graph.nodes), (), guarded)
    return Drawing(
        tuple(drawing.nodes), tuple((edge.source, edge.target, edge.conditional) for edge in drawing.edges), guarded
    )


def xray(graph: Graph, path: tuple[str, ...] = (), above: tuple[Graph, ...] = ()) -> tuple[Subgraph, ...]:
    """The graph's subgraphs, opened. LangGraph's own `xray` leaves out stateless ones and those inside tools."""
    if isinstance(graph, Outline):
        return tuple(
            Subgraph(path=(*path, node), graph=sub, keys=keys_of(sub), inner=xray(sub, (*path, node)))
            for node, sub in graph.description.subgraphs.items()
        )
    return tuple(
        Subgraph(
            path=(*path, node),
            graph=sub,
            direct=(direct := graph.nodes[node].bound is sub),
            keys=keys_of(sub, graph if direct else None),
            persistence=_persistence(sub),
            inner=xray(sub, (*path, node), (*above, graph)),
        )
        for node in graph.nodes
        for sub in subgraphs(graph, node)
        if sub not in above
    )


def flatten(found: tuple[Subgraph, ...]) -> Iterator[Subgraph]:
    for sub in found:
        yield sub
        yield from flatten(sub.inner)


def keys_of(graph: Graph, parent: Graph | None = None) -> Keys | None:
    """None for a graph with no state schema. One that is a node of `parent` shares only keys that both have."""
    if isinstance(graph, Outline):
        return graph.description.keys
    if (builder := getattr(graph, "builder", None)) is None:
        return None
    taken, given = (
        tuple(key for key in builder.schemas[schema] if parent is None or key in parent.channels)
        for schema in (builder.input_schema, builder.output_schema)
    )
    return Keys(input=taken, private=tuple(key for key in builder.channels if key not in taken + given), output=given)


def _persistence(graph: Graph) -> Persistence:
    if isinstance(graph.checkpointer, bool):
        return "per thread" if graph.checkpointer else "stateless"
    return "per call" if graph.checkpointer is None else "own checkpointer"
