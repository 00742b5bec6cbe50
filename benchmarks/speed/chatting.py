"""Long chats: reporting one more turn, and masking. Every message is generated."""

import time
import tracemalloc
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

import pausedesk_client
from benchmarks.speed.lab import Lab
from benchmarks.speed.measuring import Result, in_turns, timed
from benchmarks.speed.stores import config
from pausedesk.models.inbox import PauseQuery
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import load_settings
from tests.support.desks import Desk, open_desk
from tests.support.handing import serving

EARLY, LATE, LONG = 30, 300, 1000
MASKS = {"masked": ["card"], "plain": []}


def reply(state: MessagesState) -> dict[str, Any]:
    """One turn in ten looks up a card, whose number its answer quotes."""
    said = state["messages"][-1].text
    if said == "Pay":
        interrupt("Pay?")
    if len(state["messages"]) % 22 != 1:
        return {"messages": [AIMessage(f"A generated answer to {said} " * 4)]}
    call = {"name": "look_up", "args": {"card": (card := uuid4().hex[:16])}, "id": uuid4().hex}
    looked_up = [AIMessage("", tool_calls=[call]), ToolMessage("It is valid", tool_call_id=call["id"])]
    return {"messages": [*looked_up, AIMessage(f"The card {card} is valid")]}


CHAT = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")


def say(graph: Any, thread_id: str, text: str = "") -> None:
    graph.invoke({"messages": [HumanMessage(text or f"the generated question {uuid4()}")]}, config(thread_id))


def reporting(lab: Lab) -> Iterator[Result]:
    """The desk is in this process, so the figures cover both sides."""
    for kind in ("in memory", "SQLite"):
        with ExitStack() as stack:
            file = SqliteSaver.from_conn_string(str(lab.folder / "reported.sqlite"))
            graph = CHAT.compile(stack.enter_context(file) if kind == "SQLite" else InMemorySaver())
            desk = stack.enter_context(open_desk(load_settings(home=lab.folder / kind, resume="application")))
            client = stack.enter_context(closing(pausedesk_client.Desk(stack.enter_context(serving(desk)))))
            reports = {turns: partial(client.report, graph.checkpointer, str(turns)) for turns in (LATE, EARLY)}
            for turns, report in reports.items():
                for _ in range(turns - 5):
                    say(graph, str(turns))
                    report()
            new = in_turns({turns: partial(_after_a_turn, graph, turns, reports[turns], _cpu) for turns in reports}, 7)
            peak = in_turns(
                {turns: partial(_after_a_turn, graph, turns, reports[turns], _peak) for turns in reports}, 3
            )
            none = in_turns({turns: partial(_cpu, report) for turns, report in reports.items()}, 40)
            late, early = (_newest_bytes(graph, str(turns)) for turns in reports)
        work, growth = f"Reporting from a saver {kind}, at turn {LATE} against turn {EARLY}", round(late / early, 1)
        yield Result(f"{work}: one more turn", *new.values(), at_most=growth)
        yield Result(f"{work}: its peak memory", *peak.values(), at_most=growth, unit="MB")
        yield Result(f"{work}: nothing new", *none.values(), at_most=1.25)


def masking(lab: Lab) -> Iterator[Result]:
    """Each round has a desk that has just started."""
    with SqliteSaver.from_conn_string(store := str(lab.folder / "chats.sqlite")) as saver:
        graph = CHAT.compile(saver)
        for _ in range(LONG):
            say(graph, "long")

        def measure(name: str, work: Any) -> float:
            settings = load_settings(home=lab.folder / name, checkpoints=store, resume="application", mask=MASKS[name])
            with open_desk(settings) as desk:
                return float(work(desk, graph))

        first = [measure(name, _index) for name in MASKS]
        listing = in_turns({name: partial(measure, name, _list_another) for name in MASKS}, 7)
        say(graph, "long", "Pay")
        for name in MASKS:
            measure(name, _index)
        opening = in_turns({name: partial(measure, name, _open) for name in MASKS}, 7)
    beside = f"a chat of {LONG:,} turns, against no mask"
    yield Result(f"With a mask, the first reading of {beside}", *first)
    yield Result(f"With a mask, listing another thread's pause beside {beside}", *listing.values(), at_most=2)
    yield Result(f"With a mask, after a restart, opening the request of {beside}", *opening.values(), at_most=3)


def _index(desk: Desk, _: Any) -> float:
    return timed(desk.indexer.catch_up)


def _list_another(desk: Desk, graph: Any) -> float:
    say(graph, "long")
    say(graph, thread_id := uuid4().hex, "Pay")
    took = timed(desk.indexer.catch_up)
    assert desk.inbox.page(OPERATOR, PauseQuery(thread_id=thread_id)).total
    return took


def _open(desk: Desk, _: Any) -> float:
    [item] = desk.inbox.page(OPERATOR, PauseQuery(thread_id="long")).items
    return timed(lambda: desk.reviews.review(OPERATOR, item.id, places=True))


def _after_a_turn(graph: Any, turns: int, report: Any, measure: Any) -> float:
    say(graph, str(turns))
    return float(measure(report))


def _cpu(work: Any) -> float:
    start = time.process_time()
    work()
    return (time.process_time() - start) * 1000


def _peak(work: Any) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return peak


def _newest_bytes(graph: Any, thread_id: str) -> int:
    saver = graph.checkpointer
    return len(saver.serde.dumps_typed(saver.get_tuple(config(thread_id)).checkpoint)[1])
