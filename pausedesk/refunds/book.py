"""Reading the refund ledger, and comparing it with the provider's records."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from pausedesk.errors import NotFound
from pausedesk.graphs.refund.following import Following
from pausedesk.history.export import Export
from pausedesk.models.data import MASK, batched, cut
from pausedesk.models.days import ALL_DAYS, Days
from pausedesk.models.inbox import Page
from pausedesk.models.money import to_major
from pausedesk.models.people import Person
from pausedesk.models.refunds import MAX_ID_LENGTH, MEND
from pausedesk.models.refunds.interfaces import Provider
from pausedesk.models.threads import Shows
from pausedesk.refunds.reconciling import Reconciliation, compare
from pausedesk.rules.access import Access
from pausedesk.rules.masking import Mask
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.insights import Period
from pausedesk.store.refunds.ledger import Ledger
from pausedesk.store.refunds.refund_list import ListedRefund, RefundList, RefundQuery, Total

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Record = TypeVar("Record", bound="DataclassInstance")

_EVERYTHING = RefundQuery()
_EXPORTED = [
    *(
        "request_id",
        "payment_id",
        "amount",
        "currency",
        "status",
        "requested",
        "reason",
        "requested_by",
        "requested_at",
    ),
    *("decided_by", "provider", "provider_id", "sent_at", "detail", "thread_id", "customer_id", "trouble", "problem"),
    *("next_try", "followed_by"),
]
BATCH = 200
# Masking the second name hides the first too.
ALIASES = {"customer_id": "customer", "other_id": "payment_id"}
_MASKABLE = ("other_id", "payment_id", "customer_id", "provider_id", "reason", "requested_by", "detail", "problem")


@dataclass(frozen=True)
class RefundBook:
    access: Access
    database: Database
    ledger: Ledger
    provider: Callable[[], Provider]
    """Only reconciling needs it, and a provider's library can be slow to import."""
    mask: Mask
    masks: Callable[[Iterable[str | None]], Mapping[str | None, Shows]]
    """The reader's method of that name."""

    def all(self, who: Person, query: RefundQuery = _EVERYTHING) -> Iterator[ListedRefund]:
        return self._shown(self._list(who).all(query))

    def one(self, who: Person, request_id: str) -> ListedRefund:
        if (refund := self._list(who).one(request_id)) is None:
            raise NotFound(f"The refund request {cut(request_id, MAX_ID_LENGTH)!r} is not found, or not yours")
        return next(self._shown([refund]))

    def is_own(self, who: Person, request_id: str) -> bool:
        """Whether they see it without an escalation, which lets them decide one question and do nothing else."""
        scope = self.access.require(who, "read")
        return bool(RefundList(self.database, scope and replace(scope, escalation_roles=frozenset())).one(request_id))

    def page(self, who: Person, query: RefundQuery, *, limit: int, offset: int = 0) -> Page[ListedRefund]:
        page = self._list(who).page(query, limit=limit, offset=offset)
        return replace(page, items=list(self._shown(page.items)))

    def totals(self, who: Person, query: RefundQuery = _EVERYTHING) -> list[Total]:
        return self._list(who).totals(query)

    def paid(self, who: Person, period: Period) -> list[dict[str, Any]]:
        """A row for each currency that was refunded in the period, with the sum in major units."""
        totals = self._list(who).paid(period)
        return [
            {"currency": t.currency, "refunds": t.refunds, "amount": to_major(t.amount, t.currency)} for t in totals
        ]

    def export(self, who: Person, query: RefundQuery = _EVERYTHING) -> Export:
        """Rows for a file, with amounts in major units."""
        return Export(_EXPORTED, map(_row, self.all(who, query)))

    def reconcile(self, who: Person, *, settle: bool = False, days: Days = ALL_DAYS) -> Reconciliation:
        """Where the ledger and the provider differ. With `settle`, first copy the provider's states into the ledger."""
        visible, everything = self._list(who), RefundList(self.database, None)
        if settle:
            self.access.require(who, MEND)
        found = compare(self.ledger, provider := self.provider(), everything, visible, days)
        settled = []
        if settle and (before := [each for each in found.result.differences if each.can_settle]):
            found.settle(Following(self.ledger, provider, who.name))
            found = compare(self.ledger, provider, everything, visible, days)
            left = set(found.result.differences)
            settled = [self.masked(each) for each in before if each not in left]
        return replace(found.result, differences=[*map(self.masked, found.result.differences)], settled=settled)

    def masked(self, record: Record, mask: Shows | None = None) -> Record:
        """The record with those of its texts hidden that the settings mask."""
        if not self.mask.keys:
            return record
        texts = {key: value for key, value in vars(record).items() if key in _MASKABLE and value}
        aliases = {alias: texts[key] for key, alias in ALIASES.items() if key in texts}
        shown = (mask or self.mask)(aliases | texts)
        return replace(record, **{key: MASK if shown[ALIASES.get(key, key)] == MASK else shown[key] for key in texts})

    def _shown(self, refunds: Iterable[ListedRefund]) -> Iterator[ListedRefund]:
        for batch in batched(refunds, BATCH):
            masks = self.masks(refund.thread_id for refund in batch) if self.mask.keys else {}
            yield from (self.masked(refund, masks.get(refund.thread_id)) for refund in batch)

    def _list(self, who: Person) -> RefundList:
        hidden = self.mask.keys | {key for key, alias in ALIASES.items() if alias in self.mask.keys}
        return RefundList(self.database, self.access.require(who, "read"), hidden, self._shown)


def _row(refund: ListedRefund) -> dict[str, Any]:
    amounts = {key: to_major(getattr(refund, key), refund.currency) for key in ("amount", "requested")}
    return {key: getattr(refund, key) for key in _EXPORTED} | amounts
