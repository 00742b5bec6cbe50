"""A server's assistants, in place of loaded graphs: what can be launched, and how each is drawn."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from pausedesk.connections.server.client import Broken, Forbidden, Json, Rejected, Server
from pausedesk.errors import BadInput
from pausedesk.graphs.attached import Attached
from pausedesk.graphs.outline import Description, Drawing, Keys, Outline
from pausedesk.graphs.registry import Registry
from pausedesk.models.data import NAME_LIMIT, cut, storable
from pausedesk.models.threads import Level, Thread

START, END = "__start__", "__end__"


class Assistants(Registry):
    """It is empty until `refresh` is first called, so that a desk opens while its server is down."""

    def __init__(self, server: Server, identity: str) -> None:
        """`identity` is a hash of the headers, since another identity may see other threads."""
        super().__init__(())
        self._server, self._identity = server, identity
        self._ids: dict[str, str] = {}
        self._refusal: str | None = None

    @property
    def signature(self) -> str:
        return self._identity

    def refresh(self) -> None:
        self._server.forget_info()
        try:
            listed, self._refusal = self._server.assistants(), None
        # Threads are listed and resumed all the same, as when an identity is allowed threads and no assistants.
        except (Forbidden, Rejected, Broken) as refusal:
            self._refusal = str(refusal)
            return
        named: dict[str, Json] = {}
        # The assistant that the server makes for each graph goes by the graph's name.
        for each in sorted(listed, key=lambda each: (not _is_default(each), each["created_at"])):
            name = each["graph_id"] if _is_default(each) else f"{each['graph_id']}/{each.get('name') or 'Untitled'}"
            named[_name(name if _name(name) not in named else f"{each['graph_id']}/{each['assistant_id']}")] = each
        self._ids = {name: each["assistant_id"] for name, each in named.items()}
        self.graphs = {name: self._attached(name, each) for name, each in sorted(named.items())}

    def get(self, name: str) -> Attached:
        if name not in self.graphs:
            self.refresh()
        if name in self.graphs:
            return self.graphs[name]
        known = ", ".join(self.graphs) or "none"
        raise BadInput(self._refusal or f"The server has no assistant named {name!r}. It has: {known}")

    def id_of(self, name: str) -> str:
        self.get(name)
        return self._ids[name]

    def may_stop(self, settings: Json) -> bool:
        """Whether a run with these settings has a breakpoint at any depth, or the server does not tell."""
        nodes = _or_nothing(partial(self._server.drawing, settings["assistant_id"], xray=True)).get("nodes")
        given = settings.get("interrupt_before") or settings.get("interrupt_after")
        return bool(given) or not nodes or any("__interrupt" in (node.get("metadata") or {}) for node in nodes)

    def owner(self, thread: Thread) -> tuple[str | None, str | None]:
        """A thread goes by its graph's name whichever assistant runs it, so that a policy covers them all."""
        name = thread.metadata.get("graph_id")
        return (_name(name), None) if isinstance(name, str) else (None, "The server names no graph for this thread.")

    def graph_at(self, thread: Thread, levels: Sequence[Level]) -> Outline | None:
        own = (name for name, key in self._ids.items() if key == thread.metadata.get("assistant_id"))
        attached = self.graphs.get(next(own, thread.graph or ""))
        outline = attached.graph if attached else None
        for level in levels[:-1]:
            outline = outline.description.subgraphs.get(level.node) if isinstance(outline, Outline) else None
        return outline if isinstance(outline, Outline) else None

    def _attached(self, name: str, assistant: Json) -> Attached:
        outline = Outline(partial(_describe, self._server, assistant["assistant_id"]))
        description = assistant.get("description") or ""
        return Attached(name=name, graph=outline, description=description, served_as=_name(assistant["graph_id"]))


def _is_default(assistant: Json) -> bool:
    return (assistant.get("metadata") or {}).get("created_by") == "system"


def _name(text: str) -> str:
    return storable(cut(text, NAME_LIMIT))


def _describe(server: Server, assistant_id: str) -> Description:
    below = _or_nothing(partial(server.subgraph_schemas, assistant_id))
    # Aegra takes no depth here, so every subgraph is cut out of the one drawing that has them all opened.
    opened = cache(lambda: _or_nothing(partial(server.drawing, assistant_id, xray=True)))

    def described(path: tuple[str, ...], drawn: Json, schemas: Json) -> Description:
        drawing, subgraphs = _drawing(drawn, path), {}
        for node in drawing.nodes:
            if (own := below.get("|".join(inner := (*path, node)))) is not None and _drawing(opened(), inner).nodes:
                subgraphs[node] = Outline(partial(described, inner, opened(), own))
        return Description(drawing, _keys(schemas), _input_schema(schemas), subgraphs)

    drawn = _or_nothing(partial(server.drawing, assistant_id, xray=False))
    return described((), drawn, _or_nothing(partial(server.schemas, assistant_id)))


def _or_nothing(call: Callable[[], Json]) -> Json:
    """A server fails on some graphs, which it can run all the same."""
    with suppress(Rejected, Broken, Forbidden):
        return call()
    return {}


def _drawing(drawn: Json, path: tuple[str, ...]) -> Drawing:
    """The graph at a path, from a drawing whose node ids are paths such as `outer:inner:node`."""
    prefix = "".join(f"{node}:" for node in path)

    def own(node_id: Any) -> str | None:
        return str(node_id).removeprefix(prefix).partition(":")[0] if str(node_id).startswith(prefix) else None

    listed = drawn.get("nodes") or ()
    nodes = dict.fromkeys(name for node in listed if (name := own(node["id"])))
    edges = {}
    for edge in drawn.get("edges") or ():
        source, target = own(edge["source"]), own(edge["target"])
        is_inside_a_node = source == target and str(edge["source"]) != f"{prefix}{source}"
        if (source or target) and not is_inside_a_node:
            # An edge that crosses the frame is chosen, if at all, by the graph outside.
            edges[source or START, target or END] = bool(source and target and edge.get("conditional"))
    held = (str(node["id"]).removeprefix(prefix) for node in listed if "__interrupt" in (node.get("metadata") or {}))
    inner = [node for node in nodes if node not in (START, END)]
    return Drawing(
        (START, *inner, END) if inner else (),
        tuple((source, target, chosen) for (source, target), chosen in edges.items()),
        frozenset(held).intersection(nodes),
    )


def _keys(schemas: Json) -> Keys | None:
    taken, given, state = (
        (schemas.get(f"{kind}_schema") or {}).get("properties") for kind in ("input", "output", "state")
    )
    if taken is None or given is None or state is None:
        return None
    return Keys(
        input=tuple(taken), private=tuple(key for key in state if key not in taken | given), output=tuple(given)
    )


def _input_schema(schemas: Json) -> Json | None:
    """Where the server cannot describe a graph's input, that is at most its whole state."""
    if schemas.get("input_schema") or not (state := schemas.get("state_schema")):
        return schemas.get("input_schema")
    # The server gives each key of a state the default null, which a form would send and a reducer would fail on.
    fields = state.get("properties", {}).items()
    return dict(state, properties={key: {k: v for k, v in field.items() if k != "default"} for key, field in fields})
