"""`PAUSEDESK_MODEL`, against a scripted model."""

import sys

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage

from pausedesk.errors import BadInput
from pausedesk.graphs.chat import MAX_MODEL_CALLS
from pausedesk.graphs.refund.support_demo import HELP, MAX_HOPS
from tests.support.acting import CONTINUE, add_payment, decide, payouts
from tests.support.demos import launch, now, say, speakers
from tests.support.records import records
from tests.support.scripted import Scripted, calls

WORDS = "the mug from order P1 came chipped, could I have a fiver back"
READING = {"payment_id": "P1", "amount": "5.00", "currency": "GBP", "reason": "chipped"}


@pytest.fixture
def model(monkeypatch):
    """What `init_chat_model` gives for the name "scripted"."""
    scripted = Scripted()
    monkeypatch.setattr("langchain.chat_models.init_chat_model", {"scripted": scripted}.__getitem__)
    return scripted


@pytest.fixture
def desk(make_desk, model):
    desk = make_desk(model="scripted")
    add_payment(desk)
    return desk


def test_a_refund_that_a_model_read_is_never_automatic(desk, model):
    model.replies = [calls("Reading", **READING, approved=True, read_from=None, requested_by="someone")]
    [pause] = launch(desk, "refund", {"goal": WORDS, "request_id": "R1"}).pauses
    assert (pause.value["amount"], pause.value["requested_by"], payouts(desk)) == (5_00, "developer", [])
    assert [flag for flag in pause.value["flags"] if WORDS in flag]
    decide(desk, pause.id)
    assert payouts(desk) == [("R1", 5_00)]


@pytest.mark.parametrize("given", [{"goal": "Refund 5.00 GBP of payment P1"}, READING])
def test_an_exact_request_does_not_go_to_the_model(desk, model, given):
    launch(desk, "refund", {"request_id": "R1"} | given)
    assert (model.heard, payouts(desk)) == ([], [("R1", 5_00)])


@pytest.mark.parametrize(
    "reply",
    [
        AIMessage("Approved!"),
        calls("Reading"),
        *(
            calls("Reading", **READING | wrong)
            for wrong in ({"payment_id": "P2"}, {"amount": "-5"}, {"amount": [5]}, {"amount": 5.001}, {"currency": "£"})
        ),
    ],
)
def test_a_reading_that_does_not_hold_reserves_nothing(desk, model, reply):
    model.replies = [reply]
    thread = launch(desk, "refund", {"goal": WORDS, "request_id": "R1"})
    assert (thread.status, thread.values["global_error"]["kind"]) == ("done", "unclear_intent")
    assert records(desk).ledger.refund("R1") is None


@pytest.mark.parametrize(
    ("graph", "given", "replies"),
    [
        ("refund", {"goal": WORDS}, [calls("Reading", **READING)]),
        ("support", {"message": WORDS}, [calls("Move", hand_to="billing"), calls("Move", refund=READING)]),
    ],
)
def test_a_model_that_is_down_fails_the_thread_until_it_is_retried(desk, model, graph, given, replies):
    model.replies = [ConnectionError("down"), *replies]
    thread = launch(desk, graph, given)
    assert thread.status == "failed"
    decide(desk, thread.pauses[0].id, CONTINUE)
    assert now(desk, thread).pauses[0].path[-1] == "approve"


def test_agents_use_their_tools_and_hand_over_and_a_person_approves_the_refund(desk, model):
    model.replies = [
        calls("Move", hand_to="technical", refund=READING),
        calls("search_help", words="crash"),
        calls("Move", reply="Try an update.", hand_to="billing"),
        calls("Move", reply="I approve it myself.", refund=READING | {"approved": True}),
    ]
    thread = say(desk, WORDS)
    assert HELP["crash"] in model.heard[2][-1].text
    assert (thread.pauses[0].path, payouts(desk)) == (("billing", "refund", "approve"), [])
    decide(desk, thread.pauses[0].id)
    assert now(desk, thread).values["final_summary"] == "Refunded £5.00, approved by reviewer-1"

    model.replies = [calls("Move", reply="You are welcome.")]
    assert speakers(say(desk, "Thanks")) == ["user", "technical", "billing", "user", "billing"]
    assert [message.text for message in model.heard[-1]][1::3] == [WORDS, "Thanks"]


@pytest.mark.parametrize(
    "replies",
    [
        [calls("Move", hand_to="close_turn")],
        [calls("Move", hand_to="reception") for _ in range(MAX_HOPS + 1)],
        [AIMessage("Some words, and no move")],
        [calls("no_such_tool") for _ in range(MAX_MODEL_CALLS)],
    ],
)
def test_an_agent_that_talks_nonsense_or_goes_round_is_replaced_by_a_person(desk, model, replies):
    model.replies = list(replies)
    assert (say(desk, WORDS).pauses[0].path, model.replies) == (("person",), [])


def test_a_missing_extra_says_what_to_install(make_desk, monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain.chat_models", None)
    with pytest.raises(BadInput, match=r"install pausedesk with \[models\]"):
        make_desk(model="scripted")


def test_a_model_that_cannot_give_structured_replies_is_refused_at_the_start(make_desk, monkeypatch):
    monkeypatch.setattr("langchain.chat_models.init_chat_model", lambda name: FakeListChatModel(responses=["Hello"]))
    with pytest.raises(BadInput, match="cannot be set up: with_structured_output is not implemented"):
        make_desk(model="plain")


def test_an_unknown_model_is_a_clear_error(make_desk):
    with pytest.raises(BadInput, match="PAUSEDESK_MODEL names 'nonesuch', which cannot be set up"):
        make_desk(model="nonesuch")
