"""What a desk does on a server, with no graph imported."""

import json
import logging
import time
from uuid import uuid4

import pytest

from pausedesk.connections.server import feed
from pausedesk.errors import BadInput, NotAllowed, Unavailable
from pausedesk.graphs.drawing import drawing_of, flatten, xray
from pausedesk.graphs.inputs import input_schema
from pausedesk.models.approval import ApprovalRequest
from pausedesk.models.decisions import Reply
from pausedesk.models.inbox import PauseQuery
from tests.integration.test_formats import CALL, INBOX
from tests.support.acting import (
    ADMIN,
    APPROVE,
    CONTINUE,
    DEVELOPER,
    REJECT,
    REVIEWER_1,
    REVIEWER_2,
    decide,
    listed,
    pauses,
    person,
    value,
)
from tests.support.places import eventually
from tests.support.proxy import DROP_REQUEST, PASS, starts_a_run
from tests.support.receiving import Receiver
from tests.support.servers import Application
from tests.support.shapes import ORDER

TROUBLE = {"lanes": ("trouble",)}


def asking(app, question, **body):
    return app.start("any_question", {"order": json.dumps(question)}, **body)


def test_a_resume_has_the_assistant_the_context_and_the_config_of_the_run_that_asked(app, make_desk):
    # Aegra shows a thread only to its maker. The Agent Server would name the desk as the run's user.
    own = app if app.served.kind == "aegra" else Application(app.served, f"{app.identity}+desk")
    desk = make_desk(server=own.settings())
    assistant = app.call("POST", "/assistants", graph_id="limits", name=app.identity, context={"limit": 300})
    config = {"configurable": {"limit": 100, "target": "staging", "user_id": "customer-1"}, "recursion_limit": 7}
    expected = {
        app.start("limits", context={"limit": 200}): [False, 200, None, app.identity],
        app.start("limits", config=config): [False, 100, "staging", "customer-1"],
        app.start(assistant["assistant_id"]): [False, 300, None, app.identity],
    }
    for item in listed(desk):
        assert (item.graph, decide(desk, item.id, REJECT).status) == ("limits", "applied")
    assert {key: [effect[:4] for effect in app.effects(key)] for key in expected} == {
        key: [effect] for key, effect in expected.items()
    }
    _, configured, assisted = expected
    assert (app.effects(configured)[0][4], desk.history.thread(ADMIN, configured).owner) == (7, "customer-1")
    assert {run["assistant_id"] for run in app.runs(assisted)} == {assistant["assistant_id"]}


def test_questions_are_answered_in_their_own_formats_under_the_policy_and_audited(app, server_desk):
    desk, request = server_desk, ApprovalRequest(title="Pay it", amount=500, currency="GBP", approvers=2)
    inbox, approval = asking(app, [INBOX]), asking(app, request.model_dump(mode="json"))
    items = {item.thread_id: item for item in listed(desk)}
    assert (items[inbox].title, items[approval].amount) == ("send_email(to=customer-1, copies=2)", 500)
    decide(desk, items[inbox].id, APPROVE)
    assert app.log(inbox) == [[{"type": "accept", "args": CALL}]]
    assert decide(desk, items[approval].id, APPROVE) is None
    assert decide(desk, items[approval].id, APPROVE, REVIEWER_2).status == "applied"
    assert app.log(approval)[0]["decided_by"] == ["reviewer-1", "reviewer-2"]
    events = [event.title for step in desk.history.steps(ADMIN, approval) for event in step.events]
    assert events[:3] == ["ask asks", "reviewer-1 votes to approve", "reviewer-2 votes to approve"]


def test_what_an_approved_call_returned_is_read_from_the_server(app, server_desk):
    thread_id = app.start("agent_middleware", {"messages": [["user", "Refund it"]]})
    [call] = server_desk.consequences.calls(ADMIN, decide(server_desk, pauses(server_desk, thread_id)[0].id))
    assert (call.name, call.fate, call.result) == ("refund", "returned", "refunded")


