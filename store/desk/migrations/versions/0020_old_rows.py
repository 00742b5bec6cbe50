"""Fill in what the oldest rows lack, so that no reader has to allow for it."""

from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.execute("UPDATE desk_decisions SET place = '{}' WHERE place IS NULL")
    # Such a vote lapses where the policy asks for a role, since nothing shows that its voter had it.
    op.execute("UPDATE desk_votes SET roles = '[]' WHERE roles IS NULL")
    # A first reading that does not go through the pauses first begins again.
    op.execute(
        "UPDATE desk_views SET cursor = NULL, scan = NULL "
        "WHERE CAST(scan AS TEXT) LIKE '{%' AND CAST(scan AS TEXT) NOT LIKE '%\"pauses_first\":%'"
    )
