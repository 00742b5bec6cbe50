"""Each format of question gets its own kind of answer, checked before anything is recorded."""

import json

import pytest
from langgraph.types import interrupt
from pydantic import BaseModel, Field

from pausedesk.errors import BadInput
from pausedesk.graphs.attached import Attached
from tests.support.acting import APPROVE, CONTINUE, REJECT, decide, listed, value
from tests.support.agents import agent, asking_for, tool_results
from tests.support.foreign import config, log_of
from tests.support.shapes import chain

TRANSFER = ("transfer", {"account": "007", "amount": 50})
CLOSE = ("close", {"account": "007"})
SENT = ("success", "sent 50 to '007', urgent False")
CALL = {"action": "send_email", "args": {"to": "customer-1", "copies": 2}}
ALLOWS = {"allow_accept": True, "allow_edit": True, "allow_ignore": True, "allow_respond": False}
INBOX = {"action_request": CALL, "config": ALLOWS, "description": "Send it?"}


@pytest.fixture
def paused_agent(saver, make_desk):
    def start(mode, *calls):
        graph = agent(saver, mode)
        graph.invoke(asking_for(*calls), config())
        return graph, make_desk([Attached(name="agent", graph=graph)])

    return start


def asking(question, **options):
    return chain(ask=lambda state: {"log": [interrupt(question, **options)]})


def edit(name, **args):
    return {"type": "edit", "edited_action": {"name": name, "args": args}}


@pytest.mark.parametrize("question", [INBOX, [INBOX], json.dumps([INBOX])], ids=["bare", "list", "text"])
@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (APPROVE, {"type": "accept", "args": CALL}),
        (REJECT, {"type": "ignore", "args": None}),
        (value([edited := {"type": "edit", "args": CALL | {"args": {"copies": 3}}}]), edited),
    ],
)
def test_agent_inbox_is_answered_in_its_own_words(started, question, reply, answer):
    graph, desk = started(asking(question))
    [item] = listed(desk)
    assert item.title == "send_email(to=customer-1, copies=2)"
    decide(desk, item.id, reply)
    assert log_of(graph) == [[answer]]


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_approving_runs_an_agents_tool_and_rejecting_tells_the_model_why(paused_agent, mode):
    graph, desk = paused_agent(mode, TRANSFER)
    decide(desk, listed(desk)[0].id, APPROVE)
    graph.invoke(asking_for(CLOSE), config("other"))
    decide(desk, listed(desk)[0].id, REJECT)
    assert tool_results(graph) == [SENT]
    [(status, told)] = tool_results(graph, "other")
    assert (status, "not justified" in told) == ("error", True)


def test_a_batch_takes_one_choice_for_each_call(paused_agent):
    graph, desk = paused_agent("batched", TRANSFER, TRANSFER, CLOSE)
    choices = [edit("transfer", account="008", amount=5), {"type": "respond", "message": "done by hand"}]
    decide(desk, listed(desk)[0].id, value({"decisions": [*choices, {"type": "approve"}]}))
    assert [text for _, text in tool_results(graph)] == [
        "sent 5 to '008', urgent False",
        "done by hand",
        "closed '007'",
    ]


def test_calls_that_ask_one_by_one_are_decided_one_by_one(paused_agent):
    graph, desk = paused_agent("per_call", TRANSFER, CLOSE)
    closing, sending = sorted(listed(desk), key=lambda item: item.title)
    decide(desk, closing.id, REJECT)
    assert [item.id for item in listed(desk)] == [sending.id]
    decide(desk, sending.id, APPROVE)
    assert (tool_results(graph)[0], tool_results(graph)[1][0]) == (SENT, "error")


@pytest.mark.parametrize(
    ("mode", "answer", "cause"),
    [
        ("batched", True, "is answered like"),
        ("batched", {"decisions": []}, "one decision for each of the 1 tool calls"),
        ("batched", {"decisions": [edit("close", account="008")]}, "does not allow 'edit'"),
        ("batched", {"decisions": [{"type": "reject", "message": 5}]}, "must be text"),
        ("per_call", {"type": "respond", "message": "closed"}, "does not allow 'respond'"),
        ("per_call", [{"type": "approve"}], "is answered like"),
    ],
)
def test_an_answer_that_would_poison_an_agent_is_never_recorded(paused_agent, mode, answer, cause):
    graph, desk = paused_agent(mode, CLOSE)
    [item] = listed(desk)
    with pytest.raises(BadInput, match=cause):
        decide(desk, item.id, value(answer))
    decide(desk, item.id, APPROVE)
    assert tool_results(graph) == [("success", "closed '007'")]


def test_an_edit_cannot_swap_the_tool(paused_agent):
    _, desk = paused_agent("batched", TRANSFER)
    with pytest.raises(BadInput, match="keeps that name"):
        decide(desk, listed(desk)[0].id, value({"decisions": [edit("close", account="007")]}))


class Booking(BaseModel):
    seats: int = Field(ge=1)


@pytest.mark.parametrize("schema", [Booking, Booking.model_json_schema()], ids=["pydantic", "dict"])
def test_a_response_schema_is_enforced_even_where_langgraph_would_not(started, schema):
    graph, desk = started(chain(ask=lambda state: {"log": [dict(interrupt("How many?", response_schema=schema))]}))
    [item] = listed(desk)
    for reply in (APPROVE, value({"seats": 0}), value({"seats": "2"}), value({})):
        with pytest.raises(BadInput, match="response_schema"):
            decide(desk, item.id, reply)
    decide(desk, item.id, value({"seats": 2}))
    assert log_of(graph) == [{"seats": 2}]


@pytest.mark.parametrize("question", ["Ship?", {"action_requests": "not a list of calls"}, {"type": "tool_approval"}])
@pytest.mark.parametrize(("reply", "answer"), [(APPROVE, True), (REJECT, False)])
def test_any_other_question_takes_true_or_false(started, question, reply, answer):
    graph, desk = started(asking(question))
    decide(desk, listed(desk)[0].id, reply)
    assert log_of(graph)[0] is answer


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (value(float("nan")), "not JSON that a checkpoint can hold"),
        (value(2**70), "not JSON that a checkpoint can hold"),
        (value("x" * 1_000_001), "limit of 1,000,000 bytes"),
        (CONTINUE, "asks a question"),
    ],
)
def test_what_no_graph_could_take_is_refused(started, reply, cause):
    _, desk = started(asking("Ship?"))
    [item] = listed(desk)
    with pytest.raises(BadInput, match=cause):
        decide(desk, item.id, reply)
    assert listed(desk) == [item]
