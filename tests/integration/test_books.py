"""Previews, corrections, finding refunds and counting decisions."""

import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pausedesk.dashboard.render import duration
from pausedesk.errors import NotAllowed, Refused
from pausedesk.graphs.refund.worker import MAX_TRIES
from pausedesk.history.audit import Filter
from pausedesk.history.export import lines
from pausedesk.models.decisions import Reply
from pausedesk.refunds.files.cells import ReadOptions
from pausedesk.store.desk.insights import Period
from pausedesk.store.desk.thread_list import ThreadQuery
from pausedesk.store.refunds.refund_list import RefundQuery
from tests.support.acting import (
    ADMIN,
    CONTINUE,
    DEVELOPER,
    REJECT,
    REVIEWER_1,
    REVIEWER_2,
    add_payment,
    decide,
    payouts,
    request_refund,
)
from tests.support.desks import open_desk
from tests.support.places import Place
from tests.support.reading import read_payments, read_requests
from tests.support.records import records

PAYMENTS = "id,amount,currency,amount_refunded,type,reference txn id\n"
REQUESTS = "request_id,payment_id,amount,currency\n"
ids, amounts, currencies = (
    st.sampled_from("abc"),
    st.sampled_from(["10.00", "60.00", "100.00"]),
    st.sampled_from(["GBP"] * 3 + ["EUR"]),
)
payment_rows = st.tuples(
    ids, amounts, currencies, st.sampled_from(["", "10.00"]), st.just("payment"), st.just("")
) | st.tuples(st.sampled_from("xy"), amounts, currencies, st.just(""), st.just("refund"), ids)
request_rows = st.tuples(st.sampled_from("1234"), ids, amounts, currencies)
files = st.tuples(st.just(PAYMENTS), st.lists(payment_rows, min_size=1, max_size=4)) | st.tuples(
    st.just(REQUESTS), st.lists(request_rows, min_size=1, max_size=5)
)


def load(desk, text, **options):
    if text.startswith(REQUESTS):
        return desk.refunds.imports.requests(
            DEVELOPER, read_requests(text.encode(), "in.csv", ReadOptions()), **options
        )
    return desk.refunds.imports.payments(
        DEVELOPER, "in.csv", read_payments(text.encode(), "in.csv", ReadOptions(earlier=tuple("abc"))), **options
    )


@pytest.mark.slow
@settings(max_examples=25)
@given(st.lists(st.tuples(files, st.booleans()), min_size=2, max_size=6))
def test_a_preview_is_what_the_import_then_does_and_changes_nothing(migrated_sqlite, days):
    with tempfile.TemporaryDirectory() as folder:
        (home := Path(folder, "home")).mkdir()
        shutil.copy(migrated_sqlite, home)
        with open_desk(Place(Path(folder)).settings()) as desk:
            for (header, rows), then_run in days:
                text, head = header + "\n".join(map(",".join, rows)), desk.audit.verify(ADMIN).head
                preview = load(desk, text, dry_run=True)
                assert desk.audit.verify(ADMIN).head == head
                assert load(desk, text) == preview
                if then_run:
                    desk.applier.apply_all()


def test_the_dry_run_of_the_command_names_each_refusal_and_the_total(desk, place):
    add_payment(desk)
    Path("in.csv").write_text(REQUESTS + "1,P1,100.00,GBP\n2,P1,30.00,GBP\n3,P9,1.00,GBP\n1,P1,100.00,GBP\n")
    said = place.run("import", "refunds", "in.csv", "--dry-run").stderr
    for part in (
        "Line 3: More than is left: £20.00",
        "Line 4: Unknown payment P9",
        "3 added, 1 already there",
        "reserve £100.00",
    ):
        assert part in said
    assert list(desk.refunds.book.all(ADMIN)) == []


@pytest.mark.both_databases
def test_a_refused_request_is_corrected_or_sent_again_under_its_id_and_the_refusal_stays(desk):
    add_payment(desk)
    text = REQUESTS + "late,P2,10.00,GBP\nlarge,P1,500.00,GBP\n"
    load(desk, text)
    desk.applier.apply_all()
    assert load(desk, text).unchanged == 2
    add_payment(desk, "P2")
    assert [line for line, _ in load(desk, text).first] == [2]
    desk.applier.apply_all()
    pause_id = request_refund(desk, "large", "50.00", who=REVIEWER_1, user_id="someone-else")
    with pytest.raises(NotAllowed, match="made this request"):
        decide(desk, pause_id)
    decide(desk, pause_id, who=REVIEWER_2)
    assert payouts(desk) == [("late", 10_00), ("large", 50_00)]
    steps = [entry.action for entry in desk.refunds.receipts.receipt(ADMIN, "late").entries if entry.actor == "ledger"]
    assert steps == ["refund refused", "refund reserved", "refund approved", "refund sent", "refund succeeded"]
    assert "never overwritten" in load(desk, text).errors[0].cause


