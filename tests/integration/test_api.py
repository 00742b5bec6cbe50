import json
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from pausedesk.api.answers import answer
from pausedesk.api.callers import MAX_BODY
from pausedesk.errors import Unavailable
from pausedesk.graphs.attached import Attached
from pausedesk.store.desk.listing import Listing
from tests.support.acting import ADMIN, add_payment, pauses, payouts, request_refund
from tests.support.calling import Api, as_person, refusal
from tests.support.paths import ROOT

ONE, TWO, DEVELOPER = as_person("reviewer-1"), as_person("reviewer-2"), as_person("developer")
REFUND = {"graph": "refund", "input": {"request_id": "R1", "payment_id": "P1", "amount": "45.00", "currency": "GBP"}}


class Echo(TypedDict):
    ask: Any
    got: Any


def echo():
    builder = StateGraph(Echo).add_node("ask", lambda state: {"got": interrupt(state["ask"])})
    return Attached(name="echo", graph=builder.add_edge(START, "ask").compile())


@pytest.fixture
def api(make_desk):
    desk = make_desk([echo()], demos=True)
    add_payment(desk, amount="5000.00")
    return Api(desk)


def ask(api, question="Go on?", **more):
    """Launch the echo graph over HTTP, run it, and give its pause's id."""
    launch = api.post("/launches", {"graph": "echo", "input": {"ask": question}, **more}, DEVELOPER)
    api.desk.applier.apply_all()
    [pause_id] = api.client.get(launch.headers["location"]).json()["pause_ids"]
    return pause_id


@pytest.mark.journey
def test_a_refund_is_launched_read_approved_and_paid_over_http(api):
    launch = api.post("/launches", REFUND, DEVELOPER)
    assert (launch.status_code, launch.json()["status"], launch.json()["owner"]) == (202, "recorded", "developer")
    api.desk.applier.apply_all()
    outcome = api.get(f"/launches/{launch.json()['id']}").json()
    assert (outcome["status"], outcome["thread_status"]) == ("applied", "waiting")

    [listed] = api.get("/pauses").json()["items"]
    pause = api.get(f"/pauses/{listed['id']}").json()
    assert outcome["pause_ids"] == [listed["id"]]
    assert {key: pause[key] for key in listed} == listed
    assert (pause["path"], pause["state"]["request_id"]) == (["refund", "approve"], "R1")

    vote = api.post(f"/pauses/{pause['id']}/votes", {"action": "approve", "amount": "40.00", "reason": "used"}, ONE)
    assert (vote.status_code, vote.json()["decision"]["status"]) == (202, "recorded")
    api.desk.applier.apply_all()
    decision = api.get(f"/pauses/{pause['id']}/decision").json()
    assert (decision["status"], decision["verdict"], decision["decided_by"]) == ("applied", "approve", ["reviewer-1"])
    assert payouts(api.desk) == [("R1", 4000)]


@pytest.mark.journey
def test_a_vote_that_needs_another_has_no_decision_yet(api):
    path = f"/pauses/{request_refund(api.desk, amount='1250.00')}"
    tally = api.post(f"{path}/votes", {"action": "approve"}, ONE).json()
    assert (tally["votes"], tally["votes_needed"], tally["decision"]) == (1, 2, None)
    assert refusal(api.get(f"{path}/decision")) == (404, "not_found")
    assert refusal(api.post(f"{path}/votes", {"action": "approve"}, as_person("REVIEWER-1"))) == (409, "refused")


@pytest.mark.journey
def test_the_losers_of_a_race_get_409_and_the_winners_name(api):
    path = f"/pauses/{request_refund(api.desk)}/votes"
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda n: api.post(path, {"action": "approve"}, as_person(f"reviewer-{n}")), range(6)))
    won, *lost = sorted(answers, key=lambda response: response.status_code)
    assert [refusal(response) for response in lost] == [(409, "already_decided")] * 5
    assert all(f"approved by {won.json()['decision']['decided_by'][0]}" in response.text for response in lost)


def test_an_idempotency_key_launches_once_for_each_person(api):
    body, key = {"graph": "echo", "input": {"ask": "?"}}, {"Idempotency-Key": "k1"}
    first, again = (api.post("/launches", body, DEVELOPER | key).json() for _ in range(2))
    assert first == again
    assert refusal(api.post("/launches", body | {"input": {"ask": "!"}}, DEVELOPER | key)) == (409, "key_reused")
    assert api.post("/launches", REFUND, ONE | key).json()["id"] != first["id"]


def test_a_cursor_misses_nothing_when_earlier_pauses_are_decided(api):
    ids = [ask(api, number) for number in range(5)]
    first = api.get("/pauses", limit=2).json()
    api.post(f"/pauses/{ids[0]}/votes", {"action": "approve"}, ONE)
    rest = api.get("/pauses", limit=3, after=first["next"]).json()
    assert [item["id"] for item in first["items"] + rest["items"]] == ids
    assert (first["total"], rest["total"], rest["next"]) == (5, 4, None)


def test_history_is_paged_across_namespaces_whatever_the_thread_is_called(api):
    thread_id = "../a/b?c #é"
    api.post("/launches", REFUND | {"thread_id": thread_id}, DEVELOPER)
    api.desk.applier.apply_all()
    pages = [api.get("/history", thread_id=thread_id, limit=4).json()]
    while after := pages[-1]["next"]:
        pages.append(api.get("/history", thread_id=thread_id, limit=4, after=after).json())
    items = [item for page in pages for item in page["items"]]
    assert len(pages) > 1
    assert items == list(api.desk.history.checkpoints(ADMIN, thread_id))
    assert (items[0]["checkpoint_ns"], items[-1]["state"]["request_id"]) == ("", "R1")
    assert api.get("/history", thread_id=thread_id, limit=len(items)).json() == {"items": items, "next": None}
    assert refusal(api.get("/history", thread_id="a\0")) == (404, "not_found")
    assert refusal(api.get("/history", thread_id=thread_id, limit=201)) == (400, "bad_input")


