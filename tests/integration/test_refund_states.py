"""What the Refunds page and a receipt say of each state, and who may mend the ledger."""

from contextlib import suppress
from operator import methodcaller

import pytest

from pausedesk.dashboard.refunds import ledger, states
from pausedesk.dashboard.refunds.receipt import document
from pausedesk.errors import NotAllowed
from pausedesk.history.audit import Filter
from pausedesk.models.refunds import MEND
from pausedesk.models.refunds.account import TakenBack
from pausedesk.store.refunds.refund_list import RefundQuery
from tests.support.acting import ADMIN, REJECT, REVIEWER_2, add_payment, decide, pauses, request_refund, waiting
from tests.support.records import records


def said(desk, request_id):
    receipt = desk.refunds.receipts.receipt(ADMIN, request_id)
    assert states.meaning(receipt).replace("'", "&#39;") in document(receipt)
    return states.meaning(receipt)


def fail(desk, request_id, pause):
    records(desk).provider.fail(request_id, "decline")
    decide(desk, pause)


def again(desk, request_id):
    new = desk.refunds.remedies.again(REVIEWER_2, request_id)
    desk.applier.apply(new.thread_id)
    return new.request_id, pauses(desk, new.thread_id)[0].id


@pytest.mark.both_databases
def test_a_failed_refund_says_what_became_of_each_request_in_its_place(desk):
    nothing, anew = "This request paid nothing, and holds no amount.", "Paying it takes a new request."
    fail(desk, "R1", waiting(desk, "R1", "45"))
    assert said(desk, "R1") == f"{nothing} {anew}"
    second, pause = again(desk, "R1")
    assert said(desk, "R1") == f"{nothing} As {second}, for £45.00, the same refund waits for a decision."
    fail(desk, second, pause)
    assert said(desk, "R1") == f"{nothing} As {second}, for £45.00, the same refund failed. {anew}"
    third, pause = again(desk, second)
    decide(desk, pause)
    paid = f"As {third}, for £45.00, the same refund was paid."
    assert [said(desk, name) for name in ("R1", second, third)] == [f"{nothing} {paid}"] * 2 + [""]
    rows = desk.refunds.book.page(ADMIN, RefundQuery(), limit=9).items
    assert [paid in str(ledger._cells(row)) for row in rows] == [False, True, True]


def test_a_rejected_replacement_and_a_request_that_was_made_by_hand_are_told_of(desk):
    fail(desk, "R1", waiting(desk, "R1", "45"))
    decide(desk, again(desk, "R1")[1], REJECT)
    assert said(desk, "R1").endswith("the same refund was rejected. Paying it takes a new request.")
    decide(desk, request_refund(desk, "by-hand", "45", "R1"))
    assert "Other refunds take £45.00 of the payment. If this one is not among them" in said(desk, "R1")


LOST = {"decision": "approved", "payment_status": "unknown", "provider_id": "re_1", "problem": "It is not there"}


@pytest.mark.both_databases
def test_each_state_is_in_one_group_and_has_a_true_meaning(desk):
    waiting(desk, "R1", "45")
    for values, group, words in [
        ({"decision": "waiting"}, "Finding the payment", "Nothing is reserved"),
        ({"decision": "reserved", "trouble": "no_answer"}, "Awaiting a decision", "the desk asks the provider"),
        ({"trouble": "stopped"}, "Awaiting a decision", "nothing is decided"),
        ({"decision": "rejected", "trouble": "no_answer"}, "Rejected, still held", "stays held"),
        ({"trouble": None}, "Rejected", ""),
        ({"decision": "approved", "payment_status": "unknown", "trouble": "no_answer"}, "Unknown", "has not said"),
        (LOST | {"trouble": "differs"}, "Unknown", "records differ"),
        (LOST | {"trouble": None}, "Unknown", "records differ"),
    ]:
        records(desk).ledger.note("R1", **values)
        assert words in said(desk, "R1") if words else said(desk, "R1") == ""
        queries = {title: RefundQuery(statuses=statuses) for title, statuses in ledger.GROUPS.items()}
        assert [title for title, query in queries.items() if list(desk.refunds.book.all(ADMIN, query))] == [group]
        assert [total.status in ledger.GROUPS[group] for total in desk.refunds.book.totals(ADMIN)] == [True]


@pytest.mark.both_databases
def test_the_totals_are_of_the_refunds_that_the_filters_list(desk):
    fail(desk, "A", waiting(desk, "A", "30"))
    decide(desk, waiting(desk, "B", "40"))
    request_refund(desk, "C", "50", "B")
    request_refund(desk, "D", "60", "no-such-payment")
    for query, totals in {
        RefundQuery(customer_search="CUSTOMER-b"): {"reserved": 50_00, "succeeded": 40_00},
        RefundQuery(customer="customer-B", statuses=("reserved",)): {"reserved": 50_00},
        RefundQuery(search="no-such"): {"refused": 60_00},
        RefundQuery(in_trouble=True): {"failed": 30_00},
        RefundQuery(search="nothing"): {},
        # These are kept up by the database, and not added up when they are asked for.
        RefundQuery(): {"failed": 30_00, "succeeded": 40_00, "reserved": 50_00, "refused": 60_00},
    }.items():
        assert {total.status: total.amount for total in desk.refunds.book.totals(ADMIN, query)} == totals


def test_without_sign_in_whoever_may_import_may_mend_the_ledger_and_gains_nothing_else(desk):
    people = [desk.settings.local_person(name) for name in ("reviewer-1", "developer", "analyst")]
    assert [desk.access.may(who, MEND) for who in people] == [True, True, False]
    assert [desk.access.may(who, "administer") for who in people] == [False] * 3
    for who in people:
        add_payment(desk, who.name)
        add_payment(desk, f"held-{who.name}")
        held = TakenBack(id="dispute", payment_id=f"held-{who.name}", kind="hold", note="Disputed")
        records(desk).ledger.payments.change(held.payment_id, methodcaller("plus", [held]), by="importer")
        for mend, name in ((desk.refunds.remedies.void, who.name), (desk.refunds.remedies.lift, held.payment_id)):
            with suppress(NotAllowed):
                mend(who, name, "generated")
    done = [entry.actor for entry in desk.audit.as_stored(ADMIN, Filter()) if entry.detail.get("reason") == "generated"]
    assert done == ["reviewer-1", "reviewer-1", "developer", "developer"]
    assert desk.refunds.book.reconcile(people[0], settle=True).differences == []
