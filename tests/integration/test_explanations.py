"""Each explanation is held to the error that LangGraph really raises, in a run that the desk launched."""

import json
import os
import threading

import pytest
from langgraph.types import interrupt
from pydantic import BaseModel

from pausedesk.graphs.attached import Attached
from pausedesk.graphs.workers import worker_node
from pausedesk.history.explanations import explanation_of
from tests.support.acting import ANALYST, APPROVE, CONTINUE, decide, pauses
from tests.support.demos import launch
from tests.support.shapes import ORDER, State, chain, notes, side_by_side


class Parcel(BaseModel):
    weight: int


class Working(State, total=False):
    worker_result: dict


def endless():
    return chain(spin=notes("again")).add_edge("spin", "spin").compile().with_config(recursion_limit=6)


def child(schema=State):
    return chain(schema, work=lambda state: {}).compile()


FAULTS = {
    "endless loop": (endless, "recursion limit", "took 6 steps"),
    "lock in the state": (
        lambda: chain(keep=lambda state: {"log": [threading.Lock()]}).compile(),
        "serialisation",
        "A value of type _thread.lock",
    ),
    "two subgraphs write one key": (lambda: side_by_side(a=child(), b=child()).compile(), "state mapping", "“order”"),
    "no update": (lambda: chain(call=lambda state: "done").compile(), "state mapping", "not a state update"),
    "private key": (lambda: chain(read=lambda state: state["risk"]).compile(), "missing key", "the key “risk”"),
    "model": (
        lambda: chain(call=lambda state: child(Parcel).invoke({"weight": "x"})).compile(),
        "validation",
        "Parcel",
    ),
    "unset variable": (
        lambda: chain(call=lambda state: os.environ["GENERATED_KEY"]).compile(),
        "missing key",
        "the environment",
    ),
    "the node's own JSON": (
        lambda: chain(call=lambda state: json.dumps({1})).compile(),
        "serialisation",
        "may be the node's own code",
    ),
    "worker's input": (
        lambda: chain(Working, call=worker_node(child(Parcel), Parcel, lambda state: {})).compile(),
        "state mapping",
        "the worker never ran",
    ),
    "worker's output": (
        lambda: chain(Working, call=worker_node(child(Parcel), Parcel, lambda state: {"weight": 1})).compile(),
        "state mapping",
        "its result does not fit",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_threads_error_is_explained(make_desk, fault):
    build, kind, words = FAULTS[fault]
    desk = make_desk([Attached(name="app", graph=build())])
    story = desk.history.story(ANALYST, launch(desk, "app", ORDER).id)
    [error] = [*story.errors, *{pause.error for pause in story.pauses}]
    found = explanation_of(error)
    assert found and found.kind == kind and words in found.text, error


def test_any_other_error_gets_no_guess():
    assert explanation_of("ConnectionError: payment service is down") is None


def test_each_attempt_has_its_own_error_and_traceback_after_the_vote_that_led_to_it(make_desk):
    errors = iter([ValueError("first"), OSError("second")])

    def ship(state):
        interrupt("Ship?")
        raise next(errors)

    desk = make_desk([Attached(name="app", graph=chain(ship=ship).compile())])
    thread = launch(desk, "app", ORDER)
    for reply in (APPROVE, CONTINUE):
        decide(desk, pauses(desk, thread.id)[0].id, reply)
    events = [event for step in desk.history.steps(ANALYST, thread.id) for event in step.events]
    assert [event.kind for event in events] == ["question", *["vote", "decision", "error"] * 2]
    for event, text in zip(events[3::3], ("first", "second"), strict=True):
        assert (text in event.value, "raise next(errors)" in event.traceback) == (True, True)
