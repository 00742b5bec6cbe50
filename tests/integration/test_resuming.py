"""An answer reaches the question that was seen, and nothing else runs."""

from contextlib import suppress

import pytest
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel, field_validator

from pausedesk.errors import AlreadyDecided, Refused
from pausedesk.graphs.attached import Attached
from pausedesk.models.decisions import Reply
from pausedesk.store.desk.attempts import Attempts
from tests.support.acting import ADMIN, APPROVE, CONTINUE, REJECT, REVIEWER_1, decide, listed, pauses, value
from tests.support.foreign import config, log_of
from tests.support.handing import ending, vote
from tests.support.records import records
from tests.support.shapes import ORDER, State, StateGraph, asks, chain, notes, side_by_side


def form(*questions):
    return chain(form=lambda state: {"log": [interrupt(question) for question in questions]})


def at(desk, node):
    return next(pause.id for pause in pauses(desk, "t") if pause.path[-1] == node)


@pytest.mark.journey
@pytest.mark.both_databases
def test_successive_questions_each_get_their_own_answer_however_falsy(started):
    answers = [False, 0, "", None, [], {}, 0.0]
    graph, desk = started(form(*["same?"] * len(answers)))
    for answer in answers:
        old = at(desk, "form")
        decide(desk, old, value(answer))
        with pytest.raises(AlreadyDecided):
            decide(desk, old, value("again"))
    assert [(type(got), got) for got in log_of(graph)] == [(type(sent), sent) for sent in answers]


@pytest.mark.both_databases
def test_a_leftover_bare_answer_answers_nothing(started):
    graph, desk = started(form("first?", "second?", "third?"))
    graph.invoke(Command(resume="bare"), config())
    decide(desk, at(desk, "form"), value("mine"))
    assert [pause.value for pause in pauses(desk, "t")] == ["third?"]


@pytest.mark.journey
@pytest.mark.both_databases
def test_a_decision_goes_stale_if_another_program_answers_first(started):
    graph, desk = started(form("first?", "second?"))
    [first] = listed(desk)
    desk.voting.vote(REVIEWER_1, first.id, APPROVE)
    graph.invoke(Command(resume={first.interrupt_id: "theirs"}), config())
    desk.applier.apply_all()
    assert desk.results.latest(ADMIN, first.id).status == "stale"
    assert [item.value for item in listed(desk)] == ["second?"]


def test_a_changed_value_is_another_pause(started):
    price = [100]
    graph, desk = started(chain(pay=lambda state: {"log": [interrupt({"price": price[0]})]}))
    [seen] = listed(desk)
    price[0] = 900
    graph.invoke(None, config())
    with pytest.raises(Refused, match="moved on"):
        desk.voting.vote(REVIEWER_1, seen.id, APPROVE)


@pytest.mark.both_databases
def test_the_applications_config_keys_come_back_on_resume(started):
    def ask(state, config):
        return {"log": [interrupt("ok?"), config["configurable"]["tenant"]]}

    graph, desk = started(chain(ask=ask), keys={"tenant": "north"})
    decide(desk, at(desk, "ask"))
    assert log_of(graph) == [True, "north"]


def test_an_answer_that_a_validator_rejects_leaves_the_question_open(started):
    class Even(BaseModel):
        number: int

        @field_validator("number")
        @classmethod
        def even(cls, number):
            assert number % 2 == 0, "must be even"
            return number

    graph, desk = started(chain(ask=lambda state: {"log": [interrupt("n?", response_schema=Even).number]}))
    decision = decide(desk, at(desk, "ask"), value({"number": 1}))
    assert (decision.status, "must be even" in decision.detail) == ("failed", True)
    assert decide(desk, listed(desk)[0].id, value({"number": 2})).status == "applied"
    assert log_of(graph) == [2]


@pytest.mark.both_databases
def test_a_poisoned_thread_asks_again_without_repeating_earlier_nodes(started):
    ran = []
    child = chain(
        before=lambda state: ran.append("before"), ask=lambda state: {"log": [interrupt("a?"), interrupt("b?")["ok"]]}
    )
    graph, desk = started(chain(review=child.compile()))
    decide(desk, at(desk, "ask"), value("kept"))
    with suppress(TypeError):
        graph.invoke(Command(resume="wrong shape"), config())
    [poisoned] = listed(desk, lanes=("trouble",))
    assert decide(desk, poisoned.id, CONTINUE).cause == "error"
    assert decide(desk, poisoned.id, Reply(action="ask_again")).status == "applied"
    [again] = listed(desk)
    assert again.value == "b?"
    decide(desk, again.id, value({"ok": True}))
    assert (log_of(graph), ran) == (["kept", True], ["before"])


@pytest.mark.both_databases
@pytest.mark.parametrize("nested", [False, True])
def test_an_answer_that_a_router_fails_on_is_never_committed_and_can_be_taken_back(started, nested):
    builder = chain(ask=lambda state: {"log": [interrupt("ship or stop?")]}).add_node("ship", notes("shipped"))
    builder.add_conditional_edges("ask", lambda state: state["log"][-1], {"ship": "ship", "stop": "__end__"})
    graph, desk = started(chain(review=builder.compile()) if nested else builder)
    for wrong in (True, "send"):
        assert decide(desk, at(desk, "ask"), value(wrong)).detail == f"KeyError: {wrong!r}"
        [poisoned] = listed(desk, lanes=("trouble",))
        assert decide(desk, poisoned.id, CONTINUE).cause == "error"
        assert decide(desk, poisoned.id, Reply(action="ask_again")).status == "applied"
    decide(desk, at(desk, "ask"), value("ship"))
    assert log_of(graph) == ["ship", "shipped"]


