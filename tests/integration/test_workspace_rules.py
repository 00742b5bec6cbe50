"""The desk's rules behind the workspace: repeats, lowered amounts, edits, headlines and who can act."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import get_args

import pytest

from pausedesk.errors import AlreadyDecided, DeskError, KeyReused, Refused
from pausedesk.graphs.attached import Attached
from pausedesk.history.audit import Filter
from pausedesk.models.data import MASK
from pausedesk.models.decisions import Reply
from pausedesk.models.inbox import PauseQuery, Sort
from pausedesk.models.money import show
from pausedesk.store.desk.audit import AuditQuery
from tests.support import demos
from tests.support.acting import (
    ADMIN,
    ANALYST,
    APPROVE,
    DEVELOPER,
    REJECT,
    REVIEWER_1,
    REVIEWER_2,
    add_payment,
    decide,
    listed,
    payouts,
    person,
    request_refund,
    value,
    waiting,
)
from tests.support.agents import agent, asking_for
from tests.support.records import records

LESS = Reply(action="approve", amount="£1,200", reason="Half came back")


def actions(desk, *names):
    return [entry.action for entry in records(desk).audit.entries(AuditQuery(actions=names), None)]


@pytest.mark.both_databases
def test_a_repeated_key_gives_the_first_result_even_at_the_same_instant(desk):
    pause_id, reply = waiting(desk, "R1", "2000"), replace(APPROVE, key="k")
    for _ in range(2):
        desk.queue.comment(REVIEWER_1, pause_id, "Once", "k")
        assert desk.voting.vote(REVIEWER_1, pause_id, reply).summary == "Vote 1 of 2 is counted."
    with ThreadPoolExecutor(4) as pool:
        made = {
            tally.decision.id for tally in pool.map(lambda _: desk.voting.vote(REVIEWER_2, pause_id, reply), "1234")
        }
    desk.applier.apply_all()
    again = desk.voting.vote(REVIEWER_2, pause_id, reply).decision
    assert ({again.id}, again.status, desk.voting.vote(REVIEWER_1, pause_id, reply).decision) == (made, "applied", None)
    assert actions(desk, "comment", "vote", "decision") == ["comment", "vote", "vote", "decision"]
    with pytest.raises(AlreadyDecided):
        desk.voting.vote(person("reviewer-3"), pause_id, reply)


@pytest.mark.parametrize("amount", ["45", "2000"])
def test_a_key_that_comes_again_with_another_request_is_refused(desk, amount):
    pause_id = waiting(desk, "R1", amount)
    desk.queue.comment(REVIEWER_1, pause_id, "Once", "k")
    with pytest.raises(KeyReused):
        desk.queue.comment(REVIEWER_1, pause_id, "Twice", "k")
    desk.voting.vote(REVIEWER_1, pause_id, replace(APPROVE, key="k"))
    for other in (Reply(action="reject", reason="no"), Reply(action="approve", amount="5.00", reason="less")):
        with pytest.raises(KeyReused):
            desk.voting.vote(REVIEWER_1, pause_id, replace(other, key="k"))
    assert actions(desk, "comment", "vote") == ["comment", "vote"]


def test_a_repeated_bulk_or_scenario_shows_its_first_result(desk):
    plan = desk.bulk.plan(REVIEWER_1, [waiting(desk, "A", "30"), waiting(desk, "B", "1500")], "approve")
    first = desk.bulk.decide(REVIEWER_1, plan, replace(APPROVE, key="k"))
    desk.applier.apply_all()
    assert desk.bulk.decide(REVIEWER_1, plan, replace(APPROVE, key="k")) == first
    assert ([step.fate for step in first], payouts(desk)) == (["decided", "counted"], [("A", 30_00)])
    launches = [desk.refunds.samples.scenario(REVIEWER_1, "One approver", key).id for key in ("k", "k", "other")]
    assert launches[0] == launches[1] != launches[2]


@pytest.mark.both_databases
def test_a_lowered_amount_is_listed_sorted_and_kept_by_bulk(desk):
    lowered, other = waiting(desk, "lowered", "2000"), waiting(desk, "other", "1500")
    early = desk.bulk.plan(REVIEWER_2, [lowered], "approve")
    decide(desk, lowered, LESS)
    for prepare in (lambda: None, desk.indexer.rebuild):
        prepare()
        rows = [(item.id, item.amount, item.lowered_from) for item in listed(desk, sort="amount")]
        assert rows == [(other, 1500_00, None), (lowered, 1200_00, 2000_00)]
    assert "voted for another answer" in desk.bulk.decide(REVIEWER_2, early, APPROVE)[0].why
    assert "already voted" in desk.bulk.plan(REVIEWER_1, [lowered], "approve")[0].why
    desk.bulk.decide(REVIEWER_2, desk.bulk.plan(REVIEWER_2, [lowered], "approve"), APPROVE)
    desk.applier.apply_all()
    assert payouts(desk) == [("lowered", 1200_00)]
    votes = records(desk).audit.entries(AuditQuery(pause_id=lowered, actions=("vote",)), None)
    assert [entry.detail["reason"] for entry in votes] == [LESS.reason, ""]
    assert desk.results.latest(ADMIN, lowered).reason == LESS.reason


@pytest.mark.both_databases
def test_sorting_by_amount_keeps_each_currency_together_across_pages(desk):
    for name, (amount, currency) in enumerate([("50", "GBP"), ("7000", "JPY"), ("90", "GBP"), ("4000", "JPY")]):
        add_payment(desk, f"P{name}", "90000", currency)
        request_refund(desk, f"R{name}", amount, f"P{name}", currency=currency)
    desk.indexer.catch_up()
    first = desk.inbox.page(ADMIN, query := PauseQuery(sort="amount", limit=3))
    items = first.items + desk.inbox.page(ADMIN, replace(query, after=first.next)).items
    assert [(item.currency, item.amount) for item in items] == [
        ("GBP", 9000),
        ("GBP", 5000),
        ("JPY", 7000),
        ("JPY", 4000),
    ]


def test_an_edit_is_called_edited_with_the_values_that_ran_and_no_hidden_one(make_desk):
    desk = make_desk([Attached(name="agent", graph=agent())], mask=["account"])
    given = asking_for(["transfer", {"account": "GB-SECRET", "amount": 100}])
    [pause] = demos.launch(desk, "agent", given).pauses
    edit = {"type": "edit", "edited_action": {"name": "transfer", "args": {"account": MASK, "amount": 49}}}
    decision = decide(desk, pause.id, value({"decisions": [edit]}))
    assert (decision.summary, decision.title) == (
        "edited and approved by reviewer-1",
        f"transfer(account={MASK}, amount=49)",
    )
    entries = [
        entry for entry in desk.audit.page(ADMIN, Filter(), limit=9).items if entry.action in ("vote", "decision")
    ]
    assert ["Edited transfer's amount from 100 to 49" in entry.summary for entry in entries] == [True, True]
    assert "SECRET" not in repr([decision, entries])


@pytest.mark.parametrize("mask", [[], ["customer_id", "reason", "amount"]])
def test_a_troubled_refund_keeps_its_headline_as_far_as_the_mask_allows(make_desk, mask):
    desk = make_desk(mask=mask)
    desk.applier.apply(desk.refunds.samples.scenario(REVIEWER_1, "Provider stays down").thread_id)
    [item] = listed(desk, lanes=("trouble",), search="not known")
    head = desk.reviews.review(REVIEWER_1, item.id).card.headline
    assert (head.title, head.amount, head.customer) == (item.title, item.amount, item.customer)
    expected = (MASK, None, MASK) if mask else ("Provider stays down (generated)", 20_00, "sample")
    assert (item.title.partition(": ")[2], item.amount, item.customer.partition("-")[0]) == expected


def test_someone_who_cannot_act_learns_who_can(desk):
    pause_id, third = waiting(desk, "R1", "2000", who=REVIEWER_1), person("reviewer-3")
    everyone = [REVIEWER_1, REVIEWER_2, third, DEVELOPER, ANALYST]
    review = desk.reviews.review(ANALYST, pause_id, among=everyone)
    assert review.card.who_can == "It needs 2 different people with the role admin or reviewer, other than reviewer-1."
    assert review.others == ["reviewer-2", "reviewer-3"]
    decide(desk, pause_id, who=REVIEWER_2)
    review = desk.reviews.review(REVIEWER_2, pause_id, among=everyone)
    assert (review.others, review.cannot_approve) == (["reviewer-3"], "You have voted on this")
    with pytest.raises(Refused, match="another answer"):
        desk.voting.vote(third, pause_id, replace(LESS, agrees=True))


def test_the_revision_changes_with_the_data_and_only_then(desk):
    pause_id = waiting(desk, "R1", "45")
    desk.indexer.catch_up()
    seen = [desk.inbox.revision()]
    for act in (desk.indexer.catch_up, lambda: desk.queue.claim(REVIEWER_1, pause_id), lambda: decide(desk, pause_id)):
        act()
        seen.append(desk.inbox.revision())
    assert (seen[0] == seen[1], len(set(seen))) == (True, 3)


def test_a_bulk_vote_that_was_confirmed_as_one_of_two_never_pays(desk):
    plan = desk.bulk.plan(REVIEWER_1, ids := [waiting(desk, "A", "30"), waiting(desk, "B", "1500")], "approve")
    decide(desk, ids[1], who=REVIEWER_2)
    steps = desk.bulk.decide(REVIEWER_1, plan, APPROVE)
    desk.applier.apply_all()
    assert ([step.fate for step in steps], payouts(desk)) == (["decided", "refused"], [("A", 30_00)])
    assert [vote.voter for vote in desk.reviews.review(ADMIN, ids[1]).card.votes] == ["reviewer-2"]


@pytest.mark.parametrize(
    ("who", "amount", "seen", "result"),
    [
        (REVIEWER_2, "1100", [], "voted for another answer"),
        (REVIEWER_2, "1300", ["reviewer-1"], "lowered it to £1,200.00"),
        (REVIEWER_2, "1100", ["reviewer-1"], "reviewer-1, which is now void"),
        (REVIEWER_2, "1200", [], "Vote 2 of 2"),
        (REVIEWER_1, "1300", ["reviewer-1"], "Vote 1 of 2"),
    ],
)
def test_a_page_voids_only_a_vote_that_it_showed_and_never_raises_what_another_lowered(desk, who, amount, seen, result):
    decide(desk, pause_id := waiting(desk, "R1", "2000"), LESS)
    try:
        said = desk.voting.vote(who, pause_id, replace(LESS, amount=amount, seen=seen)).summary
    except DeskError as refusal:
        said = str(refusal)
    assert result in said


@pytest.mark.both_databases
def test_an_amount_is_found_as_the_list_prints_it(desk):
    for name, (amount, currency) in enumerate([("161.61", "GBP"), ("161.61", "EUR"), ("16161", "JPY"), ("70", "CHF")]):
        add_payment(desk, f"P{name}", "90000", currency)
        request_refund(desk, f"R{name}", amount, f"P{name}", currency=currency)
    decide(desk, waiting(desk, "lowered", "2000"), LESS)
    for item in (items := listed(desk)):
        assert listed(desk, search=f"refund {show(item.amount, item.currency)}") == [item]
    for item in items:
        decide(desk, item.id, REJECT, REVIEWER_2)
    for decision in desk.inbox.decided(ADMIN).items:
        assert desk.inbox.decided(ADMIN, search=show(decision.amount, decision.currency)).items == [decision]


@pytest.mark.both_databases
@pytest.mark.parametrize("sort", get_args(Sort))
def test_a_pause_keeps_its_rank_among_those_that_are_left(desk, sort):
    for name, amount in enumerate(["40", "1500", "40", "90", "40", "1500"]):
        waiting(desk, f"R{name}", amount)
    items, query, gone = listed(desk, sort=sort), PauseQuery(sort=sort), []
    assert [desk.inbox.rank(ADMIN, query, item.id, None) for item in items] == [
        (item.position, at) for at, item in enumerate(items)
    ]
    for leaving in random.Random(sort).sample(items, 4):
        gone.append(decide(desk, leaving.id, REJECT).pause_id)
        assert desk.inbox.rank(ADMIN, query, leaving.id, None) is None
        for at, item in enumerate(items):
            left = sum(other.id not in gone for other in items[:at])
            assert desk.inbox.rank(ADMIN, query, item.id, item.position).before == left
