"""Paying through Stripe's SDK, against stand-ins on loopback."""

from datetime import timedelta

import pytest

from pausedesk.errors import BadInput, DeskError, Refused
from pausedesk.models.data import now
from pausedesk.models.refunds import Payment
from pausedesk.store.refunds.polling import next_check
from tests.support.acting import (
    ADMIN,
    CONTINUE,
    DEVELOPER,
    REVIEWER_1,
    REVIEWER_2,
    add_payment,
    decide,
    listed,
    request_refund,
)
from tests.support.places import eventually
from tests.support.records import records
from tests.support.stripes import KEY, FaultyStripe, catch_up, charge, environment, paying_through, poll, stateful_mock


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr("pausedesk.graphs.refund.worker.FIRST_WAIT_SECONDS", 0)


@pytest.fixture
def server():
    with FaultyStripe() as server:
        server.currencies["P1"] = "gbp"
        yield server


@pytest.fixture
def desk(make_desk, server):
    desk = make_desk(**paying_through(server.url))
    add_payment(desk)
    return desk


@pytest.fixture
def mocked(make_desk):
    with stateful_mock() as (url, api):
        desk, payment_id = make_desk(**paying_through(url)), charge(api, 120_00)
        add_payment(desk, payment_id)
        yield desk, api, payment_id


def refund(desk, request_id="R1"):
    return records(desk).ledger.refund(request_id)


def retry(desk):
    [failure] = listed(desk, lanes=("trouble",))
    decide(desk, failure.id, CONTINUE, DEVELOPER)


@pytest.mark.server
def test_an_approved_refund_is_made_once_at_the_mock(mocked):
    desk, api, payment_id = mocked
    decide(desk, request_refund(desk, "Rücksendung 1", payment_id=payment_id))
    again = records(desk).provider.send(refund(desk, "Rücksendung 1"), records(desk).ledger.payment(payment_id))
    [made] = api.refunds.list().data
    assert (made.amount, made.charge, made.reason) == (45_00, payment_id, None)
    assert made.metadata.to_dict() == {"pausedesk_request_id": "Rücksendung 1"}
    stored = refund(desk, "Rücksendung 1")
    assert (stored.status, stored.provider, stored.provider_id) == ("succeeded", "stripe-test", made.id)
    assert again.provider_id == made.id


@pytest.mark.server
def test_a_payment_that_the_mock_has_refunded_or_lacks_is_not_refunded(mocked):
    desk, api, payment_id = mocked
    api.refunds.create({"charge": payment_id})
    add_payment(desk, "P2")
    request_refund(desk, "R1", "10", payment_id)
    request_refund(desk, "R2", "10", "P2")
    assert [refund(desk, name).status for name in ("R1", "R2")] == ["refused", "reserved"]
    assert refund(desk).detail == "More than is left: £0.00 of the payment remains"
    assert "No such charge" in refund(desk, "R2").problem
    assert len(api.refunds.list().data) == 1


@pytest.mark.parametrize("fault", ["lost reply", "500 after"])
def test_a_refund_that_was_paid_without_a_clear_answer_is_looked_up_and_not_sent_again(desk, server, fault):
    server.faults = [fault]
    request_refund(desk, amount="10")
    assert (refund(desk).status, refund(desk).provider_id) == ("succeeded", "re_1")
    assert (server.paid(), len(server.posts)) == ([("R1", 10_00)], 1)


def test_every_try_has_the_same_key_and_parameters_even_after_a_restart(desk, make_desk, server):
    server.faults = ["drop", "409", "429", "drop", "drop"]
    request_refund(desk, amount="10")
    for _ in range(3):
        poll(desk)
    assert refund(desk).status == "unknown"
    retry(make_desk(**paying_through(server.url)))
    form = {"charge": "P1", "amount": "1000", "metadata[pausedesk_request_id]": "R1"}
    assert server.posts == [("pausedesk-88aa74a998415b1c4f0a3b95", form)] * 6
    assert (refund(desk).status, server.paid()) == ("succeeded", [("R1", 10_00)])


def test_a_500_before_payment_stays_unknown_until_its_key_has_expired(desk, server):
    server.faults = ["500"]
    request_refund(desk, amount="10")
    poll(desk)
    assert (refund(desk).status, server.paid(), len(server.posts)) == ("unknown", [], 2)
    server.keys.clear()
    retry(desk)
    assert (refund(desk).status, server.paid()) == ("succeeded", [("R1", 10_00)])


