"""What people can do about a refund that is in trouble, or a payment that was imported wrongly."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from pausedesk.desk.guard import Guard
from pausedesk.desk.launcher import LaunchRecorder
from pausedesk.errors import BadInput, NotAllowed, Refused
from pausedesk.graphs.refund.paying import look_for_late, pay_once
from pausedesk.models.data import MAX_REASON_LENGTH, digest, now
from pausedesk.models.people import Person
from pausedesk.models.refunds import MAX_ID_LENGTH, PERMISSION, Payment, Refund, RefundRequest
from pausedesk.models.refunds.interfaces import Provider, ProviderUnavailable
from pausedesk.refunds.book import RefundBook
from pausedesk.refunds.imports import draft_request
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.launches import Launches
from pausedesk.store.refunds.ledger import Ledger, refusal
from pausedesk.store.refunds.payouts import Payouts
from pausedesk.store.refunds.polling import check_now

Remedy = Literal["retry", "release", "again", "dismiss"]
PERMISSIONS: dict[Remedy, str] = {"retry": "retry", "release": "decide", "again": PERMISSION, "dismiss": "decide"}


def remedies_for(refund: Refund) -> list[Remedy]:
    offered: dict[Remedy, bool] = {
        "retry": (owed := refund.status == "unknown" or (refund.is_owed and refund.trouble is not None)),
        "release": owed or (refund.status == "reserved" and refund.trouble is not None),
        "again": refund.status in ("failed", "refused") and (refund.trouble is not None or not refund.followed_by),
        "dismiss": refund.trouble in ("failed", "differs", "action"),
    }
    return [remedy for remedy, applies in offered.items() if applies]


@dataclass(frozen=True)
class Remedies:
    """Each remedy gives the refund that results. One that no longer applies, as on a second click, changes nothing."""

    guard: Guard
    database: Database
    ledger: Ledger
    provider: Provider
    book: RefundBook
    recorder: LaunchRecorder
    launches: Launches
    work_recorded: threading.Event

    def retry(self, who: Person, request_id: str) -> Refund:
        """Try to pay now, and go on trying. The provider is asked first, so it cannot pay twice."""
        with self._acting(who, "retry", request_id) as refund, self.ledger.transaction():
            if "retry" in remedies_for(Payouts(self.ledger).payable(request_id, self.provider.name)):
                self.ledger.change(refund.request_id, "retried", who.name, trouble="no_answer", tries=0, check_at=now())
            else:
                return self.book.one(who, request_id)
        pay_once(self.ledger, self.provider, request_id)
        return self.book.one(who, request_id)

    def release(self, who: Person, request_id: str) -> Refund:
        """Stop for good and free the amount.

        If it was ever sent, the provider must confirm that it has no such refund.
        """
        with self._acting(who, "release", request_id):
            with self.ledger.transaction():
                if "release" not in remedies_for(refund := self.ledger.existing(request_id)):
                    return self.book.one(who, request_id)
                if refund.decision == "reserved":
                    self.ledger.decide(
                        request_id, amount=None, by=[who.name], reason="Released after its thread was given up"
                    )
                    return self.book.one(who, request_id)
                if refund.sent_at:
                    Payouts(self.ledger).payable(request_id, self.provider.name)
                if refund.is_being_sent:
                    raise Refused("It is being sent this moment. Try again shortly")
                # From here on nothing sends it, so what the provider says stays true.
                refund = self.ledger.change(request_id, "stopped", who.name, trouble="stopped")
            self._release(refund, who.name)
        return self.book.one(who, request_id)

    def again(self, who: Person, request_id: str) -> Refund:
        """Make the request anew, to be decided anew. A refused one keeps its id, and a failed one gets a new one.

        If it was ever sent, the provider must confirm that it still has no such refund.
        """
        with self._acting(who, "again", request_id) as refund:
            if "again" in remedies_for(refund):
                self._check_unpaid(refund)
                self._request_again(refund, who)
        self.work_recorded.set()
        return self.book.one(who, self.ledger.existing(request_id).followed_by or request_id)

    def dismiss(self, who: Person, request_id: str) -> Refund:
        """Take it off the list of troubles. Its state and its amount stay as they are."""
        with self._acting(who, "dismiss", request_id), self.ledger.transaction():
            if "dismiss" in remedies_for(self.ledger.existing(request_id)):
                self.ledger.change(request_id, "dismissed", who.name, trouble=None)
        return self.book.one(who, request_id)

    def void(self, who: Person, payment_id: str, reason: str) -> Payment:
        with self.guard.attempt(who, "administer", "void a payment"):
            return self.ledger.payments.void(payment_id.strip(), by=who.name, reason=_reason(reason))

    def lift(self, who: Person, payment_id: str, reason: str) -> Payment:
        with self.guard.attempt(who, "administer", "lift a payment's hold"):
            return self.ledger.payments.lift(payment_id.strip(), by=who.name, reason=_reason(reason))

    def notified(self, headers: Mapping[str, str], body: bytes) -> None:
        """Notifications come late, twice and out of order, so one is only a cue to look the refund up."""
        check_now(self.database, self.provider.notified(headers, body))

    @contextmanager
    def _acting(self, who: Person, remedy: Remedy, request_id: str) -> Iterator[Refund]:
        with self.guard.attempt(who, PERMISSIONS[remedy], f"{remedy} a refund"):
            refund = self.book.one(who, request_id)
            if not self.book.is_own(who, request_id):
                raise NotAllowed("This refund is another team's")
            yield self.ledger.existing(refund.request_id)

    def _release(self, refund: Refund, by: str) -> None:
        payouts, why = Payouts(self.ledger), f"Released by {by}. It was never sent"
        try:
            if payout := self.provider.look_up(refund):
                payouts.record_payout(refund.request_id, payout, self.provider.name)
                return
            why = f"Released by {by}, once the provider had confirmed that it has no such refund"
        except ProviderUnavailable as outage:
            if refund.sent_at:
                raise Refused(
                    f"It stays held, since the provider cannot confirm that it has no such refund. {outage}"
                ) from None
        with self.ledger.transaction():
            current = self.ledger.existing(refund.request_id)
            if (current.trouble, current.sent_at, current.tries) != ("stopped", refund.sent_at, refund.tries):
                raise Refused("Someone has retried it meanwhile, so it stays held")
            payouts.record_failure(refund, why, by)
            self.ledger.note(refund.request_id, trouble=None)

    def _check_unpaid(self, refund: Refund) -> None:
        try:
            look_for_late(self.ledger, self.provider, [refund, *self.ledger.kin(refund)])
        except ProviderUnavailable as outage:
            raise Refused(f"The provider cannot confirm that it has not paid it after all. {outage}") from None
        if refund.may_appear and self.ledger.existing(refund.request_id).counts:
            raise Refused("The provider has this refund after all, so it is not requested again")

    def _request_again(self, refund: Refund, who: Person) -> None:
        name, first = refund.request_id, refund.first_id or refund.request_id
        if refund.status == "failed":
            # Nobody's own numbering arrives at this id, while a ledger that is restored from a backup does again.
            name = f"{first[: MAX_ID_LENGTH - 15]}-again-{digest([first, len(self.ledger.kin(refund))])[:8]}"
        keys = {key: getattr(refund, key) for key in ("payment_id", "amount", "currency", "reason")}
        request = RefundRequest(request_id=name, requested_at=now(), **keys)
        # The first requester stays barred from approving it.
        draft = draft_request(self.recorder, request, who.name, on_behalf_of=refund.requested_by)
        team = next((launch.team for launch in self.launches.of_thread(refund.thread_id)), None)
        with self.ledger.transaction():
            current = self.ledger.existing(refund.request_id)
            if (current.seq, current.status, current.followed_by) != (refund.seq, refund.status, refund.followed_by):
                return
            if other := next((other for other in self.ledger.kin(current) if other.counts), None):
                raise Refused(f"{other.request_id} is the same refund. {other.summary}")
            if why_not := refusal(request, self.ledger.balance_of(request.payment_id, name)):
                raise Refused(f"The ledger would refuse it. {why_not}")
            self.recorder.record(draft, team=team)
            if name != refund.request_id:
                self.ledger.note(name, first_id=first)
                self.ledger.change(refund.request_id, "requested again", who.name, followed_by=name, trouble=None)


def _reason(given: str) -> str:
    if not 0 < len(given.strip()) <= MAX_REASON_LENGTH:
        raise BadInput(f"Give a reason, of at most {MAX_REASON_LENGTH:,} characters")
    return given.strip()
