"""The audit trail and receipts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from pausedesk.desk.parts import Parts
from pausedesk.desk.refunds import Refunds
from pausedesk.desk.wording import describe
from pausedesk.errors import BadInput
from pausedesk.masking import MASK
from pausedesk.models.data import now
from pausedesk.models.decisions import AuditEntry
from pausedesk.models.inbox import Page
from pausedesk.models.people import Person, same_name
from pausedesk.models.refunds import Payment, Refund
from pausedesk.store.audit import AuditQuery, Verification
from pausedesk.store.database import storable


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Both days are included, and are days in UTC."""

    since: date | None = None
    until: date | None = None
    person: str = ""
    thread_id: str = ""

    def query(self) -> AuditQuery:
        if self.since and self.until and self.since > self.until:
            raise BadInput(f"The first day, {self.since}, is after the last, {self.until}")
        ends = self.until and self.until < date.max
        return AuditQuery(
            since=_midnight(self.since) if self.since else None,
            until=_midnight(self.until + timedelta(days=1)) if self.until and ends else None,
            actor=storable(same_name(self.person)),
            thread_id=storable(self.thread_id),
        )


@dataclass(frozen=True, kw_only=True)
class Receipt:
    refund: Refund
    payment: Payment | None
    entries: list[AuditEntry]
    """What happened to this refund, oldest first."""
    votes: list[AuditEntry]
    """The approvals and rejections, each with what its voter was shown."""
    policy: dict[str, Any] | None
    """What the policy asked when people decided."""
    issued_at: datetime


@dataclass(frozen=True, kw_only=True)
class Evidence:
    parts: Parts

    def page(self, who: Person, wanted: Filter, *, limit: int, offset: int = 0) -> Page[AuditEntry]:
        """Newest first."""
        scope = self.parts.access.require(who, "read")
        page = self.parts.audit.page(wanted.query(), scope, limit=limit, offset=offset)
        return replace(page, items=[self._masked(entry) for entry in page.items])

    def export(self, who: Person, wanted: Filter) -> Iterator[dict[str, Any]]:
        """Rows for a file, oldest first."""
        entries = self.parts.audit.entries(wanted.query(), self.parts.access.require(who, "read"))
        return (_row(self._masked(entry)) for entry in entries)

    def verify(self, who: Person, kept_head: str | None = None) -> Verification:
        """Covers every team's entries, and tells nothing of their content."""
        self.parts.access.require(who, "read")
        if kept_head is not None and not re.fullmatch("[0-9a-f]{64}", kept_head := kept_head.strip().lower()):
            raise BadInput("A head is the 64 hexadecimal digits that an earlier check gave")
        return self.parts.audit.verify(kept_head)

    def receipt(self, who: Person, request_id: str) -> Receipt:
        refunds, ledger = Refunds(parts=self.parts), self.parts.ledger
        refund, stored = refunds.one(who, request_id), ledger.refund(request_id)
        payment = ledger.payment(stored.payment_id) if stored else None
        scope = self.parts.access.require(who, "read")
        entries = list(self.parts.audit.entries(AuditQuery(thread_id=refund.thread_id), scope))
        # A conversation can hold several refunds.
        others = [entry for entry in entries if _request_of(entry) not in (None, MASK, request_id)]
        skipped, their_pauses = {entry.seq for entry in others}, {entry.pause_id for entry in others} - {None}
        own = [entry for entry in entries if entry.seq not in skipped and entry.pause_id not in their_pauses]
        asked = {entry.pause_id for entry in own if entry.action == "vote" and _request_of(entry)}
        own = [self._masked(entry) for entry in own]
        decisions = [entry for entry in own if entry.action == "decision" and entry.pause_id in asked]
        return Receipt(
            refund=refund,
            payment=payment and refunds.masked(payment),
            entries=own,
            votes=[entry for entry in own if entry.action == "vote" and entry.pause_id in asked],
            policy=decisions[-1].detail["policy"] if decisions else None,
            issued_at=now(),
        )

    def _masked(self, entry: AuditEntry) -> AuditEntry:
        """An entry is masked as it is written, but the settings may have named more keys since."""
        return replace(entry, detail=self.parts.mask(entry.detail))


def _request_of(entry: AuditEntry) -> object:
    """The request id that a ledger entry or a vote is about."""
    found: Any = entry.detail
    for key in ("shown", "value", "details", "refund", "request_id") if entry.action == "vote" else ("request_id",):
        found = found.get(key) if isinstance(found, dict) else MASK if found == MASK else None
    return found


def _row(entry: AuditEntry) -> dict[str, Any]:
    first = {key: getattr(entry, key) for key in ("seq", "at", "actor", "action")}
    return first | {"summary": describe(entry)} | vars(entry)


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
