"""One desk for several applications: one inbox, and sources that cannot touch each other."""

import shutil
import socket
import sqlite3
import threading
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from pausedesk.desk import background
from pausedesk.errors import BadInput, NotAllowed, NotFound, Unavailable
from pausedesk.graphs import loading
from pausedesk.history.audit import Filter
from pausedesk.models.inbox import PauseQuery, Sort
from pausedesk.store.desk.insights import Period
from pausedesk.store.desk.thread_list import ThreadQuery
from tests.support.acting import ADMIN, APPROVE, REJECT, REVIEWER_1, person
from tests.support.calling import Api, as_person
from tests.support.foreign import config, log_of
from tests.support.handing import APPLICATION, client_of
from tests.support.paths import ROOT
from tests.support.places import eventually
from tests.support.postgres import free_port
from tests.support.shapes import ORDER, asks, chain, notes

APP = """
import sys
sys.path.append({root!r})
from tests.support.shapes import asks, chain, notes
sys.path.remove({root!r})
from helpers import PLACE
builder = chain(ask=asks("Pay?"), pay=notes(PLACE))
""".format(root=str(ROOT))


@pytest.fixture
def application():
    """Makes an application in a folder of its own, with its threads paused. All have the same file and graph names."""
    with ExitStack() as stack:

        def make(name, *thread_ids, copy_of=None, builder=None, **keys):
            Path(name).mkdir(exist_ok=True)
            Path(name, "app.py").write_text(APP)
            Path(name, "helpers.py").write_text(f"PLACE = {name!r}")
            if copy_of:
                with closing(sqlite3.connect(f"{copy_of}/store.sqlite")) as original:
                    original.execute("VACUUM INTO ?", [f"{name}/store.sqlite"])
            file = stack.enter_context(closing(sqlite3.connect(f"{name}/store.sqlite", check_same_thread=False)))
            graph = (builder or chain(ask=asks("Pay?"), pay=notes(name))).compile(SqliteSaver(file))
            for thread_id in thread_ids:
                graph.invoke(ORDER, {"configurable": {"thread_id": thread_id, **keys}})
            return graph

        yield make


def attached(name):
    return {"checkpoints": f"{name}/store.sqlite", "graphs": {"app": f"{name}/app.py:builder"}}


def handed_off(name):
    return {"checkpoints": f"{name}/store.sqlite", "resume": "application"}


@pytest.fixture
def opened(make_desk):
    def make(sources, **settings):
        return make_desk(sources=sources, **{"checkpoints": None, "demos": None} | settings).whole

    return make


def waiting(desk, **query):
    for name in desk.sources.names:
        desk.sources[name].indexer.catch_up()
    return desk.inbox.page(ADMIN, PauseQuery(**query)).items


def decide(desk, item, reply=APPROVE):
    source = desk.sources.of_pause(REVIEWER_1, item.id)
    source.applier.apply(source.voting.vote(REVIEWER_1, item.id, reply).decision.thread_id)


@pytest.mark.journey
@pytest.mark.both_databases
def test_a_store_and_its_copy_are_decided_apart(application, opened):
    prod, staging = application("prod", "42"), application("staging", copy_of="prod")
    desk = opened({"prod": attached("prod"), "staging": attached("staging")})
    found = {item.source: item for item in waiting(desk)}
    assert len({item.id for item in found.values()}) == 2
    decide(desk, found["staging"], REJECT)
    assert ([item.source for item in waiting(desk)], log_of(prod, "42")) == (["prod"], [])
    decide(desk, found["prod"])
    assert log_of(prod, "42") == [["Pay?", True], "prod"]
    assert log_of(staging, "42") == [["Pay?", False], "staging"]

    def sources_of(source):
        return [
            {each.source for each in rows}
            for rows in (
                desk.inbox.decided(ADMIN, source=source).items,
                desk.threads.page(ADMIN, ThreadQuery(source=source), limit=9).items,
                desk.audit.page(ADMIN, Filter(source=source, thread_id="42"), limit=99).items,
                desk.record.cases(ADMIN, Period(source=source)),
            )
        ]

    assert (sources_of(None), sources_of("prod")) == ([{"prod", "staging"}] * 4, [{"prod"}] * 4)
    assert [row["source"] for row in desk.record.data_set(ADMIN, Period())] == ["staging", "prod"]
    assert [desk.insights.report(ADMIN, Period(source=name)).overall["decisions"] for name in (None, "prod")] == [2, 1]
    assert desk.audit.verify(ADMIN).problem is None