def test_a_threads_owner_and_team_outlast_a_resume_that_lacks_them(app, make_desk):
    desk = make_desk(server=app.settings(), policy={"rules": [{"name": "forms", "graph": "form"}]})
    key = app.start("form", config={"configurable": {"user_id": "reviewer-1", "team": "red"}})
    app.answer(key, "form", "one")
    [item] = listed(desk)
    thread = desk.history.thread(ADMIN, key)
    assert (thread.owner, thread.team, listed(desk, REVIEWER_2)) == ("reviewer-1", "red", [])
    with pytest.raises(NotAllowed, match="made this request"):
        decide(desk, item.id, APPROVE, person("reviewer-1", teams=["red"]))


@pytest.mark.parametrize("seen_before", [False, True])
def test_a_thread_that_the_server_fails_on_does_not_become_everyones(app, proxy, make_desk, seen_before):
    desk = make_desk(server=app.settings(url=proxy.url), people={"red-1": {"roles": ["reviewer"], "teams": ["red"]}})
    key, _ = app.start("form", config={"configurable": {"team": "red"}}), app.start("pay")
    if seen_before:
        desk.indexer.catch_up()
    proxy.rule = lambda method, path: (500, "No") if path == f"/threads/{key}/runs" else PASS
    desk.indexer.rebuild()
    counts = [len(listed(desk, who, **TROUBLE)) for who in (ADMIN, person("red-1", teams=["red"]), REVIEWER_2)]
    assert (counts, len(listed(desk, REVIEWER_2))) == ([1, seen_before, 0], 1)


def test_questions_on_a_thread_in_error_are_found_and_answered_in_one_run(app, server_desk):
    desk, key = server_desk, app.start("both")
    app.answer(key, "both", "for which?")
    assert app.call("GET", f"/threads/{key}")["status"] == "error"
    for item in listed(desk):
        desk.voting.vote(REVIEWER_1, item.id, value(item.title))
    desk.applier.apply(key)
    assert sorted(app.effects(key)) == [["finance?", "finance?"], ["legal?", "legal?"]]


def test_failures_are_listed_with_their_errors_and_keep_their_answers(app, server_desk):
    desk, looping, dividing = server_desk, app.start("loops", config={"recursion_limit": 3}), app.start("divides")
    assert "ZeroDivisionError" in decide(desk, listed(desk)[0].id, value(0)).detail
    items = {item.thread_id: item for item in listed(desk, **TROUBLE)}
    assert (items[looping].status, "recursion" in items[looping].title.lower()) == ("failed", True)
    assert "same answer" in desk.reviews.review(ADMIN, items[dividing].id).warnings[0]
    with pytest.raises(BadInput, match="take back"):
        decide(desk, items[dividing].id, Reply(action="ask_again"))
    assert "ZeroDivisionError" in decide(desk, items[dividing].id, CONTINUE).detail


def test_a_breakpoint_that_a_run_was_given_is_one_and_a_refusal_runs_nothing(app, server_desk):
    desk, key = server_desk, app.start("first_then_asks", interrupt_before=["first"])
    [item] = listed(desk)
    assert (item.title, decide(desk, item.id, REJECT).status, len(app.runs(key))) == ("Run first?", "applied", 1)


def test_the_question_of_an_error_handler_is_answered_where_the_server_tells_of_it(app, server_desk):
    desk, key = server_desk, app.start("asks_in_a_handler")
    [pause] = pauses(desk, key)
    if app.served.kind == "aegra":
        assert (pause.path, pause.value, decide(desk, pause.id).status) == (("pay", "unknown"), "give up?", "applied")
        assert app.effects(key) == [["give up?", True]]
    else:
        assert (pause.kind, "error handler" in pause.obstacle) == ("error", True)


def test_history_crosses_namespaces_and_pages(app, server_desk):
    desk, twice = server_desk, app.start("subgraph_called_twice")
    decide(desk, listed(desk)[0].id)
    story = desk.history.story(ADMIN, twice)
    assert [(branch.path, len(branch.namespaces)) for branch in story.tree] == [((), 1), (("each",), 2)]
    scored = [step for step in story.steps if step.nodes == ["score"]]
    [change] = desk.history.inspect(ADMIN, twice, scored[1].checkpoint_id).changes
    assert (len(scored), scored[1].wrote, change.path, change.after) == (2, ["risk"], "risk", 7)
    long = app.start("loops", config={"recursion_limit": 110})
    assert [row["step"] for row in desk.history.checkpoints(ADMIN, long)] == list(range(-1, 111))


