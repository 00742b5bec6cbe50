"""What later files and the provider say of a payment that the ledger already has."""

from itertools import permutations

import pytest

from pausedesk.errors import Refused
from pausedesk.refunds.files.cells import ReadOptions
from tests.support.acting import ADMIN, add_payment, decide, payouts, request_refund
from tests.support.reading import read_payments
from tests.support.records import records
from tests.support.stripes import FaultyStripe, paying_through
from tests.support.wechat import bill

HEADER = "id,amount,amount_refunded,status,type,reference txn id,date\n"


def load(desk, *rows, header=HEADER):
    data = rows[0] if isinstance(rows[0], bytes) else (header + "\n".join(rows)).encode()
    sheet = read_payments(data, "in.csv", ReadOptions(currency="GBP"))
    preview = desk.refunds.imports.payments(ADMIN, "in.csv", sheet, dry_run=True)
    assert desk.refunds.imports.payments(ADMIN, "in.csv", sheet) == preview
    return preview


def left(desk, payment_id="P1"):
    return records(desk).ledger.balance_of(payment_id, "").left


@pytest.mark.both_databases
@pytest.mark.parametrize("status", ["disputed", "voided", "refunded", "partially refunded"])
def test_a_later_export_holds_the_payment_and_an_older_one_does_not_free_it(desk, place, status):
    load(desk, paid := "P1,120.00,,paid")
    pause_id = request_refund(desk)
    assert "is held" in load(desk, f"P1,120.00,,{status}").warnings[0].cause
    load(desk, paid)
    assert "Approving pays nothing" in desk.reviews.review(ADMIN, pause_id).facts.sentence(45_00)
    decide(desk, pause_id)
    assert (left(desk), payouts(desk)) == (0, [])
    with pytest.raises(Refused, match="must stay"):
        desk.refunds.remedies.void(ADMIN, "P1", "generated")
    assert "no longer held" in place.run("lift", "P1", "--reason", "generated").stderr
    assert left(desk) == 120_00


SHOPIFY = "Id,Financial Status,Total,Refunded Amount,Outstanding Balance\n"


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (SHOPIFY, "P1,refunded,120.00,120.00,120.00"),
        (SHOPIFY, "P1,partially_refunded,120.00,,15.00"),
        (HEADER, "P1,120.00,20.00,pending"),
        (HEADER, "P1,120.00 DR"),
        (HEADER, "P1,"),
    ],
)
def test_a_row_that_is_left_out_and_may_say_that_money_went_back_holds_the_payment(desk, header, row):
    load(desk, "P1,120.00")
    assert "pausedesk lift" in load(desk, row, header=header).warnings[0].cause
    assert left(desk) == 0


def test_a_refund_with_no_id_and_no_date_is_said_to_be_taken_for_one_that_is_counted(desk):
    assert load(desk, "P1,120.00", "P1,10.00,,,refund").warnings == []
    [warning] = load(desk, "P1,10.00,,,refund,P1").warnings
    assert (warning.line, "counted already" in warning.cause, left(desk)) == (2, True, 110_00)


def test_a_dispute_that_is_won_ends_the_hold(desk):
    for status, expected in (("", 120_00), ("needs_response", 0), ("won", 120_00)):
        load(desk, f"P1,120.00,gbp,Paid,,{status}", header="id,Amount,Currency,Status,Created (UTC),Dispute Status\n")
        assert left(desk) == expected


def test_a_failed_try_beside_a_paid_one_holds_nothing(desk):
    for _ in range(2):
        load(desk, "P1,120.00,,failed", "P1,120.00,,paid")
    assert left(desk) == 120_00


def test_files_leave_the_same_amount_in_any_order_and_however_often(desk):
    files = ["{0},120.00,10.00,paid", "{0}a,30.00,,,refund,{0}", "{0}b,50.00,,,chargeback,{0}"]
    for number, order in enumerate(permutations(files)):
        for row in order * 2:
            load(desk, row.format(f"P{number}"))
        assert left(desk, f"P{number}") == 30_00


@pytest.mark.parametrize("row", ["sbx_00000001,10.00,,,refund,P1", "P1,10.00,,,refund,P1"])
def test_the_desks_own_refund_in_an_export_counts_once(desk, row):
    load(desk, "P1,120.00")
    request_refund(desk, amount="10")
    load(desk, row)
    assert (payouts(desk), left(desk)) == ([("R1", 10_00)], 110_00)


def test_a_payment_cannot_be_voided_to_forget_its_refund(desk):
    load(desk, "P1,120.00", "X,30.00,,,refund,P1")
    with pytest.raises(Refused, match="must stay"):
        desk.refunds.remedies.void(ADMIN, "P1", "generated")


@pytest.mark.both_databases
def test_one_order_is_one_payment_under_either_of_its_ids(desk):
    transaction = "4200000000202603040000000001"
    add_payment(desk, "order-1", "100.00", "CNY")
    refund = {"交易状态": "REFUND", "微信退款单号": "1", "申请退款金额": "10.00"}
    ids = {"微信订单号": transaction, "商户订单号": "order-1"}
    load(desk, bill(ids | refund, ids | refund | {"微信退款单号": "2", "退款状态": "CLOSED"}))
    assert left(desk, "order-1") == 90_00
    assert load(desk, bill(ids | {"订单金额": "100.00"})).unchanged == 1
    request_refund(desk, "R1", "90", transaction, currency="CNY")
    assert (left(desk, "order-1"), left(desk, transaction)) == (0, 0)


def test_settling_never_frees_what_was_charged_back(make_desk):
    with FaultyStripe() as server:
        server.currencies["P1"] = "gbp"
        load(desk := make_desk(**paying_through(server.url)), "P1,120.00", "X,100.00,,,chargeback,P1")
        server.refund("P1", 5_00)
        assert (desk.refunds.book.reconcile(ADMIN, settle=True).differences, left(desk)) == ([], 15_00)
