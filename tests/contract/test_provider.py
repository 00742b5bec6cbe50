"""What the ledger may rely on with every payment provider. A new one joins by adding a class here."""

import json
import time
from datetime import timedelta

import pytest
import stripe
from starlette.applications import Starlette
from starlette.testclient import TestClient

from pausedesk.api.refunds import provider_route
from pausedesk.errors import Refused
from pausedesk.models.data import now
from pausedesk.models.days import Days
from pausedesk.store.desk.thread_list import ThreadQuery
from pausedesk.store.refunds.refund_list import RefundQuery
from tests.support.acting import ADMIN, REJECT, REVIEWER_1, REVIEWER_2, add_payment, decide, listed, request_refund
from tests.support.records import records
from tests.support.stripes import FaultyStripe, paying_through, poll
from tests.support.wechat import FaultyWeChat


class OnStripe:
    server_type, secret = FaultyStripe, "whsec_generated"
    faults = {"busy": "429", "error": "500", "decline": "decline", "pending": "pending"}
    states = {"succeeded": "succeeded", "failed": "failed", "action": "requires_action"}

    def __init__(self, server, folder):
        self.server, self.settings = server, paying_through(server.url)
        self.settings["stripe"]["webhook_secret"] = self.secret

    def has_payment(self, amount):
        self.server.currencies["P1"], self.server.amounts["P1"] = "cny", amount

    def loses_payment(self):
        self.server.currencies.clear()

    def paid(self):
        return [amount for _, amount in self.server.paid()]

    def change(self, status=None, amount=None):
        self.server.refunds[0] |= {"status": self.states[status]} if status else {"amount": amount}

    def refund_outside(self, amount):
        self.server.refund("P1", amount)

    def recover(self):
        self.server.keys.clear()

    def slow_down(self):
        self.server.read_faults = [True, True]

    def notification(self, *, forged=False, age=0):
        body = json.dumps({"type": "refund.updated", "data": {"object": self.server.refunds[0]}})
        secret, at = "whsec_forged" if forged else self.secret, int(time.time()) - age
        return {"Stripe-Signature": stripe.WebhookSignature.generate_signature_header(body, secret, at)}, body


class OnWeChat:
    server_type = FaultyWeChat
    faults = {
        "busy": "FREQUENCY_LIMITED",
        "error": "SYSTEM_ERROR",
        "decline": "USER_ACCOUNT_ABNORMAL",
        "pending": "PROCESSING",
    }
    states = {"succeeded": "SUCCESS", "failed": "CLOSED", "action": "ABNORMAL"}

    def __init__(self, server, folder):
        self.server, self.settings, self.paid = server, server.settings(folder), server.paid

    def has_payment(self, amount):
        self.server.order("P1", amount)

    def loses_payment(self):
        self.server.orders.clear()

    def change(self, status=None, amount=None):
        refund = next(iter(self.server.refunds.values()))
        refund |= {"status": self.states[status]} if status else {"amount": refund["amount"] | {"refund": amount}}

    def refund_outside(self, amount):
        self.server.refund("P1", amount, f"outside-{len(self.server.refunds)}")

    def recover(self):
        pass

    def slow_down(self):
        self.server.busy = 2

    def notification(self, *, forged=False, age=0):
        self.server.age = age
        made = self.server.notification(next(iter(self.server.refunds.values())), "forger" if forged else None)
        self.server.age = 0
        return made


@pytest.fixture(params=[OnStripe, OnWeChat])
def theirs(request, tmp_path, monkeypatch):
    monkeypatch.setattr("pausedesk.graphs.refund.worker.FIRST_WAIT_SECONDS", 0)
    monkeypatch.setattr("pausedesk.refunds.patience.WAITS_SECONDS", (0, 0, 0))
    monkeypatch.setattr("pausedesk.refunds.wechat_gateway.QUIET_SECONDS", 0)
    with request.param.server_type() as server:
        (provider := request.param(server, tmp_path)).has_payment(120_00)
        yield provider


@pytest.fixture
def desk(make_desk, theirs):
    add_payment(desk := make_desk(**theirs.settings), currency="CNY")
    return desk


def ask(desk, theirs, *faults, request_id="退款 1"):
    """Thirty yuan are approved automatically."""
    theirs.server.faults = [theirs.faults.get(fault, fault) for fault in faults]
    request_refund(desk, request_id, "30", currency="CNY")
    return state(desk)


def refund(desk):
    return records(desk).ledger.refund("退款 1")


