"""What is posted in Slack, where, how often, and how it follows its request."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from pausedesk.errors import BadInput
from pausedesk.models.data import MASK
from pausedesk.models.decisions import Reply
from pausedesk.models.erasure import Subject
from pausedesk.refunds.files.cells import ReadOptions
from tests.support.acting import ADMIN, APPROVE, DEVELOPER, REVIEWER_1, REVIEWER_2, add_payment, decide, value, waiting
from tests.support.in_slack import INVOICE, ask, open_desk, post, slack  # noqa: F401
from tests.support.reading import read_requests
from tests.support.slack import buttons, reads, texts_in

# ruff: noqa: F811
PLAN = {
    "node": "review",
    "show": ["plan"],
    "buttons": [
        {"label": "Accept", "verdict": "approve", "value": "[ACCEPTED]"},
        {"label": "Crash", "verdict": "answer", "value": "crash"},
    ],
}


def call(**args):
    allowed = [{"action_name": "wire", "allowed_decisions": ["approve", "edit", "reject"]}]
    return {"action_requests": [{"name": "wire", "args": args}], "review_configs": allowed}


@pytest.mark.both_databases
def test_a_request_is_posted_once_masked_and_follows_its_votes_to_its_erasure(open_desk, post):
    rule = {"name": "large", "graph": "asks", "approvers": 2, "deadline": "4h"}
    desk, other = (open_desk(mask=["iban"], policy={"rules": [rule]}) for _ in range(2))
    pause_id = ask(desk, INVOICE | {"risk": "high", "why": "To GB99SECRET", "details": {"iban": "GB99SECRET"}})
    with ThreadPoolExecutor() as threads:
        list(threads.map(post, (desk, other)))
    [message] = post(desk)
    for text in ("Pay invoice 17", "default · asks · £1,200.00 · high risk · due ", f"iban: {MASK}", "2 different"):
        assert text in reads(message)
    assert ("SECRET" in json.dumps(message), [*buttons(message)]) == (
        False,
        ["Approve", "Approve less…", "Reject…", "Open"],
    )
    assert buttons(message)["Open"]["url"].endswith(f"/review?pause={pause_id}")

    def now_reads():
        [message] = post(other)
        return reads(message)

    desk.queue.claim(REVIEWER_1, pause_id)
    assert "It is kept for reviewer-1" in now_reads()
    decide(desk, pause_id, Reply(action="approve", amount="900", reason="Part"))
    assert all(text in now_reads() for text in ("1 of 2 votes, by reviewer-1", "£900.00 · lowered from £1,200.00"))
    desk.voting.vote(REVIEWER_2, pause_id, Reply(action="approve", amount="900", agrees=True))
    assert now_reads().endswith("£900.00\nApproved by reviewer-1 and reviewer-2. Applying it.\nOpen")
    desk.applier.apply("t")
    assert now_reads().endswith("Applied.\nOpen")
    desk.erasures.erase(ADMIN, Subject(thread_ids=("t",)))
    assert ("It is erased." in now_reads(), "invoice" in json.dumps(post(desk))) == (True, False)


def test_a_failed_run_and_a_thread_that_went_on_elsewhere_lose_their_buttons(open_desk, post, place):
    desk = open_desk(questions=[PLAN])
    failing, _ = ask(desk, "Go?", "fails", plan="a"), ask(desk, "Go?", "deleted", plan="b")
    post(desk)
    decide(desk, failing, value("crash"))
    with place.app_saver() as saver:
        saver.delete_thread("deleted")
    assert sorted(reads(message).split("\n")[-2] for message in post(desk)) == [
        "Answered by reviewer-1, and then the run failed.",
        "It is no longer waiting.",
    ]


@pytest.mark.parametrize(
    ("question", "state", "entry", "labels"),
    [
        (call(to="A-1", memo="x" * 2000), {}, None, ["Approve", "Reject…"]),
        (call(to="A-1", memo="x" * 3000), {}, None, []),
        (call(to="A-1", memo="😀" * 1600), {}, None, []),
        (call(to="A-1", memo="<" * 1000), {}, None, []),
        (INVOICE | {"flags": ["x" * 2500] * 4}, {}, None, []),
        (INVOICE | {"flags": [str(number) for number in range(60)]}, {}, None, []),
        (INVOICE | {"title": "x" * 5000}, {}, None, []),
        (INVOICE | {"amount": "many"}, {}, None, []),
        ("Please Review the Plan.", {"plan": "a"}, None, []),
        ("Please Review the Plan.", {"plan": "a"}, PLAN | {"show": None}, []),
        ("Please Review the Plan.", {"other": "a"}, PLAN, []),
        ("Please Review the Plan.", {"plan": "unknown"}, PLAN, []),
        ("Please Review the Plan.", {"plan": "x" * 9000}, PLAN, []),
        ("Please Review the Plan.", {"plan": '{"steps": ["a"]}'}, PLAN, ["Accept", "Crash"]),
        ("", {}, PLAN | {"show": []}, ["Accept", "Crash"]),
    ],
)
def test_only_a_message_that_shows_it_all_can_approve(open_desk, post, question, state, entry, labels):
    ask(desk := open_desk(questions=[entry] * bool(entry)), question, **state)
    [message] = post(desk)
    assert [*buttons(message)] == [*labels, "Open"]


def test_a_call_that_a_first_vote_has_edited_can_only_be_opened(open_desk, post):
    desk = open_desk(policy={"rules": [{"name": "wires", "tool": "wire", "approvers": 2}]})
    pause_id = ask(desk, call(to="A-1"))
    decide(desk, pause_id, Reply(action="edit", fields={"args": {"to": "A-2"}}))
    assert [*buttons(post(desk)[0])] == ["Open"]


def test_a_refund_shows_its_balance_and_its_customers_history(open_desk, post):
    waiting(desk := open_desk(), "R1", "45", reason="It broke")
    [message] = post(desk)
    assert all(text in reads(message) for text in ("Balance: ", "Their history: 1 payment", "Reason given: It broke"))
    assert "Approve" in buttons(message)


def test_other_peoples_text_mentions_nobody_disguises_no_link_and_forges_no_line(open_desk, post):
    trick = "<!channel> <@U1> <https://evil.example|Open> *bold* &amp;"
    details = {trick: f"{trick}\namount: 1\u202e"}
    ask(desk := open_desk(), INVOICE | {"title": trick, "flags": [trick], "customer": trick, "details": details})
    [message] = post(desk)
    assert {each["type"] for each in texts_in(message["blocks"])} == {"plain_text"}
    assert ({"<", ">"} & {*message["text"]}, message["mrkdwn"], message["unfurl_links"]) == (set(), False, False)
    assert "\n│ amount: 1\\u202e" in reads(message)


def test_a_teams_thread_goes_only_to_its_channel(open_desk, post):
    desk = open_desk({"teams": {"red": "CRED", "pink": "CRED", "blue": "CBLUE"}})
    for team in (None, "red", "pink", "blue", "green"):
        ask(desk, INVOICE | {"title": str(team)}, str(team), ADMIN, team)
    posted = sorted((message["channel"], reads(message).split("\n")[0]) for message in post(desk))
    assert posted == [("C0", "None"), ("CBLUE", "blue"), ("CRED", "pink"), ("CRED", "red")]
    assert "The requests of green are not posted in Slack." in [each.what for each in desk.doctor.check(ADMIN).findings]


def test_an_import_becomes_one_digest(open_desk, post):
    add_payment(desk := open_desk(), amount="5000.00")
    rows = "".join(f"R{number},P1,{30 + number}.00,GBP\n" for number in range(14))
    sheet = read_requests(f"request_id,payment_id,amount,currency\n{rows}".encode(), "r.csv", ReadOptions())
    desk.refunds.imports.requests(DEVELOPER, sheet)
    for number in range(14):
        assert post(desk) == []
        desk.applier.apply(f"refund-R{number}")
    [message] = post(desk)
    assert reads(message).startswith("14 new requests in default\nrefund · £511.00")


@pytest.mark.parametrize("mishap", [429, 503, "lost", "not_in_channel"])
@pytest.mark.parametrize("method", ["chat.postMessage", "chat.update"])
def test_posts_and_updates_outlast_a_mishap_and_a_restart_and_come_once(open_desk, post, slack, mishap, method):
    desk = open_desk()
    first, _ = (ask(desk, INVOICE | {"title": name}, name) for name in "ab")
    slack.mishap = lambda called: mishap if called == method else None
    post(desk)
    decide(desk, first) if method == "chat.update" else None
    post(desk, 0)
    assert "Messages for Slack wait" in str(desk.doctor.check(ADMIN).findings)
    slack.mishap, calls = lambda _: None, len(slack.calls)
    if mishap == 429:
        post(desk, 20)
        assert len(slack.calls) == calls
    post(restarted := open_desk(), 60)
    decide(desk, first) if method == "chat.postMessage" else None
    assert sorted((reads(each)[0], "Applied" in reads(each)) for each in post(restarted)) == [("a", True), ("b", False)]


def test_a_message_that_was_deleted_or_cannot_be_drawn_holds_up_no_other(open_desk, post, slack):
    desk, refusals = open_desk(), ["invalid_blocks"]
    slack.mishap = lambda method: refusals.pop() if refusals and method == "chat.postMessage" else None
    asked = [ask(desk, INVOICE, name) for name in "ab"]
    assert sorted("Slack cannot show it" in reads(each) for each in post(desk)) == [False, True]
    del slack.messages[0]
    for pause_id in asked:
        decide(desk, pause_id, APPROVE)
    assert ["Applied" in reads(each) for each in post(desk)] == [True]
    assert "Slack" not in str(desk.doctor.check(ADMIN).findings)


@pytest.mark.parametrize(
    ("given", "cause"),
    [({"app_token": "xapp"}, "either app_token"), ({"signing_secret": None}, "either"), ({"channel": ""}, "a channel")],
)
def test_settings_that_cannot_work_are_refused(open_desk, given, cause):
    with pytest.raises(BadInput, match=cause):
        open_desk(given)
