"""The ledger follows each provider: after a restore, for payments that no file lists, and when it loses a refund."""

import random
import shutil
from contextlib import ExitStack, suppress
from datetime import timedelta

import pytest

from pausedesk.errors import DeskError, Refused
from pausedesk.models.data import now
from pausedesk.refunds.remedies import remedies_for
from tests.contract.test_provider import OnStripe, OnWeChat
from tests.support.acting import (
    ADMIN,
    APPROVE,
    REJECT,
    REVIEWER_1,
    add_payment,
    decide,
    listed,
    pauses,
    person,
    request_refund,
)
from tests.support.desks import open_desk
from tests.support.places import Place, eventually
from tests.support.records import close_records, records
from tests.support.stripes import catch_up, poll

# In yuan, the tiers that pounds have.
TIERS = [{"up_to": 25, "approvers": 0}, {"up_to": 1000, "approvers": 1}, {"approvers": 2}]


class Shop:
    """A desk that can be backed up and restored, while its provider keeps all that it knows."""

    def __init__(self, theirs, folder, stack):
        self.theirs, self.server, self.place, self.stack = theirs, theirs.server, Place(folder), stack
        self.home, self.copy = folder / "home", folder / "backup"
        theirs.has_payment(2000_00)
        self.open()

    def open(self, **first_reviewers):
        tiers = [TIERS[0], TIERS[1] | first_reviewers, TIERS[2]]
        settings = self.place.settings(**self.theirs.settings, policy={"tiers": {"CNY": tiers}})
        self.desk = self.stack.enter_context(open_desk(settings))

    def back_up(self):
        self._copy(self.home, self.copy)

    def restore(self, **terms):
        self._copy(self.copy, self.home, **terms)

    def ask(self, request_id, amount, payment_id="P1"):
        return request_refund(self.desk, request_id, str(amount), payment_id, currency="CNY")

    def refund(self, request_id="R1"):
        return records(self.desk).ledger.refund(request_id)

    def state(self, request_id="R1"):
        return self.refund(request_id).status, self.refund(request_id).trouble

    def left(self):
        return records(self.desk).ledger.balance_of("P1", "").left

    def needed(self):
        return {item.thread_id.removeprefix("refund-"): item.votes_needed for item in listed(self.desk)}

    def set_down(self, is_down):
        self.server.garble = (lambda *_: (503, b"down")) if is_down else None

    def run_chores(self):
        catch_up(self.desk)

    def reconcile(self, **options):
        return self.desk.refunds.book.reconcile(ADMIN, **options)

    def _copy(self, source, target, **terms):
        self.stack.close()
        close_records()
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(source, target)
        self.open(**terms)


@pytest.fixture(params=[OnStripe, OnWeChat])
def shop(request, tmp_path, monkeypatch):
    monkeypatch.setattr("pausedesk.graphs.refund.worker.FIRST_WAIT_SECONDS", 0)
    monkeypatch.setattr("pausedesk.refunds.wechat_provider.WeChatPay.gap", timedelta(0))
    with request.param.server_type() as server, ExitStack() as stack:
        yield Shop(request.param(server, tmp_path), tmp_path, stack)


@pytest.fixture
def asked_again(shop):
    """The pause of R1, which was paid 900 after the backup."""
    pause = shop.ask("R1", 900)
    shop.back_up()
    decide(shop.desk, pause)
    shop.restore()
    assert (shop.state(), shop.theirs.paid()) == (("reserved", None), [900_00])
    return pause


def test_rejecting_a_refund_that_was_paid_frees_nothing_and_the_next_one_needs_two(shop, asked_again):
    decide(shop.desk, asked_again, REJECT)
    poll(shop.desk)
    assert (shop.state(), shop.left()) == (("succeeded", "differs"), 1100_00)
    assert shop.refund().detail == "The provider had paid it already, so its rejection (reviewer-1) changed nothing"
    shop.ask("R2", 850)
    assert (shop.needed(), shop.reconcile().differences) == ({"R2": 2}, [])


