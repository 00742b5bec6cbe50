"""Reflects on a finished refund. Its score and critique stay inside the subgraph; only the confidence leaves."""

from typing import Any, TypedDict

from langgraph.graph import START, StateGraph

from pausedesk.graphs.subgraphs import Graph
from pausedesk.graphs.workers import log


class ReflectionInput(TypedDict, total=False):
    refund: dict[str, Any]
    flags: list[str]
    tries: int


class ReflectionOutput(TypedDict):
    confidence_score: float


class ReflectionState(ReflectionInput, ReflectionOutput):
    score: int
    critique: list[str]


def critique(state: ReflectionInput) -> dict[str, Any]:
    refund = state["refund"]
    paid = refund["status"] in ("succeeded", "pending")
    doubts = {
        "The provider has not confirmed the payment yet": 40 * (refund["status"] == "pending"),
        "The provider needed more than one try": 10 * (state.get("tries", 0) > 1),
        "It was paid in spite of risk flags": 10 * len(state.get("flags", ())) * paid,
        "No person looked at it": 5 * (paid and not refund["decided_by"]),
    }
    return {"score": max(0, 100 - sum(doubts.values())), "critique": [doubt for doubt, cost in doubts.items() if cost]}


def conclude(state: ReflectionState) -> ReflectionOutput:
    log.info("reflection scored %s", state["score"])
    return {"confidence_score": state["score"] / 100}


def build_reflection() -> Graph:
    builder = StateGraph(ReflectionState, input_schema=ReflectionInput, output_schema=ReflectionOutput)
    return builder.add_sequence([critique, conclude]).add_edge(START, "critique").compile(name="reflection")
