"""`--server` before any server answers: its settings, its secrets, and a desk that opens all the same."""

from contextlib import closing
from pathlib import Path

import pytest

from pausedesk.connections.server.client import Server
from pausedesk.errors import BadInput, Unavailable
from pausedesk.models.inbox import PauseQuery
from pausedesk.sections import ServerSettings
from pausedesk.settings import FILE, load_settings
from tests.support.acting import ADMIN
from tests.support.postgres import free_port
from tests.support.proxy import Proxy

SECRET = "generated-secret"


@pytest.fixture
def nowhere():
    return f"http://127.0.0.1:{free_port()}"


@pytest.fixture
def mock(nowhere):
    with closing(Proxy(nowhere)) as proxy:
        yield proxy


def test_the_option_the_variables_and_the_file_add_up(monkeypatch):
    Path(FILE).write_text('[server]\nurl = "http://127.0.0.1:1"\nheaders = {X-Tenant = "red"}\n')
    monkeypatch.setenv("PAUSEDESK_SERVER__HEADERS__X_API_KEY", f"{SECRET}\n")
    settings = load_settings(server={"url": "http://127.0.0.1:2/agents/"})
    headers = {name: value.get_secret_value() for name, value in settings.server.headers.items()}
    assert (settings.server.url, headers) == ("http://127.0.0.1:2/agents", {"x-tenant": "red", "x-api-key": SECRET})
    assert (settings.has_demos, SECRET in repr(settings)) == (False, False)


@pytest.mark.parametrize(
    "server",
    [
        {"url": "127.0.0.1:2024"},
        {"url": "http://127.0.0.1:port"},
        {"url": f"http://me:{SECRET}@127.0.0.1"},
        {"url": f"http://127.0.0.1?key={SECRET}"},
        {"headers": {"x-api-key": f"{SECRET}\nx-more: 1"}},
        {"headers": {"x-api-key": f"{SECRET}é"}},
        {"headers": {"x api key": SECRET}},
        {"headers": f"x-api-key: {SECRET}"},
    ],
)
def test_a_bad_address_or_header_is_refused_and_not_quoted(server):
    with pytest.raises(BadInput, match=r"server\.(url|headers)") as refusal:
        load_settings(server=server)
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize(
    "other",
    [{"checkpoints": "app.sqlite"}, {"demos": True}, {"graphs": {"app": "app.py:graph"}}, {"resume": "application"}],
)
def test_a_server_goes_with_no_other_way_to_connect(make_desk, nowhere, other):
    with pytest.raises(BadInput, match=next(iter(other))):
        make_desk(server={"url": nowhere}, **other)


def test_a_desk_opens_while_its_server_is_down_and_imports_no_graph(make_desk, nowhere):
    Path("langgraph.json").write_text('{"graphs": {"app": "./missing.py:graph"}}')
    desk = make_desk(server={"url": nowhere})
    assert (desk.inbox.page(ADMIN, PauseQuery()).items, desk.registry.problems) == ([], {})
    with pytest.raises(Unavailable, match="cannot be reached"):
        desk.indexer.poll()
    assert desk.monitor.databases() == {"desk database": True, "checkpoint store": False}


@pytest.mark.parametrize(
    "quoted", [f'Bearer {SECRET}"', f'{SECRET}"', f'{{"detail": [{{"input": "Bearer {SECRET}\\""}}]}}']
)
def test_an_error_that_quotes_a_header_hides_it(mock, quoted):
    mock.rule = lambda *_: (401, quoted)
    settings = ServerSettings(url=mock.url, headers={"Authorization": f'Bearer {SECRET}"'})
    with closing(Server(settings)) as server, pytest.raises(Unavailable, match="••") as refusal:
        server.search("updated_at", 1)
    assert (SECRET in str(refusal.value), refusal.value.__suppress_context__) == (False, True)


def test_a_langsmith_key_in_the_environment_is_not_sent(mock, monkeypatch):
    monkeypatch.setenv("LANGSMITH_API_KEY", SECRET)
    mock.rule = lambda *_: "delay"
    with closing(Server(ServerSettings(url=mock.url))) as server, pytest.raises(Unavailable):
        server.search("updated_at", 1)
    assert {request.headers.get("x-api-key") for request in mock.delayed} == {None}
