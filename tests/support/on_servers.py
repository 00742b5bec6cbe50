"""Fixtures for the tests against real servers. Each test runs once on the Agent Server and once on Aegra."""

from contextlib import ExitStack, closing
from datetime import timedelta
from itertools import product

import pytest

from pausedesk.connections.server import sendings
from pausedesk.models.data import now
from tests.support.proxy import Proxy
from tests.support.servers import PROGRAMS, Application, serving


def both_servers(tmp_path_factory, **options):
    if missing := [kind for kind, program in PROGRAMS.items() if not program.exists()]:
        pytest.skip(f"{' and '.join(missing)} must be installed: run `make compat`")
    with ExitStack() as stack:
        started = {
            kind: stack.enter_context(serving(kind, tmp_path_factory.mktemp(kind), **options)) for kind in PROGRAMS
        }
        for served in started.values():
            served.wait()
        yield started


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    yield from both_servers(tmp_path_factory)


@pytest.fixture(scope="session")
def guarded_servers(tmp_path_factory):
    yield from both_servers(tmp_path_factory, is_guarded=True)


@pytest.fixture(params=list(product(PROGRAMS, [True, False])), ids=lambda way: f"{way[0]}-{'un' * (not way[1])}guarded")
def either_app(request):
    """The same as `app`, on a server with the guard and on one without."""
    kind, is_guarded = request.param
    application = Application(request.getfixturevalue("guarded_servers" if is_guarded else "servers")[kind])
    with closing(application.http):
        yield application


@pytest.fixture(params=PROGRAMS)
def app(request, servers):
    """The application, with an identity and so with threads of its own."""
    application = Application(servers[request.param])
    with closing(application.http):
        yield application


@pytest.fixture
def server_desk(app, make_desk):
    """A desk with the application's own identity."""
    return make_desk(server=app.settings())


@pytest.fixture
def proxy_to():
    with ExitStack() as stack:
        yield lambda app: stack.enter_context(closing(Proxy(app.served.url)))


@pytest.fixture
def proxy(app, proxy_to):
    return proxy_to(app)


@pytest.fixture
def an_hour_passes(monkeypatch):
    return lambda: monkeypatch.setattr(sendings, "now", lambda: now() + timedelta(hours=1))


@pytest.fixture
def proxied_desk(app, proxy, make_desk):
    return make_desk(server=app.settings(url=proxy.url))
