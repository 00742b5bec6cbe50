"""Each provider by itself, against stand-ins on loopback: what it says of a payment, and of a reply it cannot trust."""

import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from pausedesk.errors import NotAllowed
from pausedesk.models.data import now
from pausedesk.models.days import Days
from pausedesk.models.refunds import Payment, Refund
from pausedesk.models.refunds.interfaces import PaymentUnknown, ProviderDeclined, ProviderRecord, ProviderUnavailable
from pausedesk.refunds.stripe_provider import Stripe
from pausedesk.refunds.wechat_provider import WeChatPay
from pausedesk.sections import WeChatSettings
from tests.support.stripes import KEY, FaultyStripe, charge, stateful_mock
from tests.support.wechat import FaultyWeChat

ODD_IDS = ["", ".", "..", "a/b", "../refunds", "a?b#c", "%2F", "a b\n", "订单", "x" * 300, "re_1", "cus_1", "9" * 28]


def paid(payment_id="P1", amount=120_00, currency="CNY", **more):
    return Payment(payment_id=payment_id, customer_id=None, amount=amount, currency=currency, **more)


def request(payment_id="P1", currency="CNY", **more):
    fields = {"seq": 1, "request_id": "R1", "thread_id": "t", "reason": "", "requested_by": "app", "detail": ""}
    fields |= dict.fromkeys(("requested", "amount", "cumulative"), 30_00) | {"requested_at": now()}
    fields |= dict.fromkeys(("payment_status", "provider", "provider_id", "sent_at"))
    return Refund(payment_id=payment_id, currency=currency, decision="approved", decided_by=[], **fields | more)


def amounts(record):
    return sorted(payout.amount for payout in record.payouts)


def trouble(call, *arguments):
    with pytest.raises(ProviderUnavailable) as raised:
        call(*arguments)
    return raised.value.trouble


@pytest.fixture
def at_stripe():
    with FaultyStripe() as server:
        server.currencies |= {"P1": "cny", "pi_1": "gbp"}
        yield server, Stripe(KEY, server.url, None)


@pytest.fixture
def at_wechat(tmp_path, request):
    with FaultyWeChat(certificates=getattr(request, "param", False)) as server:
        server.order("P1", 120_00)
        yield server, WeChatPay(WeChatSettings(**server.settings(tmp_path)["wechat"]))


@pytest.mark.parametrize("name", ["pi_1", "ch_of_pi_1"])
def test_stripe_gives_one_record_for_a_charge_and_its_payment_intent(at_stripe, name):
    server, stripe = at_stripe
    server.page_size, server.charges["pi_1"] = 2, {"customer": "cus_1", "created": 1_772_582_400}
    for amount in range(1, 6):
        server.refund("pi_1", amount)
    server.refund("P1", 9)
    record = stripe.record_of(name, None)
    expected = paid("ch_of_pi_1", currency="GBP", other_id="pi_1", paid_at=datetime(2026, 3, 4, tzinfo=UTC))
    assert record.payment == replace(expected, customer_id="cus_1")
    assert (amounts(record), record.is_complete, record.other_amounts) == ([1, 2, 3, 4, 5], True, [])


@pytest.mark.parametrize(
    ("statuses", "is_held"),
    [
        (None, False),
        (["won", "warning_closed", "prevented"], False),
        (["needs_response"], True),
        (["warning_under_review"], True),
        (["won", "lost"], True),
        (["something_new"], True),
        ([], True),
    ],
)
def test_a_dispute_holds_a_charge_until_it_is_won_or_closed(at_stripe, statuses, is_held):
    server, stripe = at_stripe
    server.disputes = {} if statuses is None else {"P1": statuses}
    [hold] = stripe.record_of("P1", None).holds
    assert (hold.id, hold.kind, "disputed" in hold.note, bool(hold.note)) == ("dispute", "hold", is_held, is_held)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"status": "failed"}, "failed"), ({"status": "pending"}, "pending"), ({"captured": False}, "never captured")],
)
def test_a_charge_that_took_no_money_is_declined(at_stripe, fields, cause):
    server, stripe = at_stripe
    server.charges["P1"] = fields
    with pytest.raises(ProviderDeclined, match=cause):
        stripe.record_of("P1", None)
    assert stripe.look_up(request()) is None


