"""Hides the values of configured keys, wherever in a value they stand and wherever a text quotes them. Pure.

Everything that a person reads goes through one call of a `Mask` on its way out, as a rule that of `Thread.shown`.
Rules, policy and graphs never see one.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from itertools import filterfalse
from typing import Any, Protocol, TypeVar, cast

import orjson
from pydantic_core import from_json

from pausedesk.errors import Finding, Sentence
from pausedesk.formats import Approval, Elicitation, ToolCalls, format_of
from pausedesk.models.data import MASK, plain
from pausedesk.models.decisions import AuditEntry, Decision, Edits, Launch, Vote
from pausedesk.models.inbox import Comment
from pausedesk.models.runs import Attempt, Failure
from pausedesk.models.threads import Pause, Shows
from pausedesk.rules import quotes
from pausedesk.rules.fingerprints import Finder, Fingerprint

T = TypeVar("T")
Lost = frozenset[tuple[Fingerprint, str]]
"""Of each hidden value that its thread no longer holds, the fingerprint and its salt."""


class OfThread(Protocol):
    """A record that is shown apart from its thread. One that is about no source of this desk has none."""

    @property
    def source(self) -> str | None: ...

    @property
    def thread_id(self) -> str | None: ...


R = TypeVar("R", bound=OfThread)


class WithMasks(Protocol):
    def __call__(self, records: Iterable[R], *, skipping: bool = False) -> Iterator[tuple[R, Shows]]: ...


# The fields of each record that can hold what a graph or a person wrote.
_WRITTEN: dict[type, tuple[str, ...]] = {
    Decision: ("title", "answer", "reason", "detail"),
    Launch: ("input", "detail"),
    Vote: ("answer", "reason"),
    Attempt: ("error", "traceback"),
    Failure: ("error", "traceback"),
    Finding: ("what", "fix"),
    Comment: ("text",),
    AuditEntry: ("detail",),
}
# The keys that make up a format of tool calls, as opposed to the calls' own arguments. Masking "name" for a customer's
# sake must not hide which tool is about to run.
_ENVELOPE = frozenset(
    {"type", "name", "action", "action_name", "action_request", "action_requests", "review_configs", "config"}
    | {"allowed_decisions", "allow_accept", "allow_edit", "allow_ignore", "allow_respond"}
    | {"actionName", "actionRequests", "reviewConfigs", "allowedDecisions"}
)
# A title that is a tool call.
_ARGUMENTS = re.compile(r"^(\S+?)\(\w+=.*")


class Mask:
    """Replaces the value of each named key, in any letter case and at any depth, and each quote of a known one."""

    def __init__(self, keys: Iterable[str], secrets: frozenset[str] = frozenset(), lost: Lost = frozenset()) -> None:
        self.keys = frozenset(key.casefold() for key in keys)
        self.secrets, self.lost, self._finder = secrets, lost, Finder(lost)
        # A chat repeats its keys and words, and a page shows one state in several places. Only a mask with secrets
        # remembers them: it lasts for one reading of a thread, and the desk's own mask must keep nobody's text.
        remembering = cache if secrets or lost else lambda work: work
        self._hide_text, self._hide_name = remembering(self._text), remembering(self._name)

    def __call__(self, value: T, *, beside: Any = None) -> T:
        """A copy that people may see, of a pause, of a record or a list of them, or of any value, which is made plain.

        Quotes of the hidden values in `value` and in `beside` are masked as well.
        """
        return cast(T, _shown(self.knowing(beside), value)) if self.keys else value

    def knowing(self, *values: Any) -> "Mask":
        """A mask that also knows the hidden values inside these, and those that any mask among them knows."""
        if not self.keys:
            return self
        found = [each.secrets if isinstance(each, Mask) else self.secrets_in(each) for each in values]
        lost = self.lost.union(*(each.lost for each in values if isinstance(each, Mask)))
        has_all = all(map(self.secrets.issuperset, found)) and lost == self.lost
        return self if has_all else Mask(self.keys, self.secrets.union(*found), lost)

    def secrets_in(self, value: Any) -> frozenset[str]:
        return frozenset(secret for _, secret in self.keyed_secrets_in(value))

    def keyed_secrets_in(self, value: Any) -> set[tuple[str, str]]:
        """Each spelling of each hidden value, after a masked key that it is under."""
        found = {*self._find(value, ())}
        return {(key, way) for keys, text in found for way in quotes.spellings(text) for key in keys}

    def schema(self, schema: Any) -> Any:
        """A schema names keys without holding their values, but its texts and choices can quote them."""
        if isinstance(schema, dict):
            return {key: self.schema(item) for key, item in schema.items()}
        if isinstance(schema, list):
            return [self.schema(item) for item in schema]
        return self._name(schema)[0] if isinstance(schema, str) else schema

    def _find(self, value: Any, under: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
        """`under` are the masked keys that the value is inside of."""
        value = value if type(value) in (dict, list) else _parsed(plain(value))
        if isinstance(value, dict):
            for key, item in value.items():
                if under and not quotes.is_word(str(key)):
                    yield under, str(key)
                if (name := str(key).casefold()) in self.keys:
                    yield from self._find(plain(item), (*under, name))
                elif self._is_plural(name) and type(plain(item)) is list:
                    yield from self._find(plain(item), (*under, name.removesuffix("s")))
                # Only a text with JSON in it can have a key.
                elif under or (item is not None and (type(item) is not str or "{" in item or "\\" in item)):
                    yield from self._find(item, under)
        elif isinstance(value, list):
            for item in value if under else filter(_may_name(self.keys), value):
                yield from self._find(item, under)
        elif under and type(value) in (str, int, float):
            yield under, str(value)

    def hide(self, value: Any) -> Any:
        """A masked copy of a plain value, by what this mask knows already."""
        if isinstance(value, str):
            return self._hide_text(value)
        if isinstance(value, dict):
            shown: dict[str, Any] = {}
            for key, item in value.items():
                name, is_masked = self._hide_name(key)
                while name in shown:
                    name += MASK[0]
                if is_masked:
                    shown[name] = MASK
                elif item:
                    shown[name] = (
                        [MASK] * len(item) if isinstance(item, list) and self._is_plural(key) else self.hide(item)
                    )
                else:
                    shown[name] = item
            return shown
        if isinstance(value, list):
            return [self.hide(item) for item in value]
        # Only long numbers are masked outside their key. A short one can match by chance, as an amount can equal a PIN.
        return MASK if type(value) is int and value >= 10**8 and self._knows(str(value)) else value

    def _name(self, key: str) -> tuple[str, bool]:
        """The key as it is shown, and whether its value is hidden."""
        recognised = filterfalse(quotes.is_word, self._finder.quoted_in(key))
        return quotes.without(key, [*self._no_words, *recognised]), key.casefold() in self.keys

    def _text(self, text: str) -> str:
        if (inner := _parsed(text)) is not text and (masked := self.hide(inner)) != inner:
            return json.dumps(masked, ensure_ascii=False)
        recognised = self.lost and {*map(quotes.folded, self._finder.quoted_in(text))}
        text = quotes.without(text, self._folded | recognised if recognised else self._folded, in_any_case=True)
        return _named(self.keys).sub(rf"\1{MASK}", text) if "=" in text or ": " in text else text

    def _knows(self, text: str) -> bool:
        return text in self.secrets or text in self._finder.quoted_in(text)

    def _is_plural(self, key: str) -> bool:
        """Whether a list under it is hidden, as one under `payment_ids` is for `payment_id`."""
        return key.casefold().removesuffix("s") in self.keys

    @cached_property
    def _folded(self) -> frozenset[str]:
        return frozenset(map(quotes.folded, self.secrets))

    @cached_property
    def _no_words(self) -> list[str]:
        """For keys and schemas, which a hidden value such as "string" must not break."""
        return [secret for secret in self.secrets if not quotes.is_word(secret)]


def hides_money(mask: Shows) -> bool:
    return not mask.keys.isdisjoint({"amount", "currency"})


@lru_cache(maxsize=16)
def _may_name(keys: frozenset[str]) -> Callable[[Any], bool]:
    """A quick test of whether a value may have one of the keys inside. Most of a chat's messages have none."""
    # JSON inside a text can spell any letter as an escape, and always spells some signs so.
    signs = ["\\u", *(re.split(r"\W", key)[0] for key in keys)]

    def test(value: Any) -> bool:
        try:
            text = orjson.dumps(value, option=orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_SUBCLASS)
        except TypeError:
            return True
        return any(map(text.decode().casefold().__contains__, signs))

    return test