def send(desk, request):
    return records(desk).provider.send(request, records(desk).ledger.payment("P1"))


def state(desk):
    return refund(desk).status, refund(desk).trouble


def left(desk):
    return records(desk).ledger.balance_of("P1", "").left


def troubles(desk):
    """Those on the Refunds page, and those in the inbox, once the desk has tidied up."""
    desk.indexer.catch_up()
    desk.chores["finished refunds"].run()
    desk.applier.apply_all()
    return len(list(desk.refunds.book.all(ADMIN, RefundQuery(in_trouble=True)))), len(listed(desk, lanes=("trouble",)))


def kinds(desk, **options):
    return [difference.kind for difference in desk.refunds.book.reconcile(ADMIN, **options).differences]


@pytest.mark.parametrize("faults", [(), ("lost reply",), ("drop", "drop")])
def test_a_refund_is_paid_once_however_often_it_is_sent(desk, theirs, faults):
    assert ask(desk, theirs, *faults) == ("succeeded", None)
    assert send(desk, refund(desk)).provider_id == refund(desk).provider_id
    assert (theirs.paid(), kinds(desk), desk.refunds.is_live) == ([30_00], [], False)


@pytest.mark.parametrize(("fault", "in_the_inbox"), [("busy", 0), ("error", 1)])
def test_a_provider_that_cannot_pay_now_is_tried_ever_more_rarely_with_no_person(
    desk, theirs, make_desk, fault, in_the_inbox
):
    assert (ask(desk, theirs, *[fault] * 6), len(theirs.server.posts), troubles(desk)) == (
        ("unknown", fault),
        1,
        (1, in_the_inbox),
    )
    assert "The next try is at" in desk.results.standing(ADMIN, refund(desk).thread_id).text
    for tries in range(1, 6):
        before = now()
        poll(desk)
        soonest, latest = (max(timedelta(seconds=s * 2**tries), records(desk).provider.gap) for s in (2.5, 5))
        assert before + soonest <= refund(desk).next_try <= now() + latest
    desk.chores["payments"].run()
    assert len(theirs.server.posts) == 6
    theirs.recover()
    poll(restarted := make_desk(**theirs.settings))
    assert (state(desk), theirs.paid(), troubles(restarted)) == (("succeeded", None), [30_00], (0, 0))
    assert desk.results.of_thread(ADMIN, refund(desk).thread_id).startswith("Refunded")


def test_refunds_wait_while_the_provider_lacks_their_payment_and_go_on_at_the_next_start(desk, theirs, make_desk):
    theirs.loses_payment()
    assert (ask(desk, theirs), refund(desk).sent_at, left(desk)) == (("reserved", "set_up"), None, 90_00)
    theirs.has_payment(120_00)
    make_desk(**theirs.settings).chores["payments"].run()
    assert (troubles(desk), state(desk)) == ((0, 0), ("succeeded", None))


def test_nothing_is_sent_for_a_payment_that_the_provider_has_with_another_amount(desk, theirs):
    theirs.has_payment(1_20)
    assert (ask(desk, theirs), theirs.server.posts) == (("refused", None), [])
    assert "is CN¥1.20, and the ledger has CN¥120.00" in refund(desk).detail


@pytest.mark.both_databases
def test_a_refusal_is_listed_and_can_be_requested_again_once(desk, theirs):
    assert (ask(desk, theirs, "decline"), troubles(desk), left(desk)) == (("failed", "failed"), (1, 0), 120_00)
    [new] = {desk.refunds.remedies.again(REVIEWER_1, "退款 1").request_id for _ in range(2)}
    assert new.startswith("退款 1-again-")
    desk.applier.apply_all()
    [asked] = listed(desk)
    with pytest.raises(Refused, match="made this request"):
        decide(desk, asked.id)
    decide(desk, asked.id, who=REVIEWER_2)
    assert (theirs.paid(), troubles(desk)) == ([30_00], (0, 0))


def give_up(desk, theirs):
    ask(desk, theirs, *["drop"] * 3)
    decide(desk, listed(desk, lanes=("trouble",))[0].id, REJECT)
    poll(desk)
    assert (state(desk), theirs.paid(), left(desk), troubles(desk)) == (("unknown", "stopped"), [], 90_00, (1, 0))


def test_a_refund_that_was_given_up_is_not_sent_until_someone_retries_it(desk, theirs):
    give_up(desk, theirs)
    assert [desk.refunds.remedies.retry(REVIEWER_1, "退款 1").status for _ in range(2)] == ["succeeded"] * 2
    assert (theirs.paid(), troubles(desk)) == ([30_00], (0, 0))


