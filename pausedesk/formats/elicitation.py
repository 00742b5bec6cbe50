"""The format in which `langchain.mcp` passes on what an MCP server asks in the middle of a tool call."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from pausedesk.errors import BadInput
from pausedesk.formats.base import AS_JSON, Format
from pausedesk.formats.cards import Offer, Part, refusal
from pausedesk.formats.forms import form_for
from pausedesk.formats.schemas import check_schema
from pausedesk.models.decisions import Reply, Verdict
from pausedesk.models.inbox import Headline
from pausedesk.models.threads import Pause

_EXAMPLE = '{"action": "accept", "content": {...}}, with accept, decline or cancel'


class Request(BaseModel):
    """It asks either for a form's content, or for a visit to an address."""

    key: str
    message: str
    requested_schema: dict[str, Any] | None = None
    url: str | None = None


class Question(BaseModel):
    type: Literal["mcp_elicitation"]
    tool_name: str
    requests: list[Request] = Field(min_length=1)


class _Response(BaseModel, extra="forbid", strict=True):
    action: Literal["accept", "decline", "cancel"]
    content: dict[str, Any] | None = None


class _Answer(BaseModel, extra="forbid"):
    responses: dict[str, _Response]


class Elicitation(Format):
    def __init__(self, pause: Pause, question: Question) -> None:
        super().__init__(pause)
        self.tool_name, self.requests = question.tool_name, question.requests

    @classmethod
    def of(cls, pause: Pause) -> "Elicitation | None":
        try:
            return cls(pause, Question.model_validate(pause.value))
        except ValidationError:
            return None

    def headline(self) -> Headline:
        messages = (request.message for request in self.requests if request.message.strip())
        return Headline(title="; ".join(messages) or f"{self.tool_name} asks for input")

    def parts(self, title: str) -> list[Part]:
        visits = (Part("link", "Accept once you have visited", each.url) for each in self.requests if each.url)
        messages = [request.message for request in self.requests]
        return [Part("call", f"{self.tool_name} asks", messages if len(messages) > 1 else messages[0]), *visits]

    def offers(self) -> list[Offer]:
        forms = tuple(
            form_for(request.requested_schema, request.key, key=f"content{position}", label=request.message)
            for position, request in enumerate(self.requests)
            if request.requested_schema and request.requested_schema.get("properties")
        )
        each = f" all {len(self.requests)}" * (len(self.requests) > 1)
        decline = refusal(f"Decline{each}", "It is for the record. The tool is told only that you declined.")
        return [Offer("answer", f"Accept{each}", "answer" if forms else "approve", forms), decline, AS_JSON]

    def _reply(self, offer: Offer, given: dict[str, Any]) -> Reply:
        if offer.action == "answer":
            return Reply(action="value", value=self.accepting(given))
        return super()._reply(offer, given)

    def accepting(self, contents: Mapping[str, Any]) -> Any:
        """The answer that accepts every request, with these contents by key."""
        return {"responses": {r.key: {"action": "accept", "content": contents.get(r.key)} for r in self.requests}}

    def _yes(self) -> Any:
        return self.accepting({})

    def _no(self, reason: str) -> Any:
        return {"responses": {request.key: {"action": "decline"} for request in self.requests}}

    def _checked(self, answer: Any) -> Any:
        try:
            given = _Answer.model_validate(answer).responses
        except ValidationError:
            given = {}
        if given.keys() != {request.key for request in self.requests}:
            keys = ", ".join(f'"{request.key}": RESPONSE' for request in self.requests)
            raise BadInput(f'This question is answered like {{"responses": {{{keys}}}}}. A RESPONSE is like {_EXAMPLE}')
        return {"responses": {request.key: _checked(given[request.key], request) for request in self.requests}}

    def _verdict(self, answer: Any) -> Verdict:
        responses = answer["responses"].values()
        if all(response["action"] != "accept" for response in responses):
            return "reject"
        return "approve" if all(r["action"] == "accept" and not r.get("content") for r in responses) else "answer"


def _checked(response: _Response, request: Request) -> dict[str, Any]:
    if response.action != "accept" or request.requested_schema is None:
        if response.content:
            raise BadInput(f"Content goes only with accepting a form, so leave it out for {request.key!r}")
        return {"action": response.action}
    content = response.content or {}
    what = "does not fit its requested_schema" if content else "is missing, so give a value"
    check_schema(content, request.requested_schema, f"The content for {request.key!r} {what}")
    for name, item in content.items():
        # MCP's own types refuse these, whatever the schema allows, and by then the node has the answer for good.
        if isinstance(item, dict) or (isinstance(item, list) and not all(isinstance(each, str) for each in item)):
            raise BadInput(f"{name} must be text, a number, true, false or a list of texts")
    return {"action": "accept", "content": content}