@lru_cache(maxsize=16)
def _named(keys: frozenset[str]) -> re.Pattern[str]:
    """A key with its value inside a text, as a title writes a call and an error a dict. It finds short ones too."""
    name = rf"""\b(?:{"|".join(map(re.escape, sorted(keys)))})(?:=|["']: |s(?:=|["']: )(?=\[))"""
    return re.compile(rf"({name})(?:{_nested(8)}|[^\s,;)}}\]]+)", re.IGNORECASE)


def _nested(depth: int) -> str:
    """A pattern for a quoted text, a list or a dict, which may have been cut short."""
    quoted = r""""(?:\\.|[^"])*"?|'(?:\\.|[^'])*'?"""
    return rf"{quoted}|[\[{{](?:{_nested(depth - 1)}|[^\]}}])*[\]}}]?" if depth else quoted


def _shown(mask: Mask, value: Any) -> Any:
    if isinstance(value, Pause):
        return _pause(mask, value)
    if isinstance(value, Edits):
        return _edits(mask, value)
    if type(value) in _WRITTEN:
        return _record(mask, value)
    if isinstance(value, list) and value and (type(value[0]) is Pause or type(value[0]) in _WRITTEN):
        return [_shown(mask, each) for each in value]
    mask = mask.knowing(value)
    return value.edited(mask.hide) if isinstance(value, Sentence) else mask.hide(plain(value))


