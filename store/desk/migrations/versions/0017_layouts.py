"""Keep the layouts that people save for their files."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.create_table(
        "ledger_layouts",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("content", sa.JSON().with_variant(sa.Text(), "sqlite"), nullable=False),
    )
