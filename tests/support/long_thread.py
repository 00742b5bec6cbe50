"""A thread of many checkpoints, as an application would leave it."""

from typing import TypedDict

from langgraph.graph import END, START, StateGraph


class Count(TypedDict):
    n: int
    until: int
    note: dict


def counting():
    builder = StateGraph(Count).add_node("count", lambda s: {"n": s["n"] + 1, "note": {"seen": s["n"]}})
    builder.add_conditional_edges("count", lambda s: "count" if s["n"] < s["until"] else END)
    return builder.add_edge(START, "count")


def run_long(saver, thread_id, checkpoints):
    config = {"configurable": {"thread_id": thread_id}, "recursion_limit": checkpoints}
    counting().compile(saver).invoke({"n": 0, "until": checkpoints - 2}, config)
