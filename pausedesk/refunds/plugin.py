"""Refunds as a `Plugin`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pausedesk.formats import Approval, Format
from pausedesk.graphs.attached import Attached
from pausedesk.graphs.refund import supervisor
from pausedesk.graphs.refund.intent import model_reader, read_sentence
from pausedesk.graphs.refund.paying import Payer
from pausedesk.graphs.refund.request import RefundInput
from pausedesk.graphs.refund.support_demo import SAMPLE, attach_support
from pausedesk.graphs.refund.worker import RefundWorker, title_of
from pausedesk.models.cases import Case
from pausedesk.models.data import MASK, as_text, plain
from pausedesk.models.decisions import Launch
from pausedesk.models.inbox import Headline
from pausedesk.models.people import Scope
from pausedesk.models.refunds import UNRECORDED, Balance, RefundRequest
from pausedesk.models.threads import Shows, Thread
from pausedesk.plugin import Chore, Repeated, Standing
from pausedesk.refunds.cases import automatic_cases
from pausedesk.refunds.chores import Poller
from pausedesk.refunds.providers import provider_for
from pausedesk.refunds.receipts import history_in_words
from pausedesk.refunds.samples import sample_payments
from pausedesk.rules.policy import Policy
from pausedesk.rules.terms import NamedTerms
from pausedesk.settings import Settings
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.insights import Period
from pausedesk.store.desk.notices import Topic
from pausedesk.store.refunds.ledger import Ledger
from pausedesk.store.refunds.refund_list import troubled_payments
from pausedesk.store.refunds.sandbox import Sandbox

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

TROUBLES = "/refunds?state=In+trouble"


class RefundPlugin:
    def __init__(
        self, settings: Settings, database: Database, audit: AuditTrail, store_name: str, model: "BaseChatModel | None"
    ) -> None:
        self.provider = provider_for(settings, database)
        self.ledger = Ledger(database, audit, store_name, looks_up=self.provider.keeps_payments)
        self.payer = Payer(self.ledger, self.provider)
        self._database, self._store = database, store_name
        worker = RefundWorker(self.ledger, self.payer, lambda: settings.policy).build()
        self.graphs: Sequence[Attached] = [
            supervisor.attach_refund(worker, model_reader(model) if model else read_sentence),
            *([attach_support(worker, model)] if settings.has_demos else []),
        ]
        self.chores: Mapping[str, Chore] = {"payments": Chore(5, Poller(database, self.payer).poll)}
        self.topics: Sequence[Topic] = [
            Topic("payment", "failed payment", TROUBLES, troubled_payments(store_name, ["failed"])),
            Topic("held payment", "held payment", TROUBLES, troubled_payments(store_name, ["action", "differs"])),
        ]

    def check_launch(self, graph: str, payload: Any) -> None:
        if (request := _request(graph, payload)) and (refund := self.ledger.known(request, again=True)):
            raise Repeated(f"The request {refund.request_id} is already in the ledger", refund.thread_id)

    def record_launch(self, launch: Launch) -> None:
        """A request reserves its amount as it arrives, so that requests are served in that order."""
        if request := _request(launch.graph, launch.input):
            self.ledger.reserve(request, thread_id=launch.thread_id, requested_by=launch.input["user_id"], again=True)
        elif isinstance(self.provider, Sandbox) and SAMPLE in launch.input.get("message", ""):
            # The support demo's example names a generated payment.
            self.ledger.payments.add(payment for payment in sample_payments() if payment.payment_id == SAMPLE)

    def record_refusal(self, thread: Thread, by: str) -> None:
        """Whoever gives a thread up also stops the tries at its refund. The amount stays held until it is released."""
        for refund in self.ledger.of_thread(thread.id):
            if (refund.is_owed or refund.is_undecided) and refund.trouble != "differs":
                problem = f"Its thread was given up by {by}, so the desk has stopped trying. {refund.problem}".strip()
                self.ledger.change(refund.request_id, "stopped", by, trouble="stopped", problem=problem)

    def standing(self, graph: str, thread_id: str, shown: Shows) -> Standing | None:
        if graph != supervisor.NAME or not (found := self.ledger.of_thread(thread_id)):
            return None
        refund = found[-1]
        if "final_summary" in shown.keys:
            text, named = MASK, []
        else:
            text = shown(refund.summary, beside=plain(vars(refund)))
            named = refund.decided_by * (refund.status not in ("failed", "refused"))
        return Standing(text, refund.trouble is None and refund.status not in ("failed", "refused", "unknown"), named)

    def terms(self, question: Format, policy: Policy) -> NamedTerms:
        """The tier for the sum of the payment's refunds. `flagged` skips the automatic tiers, since it has paused."""
        if not isinstance(question, Approval):
            return []
        return [policy.tier(question.request.currency or "", details_of(question)["cumulative"], flagged=True)]

    def asked_under(self, question: Format, policy: Policy) -> Format | str:
        if not isinstance(question, Approval):
            return question
        request = question.request
        name, tier = policy.tier(
            request.currency or "", details_of(question)["cumulative"], flagged=bool(request.flags)
        )
        if not tier.approvers:
            return name
        return Approval(question.pause, request.model_copy(update={"approvers": tier.approvers}))

    def unasked(self, scope: Scope | None, period: Period) -> Iterator[Case]:
        return automatic_cases(self._database, self._store, scope, period)

    def keywords(self, question: Format) -> Sequence[str]:
        return [as_text(details["payment_id"])] if (details := details_of(question)) else []

    def facts(self, question: Format) -> Balance | None:
        refund = self.ledger.refund(details["request_id"]) if (details := details_of(question)) else None
        if not (refund and refund.thread_id == question.pause.thread_id and (balance := self.ledger.balance(refund))):
            return None
        is_over = refund.decision in ("rejected", "refused") or refund.decided_by == [UNRECORDED]
        return replace(balance, withdrawn=refund.detail) if is_over else balance

    def details(self, question: Format) -> Mapping[str, Any]:
        if not (details := details_of(question)):
            return {}
        history = history_in_words(details["history"], question.pause.value["currency"])
        return {"Their history": history, "Payment": details["payment_id"], "Reason given": details["reason"]}

    def subject(self, thread: Thread) -> Headline | None:
        refund = self.ledger.refund(as_text(thread.values.get("request_id")))
        if refund is None or refund.thread_id != thread.id:
            return None
        payment = self.ledger.payment(refund.payment_id)
        title, customer = title_of(refund.request_id, refund.reason), payment and payment.customer_id
        facts: dict[str, Any] = {
            "title": title,
            "customer": customer,
            "amount": refund.amount,
            "currency": refund.currency,
        }
        shown: Any = thread.shown(facts, beside=[plain(thread.values), {"customer_id": customer}])
        is_hidden = MASK in (shown["amount"], shown["currency"])
        return Headline(**shown | ({"amount": None, "currency": None} if is_hidden else {}))


def details_of(question: Format) -> dict[str, Any]:
    """What the refund worker put into its question. Empty for its graphs' other pauses, and where it is masked."""
    found = question.request.details.get("refund") if isinstance(question, Approval) else None
    return found if isinstance(found, dict) else {}


def _request(graph: str, payload: Any) -> RefundRequest | None:
    """The request in a launch's input. None if it is free text, which the graph reserves after reading it."""
    if graph != supervisor.NAME or not isinstance(payload["goal"], dict):
        return None
    return RefundInput.model_validate(supervisor.worker_input(payload)).request()
