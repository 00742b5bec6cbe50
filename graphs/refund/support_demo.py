"""Support desk: three agents that hand a conversation to each other, and each remember their part of it."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel, Field, ValidationError

from pausedesk.graphs import chat
from pausedesk.graphs.attached import Attached
from pausedesk.graphs.driver import CONTINUED_FROM
from pausedesk.graphs.refund.intent import Reading
from pausedesk.graphs.refund.request import RefundInput
from pausedesk.graphs.subgraphs import Graph
from pausedesk.graphs.workers import WorkerFailure, worker_node
from pausedesk.models.data import MAX_REASON_LENGTH

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

MAX_HOPS = 4
SAMPLE = "SAMPLE-P-1021"
EXAMPLE = f"The app crashes and I was charged twice. Please refund 30.00 GBP of payment {SAMPLE}."
HELP = {
    "crash": "Update the app and start it again.",
    "password": "Choose “Forgot password” on the sign-in page.",
    "slow": "Clear the app's cache in its settings.",
}
_TECHNICAL = re.compile(rf"\b(app\b|error|{'|'.join(HELP)})", re.IGNORECASE)
_BILLING = re.compile(r"\b(refund|charge|invoice|pay)", re.IGNORECASE)

Agent = Literal["reception", "technical", "billing"]


class Message(BaseModel, extra="forbid", str_strip_whitespace=True):
    message: str = Field(min_length=1, max_length=MAX_REASON_LENGTH)


class Move(BaseModel):
    """What an agent does with the customer's message."""

    reply: str = Field(default="", description="What to tell the customer.")
    hand_to: Agent | Literal["person"] | None = Field(default=None, description="Who takes over, if anyone.")
    refund: Reading | None = Field(default=None, description="Billing only: a refund for a person to approve.")


class Turn(TypedDict):
    message: str
    request_id: str
    requested_by: str
    hops: int
    messages: list[dict[str, str]]


class Conversation(Turn):
    active: Agent
    final_summary: str


class AgentState(Turn):
    memory: Annotated[list[str], lambda kept, new: list(dict.fromkeys([*kept, *new]))]
    """Private, and kept from turn to turn by `checkpointer=True`."""
    move: dict[str, Any]
    worker_result: dict[str, Any]


def reception(state: AgentState) -> dict[str, Any]:
    """Greet the customer, and hand faults to technical and money matters to billing."""
    topic = (
        "technical" if _TECHNICAL.search(state["message"]) else "billing" if _BILLING.search(state["message"]) else None
    )
    return {"move": {"hand_to": topic} if topic else {"reply": "Is this about the app, or about a payment?"}}


def technical(state: AgentState) -> dict[str, Any]:
    """Solve faults with the help articles. Hand money matters to billing, and what the articles miss to a person."""
    tips = [tip for tip in search_help(state["message"]) if tip not in state["memory"]]
    hand_to = "billing" if _BILLING.search(state["message"]) else None if tips else "person"
    return {"memory": tips, "move": {"reply": " ".join(tips), "hand_to": hand_to}}


def billing(state: AgentState) -> dict[str, Any]:
    """Request a refund once the customer has given the payment, amount and currency. Hand faults to technical."""
    message = state["message"]
    named = re.findall(r"(?i)\bpayment ([\w-]*\d[\w-]*)", message)
    payments, money = named or state["memory"], re.search(r"(?i)\brefund (\d[\d.,]*) ([a-z]{3})\b", message)
    if payments and money:
        move: dict[str, Any] = {"refund": {"payment_id": payments[-1], "amount": money[1], "currency": money[2]}}
    elif _TECHNICAL.search(message):
        move = {"hand_to": "technical"}
    else:
        move = {"reply": "How much? Write it like: refund 25.50 GBP" + ("" if payments else " of payment 536488")}
    return {"memory": named, "move": move}


def search_help(words: str) -> list[str]:
    """Find the help articles about a fault."""
    return [tip for topic, tip in HELP.items() if topic in words.lower()]


def _by_model(model: "BaseChatModel", rules: Callable[..., Any]) -> Callable[..., dict[str, Any]]:
    """Replace a rule-based agent with a `create_agent`. The rules' docstring becomes its system prompt."""
    brief = f"You are {rules.__name__} at a support desk. {rules.__doc__} You cannot approve or promise a refund."
    agent = chat.agent(model, brief, [search_help] if rules is technical else [], Move)

    def think(state: AgentState) -> dict[str, Any]:
        said = agent.invoke({"messages": state["messages"]}).get("structured_response")
        try:
            return {"move": Move.model_validate(said).model_dump()}
        except ValidationError:
            return {"move": {"hand_to": "person"}}

    return think