def test_a_copy_that_joins_the_default_source_changes_none_of_its_ids(application, opened):
    application("prod", "42")
    [before] = waiting(opened({}, **handed_off("prod")))
    application("staging", copy_of="prod")
    ids = {item.source: item.id for item in waiting(opened({"staging": handed_off("staging")}, **handed_off("prod")))}
    assert ids["default"] == before.id != ids["staging"]


def test_a_source_that_is_given_a_name_and_then_another_keeps_its_votes(application, opened):
    application("prod", "42")
    policy = {"rules": [{"name": "Two", "approvers": 2}]}
    [item] = waiting(desk := opened({}, **handed_off("prod"), policy=policy))
    desk.sources["default"].voting.vote(REVIEWER_1, item.id, APPROVE)
    for name in ("orders", "shop"):
        [again] = waiting(opened({name: handed_off("prod"), "mail": {"resume": "application"}}, policy=policy))
        assert (again.source, again.id, again.votes) == (name, item.id, 1)


@pytest.mark.journey
@pytest.mark.parametrize("sort", get_args(Sort))
def test_pages_and_ranks_run_through_all_sources_in_one_order(application, opened, sort):
    for number in range(7):
        application("abc"[number % 3 * number % 3], f"t{number}")
    application("c", "last")
    desk = opened({name: handed_off(name) for name in "abc"})
    whole, query = [item.id for item in waiting(desk, sort=sort)], PauseQuery(sort=sort, limit=3)
    by_offset = [item.id for start in (0, 3, 6) for item in desk.inbox.page(ADMIN, replace(query, offset=start)).items]
    by_cursor, page = [], None
    while page is None or page.next:
        page = desk.inbox.page(ADMIN, replace(query, after=page and page.next))
        by_cursor += [item.id for item in page.items]
    assert (len(whole), by_offset, by_cursor, desk.inbox.totals(ADMIN, query).count) == (8, whole, whole, 8)
    assert [desk.inbox.rank(ADMIN, query, key, None).before for key in whole] == list(range(8))


@pytest.mark.journey
def test_a_rule_can_name_its_source(application, opened):
    application("prod", "42"), application("staging", "42")
    rules = [
        {"name": "Two", "source": "prod", "approvers": 2},
        {"name": "Free", "source": "stag*", "node": "ask", "automatic": True},
    ]
    desk = opened({name: attached(name) for name in ("prod", "staging")}, policy={"rules": rules})
    assert {item.source: item.votes_needed for item in waiting(desk)} == {"prod": 2, "staging": 1}


def test_a_name_passes_to_another_store_only_once_its_own_has_a_new_one(application, opened):
    application("prod", "42")
    decide(desk := opened({"orders": handed_off("prod")}), item := waiting(desk)[0])
    application("copy", copy_of="prod")
    both = {"orders": handed_off("copy"), "orders-prod": handed_off("prod")}
    with pytest.raises(BadInput, match="first start the desk with orders-prod and without orders"):
        opened(both)
    opened({"orders-prod": handed_off("prod")})
    for _ in range(2):
        [other] = waiting(desk := opened(both))
        assert (other.source, desk.sources.of_pause(ADMIN, item.id).name) == ("orders", "orders-prod")
    with pytest.raises(BadInput, match="nothing tells which"):
        opened({"orders": handed_off("prod"), "orders-prod": handed_off("copy")})


def test_a_source_that_gets_its_first_name_back_keeps_its_ids(application, opened):
    application("prod", "42")
    assert len({waiting(opened({name: handed_off("prod")}))[0].id for name in ("orders", "shop", "orders")}) == 1


def test_a_graph_whose_import_hangs_delays_no_other_source_and_no_shutdown(application, opened, monkeypatch):
    monkeypatch.setattr(loading, "TURN_SECONDS", 0.1)
    monkeypatch.setattr(background, "REOPEN_SECONDS", 0.1)
    monkeypatch.setattr(loading, "let_go", let_go := threading.Event(), raising=False)
    application("hung"), application("prod", "42"), application("billing", "42")
    Path("hung/app.py").write_text("import helpers\nfrom pausedesk.graphs import loading\nloading.let_go.wait()")
    desk = opened({"hung": attached("hung"), "prod": attached("prod"), "billing": handed_off("billing")})
    try:
        with desk.background.running():
            eventually(lambda: desk.inbox.page(ADMIN, PauseQuery()).total == 2)
    finally:
        let_go.set()
    with pytest.raises(Unavailable, match="hung does not open"):
        desk.sources["hung"]


