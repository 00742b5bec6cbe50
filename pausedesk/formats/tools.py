"""The formats that ask about an agent's tool calls: Agent Inbox, and LangChain's middleware in both modes."""

import json
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from types import NoneType
from typing import Any, Literal, get_args

from pausedesk.errors import BadInput
from pausedesk.formats.base import Departure, Format
from pausedesk.formats.cards import Offer, Part, refusal
from pausedesk.formats.edits import restore
from pausedesk.formats.forms import Field, form_for
from pausedesk.formats.schemas import check_schema
from pausedesk.models.data import MASK, as_text, canonical, cut, now
from pausedesk.models.decisions import Edits, Reply, Verdict
from pausedesk.models.inbox import Headline
from pausedesk.models.threads import Pause

Kind = Literal["approve", "edit", "reject", "respond"]
KINDS: tuple[Kind, ...] = get_args(Kind)
ARGUMENT_LIMIT = 48
_WRONG_SHAPE = (KeyError, TypeError, AttributeError, ValueError)


@dataclass(frozen=True, kw_only=True)
class Action:
    name: str
    args: dict[str, Any]
    description: str
    allowed: tuple[Kind, ...]
    args_schema: dict[str, Any] | None = None


@dataclass(frozen=True)
class Choice:
    """What to do with one action. `respond` tells the model that the tool succeeded, so it is never a refusal."""

    kind: Kind
    args: Any = None
    message: Any = ""
    name: str | None = None


class ToolCalls(Format):
    example: str
    is_whole = True

    def __init__(self, pause: Pause, actions: list[Action]) -> None:
        super().__init__(pause)
        self.actions = actions

    @abstractmethod
    def encode(self, choices: list[Choice]) -> Any:
        """The answer that makes one choice for each action, in order."""

    @abstractmethod
    def decode(self, answer: Any) -> list[Choice]: ...

    def headline(self) -> Headline:
        return Headline(title="; ".join(call_text(action.name, action.args) for action in self.actions))

    def parts(self, title: str) -> list[Part]:
        return [Part("call", action.name, action.args, action.description) for action in self.actions]

    def offers(self) -> list[Offer]:
        everywhere = set(KINDS).intersection(*(action.allowed for action in self.actions))
        each, calls = f" all {len(self.actions)}" * (len(self.actions) > 1), [*map(_form, self.actions, count())]
        _, args, _, message = calls[0].parts
        offers = [
            Offer("approve", f"Approve{each}", "approve"),
            Offer("edit", "Edit", "approve", (replace(args, required=True),), "Review the edit"),
            Offer("respond", "Respond", "answer", (replace(message, required=True),), "Send the response"),
            refusal(f"Reject{each}"),
        ]
        if each:
            offers[1:3] = [Offer("calls", "Decide each", "answer", tuple(calls), "Review the decisions")]
        return [offer for offer in offers if offer.action in (*everywhere, "calls")]

    def _reply(self, offer: Offer, given: dict[str, Any]) -> Reply:
        if offer.action in ("approve", "reject"):
            return super()._reply(offer, given)
        choices = []
        for call, action in zip(_each_call(offer, given), self.actions, strict=True):
            if not isinstance(call, dict) or (kind := call.get("action", offer.action)) not in action.allowed:
                raise BadInput(f"Choose what to do with {action.name}: {', '.join(action.allowed)}")
            said = call.get({"reject": "reason", "respond": "message"}.get(kind, ""), "")
            choices.append(Choice(kind, args=call.get("args"), message=said))
        reasons = (as_text(choice.message) for choice in choices if choice.kind == "reject" and choice.message)
        return Reply(action="value", value=self.encode(choices), reason="; ".join(reasons))

    def _refuse_slips(self, offer: Offer, given: dict[str, Any]) -> None:
        for call, action in zip(_each_call(offer, given), self.actions, strict=False):
            args = call.get("args", action.args)
            if call.get("action", offer.action) != "edit" and args != action.args:
                raise BadInput(f'To change the arguments of {action.name}, give it the action "edit"')
            for name, was in action.args.items() if isinstance(args, dict) else ():
                if name not in args:
                    raise BadInput(f"An edit gives all the arguments of {action.name}, and this lacks {name!r}")
                kinds = {float if type(each) is int else type(each) for each in (was, args[name])} - {NoneType}
                if len(kinds) > 1 and was != MASK and not action.args_schema:
                    raise BadInput(f"The argument {name!r} of {action.name} must keep its type")

    def headline_after(self, answer: Any) -> Headline:
        calls = (call_text(a.name, c.args if c.kind == "edit" else a.args) for a, c in self._paired(answer))
        return Headline(title="; ".join(calls))

    def edits(self, answer: Any) -> Edits:
        return Edits(
            {"name": action.name, "before": action.args, "after": choice.args}
            for action, choice in self._paired(answer)
            if choice.kind == "edit" and canonical(choice.args) != canonical(action.args)
        )

    def departures(self, answer: Any) -> list[Departure | None]:
        words: dict[Kind, Departure] = {"edit": "edited", "reject": "rejected", "respond": "answered"}
        return [
            None
            if choice.kind == "edit" and canonical(choice.args) == canonical(action.args)
            else words.get(choice.kind)
            for action, choice in self._paired(answer)
        ]

    def _paired(self, answer: Any) -> Iterator[tuple[Action, Choice]]:
        return zip(self.actions, self.decode(answer), strict=True)

    def _yes(self) -> Any:
        return self.encode([Choice("approve") for _ in self.actions])

    def _no(self, reason: str) -> Any:
        return self.encode([Choice("reject", message=reason) for _ in self.actions])

    def _checked(self, answer: Any) -> Any:
        try:
            choices = self.decode(answer)
        except _WRONG_SHAPE:
            raise BadInput(f"This question is answered like {self.example}") from None
        if len(choices) != len(self.actions):
            raise BadInput(f"Give one decision for each of the {len(self.actions)} tool calls, in order")
        return self.encode([_checked(choice, action) for choice, action in zip(choices, self.actions, strict=True)])

    def _verdict(self, answer: Any) -> Verdict:
        kinds = {choice.kind for choice in self.decode(answer)}
        return "reject" if kinds == {"reject"} else "approve" if kinds <= {"approve", "edit"} else "answer"


