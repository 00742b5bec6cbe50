"""A click in Slack is an ordinary vote, through the real Bolt in both of its modes."""

import threading
from copy import deepcopy

import pytest

from pausedesk.desk.reviews import Reviews
from pausedesk.errors import Unavailable
from pausedesk.history.audit import Filter
from pausedesk.models.decisions import Reply
from tests.support.acting import ADMIN, REVIEWER_1, decide, payouts, person, waiting
from tests.support.in_slack import INVOICE, PEOPLE, ask, open_desk, post, slack  # noqa: F401
from tests.support.places import eventually
from tests.support.slack import MODES, reads, signed

# ruff: noqa: F811
both_modes = pytest.mark.parametrize("slack", MODES, indirect=True)
TWO = {"rules": [{"name": "large", "graph": "asks", "approvers": 2}]}


def votes(desk):
    return [(row["actor"], row["summary"]) for row in desk.audit.export(ADMIN, Filter()) if row["action"] == "vote"]


def refusal(slack, message, user, label="Approve"):
    slack.told.clear()
    slack.click(message, label, user)
    [(whom, text)] = eventually(lambda: slack.told)
    assert whom == user
    return text


@both_modes
def test_a_double_click_pays_once_and_the_trail_names_the_channel(open_desk, post, slack):
    waiting(desk := open_desk(), "R1", "45")
    [message] = post(desk)
    for _ in range(2):
        slack.click(message, "Approve", "reviewer-1", at="1.5")
    slack.click(message, "Open", "reviewer-1")
    assert eventually(lambda: votes(desk)) == [("reviewer-1@desk.example", "In Slack C0: Voted to approve £45.00")]
    assert refusal(slack, message, "reviewer-1").startswith("Already approved by reviewer-1@desk.example")
    desk.applier.apply("refund-R1")
    assert refusal(slack, message, "reviewer-2").startswith("Already approved")
    assert (payouts(desk), len(votes(desk))) == ([("R1", 45_00)], 1)


@both_modes
def test_less_is_approved_in_a_form_and_a_click_on_the_old_amount_decides_nothing(open_desk, post, slack):
    pause_id = ask(desk := open_desk(policy=TWO), INVOICE)
    old = deepcopy(post(desk)[0])
    form, late = (slack.click(old, "Approve less…", user) for user in ("reviewer-1", "reviewer-3"))
    assert "at most the £1,200.00" in slack.submit(form, "reviewer-1", amount="1300", reason="Part")["amount"]
    assert slack.submit(form, "reviewer-1", amount="900.50", reason="Part") is None
    eventually(lambda: votes(desk))
    assert "has changed" in refusal(slack, old, "reviewer-2")
    slack.submit(late, "reviewer-3", amount="1000", reason="More")
    assert "has changed" in eventually(lambda: slack.told[1:])[0][1]
    [message] = post(desk)
    assert "has already voted" in refusal(slack, message, "reviewer-1")
    slack.click(message, "Approve", "reviewer-2")
    eventually(lambda: len(votes(desk)) == 2)
    desk.applier.apply("t")
    answer = desk.history.thread(ADMIN, "t").values["__root__"]["answer"]
    assert (answer["amount"], len(answer["decided_by"]), desk.results.latest(ADMIN, pause_id).reason) == (
        900_50,
        2,
        "Part",
    )


@both_modes
def test_a_rejection_and_a_button_of_the_settings_take_their_text_in_a_form(open_desk, post, slack):
    button = {"label": "Ask for other steps, in any order", "verdict": "answer", "value": "[EDIT_PLAN] {reason}"}
    desk = open_desk(questions=[{"node": "review", "show": [], "buttons": [button]}])
    ask(desk, INVOICE, "invoice")
    post(desk)
    ask(desk, "Please Review the Plan.", "plan")
    for message, label in zip(post(desk), ("Reject…", f"{button['label']}…"), strict=True):
        form = slack.click(message, label, "reviewer-1")
        assert slack.submit(form, "reviewer-1", reason=" ")["reason"].startswith("Give a reason")
        slack.submit(form, "reviewer-1", reason='No "{x}"')
    eventually(lambda: len(votes(desk)) == 2)
    desk.applier.apply_all()
    invoice, plan = (desk.history.thread(ADMIN, key).values["__root__"]["answer"] for key in ("invoice", "plan"))
    assert (invoice["approved"], invoice["reason"], plan) == (False, 'No "{x}"', '[EDIT_PLAN] No "{x}"')


