"""The refund worker: reserve, score, ask, pay, check, reflect, summarise."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from pausedesk import ApprovalRequest, ask_approval
from pausedesk.errors import BadInput
from pausedesk.formats import format_of
from pausedesk.graphs.refund.paying import Payer
from pausedesk.graphs.refund.reflection import build_reflection
from pausedesk.graphs.refund.request import RefundInput
from pausedesk.graphs.refund.risk import build_risk
from pausedesk.graphs.subgraphs import Graph
from pausedesk.graphs.workers import WorkerFailure, WorkerOutput, log
from pausedesk.models.data import now
from pausedesk.models.ids import without_ids
from pausedesk.models.money import show, to_major
from pausedesk.models.refunds import Refund
from pausedesk.models.refunds.interfaces import ProviderDeclined, ProviderUnavailable
from pausedesk.models.threads import DEFAULT_SOURCE, GRAPH_KEY, Pause
from pausedesk.rules.policy import Policy
from pausedesk.store.refunds.ledger import Ledger

AUTOMATIC = "Automatic: "
MAX_TRIES = 3
FIRST_WAIT_SECONDS = 0.05


class WorkerInput(TypedDict):
    request_id: str
    payment_id: str
    amount: str
    currency: str
    reason: str
    requested_at: str | None
    requested_by: str
    read_from: NotRequired[str]


class WorkerState(WorkerInput, WorkerOutput, total=False):
    refund: dict[str, Any]
    """The ledger's row, as of the last step. Its amounts are in minor units."""
    payment: dict[str, Any]
    history: dict[str, Any]
    flags: list[str]
    risk: Literal["low", "medium", "high"]
    tier: str
    approvers: int
    asked_again: bool
    tries: int
    last_error: str | None


@dataclass(frozen=True)
class RefundWorker:
    ledger: Ledger
    payer: Payer
    policy: Callable[[], Policy]
    """Gives the one that is in force."""

    def build(self) -> Graph:
        builder = StateGraph(WorkerState, input_schema=WorkerInput, output_schema=WorkerOutput)
        builder.add_node(self.reserve).add_node("score_risk", build_risk(self.ledger)).add_node(self.triage)
        builder.add_node(self.approve).add_node(self.pay).add_node(quality_gate)
        builder.add_node("reflect", build_reflection()).add_node(self.summarise)
        builder.add_edge(START, "reserve").add_edge("score_risk", "triage")
        builder.add_edge("pay", "quality_gate").add_edge("reflect", "summarise")
        return builder.compile(name="refund worker")

    def reserve(self, state: WorkerInput, config: RunnableConfig) -> Command[Literal["score_risk", "pay", "reflect"]]:
        given, thread_id = RefundInput.model_validate(state), config["configurable"]["thread_id"]
        try:
            refund = self.ledger.reserve(given.request(), thread_id=thread_id, requested_by=given.requested_by)
        except BadInput as conflict:
            raise WorkerFailure("conflict", str(conflict), retryable=False) from None
        if refund.thread_id != thread_id:
            detail = f"Request {refund.request_id} is already handled by the thread {refund.thread_id}"
            raise WorkerFailure("duplicate", detail, retryable=False)
        if refund.is_undecided:
            self._resume(refund)
            if (refund := self.payer.following.confirm(refund.request_id)).is_undecided and refund.trouble:
                detail = (
                    f"The request waits for the provider, and a running desk tries again by itself. {refund.problem}"
                )
                raise WorkerFailure("provider_unavailable", detail, retryable=True)
        log.info("the request is %s", refund.status)
        update: dict[str, Any] = {"refund": _row(refund)}
        if balance := self.ledger.balance(refund):
            payment = balance.payment
            update["payment"] = {"customer_id": payment.customer_id, "amount": payment.amount, "left": balance.left}
            update["payment"]["refunded_elsewhere"] = payment.refunded_elsewhere
        if refund.decision == "reserved":
            return Command(update=update, goto="score_risk")
        # After a retry or a replay the ledger already has the decision, so nobody is asked again.
        return Command(update=update, goto="pay" if refund.decision == "approved" else "reflect")

    def triage(self, state: WorkerState, config: RunnableConfig) -> Command[Literal["approve", "pay"]]:
        refund, policy = state["refund"], self.policy()
        name, tier = policy.tier(state["currency"], refund["cumulative"], flagged=bool(state["flags"]))
        if not tier.approvers and _is_rejected({**state, "tier": name, "approvers": 1}, policy, config):
            # It has to pause, for the rule to reject it.
            name, tier = policy.tier(state["currency"], refund["cumulative"], flagged=True)
        update = {"tier": name, "approvers": tier.approvers}
        if tier.approvers:
            return Command(update=update, goto="approve")
        approved = self.ledger.decide(state["request_id"], amount=refund["amount"], by=[], reason=AUTOMATIC + name)
        return Command(update={**update, "refund": _row(approved)}, goto="pay")

    def approve(self, state: WorkerState) -> Command[Literal["reserve", "pay", "reflect"]]:
        answer, request_id = ask_approval(_question(state)), state["request_id"]
        if not answer.approved or answer.amount is None:
            refund = self.payer.following.reject(request_id, answer.decided_by, answer.reason)
        elif self._is_outdated(state):
            return Command(update={"asked_again": True}, goto="reserve")
        else:
            refund = self.ledger.decide(request_id, amount=answer.amount, by=answer.decided_by, reason=answer.reason)
        log.info("%s by %s", refund.decision, ", ".join(refund.decided_by))
        return Command(update={"refund": _row(refund)}, goto="pay" if refund.decision == "approved" else "reflect")

    def pay(self, state: WorkerState) -> dict[str, Any]:
        self._resume(self.ledger.existing(state["request_id"]))
        refund, tries = self.payer.pay_once(state["request_id"]), state.get("tries", 0) + 1
        log.info("after try %s the payment is %s", tries, refund.status)
        return {"tries": tries, "last_error": refund.problem if refund.is_owed else None, "refund": _row(refund)}

    def summarise(self, state: WorkerState) -> dict[str, Any]:
        refund = self.ledger.existing(state["request_id"])
        artifacts = {
            "amount": str(to_major(refund.amount, refund.currency)),
            "currency": refund.currency,
            "provider_id": refund.provider_id,
            "risk_level": state.get("risk"),
            "approval": {"decision": refund.decision, "decided_by": refund.decided_by},
        }
        status = "pending" if refund.is_owed else refund.status
        return {"status": status, "result_summary": refund.summary, "artifacts": artifacts}

    def _resume(self, refund: Refund) -> None:
        # A thread that was given up never runs, so this is a person's retry.
        if refund.trouble == "stopped":
            self.ledger.change(refund.request_id, "retried", trouble="no_answer", tries=0, check_at=now())

    def _is_outdated(self, state: WorkerState) -> bool:
        """Whether its payment has refunds that the question did not count. Paying checks too, in case of an outage."""
        with suppress(ProviderUnavailable, ProviderDeclined):
            self.payer.following.payment(self.ledger.existing(state["request_id"]).payment_id)
        refund = self.ledger.existing(state["request_id"])
        if not (refund.is_undecided and (payment := self.ledger.payment(refund.payment_id))):
            return False
        # The sum alone would miss one that takes the room of a request which was rejected meanwhile.
        has_grown = payment.refunded_elsewhere > state["payment"].get("refunded_elsewhere", payment.amount)
        return bool(has_grown or self.ledger.cumulative(refund) > state["refund"]["cumulative"])