def test_what_a_renamed_source_leaves_behind_is_named(application, opened):
    application("prod", "42")
    waiting(opened({}, **handed_off("prod")))
    desk = opened({"mail": {"resume": "application"}}, policy={"rules": [{"name": "Two", "source": "default"}]})
    [finding] = desk.monitor.left_behind()
    assert "prod/store.sqlite, which no source names now: 1." in finding.what
    with pytest.raises(BadInput, match="is for default"):
        desk.check_settings()


def test_a_thread_needs_its_source_only_where_several_have_it(application, opened):
    application("prod", "42", "only"), application("staging", "42")
    waiting(desk := opened({name: handed_off(name) for name in ("prod", "staging")}))
    api = Api(desk)
    assert api.get("/history", thread_id="only").json() == api.get("/history", thread_id="only", source="prod").json()
    assert "prod, staging" in api.get("/history", thread_id="42").json()["error"]["message"]
    asked = [{"thread_id": "42", "source": "staging"}, {"thread_id": "only", "source": "staging"}, {"thread_id": "no"}]
    assert [api.get("/history", **query).status_code for query in asked] == [200, 404, 404]
    assert [api.get(path, source="typo").status_code for path in ("/pauses", "/decisions")] == [400, 400]
    assert api.get("/decisions").status_code == 400
    assert [api.get(path, source=["prod", "staging"]).status_code for path in ("/pauses", "/decisions")] == [400, 400]


@pytest.mark.journey
def test_a_token_that_is_tied_to_a_source_reaches_no_other(application, opened):
    application("prod", "42"), application("staging", "42")
    desk = opened({name: handed_off(name) for name in ("prod", "staging")})
    ids, api = {item.source: item.id for item in waiting(desk)}, Api(desk)
    token = api.bearer(replace(person("tester", "admin", "application"), source="staging"))
    assert [item["source"] for item in api.get("/pauses", token).json()["items"]] == ["staging"]
    assert api.post(f"/pauses/{ids['prod']}/votes", {"action": "approve"}, token).status_code == 404
    decided = api.post(f"/pauses/{ids['prod']}/votes", {"action": "approve"}, as_person("reviewer-1")).json()[
        "decision"
    ]
    assert (decided["source"], api.get("/decisions", token).json()["items"]) == ("prod", [])
    assert [api.get(f"/pauses/{ids['prod']}{end}", token).status_code for end in ("", "/decision")] == [404, 404]
    assert api.post(f"/decisions/{decided['id']}/take", None, token).status_code == 404
    for path, query in (("/pauses", {}), ("/decisions", {}), ("/history", {"thread_id": "42"})):
        assert api.get(path, token, source="prod", **query).status_code == 403
    metrics = api.client.get("/metrics", headers=token).text
    assert ('pausedesk_waiting_pauses{source="staging"} 1.0' in metrics, "prod" in metrics) == (True, False)
    with pytest.raises(BadInput, match="no source named"):
        api.bearer(replace(APPLICATION, source="typo"))
    with pytest.raises(NotAllowed):
        desk.audit.page(replace(ADMIN, source="staging"), Filter(source="prod"), limit=1)


@pytest.mark.journey
def test_on_a_shared_store_each_worker_takes_only_its_own_graphs_decisions(application, opened):
    graphs = {name: application("shared", name, graph_id=name) for name in ("mail", "billing")}
    application("shared", "unnamed")
    desk = opened({"shared": handed_off("shared"), "other": {"resume": "application"}})
    for item in waiting(desk):
        decide(desk, item)
    with client_of(desk, source="shared") as client:
        with client.next_decision(graph="billing", timeout=0) as decision:
            graphs["billing"].invoke(decision.command, config(decision.thread_id))
        with pytest.raises(TimeoutError):
            client.next_decision(graph="billing", timeout=0)
    assert len(desk.sources["shared"].feed.page(APPLICATION, graph="billing", thread_id="unnamed")) == 1
    assert (decision.graph, decision.thread_id) == ("billing", "billing")
    assert [(item.graph, item.status) for item in desk.sources["shared"].feed.page(APPLICATION)] == [
        ("mail", "recorded"),
        ("billing", "applied"),
        (None, "recorded"),
    ]


