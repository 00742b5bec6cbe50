"""The optional chat model. LangChain is slow to import and is an extra, so nothing here loads it until it is used."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from pausedesk.errors import BadInput
from pausedesk.graphs.subgraphs import Graph

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

MAX_MODEL_CALLS = 5


def chat_model(name: str) -> "BaseChatModel":
    """The model that `PAUSEDESK_MODEL` names. Nothing is sent to it yet."""
    try:
        from langchain.chat_models import init_chat_model
    except ImportError:
        raise BadInput("PAUSEDESK_MODEL needs the models extra: install pausedesk with [models]") from None
    try:
        model = init_chat_model(name)
        model.with_structured_output({"title": "Trial", "description": "", "type": "object", "properties": {}})
    except Exception as error:
        # Each provider's package has errors of its own, for a missing key above all.
        raise BadInput(f"PAUSEDESK_MODEL names {name!r}, which cannot be set up: {error}") from None
    return model


def agent(model: "BaseChatModel", brief: str, tools: Sequence[Callable[..., Any]], answer: type[BaseModel]) -> Graph:
    """An agent that leaves its answer at `structured_response`, as plain data that the caller must validate."""
    from langchain.agents import create_agent
    from langchain.agents.middleware import ModelCallLimitMiddleware, after_model
    from langchain.agents.structured_output import ToolStrategy

    @after_model(can_jump_to=["end"])
    def stop_at_plain_text(state: Any, runtime: Any) -> dict[str, Any] | None:
        """LangChain would ask again, with the model's own words last, which some providers refuse."""
        last = state["messages"][-1]
        return {"jump_to": "end"} if last.type == "ai" and not last.tool_calls else None

    limits: list[Any] = [stop_at_plain_text, ModelCallLimitMiddleware(run_limit=MAX_MODEL_CALLS)]
    shape: ToolStrategy[Any] = ToolStrategy(answer.model_json_schema())
    return create_agent(model, tools, system_prompt=brief, response_format=shape, middleware=limits, name="agent")
