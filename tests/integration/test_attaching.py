"""Loading an application's graphs, and resuming each thread only with its own."""

import json
import textwrap
import threading
from pathlib import Path
from typing import TypedDict

import pytest
from langgraph.graph import START, StateGraph

from pausedesk.errors import Refused
from pausedesk.graphs.attached import Attached
from pausedesk.graphs.inputs import input_schema
from tests.support.acting import decide, listed
from tests.support.foreign import config, log_of
from tests.support.shapes import ORDER, asks, chain, notes, review

PROJECT = """
    import operator
    from contextlib import asynccontextmanager
    from dataclasses import dataclass
    from typing import Annotated, TypedDict

    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.func import entrypoint
    from langgraph.graph import START, StateGraph
    from langgraph.runtime import Runtime
    from langgraph.types import interrupt

    from store import keep

    class State(TypedDict):
        log: Annotated[list, operator.add]

    @dataclass
    class Context:
        region: str = "nowhere"

    def ask(state, runtime: Runtime[Context]):
        print("noise on standard output")
        keep(interrupt("ship?"), runtime.context and runtime.context.region)

    async def ask_async(state, runtime: Runtime[Context]):
        ask(state, runtime)

    def build(node):
        return StateGraph(State, context_schema=Context).add_node("ask", node).add_edge(START, "ask")

    builder = build(ask)
    graph = builder.compile(InMemorySaver())
    async_graph = build(ask_async).compile()

    def factory(checkpointer):
        return builder.compile(checkpointer)

    async def async_factory(config):
        return async_graph

    @asynccontextmanager
    async def managed_factory():
        yield async_graph

    @entrypoint()
    def flow(given):
        keep(interrupt("ship?"), None)

    def needy(database):
        return graph
"""
STORE = """
    import json, pathlib

    def keep(*facts):
        pathlib.Path("kept.json").write_text(json.dumps(facts))
"""


@pytest.fixture
def project(place, saver):
    """A project with its own `graphs` and `store` packages."""
    for name, source in {"graphs/__init__.py": "", "graphs/app.py": PROJECT, "store/__init__.py": STORE}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(textwrap.dedent(source))

    def approve(*options):
        """Launch a thread and approve it. Gives what the node kept."""
        place.run("launch", "app", "--input", '{"log": []}', *options, foreign=True)
        [pause] = place.json("pending", *options, foreign=True)
        place.run("decide", pause["id"], "--as", "reviewer-1", "--approve", *options, foreign=True)
        return json.loads(Path("kept.json").read_text())

    return approve


@pytest.mark.parametrize(
    "target",
    [
        "graphs/app.py:graph",
        "graphs.app:builder",
        "graphs.app:async_graph",
        "graphs.app:factory",
        "./graphs/app.py:async_factory",
        "graphs.app:managed_factory",
        "graphs.app:flow",
    ],
)
def test_any_kind_of_target_is_launched_and_resumed(project, target):
    assert project("--graph", f"app={target}") == [True, None]


def test_the_settings_give_a_graph_its_context(project):
    Path("pausedesk.toml").write_text("[graphs.app]\ntarget = 'graphs/app.py:graph'\ncontext = {region = 'eu'}")
    assert project() == [True, "eu"]


