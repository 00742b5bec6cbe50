"""The ledger's tables and the sandbox's. They are migrated together with the desk's own."""

from sqlalchemy import BigInteger, Column, Index, Integer, Numeric, Table, Text

from pausedesk.store.desk.columns import JSON, Moment, Written, optional, primary, required
from pausedesk.store.desk.tables import metadata

payments = Table(
    "ledger_payments",
    metadata,
    Column("payment_id", Text, primary_key=True),
    *optional(Written(findable=True), "customer_id"),
    *required(BigInteger, "amount", "refunded_elsewhere"),
    *required(Text, "currency"),
    *optional(Moment, "paid_at"),
    *optional(Text, "other_id"),
    Column("hold", Text, nullable=False, server_default=""),
    Index("ledger_payments_customer", "customer_id"),
    Index("ledger_payments_other_id", "other_id"),
)

refunds = Table(
    "ledger_refunds",
    metadata,
    Column("seq", Integer, primary_key=True),
    *required(Text, "request_id", "payment_id", "thread_id", "currency", "requested_by", "decision"),
    *required(Written, "reason", "detail"),
    *required(BigInteger, "requested", "amount", "cumulative"),
    *required(JSON, "decided_by"),
    *optional(Text, "payment_status", "provider", "provider_id"),
    *required(Moment, "requested_at"),
    *optional(Moment, "sent_at", "check_at", "sending_until", "tried_at"),
    *optional(Text, "trouble", "followed_by", "first_id"),
    Column("problem", Written, nullable=False, server_default=""),
    *(Column(name, Integer, nullable=False, server_default="0") for name in ("tries", "senders", "spent_keys")),
    Column("surplus", BigInteger, nullable=False, server_default="0"),
    Index("ledger_refunds_trouble", "trouble"),
    Index("ledger_refunds_check", "check_at"),
    Index("ledger_refunds_request", "request_id", unique=True),
    Index("ledger_refunds_payment", "payment_id"),
    Index("ledger_refunds_thread", "thread_id"),
    Index("ledger_refunds_status", "payment_status"),
    Index("ledger_refunds_sent", "sent_at"),
)

# How many refunds are listed under each status, and for how much. Triggers on `ledger_refunds` keep it.
totals = Table(
    "ledger_totals",
    metadata,
    *primary("currency", "status"),
    *required(Integer, "refunds"),
    *required(Numeric().with_variant(BigInteger, "sqlite"), "amount"),
)

# What files and providers have said of each payment. Its `refunded_elsewhere` and `hold` are worked out from these.
taken_back = Table(
    "ledger_taken_back",
    metadata,
    Column("payment_id", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    *required(Text, "kind", "currency", "number", "note"),
    *required(BigInteger, "amount"),
    *optional(Moment, "at"),
    Index("ledger_taken_back_id", "id"),
)

# At most one row.
live_provider = Table("ledger_live_provider", metadata, Column("name", Text, primary_key=True))

layouts = Table("ledger_layouts", metadata, Column("name", Text, primary_key=True), *required(JSON, "content"))

# The sandbox provider's own records.

sandbox_payouts = Table(
    "sandbox_payouts",
    metadata,
    Column("id", Integer, primary_key=True),
    *required(Text, "request_id", "payment_id", "currency"),
    *required(BigInteger, "amount"),
    Index("sandbox_payouts_request", "request_id", unique=True),
)

sandbox_faults = Table(
    "sandbox_faults",
    metadata,
    Column("request_id", Text, primary_key=True),
    *required(Text, "fault"),
    *required(Integer, "times"),
)
