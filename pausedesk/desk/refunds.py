"""Reading the refund ledger."""

from collections.abc import Iterator
from dataclasses import dataclass

from pausedesk.desk.parts import Parts
from pausedesk.models.people import Person
from pausedesk.models.refunds import Refund
from pausedesk.store.refund_list import RefundList


@dataclass(frozen=True, kw_only=True)
class Refunds:
    parts: Parts

    def all(self, who: Person, statuses: tuple[str, ...] = ()) -> Iterator[Refund]:
        return RefundList(self.parts.database).all(self.parts.access.require(who, "read"), statuses)

    def settle_payments(self) -> None:
        """Ask the provider about payments whose outcome can still change."""
