"""Move the audit entries' content to where it can be erased, and add what erasing and encrypting keep."""

import json
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from alembic import op

from pausedesk.store.desk.chain import GENESIS, chain_hash, has_first_hash, split

revision = "0021"
down_revision = "0020"

_NEXT = sa.text("SELECT *, kept AS detail FROM desk_audit WHERE seq > :after ORDER BY seq LIMIT 1000")
_MOVE = sa.text("INSERT INTO desk_audit_contents (seq, salt, owner, detail) VALUES (:seq, :salt, :owner, :detail)")
_CHAIN = sa.text(
    "UPDATE desk_audit SET actor = :actor, owner = NULL, kept = :kept, digest = :digest, first_hash = :first_hash, "
    "hash = :hash WHERE seq = :seq"
)


def upgrade() -> None:
    op.add_column("desk_owners", sa.Column("customers", sa.Text))
    op.create_table(
        "desk_encrypted", sa.Column("name", sa.Text, primary_key=True), sa.Column("proof", sa.Text, nullable=False)
    )
    op.create_table(
        "desk_erasures",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("store", "thread_id")),
        sa.Column("team", sa.Text),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("at", "until")),
        sa.Column("in_files", sa.Boolean, nullable=False, server_default=sa.false()),
        sqlite_with_rowid=False,
    )
    in_files = sa.text("in_files")
    op.create_index(
        "desk_erasures_in_files",
        "desk_erasures",
        ["store", "thread_id"],
        sqlite_where=in_files,
        postgresql_where=in_files,
    )
    op.create_table(
        "desk_audit_contents",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("salt", "detail")),
        sa.Column("owner", sa.Text),
    )
    op.create_index("desk_comments_thread", "desk_comments", ["store", "thread_id"])
    op.execute("ALTER TABLE desk_audit RENAME COLUMN detail TO kept")
    op.add_column("desk_audit", sa.Column("digest", sa.Text, nullable=False, server_default=""))
    op.add_column("desk_audit", sa.Column("first_hash", sa.Text))
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE desk_audit DISABLE TRIGGER USER")
        _chain_anew()
        op.execute("ALTER TABLE desk_audit ENABLE TRIGGER USER")
    else:
        op.execute("DROP TRIGGER IF EXISTS desk_audit_no_update")
        _chain_anew()
        op.execute(
            "CREATE TRIGGER desk_audit_no_update BEFORE UPDATE ON desk_audit "
            "BEGIN SELECT RAISE(ABORT, 'the audit trail is append-only'); END"
        )
    op.execute("ALTER TABLE desk_audit DROP COLUMN owner")


def _chain_anew() -> None:
    """Each entry keeps its hash as `first_hash`. One that does not fit it gets no digest, and so never verifies."""
    connection, head, first_head, after = op.get_bind(), GENESIS, GENESIS, -(2**63)
    while rows := connection.execute(_NEXT, {"after": after}).all():
        entries = []
        for row in rows:
            detail: dict[str, Any] = {}
            with suppress(TypeError, ValueError):
                detail = dict(json.loads(row.detail))
            entry = split(row._asdict() | {"first_hash": row.hash}, detail)
            if not has_first_hash(first_head, entry):
                entry["digest"] = ""
            head, first_head, after = chain_hash(head, entry), row.hash, row.seq
            entries.append(entry | {"hash": head})
        connection.execute(_MOVE, entries)
        connection.execute(_CHAIN, entries)
