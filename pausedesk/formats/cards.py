"""One description of a question: what to show, and which actions to offer. Inbox, API, commands and Slack draw it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Any, Literal

from pausedesk.formats.forms import EMPTY, Field
from pausedesk.models.data import as_text, unpacked
from pausedesk.models.decisions import SAYS_NO, Verdict, Vote
from pausedesk.models.inbox import Headline
from pausedesk.models.money import show

JSON_ANSWER = Field(key="json", name="answer", label="Answer as JSON", kind="json", required=True)


@dataclass(frozen=True)
class Part:
    kind: Literal["now", "flag", "fact", "data", "call", "link", "missing"]
    """`now` is from a plug-in's records. A `call` has a tool's name and arguments. The state lacks a `missing` key."""
    label: str
    value: Any = None
    note: str = ""

    @property
    def text(self) -> str:
        """As plain text, a line for each value. No value can pass for another's line, or hide a character."""
        if self.kind == "missing":
            return f"{self.label}: not in the state"
        lines = [*_lines("", self.value), *(_lines("(description)", self.note) if self.note else ())]
        if self.label and len(lines) == 1 and not isinstance(unpacked(self.value), dict | list):
            return f"{_visible(self.label)}: {lines[0]}"
        return "\n".join([_visible(self.label), *(f"• {line}" for line in lines)] if self.label else lines)


def _lines(path: str, value: Any, depth: int = 0) -> Iterator[str]:
    if depth < 20 and (data := unpacked(value)) and isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data, 1):
            yield from _lines(f"{path} › {key}" if path else str(key), item, depth + 1)
    else:
        yield f"{_visible(path)}: " * bool(path) + "\n│ ".join(map(_visible, as_text(value).split("\n")))


def _visible(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


@dataclass(frozen=True)
class Offer:
    """An action that a person can take."""

    action: str
    label: str
    verdict: Verdict
    """With fields that hold a whole answer, that answer settles it."""
    fields: tuple[Field, ...] = ()
    send: str = ""
    """The label for sending its fields. Without one, they are shown from the start."""

    @property
    def says_no(self) -> bool:
        return self.verdict in SAYS_NO

    def read(self, typed: Mapping[str, str], zone: tzinfo = UTC) -> dict[str, Any]:
        """The `fields` of a reply, from the texts of a form."""
        return {field.name: value for field in self.fields if (value := field.read(typed, zone)) is not EMPTY}

    def as_json(self) -> dict[str, Any]:
        fields = [field.as_json() for field in self.fields]
        return {"action": self.action, "label": self.label, "verdict": self.verdict, "fields": fields}


def reason_field(key: str = "reason", label: str = "Reason", hint: str = "") -> Field:
    return Field(key=key, name="reason", label=label, kind="text", required=True, description=hint)


def refusal(label: str, hint: str = "", verdict: Verdict = "reject") -> Offer:
    return Offer("reject", label, verdict, (reason_field(hint=hint),), f"{label} with this reason")


@dataclass(frozen=True, kw_only=True)
class Card:
    """Every value in it is masked."""

    headline: Headline
    parts: list[Part]
    offers: list[Offer]
    """Those that the reader may take."""
    is_whole: bool
    """Whoever has read the title, the amount and the parts knows all that approving does, and needs no warning."""
    votes: list[Vote]
    votes_needed: int
    who_can: str
    """Who may decide it, in a sentence."""
    due_at: datetime | None


def stakes(head: Headline, due_at: datetime | None) -> list[str]:
    """The amount, the risk and the deadline, in the desk's own words."""
    found = [show(head.amount, head.currency)] if head.amount and head.currency else []
    found += [f"lowered from {show(head.lowered_from, head.currency)}"] if head.lowered_from and head.currency else []
    found += [f"{head.risk} risk"] if head.risk else []
    return found + ([f"due {due_at:%Y-%m-%d %H:%M} UTC"] if due_at else [])
