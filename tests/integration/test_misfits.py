"""A question that claims a format and does not fit it."""

import json

import pytest
from langgraph.types import interrupt

from pausedesk.errors import BadInput
from tests.support.acting import ADMIN, APPROVE, CONTINUE, REJECT, REVIEWER_2, decide, listed, value
from tests.support.foreign import log_of
from tests.support.shapes import chain

ASK = {"type": "pausedesk.approval", "title": "Pay", "approvers": 2, "requested_by": "reviewer-1"}
CALL = {"name": "transfer", "args": {"amount": 9999}}


@pytest.fixture
def asked(started):
    def ask(question, why):
        graph, desk = started(chain(approve=lambda state: {"log": [interrupt(question)]}))
        [item] = listed(desk)
        for reply in (APPROVE, CONTINUE, value(True), value({"approved": True})):
            with pytest.raises(BadInput, match=why):
                desk.voting.vote(REVIEWER_2, item.id, reply)
        assert desk.bulk.plan(REVIEWER_2, [item.id], "approve")[0].fate == "refused"
        assert why in desk.reviews.review(REVIEWER_2, item.id).cannot_approve
        assert any(why in each.what for each in desk.doctor.check(ADMIN).findings if each.level == "problem")
        return graph, desk, decide(desk, item.id, REJECT)

    return ask


@pytest.mark.parametrize(
    ("question", "why"),
    [
        (ASK | {"note": "x"}, "note: Extra inputs"),
        (ASK | {"amount": 120.5, "currency": "GBP"}, "amount: Input should be a valid integer"),
        (ASK | {"amount": 120, "currency": "gbp"}, "ISO 4217"),
        (ASK | {"approvers": 2**63}, "approvers: Input should be less"),
        (ASK | {"approvers": True}, "a number of people"),
    ],
)
def test_an_approval_can_only_be_rejected(asked, question, why):
    graph, _, decision = asked(question, why)
    assert (decision.status, [answer["approved"] for answer in log_of(graph)]) == ("applied", [False])


@pytest.mark.parametrize(
    ("question", "why"),
    [
        *((ASK | {"type": it}, "type: Input should be") for it in ("Pausedesk.Approval", "pausedesk_approval.v2")),
        *((it, "whole value") for it in (json.dumps(ASK), [ASK], {"request": ASK}, {"steps": [{"ask": ASK}]})),
        ({"action_requests": [CALL]}, "review_configs"),
        ({"actionRequests": [CALL], "reviewConfigs": []}, "reviewConfigs"),
        ([{"action_request": {"action": "transfer", "args": {}}}], "a config beside it"),
        ({"type": "tool_approval", "name": "transfer", "args": "9999"}, "tool_approval"),
        ({"type": "mcp_elicitation", "tool_name": "transfer", "requests": []}, "requests: List should"),
    ],
)
def test_where_no_answer_is_known_to_mean_no_a_rejection_runs_nothing(asked, question, why):
    graph, desk, decision = asked(question, why)
    assert (decision.verdict, decision.status, log_of(graph), listed(desk)) == ("refuse", "applied", [], [])


@pytest.mark.parametrize(
    "question",
    [
        ASK | {"approvers": 1, "why": None, "flags": None, "details": None},
        {"question": "Do these?", "action_requests": ["restart", "notify"]},
    ],
)
def test_what_leaves_no_doubt_is_no_misfit(started, question):
    _, desk = started(chain(approve=lambda state: {"log": [interrupt(question)]}))
    assert decide(desk, listed(desk)[0].id, who=REVIEWER_2).status == "applied"


def test_pending_says_that_it_cannot_be_approved(started, place):
    started(chain(approve=lambda state: interrupt(ASK | {"note": "x"})))
    assert "cannot be approved" in place.run("pending", foreign=True).stdout
