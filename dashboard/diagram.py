"""Draws a graph with Graphviz, in colours that read on light and dark."""

import streamlit as st

from pausedesk.graphs.anatomy import Graph
from pausedesk.graphs.outline import outline

STYLE = """bgcolor=transparent; nodesep=0.22; ranksep=0.3; fontname=Helvetica; fontsize=11; fontcolor="#7b8794";
node [shape=box, style="rounded,filled", fontname=Helvetica, fontsize=11, height=0.32, penwidth=0,
      fillcolor="#dfe7ea", fontcolor="#17232b"];
edge [color="#8a97a1", arrowsize=0.6];"""
MARKED = 'fillcolor="#13897b", fontcolor=white'
ENDPOINT = 'shape=circle, label="", width=0.16, height=0.16, fillcolor="#8a97a1"'


def draw(graph: Graph, *, marked: str | None = None) -> None:
    shape = outline(graph)
    lines = [
        f"{quote(node)} [{ENDPOINT if node in ('__start__', '__end__') else MARKED if node == marked else ''}]"
        for node in shape.nodes
    ]
    lines += [f"{quote(a)} -> {quote(b)} [{'style=dashed' if chosen else ''}]" for a, b, chosen in shape.edges]
    st.graphviz_chart(f"digraph {{ rankdir=LR; {STYLE} {'; '.join(lines)} }}")


def quote(text: str) -> str:
    """A name as a DOT string that Graphviz shows as it is."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return f'"{escaped}"'