def test_a_deadline_cannot_reject_it_either(shop, asked_again):
    shop.restore(deadline="1s", on_deadline="reject")
    eventually(
        lambda: (listed(shop.desk), shop.desk.chores["deadlines"].run(), shop.run_chores()) and not listed(shop.desk)
    )
    assert (shop.state(), shop.left()) == (("succeeded", "differs"), 1100_00)


def test_approving_it_again_pays_nothing_more(shop, asked_again):
    decide(shop.desk, asked_again)
    assert (shop.state(), shop.theirs.paid(), len(shop.server.posts)) == (("succeeded", None), [900_00], 1)


@pytest.mark.parametrize("was_paid", [True, False])
def test_a_rejection_frees_its_amount_only_once_the_provider_answers(shop, asked_again, was_paid):
    if not was_paid:
        shop.server.refunds.clear()
    shop.set_down(True)
    decide(shop.desk, asked_again, REJECT)
    shop.run_chores()
    assert (shop.state(), shop.left(), "stays held" in shop.refund().summary) == (("rejected", "error"), 1100_00, True)
    shop.set_down(False)
    shop.run_chores()
    assert (shop.state(), shop.left()) == (
        (("succeeded", "differs"), 1100_00) if was_paid else (("rejected", None), 2000_00)
    )


@pytest.mark.parametrize("decision", ["reserved", "approved", "rejected", "refused"])
def test_settling_takes_over_a_payout_whatever_the_ledger_says_and_names_who_did_it(shop, asked_again, decision):
    records(shop.desk).ledger.note("R1", decision=decision, decided_by=["reviewer-1"] * (decision != "reserved"))
    assert [each.can_settle for each in shop.reconcile().differences] == [True]
    found = shop.reconcile(settle=True)
    assert (found.differences, shop.refund().status, shop.left()) == ([], "succeeded", 1100_00)
    assert [each.as_settled for each in found.settled] == [
        f"Request R1: now CN¥900.00 succeeded, where the ledger had CN¥900.00 {decision}."
    ]
    last = shop.desk.refunds.receipts.receipt(ADMIN, "R1").entries[-1]
    assert (last.action, last.actor, shop.reconcile(settle=True).settled) == ("refund succeeded", "admin", [])


@pytest.mark.parametrize("is_settled", [False, True])
def test_a_request_that_the_backup_lacks_counts_and_is_not_paid_twice(shop, is_settled):
    shop.back_up()
    decide(shop.desk, shop.ask("R1", 900))
    shop.restore()
    if is_settled:
        assert (shop.reconcile(settle=True).differences, shop.left()) == ([], 1100_00)
    shop.ask("R2", 150)
    assert shop.ask("R1", 900) is None
    assert (shop.needed(), shop.state(), shop.left()) == ({"R2": 2}, ("succeeded", None), 950_00)
    assert (shop.theirs.paid(), shop.reconcile().differences) == ([900_00], [])


def test_a_request_is_not_paid_again_under_its_payments_other_id(shop):
    shop.back_up()
    add_payment(shop.desk, "P1", "2000", "CNY")
    shop.ask("R1", 10)
    shop.restore()
    if pause := shop.ask("R1", 10):
        decide(shop.desk, pause)
    assert (shop.theirs.paid(), shop.left()) == ([10_00], 1990_00)


def test_an_unknown_payment_is_looked_up_with_what_was_refunded_of_it(shop):
    shop.theirs.refund_outside(1950_00)
    shop.ask("R1", 60)
    shop.ask("R2", 10)
    shop.ask("R3", 10, "nobody-paid-this")
    assert (shop.refund().detail, shop.needed()) == ("More than is left: CN¥50.00 of the payment remains", {"R2": 2})
    assert (shop.state("R3"), shop.refund("R3").detail.startswith("Unknown payment")) == (("refused", None), True)


def test_while_the_provider_is_down_requests_wait_and_are_then_served_in_order(shop):
    shop.set_down(True)
    for name, amount in (("R1", 20), ("R2", 1900), ("R3", 100)):
        shop.ask(name, amount)
    shop.run_chores()
    assert ({shop.state(name) for name in ("R1", "R2", "R3")}, shop.needed()) == ({("waiting", "error")}, {})
    shop.set_down(False)
    assert shop.desk.refunds.remedies.retry(REVIEWER_1, "R3").status == "refused"
    shop.run_chores()
    assert (shop.state(), shop.needed(), listed(shop.desk, lanes=("trouble",))) == (("succeeded", None), {"R2": 2}, [])


