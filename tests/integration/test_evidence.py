"""The audit chain, its export, and receipts."""

import csv
import io
import json
from datetime import date, timedelta

import pytest
import sqlalchemy as sa

from pausedesk.dashboard.refunds.receipt import document
from pausedesk.errors import BadInput, NotAllowed, NotFound, Unreadable
from pausedesk.history.audit import Filter
from pausedesk.models.data import MASK, now
from pausedesk.models.days import Days
from pausedesk.models.decisions import Reply
from pausedesk.models.people import Person
from pausedesk.store.desk.chain import GENESIS, chain_hash
from pausedesk.store.desk.columns import EPOCH, MICROSECOND
from pausedesk.store.desk.tables import audit, contents
from pausedesk.store.refunds.refund_list import RefundQuery
from tests.support.acting import ADMIN, ANALYST, REVIEWER_1, REVIEWER_2, add_payment, decide, person, request_refund
from tests.support.records import records

on_sqlite = pytest.mark.parametrize("place", ["sqlite"], indirect=True)


def fill(desk, count=5):
    with records(desk).database.write():
        for number in range(count):
            records(desk).audit.append("reviewer-1", "comment", {"text": f"note {number}"})


def tamper(desk, *statements):
    """As the database's owner can, by dropping the guard first."""
    guards = ["desk_audit_no_update", "desk_audit_no_delete"]
    with records(desk).database.write() as connection:
        for guard in ["desk_audit_append_only ON desk_audit"] if records(desk).database.is_postgres else guards:
            connection.exec_driver_sql(f"DROP TRIGGER IF EXISTS {guard}")
        for statement in statements:
            connection.execute(sa.text(statement) if isinstance(statement, str) else statement)


def exported(desk, who=ADMIN, **wanted):
    return list(desk.audit.export(who, Filter(**wanted)))


@pytest.mark.journey
@pytest.mark.both_databases
@pytest.mark.parametrize(
    ("statements", "problem"),
    [
        (["UPDATE desk_audit SET actor = 'reviewer-2' WHERE seq = 3"], "entry 3 was edited or moved"),
        (["UPDATE desk_audit_contents SET detail = 'x' WHERE seq = 5"], "entry 5 was edited or moved"),
        (["UPDATE desk_audit SET at = at + 1 WHERE seq = 1"], "entry 1 was edited or moved"),
        (["UPDATE desk_audit SET at = 9000000000000000000 WHERE seq = 2"], "entry 2 was edited or moved"),
        (["DELETE FROM desk_audit WHERE seq = 1"], "entry 1 was removed"),
        (
            ["DELETE FROM desk_audit WHERE seq = 4", "UPDATE desk_audit SET seq = 4 WHERE seq = 5"],
            "entry 4 was edited or moved",
        ),
        (
            [f"UPDATE desk_audit SET seq = {new} WHERE seq = {old}" for old, new in ((2, 9), (3, 2), (9, 3))],
            "entry 2 was edited or moved",
        ),
    ],
)
def test_an_edited_removed_or_reordered_entry_is_found(desk, statements, problem):
    fill(desk)
    assert desk.audit.verify(ANALYST).problem is None
    tamper(desk, *statements)
    assert desk.audit.verify(ANALYST).problem == problem


@pytest.mark.both_databases
@on_sqlite
def test_the_hash_covers_every_column_and_the_chain_is_followed_past_a_batch(desk):
    fill(desk, 1005)
    for number, column in enumerate(column for column in (*audit.c, *contents.c) if column.name != "seq"):
        tamper(desk, f"UPDATE {column.table.name} SET {column.name} = 'x' WHERE seq = {1005 - number}")
        assert desk.audit.verify(ADMIN).problem == f"entry {1005 - number} was edited or moved"


@pytest.mark.both_databases
def test_the_database_itself_refuses_a_change(desk):
    fill(desk)
    for statement in (audit.delete(), audit.update().values(actor="x")):
        with pytest.raises(sa.exc.DBAPIError, match="append-only"), records(desk).database.write() as connection:
            connection.execute(statement)


