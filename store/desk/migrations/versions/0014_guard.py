"""Keep what the guard saw of each run that an application made."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("desk_takes", sa.Column("evidence", sa.JSON().with_variant(sa.Text(), "sqlite")))