def test_filters_and_sorts_choose_the_pauses(api):
    question, small, large = ask(api), request_refund(api.desk), request_refund(api.desk, "R2", "900.00")

    def found(**params):
        return [item["id"] for item in api.get("/pauses", **params).json()["items"]]

    assert found(graph="echo") == found(search="go ON") == [question]
    assert found(currency="GBP", sort="amount") == [large, small]
    assert found(sort="newest", status=["waiting", "failed"]) == [large, small, question]
    assert found(status="failed") == found(overdue=True) == found(claimed_by="reviewer-1") == []


@pytest.mark.parametrize(
    "params",
    [{"limit": 0}, {"limit": 501}, {"after": "nonsense"}, {"sort": "x"}, {"risk": "x"}, {"stauts": "failed"}],
    ids=str,
)
def test_a_bad_query_is_refused_and_not_ignored(api, params):
    assert refusal(api.get("/pauses", **params)) == (400, "bad_input")


def test_a_bad_vote_changes_nothing(api):
    path = f"/pauses/{ask(api)}"
    bodies = [
        "{",
        "[" * 100_000,
        '{"action": "maybe"}',
        '{"action": "value"}',
        '{"action": "approve", "value": false}',
        '{"action": "reject", "reason": "x", "amount": "1.00"}',
        '{"action": "approve", "amout": "1.00"}',
        '{"action": "value", "value": NaN}',
        '{"action": "value", "value": "\\ud800"}',
        '{"action": "value", "value": %s}' % ("9" * 30),
        '{"action": "value", "value": %s}' % ("9" * 5000),
        '{"action": "value", "value": %s}' % ("[" * 600 + "]" * 600),
        '{"action": "approve", "\\ud800": 1}',
        b"\xff\xfe\xfd",
    ]
    for body in bodies:
        response = api.send("POST", f"{path}/votes", content=body, headers=ONE | {"Content-Type": "application/json"})
        assert refusal(response) == (400, "bad_input"), body[:60]
    assert api.get(path).json()["votes"] == 0


def test_a_bad_launch_starts_nothing(api):
    good = {"graph": "echo", "input": {"ask": 1}}
    for change in ({"input": {"x": 1}}, {"thread_id": "\ud800"}, {"thread_id": "a\0"}, {"team": "\ud800"}, {"x": 1}):
        assert refusal(api.post("/launches", good | change, DEVELOPER)) == (400, "bad_input"), change
    assert api.post("/launches", good | {"graph": "\ud800"}, DEVELOPER).status_code == 400
    assert refusal(api.get(f"/launches/{2**70}")) == (400, "bad_input")
    assert refusal(api.get("/launches/1")) == (404, "not_found")


@pytest.mark.parametrize("value", [None, False, 0, "", {"a": ["é", 2**63]}], ids=repr)
def test_an_answer_reaches_the_graph_as_it_was_sent(api, value):
    pause_id = ask(api, thread_id="t")
    assert api.post(f"/pauses/{pause_id}/votes", {"action": "value", "value": value}, ONE).status_code == 202
    api.desk.applier.apply_all()
    assert not pauses(api.desk, "t")
    assert api.desk.history.thread(ADMIN, "t").values["got"] == value


@pytest.mark.parametrize(
    "value", ["\ud800", 10**30, json.loads("[" * 300 + "]" * 300)], ids=["surrogate", "int", "deep"]
)
def test_any_value_that_a_graph_holds_can_be_answered_with(value):
    assert json.loads(answer({"value": value}).body) == {"value": value}


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_the_limit_is_refused(api, chunked):
    def send(size):
        body = json.dumps({"graph": "echo", "input": {"ask": 1}}).encode().ljust(size)
        headers = DEVELOPER | {"Content-Type": "application/json"}
        return api.send("POST", "/launches", content=iter([body]) if chunked else body, headers=headers)

    assert refusal(send(MAX_BODY + 1)) == (413, "too_large")
    assert send(MAX_BODY).status_code == 202


def test_unknown_routes_and_outages_answer_in_json(api, monkeypatch):
    def down(*_):
        raise Unavailable("The desk database cannot be used")

    for path in ("/api/v1/nothing", "/api/v2/pauses", "/api/docs", "/api/redoc"):
        assert refusal(api.client.get(path)) == (404, "not_found")
    assert refusal(api.client.delete("/api/v1/pauses", headers=ONE)) == (405, "method_not_allowed")
    monkeypatch.setattr(Listing, "page", down)
    assert refusal(api.get("/pauses")) == (503, "unavailable")


def test_without_sign_in_a_change_must_name_its_person(api):
    path = f"/pauses/{ask(api)}/votes"
    assert refusal(api.post(path, {"action": "approve"})) == (401, "unauthenticated")
    assert refusal(api.post(path, {"action": "approve"}, as_person("a\x7fb"))) == (400, "bad_input")
    tally = api.post(path, {"action": "approve"}, as_person("Prüfer-1".encode())).json()
    assert tally["decision"]["decided_by"] == ["prüfer-1"]


def test_the_manual_and_the_openapi_document_name_the_same_routes(api):
    manual = (ROOT / "docs/api.md").read_text()
    served = api.client.get("/api/v1/openapi.json").json()["paths"]
    routes = {(method.upper(), path) for path, item in served.items() for method in item}
    assert set(re.findall(r"^\| `(GET|POST) /api(/v1/[^`?]+)", manual, re.MULTILINE)) == routes
