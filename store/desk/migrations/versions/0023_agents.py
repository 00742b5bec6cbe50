"""Keep agents' requests, and count how often a decision has been given back."""

import sqlalchemy as sa
from alembic import op

from pausedesk.store.desk.columns import JSON

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    op.add_column("desk_takes", sa.Column("returns", sa.Integer, nullable=False, server_default="0"))
    op.create_table(
        "desk_requests",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("store", "caller", "key", "status")),
        *(sa.Column(name, sa.Text) for name in ("team", "consumed_key", "note", "trouble")),
        sa.Column("submission", JSON, nullable=False),
        sa.Column("outcome", JSON),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("created_at", "deadline_at", "version")),
        *(sa.Column(f"{name}_at", sa.BigInteger) for name in ("due", "decided", "consumed", "reported", "closed")),
        sa.Column("is_erased", sa.Boolean, nullable=False, server_default=sa.false()),
    )
    is_open = sa.text("due_at IS NOT NULL")
    op.create_index("desk_requests_key", "desk_requests", ["store", "caller", "key"], unique=True)
    op.create_index("desk_requests_version", "desk_requests", ["store", "version"])
    op.create_index(
        "desk_requests_open",
        "desk_requests",
        ["store", "due_at", "caller"],
        sqlite_where=is_open,
        postgresql_where=is_open,
    )
