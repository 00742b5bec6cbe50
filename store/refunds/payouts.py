"""What the ledger notes as a refund is paid. It never says more than the provider has."""

import random
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from pausedesk.errors import Refused
from pausedesk.models.data import now, storable
from pausedesk.models.money import show
from pausedesk.models.refunds import UNRECORDED, PaymentStatus, Payout, Refund, Trouble
from pausedesk.models.refunds.interfaces import KeySpent, Provider, ProviderUnavailable, modes_of
from pausedesk.store.refunds.ledger import Ledger
from pausedesk.store.refunds.polling import next_check

FIRST_WAIT, LONGEST_WAIT = timedelta(seconds=5), timedelta(hours=1)
# A person mends these, and then expects the refunds to go on.
LONGEST_WAIT_FOR: dict[Trouble, timedelta] = dict.fromkeys(("set_up", "balance"), timedelta(minutes=5))
SENDING = timedelta(minutes=3)
"""Longer than any try can take."""
LOST = "The provider no longer has this refund"
_UNTROUBLED: dict[str, Any] = {"trouble": None, "problem": "", "sending_until": None, "senders": 0, "surplus": 0}


@dataclass(frozen=True)
class Payouts:
    ledger: Ledger
    provider: Provider
    actor: str = "ledger"
    """Whom the audit trail names."""

    def payable(self, request_id: str) -> Refund:
        refund = self.ledger.existing(request_id)
        if refund.decision != "approved":
            raise Refused(f"Refund {request_id} is {refund.decision}, so it cannot be paid")
        if refund.is_owed:
            self.require_own(refund)
        return refund

    def require_own(self, refund: Refund) -> None:
        """Raise if it waits for another provider. Until it is sent, a key for the wrong mode can still be put right."""
        name = self.provider.name
        if refund.provider not in ((name,) if refund.sent_at else (None, *modes_of(name))):
            tried = "sent to" if refund.sent_at else "tried with"
            raise Refused(f"Refund {refund.request_id} was {tried} {refund.provider}, so {name} cannot pay it")

    def begin_payment(self, request_id: str) -> Refund | None:
        """Check again that the refund may be sent now, and mark it `unknown`. None if it must not be sent."""
        with self.ledger.transaction():
            refund, at = self.payable(request_id), now()
            if not refund.is_owed or refund.trouble in ("stopped", "differs"):
                return None
            if why_not := self._obstacle(refund):
                self._stop(refund, why_not)
                return None
            if (turn := self._turn(refund, self.provider.gap, at)) > at:
                why = "The provider wants time between two refunds of one payment"
                self._wait(refund, "busy", why, check_at=turn)
                return None
            senders = refund.senders + 1 if refund.is_being_sent else 1
            values: dict[str, Any] = {"tried_at": at, "sending_until": at + SENDING, "senders": senders}
            if refund.payment_status == "unknown":
                return self.ledger.note(request_id, **values)
            # Its trouble stays until this try has an outcome, so that the next try is booked even if this one dies.
            values |= {"sent_at": at, "check_at": at + SENDING if refund.trouble else self._next("unknown", at)}
            return self._change(refund, "sent", payment_status="unknown", provider=self.provider.name, **values)

    def postpone(self, request_id: str, outage: ProviderUnavailable, sent: Refund | None = None) -> Refund:
        """Book the next try. `sent` is what `begin_payment` gave, if this try came that far.

        The waits double, and vary so that refunds which failed together do not return together.
        """
        with self.ledger.transaction():
            refund = self.ledger.existing(request_id)
            if sent:
                others = max(refund.senders - 1, 0)
                spent = max(refund.spent_keys, sent.spent_keys + isinstance(outage, KeySpent))
                until = refund.sending_until if others else None
                refund = self.ledger.note(request_id, senders=others, sending_until=until, spent_keys=spent)
            is_open = refund.is_owed or refund.is_undecided or refund.decision == "rejected"
            if not is_open or refund.trouble in ("stopped", "differs"):
                return refund
            wait = min(FIRST_WAIT * 2 ** min(refund.tries, 20), LONGEST_WAIT_FOR.get(outage.trouble, LONGEST_WAIT))
            check_at = now() + max(wait * random.uniform(0.5, 1), self.provider.gap)
            return self._wait(refund, outage.trouble, str(outage), tries=refund.tries + 1, check_at=check_at)

    def record_failure(self, refund: Refund, why: str) -> Refund:
        """The provider has no such refund and will make none. One that was ever sent is watched in case it appears."""
        with self.ledger.transaction():
            if not (refund := self.ledger.existing(refund.request_id)).is_owed:
                return refund
            values: dict[str, Any] = {"detail": storable(why), "check_at": self._next("failed", refund.sent_at)}
            values |= {"payment_status": "failed", **_UNTROUBLED, "trouble": "failed"}
            return self._change(refund, **values)

    def record_loss(self, refund: Refund, doubt: str = "") -> None:
        """The provider had it, and now says that it has none. It stays held, for a person to retry or release.

        With `doubt` the wrong account may have been asked, so it keeps its state.
        """
        if refund.provider != self.provider.name or refund.status not in ("succeeded", "pending"):
            return
        with self.ledger.transaction():
            current = self.ledger.existing(refund.request_id)
            problem = storable(". ".join(filter(None, (f"{LOST} ({refund.provider_id})", doubt))))
            if (current.status, current.provider_id) != (refund.status, refund.provider_id):
                return
            if not doubt:
                lost: dict[str, Any] = {"payment_status": "unknown", "provider_id": None}
                lost["check_at"] = self._next("unknown", now())
                self._change(refund, "differs", trouble="differs", problem=problem, **lost)
            elif not current.problem.startswith(LOST):
                self._change(refund, "differs", trouble="differs", problem=problem)

    def record_payout(self, request_id: str, payout: Payout, *, overrule: bool = False) -> Refund:
        """Store the provider's state of a refund. Only a failure that the provider itself has recorded is final.

        With `overrule`, not even that is, and the provider's amount replaces the one that was approved.
        """
        with self.ledger.transaction():
            refund = before = self.ledger.existing(request_id)
            is_final = refund.status == "failed" and payout.provider_id == refund.provider_id and not overrule
            if is_final or (payout.status == "failed" and (refund.status == "failed" or refund.decision != "approved")):
                return refund
            if refund.decision != "approved":
                refund = self.ledger.note(request_id, decision="approved", decided_by=[UNRECORDED])
            takes_amount = (overrule or refund is not before) and payout.currency == refund.currency
            values = {
                **_UNTROUBLED,
                "provider": self.provider.name,
                "sent_at": refund.sent_at or payout.made_at or now(),
            }
            if (
                payout.status == "failed"
                or takes_amount
                or (payout.amount, payout.currency) == (refund.amount, refund.currency)
            ):
                refund = self._agrees(before, payout, values)
            else:
                refund = self._differs(refund, payout, values)
            return self._stop_kin(refund) if refund.counts and not before.counts else refund

    def _agrees(self, refund: Refund, payout: Payout, values: dict[str, Any]) -> Refund:
        problem = storable(payout.detail) if payout.needs_action else ""
        if (payout.status, problem, payout.amount) == (refund.payment_status, refund.problem, refund.amount):
            return refund
        values |= {"payment_status": payout.status, "provider_id": payout.provider_id or refund.provider_id}
        if payout.status == "failed":
            late = "It had succeeded, and failed later. " if refund.payment_status == "succeeded" else ""
            values |= {"trouble": "failed", "detail": storable(late + payout.detail), "check_at": None}
        else:
            values |= {"amount": payout.amount, "check_at": self._next(payout.status, values["sent_at"])}
            values |= _surprise(refund, payout) | ({"trouble": "action", "problem": problem} if problem else {})
        self.ledger.payments.claim(refund := self._change(refund, **values))
        return refund

    def _differs(self, refund: Refund, payout: Payout, values: dict[str, Any]) -> Refund:
        """Money has moved, so the larger amount is held and nothing more is sent. What was known stays as it was."""
        theirs = f"{show(payout.amount, payout.currency)} {payout.status}"
        problem = f"The provider has {theirs} under this request ({payout.provider_id})"
        if problem == refund.problem and refund.trouble in (None, "differs"):
            return refund
        status = refund.payment_status if refund.payment_status in ("succeeded", "pending") else "unknown"
        values |= {"trouble": "differs", "problem": problem, "payment_status": status}
        values["surplus"] = max(payout.amount - refund.amount, 0) if payout.currency == refund.currency else 0
        return self._change(refund, "differs", **values, check_at=self._next(status, values["sent_at"]))

    def _change(self, refund: Refund, step: str | None = None, **values: Any) -> Refund:
        return self.ledger.change(refund.request_id, step, self.actor, **values)

    def _next(self, status: PaymentStatus | None, sent_at: datetime | None) -> datetime | None:
        return next_check(status, sent_at, now(), self.provider.gap)

    def _wait(self, refund: Refund, trouble: Trouble, why: str, **values: Any) -> Refund:
        values |= {"trouble": trouble, "problem": storable(why), "provider": self.provider.name}
        if trouble == refund.trouble:
            return self.ledger.note(refund.request_id, **values)
        return self._change(refund, "waits", **values)

    def _turn(self, refund: Refund, gap: timedelta, at: datetime) -> datetime:
        others = self.ledger.payments.refunds(refund.payment_id) if gap else ()
        return max([at, *(r.tried_at + gap for r in others if r.tried_at and r.counts and r.seq != refund.seq)])

    def _obstacle(self, refund: Refund) -> str | None:
        if paid := next((other for other in self.ledger.kin(refund) if other.counts and other.sent_at), None):
            return _after_all(paid)
        if (balance := self.ledger.balance(refund)) and balance.payment.hold:
            return f"The payment is held: {balance.payment.hold}"
        if balance is None or refund.amount > balance.left:
            return "More than is left of the payment"
        if not refund.sent_at and (total := self.ledger.cumulative(refund)) > refund.cumulative:
            return (
                "Other refunds of this payment have come to light since it was approved. With this one they come to "
                f"{show(total, refund.currency)}, so it has to be requested again"
            )
        return None

    def _stop(self, refund: Refund, why: str) -> None:
        """One that was sent may have arrived, so it stays held until someone releases it."""
        if refund.is_undecided:
            self.ledger.decide(refund.request_id, amount=None, by=["ledger"], reason=why)
        elif refund.status == "approved":
            self.record_failure(refund, why)
        else:
            self._change(refund, "stopped", trouble="stopped", problem=why)

    def _stop_kin(self, appeared: Refund) -> Refund:
        """A refund that had failed is at the provider after all, so the one made in its place must not be paid."""
        for other in (other for other in self.ledger.kin(appeared) if other.counts):
            if other.status in ("succeeded", "pending"):
                twice = f"The provider has both this refund and {other.request_id}, which was made in its place"
                appeared = self._change(appeared, "differs", trouble="differs", detail=twice)
            else:
                self._stop(other, _after_all(appeared))
        return appeared


def _surprise(refund: Refund, payout: Payout) -> dict[str, Any]:
    """What to note of a payout that the ledger did not expect. One that goes against a decision is a trouble."""
    if refund.decision == "rejected":
        people = " and ".join(refund.decided_by)
        return {
            "trouble": "differs",
            "detail": f"The provider had paid it already, so its rejection ({people}) changed nothing",
        }
    if payout.amount != refund.amount:
        detail = f"The provider has paid this amount, where the ledger had {show(refund.amount, refund.currency)}"
        return {"detail": detail, "trouble": None if refund.decision == "approved" else "differs"}
    if refund.decision != "approved":
        return {"detail": "The provider had paid it already"}
    return {"detail": "The provider has this refund after all"} if refund.status == "failed" else {}


def _after_all(paid: Refund) -> str:
    return f"It stands in for {paid.request_id}, which the provider has after all"
