"""An application on some version of LangGraph: `order.py DESK SAVER PLACE LOOP`. It prints its nodes' answers."""

import json
import operator
import sqlite3
import sys
import threading
import time
from importlib.util import find_spec
from typing import Annotated, TypedDict

from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt

from pausedesk_client import Desk


class Order(TypedDict, total=False):
    messages: list
    log: Annotated[list, operator.add]


class Review(TypedDict, total=False):
    risk: int
    log: Annotated[list, operator.add]


def approve(state):
    request = {"type": "pausedesk.approval", "title": "Pay 17", "amount": 12000, "currency": "GBP"}
    return {"log": [interrupt(request)["amount"], interrupt("Sure?"), interrupt("Sure?")]}


def pack(item):
    return {"log": [[item["name"], interrupt(f"Pack {item['name']}?")]]}


review = StateGraph(Review).add_node("score", lambda state: {"risk": 7}).add_node(approve)
review.add_edge(START, "score").add_edge("score", "approve")
builder = StateGraph(Order).add_node("review", review.compile()).add_node("pack", pack)
builder.add_node("ship", lambda state: {"log": ["shipped"]}).add_edge(START, "review").add_edge("pack", "ship")
builder.add_conditional_edges("review", lambda state: [Send("pack", {"name": name}) for name in "ab"])


def main(url, kind, place, loop):
    assert not find_spec("pausedesk") and not find_spec("streamlit")
    if kind == "mongodb":
        from langgraph.checkpoint.mongodb import MongoDBSaver
        from pymongo import MongoClient

        saver = MongoDBSaver(MongoClient(place))
    else:
        saver = SqliteSaver(sqlite3.connect(place, check_same_thread=False)) if kind == "sqlite" else InMemorySaver()
    graph, desk = builder.compile(saver, interrupt_before=["ship"]), Desk(url)
    config = {"configurable": {"thread_id": "t"}, "metadata": {"graph_id": "order"}}
    graph.invoke({"messages": [HumanMessage("Please ship")]}, config)
    if kind != "sqlite":
        desk.report(saver, "t")
    if loop == "worker":
        worker = threading.Thread(
            target=desk.work, args=[{"order": graph}], kwargs={"stop": (stop := threading.Event())}
        )
        worker.start()
        while desk.status("t").thread_status != "done":
            time.sleep(0.05)
        stop.set()
        worker.join()
    while (state := graph.get_state(config)).tasks:
        if state.next == ("ship",):
            desk.report_breakpoint("t")
        with desk.next_decision(thread_id="t", timeout=60) as decision:
            graph.invoke(decision.command, config)
    print(json.dumps(state.values["log"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