def lose_the_reply_and_go_blind(desk, server):
    create = server.create

    def create_then_go_blind(form, key):
        server.blind, server.create = True, create
        return create(form, key)

    server.faults, server.create = ["lost reply"], create_then_go_blind
    request_refund(desk, amount="10")
    server.blind = False
    assert (refund(desk).status, server.paid()) == ("unknown", [("R1", 10_00)])


def test_an_expired_idempotency_key_pays_nothing_twice_even_if_the_refund_is_pages_back(desk, server):
    lose_the_reply_and_go_blind(desk, server)
    server.keys.clear()
    server.page_size = 2
    for _ in range(7):
        server.refund("P1", 1)
    retry(desk)
    assert (refund(desk).status, refund(desk).provider_id, len(server.posts)) == ("succeeded", "re_1", 1)


def test_another_accounts_key_does_not_turn_an_unknown_payment_into_a_failed_one(desk, server):
    lose_the_reply_and_go_blind(desk, server)
    server.currencies.clear()
    retry(desk)
    poll(desk)
    assert (refund(desk).status, refund(desk).trouble) == ("unknown", "set_up")


def test_an_expired_api_key_can_be_put_right_and_is_never_quoted(desk, server):
    pause, server.api_key = request_refund(desk), "sk_test_rolled"
    detail = decide(desk, pause).detail
    assert ("check stripe.api_key" in detail, KEY in detail, refund(desk).status) == (True, False, "approved")
    server.api_key = KEY
    retry(desk)
    assert server.paid() == [("R1", 45_00)]


@pytest.mark.parametrize(("amount", "trouble"), [(10_00, None), (7_00, "differs")])
def test_a_ledger_that_has_forgotten_a_payout_does_not_pay_again(desk, server, amount, trouble):
    server.refund("P1", amount, "R1")
    request_refund(desk, amount="10")
    assert (refund(desk).status, refund(desk).amount, refund(desk).trouble, server.posts) == (
        "succeeded",
        amount,
        trouble,
        [],
    )


@pytest.mark.both_databases
def test_polling_settles_an_unknown_payment(desk, server):
    lose_the_reply_and_go_blind(desk, server)
    poll(desk)
    assert (refund(desk).status, refund(desk).provider_id) == ("succeeded", "re_1")
    retry(desk)
    assert (len(server.posts), listed(desk, lanes=("trouble",))) == (1, [])


@pytest.mark.parametrize(
    ("theirs", "ours"), [("succeeded", "succeeded"), ("requires_action", "pending"), ("canceled", "failed")]
)
def test_polling_follows_a_pending_payment(desk, server, theirs, ours):
    server.faults = ["pending"]
    request_refund(desk, amount="10")
    assert refund(desk).status == "pending"
    server.refunds[0]["status"] = theirs
    poll(desk)
    assert refund(desk).status == ours


@pytest.mark.both_databases
def test_a_late_failure_is_found_and_frees_the_amount(desk, server):
    decide(desk, request_refund(desk, amount="120"))
    server.refunds[0] |= {"status": "failed", "failure_reason": "expired_or_canceled_card"}
    reads = server.reads
    desk.chores["payments"].run()
    assert (refund(desk).status, server.reads) == ("succeeded", reads), "its check is not due yet"
    poll(desk)
    assert refund(desk).detail == "It had succeeded, and failed later. Stripe reports: expired or canceled card"
    assert [entry.action for entry in desk.refunds.receipts.receipt(ADMIN, "R1").entries][-1] == "refund failed"
    poll(desk)
    assert (refund(desk).status, server.reads) == ("failed", reads + 1)
    assert request_refund(desk, "R2", "120") is not None


def test_a_running_desk_polls_unasked(desk, server, monkeypatch):
    monkeypatch.setattr("pausedesk.store.refunds.polling.SOONEST", timedelta(milliseconds=1))
    server.faults = ["pending"]
    request_refund(desk, amount="10")
    server.refunds[0]["status"] = "succeeded"
    with desk.background.running():
        eventually(lambda: refund(desk).status == "succeeded")


@pytest.mark.parametrize(
    ("status", "age", "wait"),
    [
        ("unknown", timedelta(0), timedelta(seconds=10)),
        ("pending", timedelta(days=90), timedelta(hours=1)),
        ("succeeded", timedelta(0), timedelta(minutes=1)),
        ("succeeded", timedelta(days=34), timedelta(days=1)),
        ("succeeded", timedelta(days=35), None),
        ("failed", timedelta(days=3), None),
    ],
)
def test_checks_grow_rarer_with_age(status, age, wait):
    at = now()
    assert next_check(status, at - age, at) == (wait and at + wait)