def test_strangers_roles_teams_claims_and_requesters_are_refused_and_told_alone(open_desk, post, slack):
    red = {"roles": ["reviewer", "finance"], "teams": ["red"]}
    held = {"red": red, "owner": red, "blue": red | {"teams": ["blue"]}, "junior": red | {"roles": ["reviewer"]}}
    held["analyst"] = red | {"roles": ["analyst"]}
    people = {f"{name}@desk.example": each for name, each in held.items()}
    policy = {"rules": [{"name": "large", "graph": "asks", "role": "finance"}]}
    desk = open_desk({"teams": {"red": "CRED"}}, people=people, policy=policy)
    pause_id = ask(desk, INVOICE, who=person("owner@desk.example", "developer", teams=["red"]))
    [message] = post(desk)
    same = {"profile": {"email": "red@desk.example"}}
    slack.users = {
        "guest": {"profile": {}},
        "partner": same | {"team_id": "T2"},
        "unconfirmed": same | {"is_email_confirmed": False},
        "gone": same | {"deleted": True},
    }
    causes = dict.fromkeys(slack.users, "no confirmed address") | {"stranger": "no role", "blue": "another team's"}
    causes |= {"junior": "the role finance", "analyst": "may not", "owner": "made this request"}
    for user, cause in causes.items():
        assert cause in refusal(slack, message, user), user
    desk.queue.claim(person("holder", "admin", "finance"), pause_id)
    assert "holder has claimed this" in refusal(slack, message, "red")
    assert (votes(desk), len(slack.messages)) == ([], 1)
    assert "In Slack CRED: Tried to approve" in str(list(desk.audit.export(ADMIN, Filter())))


def test_a_click_is_refused_once_the_balance_or_the_button_means_something_else(open_desk, post, slack):
    def entry(sent):
        return {"node": "review", "show": [], "buttons": [{"label": "Go", "verdict": "approve", "value": sent}]}

    ask(desk := open_desk(questions=[entry("draft")]), "Go?")
    [message] = post(desk)
    redeployed = open_desk(questions=[entry("publish")])
    assert "has changed" in refusal(slack, message, "reviewer-1", "Go")
    slack.click(post(redeployed)[0], "Go", "reviewer-1")
    assert len(eventually(lambda: votes(desk))) == 1


def test_a_bad_an_old_or_a_missing_signature_decides_nothing(open_desk, post, slack):
    ask(desk := open_desk(), INVOICE)
    [message], deliver, sent = post(desk), slack.post, []
    slack.post = lambda *request: sent.append(request) or (200, "")
    slack.click(message, "Approve", "reviewer-1")
    [(body, headers)] = sent
    forged = [(body, signed(body, "another")), (body, signed(body, age=400)), (body + "x", headers), (body, {})]
    forged += [
        ("ssl_check=1&" + body, {}),
        ("payload={", signed("payload={")),
        (body, headers | {"x-slack-request-timestamp": "x"}),
    ]
    assert {deliver(*request)[0] for request in forged} <= {400, 401}
    assert (votes(desk), slack.told) == ([], [])
    assert (deliver(body, headers)[0], len(eventually(lambda: votes(desk)))) == (200, 1)


@both_modes
def test_a_source_that_hangs_delays_no_acknowledgement_and_no_form(open_desk, post, slack, monkeypatch):
    ask(desk := open_desk(), INVOICE)
    [message], going, review = post(desk), threading.Event(), Reviews.review
    monkeypatch.setattr(Reviews, "review", lambda *given: going.wait() and review(*given))
    try:
        for _ in range(12):
            slack.click(message, "Approve", "stranger")
            slack.click(message, "Approve", "reviewer-2", at="1")
        assert slack.submit(slack.click(message, "Reject…", "reviewer-1"), "reviewer-1", reason="No") is None
    finally:
        going.set()
    eventually(lambda: any("Already" in text for _, text in slack.told))
    assert len(votes(desk)) == 1


@pytest.mark.parametrize("slack", ["socket"], indirect=True)
def test_the_socket_is_opened_again_after_an_outage(open_desk, post, slack):
    pause_id = ask(desk := open_desk(policy=TWO), INVOICE)
    decide(desk, pause_id, Reply(action="approve"), REVIEWER_1)
    [message] = post(desk)
    slack.mishap = lambda _: 503
    slack.hang_up()

    def is_down():
        try:
            desk.clicks.keep_connected()
        except Unavailable:
            return True

    eventually(is_down)
    slack.mishap = lambda _: None
    desk.clicks.keep_connected()
    slack.click(message, "Approve", "reviewer-2")
    eventually(lambda: len(votes(desk)) == 2)
    assert f"reviewer-1 and {[*PEOPLE][1]}" in reads(post(desk)[0])