def test_a_payment_intent_without_a_charge_is_declined(at_stripe):
    server, stripe = at_stripe
    server.garble = lambda _, status, reply: (status, reply | {"latest_charge": None, "status": "requires_action"})
    with pytest.raises(ProviderDeclined, match="requires action"):
        stripe.record_of("pi_1", None)


def test_the_uncaptured_rest_of_a_charge_counts_once_and_a_refund_of_the_same_amount_counts_too(at_stripe):
    server, stripe = at_stripe
    server.charges["P1"] = {"amount_captured": 80_00}
    for category in ("partial_capture_reversal", "refund"):
        server.refund("P1", 40_00)["balance_transaction"] = {"reporting_category": category}
    record = stripe.record_of("P1", None)
    assert (record.payment.amount, record.other_amounts) == (80_00, [120_00])
    assert [payout.provider_id for payout in (*record.payouts, *stripe.payouts())] == ["re_2"] * 2
    assert amounts(stripe.record_of("P1", paid(amount=120_00))) == [40_00] * 2


@pytest.mark.server
def test_records_at_the_stateful_mock():
    with stateful_mock() as (url, api):
        stripe, new = Stripe(KEY, url, None), {"amount": 120_00, "currency": "gbp", "source": "tok_visa"}
        api.refunds.create({"charge": (name := charge(api, 120_00)), "amount": 5_00})
        assert stripe.look_up(ours := request(name, "GBP")) is None
        assert stripe.send(ours, stripe.record_of(name, None).payment) == stripe.look_up(ours)
        assert amounts(stripe.record_of(name, None)) == sorted(p.amount for p in stripe.payouts()) == [5_00, 30_00]
        with pytest.raises(ProviderDeclined, match="never captured"):
            stripe.record_of(name := api.charges.create(new | {"capture": False}).id, None)
        api.charges.capture(name, {"amount": 80_00})
        assert ((record := stripe.record_of(name, None)).payment.amount, record.payouts) == (80_00, [])
        name = api.charges.create(new | {"source": "tok_createDispute"}).id
        while not api.charges.retrieve(name).disputed:
            time.sleep(0.01)
        assert "disputed" in stripe.record_of(name, None).holds[0].note
        for call, arguments in ((stripe.record_of, ("ch_1", None)), (stripe.look_up, (request("ch_1"),))):
            with pytest.raises(PaymentUnknown):
                call(*arguments)


@pytest.mark.parametrize("at", ["at_stripe", "at_wechat"])
def test_an_id_of_anything_else_is_an_unknown_payment(at, request):
    _, provider = request.getfixturevalue(at)
    for name in ODD_IDS:
        with pytest.raises(PaymentUnknown):
            provider.record_of(name, None)


@pytest.mark.parametrize(
    ("status", "reason", "advice"),
    [
        ("pending", "insufficient_funds", "Top up"),
        ("requires_action", None, "Dashboard"),
        ("pending", "processing", ""),
        ("pending", "charge_pending", ""),
        ("succeeded", "insufficient_funds", ""),
    ],
)
def test_a_stripe_refund_that_waits_for_a_person_says_what_to_do(at_stripe, status, reason, advice):
    server, stripe = at_stripe
    server.refund("P1", 30_00, "R1", status)["pending_reason"] = reason
    payout = stripe.look_up(request())
    assert (payout.needs_action, bool(payout.detail), advice in payout.detail) == (bool(advice), bool(advice), True)


def test_a_refund_that_stripe_no_longer_has_is_absent_only_if_its_payment_is_there(at_stripe):
    server, stripe = at_stripe
    gone = request(provider_id="re_9")
    assert stripe.look_up(gone) is None
    server.currencies.clear()
    with pytest.raises(PaymentUnknown):
        stripe.look_up(gone)


