"""A graph's nodes and edges, for drawing."""

from dataclasses import dataclass
from functools import cache

from pausedesk.graphs.anatomy import Graph


@dataclass(frozen=True)
class Outline:
    nodes: tuple[str, ...]
    edges: tuple[tuple[str, str, bool], ...]
    """From, to, and whether the graph chooses it as it runs."""


@cache
def outline(graph: Graph) -> Outline:
    try:
        drawing = graph.get_graph()
    except Exception:
        # LangGraph finds the edges by a dry run, which some channels and reducers cannot take.
        return Outline(tuple(graph.nodes), ())
    return Outline(tuple(drawing.nodes), tuple((edge.source, edge.target, edge.conditional) for edge in drawing.edges))
