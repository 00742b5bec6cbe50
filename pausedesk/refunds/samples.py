"""Generated refunds for trying the desk. They exist only while the provider is the sandbox."""

import random
import threading
from dataclasses import dataclass
from datetime import timedelta
from uuid import uuid4

from pausedesk.desk.launcher import CheckedInput, LaunchRecorder, team_for
from pausedesk.errors import BadInput, Refused
from pausedesk.graphs.refund.worker import MAX_TRIES
from pausedesk.models.data import digest, now
from pausedesk.models.decisions import Launch
from pausedesk.models.people import Person
from pausedesk.models.refunds import PERMISSION, Payment, RefundRequest
from pausedesk.models.refunds.interfaces import Provider
from pausedesk.people.permits import Permits
from pausedesk.refunds.imports import draft_request
from pausedesk.store.refunds.ledger import Ledger
from pausedesk.store.refunds.sandbox import Sandbox

# The requester of every generated refund, so that whoever made it can also approve it.
REQUESTER = "sample-agent"
SEED = 7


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
    "Provider stays down": Scenario(paid=60_00, asked=20_00, timeouts=2 * MAX_TRIES - 1),
}
_REASONS = ("Arrived broken", "Wrong size", "Never delivered", "Charged twice", "Missing parts", "Order cancelled")


def sample_payments(dice: random.Random | None = None) -> list[Payment]:
    dice = dice or random.Random(SEED)
    return [
        Payment(
            payment_id=f"SAMPLE-P-{1001 + number}",
            customer_id=f"sample-{101 + number % 14}",
            amount=round(dice.lognormvariate(10.3, 1.1)),
            currency=("GBP", "GBP", "EUR", "GBP", "USD", "GBP", "GBP")[number % 7],
            paid_at=now() - timedelta(days=dice.randint(2, 100)),
        )
        for number in range(40)
    ]


@dataclass(frozen=True)
class Samples:
    permits: Permits
    ledger: Ledger
    provider: Provider
    recorder: LaunchRecorder
    work_recorded: threading.Event

    def available(self, who: Person) -> bool:
        return isinstance(self.provider, Sandbox) and self.permits.access.may(who, PERMISSION)

    def are_wanted(self, who: Person) -> bool:
        """Until they are loaded, or the desk has payments that were not generated."""
        return self.available(who) and not (self._is_loaded() or self.ledger.payments.has_any_but("SAMPLE-"))

    def scenario(self, who: Person, name: str, key: str | None = None) -> Launch:
        """Launch a refund on a new payment of a new customer. The same person, name and key give the same launch."""
        with self.permits.attempt(who, PERMISSION, "scenario"):
            sandbox, tag = self._sandbox(), digest([who.name, name, key or uuid4().hex])[:8].upper()
            if (scenario := SCENARIOS.get(name)) is None:
                raise BadInput(f"There is no scenario {name!r}")
            payment = Payment(
                payment_id=f"SAMPLE-P-{tag}",
                customer_id=f"sample-{tag.lower()}",
                amount=scenario.paid,
                currency="GBP",
                paid_at=now() - timedelta(days=6),
            )
            draft = self._draft(f"SAMPLE-{tag}", payment, scenario.asked, name)
            with self.ledger.transaction():
                if self.ledger.payments.add([payment]) == [True] and scenario.timeouts:
                    sandbox.fail(f"SAMPLE-{tag}", "timeout", scenario.timeouts)
                launch = self.recorder.record(draft, team=team_for(who, None), watch=True)
        self.work_recorded.set()
        return launch

    def load(self, who: Person) -> list[Launch]:
        """Load 40 payments and 30 requests. Their ids are fixed, so a second call adds nothing."""
        with self.permits.attempt(who, PERMISSION, "load samples"):
            self._sandbox()
            dice, drafts = random.Random(SEED), []
            payments = sample_payments(dice)
            for number in range(2001, 2031):
                payment, share = dice.choice(payments), dice.choice((0.05, 0.2, 0.25, 0.5, 1))
                drafts.append(
                    self._draft(f"SAMPLE-{number}", payment, int(payment.amount * share), dice.choice(_REASONS))
                )
            with self.ledger.transaction():
                if self._is_loaded():
                    return []
                self.ledger.payments.add(payments)
                launches = [self.recorder.record(draft, team=team_for(who, None)) for draft in drafts]
        self.work_recorded.set()
        return launches

    def _is_loaded(self) -> bool:
        return self.ledger.payment(sample_payments()[0].payment_id) is not None

    def _draft(self, request_id: str, payment: Payment, amount: int, reason: str) -> CheckedInput:
        request = RefundRequest(
            request_id=request_id,
            payment_id=payment.payment_id,
            amount=amount,
            currency=payment.currency,
            reason=f"{reason} (generated)",
        )
        return draft_request(self.recorder, request, REQUESTER)

    def _sandbox(self) -> Sandbox:
        if not isinstance(self.provider, Sandbox):
            raise Refused("Generated refunds need the sandbox provider")
        return self.provider