def test_sources_that_are_down_silent_or_misconfigured_are_behind_and_delay_no_other(application, opened, monkeypatch):
    monkeypatch.setattr(background, "SLOW_SECONDS", 0.5)
    monkeypatch.setattr(background, "REOPEN_SECONDS", 0.1)
    graph, _ = application("prod", "42"), application("gone", "7")
    waiting(opened({"gone": handed_off("gone"), "prod": attached("prod")}))
    shutil.move("gone", "away")
    with ExitStack() as stack:
        silent = socket.create_server(("127.0.0.1", 0))
        desk = opened(
            {
                "silent": {"server": {"url": f"http://127.0.0.1:{silent.getsockname()[1]}", "timeout": "5m"}},
                "down": {"server": {"url": f"http://127.0.0.1:{free_port()}"}},
                "wrong": {"graphs": {"app": "missing.py:graph"}},
                "gone": handed_off("gone"),
                "prod": attached("prod"),
            }
        )
        loops = stack.enter_context(desk.background.running())
        stack.enter_context(silent)
        troubled = ["down", "gone", "silent", "wrong"]
        eventually(lambda: sorted(filter(desk.sources.behind, desk.sources.names)) == troubled)
        found = {item.source: item for item in desk.inbox.page(ADMIN, PauseQuery()).items}
        assert set(found) == {"gone", "prod"}
        with pytest.raises(Unavailable, match="gone does not open"):
            decide(desk, found["gone"])
        decide(desk, found["prod"])
        assert log_of(graph, "42") == [["Pay?", True], "prod"]
        health = Api(desk, loops).client.get("/healthz")
        assert (health.status_code, set(health.json()["behind"]) >= set(troubled)) == (200, True)
        shutil.move("away", "gone")
        eventually(lambda: not desk.sources.behind("gone"))
        decide(desk, found["gone"])
    with pytest.raises(NotFound):
        desk.sources.of_pause(ADMIN, "no such pause")


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"sources": {"default": {"resume": "application"}}}, "at the top"),
        ({"sources": {"../x": {"resume": "application"}}}, "small letters"),
        ({"sources": {"a": {}}}, "sources.a needs"),
        ({"sources": {"a": {"checkpoint": "x"}}}, "sources.a.checkpoint"),
        ({"sources": {"a": handed_off("x"), "b": attached("x")}}, "decided twice"),
        ({"sources": {"a": {"server": {"url": "http://127.0.0.1:1"}, "checkpoints": "x"}}}, "sources.a: a server"),
        (
            {"sources": {"a": handed_off("x")}, "policy": {"rules": [{"name": "r", "source": "b"}]}},
            "none of the sources",
        ),
        ({"sources": {name: handed_off(name) | {"store_name": "one"} for name in "ab"}}, "share the decisions"),
    ],
)
def test_settings_that_would_mix_sources_up_are_refused(make_desk, settings, why):
    with pytest.raises(BadInput, match=why):
        make_desk(**settings)


def test_the_commands_span_the_sources_and_each_runner_has_its_own_modules(application, place):
    prod, staging = application("prod", "42"), application("staging", "42")
    tables = (
        f'[sources.{n}]\ncheckpoints = "{n}/store.sqlite"\ngraphs.app = "{n}/app.py:builder"\n'
        for n in ("prod", "staging")
    )
    Path("pausedesk.toml").write_text(good := "".join(tables))
    found = place.json("pending")
    assert [item["source"] for item in place.json("pending", "--source", "staging")] == ["staging"]
    place.run("decide", *(item["id"] for item in found), "--approve", "--as", "reviewer-1")
    assert (log_of(prod, "42")[-1], log_of(staging, "42")[-1]) == ("prod", "staging")
    assert "prod, staging" in place.run("history", "42", status=2).stderr
    assert place.json("history", "42", "--source", "prod")[-1]["state"]["log"][-1] == "prod"
    place.run("launch", "app", "--input", '{"log": []}', "--source", "prod")
    Path("pausedesk.toml").write_text(good + '[sources.lost]\ncheckpoints = "lost.sqlite"')
    listing = place.run("pending", status=1)
    assert ("SOURCE" in listing.stdout, "prod" in listing.stdout, "lost is behind" in listing.stderr) == (True,) * 3
    assert "PROBLEM: lost: " in place.run("doctor", status=1).stdout
    assert "takes one source" in place.run("pending", "--source", "prod", "--source", "staging", status=2).stderr
    assert "[sources.orders]" in place.run("pending", "--checkpoints", "a", "--checkpoints", "b", status=2).stderr