def test_langgraph_json_is_used_and_one_broken_graph_there_stops_no_other(project):
    graphs = {"app": {"path": "./graphs/app.py:graph"}, "broken": "./graphs/gone.py:graph"}
    Path("langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))
    assert project() == [True, None]


@pytest.mark.parametrize(("metadata", "problems"), [({"graph_id": "broken"}, 1), ({}, 2)])
def test_a_pause_points_to_the_graph_that_failed_to_load(place, saver, metadata, problems):
    Path("langgraph.json").write_text(json.dumps({"graphs": {"broken": "./gone.py:graph"}}))
    chain(confirm=asks("ship?")).compile(saver).invoke({"log": []}, config() | {"metadata": metadata})
    [pause] = place.json("pending", foreign=True)
    assert pause["read_only"].endswith("langgraph.json names broken, which failed to load.")
    printed = place.run("doctor", foreign=True, status=1).stdout
    assert (printed.count("PROBLEM"), "gone.py does not exist" in printed, "--graph" in printed) == (
        problems,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("app=graphs/gone.py:graph", "gone.py does not exist"),
        ("app=graphs/app.py:grahp", "no attribute 'grahp'. Did you mean: builder, graph, async_graph"),
        ("app=graphs/app.py:operator", "it is a module, not a graph"),
        ("app=graphs/app.py:needy", "its factory needs 'database'"),
        ("app=graphs/app.py", "as path/to/file.py:attr"),
        ("graphs/app.py:graph", "as NAME=path/to/file.py:attr"),
    ],
)
def test_a_target_that_cannot_be_loaded_says_why(project, place, option, cause):
    assert cause in place.run("pending", "--graph", option, foreign=True, status=2).stderr


def test_without_its_graph_decide_exits_3_and_leaves_the_thread_untouched(project, saver, place):
    chain(confirm=asks("ship?")).compile(saver).invoke({"log": []}, config())
    before = place.app_sql("SELECT * FROM writes"), place.app_sql("SELECT * FROM checkpoints")
    [pause] = place.json("pending", foreign=True)
    for options, cause in (((), "No graph is loaded"), (("--graph", "app=graphs.app:graph"), "has no node 'confirm'")):
        done = place.run("decide", pause["id"], "--as", "reviewer-1", "--approve", *options, foreign=True, status=3)
        assert cause in done.stderr
    assert (place.app_sql("SELECT * FROM writes"), place.app_sql("SELECT * FROM checkpoints")) == before


def test_a_node_renamed_inside_a_subgraph_makes_the_pause_read_only(saver, make_desk):
    chain(review=review().compile()).compile(saver).invoke(ORDER, config())
    renamed = chain(review=chain(score=notes("scored"), confirm=asks("ship?")).compile())
    desk = make_desk([Attached(name="app", graph=renamed.compile())])
    with pytest.raises(Refused, match="subgraph in 'review' that has no node 'approve'"):
        decide(desk, listed(desk)[0].id)


def test_each_thread_is_resumed_by_its_own_graph(saver, make_desk):
    graphs = {
        name: chain(**{name: notes(name)}, ask=asks("ok?"), end=notes(f"{name} ends")).compile(saver)
        for name in ("orders", "returns")
    }
    for name, graph in graphs.items():
        graph.invoke(ORDER, config(name))
    desk = make_desk([Attached(name=name, graph=graph) for name, graph in graphs.items()])
    for item in listed(desk):
        assert item.graph == item.thread_id
        decide(desk, item.id)
    assert [graph.get_state(config(name)).values["log"][-1] for name, graph in graphs.items()] == [
        "orders ends",
        "returns ends",
    ]


def test_twins_are_not_guessed_between_until_a_pattern_tells_them_apart(saver, make_desk):
    first, second = (chain(ask=asks("ok?"), end=notes(name)).compile(saver) for name in ("first", "second"))
    second.invoke(ORDER, config())
    desk = make_desk([Attached(name="first", graph=first), Attached(name="second", graph=second)])
    with pytest.raises(Refused, match="first and second all fit"):
        decide(desk, listed(desk)[0].id)
    desk = make_desk([Attached(name="first", graph=first), Attached(name="second", graph=second, threads="t*")])
    decide(desk, listed(desk)[0].id)
    assert log_of(second)[-1] == "second"


def test_a_state_that_pydantic_cannot_describe_still_has_a_form():
    class State(TypedDict):
        order: str
        count: int
        lock: threading.Event

    graph = StateGraph(State).add_node("work", lambda state: {}).add_edge(START, "work").compile()
    properties = input_schema(Attached(name="app", graph=graph))["properties"]
    assert properties == {"order": {"type": "string"}, "count": {"type": "integer"}, "lock": {}}