@pytest.mark.both_databases
@on_sqlite
def test_only_a_kept_head_shows_a_chain_that_was_rewritten(desk):
    fill(desk)
    kept, previous = desk.audit.verify(ADMIN).head, GENESIS
    with records(desk).database.read() as connection:
        rows = connection.execute(audit.select().order_by(audit.c.seq)).all()
    for row in rows:
        previous = chain_hash(previous, {**row._mapping, "actor": "x", "at": (row.at - EPOCH) // MICROSECOND})
        tamper(desk, audit.update().where(audit.c.seq == row.seq).values(actor="x", hash=previous))
    assert desk.audit.verify(ADMIN).problem is None
    assert "not in the chain" in desk.audit.verify(ADMIN, kept).problem


@on_sqlite
def test_verify_prints_a_head_that_later_shows_a_cut_off_end(desk, place):
    fill(desk)
    kept = place.run("audit", "verify").stdout.strip()
    fill(desk)
    assert place.run("audit", "verify", "--head", kept.upper()).stderr == "The audit trail is intact. Entries: 10.\n"
    tamper(desk, "DELETE FROM desk_audit WHERE seq > 4")
    result = place.run("audit", "verify", "--head", kept, status=1)
    assert (result.stdout, "cut off" in result.stderr) == ("", True)
    with pytest.raises(BadInput, match="64 hexadecimal"):
        desk.audit.verify(ADMIN, "")


@pytest.mark.both_databases
@on_sqlite
def test_a_damaged_entry_stops_an_export_by_name(desk):
    fill(desk)
    tamper(desk, "UPDATE desk_audit_contents SET detail = '{' WHERE seq = 2")
    with pytest.raises(Unreadable, match="entry 2 is damaged"):
        exported(desk)


@pytest.mark.both_databases
def test_filters_take_whole_days_a_person_and_a_thread(desk):
    add_payment(desk)
    decide(desk, request_refund(desk))
    request_refund(desk, "R2")
    everything = exported(desk)
    first, last, day = everything[0]["at"].date(), everything[-1]["at"].date(), timedelta(days=1)
    assert exported(desk, days=Days(first, last)) == exported(desk, days=Days(date.min, date.max)) == everything
    assert exported(desk, days=Days(last=first - day)) == exported(desk, days=Days(last + day)) == []
    assert [row["summary"] for row in exported(desk, person=" Reviewer-1")] == [
        "Voted to approve £45.00",
        "Approved by reviewer-1, under “GBP up to 1,000”",
    ]
    assert [row["action"] for row in exported(desk, thread_id="refund-R2")] == ["launch", "refund reserved"]
    assert exported(desk, thread_id="\0") == []
    with pytest.raises(BadInput, match="is after the last"):
        exported(desk, days=Days(last + day, last))


@pytest.mark.both_databases
def test_another_teams_entries_refunds_and_receipts_are_out_of_sight(desk):
    add_payment(desk)
    north = person("north-1", teams=["north"])
    decide(desk, request_refund(desk, who=ADMIN, team="north"), who=north)
    assert exported(desk, north) == exported(desk)
    assert (exported(desk, ANALYST), desk.audit.page(ANALYST, Filter(), limit=5).total) == ([], 0)
    assert (desk.refunds.book.totals(ANALYST), list(desk.refunds.book.export(ANALYST))) == ([], [])
    assert [(total.status, total.amount) for total in desk.refunds.book.totals(north)] == [("succeeded", 45_00)]
    with pytest.raises(NotFound):
        desk.refunds.receipts.receipt(ANALYST, "R1")
    with pytest.raises(NotAllowed):
        exported(desk, Person(name="stranger", roles=frozenset()))


@on_sqlite
def test_a_key_that_is_masked_later_is_hidden_in_old_entries_lists_and_receipts(desk, make_desk):
    add_payment(desk, "pay-secret", customer="someone")
    decide(desk, request_refund(desk, payment_id="pay-secret"))
    desk = make_desk(mask=["payment_id"])
    shown = str(
        [exported(desk), list(desk.refunds.book.export(ADMIN)), document(desk.refunds.receipts.receipt(ADMIN, "R1"))]
    )
    assert ("pay-secret" in shown, MASK in shown) == (False, True)
    assert desk.refunds.book.page(ADMIN, RefundQuery(search="pay-secret"), limit=5).total == 0


@on_sqlite
def test_a_receipt_can_be_drawn_whichever_key_is_masked(desk, make_desk):
    add_payment(desk)
    decide(desk, request_refund(desk))
    keys = "amount currency shown value details refund history request_id policy sources answer flags decided_by"
    for key in keys.split():
        assert "Vote of reviewer-1" in document(make_desk(mask=[key]).refunds.receipts.receipt(ADMIN, "R1")), key


@on_sqlite
def test_the_exported_csv_holds_no_formula_and_json_lines_keeps_the_text(desk, place):
    add_payment(desk)
    text = '=SUM(1;2),"é"\nmore'
    desk.queue.comment(person("@reviewer"), request_refund(desk), text)
    [row] = csv.DictReader(io.StringIO(place.run("audit", "export", "--person", "@reviewer").stdout))
    assert (row["actor"], row["summary"], json.loads(row["detail"])) == ("'@reviewer", f"'{text}", {"text": text})
    options = ("--format", "jsonl", "--thread", "refund-R1", "--until", now().date())
    rows = [json.loads(line) for line in place.run("audit", "export", *options).stdout.splitlines()]
    assert [(row["seq"], row["action"]) for row in rows] == [(1, "launch"), (2, "refund reserved"), (3, "comment")]
    assert (rows[-1]["summary"], rows[-1]["hash"]) == (text, desk.audit.verify(ADMIN).head)


@pytest.mark.journey
@pytest.mark.both_databases
def test_a_receipt_says_what_was_shown_who_voted_the_policy_and_the_providers_id(desk):
    add_payment(desk, amount="2000")
    pause_id = request_refund(desk, amount="1500", reason="<img src=x>")
    less = Reply(action="approve", amount="1200", reason="part was delivered")
    decide(desk, pause_id)
    decide(desk, pause_id, less, REVIEWER_2)
    decide(desk, pause_id, less, REVIEWER_1)
    receipt = desk.refunds.receipts.receipt(ANALYST, "R1")
    assert [vote.actor for vote in receipt.votes] == ["reviewer-1", "reviewer-2", "reviewer-1"]
    text = document(receipt)
    for words in (
        "Refund £1,200.00 of £2,000.00; £0.00 already refunded; £800.00 left after this.",
        "This voids the vote of reviewer-1",
        "Approved by reviewer-2 and reviewer-1",
        "GBP above 1,000",
        desk.settings.policy.digest,
        "sbx_00000001",
        "&lt;img src=x&gt;",
        desk.audit.verify(ADMIN).head,
    ):
        assert words in text
    assert "<img" not in text
