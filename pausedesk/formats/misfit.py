"""A question that claims one of the formats, and does not fit it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from pausedesk.errors import BadInput, explain
from pausedesk.formats.base import Ballot, Freeform
from pausedesk.formats.cards import Offer, refusal
from pausedesk.formats.elicitation import Question
from pausedesk.models.approval import ApprovalAnswer, ApprovalRequest
from pausedesk.models.data import cut, digest
from pausedesk.models.decisions import Reply
from pausedesk.models.threads import Pause

_APPROVAL = "pausedesk.approval"
# What each format of tool calls needs, by the key that marks it.
_NEEDS = {
    "action_requests": "each call needs a name, args, and an entry with allowed_decisions in review_configs",
    "actionRequests": "each call needs a name, args, and an entry with allowedDecisions in reviewConfigs",
    "action_request": "it needs an action and args, and a config beside it",
}


class Misfit(Freeform):
    """Nobody can tell what approving it would do, or who may approve it. So it can only be rejected."""

    def __init__(self, pause: Pause, claimed: str, fault: str) -> None:
        super().__init__(pause)
        # Whatever wraps an approval, or calls it otherwise, could take any object for a yes.
        self._has_a_no = isinstance(pause.value, dict) and pause.value.get("type") == _APPROVAL
        self.misfit = (
            f"This question cannot be approved, since it does not fit the format {claimed}: {cut(fault, 300)}. "
            "Reject it, and mend the graph that asked"
        )

    @classmethod
    def of(cls, pause: Pause) -> Self | None:
        """For a value that none of the formats has taken."""
        return next((cls(pause, *claim) for claim in _claims(pause.value)), None)

    def offers(self) -> list[Offer]:
        return [refusal("Reject")]

    def _reply(self, offer: Offer, given: dict[str, Any]) -> Reply:
        return Reply(action="reject", **given)

    def ballot(self, reply: Reply) -> Ballot:
        if reply.action != "reject":
            raise BadInput(self.misfit)
        # Where the answer that means no is not known, the thread stays where it is.
        return Ballot("reject", {"approved": False, "amount": None}) if self._has_a_no else Ballot("refuse")

    def resume_value(self, ballot: Ballot, *, decided_by: list[str], reason: str) -> Any:
        seen = digest(self.pause.value)
        no = ApprovalAnswer(approved=False, request_digest=seen, decided_by=decided_by, reason=reason)
        return no.model_dump() if self._has_a_no else None


def _claims(value: Any) -> Iterator[tuple[str, str]]:
    """The formats that the value claims, each with what is wrong."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    for item in (item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)):
        kind = str(item.get("type")).strip().casefold()
        if kind == "mcp_elicitation":
            yield kind, _fault(Question, item)
        # Without a `name`, this type is an application's own.
        if kind == "tool_approval" and "name" in item:
            yield kind, "it needs a name, args, and the middleware's own response_schema or none"
        yield from ((key, needs) for key, needs in _NEEDS.items() if _holds_calls(item.get(key)))
    yield from ((_APPROVAL, _fault(ApprovalRequest, item)) for item in _approvals_in(value))


def _holds_calls(value: Any) -> bool:
    """A list of texts under such a key is an application's own."""
    return isinstance(value, dict) or (isinstance(value, list) and not (value and all(type(v) is str for v in value)))


def _approvals_in(value: Any) -> Iterator[dict[str, Any]]:
    """Whatever has a type that names the desk, however it is spelt and however deep it lies."""
    left = [value]
    while left:
        if isinstance(item := left.pop(), dict):
            if isinstance(kind := item.get("type"), str) and kind.strip().casefold().startswith("pausedesk"):
                yield item
            left += item.values()
        elif isinstance(item, list):
            left += item


def _fault(model: type[BaseModel], item: dict[str, Any]) -> str:
    try:
        model.model_validate(item)
    except ValidationError as error:
        return explain(error)
    return "it must be the interrupt's whole value, and not inside a list, an object or a text"
