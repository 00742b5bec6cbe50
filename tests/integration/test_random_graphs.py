"""Random nestings, fan-outs and answer orders: the listing is what the runs really asked."""

import operator
import os
from collections import Counter
from contextlib import ExitStack
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from pausedesk.graphs.attached import Attached
from tests.support.acting import ADMIN, decide, value
from tests.support.desks import open_desk
from tests.support.foreign import config

pytestmark = pytest.mark.both_databases
# For a long run, with new examples each time.
EXAMPLES = int(os.environ.get("RANDOM_GRAPHS", 0))


class State(TypedDict, total=False):
    tag: str
    done: Annotated[list, operator.add]


class Output(TypedDict):
    done: list


def graphs_of(nodes):
    return st.tuples(st.sampled_from(["chain", "parallel", "join", "send"]), st.lists(nodes, min_size=1, max_size=3))


NODES = st.recursive(
    st.tuples(st.just("ask"), st.integers(0, 2)),
    lambda nodes: st.tuples(st.sampled_from(["node", "call", "twice"]), graphs_of(nodes)),
    max_leaves=4,
)


class Model:
    """Builds the graph. Its nodes note each question as they ask it, and each answer as they get it."""

    def __init__(self):
        self.open, self.got = {}, {}

    def build(self, spec, path=()):
        layout, nodes = spec
        builder, names = StateGraph(State, output_schema=Output), [f"n{at}" for at in range(len(nodes))]
        for name, node in zip(names, nodes, strict=True):
            builder.add_node(name, self.node(node, (*path, name)))
        if layout == "send":
            builder.add_conditional_edges(
                START, lambda s: [Send(n, {"tag": s["tag"] + c}) for n in names for c in "ab"]
            )
        for before, name in zip([START, *names], names if layout != "send" else [], strict=False):
            if layout == "join" and name == names[-1] and len(names) > 1:
                builder.add_edge(names[:-1], name)
            else:
                builder.add_edge(before if layout == "chain" else START, name)
        return builder

    def node(self, spec, path):
        kind, inner = spec
        if kind == "ask":
            return lambda state, config: self.ask(inner, path, state["tag"], config)
        child = self.build(inner, path).compile()
        if kind == "node":
            return child
        calls = "12" if kind == "twice" else "1"
        return lambda state: {"done": [len(child.invoke({"tag": state["tag"] + call})) for call in calls]}

    def ask(self, count, path, tag, config):
        for number in range(count):
            question = f"{'/'.join(path)} {tag} {number}"
            self.open[question] = (path, config["configurable"]["checkpoint_ns"].rpartition("|")[0], tag)
            self.got[question] = interrupt(question)
            del self.open[question]
        return {"done": [1]}


@pytest.mark.slow
@settings(max_examples=EXAMPLES or 25, derandomize=not EXAMPLES)
@given(spec=graphs_of(NODES), data=st.data())
def test_the_listing_is_what_the_run_asked_and_each_answer_finds_its_question(place, spec, data):
    model, thread_id = Model(), uuid4().hex
    with place.app_saver() as saver, ExitStack() as stack:
        stack.callback(saver.delete_thread, thread_id)
        graph = model.build(spec).compile(saver)
        graph.invoke({"tag": "t"}, config(thread_id))
        with open_desk(place.settings(foreign=True), [Attached(name="app", graph=graph, configurable={})]) as desk:
            for _ in range(6):
                desk.indexer.catch_up()
                found = [pause for _, pause in desk.inbox.fresh(ADMIN, ("waiting", "stopped", "failed"))]
                listing = Counter((p.value, (p.path, p.checkpoint_ns, p.state["tag"])) for p in found)
                assert listing == Counter(model.open.items())
                if not found:
                    break
                pause = data.draw(st.sampled_from(sorted(found, key=lambda pause: pause.value)))
                if data.draw(st.booleans()):
                    assert decide(desk, pause.id, value(pause.value)).status == "applied"
                else:
                    graph.invoke(Command(resume={pause.interrupt_id: pause.value}), config(thread_id))
                assert pause.value in model.got
    assert all(question == answer for question, answer in model.got.items())
