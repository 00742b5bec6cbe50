"""The refund graph and the ledger's controls."""

import logging
from copy import copy
from datetime import timedelta

import pytest
from langgraph.types import Command

from pausedesk.errors import BadInput, NotAllowed, Refused
from pausedesk.graphs.refund.worker import MAX_TRIES
from pausedesk.models.data import digest, now
from pausedesk.models.decisions import Reply
from tests.support.acting import (
    ADMIN,
    APPROVE,
    CONTINUE,
    DEVELOPER,
    REJECT,
    REVIEWER_1,
    REVIEWER_2,
    add_payment,
    decide,
    listed,
    pauses,
    payouts,
    person,
    request_refund,
)
from tests.support.records import records


def less(amount, reason="part was delivered"):
    return Reply(action="approve", amount=amount, reason=reason)


def status(desk, request_id="R1"):
    return records(desk).ledger.refund(request_id).status


def run_directly(place, desk, payload, thread_id="refund-R1", **keys):
    """What another program could do to the thread, behind the desk's back."""
    graph = copy(desk.registry.get("refund").graph)
    with place.app_saver(foreign=False) as graph.checkpointer:
        graph.invoke(payload, {"configurable": {"thread_id": thread_id, **keys}})


@pytest.mark.journey
@pytest.mark.both_databases
def test_a_refund_waits_inside_the_worker_and_is_paid_once_approved(desk):
    add_payment(desk, refunded_elsewhere=30_00)
    review = desk.reviews.review(REVIEWER_1, request_refund(desk))
    assert review.pause.path == ("refund", "approve")
    assert review.pause.checkpoint_ns.startswith("refund:")
    assert review.facts.sentence(45_00) == "Refund £45.00 of £120.00; £30.00 already refunded; £45.00 left after this."
    assert payouts(desk) == []

    assert decide(desk, review.pause.id).status == "applied"
    assert payouts(desk) == [("R1", 45_00)]
    assert desk.results.of_thread(ADMIN, "refund-R1") == "Refunded £45.00, approved by reviewer-1"


def test_the_parent_sees_only_the_workers_result(desk):
    add_payment(desk)
    decide(desk, request_refund(desk))
    state = desk.history.thread(ADMIN, "refund-R1").values
    assert set(state) == {
        *("user_id", "session_id", "request_id", "goal", "current_worker", "risk_level", "approval"),
        *("final_summary", "global_error", "worker_result"),
    }
    assert set(state["worker_result"]) == {"status", "result_summary", "confidence_score", "artifacts"}
    assert "critique" not in str(state)


@pytest.mark.parametrize(
    ("amount", "currency", "people"),
    [("25.00", "GBP", 0), ("25.01", "GBP", 1), ("1000.00", "EUR", 1), ("1000.01", "USD", 2), ("1", "JPY", 2)],
)
def test_the_tier_says_how_many_people_approve(desk, amount, currency, people):
    add_payment(desk, amount="5000", currency=currency)
    pause_id = request_refund(desk, amount=amount, currency=currency)
    for reviewer in (REVIEWER_1, REVIEWER_2)[:people]:
        assert payouts(desk) == []
        decide(desk, pause_id, who=reviewer)
    assert len(payouts(desk)) == 1


@pytest.mark.journey
@pytest.mark.both_databases
def test_splitting_a_refund_dodges_no_tier(desk):
    add_payment(desk, amount="5000")
    assert request_refund(desk, "R1", "20.00") is None
    request_refund(desk, "R2", "19.00")
    request_refund(desk, "R3", "990.00")
    assert [(item.thread_id, item.votes_needed) for item in listed(desk)] == [("refund-R2", 1), ("refund-R3", 2)]


@pytest.mark.both_databases
def test_flags_come_from_the_ledgers_history_and_end_automatic_approval(desk):
    add_payment(desk)
    add_payment(desk, "P2", paid_at=now() - timedelta(days=100))
    request_refund(desk, "R1", "5.00")
    flags = [
        desk.reviews.review(ADMIN, request_refund(desk, *r)).question.request.flags
        for r in [("R2", "5"), ("R3", "5", "P2")]
    ]
    assert flags == [["Looks like R1: same payment, same amount"], ["The payment was 100 days old"]]