def test_graphs_are_drawn_with_their_subgraphs_and_breakpoints(app, server_desk):
    desk = server_desk
    app.start("breakpoint_after_question")
    parent, child = (
        drawing_of(place.graph) for place in desk.reviews.review(ADMIN, listed(desk)[0].id, places=True).places
    )
    assert (parent.nodes, parent.guarded) == (("__start__", "review", "__end__"), frozenset())
    assert (child.nodes, child.guarded) == (("__start__", "score", "approve", "ship", "__end__"), {"ship"})
    assert {edge[:2] for edge in child.edges} == set(zip(child.nodes, child.nodes[1:], strict=False))
    subgraphs = list(flatten(xray(desk.registry.get("kept_state_between_plain_subgraphs").graph)))
    assert [(sub.path[-1], sub.persistence) for sub in subgraphs] == [
        (n, "unknown") for n in ("outer", "middle", "inner")
    ]


def test_an_assistant_is_launched_from_its_schema_and_a_finished_thread_takes_another_turn(app, server_desk):
    desk = server_desk
    app.call("POST", "/assistants", graph_id="pay", name=app.identity, context={"own": app.identity})
    name = f"pay/{app.identity}"
    assert input_schema(desk.registry.get(name))["properties"]["order"] == {"title": "Order", "type": "string"}
    for graph, given, options, why in (
        (name, {"odrer": "A"}, {}, "keys among: order, log"),
        (name, ORDER, {"thread_id": "order-17"}, "UUID"),
        ("missing", ORDER, {}, "no assistant named"),
    ):
        with pytest.raises(BadInput, match=why):
            desk.launcher.launch(DEVELOPER, graph, given, **options)
    key = str(uuid4())
    for _ in range(2):
        desk.launcher.launch(DEVELOPER, name, ORDER, thread_id=key.upper())
        desk.applier.apply(key)
        [item] = listed(desk)
        assert (item.thread_id, item.graph, desk.history.thread(ADMIN, key).owner) == (key, "pay", "developer")
        decide(desk, item.id)
    assert app.effects(key) == [["pay?", True]] * 2


def test_lists_ask_the_server_nothing_and_an_idle_poll_asks_once(app, proxy, proxied_desk, monkeypatch):
    monkeypatch.setattr(feed, "_round", lambda: 1)
    desk, key = proxied_desk, app.start("pay")
    desk.indexer.catch_up()
    proxy.requests.clear()
    assert (desk.inbox.page(ADMIN, PauseQuery()).total, len(desk.launcher.graphs(ADMIN)) > 1) == (1, True)
    assert (desk.applier.due(), proxy.requests) == ([], [])
    for _ in range(3):
        desk.indexer.poll()
    assert proxy.requests == [("POST", "/threads/search")] * 3
    proxy.requests.clear()
    desk.indexer.refresh([key])
    assert len(proxy.requests) == 4
    app.delete(key)
    assert listed(desk) == []


def test_a_round_finds_the_edit_that_aegra_does_not_tell_of(app, server_desk, monkeypatch):
    key = app.start("update_state_while_paused")
    assert len(listed(server_desk)) == 1
    app.call("POST", f"/threads/{key}/state", values={"order": "B-2"}, as_node="pack")
    monkeypatch.setattr(feed, "_round", lambda: 1)
    assert (listed(server_desk), [item.status for item in listed(server_desk, **TROUBLE)]) == ([], ["stopped"])


def test_more_changes_than_a_page_holds_are_all_found(app, server_desk, monkeypatch):
    for name, size in {"NEWEST": 2, "PAGE": 3, "LARGEST_PAGE": 3, "_SLACK": 1}.items():
        monkeypatch.setattr(feed, name, size)
    assert listed(server_desk) == []
    keys = [app.new_thread() for _ in range(8)]
    for key in keys:
        app.begin(key, "pay", input=ORDER)
    for key in keys:
        app.wait(key)
    assert {item.thread_id for item in listed(server_desk)} == set(keys)
    server_desk.indexer.rebuild()
    assert {item.thread_id for item in listed(server_desk)} == set(keys)


