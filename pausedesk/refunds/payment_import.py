"""One import of payments: each row, with all else that its file says of that payment, against the ledger."""

from collections import defaultdict
from dataclasses import replace

from pausedesk.models.money import show
from pausedesk.models.refunds import Payment
from pausedesk.models.refunds.account import NAMELESS, Account, TakenBack, admit
from pausedesk.refunds.files.cells import RowError, Sheet
from pausedesk.refunds.import_report import ImportReport
from pausedesk.store.refunds.payments import Payments

_RECONCILE = "“Reconcile” on the Refunds page, or `pausedesk reconcile`, gives the provider's figure"


class PaymentImport:
    """A dry run takes the same steps, and keeps its accounts in memory."""

    def __init__(self, book: Payments, sheet: Sheet[Payment], by: str, *, dry_run: bool) -> None:
        self.report = ImportReport(list(sheet.errors), warnings=list(sheet.warnings))
        self._book, self._by = book, by
        self._pretended: dict[str, Account] | None = {} if dry_run else None
        self._said = defaultdict[str, list[tuple[int, TakenBack]]](list)
        # A reversal can name the chargeback that it reverses, and not the payment.
        owners = {entry.id: entry.payment_id for _, entry in sheet.taken_back if entry.kind == "chargeback"}
        for line, entry in sheet.taken_back:
            name = entry.payment_id
            if entry.kind == "reversal":
                name = owners.get(name) or book.taken_from(name) or name
            # The ledger may know the payment only by its other id.
            if (other := sheet.other_ids.get(name)) and not book.get(name) and book.get(other):
                name = other
            self._said[name].append((line, entry))

    def add(self, line: int, row: Payment) -> bool:
        """Whether the payment is new."""
        before, said = [self._account(name) for name in row.ids], [x for n in row.ids for x in self._said.pop(n, ())]
        after, conflict = admit(row, before, [entry for _, entry in said])
        known = next((account for account in before if account.given), None)
        self._warn_of_repeats(said, before)
        self._keep(line, row.payment_id, before, after)
        if conflict:
            self.report.errors.append(RowError(line, str(conflict)))
        elif known:
            self.report.unchanged += 1
        elif payment := after.payment:
            self.report.add(line, payment)
        return known is None

    def others(self) -> list[str]:
        """The ids of the payments that the file speaks of, and that no row has added so far."""
        return list(self._said)

    def amend(self, payment_id: str) -> None:
        before, said = self._account(payment_id), self._said.pop(payment_id)
        self._warn_of_repeats(said, [before])
        self._keep(said[0][0], payment_id, [before], before.plus(entry for _, entry in said))
        self.report.strays += 0 if before.given else sum(entry.amount > 0 for _, entry in said)

    def _warn_of_repeats(self, said: list[tuple[int, TakenBack]], before: list[Account]) -> None:
        for line, entry in said:
            if entry.id.startswith(NAMELESS) and not entry.at and any(entry.id in each.entries for each in before):
                why = f"this {entry.kind} has no id and no date, and was taken for an equal one that is counted already"
                self.report.warnings.append(RowError(line, f"{why}. If it is another, give it an id or a date"))

    def _account(self, payment_id: str) -> Account:
        return (self._pretended or {}).get(payment_id) or self._book.account(payment_id)

    def _keep(self, line: int, payment_id: str, before: list[Account], after: Account) -> None:
        known = next((account for account in before if account.given), before[0])
        old, new = known.payment, after.payment
        if self._pretended is None:
            self._book.save(payment_id, before, after, by=self._by)
        else:
            self._pretended |= dict.fromkeys(new.ids if new else [payment_id], replace(after, given=new))
        if new == old and _figures(after) == _figures(known):
            return
        self.report.updated += bool(old or not new)
        self.report.lowered += bool(old and new and new.refundable < old.refundable)
        if new and (warning := _warning(known, after, new)):
            self.report.warnings.append(RowError(line, f"payment {payment_id} {warning}"))


def _figures(account: Account) -> set[tuple[str, int, str]]:
    return {(name, entry.amount, entry.note) for name, entry in account.entries.items()}


def _warning(before: Account, after: Account, payment: Payment) -> str | None:
    if payment.hold and not (before.given and before.given.hold):
        how = "“Lift a hold” on the Import page, or `pausedesk lift`, makes it refundable again"
        return f"is held, because {payment.hold}. {how}"
    counted = f"has {show(after.refunded, payment.currency)} counted as refunded outside the desk"
    if after.is_unclear:
        return f"{counted}. It is more if its total leaves out its single refunds; {_RECONCILE}"
    if after.own and any(e.kind == "total" and before.entries.get(e.id) != e for e in after.entries.values()):
        return f"{counted}. It is more if the file is older than the desk's own refunds; {_RECONCILE}"
    return None