@pytest.mark.both_databases
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_continuing_after_a_router_raised_in_the_application_runs_the_router_alone(
    saver, make_desk, nested, asynchronous
):
    ran, outcomes = [], [ConnectionError(), ConnectionError(), "ship"]

    def route(state):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome if state["log"] == ["packed"] else "__end__"

    builder = chain(pack=lambda state: ran.append("pack") or {"log": ["packed"]}, tell=notes("told"))
    builder.add_node("ship", notes("shipped")).add_conditional_edges("pack", route)
    graph = (chain(child=builder.compile()) if nested else builder).compile(saver)
    with pytest.raises(ConnectionError):
        graph.invoke(ORDER, config())
    desk = make_desk([Attached(name="app", graph=graph, asynchronous=asynchronous)])
    for cause in ("error", None):
        [item] = listed(desk, lanes=("trouble",))
        assert decide(desk, item.id, Reply(action="continue", force=True)).cause == cause
    assert (ran, sorted(log_of(graph))) == (["pack"], ["packed", "shipped", "told"])


@pytest.mark.journey
@pytest.mark.both_databases
@pytest.mark.parametrize("where", [{"interrupt_before": ["ship"]}, {"interrupt_after": ["pack"]}])
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(("reply", "ran"), [(CONTINUE, ["ship"]), (APPROVE, ["ship"]), (REJECT, [])])
def test_a_breakpoint_is_in_the_inbox_and_refusing_never_runs_its_node(started, where, nested, reply, ran):
    calls = []
    builder = chain(pack=notes("packed"), ship=lambda state: calls.append("ship"))
    _, desk = started(chain(child=builder.compile(**where))) if nested else started(builder, **where)
    [item] = listed(desk)
    assert (item.kind, item.status, item.path[-1]) == ("breakpoint", "stopped", "ship")
    assert decide(desk, item.id, reply).status == "applied"
    with pytest.raises(AlreadyDecided):
        decide(desk, item.id, CONTINUE)
    assert (calls, listed(desk), list(desk.inbox.fresh(ADMIN, ("stopped",)))) == (ran, [], [])


def test_answering_one_branch_passes_no_breakpoint_in_another(started):
    calls = []
    guarded = chain(ship=lambda state: calls.append("ship")).compile(interrupt_before=["ship"])
    _, desk = started(side_by_side(ask=asks("ok?"), child=lambda state: guarded.invoke(ORDER) and None))
    assert decide(desk, at(desk, "ask")).status == "applied"
    assert (calls, [item.path for item in listed(desk)]) == ([], [["child", "ship"]])
    decide(desk, at(desk, "ship"), CONTINUE)
    assert (calls, pauses(desk, "t")) == (["ship"], [])


@pytest.mark.parametrize(("second", "ran", "status"), [(CONTINUE, ["x", "y"], "applied"), (REJECT, [], "failed")])
def test_guarded_nodes_of_one_step_run_only_when_each_is_continued(started, second, ran, status):
    calls = []
    builder = StateGraph(State).add_node("item", lambda state: calls.append(state["order"]))
    builder.add_conditional_edges("__start__", lambda state: [Send("item", {"order": order}) for order in "xy"])
    _, desk = started(builder, interrupt_before=["item"])
    x, y = pauses(desk, "t")
    assert (decide(desk, x.id, CONTINUE).status, calls, desk.applier.due()) == ("recorded", [], [])
    decide(desk, y.id, second)
    assert (sorted(calls), desk.results.latest(ADMIN, x.id).status) == (ran, status)


@pytest.mark.journey
@pytest.mark.both_databases
def test_recovery_after_a_crash_stops_at_a_breakpoint(started):
    graph, desk = started(chain(ask=asks("ok?"), ship=notes("sent")), interrupt_before=["ship"])
    [question] = listed(desk)
    attempts = Attempts(records(desk).database)
    attempts.note_taken(*attempts.begin([desk.voting.vote(REVIEWER_1, question.id, APPROVE).decision]))
    graph.invoke(Command(resume={question.interrupt_id: True}), config())
    desk.applier.apply_all()
    assert desk.results.latest(ADMIN, question.id).status == "applied"
    assert [item.kind for item in listed(desk)] == ["breakpoint"]


@pytest.mark.both_databases
@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_a_decision_waits_while_its_thread_cannot_be_read(started, saver):
    graph, desk = started(form("ok?"))
    decision = vote(desk)
    with saver.cursor() as cursor:
        cursor.execute("UPDATE checkpoints SET type = 'not ' || type")
    desk.applier.apply_all()
    assert ending(desk, decision) == ("recorded", None)
    with saver.cursor() as cursor:
        cursor.execute("UPDATE checkpoints SET type = substr(type, 5)")
    desk.applier.chores["held decisions"].run()
    assert (ending(desk, decision), log_of(graph)) == (("applied", None), [True])


@pytest.mark.both_databases
@pytest.mark.parametrize(("passed", "expected"), [(True, ("applied", None)), (False, ("failed", "unconfirmed"))])
def test_a_continue_whose_run_was_killed_is_applied_only_if_its_node_ran(started, passed, expected):
    graph, desk = started(chain(pack=notes("packed"), ship=notes("shipped")), interrupt_before=["ship"])
    Attempts(records(desk).database).begin([decision := vote(desk, CONTINUE)])
    graph.invoke(None if passed else ORDER, config())
    desk.applier.apply_all()
    assert (ending(desk, decision), "shipped" in log_of(graph)) == (expected, passed)
