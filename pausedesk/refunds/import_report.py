"""The result of an import, and of its dry run."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from pausedesk.errors import BadInput, Refused, Sentence
from pausedesk.models.data import MASK
from pausedesk.models.decisions import Launch
from pausedesk.models.refunds import Payment, RefundRequest
from pausedesk.refunds.files.cells import RowError, Sheet
from pausedesk.rules.masking import Mask

SHOWN = 10


@dataclass
class ImportReport:
    """What an import did, or what it would do."""

    errors: list[RowError]
    added: int = 0
    unchanged: int = 0
    first: list[tuple[int, Payment | RefundRequest]] = field(default_factory=list)
    """The first few that were added, by line."""
    totals: Counter[str] = field(default_factory=Counter)
    """By currency, what became refundable or was reserved."""
    refusals: list[RowError] = field(default_factory=list)
    """Those of the added requests that are for an unknown payment, in another currency or for more than is left."""
    lowered: int = 0
    """How many payments that the ledger already had lost money to the file's refunds."""
    strays: int = 0
    """How many of the file's refunds are of payments that neither it nor the ledger has."""
    updated: int = 0
    """Of how many payments, besides those added, the file says something new."""
    warnings: list[RowError] = field(default_factory=list)
    """The payments that it holds, or leaves in doubt."""
    launches: list[Launch] = field(default_factory=list, compare=False)
    """In file order. The applier starts them."""

    @contextmanager
    def row(self, line: int) -> Iterator[None]:
        """Record a refusal that is raised in the block as an error of this line, and carry on."""
        try:
            yield
        except (BadInput, Refused) as error:
            self.errors.append(RowError(line, str(error)))

    def add(self, line: int, record: Payment | RefundRequest, refused: str | None = None) -> None:
        self.added += 1
        self.first += [(line, record)] if self.added <= SHOWN else []
        if refused:
            self.refusals.append(RowError(line, refused))
        else:
            self.totals[record.currency] += record.refundable if isinstance(record, Payment) else record.amount

    def finished(self, mask: Mask, sheet: Sheet[Any]) -> Self:
        """In the order of the file's lines, and masked."""
        said = defaultdict[int, list[dict[str, Any]]](list)
        for line, record in (*sheet.rows, *sheet.taken_back) if mask.keys else ():
            said[line] += [vars(record), {"payment_id": vars(record).get("other_id")}]
        # The file's readers quote a cell after its column's name.
        cell = re.compile(rf"""\b({"|".join(map(re.escape, mask.keys)) or "(?!)"})\b(:? )('[^']*'|"[^"]*")""")

        def shown(errors: list[RowError]) -> list[RowError]:
            ordered, hide = sorted(errors, key=lambda error: error.line), partial(cell.sub, rf"\1\2{MASK}")
            return [RowError(e.line, mask(Sentence(e.cause).edited(hide), beside=said[e.line])) for e in ordered]

        return replace(self, errors=shown(self.errors), refusals=shown(self.refusals), warnings=shown(self.warnings))

    def summary(self, things: str) -> str:
        counts = f"{self.added:,} added, {self.unchanged:,} already there, {len(self.errors):,} left out as bad rows"
        more = {
            "Of those added, the ledger refused": len(self.refusals),
            "Earlier payments that it lowers or holds:": self.lowered,
            "Refunds of payments that the ledger does not have, kept until it does:": self.strays,
        }
        return f"{things.capitalize()}: {counts}." + "".join(f" {what} {n:,}." for what, n in more.items() if n)