def test_while_the_server_is_down_slow_or_refusing_lists_stay_and_decisions_wait(app, proxy, make_desk, caplog):
    caplog.set_level(logging.DEBUG)
    desk, key = make_desk(server=app.settings(url=proxy.url)), app.start("pay")
    hasty, secret = make_desk(server=app.settings(url=proxy.url, timeout="1s")), app.headers["x-api-key"]
    [item] = listed(desk)
    desk.voting.vote(REVIEWER_1, item.id, APPROVE)
    for which, rule, why in (
        (desk, lambda *_: DROP_REQUEST, "cannot be reached"),
        (hasty, lambda *_: time.sleep(1.5) or DROP_REQUEST, "did not answer within 1 s"),
        (desk, lambda *_: (401, f"{secret} has expired"), "refuses the desk.*•• has expired"),
        (desk, lambda *_: (429, "Slow down"), "429"),
        (desk, lambda *_: (500, secret), "500"),
        (desk, lambda *_: (404, "No such deployment"), "404"),
        (desk, lambda *_: (200, "<html>"), "JSON"),
    ):
        proxy.rule = rule
        for work in (which.indexer.poll, which.applier.apply_all):
            with pytest.raises(Unavailable, match=why) as outage:
                work()
            assert secret not in str(outage.value)
        assert [each.id for each in which.inbox.page(ADMIN, PauseQuery(lanes=("decided",))).items] == [item.id]
    proxy.rule = lambda *_: PASS
    desk.applier.apply_all()
    assert (app.effects(key), secret in caplog.text) == ([["pay?", True]], False)


def test_a_thread_that_the_server_fails_on_holds_up_no_other_and_its_decision_waits(app, proxy, proxied_desk):
    desk, broken = proxied_desk, app.start("pay")
    [item] = listed(desk)
    desk.voting.vote(REVIEWER_1, item.id, APPROVE)
    sound = app.start("pay")
    for part in ("/state", "/runs", ""):
        proxy.rule = lambda method, path, part=part: (500, "No") if path == f"/threads/{broken}{part}" else PASS
        desk.indexer.rebuild()
        assert [each.thread_id for each in listed(desk)] == [sound]
        assert [each.kind for each in listed(desk, **TROUBLE)] == ["unreadable"]
        with pytest.raises(Unavailable, match="waits"):
            desk.applier.apply(broken)
    proxy.rule = lambda *_: PASS
    desk.applier.apply(broken)
    assert app.effects(broken) == [["pay?", True]]


def test_a_run_that_the_server_turns_down_fails_and_leaves_the_question_open(app, proxy, proxied_desk):
    app.start("pay")
    proxy.rule = lambda method, path: (422, "No such assistant") if starts_a_run(method, path) else PASS
    [item] = listed(proxied_desk)
    decision = decide(proxied_desk, item.id)
    assert (decision.status, decision.may_have_acted, "No such assistant" in decision.detail) == ("failed", False, True)
    assert [each.id for each in listed(proxied_desk)] == [item.id]


@pytest.mark.both_databases
def test_background_work_applies_a_decision_and_webhooks_tell_of_it(app, place, make_desk):
    with Receiver() as receiver:
        # The receiver keeps every try. It takes only notifications, so it is told to accept these with another status.
        receiver.status, url = 204, receiver.url.replace("json:", "http:")
        webhooks = [{"url": url, "secret": f"whsec_{'A' * 32}"}]
        desk = make_desk(server=app.settings(), webhooks=webhooks, checkpoints=None, demos=None)
        key = app.start("pay")
        with desk.background.running():
            [item] = listed(desk)
            desk.voting.vote(REVIEWER_1, item.id, APPROVE)
            eventually(lambda: len(receiver.tries) == 3)
    told = [(event["type"], event["data"]["thread_id"], event["data"]["pause_id"]) for event in receiver.tries]
    assert told == [(kind, key, item.id) for kind in ("pause.opened", "decision.recorded", "decision.finished")]


def test_a_rule_approves_on_a_server(app, make_desk):
    rule = {"name": "Few", "tool": "send_email", "field": "args.copies", "at_most": 2, "automatic": True}
    desk, thread_id = make_desk(server=app.settings(), policy={"rules": [rule]}), asking(app, [INBOX])
    desk.indexer.catch_up()
    desk.automatic.enforce()
    desk.applier.apply_all()
    assert (app.log(thread_id), listed(desk)) == ([[{"type": "accept", "args": CALL}]], [])
