"""Someone's application, beside a desk that has its graph."""

from contextlib import suppress
from uuid import uuid4

import pytest
from langgraph.types import Command

from pausedesk.graphs.attached import Attached
from tests.support.named_graphs import NAMED
from tests.support.shapes import ORDER


def config(thread_id="t", **more):
    return {"configurable": {"thread_id": thread_id, **more}}


class LocalApplication:
    """Runs the named graphs on a saver. `servers.Application` does the same on a server."""

    def __init__(self, saver):
        self.saver = saver

    def graph(self, name):
        return NAMED[name](self.saver)

    def new_thread(self):
        return str(uuid4())

    def run(self, thread_id, graph, input=None, command=None, config=None):
        keys = {"thread_id": thread_id} | (config or {}).get("configurable", {})
        with suppress(ZeroDivisionError):
            self.graph(graph).invoke(Command(**command) if command else input, {"configurable": keys})

    def start(self, graph, **options):
        self.run(thread_id := self.new_thread(), graph, input=ORDER, **options)
        return thread_id

    def answer(self, thread_id, graph, answer):
        self.run(thread_id, graph, command={"resume": answer})

    def question_ids(self, thread_id, graph):
        return [question.id for question in self.graph(graph).get_state(config(thread_id)).interrupts]

    def log(self, thread_id, graph):
        return self.graph(graph).get_state(config(thread_id)).values["log"]

    def checkpoints(self, thread_id):
        places = [saved.config["configurable"] for saved in self.saver.list(config(thread_id))]
        return [(at["checkpoint_ns"], at["checkpoint_id"]) for at in places]

    def delete(self, thread_id):
        self.saver.delete_thread(thread_id)


@pytest.fixture
def saver(place):
    with place.app_saver() as opened:
        yield opened


@pytest.fixture
def started(saver, make_desk):
    """Compiles a builder, starts the thread "t" as the application would, and gives the graph and a desk."""

    def start(builder, given=ORDER, *, settings=None, keys=None, **options):
        graph = builder.compile(saver, **options)
        graph.invoke(given, config(**keys or {}))
        return graph, make_desk([Attached(name="app", graph=graph, configurable={})], **settings or {})

    return start


def log_of(graph, thread_id="t"):
    return graph.get_state(config(thread_id)).values["log"]
