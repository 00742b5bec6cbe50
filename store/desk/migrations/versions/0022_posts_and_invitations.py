"""Keep the messages that are posted in Slack, and the people who are invited."""

import sqlalchemy as sa
from alembic import op

from pausedesk.store.desk.columns import JSON

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    op.create_table(
        "desk_posts",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("store", "pause_id")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("channel", "ts", "drawn", "stamp")),
        sa.Column("until", sa.BigInteger, nullable=False),
    )
    op.create_index("desk_posts_until", "desk_posts", ["store", "until"])
    op.create_table(
        "desk_invited",
        sa.Column("person", sa.Text, primary_key=True),
        *(sa.Column(name, JSON, nullable=False) for name in ("roles", "teams")),
        sa.Column("link", sa.Text, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
        sa.Column("used_at", sa.BigInteger),
        sa.Column("used_by", sa.Text),
    )
