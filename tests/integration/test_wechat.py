"""What is particular to WeChat Pay, against a stand-in on loopback. `tests/contract/test_provider.py` has the rest."""

import gzip
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from pausedesk.errors import BadInput, DeskError
from pausedesk.history.export import lines
from pausedesk.models.data import now
from pausedesk.models.days import Days
from pausedesk.refunds.files.cells import ReadOptions
from pausedesk.store.refunds.refund_list import RefundQuery
from tests.support.acting import ADMIN, add_payment, listed, request_refund
from tests.support.reading import read_payments
from tests.support.records import records
from tests.support.stripes import catch_up, poll
from tests.support.wechat import FaultyWeChat, bill


@pytest.fixture
def server(request):
    with FaultyWeChat(certificates=getattr(request, "param", False)) as server:
        server.order("P1", 120_00)
        yield server


@pytest.fixture
def desk(make_desk, server, tmp_path):
    add_payment(desk := make_desk(**server.settings(tmp_path)), currency="CNY", customer="生成的客户")
    return desk


def ask(desk, request_id="R1", payment_id="P1", **more):
    request_refund(desk, request_id, "30", payment_id, currency="CNY", **more)
    refund = records(desk).ledger.refund(request_id)
    return refund.status, refund.trouble


@pytest.mark.parametrize("server", [False, True], indirect=True)
def test_it_pays_in_both_key_modes_and_calls_nothing_until_it_has_to(desk, server):
    assert server.paths == []
    add_payment(desk, transaction := server.order("order-2", 120_00)["transaction_id"], currency="CNY")
    assert (ask(desk), ask(desk, "R2", transaction)) == (("succeeded", None),) * 2
    assert server.posts[0] == {
        "transaction_id": server.orders["P1"]["transaction_id"],
        "out_refund_no": "pausedesk-88aa74a998415b1c4f0a3b95",
        "amount": {"refund": 30_00, "total": 120_00, "currency": "CNY"},
    }
    assert server.paths.count("/v3/certificates") == server.certificates


@pytest.mark.parametrize("server", [True], indirect=True)
def test_a_new_platform_certificate_is_fetched(desk, server, monkeypatch):
    monkeypatch.setattr("pausedesk.refunds.wechat_gateway.CERTIFICATES_KEPT_SECONDS", 0)
    ask(desk)
    server.signer = "successor"
    assert records(desk).provider.look_up(records(desk).ledger.refund("R1")).status == "succeeded"
    assert desk.refunds.book.reconcile(ADMIN, days=Days(now().date() - timedelta(days=3))).differences == []


def test_a_reply_that_is_forged_or_old_proves_nothing(desk, server):
    server.faults = ["forged"]
    assert ask(desk) == ("unknown", "set_up")
    server.age = 600
    poll(desk)
    assert records(desk).ledger.refund("R1").status == "unknown"
    server.age = 0
    poll(desk)
    assert (records(desk).ledger.refund("R1").status, len(server.posts)) == ("succeeded", 1)


def test_a_short_balance_waits_and_is_repeated_under_the_same_number(desk, server):
    server.faults = ["NOT_ENOUGH"] * 2
    assert ask(desk) == ("unknown", "balance")
    poll(desk)
    poll(desk)
    assert (server.posts, server.paid()) == (server.posts[:1] * 3, [30_00])


@pytest.mark.parametrize("wrong", [{"serial_no": "00"}, {"merchant_id": "1900000002"}])
def test_a_wrong_setting_makes_refunds_wait(desk, make_desk, server, tmp_path, wrong):
    assert ask(make_desk(**server.settings(tmp_path, **wrong))) == ("reserved", "set_up")
    catch_up(desk)
    assert server.paid() == [30_00]


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        ({"private_key": "missing.pem"}, "private_key"),
        ({"public_key_id": None}, "go together"),
        ({"apiv3_key": "short"}, "apiv3_key"),
        ({"api_base": "ftp://127.0.0.1"}, "api_base"),
    ],
)
def test_a_bad_setting_is_named_at_the_start(make_desk, server, tmp_path, wrong, named):
    with pytest.raises(BadInput, match=named):
        make_desk(**server.settings(tmp_path, **wrong))


