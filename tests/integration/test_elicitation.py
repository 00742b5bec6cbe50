"""What an MCP server asks through `langchain.mcp` is answered in its own words."""

from dataclasses import replace

import pytest

from pausedesk.errors import BadInput
from pausedesk.formats import format_of
from pausedesk.graphs.attached import Attached
from tests.support.acting import ADMIN, APPROVE, REJECT, REVIEWER_1, decide, listed, pauses, value
from tests.support.demos import launch
from tests.support.eliciting import GUEST, hotel

STAY = {"name": "customer-1", "room": "north"}


@pytest.fixture
def asked(make_desk):
    def ask(keys, **settings):
        desk = make_desk([Attached(name="hotel", graph=hotel)], **settings)
        launch(desk, "hotel", {"order": keys})
        [item] = listed(desk)
        return desk, item

    return ask


def responses(**by_key):
    return value({"responses": by_key})


def accept(**content):
    return {"action": "accept", "content": content}


@pytest.mark.parametrize(
    ("keys", "reply", "title", "verdict", "heard"),
    [
        ("sure guest", REJECT, "Book it?; Who stays?", "reject", [["decline", None]] * 2),
        ("sure terms", APPROVE, "Book it?; Agree to the terms", "approve", [["accept", {}], ["accept", None]]),
        ("guest", responses(guest=accept(**STAY)), "Who stays?", "answer", [["accept", STAY]]),
        ("sure", responses(sure={"action": "cancel"}), "Book it?", "reject", [["cancel", None]]),
        (
            "sure terms",
            responses(terms={"action": "decline"}, sure={"action": "accept"}),
            "Book it?; Agree to the terms",
            "answer",
            [["accept", {}], ["decline", None]],
        ),
    ],
)
def test_the_server_hears_the_decision(asked, keys, reply, title, verdict, heard):
    desk, item = asked(keys)
    decision = decide(desk, item.id, reply)
    assert (item.title, decision.verdict, decision.status, decision.cause) == (title, verdict, "applied", None)
    assert desk.history.thread(ADMIN, item.thread_id).values["log"] == [dict(zip(keys.split(), heard, strict=True))]


def test_an_answer_that_the_tool_would_fail_on_is_refused(asked):
    desk, item = asked("guest terms")
    visited = {"action": "accept"}
    for reply, complaint in (
        (APPROVE, "content for 'guest' is missing, so give a value: '(name|room)' is a required property"),
        (value(False), 'answered like {"responses": {"guest": RESPONSE, "terms": RESPONSE}}'),
        (responses(guest=accept(**STAY)), "answered like"),
        (responses(guest=accept(**STAY), terms=visited, other=visited), "answered like"),
        (responses(guest={"action": "approve"}, terms=visited), "with accept, decline or cancel"),
        (responses(guest=accept(**STAY, nights=0), terms=visited), "does not fit its requested_schema: nights: 0"),
        (responses(guest=accept(**STAY, extras={"cot": 1}), terms=visited), "extras must be text"),
        (responses(guest=accept(**STAY, ages=[3]), terms=visited), "ages must be text"),
        (responses(guest=accept(**STAY), terms=accept(read=True)), "leave it out for 'terms'"),
    ):
        with pytest.raises(BadInput, match=complaint):
            decide(desk, item.id, reply)
    assert [each.id for each in listed(desk)] == [item.id]


def test_a_mask_leaves_the_form_whole(asked):
    desk, item = asked("guest", mask=["name", "key", "type"])
    [request] = desk.reviews.review(REVIEWER_1, item.id).question.requests
    assert (request.key, request.requested_schema) == ("guest", GUEST)
    assert decide(desk, item.id, responses(guest=accept(**STAY))).status == "applied"


def test_a_value_that_claims_the_format_and_does_not_fit_says_why(asked):
    desk, item = asked("sure")
    [pause] = pauses(desk, item.thread_id)
    for requests in ([], [{"message": "Book it?"}], "sure"):
        assert (
            "mcp_elicitation: requests" in format_of(replace(pause, value=pause.value | {"requests": requests})).misfit
        )