def _refund_request(state: AgentState) -> dict[str, Any]:
    goal = Reading(**state["move"]["refund"]).goal(state["message"])
    return goal | {"request_id": state["request_id"], "requested_by": state["requested_by"]}


def report(state: AgentState, config: RunnableConfig) -> Command[Literal["refund", "hand_over"]]:
    """Pass the worker's result on. On a retryable error, raise, so that a person can retry it from the inbox."""
    result, where = state["worker_result"], config["configurable"]
    if (error := result["artifacts"].get("error")) and error["retryable"]:
        if where.get(CONTINUED_FROM) in where["checkpoint_map"].values():
            return Command(goto="refund")
        raise WorkerFailure(error["kind"], error["detail"], retryable=True)
    return Command(update={"move": {"reply": result["result_summary"]}}, goto="hand_over")


def _agent(name: str, think: Callable[..., dict[str, Any]], refund_worker: Graph | None) -> Graph:
    # LangGraph saves nothing in this subgraph for a node that returns Command.PARENT. So `think` writes the memory, and
    # this separate node leaves.
    def hand_over(state: AgentState) -> Command[str]:
        move, hops = Move(**state["move"]), state["hops"]
        update = {"active": name, "hops": hops + bool(move.hand_to)} | _said(state, name, move.reply)
        goto = "person" if move.hand_to and hops >= MAX_HOPS else move.hand_to
        return Command(graph=Command.PARENT, update=update, goto=goto or "close_turn")

    builder = StateGraph(AgentState, input_schema=Turn, output_schema=Turn)
    builder.add_node("think", think).add_node(hand_over).add_edge(START, "think")
    if refund_worker:
        builder.add_node("refund", worker_node(refund_worker, RefundInput, _refund_request)).add_node(report)
        builder.add_conditional_edges("think", _asks_refund, {True: "refund", False: "hand_over"})
        builder.add_edge("refund", "report")
    else:
        builder.add_edge("think", "hand_over")
    return builder.compile(checkpointer=True, name=name)


def _asks_refund(state: AgentState) -> bool:
    return bool(state["move"].get("refund"))


def _said(state: Turn, name: str, reply: str) -> dict[str, Any]:
    return {"messages": [*state["messages"], {"role": "assistant", "name": name, "content": reply}]} if reply else {}


def open_turn(state: Conversation) -> Command[Agent]:
    """In a swarm, the agent that spoke last takes the next turn."""
    messages = [*state.get("messages", ()), {"role": "user", "content": state["message"]}]
    return Command(update={"messages": messages, "hops": 0}, goto=state.get("active", "reception"))


def person(state: Conversation) -> dict[str, Any]:
    question = {"question": "The agents cannot settle this. What is the reply?", "messages": state["messages"][-6:]}
    return _said(state, "person", interrupt(question, response_schema=Message).message) | {"active": "reception"}


def close_turn(state: Conversation) -> dict[str, Any]:
    last = state["messages"][-1]
    return {"final_summary": last["content"].removesuffix(".") if last["role"] == "assistant" else "No reply"}


def _make_input(given: Message, launcher: str) -> dict[str, str]:
    """Make the request id before the launch is recorded, so that each turn gets a new one and a replay keeps it."""
    return {"message": given.message, "request_id": f"S-{uuid4().hex[:10].upper()}", "requested_by": launcher}


def attach_support(refund_worker: Graph, model: "BaseChatModel | None") -> Attached:
    builder = StateGraph(Conversation, input_schema=Turn).add_node(open_turn).add_node(person).add_node(close_turn)
    agents = {rules.__name__: rules for rules in (reception, technical, billing)}
    for name, rules in agents.items():
        agent = _agent(name, _by_model(model, rules) if model else rules, refund_worker if rules is billing else None)
        builder.add_node(name, agent, destinations=(*sorted(agents.keys() - {name}), "person", "close_turn"))
    return Attached(
        name="support",
        graph=builder.add_edge(START, "open_turn").add_edge("person", "close_turn").compile(name="support"),
        description="Agents hand a customer's message to each other, and billing calls the refund worker. "
        f"With the sandbox provider, the example adds the generated payment {SAMPLE}.",
        built_in=True,
        input_model=Message,
        example={"message": EXAMPLE},
        make_input=_make_input,
    )