def test_reconciling_asks_for_the_present_state_of_a_billed_refund_and_checks_each_bills_hash(desk, server):
    server.faults = ["PROCESSING"]
    ask(desk)
    next(iter(server.refunds.values()))["status"] = "CLOSED"
    [difference] = desk.refunds.book.reconcile(ADMIN).differences
    assert (difference.kind, difference.request_id, difference.provider) == ("status", "R1", "CN¥30.00 failed")
    with pytest.raises(BadInput, match="three months"):
        desk.refunds.book.reconcile(ADMIN, days=Days(now().date() - timedelta(days=100)))
    server.bill_hash = "0" * 40
    with pytest.raises(DeskError, match="does not match the hash"):
        desk.refunds.book.reconcile(ADMIN)


def test_yuan_have_tiers_and_chinese_text_stays_whole(desk, server):
    server.order("P2", 20000_00)
    add_payment(desk, "P2", "20000", "CNY", customer="生成的客户")
    for number, amount in enumerate(("201", "8000")):
        request_refund(desk, f"退款{number}", amount, "P2", currency="CNY", reason="商品损坏，申请退款")
    assert [item.votes_needed for item in listed(desk, search="损坏")] == [1, 2]
    export = desk.refunds.book.export
    for kind in ("csv", "jsonl"):
        assert "".join(lines(export(ADMIN, RefundQuery(search="的客户 损坏")), kind)).count("商品损坏，申请退款") == 2


FIRST, SECOND = "4200000000202603040000000001", "4200000000202603040000000002"


def refund_row(transaction, number, amount, status="SUCCESS"):
    row = {"微信订单号": transaction, "交易状态": "REFUND", "微信退款单号": number, "商户退款单号": f"m-{number}"}
    return row | {"申请退款金额": amount, "退款金额": "0.01", "退款状态": status}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_trade_bills_import_as_downloaded_and_each_refund_in_them_counts_once(desk, pack):
    paid = [
        {"微信订单号": name, "用户标识": "o-generated", "订单金额": "100.00", "应结订单金额": "90.00"}
        for name in (FIRST, SECOND)
    ]
    monday = bill(*paid, refund_row(FIRST, "1", "10.00"), refund_row(FIRST, "2", "99.00", "FAIL"))
    tuesday = bill(refund_row(FIRST, "3", "10.00", "PROCESSING"), {"微信订单号": SECOND, "交易状态": "REVOKED"})
    reports = [
        desk.refunds.imports.payments(ADMIN, "bill.csv", read_payments(pack(data), "bill.csv", ReadOptions()))
        for data in (monday, tuesday, monday, tuesday)
    ]
    assert [(r.added, r.unchanged, r.lowered, r.errors) for r in reports] == [
        (2, 0, 0, []),
        (0, 0, 2, []),
        (0, 2, 0, []),
        (0, 0, 0, []),
    ]
    first, second = map(records(desk).ledger.payment, (FIRST, SECOND))
    assert (first.amount, first.refunded_elsewhere, second.refundable) == (100_00, 20_00, 0)
    assert (first.paid_at, first.customer_id) == (datetime(2026, 3, 4, 0, 26, tzinfo=UTC), "o-generated")


def test_reconciling_reads_the_bills_that_the_days_touch_and_stops_if_there_is_none_yet(desk):
    day, one = now().date() - timedelta(days=9), timedelta(days=1)
    for zone, first, last in (("Asia/Shanghai", day, day), ("Asia/Tokyo", day - one, day), ("UTC", day, day + one)):
        found = desk.refunds.book.reconcile(ADMIN, days=Days(day, day, ZoneInfo(zone)))
        assert (found.is_clear, f"from {first} to {last} (Beijing time)" in found.summary) == (False, True)
    with pytest.raises(BadInput, match="no bill for these days yet"):
        desk.refunds.book.reconcile(ADMIN, days=Days(now().date() + 2 * one))


def test_a_refund_is_looked_up_at_most_once_a_minute(desk, server):
    server.faults = ["PROCESSING"]
    ask(desk)
    for _ in range(2):
        assert records(desk).ledger.refund("R1").check_at > now() + timedelta(seconds=45)
        poll(desk)


def test_a_refund_that_no_bill_has_yet_holds_its_payment(desk, server):
    server.refund("P1", 100_00, "outside", days_ago=-1)
    assert (ask(desk), server.posts) == (("refused", None), [])
    assert "does not say how much" in records(desk).ledger.refund("R1").detail


def test_a_refund_that_was_closed_does_not_hold_its_payment(desk, server):
    server.faults = ["CLOSED"]
    assert ask(desk) == ("failed", "failed")
    next(iter(server.refunds.values()))["day"] = "not billed yet"
    request_refund(desk, "R2", "31", currency="CNY")
    assert server.paid() == [31_00]