def damaged(reply, optional):
    """The reply with each field in turn left out, and of another type."""
    if isinstance(reply, list):
        yield from ([each, *reply[1:]] for each in damaged(reply[0], optional))
    for key, value in reply.items() if isinstance(reply, dict) else ():
        if key not in optional:
            yield {name: kept for name, kept in reply.items() if name != key}
            yield reply | {key: [[]]}
            yield from (reply | {key: each} for each in damaged(value, optional))


def assert_no_bad_reply_is_believed(server, call, optional):
    """Each reply that the call needs is spoiled in turn, in each way."""
    seen = {}
    server.garble = lambda path, *answer: seen.setdefault(path, answer)
    call()
    assert seen
    for spoiled, (status, reply) in seen.items():
        answers = [(s, b) for s in (200, 400, 404, 502) for b in ({}, b"null", [], b"", b"<html>", {"error": {}})]
        answers += [(200, each) for each in damaged(reply, optional)] if status == 200 else []
        for bad in answers:
            server.garble = lambda path, *answer, spoiled=spoiled, bad=bad: bad if path == spoiled else answer
            assert trouble(call) == "error", (spoiled, bad)


@pytest.mark.parametrize("call", ["record_of", "send", "look_up", "look_up by id", "payouts"])
def test_a_malformed_reply_from_stripe_is_an_error(at_stripe, call):
    server, stripe = at_stripe
    server.disputes["pi_1"], ours = ["won"], request("pi_1", "GBP")
    stripe.send(ours, paid())
    calls = {
        "record_of": lambda: stripe.record_of("pi_1", None),
        "send": lambda: stripe.send(ours, paid()),
        "look_up": lambda: stripe.look_up(ours),
        "look_up by id": lambda: stripe.look_up(replace(ours, provider_id="re_1")),
        "payouts": lambda: list(stripe.payouts()),
    }
    optional = ("object", "url", "customer", "payment_intent", "pausedesk_request_id")
    assert_no_bad_reply_is_believed(server, calls[call], optional)


@pytest.mark.parametrize("call", ["record_of", "send", "look_up", "look_up of none", "payouts"])
def test_a_malformed_reply_from_wechat_pay_is_an_error(at_wechat, tmp_path, call):
    server, wechat = at_wechat
    wechat.send(request(), paid())
    settings, day = WeChatSettings(**server.settings(tmp_path)["wechat"]), now().date() - timedelta(days=2)
    calls = {
        "record_of": lambda: WeChatPay(settings).record_of("P1", None),
        "send": lambda: wechat.send(request(), paid()),
        "look_up": lambda: wechat.look_up(request()),
        "look_up of none": lambda: wechat.look_up(request(request_id="R2")),
        "payouts": lambda: list(wechat.payouts(Days(day, day))),
    }
    optional = ("currency", "payer", "payer_refund", "total", "day", "status_that_day")
    assert_no_bad_reply_is_believed(server, calls[call], optional)


@pytest.mark.parametrize(
    "change",
    [{"charge": "P2"}, {"amount": -1}, {"amount": "3000"}, {"amount": 30.5}, {"currency": "zzz"}, {"created": 10**30}],
)
def test_a_stripe_refund_of_another_payment_or_with_an_impossible_value_is_an_error(at_stripe, change):
    server, stripe = at_stripe
    made = server.refund("P1", 30_00, "R1") | change
    listed = {"object": "list", "data": [made], "has_more": False}
    server.garble = lambda path, *real: (200, listed if "limit" in path else made) if "refunds" in path else real
    calls = [(stripe.send, request(), paid()), (stripe.record_of, "P1", None), (stripe.look_up, request())]
    assert [trouble(*call) for call in (*calls, (stripe.look_up, request(provider_id="re_1")))] == ["error"] * 4


@pytest.mark.parametrize("rows", [0, 1])
def test_a_stripe_list_that_never_ends_is_an_error(at_stripe, rows):
    server, stripe = at_stripe
    page = {"object": "list", "data": [server.refund("P1", 1)][:rows], "has_more": True}
    server.garble = lambda *_: (200, page)
    assert trouble(list, stripe.payouts()) == "error"


