"""A graph of three questions. A refund asks once, so it could not show an answer that went astray."""

import os
import time
from pathlib import Path
from typing import Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from pausedesk.graphs.attached import Attached

QUESTIONS = 3
# What the last node does on its first runs, once it has its answer. Threads take turns at these.
MISHAPS: list[tuple[str, ...]] = [("crash",), ("hang",), (), ("crash", "hang", "crash"), ()]


class Interview(TypedDict, total=False):
    name: str
    answers: list[str]
    mishaps: list[str]
    notes: str
    """A file in which each mishap is noted just before it happens."""
    actions: str
    """A file in which each node notes that it has acted on its answers. It then takes a while to end."""


def interview() -> Attached:
    def two(state: Interview) -> dict[str, Any]:
        answers = [interrupt(f"{state['name']}, question {number}") for number in (1, 2)]
        _act(state, "two")
        return {"answers": answers}

    def third(state: Interview) -> dict[str, Any]:
        answer = interrupt(f"{state['name']}, question 3")
        _act(state, "third")
        if state.get("mishaps"):
            _misbehave(Path(state["notes"]), state["mishaps"])
        return {"answers": [*state["answers"], answer]}

    inner = StateGraph(Interview).add_node(two).add_edge(START, "two").compile()
    outer = StateGraph(Interview).add_node("inner", inner).add_node(third)
    return Attached(name="interview", graph=outer.add_edge(START, "inner").add_edge("inner", "third").compile())


def _act(state: Interview, node: str) -> None:
    if state.get("actions"):
        with Path(state["actions"]).open("a") as file:
            file.write(f"{state['name']} {node}\n")
        time.sleep(0.2)


def _misbehave(notes: Path, mishaps: list[str]) -> None:
    past = notes.read_text().split() if notes.exists() else []
    for mishap in mishaps[len(past) :][:1]:
        with notes.open("a") as file:
            print(mishap, file=file)
        if mishap == "crash":
            os._exit(70)
        time.sleep(3600)