def test_an_admin_voids_a_payment_that_has_no_refund(desk, place):
    add_payment(desk), add_payment(desk, "P2", "4071.00")
    request_refund(desk)
    with pytest.raises(Refused, match="has a refund"):
        desk.refunds.remedies.void(ADMIN, "P1", "generated")
    assert "£4,071.00, is voided" in place.run("void", "P2", "--reason", "It was in pence").stderr
    add_payment(desk, "P2", "40.71")
    assert desk.audit.page(ADMIN, Filter(), limit=1).items[0].summary == "Payment P2, of £4,071.00: It was in pence"


def test_the_commands_list_troubles_and_remedy_them(desk, place):
    add_payment(desk, customer="customer-1")
    records(desk).provider.fail("R1", "timeout", MAX_TRIES)
    request_refund(desk, amount="10")
    [row] = place.json("refunds", "--trouble", "--customer", "customer-1")
    assert (row["trouble"], row["problem"], row["next_try"] > row["sent_at"]) == (
        "no_answer",
        "The sandbox timed out",
        True,
    )
    assert "remedies are: retry, release" in place.run("remedy", "again", "R1", "--as", "reviewer-1", status=3).stderr
    assert "Refunded £10.00" in place.run("remedy", "retry", "R1", "--as", "reviewer-1").stderr
    assert place.json("refunds", "--trouble") == []


@pytest.mark.both_databases
def test_refunds_are_found_by_customer_and_an_empty_export_has_its_header(desk):
    for name in ("customer-1", "customer-12"):
        add_payment(desk, f"P-{len(name)}", customer=name)
        request_refund(desk, f"R-{len(name)}", "10", f"P-{len(name)}")
    queries = (RefundQuery(search="CUSTOMER-1"), RefundQuery(customer="customer-1"))
    assert [desk.refunds.book.page(ADMIN, query, limit=9).total for query in queries] == [2, 1]
    desk.indexer.catch_up()
    exports = {
        desk.refunds.book.export: (RefundQuery(), RefundQuery(search="nothing")),
        desk.threads.export: (ThreadQuery(), ThreadQuery(search="nothing")),
        desk.audit.export: (Filter(), Filter(person="nobody")),
    }
    for export, (everything, nothing) in exports.items():
        assert list(lines(export(ADMIN, nothing), "csv")) == [next(lines(export(ADMIN, everything), "csv"))]


@pytest.mark.both_databases
def test_insights_credit_each_reviewer_with_their_own_votes_and_count_no_retry(desk):
    add_payment(desk, amount="9000.00")
    turned_down, half_way = request_refund(desk, "R1", "2000"), request_refund(desk, "R2", "2500")
    decide(desk, turned_down), decide(desk, turned_down, REJECT, REVIEWER_2), decide(desk, half_way)
    for name, reply in (("F1", CONTINUE), ("F2", REJECT)):
        add_payment(desk, name)
        records(desk).provider.fail(name, "timeout", MAX_TRIES)
        decide(desk, request_refund(desk, name, "10", name), reply)
    report = desk.insights.report(ADMIN, Period())
    assert report.overall["decisions"] == 1
    assert [(row["reviewer"], row["decisions"], row["approval_rate"]) for row in report.by_reviewer] == [
        ("reviewer-1", 2, 1),
        ("reviewer-2", 1, 0),
    ]


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0, "0 s"), (90, "1 min 30 s"), (6000, "1 h 40 min"), (7200, "2 h"), (50 * 3600 + 60, "2 days 2 h")],
)
def test_a_duration_has_its_two_largest_units(seconds, words):
    assert duration(timedelta(seconds=seconds)) == words


def test_a_receipt_marks_voided_votes_and_escalations(make_desk):
    desk = make_desk(policy={"tiers": {"GBP": [{"approvers": 2, "deadline": timedelta(microseconds=1)}]}})
    add_payment(desk)
    pause_id, less = request_refund(desk), Reply(action="approve", amount="20", reason="generated")
    desk.chores["deadlines"].run()
    decide(desk, pause_id), decide(desk, pause_id, less, REVIEWER_2), decide(desk, pause_id, less)
    receipt = desk.refunds.receipts.receipt(ADMIN, "R1")
    assert [receipt.voided.get(vote.seq) for vote in receipt.votes] == ["reviewer-2 then voted otherwise", None, None]
    assert [entry.summary for entry in receipt.escalations] == ["Nobody decided in time, so it was marked as overdue"]