@pytest.mark.journey
@pytest.mark.both_databases
@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"amount": "20.01"}, "More than is left: £20.00 of the payment remains"),
        ({"payment_id": "P9"}, "Unknown payment P9"),
        ({"amount": "5", "currency": "eur"}, "The payment is in GBP, not EUR"),
    ],
)
def test_a_request_past_the_ceiling_never_reaches_a_reviewer(desk, fields, reason):
    add_payment(desk)
    request_refund(desk, "R0", "100.00")
    assert request_refund(desk, **fields) is None
    assert (status(desk), records(desk).ledger.refund("R1").detail) == ("refused", reason)


@pytest.mark.journey
@pytest.mark.both_databases
def test_rejecting_or_approving_less_releases_the_difference(desk):
    add_payment(desk)
    decide(desk, request_refund(desk, "R1", "120.00"), REJECT)
    decide(desk, request_refund(desk, "R2", "120.00"), less("50"))
    assert request_refund(desk, "R3", "70.01") is None
    decide(desk, request_refund(desk, "R4", "70.00"))
    assert payouts(desk) == [("R2", 50_00), ("R4", 70_00)]


@pytest.mark.parametrize("reply", [less("45.01"), less("0"), less("-1"), less("1.234"), less("NaN"), less("10", "")])
def test_an_approval_is_never_for_more_and_less_needs_a_reason(desk, reply):
    add_payment(desk)
    with pytest.raises(BadInput):
        decide(desk, request_refund(desk), reply)
    assert [item.votes for item in listed(desk)] == [0]


@pytest.mark.journey
@pytest.mark.both_databases
def test_a_changed_amount_voids_earlier_votes(desk):
    add_payment(desk, amount="2000")
    pause_id = request_refund(desk, amount="1500")
    decide(desk, pause_id)
    tally = desk.voting.vote(REVIEWER_2, pause_id, less("1200"))
    assert (tally.votes, tally.voided, tally.decision) == (1, ("reviewer-1",), None)
    assert decide(desk, pause_id, less("1200.00")).decided_by == ["reviewer-2", "reviewer-1"]
    assert payouts(desk) == [("R1", 1200_00)]


@pytest.mark.journey
@pytest.mark.both_databases
def test_one_person_never_counts_twice_and_one_rejection_ends_it(desk):
    add_payment(desk, amount="2000")
    pause_id = request_refund(desk, amount="1500")
    decide(desk, pause_id)
    with pytest.raises(Refused, match="already voted"):
        decide(desk, pause_id, who=desk.settings.local_person(" Reviewer-1 "))
    assert decide(desk, pause_id, REJECT, REVIEWER_2).decided_by == ["reviewer-2"]
    assert (status(desk), payouts(desk)) == ("rejected", [])


@pytest.mark.journey
def test_neither_the_requester_nor_the_launcher_approves(desk):
    add_payment(desk)
    pause_id = request_refund(desk, who=REVIEWER_1, user_id="Reviewer-2")
    for reviewer in (REVIEWER_1, REVIEWER_2):
        with pytest.raises(NotAllowed, match="made this request"):
            decide(desk, pause_id, APPROVE, reviewer)
    assert decide(desk, pause_id, who=person("reviewer-3")).status == "applied"


@pytest.mark.parametrize(
    "change", [{"request_digest": "another"}, {"amount": 45_01}, {"decided_by": []}, {"decided_by": ["Developer"]}]
)
def test_the_graph_asks_again_after_an_answer_that_does_not_cover_its_question(place, desk, change):
    add_payment(desk)
    request_refund(desk)
    [asked] = pauses(desk, "refund-R1")
    given = {"approved": True, "request_digest": digest(asked.value), "decided_by": ["reviewer-1"], "amount": 45_00}
    run_directly(place, desk, Command(resume={asked.interrupt_id: given | change}))
    [again] = pauses(desk, "refund-R1")
    assert (again.value, again.id == asked.id, payouts(desk)) == (asked.value, False, [])
    decide(desk, again.id)
    assert payouts(desk) == [("R1", 45_00)]


