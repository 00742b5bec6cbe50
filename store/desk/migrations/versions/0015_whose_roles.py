"""Keep where a token's roles came from, and whether a session's name was verified."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("desk_tokens", sa.Column("kind", sa.Text()))
    op.add_column("desk_sessions", sa.Column("verified", sa.Boolean()))
