"""The parent and worker graph that the stores are made of."""

import os
import time
from typing import Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

PROVIDER_SECONDS = "ORDERS_PROVIDER_SECONDS"


class Order(TypedDict, total=False):
    number: int
    customer: str
    amount: int
    outcome: str


class Review(Order, total=False):
    risk: str
    approved: bool


def intake(state: Order) -> Order:
    return {"customer": f"customer-{state['number'] % 37}", "amount": 30_00 + state["number"] * 7919 % 900_00}


def score(state: Review) -> Review:
    return {"risk": ("low", "medium", "high")[state["number"] % 3]}


def approve(state: Review) -> Review:
    """One order in ten asks a person, in the words of `ask_approval`."""
    if state["number"] % 10:
        return {"approved": True}
    facts = {"amount": state["amount"], "currency": "GBP", "customer": state["customer"], "risk": state["risk"]}
    answer = interrupt({"type": "pausedesk.approval", "title": f"Refund order {state['number']}", **facts})
    return {"approved": answer["approved"]}


def pay(state: Review) -> Review:
    if seconds := os.environ.get(PROVIDER_SECONDS):
        time.sleep(float(seconds))
    return {"outcome": "paid" if state["approved"] else "rejected"}


def report(state: Order) -> Order:
    return {"outcome": f"Order {state['number']} is {state['outcome']}"}


def _build() -> Any:
    worker = StateGraph(Review).add_sequence([score, approve, pay]).add_edge(START, "score").compile()
    return StateGraph(Order).add_sequence([intake, ("worker", worker), report]).add_edge(START, "intake")


builder = _build()
graph = builder.compile()
