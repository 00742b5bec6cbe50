"""What a decision let happen: how its answer differs from what was asked, and what each tool call returned."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pausedesk.errors import DeskError, NotFound
from pausedesk.formats import Approval, ToolCalls, format_of
from pausedesk.formats.tools import Kind
from pausedesk.history.inspection import values_of
from pausedesk.models.cases import Case
from pausedesk.models.data import as_text, cut, plain
from pausedesk.models.decisions import Decision
from pausedesk.models.people import Person, covers
from pausedesk.models.threads import Pause, Thread
from pausedesk.rules.access import Access
from pausedesk.store.desk.cases import cases
from pausedesk.store.desk.insights import Period
from pausedesk.store.desk.shelves import Shelf
from pausedesk.threads.backend import CheckpointLog
from pausedesk.threads.reader import ThreadReader
from pausedesk.threads.state import StateReader

# How many checkpoints after its question a call's result is looked for.
MOST_STEPS = 12
RESULT_LIMIT = 160
# LangChain's middleware puts a notice for the model, and these words, before the result of an edited call.
_AFTER_NOTICE = "\n\nTool response:"

Message = dict[str, Any]


class Ruling(NamedTuple):
    lowered_from: int | None = None
    is_partly_rejected: bool = False
    has_failed_call: bool = False


@dataclass(frozen=True, kw_only=True)
class Call:
    """One tool call of a decision, masked."""

    name: str
    args: Any
    """As it was approved."""
    choice: Kind
    result: str | None
    """What the tool returned, or what the model was told in its place. None if the checkpoints hold no result."""
    failed: bool

    @property
    def has_run(self) -> bool:
        return self.choice in ("approve", "edit") and self.result is not None

    @property
    def fate(self) -> str:
        if self.choice in ("reject", "respond"):
            return "was rejected" if self.choice == "reject" else "was answered, and did not run"
        return "has no result in the thread" if self.result is None else "failed" if self.failed else "returned"

    @property
    def sentence(self) -> str:
        said = f": {cut(' '.join((self.result or '').split()), RESULT_LIMIT)}" if self.has_run else ""
        return f"{self.name} {self.fate}{said}{'' if said.endswith(('.', '…')) else '.'}"


@dataclass(frozen=True)
class Consequences:
    access: Access
    shelf: Shelf
    reader: ThreadReader
    states: StateReader
    _failed: dict[int, bool] = field(default_factory=dict)
    """Whether each applied decision on tool calls had one fail. A list is drawn often, and this reads checkpoints."""

    def rulings(self, who: Person, decisions: Sequence[Decision]) -> list[Ruling]:
        """One for each of the decisions, which are as this person is shown them."""
        found = self._cases(who, decisions)
        return [self._ruling(who, found.get((each.pause_id, each.decided_at)), each) for each in decisions]

    def calls(self, who: Person, decision: Decision) -> list[Call]:
        """Empty unless the decision is on tool calls."""
        case = next(iter(self._cases(who, [decision]).values()), None)
        if not (case and case.is_whole and isinstance(question := format_of(case.pause), ToolCalls)):
            return []
        thread = self.reader.visible(self.access.require(who, "read"), decision.thread_id)
        choices, results = question.decode(case.answer), question.results(decision)
        if results is None:
            with self.states.backend.checkpoints(thread.id) as log:
                results = _results(question, self._messages(log, thread, case.pause))
        shown = thread.shown.knowing(case.pause.value, case.answer, results)
        return [
            Call(
                name=action.name,
                args=shown({"args": choice.args if choice.kind == "edit" else action.args})["args"],
                choice=choice.kind,
                result=result and shown(_text(result["content"], is_edited=choice.kind == "edit")),
                failed=bool(result and result.get("status") == "error") and choice.kind in ("approve", "edit"),
            )
            for action, choice, result in zip(question.actions, choices, results, strict=True)
        ]

    def _ruling(self, who: Person, case: Case | None, shown: Decision) -> Ruling:
        if not (case and case.is_whole):
            return Ruling()
        departures = (question := format_of(case.pause)).departures(case.answer)
        # A decision that is shown with no amount has it masked.
        if isinstance(question, Approval) and "lowered" in departures and shown.amount:
            return Ruling(lowered_from=question.request.amount)
        if isinstance(question, ToolCalls) and shown.status == "applied" and shown.id not in self._failed:
            with suppress(DeskError):
                self._failed[shown.id] = any(call.failed for call in self.calls(who, shown))
        return Ruling(None, "rejected" in departures, self._failed.get(shown.id, False))

    def _cases(self, who: Person, decisions: Sequence[Decision]) -> dict[object, Case]:
        scope = self.access.require(who, "read")
        if not all(covers(scope, each) for each in decisions):
            raise NotFound("This pause has no decision")
        ids = [each.id for each in decisions if each.verdict in ("approve", "answer")]
        found = cases(self.shelf, scope, Period(), ids) if ids else ()
        return {(case.pause.id, case.decided_at): case for case in found}

    def _messages(self, log: CheckpointLog, thread: Thread, pause: Pause) -> Iterator[list[Message]]:
        """Those of the pause's checkpoint and of each later one, and then those that an unfinished step has written."""
        later = log.keys(within=[pause.checkpoint_ns], after=pause.checkpoint_id, limit=MOST_STEPS)
        rows = log.saved([(pause.checkpoint_ns, pause.checkpoint_id), *later])
        if rows and rows[0].id == pause.checkpoint_id:
            for row in rows:
                yield _messages_in(values_of(self.states, thread, log.loaded([row])[0]).values())
            written = log.written(row, {task.id for task in log.tasks([row], ())[row.id]})
            yield _messages_in(plain(value) for _, value in written)


def _results(question: ToolCalls, states: Iterator[list[Message]]) -> list[Any]:
    """The tool's message for each action, or None."""
    asking = next((message for message in reversed(next(states, [])) if message.get("tool_calls")), {})
    ids, found = _call_ids(question, asking.get("tool_calls", [])), dict[object, Message]()
    for messages in states if asking else ():
        # A model can use the same ids in each turn, so only what follows the message that asked counts.
        start = max((at for at, message in enumerate(messages) if _is_same(message, asking)), default=0)
        results = (each for each in reversed(messages[start:]) if isinstance(each.get("tool_call_id"), str))
        found = {each["tool_call_id"]: each for each in results} | found
        if found.keys() >= {*ids} - {None}:
            break
    return [found.get(each) for each in ids]


def _call_ids(question: ToolCalls, made: list[Any]) -> list[object]:
    """Only some formats name a call's id. Otherwise it is found among those made, by its tool and arguments."""
    if isinstance(question.pause.value, dict) and "tool_call_id" in question.pause.value:
        return [question.pause.value["tool_call_id"]]
    left, ids = [call for call in made if isinstance(call, dict)], []
    for action in question.actions:
        call = next((call for call in left if (call.get("name"), call.get("args")) == (action.name, action.args)), {})
        left = [other for other in left if other is not call]
        ids.append(call.get("id"))
    return ids


def _messages_in(values: Any) -> list[Message]:
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if isinstance(item, dict) and "content" in item]


def _is_same(message: Message, other: Message) -> bool:
    return bool(message["id"] == other.get("id") if message.get("id") else message == other)


def _text(content: Any, *, is_edited: bool) -> str:
    blocks = content if isinstance(content, list) else [content]
    text = "\n".join(as_text(block.get("text", block) if isinstance(block, dict) else block) for block in blocks)
    return text.split(_AFTER_NOTICE, 1)[-1].strip() if is_edited else text
