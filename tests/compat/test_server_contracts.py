"""The contract suites of `Backend` and `Resumer`, on real servers."""

import inspect
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from pausedesk.bootstrap.server import connect
from pausedesk.sections import ServerSettings
from pausedesk.store.desk.database import Database
from tests.contract import test_backend, test_resumer
from tests.contract.test_backend import nested  # noqa: F401
from tests.support.servers import PROGRAMS, Application

globals().update(
    (name, test)
    for suite in (test_backend, test_resumer)
    for name, test in vars(suite).items()
    if name.startswith("test_")
    and "world" in inspect.signature(test).parameters
    # A server has the graph, and gives a delta channel's value itself. The shapes test that.
    and name != "test_the_log_gives_the_writes_of_a_delta_channel"
)


@pytest.fixture(params=PROGRAMS)
def world(request, guarded_servers, migrated_sqlite):
    with ExitStack() as stack:
        stack.enter_context(closing((app := Application(guarded_servers[request.param])).http))
        database = stack.enter_context(closing(Database(str(migrated_sqlite))))

        def connected():
            return connect(ServerSettings(**app.settings()), database, "server", stack)

        yield SimpleNamespace(app=app, backend=connected()[1], resumer=lambda graph: connected()[2])
