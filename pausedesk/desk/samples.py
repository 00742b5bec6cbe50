"""Generated refunds for trying the desk. They exist only while the provider is the sandbox."""

import random
from dataclasses import dataclass
from datetime import timedelta
from uuid import uuid4

from pausedesk.desk.imports import record_request
from pausedesk.desk.parts import Parts
from pausedesk.errors import BadInput, Refused
from pausedesk.graphs.refund import supervisor
from pausedesk.graphs.refund.worker import MAX_TRIES
from pausedesk.models.data import now
from pausedesk.models.decisions import Launch
from pausedesk.models.people import Person
from pausedesk.models.refunds import Payment, RefundRequest
from pausedesk.store.sandbox import Sandbox

# The requester of every generated refund, so that whoever made it can also approve it.
REQUESTER = "sample-agent"


@dataclass(frozen=True)
class Scenario:
    paid: int
    asked: int
    timeouts: int = 0


SCENARIOS = {
    "Automatic": Scenario(paid=60_00, asked=12_50),
    "One approver": Scenario(paid=120_00, asked=45_00),
    "Two approvers": Scenario(paid=2400_00, asked=1250_00),
    "More than is left": Scenario(paid=80_00, asked=95_00),
    "Provider fails, then recovers": Scenario(paid=60_00, asked=18_00, timeouts=2),
    "Provider stays down": Scenario(paid=60_00, asked=20_00, timeouts=MAX_TRIES),
}
_REASONS = ("Arrived broken", "Wrong size", "Never delivered", "Charged twice", "Missing parts", "Order cancelled")


@dataclass(frozen=True, kw_only=True)
class Samples:
    parts: Parts

    def available(self, who: Person) -> bool:
        return self._sandbox() is not None and self.parts.access.may(who, "request refunds")

    def scenario(self, who: Person, name: str) -> Launch:
        """Launch a refund on a new payment of a new customer."""
        with self.parts.acting(who, "request refunds", {"tried": "scenario"}):
            sandbox, tag = self._require_sandbox(), uuid4().hex[:6].upper()
            if (scenario := SCENARIOS.get(name)) is None:
                raise BadInput(f"There is no scenario {name!r}")
            payment = Payment(
                payment_id=f"SAMPLE-P-{tag}",
                customer_id=f"sample-{tag.lower()}",
                amount=scenario.paid,
                currency="GBP",
                paid_at=now() - timedelta(days=6),
            )
            self.parts.ledger.add_payments([payment])
            if scenario.timeouts:
                sandbox.fail(f"SAMPLE-{tag}", "timeout", scenario.timeouts)
            launch = self._request(f"SAMPLE-{tag}", payment, scenario.asked, name, watch=True)
        self.parts.work_recorded.set()
        return launch

    def load(self, who: Person) -> list[Launch]:
        """Load the same 40 payments and 30 requests every time, and so only once."""
        with self.parts.acting(who, "request refunds", {"tried": "load samples"}):
            self._require_sandbox()
            if self.parts.ledger.payment("SAMPLE-P-1001"):
                return []
            dice = random.Random(7)
            payments = [
                Payment(
                    payment_id=f"SAMPLE-P-{1001 + number}",
                    customer_id=f"sample-{101 + number % 14}",
                    amount=round(dice.lognormvariate(10.3, 1.1)),
                    currency=("GBP", "GBP", "EUR", "GBP", "USD", "GBP", "GBP")[number % 7],
                    paid_at=now() - timedelta(days=dice.randint(2, 100)),
                )
                for number in range(40)
            ]
            self.parts.ledger.add_payments(payments)
            launches = []
            for number in range(30):
                payment, share = dice.choice(payments), dice.choice((0.05, 0.2, 0.25, 0.5, 1))
                launches.append(
                    self._request(
                        f"SAMPLE-{2001 + number}", payment, int(payment.amount * share), dice.choice(_REASONS)
                    )
                )
        self.parts.work_recorded.set()
        return launches

    def _request(self, request_id: str, payment: Payment, amount: int, reason: str, *, watch: bool = False) -> Launch:
        request = RefundRequest(
            request_id=request_id,
            payment_id=payment.payment_id,
            amount=amount,
            currency=payment.currency,
            reason=f"{reason} (generated)",
        )
        return record_request(self.parts, request, owner=REQUESTER, watch=watch)

    def _sandbox(self) -> Sandbox | None:
        attached, provider = self.parts.registry.graphs.get(supervisor.NAME), self.parts.provider
        return provider if isinstance(provider, Sandbox) and attached and attached.built_in else None

    def _require_sandbox(self) -> Sandbox:
        if (sandbox := self._sandbox()) is None:
            raise Refused("Generated refunds need the built-in refund graph and the sandbox provider")
        return sandbox
