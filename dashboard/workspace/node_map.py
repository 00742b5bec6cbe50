"""A graph from top to bottom with its waiting node marked, as SVG. Streamlit's Graphviz cannot draw in a component."""

from collections import defaultdict
from functools import lru_cache
from itertools import pairwise
from statistics import fmean

from markupsafe import Markup

from pausedesk.dashboard.render import tag
from pausedesk.graphs.drawing import drawing_of
from pausedesk.graphs.outline import Drawing
from pausedesk.graphs.subgraphs import Graph
from pausedesk.models.data import cut

_ROW, _HEIGHT, _GAP, _LETTER, _NAME_LIMIT = 46, 24, 14, 6.4, 28
_ENDS = ("__start__", "__end__")

# A node's name, or an edge's number and a row that the edge passes through.
Stop = str | tuple[int, int]


def svg(graph: Graph, marked: str) -> Markup:
    return _svg(drawing_of(graph), marked)


@lru_cache(maxsize=256)
def _svg(drawing: Drawing, marked: str) -> Markup:
    rows = dict[Stop, int](_rows(drawing).items())
    ways: list[tuple[list[Stop], bool]] = []
    for number, (source, target, chosen) in enumerate(drawing.edges):
        if source != target:
            step = 1 if rows[target] > rows[source] else -1
            passing = [(number, row) for row in range(rows[source] + step, rows[target], step)]
            rows.update({stop: stop[1] for stop in passing})
            ways.append(([source, *passing, target], chosen))
    x = _columns(rows, [pair for stops, _ in ways for pair in pairwise(stops)])
    points = {stop: (x[stop], row * _ROW) for stop, row in rows.items()}
    left = min(x[stop] - _width(stop) / 2 for stop in rows) - 8
    width, height = max(x[stop] + _width(stop) / 2 for stop in rows) + 8 - left, max(rows.values()) * _ROW + 36
    return tag(
        "svg.map",
        *(_edge(stops, points, chosen) for stops, chosen in ways),
        *(_node(name, *points[name], marked=name == marked) for name in drawing.nodes),
        viewBox=f"{left:.0f} -18 {width:.0f} {height}",
        width=f"{width:.0f}",
        role="img",
        aria_label=f"The graph, which waits at {marked}",
    )


def _rows(drawing: Drawing) -> dict[str, int]:
    """Each node goes below all that lead to it, but for the edges that close a loop."""
    onward = defaultdict(list)
    for source, target, _ in drawing.edges:
        onward[source].append(target)
    finished: list[str] = []
    seen: set[str] = set()
    for root in drawing.nodes:
        way = [] if root in seen else [root]
        while way:
            seen.add(way[-1])
            if unseen := [node for node in onward[way[-1]] if node not in seen]:
                way.append(unseen[0])
            else:
                finished.append(way.pop())
    rows: dict[str, int] = {}
    for node in reversed(finished):
        rows[node] = max((row + 1 for above, row in rows.items() if node in onward[above]), default=0)
    return rows


def _columns(rows: dict[Stop, int], links: list[tuple[Stop, Stop]]) -> dict[Stop, float]:
    """Put each stop under those that it is joined to, as far as its neighbours leave room."""
    joined, x = defaultdict(list), dict[Stop, float]()
    for one, other in links:
        joined[one].append(other)
        joined[other].append(one)
    for row in range(max(rows.values()) + 1):
        stops = [stop for stop in rows if rows[stop] == row]
        wanted = {stop: fmean([x[other] for other in joined[stop] if other in x] or [0]) for stop in stops}
        edge = float("-inf")
        for stop in sorted(stops, key=wanted.__getitem__):
            x[stop] = max(wanted[stop], edge + _width(stop) / 2)
            edge = x[stop] + _width(stop) / 2 + _GAP
        drift = fmean(x[stop] - wanted[stop] for stop in stops)
        x.update({stop: x[stop] - drift for stop in stops})
    return x


def _width(stop: Stop) -> float:
    return 0 if isinstance(stop, tuple) else 10 if stop in _ENDS else min(len(stop), _NAME_LIMIT) * _LETTER + 18


def _edge(stops: list[Stop], points: dict[Stop, tuple[float, int]], chosen: bool) -> Markup:
    down = 1 if points[stops[-1]][1] > points[stops[0]][1] else -1
    # An edge that leads back is moved aside, so that it does not hide one that leads forward.
    aside, path = 0 if down > 0 else 10, ""
    for start, end in pairwise(stops):
        (x1, y1), (x2, y2) = points[start], points[end]
        x1, x2 = x1 + aside * isinstance(start, str), x2 + aside * isinstance(end, str)
        y1, y2 = y1 + down * _reach(start), y2 - down * _reach(end)
        middle = (y1 + y2) / 2
        path += f"{'L' if path else 'M'}{x1:.0f} {y1}C{x1:.0f} {middle} {x2:.0f} {middle} {x2:.0f} {y2}"
    arrow = tag("path.arrow", d=f"M{x2:.0f} {y2}l-3 {-5 * down}h6z")
    return tag("path.edge.chosen" if chosen else "path.edge", d=path) + arrow


def _reach(stop: Stop) -> int:
    return 5 if stop in _ENDS else _HEIGHT // 2


def _node(name: str, x: float, y: int, *, marked: bool) -> Markup:
    if name in _ENDS:
        return tag("circle", cx=f"{x:.0f}", cy=y, r=5)
    width = _width(name)
    box = tag("rect", x=f"{x - width / 2:.0f}", y=y - _HEIGHT // 2, width=f"{width:.0f}", height=_HEIGHT, rx=6)
    return tag("g.waits" if marked else "g", box, tag("text", cut(name, _NAME_LIMIT), x=f"{x:.0f}", y=y + 4))
