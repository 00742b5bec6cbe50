"""How Agent Inbox, and LangChain's middleware in both modes, write questions about tool calls and their answers."""

import json
from collections.abc import Iterator
from typing import Any

from pausedesk.formats.cards import Part
from pausedesk.formats.tools import KINDS, WRONG_SHAPE, Action, Choice, Kind, ToolCalls
from pausedesk.models.data import as_text
from pausedesk.models.decisions import Decision
from pausedesk.models.threads import Pause


class AgentInbox(ToolCalls):
    example = '[{"type": "accept"}], with accept, edit, response or ignore'

    def encode(self, choices: list[Choice]) -> Any:
        answers = []
        for choice, action in zip(choices, self.actions, strict=True):
            call = {"action": action.name, "args": choice.args if choice.kind == "edit" else action.args}
            args = {"respond": choice.message, "reject": None}.get(choice.kind, call)
            answers.append({"type": _INBOX_TYPES[choice.kind][0], "args": args})
        return answers

    def decode(self, answer: Any) -> list[Choice]:
        kinds = {spelling: kind for kind, (spelling, _) in _INBOX_TYPES.items()}
        choices = []
        for item in answer:
            kind = kinds[item["type"]]
            if kind == "edit":
                choices.append(Choice(kind, args=item["args"]["args"], name=item["args"]["action"]))
            else:
                choices.append(Choice(kind, message=item["args"] if kind == "respond" else ""))
        return choices


_INBOX_TYPES: dict[Kind, tuple[str, str]] = {
    "approve": ("accept", "allow_accept"),
    "edit": ("edit", "allow_edit"),
    "reject": ("ignore", "allow_ignore"),
    "respond": ("response", "allow_respond"),
}


class Batched(ToolCalls):
    example = '{"decisions": [{"type": "approve"}]}, with approve, edit, reject or respond'
    edit_key = "edited_action"

    def encode(self, choices: list[Choice]) -> Any:
        return {"decisions": [_decision(*pair, self.edit_key) for pair in zip(choices, self.actions, strict=True)]}

    def decode(self, answer: Any) -> list[Choice]:
        return [_choice(decision, self.edit_key) for decision in answer["decisions"]]


class BatchedInJavaScript(Batched):
    """LangChain.js spells a batch in camel case, though not a single call."""

    example = f'{Batched.example}. An edit is given as "editedAction"'
    edit_key = "editedAction"


class PerCall(ToolCalls):
    example = '{"type": "approve"}, with approve, edit, reject or respond'

    def encode(self, choices: list[Choice]) -> Any:
        return _decision(choices[0], self.actions[0], "edited_action")

    def decode(self, answer: Any) -> list[Choice]:
        return [_choice(answer, "edited_action")]


class AgentCall(PerCall):
    """One call that an agent has sent by the Agent Approval Protocol, which has no edits."""

    TYPE = "pausedesk.agent_call"
    example = '{"type": "approve"}, with approve or reject'

    def parts(self, title: str) -> list[Part]:
        value = self.pause.value
        about = {"server": "Tool server", "agent_reasoning": "The agent's own claim, which nobody has checked"}
        about["context"] = "Context, as the agent's program gives it"
        return [
            Part("fact", "Agent", as_text(value.get("agent"))),
            *super().parts(title),
            *(Part("data", label, value[key]) for key, label in about.items() if value.get(key)),
        ]

    def results(self, decision: Decision) -> list[Any]:
        if decision.verdict != "approve" or decision.status != "applied":
            return [None]
        return [{"content": decision.detail or "The agent reports success", "status": decision.detail and "error"}]


def _decision(choice: Choice, action: Action, edit_key: str) -> dict[str, Any]:
    if choice.kind == "edit":
        return {"type": "edit", edit_key: {"name": action.name, "args": choice.args}}
    return {"type": choice.kind} | ({"message": choice.message} if choice.message and choice.kind != "approve" else {})


def _choice(decision: Any, edit_key: str) -> Choice:
    if decision["type"] == "edit":
        return Choice("edit", args=decision[edit_key]["args"], name=decision[edit_key]["name"])
    return Choice(decision["type"], message=decision.get("message") or "")


def tool_calls(pause: Pause) -> ToolCalls | None:
    value = pause.value
    try:
        if isinstance(value, str) and "action_request" in value:
            value = json.loads(value)
        if isinstance(value, dict) and value.get("type") == AgentCall.TYPE:
            return AgentCall(pause, [_action(value, value["name"], ("approve", "reject"))])
        if isinstance(value, dict) and value.get("type") == "tool_approval":
            named = set(_accepted_types(pause.response_schema))
            return PerCall(pause, [_action(value, value["name"], [kind for kind in KINDS if kind in named] or KINDS)])
        if isinstance(value, dict) and value.get("action_requests"):
            calls, configs = value["action_requests"], value["review_configs"]
            return Batched(pause, _reviewed(calls, configs, "action_name", "allowed_decisions", "args_schema"))
        if isinstance(value, dict) and value.get("actionRequests"):
            calls, configs = value["actionRequests"], value["reviewConfigs"]
            return BatchedInJavaScript(pause, _reviewed(calls, configs, "actionName", "allowedDecisions", "argsSchema"))
        if actions := [_inbox_action(item) for item in (value if isinstance(value, list) else [value])]:
            return AgentInbox(pause, actions)
    except WRONG_SHAPE:
        pass
    return None


def tools_in(value: Any) -> list[str]:
    """The names of the tools that a question is about."""
    calls = tool_calls(Pause.asking(value))
    return list(dict.fromkeys(action.name for action in calls.actions)) if calls else []


def _action(call: dict[str, Any], name: str, allowed: Any, args_schema: Any = None) -> Action:
    return Action(
        name=str(name),
        args=dict(call["args"]),
        description=as_text(call.get("description") or ""),
        allowed=tuple(kind for kind in KINDS if kind in allowed),
        args_schema=args_schema,
    )


def _reviewed(calls: Any, configs: Any, name_key: str, allowed_key: str, schema_key: str) -> list[Action]:
    terms = {config[name_key]: (config[allowed_key], config.get(schema_key)) for config in configs}
    return [_action(call, call["name"], *terms[call["name"]]) for call in calls]


def _inbox_action(item: dict[str, Any]) -> Action:
    call = {**item["action_request"], "description": item.get("description")}
    return _action(call, call["action"], [kind for kind, (_, flag) in _INBOX_TYPES.items() if item["config"].get(flag)])


def _accepted_types(schema: dict[str, Any] | None) -> Iterator[str]:
    """The values of `type` that a per-call schema accepts."""
    if schema:
        for member in schema.get("oneOf") or schema.get("anyOf") or [schema]:
            member = schema["$defs"][member["$ref"].rpartition("/")[2]] if "$ref" in member else member
            yield member["properties"]["type"]["const"]
