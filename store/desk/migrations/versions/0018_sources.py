"""A token can be tied to one source, and a store's pause ids can differ from those of its copies."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.add_column("desk_tokens", sa.Column("source", sa.Text))
    op.add_column("desk_stores", sa.Column("salt", sa.Text, nullable=False, server_default=""))