def test_no_tier_is_chosen_while_the_provider_is_down_however_often_it_goes_down(shop):
    add_payment(shop.desk, "P1", "2000", "CNY")
    shop.set_down(True)
    shop.ask("R1", 10)
    for _ in range(3):
        shop.set_down(False)
        poll(shop.desk)
        shop.set_down(True)
        shop.run_chores()
        assert (shop.state(), shop.server.posts) == (("reserved", "error"), [])
    shop.theirs.refund_outside(20_00)
    shop.set_down(False)
    shop.run_chores()
    assert shop.needed() == {"R1": 1}


def test_a_refund_made_elsewhere_before_the_answer_has_it_asked_again_in_its_new_tier(shop):
    first = shop.ask("R1", 850)
    shop.theirs.refund_outside(900_00)
    shop.stack.close()
    shop.open()
    assert decide(shop.desk, first).status == "applied"
    [second] = listed(shop.desk)
    assert (second.votes_needed, shop.server.posts) == (2, [])
    for name in ("reviewer-1", "reviewer-2"):
        decide(shop.desk, second.id, who=person(name))
    assert shop.theirs.paid() == [900_00, 850_00]


def test_one_that_comes_to_light_after_the_approval_stops_the_payment(shop):
    pause = shop.ask("R1", 850)
    shop.set_down(True)
    decide(shop.desk, pause)
    shop.theirs.refund_outside(900_00)
    shop.set_down(False)
    shop.run_chores()
    assert (shop.state(), shop.server.posts) == (("failed", "failed"), [])
    assert "they come to CN¥1,750.00" in shop.refund().detail


def test_an_approval_is_asked_for_again_if_the_same_refund_was_made_elsewhere_meanwhile(shop):
    earlier, first = shop.ask("R0", 400), shop.ask("R1", 300)
    decide(shop.desk, earlier, REJECT)
    shop.theirs.refund_outside(300_00)
    shop.stack.close()
    shop.open()
    decide(shop.desk, first)
    [again] = pauses(shop.desk, "refund-R1")
    assert (again.value["why"].startswith("Asked again"), shop.server.posts) == (True, [])
    assert again.value["flags"][0].startswith("Looks like a refund that was made outside the desk")


def test_a_small_refund_that_was_made_elsewhere_is_not_repeated_automatically(shop):
    shop.theirs.refund_outside(10_00)
    shop.ask("R1", 10)
    assert (shop.needed(), shop.server.posts) == ({"R1": 1}, [])


def test_a_refund_made_elsewhere_that_has_failed_since_refuses_nothing(shop):
    shop.theirs.refund_outside(2000_00)
    for refund in shop.server.refunds.values() if isinstance(shop.server.refunds, dict) else ():
        refund["status_that_day"] = "PROCESSING"
    shop.ask("R1", 10)
    shop.theirs.change("failed")
    shop.ask("R2", 10)
    assert (shop.state(), shop.state("R2")) == (("refused", None), ("succeeded", None))


def test_settling_finds_a_payout_of_today_whose_request_waits(shop, asked_again):
    for refund in shop.server.refunds.values() if isinstance(shop.server.refunds, dict) else ():
        refund["day"] = "not billed yet"
    assert (len(shop.reconcile(settle=True).settled), shop.state()) == (1, ("succeeded", None))


def test_a_waiting_request_is_not_released_until_the_provider_answers(shop):
    shop.back_up()
    decide(shop.desk, shop.ask("R1", 900))
    shop.restore()
    shop.set_down(True)
    shop.ask("R1", 900)
    with pytest.raises(Refused, match="cannot confirm"):
        shop.desk.refunds.remedies.release(REVIEWER_1, "R1")
    shop.set_down(False)
    assert shop.desk.refunds.remedies.release(REVIEWER_1, "R1").status == "succeeded"