def quality_gate(state: WorkerState) -> Command[Literal["pay", "reflect"]]:
    """Only a lost connection is worth another try at once.

    The ledger has booked the later ones, which outlive this run.
    """
    trouble = state["refund"].get("trouble")
    if state["last_error"] is None or trouble == "busy":
        return Command(goto="reflect")
    if trouble == "no_answer" and state["tries"] < MAX_TRIES:
        time.sleep(FIRST_WAIT_SECONDS * 2 ** (state["tries"] - 1))
        return Command(goto="pay")
    raise WorkerFailure(
        "provider_unavailable", f"The refund is not known to be paid: {state['last_error']}", retryable=True
    )


def _row(refund: Refund) -> dict[str, Any]:
    keys = ("amount", "cumulative", "decision", "decided_by", "status", "provider_id", "detail", "trouble")
    return {key: getattr(refund, key) for key in keys}


def title_of(request_id: str, reason: str) -> str:
    return f"Refund {request_id}" + (f": {reason}" if reason else "")


def _is_rejected(state: WorkerState, policy: Policy, config: RunnableConfig) -> bool:
    """Whether a rule would reject the question, were it asked."""
    keys = config["metadata"]
    path = (*without_ids(keys["langgraph_checkpoint_ns"]).split("|")[:-1], "approve")
    question = format_of(Pause.asking(_question(state).model_dump(mode="json"), path))
    return policy.rejecting(question, DEFAULT_SOURCE, keys.get(GRAPH_KEY)) is not None


def _question(state: WorkerState) -> ApprovalRequest:
    """Made from the state alone, so that it is the same question when the node runs again."""
    refund, currency, approvers = state["refund"], state["currency"], state["approvers"]
    people = "one reviewer" if approvers == 1 else f"{approvers} different people"
    total = f"Refunds on this payment come to {show(refund['cumulative'], currency)} with this one"
    flagged = " A refund with a risk flag is never automatic." if state["flags"] else ""
    again = "Asked again, since other refunds came to light after its approval. " * state.get("asked_again", False)
    facts = {
        "request_id": state["request_id"],
        "payment_id": state["payment_id"],
        "payment_amount": state["payment"]["amount"],
        "cumulative": refund["cumulative"],
        "reason": state["reason"],
        "history": state["history"],
    }
    return ApprovalRequest(
        title=title_of(state["request_id"], state["reason"]),
        amount=refund["amount"],
        currency=currency,
        customer=state["payment"]["customer_id"],
        requested_by=state["requested_by"],
        why=f"{again}{total}. The tier “{state['tier']}” needs {people}.{flagged}",
        flags=state["flags"],
        risk=state["risk"],
        approvers=approvers,
        details={"refund": facts},
    )
