"""What a rule looks at in a pause: its question, and the tool calls that an answer could let run. Pure."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pausedesk.formats import Approval, Buttons, Elicitation, Format, ToolCalls
from pausedesk.models.data import UNKNOWN, unpacked
from pausedesk.rules.matching import Subject

# How applications, and the makers of models, write a tool call.
_TOOL_KEYS = ("tool", "tool_name", "toolName", "action", "function")
_ARGUMENT_KEYS = ("args", "arguments", "input", "tool_input", "tool_args", "parameters", "params", "kwargs")
_RUNS = ("approve", "edit")


def approvable(question: Format) -> list[Subject]:
    """All that a rule must cover to approve the question. Empty if a rule never may."""
    if isinstance(question, ToolCalls) and all("approve" in action.allowed for action in question.actions):
        return [_call(action.name, action.args) for action in question.actions]
    if isinstance(question, Approval) and question.request.approvers == 1:
        return [] if question.request.flags or question.request.risk == "high" else [(None, question.pause.value)]
    if isinstance(question, Buttons) and sum(each.verdict == "approve" for each in question.offers()) == 1:
        return [(None, question.pause.value)]
    return []


def rejectable(question: Format, answer: Any) -> list[Subject]:
    """What the question surely asks for. With an answer, of its tool calls only those that this lets run."""
    if not isinstance(question, ToolCalls):
        # A call that is deeper in the question, or only in the state, may be one of the past.
        value = unpacked(question.pause.value)
        near = [value, *(value.values() if isinstance(value, dict) else value if isinstance(value, list) else ())]
        calls = [call for each in near for call in _named_at(each)]
        return [(None, question.pause.value), *calls] if question.rejection("No") else []
    if answer is None:
        return [(None, question.pause.value), *(_call(action.name, action.args) for action in question.actions)]
    chosen = zip(question.actions, question.decode(answer), strict=True)
    calls = [_call(it.name, to.args if to.kind == "edit" else it.args) for it, to in chosen if to.kind in _RUNS]
    return [(None, question.pause.value), *calls] if calls else []


def subjects(question: Format, answer: Any) -> list[Subject]:
    """All that a stricter rule may match. With an answer, also the calls that it edits."""
    pause = question.pause
    if isinstance(question, ToolCalls):
        calls = [_call(action.name, action.args) for action in question.actions]
        if answer is not None:
            edits = zip(question.actions, question.decode(answer), strict=True)
            calls += [_call(action.name, choice.args) for action, choice in edits if choice.kind == "edit"]
        return [(None, pause.value), *calls]
    # A tool can ask by itself, and a breakpoint or a review node can stand before it.
    calls = [*_calls_in(pause.value), *_calls_in(pause.state)]
    is_state_hidden = bool(pause.levels and (pause.state is None or pause.levels[-1].deltas))
    names_a_call = isinstance(pause.value, dict) and pause.value.get("type") == "tool_approval"
    if not calls and (isinstance(question, Elicitation) or is_state_hidden or names_a_call):
        calls = [_call(question.tool_name if isinstance(question, Elicitation) else UNKNOWN, None)]
    return [(None, pause.value), *calls, *(each for each in _named_in(pause.value) if each not in calls)]


def _call(name: str, args: Any) -> Subject:
    return name, {"name": name, "args": args}


def _arguments(given: Any) -> Any:
    """OpenAI's are JSON in a text."""
    with suppress(ValueError, RecursionError):
        return json.loads(given) if isinstance(given, str) else given
    return None


def _named_at(value: Any) -> Iterator[Subject]:
    """What an object may mean as a call, in any shape. With no key for arguments, they stand beside the name."""
    if isinstance(value, dict):
        given = [_arguments(value[key]) for key in _ARGUMENT_KEYS if key in value]
        for key in (*_TOOL_KEYS, "name") if given else _TOOL_KEYS:
            if isinstance(name := value.get(key), str):
                yield from (_call(name, each) for each in given or [value])


def _named_in(value: Any) -> Iterator[Subject]:
    yield from _named_at(value)
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _named_in(item)


def _calls_in(value: Any) -> Iterator[Subject]:
    """The calls in LangChain's or OpenAI's shape. Of a conversation, only those that have no result yet."""
    if isinstance(value, dict) and isinstance(value.get("name"), str) and isinstance(value.get("args"), dict):
        yield _call(value["name"], value["args"])
    elif isinstance(value, dict) and isinstance(value.get("name"), str) and "arguments" in value:
        yield _call(value["name"], _arguments(value["arguments"]))
    elif isinstance(value, dict):
        for item in value.values():
            yield from _calls_in(item)
    elif isinstance(value, list):
        answered = [item["tool_call_id"] for item in value if isinstance(item, dict) and "tool_call_id" in item]
        for item in value:
            if isinstance(item, dict) and isinstance(made := item.get("tool_calls"), list):
                item = {"open": [call for call in made if isinstance(call, dict) and call.get("id") not in answered]}
            yield from _calls_in(item)