def test_a_refused_release_leaves_the_tries_going(shop):
    pause = shop.ask("R1", 100)
    shop.set_down(True)
    decide(shop.desk, pause)
    with pytest.raises(Refused, match="goes on trying"):
        shop.desk.refunds.remedies.release(REVIEWER_1, "R1")
    shop.set_down(False)
    shop.run_chores()
    assert shop.state() == ("succeeded", None)


@pytest.mark.parametrize("is_polled", [True, False])
@pytest.mark.parametrize(("remedy", "left"), [("retry", 1990_00), ("release", 2000_00)])
def test_a_refund_that_the_provider_loses_is_in_trouble_until_a_person_acts(shop, is_polled, remedy, left):
    shop.ask("R1", 10)
    shop.server.refunds.clear()
    shop.theirs.recover()
    if not is_polled:
        records(shop.desk).ledger.note("R1", sent_at=now() - timedelta(days=2))
        assert len(shop.reconcile(settle=True).settled) == 1
        assert [each.can_settle for each in shop.reconcile().differences] == [False]
    for _ in range(2 * is_polled):
        shop.run_chores()
    assert (shop.state(), shop.left(), shop.theirs.paid()) == (("unknown", "differs"), 1990_00, [])
    getattr(shop.desk.refunds.remedies, remedy)(REVIEWER_1, "R1")
    assert (shop.refund().trouble, shop.left(), sum(shop.theirs.paid())) == (None, left, 2000_00 - left)


def test_an_empty_reply_is_tried_again_and_an_approved_refund_always_has_a_remedy(shop):
    pause = shop.ask("R1", 100)
    shop.server.garble = lambda *_: (200, {})
    decide(shop.desk, pause)
    assert shop.state() == ("approved", "error")
    assert remedies_for(records(shop.desk).ledger.note("R1", trouble=None, check_at=None)) == ["retry", "release"]
    shop.set_down(False)
    assert shop.desk.refunds.remedies.retry(REVIEWER_1, "R1").status == "succeeded"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_through_random_restores_and_outages_no_payout_exceeds_its_tier_and_the_ledger_ends_true(shop, seed):
    dice, amounts, approvers, seen = random.Random(seed), {"R0": 400}, {}, 0
    shop.back_up()
    decide(shop.desk, shop.ask("R0", 400))
    shop.restore()
    for _ in range(60):
        paid = shop.theirs.paid()
        step = dice.choice(
            ["ask"] * 4 + ["vote"] * 8 + ["back up", "restore", "restore", "weather", "chores", "chores"]
        )
        if step == "ask" and not shop.refund(name := f"R{dice.randrange(9)}"):
            # Each request has an amount of its own, by which its payout is known.
            shop.ask(name, amounts.setdefault(name, dice.choice((10, 300, 700, 900)) + int(name[1])))
            if name in shop.needed():
                assert shop.needed()[name] == 2 or sum(paid) + amounts[name] * 100 <= 1000_00
                assert amounts[name] * 100 not in paid and sum(paid) + amounts[name] * 100 <= 2000_00
        elif step == "vote" and (items := listed(shop.desk)):
            item, name, reply = (
                dice.choice(items),
                f"reviewer-{dice.randrange(3)}",
                dice.choice([APPROVE] * 3 + [REJECT]),
            )
            approvers.setdefault(item.amount, set()).update([name] * (reply is APPROVE))
            with suppress(Refused):
                decide(shop.desk, item.id, reply, person(name))
        elif step == "weather":
            shop.set_down(dice.random() < 0.4)
        elif step == "chores":
            with suppress(DeskError):
                shop.run_chores()
        elif step in ("back up", "restore"):
            shop.back_up() if step == "back up" else shop.restore()
        paid = shop.theirs.paid()
        assert len(set(paid)) == len(paid) and sum(paid) <= 2000_00
        if len(paid) > seen and sum(paid) > 1000_00:
            assert max(len(approvers.get(amount, ())) for amount in paid) >= 2
        seen = len(paid)
    shop.set_down(False)
    shop.run_chores()
    assert shop.reconcile(settle=True).differences == []
    assert records(shop.desk).ledger.balance_of("P1", "").refunded == sum(shop.theirs.paid())
