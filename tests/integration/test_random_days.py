"""Random requests, votes, provider faults and restarts. The provider here would pay too much if it were asked to."""

import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from pausedesk.errors import BadInput, Refused
from pausedesk.models.decisions import Reply
from pausedesk.models.money import to_major
from pausedesk.store.refunds.ledger import Ledger
from pausedesk.store.refunds.payouts import Payouts
from tests.support.acting import ADMIN, APPROVE, CONTINUE, REJECT, add_payment, listed, person
from tests.support.desks import open_desk
from tests.support.places import Place
from tests.support.stripes import FaultyStripe, paying_through, poll

PAYMENTS = {"P1": 3000_00, "P2": 60_00}
FAULTS = ("drop", "lost reply", "409", "429", "500", "500 after", "pending", "decline")


class Killed(BaseException):
    """Nothing catches this on its way out, so the work stops where a dead process would leave it."""


people = st.sampled_from(["reviewer-1", "reviewer-2", "reviewer-3"])
which = st.integers(0, 5)
weather = st.fixed_dictionaries(
    {
        "faults": st.lists(st.sampled_from(FAULTS), max_size=2) | st.just(["drop"] * 5),
        "dies": st.sampled_from([None, None, None, "decide", "begin_payment", "record_payout"]),
        "then": st.sampled_from([None, "restart", "poll", "expire_keys", "settle", "fail_late", "retry"]),
    }
)
request = st.tuples(
    st.just("request"),
    st.integers(0, 30),
    st.sampled_from(list(PAYMENTS)),
    st.sampled_from([9_00, 20_00, 25_00, 25_01, 40_00, 600_00, 1000_01, 2500_00]),
    people,
)
vote = st.tuples(st.just("vote"), which, st.sampled_from(["approve"] * 4 + ["less", "reject"]), people)


class Day:
    """Keeps its own account of who asked for what and who approved what, apart from the desk's."""

    def __init__(self, folder, server, stack):
        self.server, self.stack = server, stack
        self.settings = Place(folder).settings(**paying_through(server.url))
        self.asked, self.approvals, self.rejected = {}, {}, set()
        self.restart()
        for name, amount in PAYMENTS.items():
            server.currencies[name], server.amounts[name] = "gbp", amount
            add_payment(self.desk, name, str(to_major(amount, "GBP")))

    def restart(self):
        self.stack.close()
        self.desk = self.stack.enter_context(open_desk(self.settings))

    def request(self, number, payment_id, amount, name):
        request_id = f"R{number}"
        fields = {
            "request_id": request_id,
            "payment_id": payment_id,
            "amount": f"{amount / 100:.2f}",
            "currency": "GBP",
        }
        standing = ("reserved", "approved", "unknown", "pending", "succeeded")
        held = sum(
            r.amount for r in self.desk.refunds.book.all(ADMIN) if r.payment_id == payment_id and r.status in standing
        )
        # A request that the ledger refused can be corrected under its id.
        if any((r.request_id, r.status) == (request_id, "refused") for r in self.desk.refunds.book.all(ADMIN)):
            self.asked.pop(request_id, None)
        with suppress(BadInput, Refused):
            self.desk.launcher.launch(person(name), "refund", fields)
        needed = 0 if held + amount <= 25_00 else 1 if held + amount <= 1000_00 else 2
        self.asked.setdefault(request_id, (payment_id, amount, name, needed))

    def vote(self, position, verdict, name):
        if not (waiting := listed(self.desk)):
            return
        item = waiting[position % len(waiting)]
        request_id, amount = item.thread_id.removeprefix("refund-"), 5_00 if verdict == "less" else item.amount
        less = Reply(action="approve", amount="5.00", reason="in part")
        with suppress(Refused):
            self.desk.voting.vote(person(name), item.id, {"approve": APPROVE, "less": less, "reject": REJECT}[verdict])
            if verdict == "reject":
                self.rejected.add(request_id)
            else:
                self.approvals.setdefault((request_id, amount), set()).add(name)

    def work(self, dies=None):
        """Apply what is recorded. A death comes just after a ledger step, or between the payout and its record."""
        owner = Ledger if dies in (None, "decide") else Payouts
        step = getattr(owner, dies or "decide")

        def die(*arguments, **options):
            if dies != "record_payout":
                step(*arguments, **options)
            raise Killed

        try:
            with patch.object(owner, dies or "decide", die if dies else step):
                self.desk.applier.apply_all()
        except Killed:
            self.restart()

    def poll(self):
        poll(self.desk)

    def expire_keys(self):
        self.server.keys.clear()

    def settle(self):
        for refund in self.server.refunds:
            refund["status"] = "succeeded" if refund["status"] == "pending" else refund["status"]

    def fail_late(self):
        for refund in self.server.refunds[-1:]:
            refund["status"] = "failed"

    def retry(self):
        for item in listed(self.desk, lanes=("trouble",)):
            with suppress(Refused):
                self.desk.voting.vote(ADMIN, item.id, CONTINUE)

    def check(self):
        made = Counter(refund["metadata"]["pausedesk_request_id"] for refund in self.server.refunds)
        assert set(made.values()) <= {1}, "a request was paid twice"
        for name, amount in PAYMENTS.items():
            assert (
                sum(r["amount"] for r in self.server.refunds if r["charge"] == name and r["status"] != "failed")
                <= amount
            )
        for _, form in self.server.posts:
            request_id, amount = form["metadata[pausedesk_request_id]"], int(form["amount"])
            payment_id, asked, requester, needed = self.asked[request_id]
            assert (form["charge"], amount <= asked, request_id in self.rejected) == (payment_id, True, False)
            assert len(self.approvals.get((request_id, amount), set()) - {requester}) >= needed


@pytest.mark.slow
@seed(5)
@settings(max_examples=20)
@given(st.lists(st.tuples(request | vote | vote, weather), min_size=12, max_size=24))
def test_no_payment_is_over_refunded_nothing_is_paid_unapproved_and_the_ledger_ends_equal_to_the_provider(steps):
    with (
        tempfile.TemporaryDirectory() as folder,
        FaultyStripe() as server,
        ExitStack() as stack,
        patch("pausedesk.graphs.refund.worker.FIRST_WAIT_SECONDS", 0),
    ):
        day, server.page_size = Day(Path(folder), server, stack), 2
        for (action, *arguments), around in steps:
            server.faults = list(around["faults"])
            getattr(day, action)(*arguments)
            day.work(around["dies"])
            if around["then"]:
                getattr(day, around["then"])()
            day.check()

        server.faults = []
        for calm in (day.work, day.expire_keys, day.retry, day.work, day.settle, day.poll):
            calm()
        day.check()
        refunds = list(day.desk.refunds.book.all(ADMIN))
        assert {r.status for r in refunds} <= {"reserved", "rejected", "refused", "succeeded", "failed"}
        assert sorted((r.request_id, r.amount) for r in refunds if r.status == "succeeded") == sorted(server.paid())
        assert (day.desk.refunds.book.reconcile(ADMIN).differences, day.desk.audit.verify(ADMIN).problem) == ([], None)
