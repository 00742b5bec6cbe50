import sqlalchemy as sa
from alembic import op

revision = "0025"
down_revision = "0024"


def upgrade() -> None:
    op.add_column("desk_threads", sa.Column("bookmark", sa.Text))
    op.add_column("desk_owners", sa.Column("fingerprints", sa.Text))
