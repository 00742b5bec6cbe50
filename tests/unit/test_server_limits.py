"""Servers that differ from the two that the tests run: an older LangGraph, short pages, and a hosted back end."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from pausedesk.connections.server import unguarded
from pausedesk.connections.server.client import Server
from pausedesk.connections.server.runs import ServerRun, carrying, signed
from pausedesk.sections import ServerSettings
from tests.support.handing import serving_app


@pytest.mark.parametrize(
    ("version", "is_safe"), [("1.0.10", False), ("1.2.25", True), ("1.10.0a1", True), (None, True)]
)
def test_a_langgraph_without_strict_mode_takes_no_answer_without_the_guard(version, is_safe):
    app = Starlette(routes=[Route("/info", lambda request: JSONResponse({"langgraph_py_version": version}))])
    with serving_app(app) as url, closing(Server(ServerSettings(url=url))) as server:
        pause = SimpleNamespace(kind="question", state={}, path=("ask",))
        assert (unguarded.obstacle(pause, server.langgraph_version) is None) == is_safe


def test_a_short_page_of_history_is_not_taken_for_the_last():
    states = [
        {"checkpoint": {"checkpoint_id": n}, "parent_checkpoint": {"checkpoint_id": n - 1} if n else None}
        for n in range(5)
    ]

    async def two_at_a_time(request):
        before = (await request.json()).get("before") or {"configurable": {"checkpoint_id": 5}}
        return JSONResponse(states[: before["configurable"]["checkpoint_id"]][::-1][:2])

    app = Starlette(routes=[Route("/threads/t/history", two_at_a_time, methods=["POST"])])
    with serving_app(app) as url, closing(Server(ServerSettings(url=url))) as server:
        assert list(server.history("t", "")) == states[::-1]


def test_the_desk_finds_its_run_whichever_metadata_the_server_keeps():
    sent = signed({}, ["decision 1"], [], (), None)
    released = {"config": {"metadata": {"pausedesk_run": {"work": ["decision 1"], "after": None}}}}
    for listed in ({"config": sent["config"]}, {"metadata": sent["metadata"], "config": {"metadata": {}}}, released):
        assert carrying([run := ServerRun(listed)], ["decision 1"]) == run and run.has_answers
