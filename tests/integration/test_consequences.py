"""What a decision let happen, against what a real agent's tools returned."""

import pytest
from langgraph.graph import START, MessagesState, StateGraph

from pausedesk.graphs.attached import Attached
from pausedesk.history.consequences import Ruling
from pausedesk.models.data import MASK
from pausedesk.models.decisions import Reply
from tests.support.acting import ADMIN, APPROVE, REVIEWER_2, decide, pauses, value, waiting
from tests.support.agents import agent, asking_for
from tests.support.foreign import config

TRANSFER, CLOSE = ["transfer", {"account": "GB-SECRET", "amount": 100}], ["close", {"account": "B"}]
SENT = "transfer returned: sent {} to 'GB-SECRET', urgent False."


def edit(amount):
    return {"type": "edit", "edited_action": {"name": "transfer", "args": TRANSFER[1] | {"amount": amount}}}


@pytest.fixture
def asked(saver, make_desk):
    def ask(*calls, mode="batched", nested=False, durability="sync", **settings):
        graph = agent(saver, mode)
        if nested:
            graph = (
                StateGraph(MessagesState).add_node("inner", agent(mode=mode)).add_edge(START, "inner").compile(saver)
            )
        graph.invoke(asking_for(*calls), config(), durability=durability)
        return make_desk([Attached(name="agent", graph=graph, configurable={})], **settings), graph

    return ask


def told(desk, decision):
    return [call.sentence for call in desk.consequences.calls(ADMIN, decision)]


@pytest.mark.both_databases
@pytest.mark.parametrize("shape", [{}, {"nested": True}, {"durability": "exit"}])
def test_each_call_has_its_own_result_and_an_edit_that_the_tool_refuses_has_failed(asked, shape):
    desk, _ = asked(TRANSFER, TRANSFER, TRANSFER, CLOSE, **shape)
    choices = [edit(49.99), {"type": "approve"}, edit(7), {"type": "reject", "message": "Still in use"}]
    decision = decide(desk, pauses(desk, "t")[0].id, value({"decisions": choices}))
    calls = desk.consequences.calls(ADMIN, decision)
    assert [(call.failed, call.args.get("amount")) for call in calls] == [(1, 49.99), (0, 100), (0, 7), (0, None)]
    assert calls[0].result.startswith("Error invoking tool") and "valid integer" in calls[0].result
    assert told(desk, decision)[1:] == [SENT.format(100), SENT.format(7), "close was rejected."]
    assert desk.consequences.rulings(ADMIN, [decision]) == [Ruling(is_partly_rejected=True, has_failed_call=True)]


def test_a_result_is_found_while_another_call_of_its_step_still_waits(asked):
    desk, _ = asked(TRANSFER, CLOSE, mode="per_call")
    first, second = sorted(pauses(desk, "t"), key=lambda pause: pause.value["tool_call_id"])
    assert told(desk, sent := decide(desk, first.id)) == [SENT.format(100)]
    assert told(desk, decide(desk, second.id)) + told(desk, sent) == ["close returned: closed 'B'.", SENT.format(100)]


def test_a_later_turn_that_uses_the_same_call_id_keeps_its_own_result(asked):
    desk, graph = asked(TRANSFER)
    first = decide(desk, pauses(desk, "t")[0].id, value({"decisions": [edit(1)]}))
    graph.invoke(asking_for(TRANSFER), config())
    desk.indexer.catch_up()
    second = desk.voting.vote(REVIEWER_2, pauses(desk, "t")[0].id, APPROVE).decision
    assert told(desk, second) == ["transfer has no result in the thread."]
    desk.applier.apply_all()
    assert (told(desk, first), told(desk, second)) == ([SENT.format(1)], [SENT.format(100)])


@pytest.mark.parametrize("key", ["account", "args"])
def test_a_result_that_quotes_a_hidden_value_hides_it(asked, key):
    desk, _ = asked(TRANSFER, mask=[key])
    [call] = desk.consequences.calls(ADMIN, decide(desk, pauses(desk, "t")[0].id))
    assert MASK in call.result and "SECRET" not in repr(call)


@pytest.mark.parametrize(("mask", "asked_for"), [([], 90_00), (["amount"], None)])
def test_a_lowered_decision_knows_what_was_asked_for(make_desk, mask, asked_for):
    desk, less = make_desk(mask=mask), Reply(action="approve", amount="60", reason="Part came back")
    made = [decide(desk, waiting(desk, "less", "90"), less), decide(desk, waiting(desk, "all", "90"))]
    assert desk.consequences.rulings(ADMIN, made) == [Ruling(lowered_from=asked_for), Ruling()]
