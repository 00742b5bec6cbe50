"""An application that asks in a sentence, keeps the matter in its state, and takes only its own words for an answer."""

import json
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

ENTRY = {
    "node": "human_feedback",
    "title": "Research plan",
    "show": ["current_plan"],
    "buttons": [
        {"label": "Accept", "verdict": "approve", "value": "[ACCEPTED]"},
        {"label": "Ask for changes", "verdict": "answer", "value": "[EDIT_PLAN] {reason}"},
        {"label": "Drop it", "verdict": "reject", "value": "[DROPPED] {reason}"},
    ],
}


class State(TypedDict, total=False):
    topic: str
    current_plan: str
    feedback: str


def plan(state):
    steps = [{"title": f"Read about {state['topic']}", "search": True}, {"title": state.get("feedback", "Write")}]
    return {"current_plan": json.dumps({"thought": "Generated", "steps": steps})}


def human_feedback(state):
    feedback = interrupt("Please Review the Plan.")
    return Command(update={"feedback": feedback}, goto="plan" if feedback.startswith("[EDIT_PLAN]") else ())


builder = StateGraph(State).add_sequence([plan, human_feedback]).add_edge(START, "plan")
