"""What people can do about a refund that is in trouble, or a payment that was imported wrongly."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from pausedesk.desk.launcher import LaunchRecorder
from pausedesk.errors import BadInput, NotAllowed, Refused
from pausedesk.graphs.refund.following import Following
from pausedesk.graphs.refund.paying import Payer
from pausedesk.models.data import MAX_REASON_LENGTH, digest, now
from pausedesk.models.people import Person
from pausedesk.models.refunds import MAX_ID_LENGTH, MEND, PERMISSION, Payment, Refund, RefundRequest
from pausedesk.models.refunds.interfaces import PaymentUnknown, ProviderUnavailable
from pausedesk.people.permits import Permits
from pausedesk.refunds.book import RefundBook
from pausedesk.refunds.imports import draft_request
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.launches import Launches
from pausedesk.store.refunds.ledger import Ledger
from pausedesk.store.refunds.polling import check_now

Remedy = Literal["retry", "release", "again", "dismiss"]
PERMISSIONS: dict[Remedy, str] = {"retry": "retry", "release": "decide", "again": PERMISSION, "dismiss": "decide"}


def remedies_for(refund: Refund) -> list[Remedy]:
    offered: dict[Remedy, bool] = {
        "retry": refund.is_owed or refund.next_try is not None,
        "release": refund.is_owed or (refund.is_undecided and refund.trouble is not None),
        "again": refund.status in ("failed", "refused") and (refund.trouble is not None or not refund.followed_by),
        "dismiss": refund.trouble in ("failed", "differs", "action"),
    }
    return [remedy for remedy, applies in offered.items() if applies]


@dataclass(frozen=True)
class Remedies:
    """Each remedy gives the refund that results. One that no longer applies, as on a second click, changes nothing."""

    permits: Permits
    database: Database
    ledger: Ledger
    payer: Payer
    book: RefundBook
    recorder: LaunchRecorder
    launches: Launches
    work_recorded: threading.Event

    def retry(self, who: Person, request_id: str) -> Refund:
        """Try now, and go on trying. The provider is asked first, so it cannot pay twice."""
        with self._acting(who, "retry", request_id), self.ledger.transaction():
            if "retry" not in remedies_for(refund := self.ledger.existing(request_id)):
                return self.book.one(who, request_id)
            self.payer.following.payouts.require_own(refund)
            # An undecided one keeps its count of tries, by which its thread is continued.
            tries = 0 if refund.is_owed else refund.tries
            self.ledger.change(request_id, "retried", who.name, trouble="no_answer", tries=tries, check_at=now())
        self.payer.try_again(refund)
        return self.book.one(who, request_id)

    def release(self, who: Person, request_id: str) -> Refund:
        """Stop for good, and free the amount once the provider confirms that it has no such refund."""
        with self._acting(who, "release", request_id) as refund:
            following = replace(self.payer.following, actor=who.name)
            if "release" in remedies_for(refund):
                if refund.decision == "waiting" and (asked := following.confirm(request_id)).decision == "waiting":
                    raise Refused(f"The provider cannot confirm that it has no such refund. {asked.problem}")
                if refund.is_undecided:
                    following.reject(request_id, [who.name], "Released before it was decided")
                else:
                    self._release(refund, following)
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
        with self.permits.attempt(who, MEND, "void a payment"):
            return self.ledger.payments.void(payment_id.strip(), by=who.name, reason=_reason(reason))

    def lift(self, who: Person, payment_id: str, reason: str) -> Payment:
        with self.permits.attempt(who, MEND, "lift a payment's hold"):
            return self.ledger.payments.lift(payment_id.strip(), by=who.name, reason=_reason(reason))

    def notified(self, headers: Mapping[str, str], body: bytes) -> None:
        """Notifications come late, twice and out of order, so one is only a cue to look the refund up."""
        check_now(self.database, self.payer.provider.notified(headers, body))

    @contextmanager
    def _acting(self, who: Person, remedy: Remedy, request_id: str) -> Iterator[Refund]:
        with self.permits.attempt(who, PERMISSIONS[remedy], f"{remedy} a refund"):
            refund = self.book.one(who, request_id)
            if not self.book.is_own(who, request_id):
                raise NotAllowed("This refund is another team's")
            yield self.ledger.existing(refund.request_id)

    def _release(self, refund: Refund, following: Following) -> None:
        if refund.is_being_sent:
            raise Refused("It is being sent this moment. Try again shortly")
        if refund.sent_at:
            following.payouts.require_own(refund)
        try:
            if payout := following.provider.look_up(refund):
                following.payouts.record_payout(refund.request_id, payout)
                return
        except ProviderUnavailable as outage:
            if refund.sent_at or not isinstance(outage, PaymentUnknown):
                tries = ", and the desk goes on trying" if refund.next_try else ""
                raise Refused(
                    f"It stays held{tries}, since the provider cannot confirm that it has no such refund. {outage}"
                ) from None
        with self.ledger.transaction():
            # What the provider said is still true unless it was sent since.
            if (current := self.ledger.existing(refund.request_id)).tried_at != refund.tried_at:
                raise Refused("It was tried again meanwhile, so it stays held")
            if current.is_owed:
                why = f"Released by {following.actor}, once the provider had confirmed that it has no such refund"
                following.payouts.record_failure(refund, why)
                self.ledger.note(refund.request_id, trouble=None)

    def _check_unpaid(self, refund: Refund) -> None:
        try:
            self.payer.following.late([refund, *self.ledger.kin(refund)])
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
            if why_not := self.ledger.refusal(request, self.ledger.balance_of(request.payment_id, name)):
                raise Refused(f"The ledger would refuse it. {why_not}")
            self.recorder.record(draft, team=team)
            if name != refund.request_id:
                self.ledger.note(name, first_id=first)
                self.ledger.change(refund.request_id, "requested again", who.name, followed_by=name, trouble=None)


def _reason(given: str) -> str:
    if not 0 < len(given.strip()) <= MAX_REASON_LENGTH:
        raise BadInput(f"Give a reason, of at most {MAX_REASON_LENGTH:,} characters")
    return given.strip()
