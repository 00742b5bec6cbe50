"""Keep the refunds' totals, and add the indexes that keep pages as quick after years as on the first day."""

import sqlalchemy as sa
from alembic import op

revision = "0024"
down_revision = "0023"

_STATUS = """CASE WHEN coalesce({row}.payment_status, {row}.decision) = 'rejected' AND {row}.trouble IS NOT NULL
    THEN 'held' ELSE coalesce({row}.payment_status, {row}.decision) END"""
_ADD = f"""INSERT INTO ledger_totals (currency, status, refunds, amount)
    SELECT {{row}}.currency, {_STATUS}, {{figures}} {{rest}} ON CONFLICT (currency, status) DO UPDATE
    SET refunds = ledger_totals.refunds + excluded.refunds, amount = ledger_totals.amount + excluded.amount;"""
_COLUMNS = "currency, amount, decision, payment_status, trouble"


def upgrade() -> None:
    in_a_team = sa.text("team IS NOT NULL")
    op.create_index("desk_launches_team", "desk_launches", ["team"], sqlite_where=in_a_team, postgresql_where=in_a_team)
    op.create_index("desk_threads_graph", "desk_threads", ["view", "graph", "updated_at"])
    op.create_index("desk_votes_at", "desk_votes", ["at"])
    op.create_index("desk_decisions_at", "desk_decisions", ["decided_at"])
    op.create_index("ledger_refunds_sent", "ledger_refunds", ["sent_at"])
    op.create_table(
        "ledger_totals",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("currency", "status")),
        sa.Column("refunds", sa.Integer, nullable=False),
        sa.Column("amount", sa.Numeric().with_variant(sa.BigInteger, "sqlite"), nullable=False),
    )
    op.execute(_ADD.format(row="r", figures="count(*), sum(amount)", rest="FROM ledger_refunds r GROUP BY 1, 2"))
    old, new = (
        _ADD.format(row=row, figures=f"{sign}1, {sign}{row}.amount", rest="WHERE true")
        for row, sign in (("old", "-"), ("new", "+"))
    )
    if op.get_bind().dialect.name == "postgresql":
        op.execute(f"""CREATE FUNCTION ledger_total() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF TG_OP != 'INSERT' THEN {old} END IF; IF TG_OP != 'DELETE' THEN {new} END IF; RETURN NULL; END $$""")
        op.execute(f"""CREATE TRIGGER ledger_total AFTER INSERT OR DELETE OR UPDATE OF {_COLUMNS} ON ledger_refunds
            FOR EACH ROW EXECUTE FUNCTION ledger_total()""")
        return
    for change, body in (("insert", new), (f"update OF {_COLUMNS}", old + new), ("delete", old)):
        name = f"ledger_total_{change.split()[0]}"
        op.execute(f"CREATE TRIGGER {name} AFTER {change} ON ledger_refunds BEGIN {body} END")
