"""Keep each store's name apart from its address, each process's controls, and the live payment provider."""

from uuid import uuid4

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    stores = op.create_table(
        "desk_stores",
        sa.Column("called", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("name", "desk", "address", "database")),
    )
    used = " UNION ".join(f"SELECT store FROM desk_{table}" for table in ("views", "votes", "decisions", "launches"))
    names = op.get_bind().scalars(sa.text(used)).all()

    rows = [
        dict.fromkeys(("called", "name", "address"), name) | {"desk": uuid4().hex, "database": ""} for name in names
    ]
    op.bulk_insert(stores, rows)
    op.create_table(
        "desk_processes",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("store", "folder", "database", "address", "controls")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("since", "until")),
    )
    op.create_table("ledger_live_provider", sa.Column("name", sa.Text, primary_key=True))
    op.execute(
        "INSERT INTO ledger_live_provider SELECT provider FROM ledger_refunds "
        "WHERE provider IN ('stripe', 'wechat') AND sent_at IS NOT NULL ORDER BY seq DESC LIMIT 1"
    )
