"""A layout says which of a file's headers is which of the desk's columns, and what the values that decide mean."""

import tomllib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pausedesk.errors import BadInput
from pausedesk.refunds.files.cells import Kind, ReadOptions, key, quoted, word

COLUMNS = {
    "payments": {
        "payment_id": "the payment's id",
        "amount": "what the customer paid, before fees",
        "currency": "its ISO code",
        "amount_refunded": "how much of the row's payment is refunded already",
        "customer_id": "who paid",
        "paid_at": "when",
        "other_id": "a second id that only this payment has",
        "refund_of": "in a row of money that went back, the id of its payment",
        "amount_back": "money that went back, if it has a column of its own, such as Paid out",
        "refund_id": "a refund's own id, if that has a column of its own",
    },
    "refunds": {
        "request_id": "the request's id",
        "payment_id": "the id of the payment to refund",
        "amount": "how much to refund",
        "currency": "its ISO code",
        "reason": "why",
        "requested_at": "when it was asked for",
    },
}
REQUIRED = {"payments": ("payment_id", "amount"), "refunds": ("request_id", "payment_id", "amount")}
MEANINGS = {
    "payments": {
        "received": "money received, as far as this column can tell",
        "received-less-refunds": "a payment that is partly refunded, and the file says how much",
        "hold": "a payment that was refunded, charged back or disputed, or is otherwise in doubt",
        "failed": "it failed or was cancelled",
        "pending": "no money yet",
        "refund": "a refund's own row, which lowers the payment that it names",
        "chargeback": "a chargeback's own row, which lowers the payment that it names",
        "reversal": "a chargeback's money, returned",
        "skip": "neither a payment nor money back to a customer, such as a fee or a payout",
    },
    "refunds": {
        "pay": "still to be paid, as far as this column can tell",
        "skip": "not to be paid: paid already, not approved or withdrawn",
    },
}
BUILT_IN_MEANINGS = {
    "refunded": "a payment that is refunded, by as much as the file says",
    "won": "a dispute that was won, which ends its hold",
}
_SAVED_OPTIONS = ("currency", "unit", "decimal", "date_order")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Headers are kept as `key` gives them, and values as `word` does."""

    name: str = ""
    kind: Kind = "payments"
    headers: list[str] = field(default_factory=list)
    """It is for files that have at least these."""
    columns: dict[str, str] = field(default_factory=dict)
    values: dict[str, dict[str, str]] = field(default_factory=dict)
    """By header, the meaning of each value."""
    filled: dict[str, str] = field(default_factory=dict)
    """By header, the meaning of anything but nothing or zero."""
    unrelated: dict[str, list[str] | None] = field(default_factory=dict)
    """By header that says nothing of the money, digests of the few `Table.sorts` that it had, or None for many."""
    options: dict[str, Any] = field(default_factory=dict)
    hours: int = 0
    """How far its times are ahead of UTC."""
    has_items: bool = False
    """Whether each further item of an order has a row, with no amount."""

    def is_in(self, keys: Collection[str]) -> bool:
        return bool(self.headers) and all(any(name in keys for name in names.split("|")) for names in self.headers)

    def plus(self, said: ReadOptions) -> Self:
        for column, _ in said.columns:
            if column not in COLUMNS[self.kind]:
                raise BadInput(f"the column {quoted(column)} is none of {', '.join(COLUMNS[self.kind])}")
        values = {name: {**self.values.get(name, {})} for name in (*self.values, *map(key, said.deciding))}
        for header, value, meaning in said.means:
            if meaning not in MEANINGS[self.kind]:
                raise BadInput(f"the meaning {quoted(meaning)} is none of {', '.join(MEANINGS[self.kind])}")
            values.setdefault(key(header), {})[word(value)] = meaning
        return replace(
            self,
            columns=self.columns | {column: key(header) for column, header in said.columns},
            values=values,
            filled=self.filled | dict.fromkeys(map(key, said.hold_if), "hold"),
            options=self.options | {name: given for name in _SAVED_OPTIONS if (given := getattr(said, name))},
        )


def _built_in(given: dict[str, Any]) -> Layout:
    def keys(names: str) -> str:
        return "|".join(map(key, names.split("|")))

    layout = Layout(**given)
    return replace(
        layout,
        headers=[*map(keys, layout.headers)],
        columns={column: keys(names) for column, names in layout.columns.items()},
        filled={key(header): meaning for header, meaning in layout.filled.items()},
        values={
            key(header): {word(value): meaning for meaning, values in meanings.items() for value in values.split("|")}
            for header, meanings in layout.values.items()
        },
    )


BUILT_IN = [*map(_built_in, tomllib.loads(Path(__file__).with_name("built_in.toml").read_text("utf-8"))["layouts"])]
OWN = {layout.kind: layout for layout in BUILT_IN if not layout.headers}
