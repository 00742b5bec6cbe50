"""Someone's application, beside a desk that has its graph."""

import pytest

from pausedesk.graphs.registry import Attached
from tests.support.shapes import ORDER


def config(thread_id="t", **more):
    return {"configurable": {"thread_id": thread_id, **more}}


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
        return graph, make_desk([Attached(name="app", graph=graph)], **settings or {})

    return start


def log_of(graph):
    return graph.get_state(config()).values["log"]
