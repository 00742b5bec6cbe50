"""Reading the refund ledger, and keeping it in step with the provider."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from pausedesk.desk.parts import Parts
from pausedesk.desk.reconciling import Reconciliation, compare
from pausedesk.errors import DeskError, NotFound
from pausedesk.graphs.refund.paying import look_up
from pausedesk.models.data import cut
from pausedesk.models.inbox import Page
from pausedesk.models.money import to_major
from pausedesk.models.people import Person
from pausedesk.models.refunds import MAX_ID_LENGTH, ProviderDeclined, Refund
from pausedesk.store.polling import take_due
from pausedesk.store.refund_list import RefundList, RefundQuery, Total

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Record = TypeVar("Record", bound="DataclassInstance")

# In one round of polling. This stays far below a provider's rate limit.
MAX_CHECKS = 50
_EVERYTHING = RefundQuery()
_MASKABLE = ("payment_id", "customer_id", "provider_id", "reason", "requested_by", "detail")


@dataclass(frozen=True, kw_only=True)
class Refunds:
    parts: Parts

    def all(self, who: Person, query: RefundQuery = _EVERYTHING) -> Iterator[Refund]:
        return map(self.masked, self._list(who).all(query))

    def one(self, who: Person, request_id: str) -> Refund:
        if (refund := self._list(who).one(request_id)) is None:
            raise NotFound(f"There is no refund request {cut(request_id, MAX_ID_LENGTH)!r}")
        return self.masked(refund)

    def page(self, who: Person, query: RefundQuery, *, limit: int, offset: int = 0) -> Page[Refund]:
        page = self._list(who).page(query, limit=limit, offset=offset)
        return replace(page, items=[self.masked(refund) for refund in page.items])

    def totals(self, who: Person) -> list[Total]:
        return self._list(who).totals()

    def export(self, who: Person, query: RefundQuery = _EVERYTHING) -> Iterator[dict[str, Any]]:
        """Rows for a file, with amounts in major units."""
        return map(_row, self.all(who, query))

    def reconcile(self, who: Person, *, settle: bool = False) -> Reconciliation:
        """Where ledger and provider differ. With `settle`, what is left once the provider's word is taken over."""
        parts, visible = self.parts, self._list(who)
        if settle:
            parts.access.require(who, "administer")
        found = compare(parts)
        if settle and (found.states or found.elsewhere):
            for request_id, payout in found.states.items():
                parts.ledger.record_payout(request_id, payout)
            for payment_id, amount in found.elsewhere.items():
                parts.ledger.count_elsewhere(payment_id, amount, by=who.name)
            found = compare(parts)
        differences = [
            self.masked(difference)
            for difference in found.result.differences
            if difference.kind == "not_in_ledger" or not difference.request_id or visible.one(difference.request_id)
        ]
        return replace(found.result, differences=differences)

    def settle_payments(self) -> None:
        """Ask the provider about payments whose outcome can still change. This never sends one."""
        parts, refusal = self.parts, None
        for _ in range(MAX_CHECKS):
            if (refund := take_due(parts.database, parts.provider.name)) is None:
                break
            try:
                if payout := look_up(parts.provider, refund):
                    parts.ledger.record_payout(refund.request_id, payout)
            except ProviderDeclined as declined:
                refusal = DeskError(f"Refund {refund.request_id} cannot be looked up. {declined}")
        if refusal:
            raise refusal

    def masked(self, record: Record) -> Record:
        """The record with those of its texts hidden that the settings mask."""
        if not self.parts.mask.keys:
            return record
        texts = {key: value for key, value in asdict(record).items() if key in _MASKABLE and value}
        return replace(record, **self.parts.mask(texts))

    def _list(self, who: Person) -> RefundList:
        return RefundList(self.parts.database, self.parts.access.require(who, "read"), self.parts.mask.keys)


def _row(refund: Refund) -> dict[str, Any]:
    return {
        "request_id": refund.request_id,
        "payment_id": refund.payment_id,
        "amount": to_major(refund.amount, refund.currency),
        "currency": refund.currency,
        "status": refund.status,
        "requested": to_major(refund.requested, refund.currency),
        "reason": refund.reason,
        "requested_by": refund.requested_by,
        "requested_at": refund.requested_at,
        "decided_by": refund.decided_by,
        "provider": refund.provider,
        "provider_id": refund.provider_id,
        "sent_at": refund.sent_at,
        "detail": refund.detail,
        "thread_id": refund.thread_id,
    }
