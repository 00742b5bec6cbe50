"""The API and the commands draw a question's card, and the desk works on the verdicts of configured buttons."""

import json
from datetime import timedelta

import pytest

from pausedesk.graphs.attached import Attached
from pausedesk.models.data import MASK
from pausedesk.models.decisions import Reply
from pausedesk.rules.policy import Policy
from pausedesk.store.desk.insights import Period
from tests.support import planner
from tests.support.acting import ADMIN, APPROVE, DEVELOPER, REVIEWER_1, REVIEWER_2, decide, listed, pauses
from tests.support.calling import Api, as_person, refusal
from tests.support.foreign import config
from tests.support.handing import client_of
from tests.support.in_slack import ASKS, ask
from tests.support.paths import ROOT

ONE, TWO = as_person("reviewer-1"), as_person("reviewer-2")
ARGS, ALL = {"to": "A-1", "pin": "8642"}, ["approve", "edit", "reject", "respond"]
INBOX = dict.fromkeys(("allow_accept", "allow_edit", "allow_ignore", "allow_respond"), True)
EDITED = {"name": "wire", "args": {"to": "A-2", "pin": "8642"}}
CALLS = {
    "batched": (
        {
            "action_requests": [{"name": "wire", "args": ARGS}],
            "review_configs": [{"action_name": "wire", "allowed_decisions": ALL}],
        },
        {"decisions": [{"type": "edit", "edited_action": EDITED}]},
        {"decisions": [{"type": "respond", "message": "Done"}]},
    ),
    "javascript": (
        {
            "actionRequests": [{"name": "wire", "args": ARGS}],
            "reviewConfigs": [{"actionName": "wire", "allowedDecisions": ALL}],
        },
        {"decisions": [{"type": "edit", "editedAction": EDITED}]},
        {"decisions": [{"type": "respond", "message": "Done"}]},
    ),
    "inbox": (
        [{"action_request": {"action": "wire", "args": ARGS}, "config": INBOX}],
        [{"type": "edit", "args": {"action": "wire", "args": EDITED["args"]}}],
        [{"type": "response", "args": "Done"}],
    ),
}


def answer_to(desk, pause_id, thread_id, **body):
    desk.indexer.catch_up()
    assert (response := Api(desk).post(f"/pauses/{pause_id}/votes", body, ONE)).status_code == 202, response.text
    desk.applier.apply(thread_id)
    return desk.history.thread(ADMIN, thread_id).values["__root__"]["answer"]


@pytest.mark.parametrize(("question", "edited", "responded"), CALLS.values(), ids=CALLS)
def test_an_edit_and_a_response_are_the_same_in_every_format(make_desk, question, edited, responded):
    desk = make_desk([ASKS], mask=["pin"])
    first, second = ask(desk, question, "a"), ask(desk, question, "b")
    card = Api(desk).get(f"/pauses/{first}", ONE).json()
    actions = {each["action"]: each["fields"] for each in card["actions"]}
    assert ([*actions], card["title"]) == (["approve", "edit", "respond", "reject"], f"wire(to=A-1, pin={MASK})")
    args = actions["edit"][0]["initial"] | {"to": "A-2"}
    for slip in ({"to": "A-2"}, args | {"to": 2}):
        body = {"action": "edit", "fields": {"args": slip}}
        assert refusal(Api(desk).post(f"/pauses/{first}/votes", body, ONE)) == (400, "bad_input")
    assert answer_to(desk, first, "a", action="edit", fields={"args": args}) == edited
    assert answer_to(desk, second, "b", action="respond", fields={"message": "Done"}) == responded


def test_several_calls_are_decided_each(make_desk):
    desk, [one] = make_desk([ASKS]), CALLS["inbox"][0]
    pause_id = ask(desk, [one, one])
    each = {"call1": {"action": "approve"}, "call2": {"action": "respond", "message": "Done"}}
    seconds = ("approve", {"action": ["edit"]}, {"action": "approve", "args": ARGS | {"to": "A-2"}})
    for bad in ({"call1": each["call1"]}, *(each | {"call2": second} for second in seconds)):
        body = {"action": "calls", "fields": bad}
        assert refusal(Api(desk).post(f"/pauses/{pause_id}/votes", body, ONE)) == (400, "bad_input")
    assert [it["type"] for it in answer_to(desk, pause_id, "t", action="calls", fields=each)] == ["accept", "response"]


def test_a_card_says_who_may_decide_who_has_voted_and_what_its_reader_may_do(make_desk):
    desk = make_desk([ASKS], policy={"rules": [{"name": "large", "graph": "asks", "approvers": 2}]})
    question = {"type": "pausedesk.approval", "title": "Pay", "amount": 500, "currency": "GBP", "flags": ["New payee"]}
    api, path = Api(desk), f"/pauses/{ask(desk, question)}"
    less = {"action": "less", "fields": {"amount": "4.00", "reason": "Part"}}
    assert refusal(api.post(f"{path}/votes", less | {"fields": {"amount": 4, "reason": "x"}}, ONE))[0] == 400
    for _ in range(2):
        assert api.post(f"{path}/votes", less, ONE | {"Idempotency-Key": "k"}).json()["votes"] == 1
    other = less | {"fields": {"amount": "3.00", "reason": "Part"}}
    assert refusal(api.post(f"{path}/votes", other, ONE | {"Idempotency-Key": "k"})) == (409, "key_reused")
    card = api.get(path).json()
    assert (card["amount"], [vote["voter"] for vote in card["voted"]]) == (400, ["reviewer-1"])
    assert card["who_may_decide"]["text"].startswith("It needs 2 different people")
    assert card["parts"] == [{"kind": "flag", "label": "Flag", "value": "New payee", "note": ""}]
    offered = [
        [it["action"] for it in api.get(path, who).json()["actions"]] for who in (ONE, TWO, as_person("analyst"))
    ]
    assert offered == [["less", "reject"], ["approve", "less", "reject"], []]


