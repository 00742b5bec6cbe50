"""A real `create_agent` whose tools need approval. Its model makes the calls that the user's message lists."""

import json

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool


class Obedient(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        if isinstance(messages[-1], ToolMessage):
            reply = AIMessage("done")
        else:
            wanted = enumerate(json.loads(messages[-1].content))
            reply = AIMessage("", tool_calls=[{"name": n, "args": a, "id": f"call-{at}"} for at, (n, a) in wanted])
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def transfer(account: str, amount: int, urgent: bool = False) -> str:
    """Send money."""
    return f"sent {amount!r} to {account!r}, urgent {urgent!r}"


@tool
def close(account: str) -> str:
    """Close an account."""
    return f"closed {account!r}"


def agent(checkpointer=None, mode="batched"):
    asking = {"transfer": True, "close": {"allowed_decisions": ["approve", "reject"]}}
    gate = HumanInTheLoopMiddleware(asking, interrupt_mode=mode)
    return create_agent(Obedient(), [transfer, close], middleware=[gate], checkpointer=checkpointer)


def asking_for(*calls):
    return {"messages": [("user", json.dumps(calls))]}


def tool_results(graph, thread_id="t"):
    """The status and the last line of each tool's answer, in the order of the calls."""
    messages = graph.get_state({"configurable": {"thread_id": thread_id}}).values["messages"]
    answers = sorted((m for m in messages if isinstance(m, ToolMessage)), key=lambda m: m.tool_call_id)
    return [(answer.status, answer.text.splitlines()[-1]) for answer in answers]