@pytest.mark.journey
@pytest.mark.both_databases
def test_one_request_id_is_one_payment(place, desk):
    add_payment(desk)
    decide(desk, request_refund(desk))
    assert request_refund(desk) is None
    with pytest.raises(BadInput, match="different amount"):
        request_refund(desk, amount="46.00")
    desk.launcher.launch(
        DEVELOPER, "refund", {"request_id": "R1", "goal": "Refund 45.00 GBP of payment P1"}, thread_id="x"
    )
    desk.applier.apply_all()
    assert "already handled by the thread refund-R1" in desk.results.of_thread(ADMIN, "x")
    assert run_directly(place, desk, Command(goto="dispatch")) is None
    assert payouts(desk) == [("R1", 45_00)]


@pytest.mark.parametrize("fault", ["timeout", "lost_reply"])
def test_the_quality_gate_tries_again_until_the_provider_recovers(desk, fault):
    add_payment(desk)
    records(desk).provider.fail("R1", fault, MAX_TRIES - 1)
    request_refund(desk, amount="10")
    assert (status(desk), payouts(desk)) == ("succeeded", [("R1", 10_00)])


@pytest.mark.journey
@pytest.mark.both_databases
def test_after_its_quick_tries_the_thread_fails_in_sight_and_a_retry_asks_nobody_twice(desk):
    add_payment(desk)
    records(desk).provider.fail("R1", "timeout", 2 * MAX_TRIES)
    assert "not known to be paid" in decide(desk, request_refund(desk)).detail
    for expected in ("unknown", "succeeded"):
        [failure] = listed(desk, lanes=("trouble",))
        assert (failure.status, status(desk), payouts(desk)) == ("failed", "unknown", [])
        decide(desk, failure.id, CONTINUE, DEVELOPER)
        assert status(desk) == expected
    assert (payouts(desk), listed(desk, lanes=("waiting", "trouble"))) == ([("R1", 45_00)], [])


@pytest.mark.both_databases
def test_a_declined_payment_is_final_and_frees_the_amount(desk):
    add_payment(desk)
    records(desk).provider.fail("R1", "decline")
    decide(desk, request_refund(desk, amount="120"))
    refund = records(desk).ledger.refund("R1")
    assert (refund.decision, refund.payment_status, payouts(desk)) == ("approved", "failed", [])
    assert request_refund(desk, "R2", "120") is not None


def test_words_that_ask_for_no_refund_fall_back(desk):
    launch = desk.launcher.launch(DEVELOPER, "refund", {"goal": "What is the weather?"})
    desk.applier.apply_all()
    assert desk.history.thread(ADMIN, launch.thread_id).values["global_error"]["kind"] == "unclear_intent"


@pytest.mark.both_databases
@pytest.mark.parametrize(
    ("scenario", "outcome"),
    [
        ("Automatic", "Refunded £12.50, approved automatically"),
        ("One approver", "Now waiting at refund/approve"),
        ("Two approvers", "Now waiting at refund/approve"),
        ("More than is left", "Refused. More than is left: £80.00 of the payment remains"),
        ("Provider fails, then recovers", "Refunded £18.00, approved automatically"),
        ("Provider stays down", "Failed at fall_back: WorkerFailure: The refund is not known to be paid"),
    ],
)
@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_each_scenario_does_what_its_name_says(desk, scenario, outcome):
    launch = desk.refunds.samples.scenario(REVIEWER_1, scenario)
    desk.applier.apply_all()
    assert desk.results.of_thread(ADMIN, launch.thread_id).startswith(outcome)


def test_every_log_line_carries_the_request_id(desk, caplog):
    add_payment(desk)
    with caplog.at_level(logging.INFO, "pausedesk.graphs"):
        decide(desk, request_refund(desk, "R%1"))
    assert len(caplog.messages) > 5
    assert {message.split()[0] for message in caplog.messages} == {"request_id='R%1'"}
