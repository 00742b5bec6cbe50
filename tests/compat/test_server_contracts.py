"""The contract suites of `Connection`, `Backend` and `Resumer`, on real servers."""

import inspect
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.contract import test_backend, test_connection, test_resumer
from tests.contract.test_backend import nested  # noqa: F401
from tests.support.servers import PROGRAMS, Application

globals().update(
    (name, test)
    for suite in (test_backend, test_connection, test_resumer)
    for name, test in vars(suite).items()
    if name.startswith("test_")
    and {"world", "way", "graph_way"} & inspect.signature(test).parameters.keys()
    # A server has the graph, and gives a delta channel's value itself. The shapes test that.
    and name != "test_the_log_gives_the_writes_of_a_delta_channel"
)


@pytest.fixture(params=PROGRAMS)
def app(request, guarded_servers):
    with closing((application := Application(guarded_servers[request.param])).http):
        yield application


@pytest.fixture
def world(app, make_desk):
    def connected(graph=None):
        return make_desk(server=app.settings()).connection

    return SimpleNamespace(app=app, backend=connected().backend, resumer=connected)


@pytest.fixture
def way(app, make_desk):
    desk = make_desk(sources={"app": {"server": app.settings()}})
    return SimpleNamespace(app=app, desk=desk, carry=lambda thread_id, graph: desk.applier.apply(thread_id))


@pytest.fixture
def graph_way(way):
    return way