@pytest.mark.parametrize(
    ("currency", "amount", "sent"),
    [("JPY", "500", 500), ("ISK", "500", 500_00), ("UGX", "5", 500), ("MGA", "500", 500), ("KWD", "5.120", 5120)],
)
def test_amounts_are_sent_in_stripes_own_decimals(make_desk, server, currency, amount, sent):
    desk = make_desk(policy={"tiers": {currency: [{"up_to": 1000, "approvers": 0}]}}, **paying_through(server.url))
    server.currencies["pi_1"], server.amounts["pi_1"] = currency.lower(), round(1000 * sent / float(amount))
    add_payment(desk, "pi_1", "1000", currency)
    request_refund(desk, "R1", amount, "pi_1", currency=currency)
    assert (server.paid(), server.posts[0][1]["payment_intent"]) == ([("R1", sent)], "pi_1")
    assert (desk.refunds.book.reconcile(ADMIN).matched, refund(desk).status) == (1, "succeeded")


def test_a_payment_that_stripe_has_in_another_currency_is_not_refunded(desk, server):
    server.currencies["P1"] = "jpy"
    request_refund(desk, amount="10")
    assert (refund(desk).status, server.posts) == ("refused", [])
    assert refund(desk).detail.startswith("At the provider the payment is ¥12,000, and the ledger has £120.00")


def test_only_a_test_key_gives_the_test_badge_and_the_modes_never_mix(desk, make_desk, server):
    server.faults = ["drop"] * 5
    request_refund(desk, amount="10")
    server.api_key = "rk_live_generated"
    live = make_desk(**paying_through(server.url, server.api_key))
    assert (desk.refunds.is_live, live.refunds.is_live, live.refunds.samples.available(ADMIN)) == (False, True, False)
    retry(live)
    assert (refund(desk).status, refund(desk).was_live, server.paid()) == ("unknown", False, [])


@pytest.mark.parametrize("key", [None, "pk_test_generated", "sk_test_generated\n"])
def test_a_missing_or_malformed_key_is_named_at_the_start(make_desk, server, key):
    with pytest.raises(BadInput, match=r"stripe\.api_key"):
        make_desk(**paying_through(server.url, key))


@pytest.mark.parametrize("scheme", ["", "ftp://", "http://["])
def test_an_address_that_is_not_fit_for_the_key_is_named_at_the_start(make_desk, server, scheme):
    with pytest.raises(BadInput, match=r"stripe\.api_base"):
        make_desk(**paying_through(server.url.replace("http://", scheme)))


def released(desk, server):
    """R1 was sent, and released while it was still on its way to the provider."""
    server.faults = ["drop"] * 3
    decide(desk, request_refund(desk))
    assert desk.refunds.remedies.release(ADMIN, "R1").status == "failed"


def test_a_released_refund_that_has_arrived_since_is_not_requested_again(desk, server):
    released(desk, server)
    server.refund("P1", 45_00, "R1")
    with pytest.raises(Refused, match="after all"):
        desk.refunds.remedies.again(REVIEWER_1, "R1")
    assert refund(desk).status == "succeeded"


@pytest.mark.parametrize("is_polled", [False, True])
def test_a_released_refund_that_arrives_late_stops_the_one_made_in_its_place(desk, server, is_polled):
    released(desk, server)
    new = desk.refunds.remedies.again(REVIEWER_1, "R1")
    desk.applier.apply_all()
    [asked] = listed(desk)
    server.refund("P1", 45_00, "R1")
    if is_polled:
        poll(desk)
    decide(desk, asked.id, who=REVIEWER_2)
    assert (server.paid(), refund(desk, new.request_id).counts) == ([("R1", 45_00)], False)


@pytest.mark.parametrize("status", ["reserved", "approved"])
def test_the_sandbox_leaves_alone_a_refund_that_waits_for_stripe(desk, make_desk, server, status):
    pause, server.api_key = status == "approved" and request_refund(desk), "sk_test_rolled"
    decide(desk, pause) if pause else request_refund(desk, amount="10")
    poll(sandbox := make_desk())
    with pytest.raises(Refused, match="tried with stripe-test"):
        sandbox.refunds.remedies.retry(ADMIN, "R1")
    assert (refund(desk).status, list(records(sandbox).provider.payouts())) == (status, [])


def test_a_crash_in_a_later_try_leaves_the_next_one_booked(desk, server, monkeypatch):
    pause, server.api_key = request_refund(desk), "sk_test_rolled"
    decide(desk, pause)
    server.api_key = KEY
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(type(records(desk).provider), "send", lambda *_: 1 / 0)
        poll(desk)
    poll(desk)
    assert server.paid() == [("R1", 45_00)]


