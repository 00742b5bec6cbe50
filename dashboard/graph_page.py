"""One loaded graph, drawn with its subgraphs opened, and what each of them shares and keeps."""

import streamlit as st
from markupsafe import Markup

from pausedesk.dashboard import diagram, render, session, sources
from pausedesk.dashboard.render import tag
from pausedesk.graphs.drawing import Persistence, Subgraph, flatten, keys_of, xray
from pausedesk.graphs.outline import Keys

_PERSISTENCE: dict[Persistence, tuple[render.Tone, str]] = {
    "per call": ("gray", "Starts afresh at each call, and can pause."),
    "per thread": ("blue", "checkpointer=True: remembers its state from call to call."),
    "stateless": ("orange", "checkpointer=False: keeps no checkpoints, so it must not ask."),
    "own checkpointer": ("red", "LangGraph ignores it and uses the parent's."),
    "unknown": ("gray", "The server does not tell."),
}


def page() -> None:
    st.title("Graphs", anchor=False)
    names = session.desk().sources.names
    chosen = st.selectbox("Source", names, key="source", bind="query-params", width=320) if names[1:] else names[0]
    graphs = (source := sources.ready(chosen)).registry.graphs
    for problem in source.registry.problems.values():
        render.notice(problem, "red")
    if not graphs:
        render.notice(source.connection.no_graphs)
        return
    attached = graphs[st.selectbox("Graph", graphs, key="name", bind="query-params", width=320)]
    render.text(attached.description)
    subgraphs = xray(attached.graph)
    drawing, listing = st.columns((5, 4), gap="medium")
    with drawing:
        st.caption("A frame is a subgraph, a dashed edge is chosen as the graph runs, and amber marks a breakpoint.")
        diagram.draw_opened(attached.graph, subgraphs)
    with listing:
        with st.container(border=True):
            render.html(tag("div.lead", "Parent graph"), render.facts(_key_facts(keys_of(attached.graph))))
        for position, sub in enumerate(flatten(subgraphs)):
            with st.container(border=True, key=f"subgraph-{position}"):
                _subgraph(sub)


def _subgraph(sub: Subgraph) -> None:
    tone, meaning = _PERSISTENCE[sub.persistence]
    facts = {
        "Joined": {True: "Directly, on shared keys", False: "Called by the node's code", None: "Unknown"}[sub.direct],
        **_key_facts(sub.keys),
        "Persistence": render.pill(sub.persistence, tone) + tag("span.muted", meaning),
    }
    render.html(tag("div.lead.text", render.path(sub.path)), render.facts(facts))


def _key_facts(keys: Keys | None) -> dict[str, Markup]:
    if keys is None:
        return {"Keys": tag("div.muted", "Unknown: no state schema describes them.")}
    groups = {"Input": keys.input, "Private": keys.private, "Output": keys.output}
    return {
        title: tag("div.mono", ", ".join(names)) if names else tag("div.muted", "none")
        for title, names in groups.items()
    }