def _each_call(offer: Offer, given: dict[str, Any]) -> list[Any]:
    return [given[field.name] for field in offer.fields] if offer.action == "calls" else [given]


def _form(action: Action, at: int) -> Field:
    """What is to be done with one call. Each kind of choice has one more field."""
    hint = "The model is told that the tool succeeded."
    parts = (
        Field(key=f"kind{at}", name="action", kind="text", choices=action.allowed),
        replace(
            form_for(action.args_schema or {}, "args", action.args, key=f"args{at}", label="Arguments"), required=False
        ),
        Field(key=f"reject{at}", name="reason", label="Reason for the model", kind="text"),
        Field(key=f"respond{at}", name="message", label="The tool's result", kind="text", description=hint),
    )
    label = f"{at + 1}. {action.name}"
    return Field(key=f"call{at}", name=f"call{at + 1}", label=label, kind="group", required=True, parts=parts)


def call_text(name: str, args: dict[str, Any]) -> str:
    """A call on one line. Each value is cut, so that a long one does not hide those after it."""
    return f"{name}({', '.join(f'{key}={cut(as_text(value), ARGUMENT_LIMIT)}' for key, value in args.items())})"


def changed_arguments(edit: dict[str, Any]) -> list[str]:
    """The names of the arguments that one of `Format.edits` changes, adds or removes."""
    before, after = ({key: canonical(value) for key, value in edit[side].items()} for side in ("before", "after"))
    return [key for key in before | after if before.get(key) != after.get(key)]


def edits_in_words(edits: list[dict[str, Any]] | None) -> str | None:
    def side(args: dict[str, Any], key: str) -> str:
        return cut(as_text(args[key]), ARGUMENT_LIMIT) if key in args else "nothing"

    changes = (
        f"{edit['name']}'s {key} from {side(edit['before'], key)} to {side(edit['after'], key)}"
        for edit in edits or ()
        for key in changed_arguments(edit)
    )
    return f"Edited {'; '.join(changes) or 'a hidden value'}" if edits else None


def _checked(choice: Choice, action: Action) -> Choice:
    if choice.kind not in action.allowed:
        raise BadInput(f"{action.name} does not allow {choice.kind!r}; it allows {', '.join(action.allowed)}")
    if not isinstance(choice.message, str) or (choice.kind == "respond" and not choice.message):
        raise BadInput(f"The message for {action.name} must be text, and a response cannot be empty")
    if choice.kind != "edit":
        return choice
    if choice.name not in (None, action.name) or not isinstance(choice.args, dict):
        raise BadInput(f"An edit of {action.name} keeps that name and gives its arguments as an object")
    args = restore(choice.args, action.args)
    if action.args_schema:
        check_schema(args, action.args_schema, f"The arguments do not fit {action.name}")
    return replace(choice, args=args)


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
    except _WRONG_SHAPE:
        pass
    return None


def tools_in(value: Any) -> list[str]:
    """The names of the tools that a question is about."""
    place: dict[str, Any] = dict.fromkeys(("id", "thread_id", "checkpoint_ns", "checkpoint_id"), "")
    calls = tool_calls(Pause(**place, kind="question", path=(), since=now(), value=value))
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