@pytest.mark.both_databases
def test_an_amount_is_released_only_once_the_provider_confirms_that_it_has_no_such_refund(desk, theirs):
    give_up(desk, theirs)
    sent = refund(desk)
    theirs.loses_payment()
    with pytest.raises(Refused, match="It stays held"):
        desk.refunds.remedies.release(REVIEWER_1, "退款 1")
    theirs.has_payment(120_00)
    desk.refunds.remedies.release(REVIEWER_1, "退款 1")
    assert (state(desk), left(desk), troubles(desk)) == (("failed", None), 120_00, (0, 0))
    # A request that was lost on its way arrives after all.
    send(desk, sent)
    poll(desk)
    assert (state(desk), left(desk)) == (("succeeded", None), 90_00)


def test_releasing_a_refund_that_the_provider_has_records_it_as_paid(desk, theirs):
    give_up(desk, theirs)
    send(desk, refund(desk))
    assert (desk.refunds.remedies.release(REVIEWER_1, "退款 1").status, left(desk)) == ("succeeded", 90_00)


def test_a_paid_refund_whose_amount_differs_at_the_provider_stays_paid_and_held(desk, theirs):
    ask(desk, theirs)
    theirs.change(amount=31_00)
    poll(desk)
    assert (state(desk), left(desk), kinds(desk)) == (("succeeded", "differs"), 89_00, ["amount"])
    desk.refunds.remedies.dismiss(REVIEWER_1, "退款 1")
    poll(desk)
    assert (state(desk), "CN¥31.00" in refund(desk).problem) == (("succeeded", None), True)
    assert (kinds(desk, settle=True), refund(desk).amount, left(desk)) == ([], 31_00, 89_00)


def test_a_payment_that_was_never_imported_is_refunded_less_what_went_back_at_the_provider(make_desk, theirs):
    theirs.refund_outside(5_00)
    request_refund(desk := make_desk(**theirs.settings), "退款 1", "30", currency="CNY")
    assert (state(desk), theirs.paid(), left(desk)) == (("succeeded", None), [5_00, 30_00], 85_00)


def test_everything_shows_a_success_that_is_undone_with_the_providers_reason(desk, theirs):
    ask(desk, theirs)
    for status, expected, held in (("action", ("pending", "action"), 30_00), ("failed", ("failed", "failed"), 0)):
        theirs.change(status)
        poll(desk)
        desk.indexer.catch_up()
        said = desk.results.of_thread(ADMIN, refund(desk).thread_id)
        assert (state(desk), left(desk), "Refunded" in said) == (expected, 120_00 - held, False)
        assert (refund(desk).problem or refund(desk).detail) in said
        assert [thread.summary for thread in desk.threads.page(ADMIN, ThreadQuery(), limit=1).items] == [said]


def test_only_a_fresh_and_signed_notification_has_the_refund_looked_up(desk, theirs):
    ask(desk, theirs, "pending")
    theirs.change("succeeded")
    client = TestClient(Starlette(routes=[route := provider_route(desk)]))
    for options, status, then in (
        ({"forged": True}, 403, "pending"),
        ({"age": 600}, 403, "pending"),
        ({}, 204, "succeeded"),
    ):
        headers, body = theirs.notification(**options)
        assert client.post(route.path, headers=headers, content=body).status_code == status
        desk.chores["payments"].run()
        assert refund(desk).status == then


def test_reconciling_takes_a_period_waits_out_a_429_and_counts_each_outside_refund_once(desk, theirs):
    ask(desk, theirs)
    theirs.refund_outside(5_00)
    theirs.slow_down()
    today = now().date()
    assert kinds(desk, days=Days(last=today - timedelta(days=5))) == []
    assert kinds(desk, days=Days(today - timedelta(days=5))) == ["not_in_ledger"]
    for _ in range(2):
        assert (kinds(desk, days=Days(today - timedelta(days=5)), settle=True), left(desk)) == ([], 85_00)


def test_an_imported_refund_that_the_provider_lacks_is_a_difference_and_is_not_freed(desk, theirs):
    add_payment(desk, "P2", currency="CNY", refunded_elsewhere=5_00, paid_at=now() - timedelta(days=3))
    assert (kinds(desk, settle=True), records(desk).ledger.payment("P2").refunded_elsewhere) == (
        ["refunded_elsewhere"],
        5_00,
    )