def test_what_the_provider_paid_beyond_the_request_is_held_too(desk, server):
    request_refund(desk, amount="10")
    server.refunds[0]["amount"] = 100_00
    poll(desk)
    assert (refund(desk).trouble, records(desk).ledger.balance_of("P1", "").left) == ("differs", 20_00)


def test_a_process_without_the_live_key_leaves_the_payment_to_one_that_has_it(make_desk, server):
    server.api_key = "sk_live_generated"
    live, keyless = make_desk(**paying_through(server.url, server.api_key)), make_desk()
    add_payment(keyless)
    request_refund(keyless, amount="10")
    assert (refund(keyless).counts, refund(keyless).trouble, keyless.refunds.is_live) == (True, "set_up", True)
    with pytest.raises(BadInput, match="live payment key"):
        keyless.require_sign_in_for_money()
    catch_up(live)
    assert (refund(live).status, refund(live).was_live, server.paid()) == ("succeeded", True, [("R1", 10_00)])
    assert make_desk(provider="sandbox").refunds.is_live is False


def test_a_refund_that_waits_for_funds_is_in_trouble_until_it_succeeds(desk, server):
    server.faults = ["pending"]
    request_refund(desk, amount="10")
    for status, trouble in (("pending", "action"), ("succeeded", None)):
        server.refunds[0] |= {"status": status, "pending_reason": "insufficient_funds"}
        poll(desk)
        assert (refund(desk).status, refund(desk).trouble) == (status, trouble)


@pytest.mark.both_databases
def test_a_dispute_at_stripe_refuses_a_request_until_it_is_won(desk, server):
    server.currencies["pi_2"], server.disputes["pi_2"] = "gbp", ["needs_response"]
    request_refund(desk, "R1", "10", "pi_2")
    assert (refund(desk).status, "held" in refund(desk).detail) == ("refused", True)
    server.disputes["pi_2"] = ["won"]
    request_refund(desk, "R2", "10", "pi_2")
    assert (server.paid(), refund(desk, "R2").payment_id) == ([("R2", 10_00)], "ch_of_pi_2")


@pytest.mark.both_databases
def test_a_payment_that_was_looked_up_is_the_one_that_a_later_file_lists(desk, server):
    server.currencies["pi_2"] = "gbp"
    for name, payment_id in (("R1", "pi_2"), ("R2", "ch_of_pi_2"), ("R1", "pi_2")):
        request_refund(desk, name, "10" if name == "R1" else "5", payment_id)
    row = Payment(payment_id="ch_of_pi_2", customer_id="customer-7", amount=120_00, currency="GBP")
    assert records(desk).ledger.payments.add([row]) == [False]
    assert records(desk).ledger.balance_of("pi_2", "").left == 105_00


def test_the_key_of_another_account_casts_doubt_on_a_paid_refund_and_frees_nothing(desk, server):
    request_refund(desk, amount="10")
    made, server.refunds, server.currencies = server.refunds, [], {}
    with pytest.raises(DeskError, match="cannot be looked up"):
        poll(desk)
    assert (refund(desk).status, refund(desk).trouble) == ("succeeded", "differs")
    server.refunds, server.currencies = made, {"P1": "gbp"}
    poll(desk)
    assert (refund(desk).status, refund(desk).trouble) == ("succeeded", None)


def test_a_payment_that_was_imported_under_both_ids_has_one_voided_first(desk, server):
    server.currencies["pi_2"] = "gbp"
    add_payment(desk, "pi_2")
    add_payment(desk, "ch_of_pi_2")
    request_refund(desk, "R1", "10", "pi_2")
    assert (refund(desk).detail.endswith("Void ch_of_pi_2"), server.posts) == (True, [])
    desk.refunds.remedies.void(ADMIN, "ch_of_pi_2", "imported twice")
    request_refund(desk, "R1", "10", "pi_2")
    request_refund(desk, "R2", "5", "ch_of_pi_2")
    assert (len(server.paid()), desk.refunds.book.reconcile(ADMIN).differences) == (2, [])


def test_the_command_retries_a_request_that_waits_with_no_desk_running(desk, server, place):
    server.blind = True
    request_refund(desk, amount="10")
    server.blind = False
    said = place.run("remedy", "retry", "R1", "--as", "reviewer-1", env=environment(server.url)).stderr
    assert "R1: Refunded £10.00, approved automatically" in said
