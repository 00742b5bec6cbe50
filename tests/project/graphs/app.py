"""The graphs of an application that has its own `graphs` and `store` packages, and knows nothing of Pausedesk."""

from typing import Literal, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

from store import LABEL


class Booking(BaseModel):
    seats: int
    cabin: Literal["economy", "business"]
    note: str | None = None


class Trip(TypedDict, total=False):
    booking: dict
    name: str
    ticket: str


def book(state):
    return {"booking": interrupt("Which seats?", response_schema=Booking).model_dump(), "name": interrupt("Whose?")}


def issue(state):
    return {"ticket": LABEL}


trip = StateGraph(Trip).add_sequence([book, issue]).add_edge(START, "book").compile(interrupt_before=["issue"])
