"""What every format that asks about an agent's tool calls shows, offers and takes."""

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
from pausedesk.models.data import MASK, as_text, canonical, cut
from pausedesk.models.decisions import Decision, Edits, Reply, Verdict
from pausedesk.models.inbox import Headline
from pausedesk.models.threads import Pause

Kind = Literal["approve", "edit", "reject", "respond"]
KINDS: tuple[Kind, ...] = get_args(Kind)
ARGUMENT_LIMIT = 48
WRONG_SHAPE = (KeyError, TypeError, AttributeError, ValueError)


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

    def results(self, decision: Decision) -> list[Any] | None:
        """A tool's message for each action, where the decision tells that and no conversation does."""
        return None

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
        except WRONG_SHAPE:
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