@pytest.mark.parametrize("change", [{"out_refund_no": "other"}, {"transaction_id": "1", "out_trade_no": "P2"}])
def test_a_wechat_reply_about_something_else_is_an_error(at_wechat, change):
    server, wechat = at_wechat
    server.garble = lambda path, status, reply: (status, reply | change if "refunds" in path else reply)
    assert (trouble(wechat.send, request(), paid()), trouble(wechat.look_up, request())) == ("error", "error")


def test_an_order_without_refunds_takes_one_call_and_an_unpaid_one_is_declined(at_wechat):
    server, wechat = at_wechat
    order = server.orders["P1"]
    expected = replace(paid(order["transaction_id"], other_id="P1", paid_at=order["at"]), customer_id="o-generated")
    assert [wechat.record_of(name, None) for name in expected.ids] == [ProviderRecord(payment=expected)] * 2
    assert len(server.paths) == 2
    for state in ("NOTPAY", "CLOSED", "REVOKED", "USERPAYING", "PAYERROR"):
        server.order(state, 1, state=state)
        with pytest.raises(ProviderDeclined, match=state):
            wechat.record_of(state, None)


def test_an_orders_refunds_come_from_the_bills_since_it_was_paid_and_each_bill_is_fetched_once(at_wechat):
    server, wechat = at_wechat
    server.order("old", 120_00, days_ago=200)
    for amount, order, days_ago in ((1, "P1", 2), (2, "P1", -1), (3, "old", 80), (4, "old", 100), (5, "old", 2)):
        server.refund(order, amount, f"outside-{amount}", days_ago=days_ago)
    record = wechat.record_of("P1", None)
    assert (amounts(record), record.is_complete, record.payouts[0].request_id) == ([1], False, None)
    assert sum("tradebill" in path for path in server.paths) <= 3
    assert [amounts(wechat.record_of("old", None)) for _ in range(2)] == [[3, 5]] * 2
    bills = [path for path in server.paths if "bill" in path]
    assert len(bills) == len(set(bills))


def test_a_bill_that_is_not_ready_is_asked_for_again(at_wechat):
    server, wechat = at_wechat
    server.refund("P1", 1, "outside")
    server.garble = lambda path, *real: (400, {"code": "STATEMENT_CREATING"}) if "tradebill" in path else real
    assert ((record := wechat.record_of("P1", None)).payouts, record.is_complete) == ([], False)
    server.garble = None
    assert amounts(wechat.record_of("P1", None)) == [1]


def test_a_bill_of_over_20_mb_is_listed(at_wechat):
    server, wechat = at_wechat
    server.refund("P1", 1, "outside")
    [row] = server._rows(day := server.refunds["outside"]["day"], "REFUND")
    rows = [row | {"微信退款单号": str(number), "商户数据包": "x" * 2000} for number in range(11_000)]
    server._rows = lambda asked, _: rows if asked == day else []
    assert sum(payout.amount for payout in wechat.payouts(Days(now().date() - timedelta(days=4)))) == 11_000


@pytest.mark.parametrize("account", ["商户基本账户", "商户结算银行账户"])
def test_a_refund_that_went_to_the_merchant_is_never_paid_even_if_the_bill_says_so(at_wechat, account):
    server, wechat = at_wechat
    assert wechat.send(request(), paid()).status == "succeeded"
    server.refunds[request().number]["user_received_account"] = account
    found = [wechat.look_up(request()), wechat.send(request(), paid())]
    found += [*wechat.payouts(), *wechat.record_of("P1", None).payouts]
    assert [(p.status, p.needs_action, "customer has nothing" in p.detail) for p in found] == [
        ("pending", True, True)
    ] * 4


