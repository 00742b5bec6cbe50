"""A refund's receipt: the ledger's row, with the audit entries that led to it."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from pausedesk.errors import BadInput
from pausedesk.history.audit import Audit, Filter
from pausedesk.models.data import MASK, now
from pausedesk.models.decisions import AuditEntry
from pausedesk.models.money import show
from pausedesk.models.people import Person
from pausedesk.models.refunds import Payment
from pausedesk.refunds.book import RefundBook
from pausedesk.store.refunds.ledger import Ledger
from pausedesk.store.refunds.refund_list import ListedRefund


@dataclass(frozen=True, kw_only=True)
class Receipt:
    refund: ListedRefund
    payment: Payment | None
    taken: int
    """How much of the payment other refunds have paid or reserved, in the desk or outside it."""
    entries: list[AuditEntry]
    """What happened to this refund, oldest first."""
    votes: list[AuditEntry]
    """The approvals and rejections, each with what its voter was shown."""
    voided: dict[int, str]
    """By the number of its entry, why a vote stopped counting."""
    escalations: list[AuditEntry]
    policy: dict[str, Any] | None
    """What the policy asked when people decided."""
    issued_at: datetime


@dataclass(frozen=True)
class Receipts:
    book: RefundBook
    ledger: Ledger
    audit: Audit

    def receipt(self, who: Person, request_id: str) -> Receipt:
        refund, stored = self.book.one(who, request_id), self.ledger.refund(request_id)
        balance = self.ledger.balance(stored) if stored else None
        entries = list(self.audit.as_stored(who, wanted := Filter(thread_id=refund.thread_id)))
        if not self.book.is_own(who, request_id):
            # An escalation opens the entries of its pause, and the ledger's are of no pause.
            every = self.audit.as_stored(replace(who, sees_every_team=True), wanted)
            entries = [entry for entry in every if entry in entries or _request_of(entry) == request_id]
        # One thread of the support demo can make several refunds, so leave out the entries of the others.
        others = [entry for entry in entries if _request_of(entry) not in (None, MASK, request_id)]
        skipped, their_pauses = {entry.seq for entry in others}, {entry.pause_id for entry in others} - {None}
        own = [entry for entry in entries if entry.seq not in skipped and entry.pause_id not in their_pauses]
        asked = {entry.pause_id for entry in own if entry.action == "vote" and _request_of(entry)}
        # An erased vote no longer says what it was on. A thread's only refund is all that it can have approved.
        erased = (entry for entry in own if entry.action == "vote" and entry.erased and not others)
        asked |= {entry.pause_id for entry in erased if entry.detail["verdict"] in ("approve", "reject")}
        own = list(self.audit.shown(own))
        decisions = [entry for entry in own if entry.action == "decision" and entry.pause_id in asked]
        votes = [entry for entry in own if entry.action == "vote" and entry.pause_id in asked]
        return Receipt(
            refund=refund,
            payment=self.book.masked(balance.payment) if balance else None,
            taken=balance.refunded + balance.reserved if balance else 0,
            entries=own,
            votes=votes,
            voided=_voided(votes),
            escalations=[entry for entry in own if entry.action == "deadline passed"],
            policy=decisions[-1].detail["policy"] if decisions else None,
            issued_at=now(),
        )


def _request_of(entry: AuditEntry) -> object:
    """The request id that a ledger entry or a vote is about."""
    found: Any = entry.detail
    for key in ("shown", "value", "details", "refund", "request_id") if entry.action == "vote" else ("request_id",):
        found = found.get(key) if isinstance(found, dict) else MASK if found == MASK else None
    return found


def _voided(votes: list[AuditEntry]) -> dict[int, str]:
    found, latest = dict[int, str](), dict[str, int]()
    for vote in votes:
        whys = {"voided": f"{vote.actor} then voted otherwise", "lapsed": "the policy then became stricter"}
        for key, why in whys.items():
            found |= {latest[name]: why for name in vote.detail.get(key) or () if name in latest}
        latest[vote.actor] = vote.seq
    return found


def history_in_words(history: Any, currency: Any) -> str:
    try:
        spent, refunded = (show(history[key], currency) for key in ("spent", "refunded"))
        counts = {"payment": history["payments"], "earlier request": history["refunds"]}
        payments, refunds = (f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
    except (LookupError, TypeError, ValueError, ArithmeticError, BadInput):
        return MASK
    return f"{payments} for {spent}; {refunds} for {refunded}, paid or still open"
