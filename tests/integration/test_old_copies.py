"""A run can end between a task saving its second question and its callers replacing their copies of the first."""

from dataclasses import asdict
from unittest.mock import patch

import pytest
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from pausedesk.connections.server.pauses import ServerWalk
from pausedesk.graphs.attached import Attached
from pausedesk.models.decisions import Reply
from pausedesk.store.checkpoints.pauses import STATELESS
from tests.support.acting import ADMIN, decide, pauses, value
from tests.support.foreign import config
from tests.support.shapes import ORDER, State, asks, chain

pytestmark = pytest.mark.both_databases


def twice(state):
    return {"log": [interrupt("first?"), interrupt("second?")]}


def sending():
    return StateGraph(State).add_node(twice).add_conditional_edges(START, lambda state: [Send("twice", state)])


def functional(saver):
    @entrypoint(checkpointer=saver)
    def flow(state):
        return task(twice)(state).result()

    return flow


SHAPES = {
    "subgraph": lambda saver: chain(inner=chain(twice=twice).compile()).compile(saver),
    "nested": lambda saver: chain(outer=chain(inner=chain(twice=twice).compile()).compile()).compile(saver),
    "keeps its state": lambda saver: chain(inner=chain(twice=twice).compile(checkpointer=True)).compile(saver),
    "sent": lambda saver: chain(inner=sending().compile()).compile(saver),
    "task": functional,
}


def answer_and_lose_the_top(graph, saver, answers):
    """Answer in turn, while neither the top task's writes nor its graph's checkpoints are saved any more."""
    [question] = graph.invoke(ORDER, config())["__interrupt__"]
    [top] = graph.get_state(config()).tasks[:1]
    put, put_writes = saver.put, saver.put_writes

    def some_checkpoints(where, *rest):
        return put(where, *rest) if where["configurable"]["checkpoint_ns"] else where

    def some_writes(where, writes, task_id, *rest, **more):
        if task_id != top.id:
            put_writes(where, writes, task_id, *rest, **more)

    with patch.object(saver, "put", some_checkpoints), patch.object(saver, "put_writes", some_writes):
        for answer in answers:
            result = graph.invoke(Command(resume={question.id: answer}), config())
            [question] = result.get("__interrupt__", [None])


@pytest.mark.parametrize("shape", SHAPES)
def test_only_the_second_question_waits(shape, saver, make_desk):
    answer_and_lose_the_top(graph := SHAPES[shape](saver), saver, ["a"])
    desk = make_desk([Attached(name="app", graph=graph)])
    [pause] = pauses(desk, "t")
    assert (pause.value, pause.obstacle) == ("second?", None)
    assert decide(desk, pause.id, value("b")).status == "applied"
    assert (desk.history.thread(ADMIN, "t").status, graph.get_state(config()).values["log"]) == ("done", ["a", "b"])


@pytest.mark.parametrize("shape", SHAPES)
def test_once_both_are_answered_the_caller_can_be_continued(shape, saver, make_desk):
    answer_and_lose_the_top(graph := SHAPES[shape](saver), saver, ["a", "b"])
    desk = make_desk([Attached(name="app", graph=graph)])
    [pause] = pauses(desk, "t")
    assert (pause.kind, pause.obstacle) == ("stuck", None)
    assert decide(desk, pause.id, Reply(action="continue", force=True)).status == "applied"
    assert (desk.history.thread(ADMIN, "t").status, graph.get_state(config()).values["log"]) == ("done", ["a", "b"])


def test_a_stateless_subgraphs_question_is_still_found_after_an_answered_call(saver, make_desk):
    kept, stateless = chain(ask=asks("first?")).compile(), chain(ask=asks("second?")).compile(checkpointer=False)
    graph = chain(both=lambda state: stateless.invoke(kept.invoke(state))).compile(saver)
    [question] = graph.invoke(ORDER, config())["__interrupt__"]
    graph.invoke(Command(resume={question.id: "a"}), config())
    [pause] = pauses(make_desk([Attached(name="app", graph=graph)]), "t")
    assert (pause.value, pause.obstacle) == ("second?", STATELESS)


def test_the_state_that_a_server_gives_has_only_the_second_question(saver):
    def as_json(state):
        tasks = [
            each._asdict()
            | {
                "interrupts": [asdict(question) for question in each.interrupts],
                "state": each.state and as_json(each.state),
            }
            for each in state.tasks
        ]
        return state._asdict() | {"checkpoint": state.config["configurable"], "tasks": tasks}

    answer_and_lose_the_top(graph := SHAPES["nested"](saver), saver, ["a"])
    state = as_json(graph.get_state(config(), subgraphs=True))
    assert [question["value"] for question in state["tasks"][0]["interrupts"]] == ["first?"]
    assert [pause.value for pause in ServerWalk(None, "t", went_well=True, error=None).pauses(state)] == ["second?"]