@pytest.mark.parametrize("days_ago", [3, 200])
def test_a_known_sub_order_of_a_combined_payment_is_refunded_even_after_a_lost_try(at_wechat, days_ago):
    server, wechat = at_wechat
    name = server.order("sub", 50_00, days_ago, combined=True)["transaction_id"]
    known, ours = paid(name, 50_00, other_id="sub", paid_at=server.orders["sub"]["at"]), request(name)
    assert (wechat.record_of(name, known), wechat.look_up(ours)) == (
        ProviderRecord(payouts=[], is_complete=False),
        None,
    )
    server.faults = ["drop"]
    assert trouble(wechat.send, ours, known) == "no_answer"
    assert wechat.look_up(ours := replace(ours, sent_at=now())) is None
    assert (wechat.send(ours, known), server.paid()) == (wechat.look_up(ours), [30_00])


def test_an_unknown_sub_order_is_found_in_the_bill_of_its_day_once_there_is_one(at_wechat):
    server, wechat = at_wechat
    order = server.order("sub", 50_00, combined=True)
    server.refund("sub", 5_00, "outside")
    record = wechat.record_of(order["transaction_id"], None)
    assert (record.payment.amount, record.payment.other_id, record.payment.paid_at) == (50_00, "sub", order["at"])
    assert amounts(record) == [5_00]
    with pytest.raises(PaymentUnknown, match="import its bill"):
        wechat.record_of("sub", None)
    assert trouble(wechat.record_of, server.order("new", 1, 0, combined=True)["transaction_id"], None) == "no_answer"


def test_an_order_that_wechat_pay_lacks_ends_and_its_absence_frees_nothing_that_was_sent(at_wechat):
    server, wechat = at_wechat
    name = server.orders.pop("P1")["transaction_id"]
    with pytest.raises(ProviderDeclined, match="no such order"):
        wechat.send(request(name), paid(name))
    for call, *arguments in ((wechat.record_of, name, None), (wechat.look_up, request(name, sent_at=now()))):
        with pytest.raises(PaymentUnknown):
            call(*arguments)


@pytest.mark.parametrize("combined", [False, True])
def test_a_payment_is_refunded_for_a_year_and_fifty_times(at_wechat, combined):
    server, wechat = at_wechat

    def record_of(name, days_ago):
        order = server.orders.get(name) or server.order(name, 120_00, days_ago, combined=combined)
        return wechat.record_of(order["transaction_id"], paid(order["transaction_id"], paid_at=order["at"]))

    server.order("often", 120_00, combined=combined)
    for number in range(50):
        server.refund("often", 1, f"outside-{number}", "SUCCESS" if number else "CLOSED")
    assert (len(record_of("often", 3).payouts), amounts(record_of("young", 364))) == (50, [])
    server.refunds["outside-0"]["status"] = "SUCCESS"
    for name, cause in (("often", "50 times"), ("old", "one year")):
        with pytest.raises(ProviderDeclined, match=cause):
            record_of(name, 366)


@pytest.mark.parametrize("at_wechat", [False, True], indirect=True)
def test_after_frequency_limited_nothing_is_called_for_a_while_and_a_listing_outlasts_that(at_wechat, monkeypatch):
    server, wechat = at_wechat
    server.refund("P1", 1, "outside")
    server.busy = 1
    calls = [(wechat.look_up, request()), (wechat.record_of, "P1", None), (wechat.send, request(), paid())]
    assert ([trouble(*call) for call in calls], len(server.paths)) == (["busy"] * 3, 1)
    monkeypatch.setattr("pausedesk.refunds.wechat_gateway.QUIET_SECONDS", 0.3)
    monkeypatch.setattr("pausedesk.refunds.patience.WAITS_SECONDS", (0, 0))
    server.busy = 1
    assert [payout.amount for payout in wechat.payouts(Days(now().date() - timedelta(days=4)))] == [1]


@pytest.mark.parametrize("at_wechat", [False, True], indirect=True)
def test_a_test_signature_proves_nothing_and_is_no_set_up_fault(at_wechat):
    server, wechat = at_wechat
    server.faults = ["sign test"]
    assert trouble(wechat.send, request(), paid()) == "no_answer"
    assert wechat.look_up(request()).status == "succeeded"
    with pytest.raises(NotAllowed):
        wechat.notified(*server.notification(server.refunds[request().number], "sign test"))
