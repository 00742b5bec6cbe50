"""Loading payments and refund requests from a file's rows. Loading the same rows again changes nothing."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeVar

from pausedesk.desk.launcher import CheckedInput, LaunchRecorder, team_for
from pausedesk.errors import BadInput, Refused
from pausedesk.graphs.refund.supervisor import NAME, thread_of
from pausedesk.models.data import batched
from pausedesk.models.money import to_major
from pausedesk.models.people import Person, Scope
from pausedesk.models.refunds import PERMISSION, Payment, RefundRequest
from pausedesk.models.refunds.arrival import same_request
from pausedesk.people.permits import Permits
from pausedesk.refunds.files.cells import RowError, Sheet
from pausedesk.refunds.files.payments import payments_in
from pausedesk.refunds.files.reading import FileReading
from pausedesk.refunds.files.requests import requests_in
from pausedesk.refunds.import_report import ImportReport
from pausedesk.refunds.payment_import import PaymentImport
from pausedesk.rules.access import check_team
from pausedesk.rules.masking import Mask
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.refunds.ledger import Ledger

T = TypeVar("T")
Advance = Callable[[int], None]
"""A progress callback, which is given the number of rows that have just been done."""

# How many rows go into one transaction. It is small, because a vote has to wait for the transaction to end.
BATCH = 100


@dataclass(frozen=True)
class Imports:
    """With `dry_run`, an import gives the report that it would give now, and changes nothing."""

    permits: Permits
    ledger: Ledger
    audit: AuditTrail
    recorder: LaunchRecorder
    mask: Mask
    work_recorded: threading.Event

    def check(self, who: Person) -> None:
        """Raise unless this person may import."""
        self.permits.access.require(who, PERMISSION)

    def read(self, who: Person, reading: FileReading) -> Sheet[Any]:
        """The file's records. Money can go back in it from a payment that only the ledger has."""
        self.check(who)
        if reading.kind == "refunds":
            return requests_in(reading)
        return payments_in(reading, self.ledger.payments.get, self.ledger.payments.every_id)

    def payments(
        self,
        who: Person,
        name: str,
        sheet: Sheet[Payment],
        advance: Advance = lambda rows: None,
        *,
        dry_run: bool = False,
    ) -> ImportReport:
        with self.permits.attempt(who, PERMISSION, "import payments"):
            run = PaymentImport(self.ledger.payments, sheet, who.name, dry_run=dry_run)
        for batch in _batches(sheet.rows, advance):
            with self.permits.attempt(who, PERMISSION, "import payments"), self._writing(dry_run):
                added = [payment.payment_id for line, payment in batch if run.add(line, payment)]
                if added and not dry_run:
                    detail = {"file": name, "payment_ids": added}
                    self.audit.append(who.name, "import payments", detail, owner=who.name, team=team_for(who, None))
        for payment_ids in _batches(run.others(), lambda rows: None):
            with self.permits.attempt(who, PERMISSION, "import payments"), self._writing(dry_run):
                for payment_id in payment_ids:
                    run.amend(payment_id)
        return run.report.finished(self.mask, sheet)

    def requests(
        self,
        who: Person,
        sheet: Sheet[RefundRequest],
        advance: Advance = lambda rows: None,
        *,
        team: str | None = None,
        dry_run: bool = False,
    ) -> ImportReport:
        """Reserve each request in file order, and record a launch for it."""
        report, first = ImportReport(list(sheet.errors)), dict[str, tuple[int, RefundRequest]]()
        reserved, team = Counter[str](), team_for(who, team)
        for batch in _batches(sheet.rows, advance):
            with self.permits.attempt(who, PERMISSION, "import refunds") as scope:
                check_team(scope, team)
                rows = []
                for line, request in batch:
                    with report.row(line):
                        if _is_repeat(request, *first.setdefault(request.request_id, (line, request)), line):
                            report.unchanged += 1
                        else:
                            rows.append((line, request))
                if dry_run:
                    self._pretend(who, scope, rows, reserved, report)
                else:
                    self._reserve(who, scope, rows, team, report)
                    self.work_recorded.set()
        self.check(who)
        for request_id, line in sheet.not_due.items():
            if (refund := self.ledger.refund(request_id)) and refund.is_undecided:
                said = f"request_id {request_id!r} is not to be paid, but the desk still has it open"
                report.errors.append(RowError(line, f"{said}. Reject it, or it may be paid"))
        return report.finished(self.mask, sheet)

    def _reserve(
        self,
        who: Person,
        scope: Scope | None,
        rows: list[tuple[int, RefundRequest]],
        team: str | None,
        report: ImportReport,
    ) -> None:
        drafts = {}
        for line, request in rows:
            with report.row(line):
                drafts[line] = request, draft_request(self.recorder, request, who.name)
        with self.ledger.transaction():
            for line, (request, draft) in drafts.items():
                with report.row(line):
                    if self.ledger.known(request, again=True):
                        report.unchanged += 1
                        continue
                    report.launches.append(self.recorder.record(draft, scope, team=team))
                    refund = self.ledger.existing(request.request_id)
                    report.add(line, request, refund.detail if refund.decision == "refused" else None)

    def _pretend(
        self,
        who: Person,
        scope: Scope | None,
        rows: list[tuple[int, RefundRequest]],
        reserved: Counter[str],
        report: ImportReport,
    ) -> None:
        """`reserved` has, by payment, what the earlier rows would have taken."""
        in_use = self.recorder.in_use([thread_of(request.request_id) for _, request in rows])
        for line, request in rows:
            with report.row(line):
                balance = self.ledger.balance_of(request.payment_id, request.request_id)
                payment_id = balance.payment.payment_id if balance else request.payment_id
                balance = balance and replace(balance, reserved=balance.reserved + reserved[payment_id])
                earlier = self.ledger.refund(request.request_id)
                if earlier and not self.ledger.replaces(request, earlier, balance):
                    same_request(request, earlier, balance)
                    report.unchanged += 1
                    continue
                if earlier or thread_of(request.request_id) in in_use:
                    self.recorder.check_free(draft_request(self.recorder, request, who.name), scope)
                report.add(line, request, why_not := self.ledger.refusal(request, balance))
                reserved[payment_id] += 0 if why_not else request.amount

    def _writing(self, dry_run: bool) -> AbstractContextManager[object]:
        return nullcontext() if dry_run else self.ledger.transaction()


def _is_repeat(request: RefundRequest, first_line: int, first: RefundRequest, line: int) -> bool:
    if request != first:
        raise BadInput(f"request {request.request_id} is already on line {first_line}, with different content")
    return line != first_line


def draft_request(
    recorder: LaunchRecorder, request: RefundRequest, owner: str, on_behalf_of: str | None = None
) -> CheckedInput:
    given = asdict(request) | {
        "amount": str(to_major(request.amount, request.currency)),
        "requested_at": request.requested_at and request.requested_at.isoformat(),
    }
    draft = recorder.draft(NAME, given | ({"user_id": on_behalf_of} if on_behalf_of else {}), owner)
    if not draft.graph.built_in:
        raise Refused(f"Another graph is loaded under the name {NAME}, and it does not use the ledger")
    return draft


def _batches(rows: Sequence[T], advance: Advance) -> Iterator[Sequence[T]]:
    for batch in batched(rows, BATCH):
        yield batch
        advance(len(batch))
