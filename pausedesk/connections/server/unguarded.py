"""What the desk cannot do safely on a server whose graph lacks the guard, and so does not do. Pure."""

from collections.abc import Sequence

from pausedesk.models.decisions import Decision
from pausedesk.models.threads import Pause, run_together

ADD_GUARD = "Call pausedesk_client.guard() in the graph's module, and deploy it."
# The oldest LangGraph that is known to refuse an answer to a question that no longer waits.
STRICT_SINCE = (1, 2, 25)
# What LangGraph and LangChain name a `ToolNode`. A server does not tell a node's class.
_TOOLS = "tools"


def obstacle(pause: Pause, langgraph: tuple[int, ...]) -> str | None:
    """`langgraph` is the server's version, if it tells."""
    if pause.kind != "question":
        return None
    if langgraph and langgraph < STRICT_SINCE:
        return f"This server's LangGraph can give an answer to a later question than the one that was seen. {ADD_GUARD}"
    messages = pause.state.get("messages") if isinstance(pause.state, dict) else None
    last = messages[-1] if isinstance(messages, list) and messages else None
    if pause.path[-1] == _TOOLS and isinstance(last, dict) and len(last.get("tool_calls") or ()) > 1:
        return f"Several tools run inside this node, and each could be handed another's answer. {ADD_GUARD}"
    return None


def old_approval(decision: Decision, of_thread: Sequence[Decision]) -> str | None:
    """Why the decision's node must not run: it may be retrying, and would then act on its earlier answer first."""
    place, is_tool = decision.place, _TOOLS in decision.path
    for each in of_thread if decision.verdict != "continue" else ():
        is_same = each.status == "applied" and (each.title == decision.title or each.edited)
        may_act = is_tool or (each.verdict, decision.verdict) == ("approve", "reject")
        if is_same and may_act and run_together(each.place, place):
            return f"The node asks the same again, and LangGraph would first run it on the old answer. {ADD_GUARD}"
    return None
