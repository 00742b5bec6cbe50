"""Keep a count of the pauses of each kind, so that a list's total takes no longer on a large desk."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

_KIND = ('"view"', "lane", "status", "team", "graph", "currency", "risk")
_COLUMNS = ", ".join(_KIND)
_ADD = f"""INSERT INTO desk_counts (kind, {_COLUMNS}, pauses, amount) {{rows}}
    ON CONFLICT (kind) DO UPDATE
    SET pauses = desk_counts.pauses + excluded.pauses, amount = desk_counts.amount + excluded.amount;"""


def upgrade() -> None:
    op.create_table(
        "desk_counts",
        sa.Column("kind", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("view", "risk", "pauses")),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("lane", "status")),
        *(sa.Column(name, sa.Text()) for name in ("team", "graph", "currency")),
        sa.Column("amount", sa.Numeric().with_variant(sa.BigInteger(), "sqlite"), nullable=False),
        sqlite_with_rowid=False,
    )
    for name in ("count", "search", "since"):
        op.drop_index(f"desk_pauses_{name}", "desk_pauses")
    listed = ["status", "team", "owner", "currency", "risk", "amount", "search"]
    op.create_index("desk_pauses_since", "desk_pauses", ["view", "lane", "since", "id", *listed])
    in_a_team = sa.text("team IS NOT NULL")
    op.create_index(
        "desk_pauses_owner", "desk_pauses", ["view", "owner"], sqlite_where=in_a_team, postgresql_where=in_a_team
    )
    if op.get_bind().dialect.name == "postgresql":
        _on_postgres()
    else:
        _on_sqlite()


def _on_postgres() -> None:
    def add(table: str, sign: str) -> str:
        kind = f"md5(json_build_array({_COLUMNS})::text)"
        rows = f"SELECT {kind}, {_COLUMNS}, {sign}count(*), {sign}sum(amount) FROM {table} GROUP BY {_COLUMNS}"
        return _ADD.format(rows=rows)

    op.execute(add("desk_pauses", "+"))
    # Once for each statement, because changing one row many times in a transaction gets ever slower.
    op.execute(f"""CREATE FUNCTION desk_count() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF TG_OP != 'INSERT' THEN {add("old_rows", "-")} END IF;
        IF TG_OP != 'DELETE' THEN {add("new_rows", "+")} END IF;
        RETURN NULL; END $$""")
    old, new = "OLD TABLE AS old_rows", "NEW TABLE AS new_rows"
    for change, tables in (("insert", new), ("update", f"{old} {new}"), ("delete", old)):
        op.execute(
            f"CREATE TRIGGER desk_count_{change} AFTER {change} ON desk_pauses REFERENCING {tables} "
            "EXECUTE FUNCTION desk_count()"
        )


def _on_sqlite() -> None:
    def add(row: str, sign: str, source: str = "") -> str:
        kind = ", ".join(f"{row}.{name}" for name in _KIND)
        return _ADD.format(rows=f"SELECT json_array({kind}), {kind}, {sign}1, {sign}{row}.amount {source} WHERE true")

    op.execute(add("desk_pauses", "+", "FROM desk_pauses"))
    old, new = add("old", "-"), add("new", "+")
    for change, body in (("insert", new), ("update", old + new), ("delete", old)):
        op.execute(f"CREATE TRIGGER desk_count_{change} AFTER {change} ON desk_pauses BEGIN {body} END")