def _record(mask: Mask, record: Any) -> Any:
    names = _WRITTEN[type(record)]
    mask = mask.knowing(written := [getattr(record, name) for name in names])
    changes = dict(zip(names, mask.hide(plain(written)), strict=True))
    if isinstance(record, Decision):
        if "args" in mask.keys:
            changes["title"] = _ARGUMENTS.sub(rf"\1({MASK})", changes["title"])
        changes["edits"] = record.edits and _edits(mask, record.edits)
        changes |= {"amount": None, "currency": None} if hides_money(mask) else {}
    return replace(record, **changes)


def _edits(mask: Mask, edits: list[dict[str, Any]]) -> Edits:
    mask = mask.knowing([[edit["before"], edit["after"]] for edit in edits])
    shown = (lambda args: dict.fromkeys(args, MASK)) if "args" in mask.keys else mask
    return Edits(edit | {side: shown(edit[side]) for side in ("before", "after")} for edit in edits)


def _pause(mask: Mask, pause: Pause) -> Pause:
    """Its question keeps its format, so that it is answered in the same way."""
    mask, question = mask.knowing(pause.value, pause.state), format_of(pause)
    if isinstance(question, Approval):
        value = _approval(mask, pause.value)
    elif isinstance(question, Elicitation):
        value = _elicitation(mask, pause.value)
    else:
        value = _calls(mask, _parsed(pause.value)) if isinstance(question, ToolCalls) else mask(pause.value)
    state, error, obstacle = mask.knowing(pause.error, pause.obstacle).hide([pause.state, pause.error, pause.obstacle])
    schema = mask.schema(pause.response_schema)
    return replace(pause, value=value, state=state, error=error, obstacle=obstacle, response_schema=schema, levels=())


def _approval(mask: Mask, request: dict[str, Any]) -> dict[str, Any]:
    shown = mask.hide(request) | {key: request[key] for key in ("type", "approvers") if key in request}
    shown |= {"risk": None if "risk" in mask.keys else request["risk"]} if "risk" in request else {}
    shown |= {key: None if hides_money(mask) else request[key] for key in ("amount", "currency") if key in request}
    stand_ins = {"flags": [MASK], "details": {"details": MASK}}
    return dict(shown | {key: request[key] and stand_ins[key] for key in stand_ins if shown.get(key) == MASK})


def _elicitation(mask: Mask, question: dict[str, Any]) -> dict[str, Any]:
    requests = [
        mask.hide(request) | {"key": request["key"], "requested_schema": mask.schema(request.get("requested_schema"))}
        for request in question["requests"]
    ]
    return {"type": question["type"], "tool_name": question["tool_name"], "requests": requests}


def _calls(mask: Mask, value: Any) -> Any:
    if isinstance(value, list):
        return [_calls(mask, item) for item in value]
    if not isinstance(value, dict):
        return value
    shown = {}
    for key, item in value.items():
        if key in _ENVELOPE or key in ("args_schema", "argsSchema"):
            shown[key] = _calls(mask, item) if key in _ENVELOPE else mask.schema(item)
        elif key == "args" and key in mask.keys:
            shown[key] = dict.fromkeys(dict(item), MASK)
        else:
            shown |= mask.hide({key: item})
    return shown


def _parsed(value: Any) -> Any:
    """Parse a string that contains JSON, as tool results and some questions do. Return anything else unchanged."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        try:
            # Pydantic's parser limits nesting, unlike json's, so the recursion in `Mask` cannot overflow the stack.
            return _parsed(from_json(value.encode(errors="replace")))
        except ValueError:
            pass
    return value
