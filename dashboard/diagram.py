"""Draws a graph with Graphviz, in colours that read on light and dark."""

import streamlit as st

from pausedesk.graphs.drawing import Subgraph, drawing_of
from pausedesk.graphs.outline import Drawing
from pausedesk.graphs.subgraphs import Graph

STYLE = """bgcolor=transparent; nodesep=0.22; ranksep=0.3; fontname=Helvetica; fontsize=11; fontcolor="#7b8794";
node [shape=box, style="rounded,filled", fontname=Helvetica, fontsize=11, height=0.32, penwidth=0.7,
      color="#9fb0b8", fillcolor="#eef2f4", fontcolor="#17232b"];
edge [color="#8a97a1", arrowsize=0.6];"""
GUARDED = 'fillcolor="#f3cf94"'
ENDPOINT = 'shape=circle, label="", width=0.16, height=0.16, fillcolor="#8a97a1"'
FRAME = 'style="rounded,filled"; color="#13897b80"; fillcolor="#13897b14"; labeljust=l'
_ENDS = ("__start__", "__end__")


def draw_opened(graph: Graph, subgraphs: tuple[Subgraph, ...]) -> None:
    """Draw the graph, with each node that contains subgraphs as a frame around them."""
    st.graphviz_chart(f"digraph {{ compound=true; {STYLE} {_statements(graph, subgraphs, 'n')} }}")


def quote(text: str) -> str:
    """A name as a DOT string that Graphviz shows as it is."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return f'"{escaped}"'


def _statements(graph: Graph, subgraphs: tuple[Subgraph, ...], prefix: str) -> str:
    """The DOT statements for a graph. Node ids are numbers, because two subgraphs can use the same node name."""
    drawing, lines = drawing_of(graph), []
    ids = {node: f"{prefix}_{position}" for position, node in enumerate(drawing.nodes)}
    # Graphviz cannot attach an edge to a frame. Such an edge goes to a node inside the frame, and is clipped at its
    # border.
    frames: dict[str, tuple[str, str]] = {}
    for node, own in ids.items():
        if inside := [sub for sub in subgraphs if sub.path[-1] == node]:
            bodies = " ".join(_statements(sub.graph, sub.inner, f"{own}_{at}") for at, sub in enumerate(inside))
            lines.append(f"subgraph cluster_{own} {{ label={quote(node)}; {FRAME}; {bodies} }}")
            frames[node] = _end_id(inside[0], f"{own}_0", 0), _end_id(inside[0], f"{own}_0", -1)
        else:
            look = ENDPOINT if node in _ENDS else GUARDED if node in drawing.guarded else ""
            lines.append(f"{own} [label={quote(node)} {look}]")
    loops = _back_edges(drawing)
    for source, target, chosen in drawing.edges:
        marks = ["style=dashed"] if chosen else []
        if (source, target) in loops:
            source, target, marks = target, source, [*marks, "dir=back"]
        tail, head = ids[source], ids[target]
        if source in frames:
            tail, marks = frames[source][1], [*marks, f"ltail=cluster_{tail}"]
        if target in frames:
            head, marks = frames[target][0], [*marks, f"lhead=cluster_{head}"]
        lines.append(f"{tail} -> {head} [{' '.join(marks)}]")
    return "; ".join(lines) + ";"


def _back_edges(drawing: Drawing) -> set[tuple[str, str]]:
    """The edges that lead back towards the start. Left to choose them, Graphviz may put the start at the bottom."""
    edges = {(source, target) for source, target, _ in drawing.edges}
    way, unseen, loops = list(drawing.nodes[:1]), list(drawing.nodes[1:]), set()
    while way:
        if onward := next((node for node in unseen if (way[-1], node) in edges), None):
            unseen.remove(onward)
            way.append(onward)
        else:
            last = way.pop()
            loops |= edges & {(last, earlier) for earlier in way}
    return loops


def _end_id(sub: Subgraph, prefix: str, end: int) -> str:
    """The id of the first or the last node that is drawn for a subgraph."""
    nodes = drawing_of(sub.graph).nodes
    own = f"{prefix}_{end % len(nodes)}"
    inner = next((other for other in sub.inner if other.path[-1] == nodes[end]), None)
    return _end_id(inner, f"{own}_0", end) if inner else own