@pytest.fixture
def open_planner(make_desk):
    def make(*thread_ids, **settings):
        desk = make_desk(
            [Attached(name="planner", graph=planner.builder.compile())], questions=[planner.ENTRY], **settings
        )
        for thread_id in thread_ids:
            desk.applier.apply(
                desk.launcher.launch(DEVELOPER, "planner", {"topic": "tea"}, thread_id=thread_id).thread_id
            )
        return desk

    return make


def feedback(desk, thread_id):
    desk.applier.apply(thread_id)
    return desk.history.thread(ADMIN, thread_id).values.get("feedback")


@pytest.mark.both_databases
def test_policy_and_bulk_work_on_a_buttons_verdict(open_planner):
    desk = open_planner("a", "b", policy={"rules": [{"name": "plans", "graph": "planner", "approvers": 2}]})
    [a, b] = (item.id for item in listed(desk) if item.title == "Research plan")
    assert decide(desk, b, Reply(action="Drop it", reason="Not now")).verdict == "reject"
    for who, fate in ((REVIEWER_1, "counted"), (REVIEWER_2, "decided")):
        assert [step.fate for step in desk.bulk.decide(who, desk.bulk.plan(who, [a], "approve"), APPROVE)] == [fate]
    assert [feedback(desk, key) for key in "ab"] == ["[ACCEPTED]", "[DROPPED] Not now"]


def test_a_deadline_presses_the_button_that_rejects(open_planner, monkeypatch):
    desk = open_planner("a", policy={"rules": [{"name": "plans", "deadline": "1h", "on_deadline": "reject"}]})
    later = listed(desk)[0].since + timedelta(hours=2)
    monkeypatch.setattr("pausedesk.store.desk.listing.now", lambda: later)
    desk.chores["deadlines"].run()
    assert feedback(desk, "a") == "[DROPPED] Nobody decided before the deadline"


@pytest.mark.parametrize(("names", "sent"), [({"node": "human_feedback"}, "[ACCEPTED]"), ({"graph": "planner"}, None)])
def test_only_an_automatic_rule_that_names_the_node_presses_a_button_and_a_replay_agrees(open_planner, names, sent):
    policy = {"rules": [{"name": "plans", "automatic": True} | names]}
    desk = open_planner("a")
    decide(desk, listed(desk)[0].id)
    misses, summary = desk.replays.replay(ADMIN, Policy(**policy), Period())
    assert (list(misses), summary.saved) == ([], bool(sent))
    desk = open_planner("b", policy=policy)
    desk.indexer.catch_up()
    desk.chores["automatic rules"].run()
    assert feedback(desk, "b") == sent


@pytest.mark.parametrize("reports", [False, True])
def test_an_application_takes_a_buttons_value_in_the_hand_off(hand_off, place, reports):
    desk = hand_off(reports=reports, questions=[planner.ENTRY])
    with place.app_saver() as saver, client_of(desk) as client:
        (graph := planner.builder.compile(saver)).invoke({"topic": "tea"}, config())
        client.report(saver, "t") if reports else desk.indexer.catch_up()
        desk.voting.vote(REVIEWER_1, pauses(desk, "t")[0].id, Reply(action="Ask for changes", reason="Shorter"))
        with client.next_decision(thread_id="t") as decision:
            graph.invoke(decision.command, config())
    assert "[EDIT_PLAN] Shorter" in desk.reviews.review(ADMIN, listed(desk)[0].id).card.parts[0].text


def test_the_commands_show_a_card_press_a_button_and_name_an_entry_that_matches_nothing(place):
    entries = [planner.ENTRY | {"show": ["current_plan", "budget"]}, {"node": "human_feedbak", "title": "Slip"}]
    env = {"PAUSEDESK_QUESTIONS": json.dumps(entries), "PYTHONPATH": str(ROOT)}

    def run(*arguments, **more):
        return place.run(*arguments, "--graph", "planner=tests.support.planner:builder", env=env, **more)

    run("launch", "planner", "--input", '{"topic": "tea"}')
    [item] = json.loads(run("pending", "--json").stdout)
    shown = run("show", item["id"]).stdout
    assert shown.startswith(
        "Research plan\n\ncurrent_plan\n• thought: Generated\n• steps › 1 › title: Read about tea\n"
    )
    assert shown.endswith(
        "--action 'Ask for changes': Ask for changes, with reason\n--action 'Drop it': Drop it, with reason\n"
    )
    findings = run("doctor").stdout
    assert "node = 'human_feedbak' matches no loaded node" in findings
    assert "has no budget in its state" in findings
    assert "only its own buttons" in run("decide", item["id"], "--as", "reviewer-1", "--value", "true", status=2).stderr
    run("decide", item["id"], "--as", "reviewer-1", "--action", "ask for changes", "--reason", "Shorter")
    [item] = json.loads(run("pending", "--json").stdout)
    assert json.loads(run("show", item["id"], "--json").stdout)["state"]["feedback"] == "[EDIT_PLAN] Shorter"
    assert "The thread is done" in run("decide", item["id"], "--as", "reviewer-1", "--approve").stderr
