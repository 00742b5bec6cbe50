"""Loading payments and refund requests from a file's rows. Loading the same rows again changes nothing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import TypeVar

from pausedesk.desk.launcher import Launcher, check_team
from pausedesk.desk.parts import Parts
from pausedesk.errors import BadInput, Refused
from pausedesk.files import RowError, Sheet
from pausedesk.graphs.inputs import checked_input
from pausedesk.graphs.refund import supervisor
from pausedesk.models.decisions import Launch
from pausedesk.models.money import to_major
from pausedesk.models.people import Person
from pausedesk.models.refunds import Payment, RefundRequest

T = TypeVar("T")
Advance = Callable[[int], None]
"""Is told how many more rows are done."""

# Rows in one transaction. Votes wait for no more than one of these.
BATCH = 100


@dataclass
class Report:
    errors: list[RowError]
    added: int = 0
    unchanged: int = 0
    refused: int = 0
    """Those of the added requests that are for an unknown payment, in another currency or for more than is left."""
    launches: list[Launch] = field(default_factory=list)
    """In file order. The applier starts them."""

    def summary(self, things: str) -> str:
        counts = f"{self.added:,} added, {self.unchanged:,} already there, {len(self.errors):,} left out as bad rows"
        refused = f" Of those added, the ledger refused {self.refused:,}." if self.refused else ""
        return f"{things.capitalize()}: {counts}.{refused}"


@dataclass(frozen=True, kw_only=True)
class Imports:
    parts: Parts

    def check(self, who: Person) -> None:
        """Raise unless this person can import here."""
        self.parts.access.require(who, "request refunds")
        if not self.parts.settings.owns_store:
            raise BadInput("Refunds are off on another application's checkpoint store: pass --demos to turn them on")

    def payments(self, who: Person, name: str, sheet: Sheet[Payment], advance: Advance = lambda rows: None) -> Report:
        report = Report(list(sheet.errors))
        for batch in _batches(sheet.rows, advance):
            with self.parts.acting(who, "request refunds", {"tried": "import payments"}):
                results = self.parts.ledger.add_payments(payment for _, payment in batch)
                if added := [
                    payment.payment_id for (_, payment), new in zip(batch, results, strict=True) if new is True
                ]:
                    self.parts.audit.append(who.name, "import payments", {"file": name, "payment_ids": added})
            report.added += len(added)
            report.unchanged += results.count(False)
            report.errors += [
                RowError(line, str(result))
                for (line, _), result in zip(batch, results, strict=True)
                if isinstance(result, BadInput)
            ]
        report.errors.sort(key=lambda error: error.line)
        return report

    def requests(
        self, who: Person, sheet: Sheet[RefundRequest], advance: Advance = lambda rows: None, *, team: str | None = None
    ) -> Report:
        """Reserve each request in file order, and record a launch for it."""
        report = Report(list(sheet.errors))
        self.parts.registry.get(supervisor.NAME)
        for batch in _batches(sheet.rows, advance):
            with self.parts.acting(who, "request refunds", {"tried": "import refunds"}) as scope:
                check_team(scope, team)
                for line, request in batch:
                    try:
                        if self.parts.ledger.known(request):
                            report.unchanged += 1
                        else:
                            report.launches.append(record_request(self.parts, request, owner=who.name, team=team))
                            report.added += 1
                            refund = self.parts.ledger.refund(request.request_id)
                            report.refused += refund is not None and refund.decision == "refused"
                    except (BadInput, Refused) as error:
                        report.errors.append(RowError(line, str(error)))
            self.parts.work_recorded.set()
        report.errors.sort(key=lambda error: error.line)
        return report


def record_request(
    parts: Parts, request: RefundRequest, *, owner: str, team: str | None = None, watch: bool = False
) -> Launch:
    attached = parts.registry.get(supervisor.NAME)
    given = asdict(request) | {
        "amount": str(to_major(request.amount, request.currency)),
        "requested_at": request.requested_at and request.requested_at.isoformat(),
    }
    payload = checked_input(attached, given, owner)
    return Launcher(parts=parts).record(attached, payload, owner=owner, team=team, watch=watch)


def _batches(rows: Sequence[T], advance: Advance) -> Iterator[Sequence[T]]:
    for start in range(0, len(rows), BATCH):
        yield (batch := rows[start : start + BATCH])
        advance(len(batch))
