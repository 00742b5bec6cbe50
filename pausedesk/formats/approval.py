"""The format of `ask_approval`."""

from dataclasses import replace
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from pausedesk.errors import BadInput, explain
from pausedesk.formats.base import Ballot, Departure, Format
from pausedesk.formats.cards import Offer, Part, reason_field, refusal
from pausedesk.formats.forms import Field
from pausedesk.models import money
from pausedesk.models.approval import ApprovalAnswer, ApprovalRequest
from pausedesk.models.data import digest
from pausedesk.models.decisions import Reply
from pausedesk.models.inbox import Headline
from pausedesk.models.threads import Pause


class _Given(BaseModel, strict=True, extra="forbid"):
    """An answer that arrives as JSON. It cannot set `decided_by` or `request_digest`, which the desk fills in."""

    approved: bool
    amount: int | None = None
    reason: str = ""


class Approval(Format):
    is_whole = True

    def __init__(self, pause: Pause, request: ApprovalRequest) -> None:
        super().__init__(pause)
        self.request = request

    @classmethod
    def of(cls, pause: Pause) -> Self | None:
        if not (isinstance(pause.value, dict) and pause.value.get("type") == "pausedesk.approval"):
            return None
        try:
            return cls(pause, ApprovalRequest.model_validate(pause.value))
        except ValidationError:
            return None

    def headline(self) -> Headline:
        ask = self.request
        return Headline(title=ask.title, customer=ask.customer, amount=ask.amount, currency=ask.currency, risk=ask.risk)

    def parts(self, title: str) -> list[Part]:
        ask = self.request
        facts = {
            "Request": ask.title if ask.title.split() != title.split() else None,
            "Why it paused": ask.why,
            "Risk flags": "None" if ask.risk and not ask.flags else None,
            "Customer": ask.customer,
            "Requested by": ask.requested_by,
        }
        return [
            *(Part("flag", "Flag", flag) for flag in ask.flags),
            *(Part("fact", label, text) for label, text in facts.items() if text),
            *[Part("data", "", ask.details)] * bool(ask.details),
        ]

    def offers(self) -> list[Offer]:
        amount = Field(
            key="less", name="amount", label=f"Amount in {self.request.currency}", kind="amount", required=True
        )
        less = Offer(
            "less", "Approve less", "approve", (amount, reason_field("why", "Why less")), "Approve this amount"
        )
        return [Offer("approve", "Approve", "approve"), *[less] * bool(self.request.amount), refusal("Reject")]

    def headline_after(self, answer: Any) -> Headline:
        head, amount = self.headline(), answer["amount"]
        is_lower = type(amount) is int and amount != head.amount
        return replace(head, amount=amount, lowered_from=head.amount) if is_lower else head

    def ballot(self, reply: Reply) -> Ballot:
        if reply.action in ("continue", "ask_again"):
            return super().ballot(reply)
        given = self._given(reply)
        if not given.approved:
            if not (reply.reason or given.reason):
                raise BadInput("Give a reason for rejecting")
            return Ballot("reject", {"approved": False, "amount": None}, given.reason)
        asked, currency = self.request.amount, self.request.currency
        amount = asked if given.amount is None else given.amount
        if amount != asked:
            if asked is None or currency is None or amount is None:
                raise BadInput("This question names no amount to lower")
            if not 0 < amount < asked:
                raise BadInput(f"Approve more than nothing and at most the {money.show(asked, currency)} asked for")
            # Whoever agrees to an amount that another vote has lowered needs no reason of their own.
            if not (reply.reason or given.reason or reply.agrees):
                raise BadInput("Give a reason for approving less")
        return Ballot("approve", {"approved": True, "amount": amount}, given.reason)

    def resume_value(self, ballot: Ballot, *, decided_by: list[str], reason: str) -> Any:
        seen = digest(self.pause.value)
        return ApprovalAnswer(**ballot.answer, request_digest=seen, decided_by=decided_by, reason=reason).model_dump()

    def departures(self, answer: Any) -> list[Departure | None]:
        return [
            "rejected" if not answer["approved"] else "lowered" if answer["amount"] != self.request.amount else None
        ]

    def _given(self, reply: Reply) -> _Given:
        if reply.action != "value":
            if reply.amount is not None and self.request.currency is None:
                raise BadInput("This question names no amount to lower")
            amount = None if reply.amount is None else money.to_minor(reply.amount, self.request.currency or "")
            return _Given(approved=reply.action == "approve", amount=amount)
        try:
            return _Given.model_validate({"approved": reply.value} if isinstance(reply.value, bool) else reply.value)
        except ValidationError as error:
            shape = '{"approved": true, "amount": minor units, "reason": text}'
            raise BadInput(f"An approval is answered with {shape}: {explain(error)}") from None
