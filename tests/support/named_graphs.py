"""The graphs that the contract suites run by name, so that a server can run them too. Each takes a checkpointer."""

from functools import partial

from langgraph.types import interrupt

from tests.support.shapes import CASES, asks, chain, notes, review, side_by_side


def calls(by):
    """A graph that has one tool call approved."""

    def divide(state):
        answer = interrupt({"type": "tool_approval", "name": "divide", "args": {"by": by}})
        return {"log": [1 / by if answer["type"] == "approve" else answer.get("message")]}

    return chain(divide=divide).compile


NAMED = {name: case.build for name, case in CASES.items()} | {
    "nested": chain(check=review().compile(), ship=notes("shipped")).compile,
    "asks": chain(ask=asks("?")).compile,
    "stops": partial(chain(go=notes("went")).compile, interrupt_before=["go"]),
    "fails": chain(fail=lambda state: 1 / 0).compile,
    "first_then_asks": chain(first=notes("first"), approve=asks("ship?")).compile,
    "two_questions": side_by_side(legal=asks("legal?"), finance=asks("finance?")).compile,
    "calls": calls(2),
    "calls_and_fails": calls(0),
    "divides": chain(divide=lambda state: {"log": [1 / interrupt("By?")]}).compile,
}
