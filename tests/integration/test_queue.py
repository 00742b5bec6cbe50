"""Several reviewers share one queue: claims, comments, deadlines and deciding in bulk."""

from datetime import timedelta
from unittest.mock import Mock, patch

import pytest

from pausedesk.errors import BadInput, NotAllowed, Refused
from pausedesk.models.data import now
from pausedesk.store.desk.audit import AuditQuery
from tests.support.acting import (
    ADMIN,
    APPROVE,
    REVIEWER_1,
    REVIEWER_2,
    add_payment,
    decide,
    listed,
    payouts,
    person,
    request_refund,
)
from tests.support.records import records

pytestmark = pytest.mark.both_databases


def later(**span):
    """Moves the desk's clock only. LangGraph's ids never go back in time, so its clock must stay."""
    moment = now() + timedelta(**span)
    return patch("pausedesk.models.data.datetime", Mock(now=lambda zone: moment))


def waiting(desk, request_id="R1", amount="45.00", **more):
    add_payment(desk, request_id, "5000.00")
    return request_refund(desk, request_id, amount, request_id, **more)


def with_deadline(make_desk, **terms):
    return make_desk(policy={"tiers": {"GBP": [{"approvers": 1, "deadline": "4h"} | terms]}})


@pytest.mark.journey
def test_a_claim_keeps_others_off_until_it_lapses(desk):
    pause_id, _ = waiting(desk), waiting(desk, "R2")
    desk.queue.claim(REVIEWER_1, pause_id)
    assert [(item.id, item.claimed_by) for item in listed(desk, claimed_by="reviewer-1")] == [(pause_id, "reviewer-1")]
    for act in (lambda: decide(desk, pause_id, who=REVIEWER_2), lambda: desk.queue.claim(REVIEWER_2, pause_id)):
        with pytest.raises(Refused, match="reviewer-1 has claimed this"):
            act()
    with later(minutes=16):
        assert listed(desk, claimed_by="reviewer-1") == []
        assert decide(desk, pause_id, who=REVIEWER_2).status == "applied"


def test_a_claim_ends_with_its_holders_vote_or_when_they_or_an_admin_release_it(desk):
    pause_id = waiting(desk, amount="1200.00")
    for releaser in (REVIEWER_1, ADMIN):
        desk.queue.claim(REVIEWER_1, pause_id)
        with pytest.raises(NotAllowed):
            desk.queue.release(REVIEWER_2, pause_id)
        desk.queue.release(releaser, pause_id)
        assert listed(desk)[0].claimed_by is None
    desk.queue.claim(REVIEWER_1, pause_id)
    decide(desk, pause_id)
    assert decide(desk, pause_id, who=REVIEWER_2).decided_by == ["reviewer-1", "reviewer-2"]


def test_comments_are_kept_in_order_and_an_empty_one_is_refused(desk):
    pause_id = waiting(desk)
    desk.queue.comment(REVIEWER_1, pause_id, " Photo asked for ")
    desk.queue.comment(REVIEWER_2, pause_id, "照片到了")
    with pytest.raises(BadInput):
        desk.queue.comment(REVIEWER_1, pause_id, " ")
    found = [(each.author, each.text) for each in desk.queue.comments(REVIEWER_1, pause_id)]
    assert found == [("reviewer-1", "Photo asked for"), ("reviewer-2", "照片到了")]


def test_a_deadline_can_reject_but_not_before_its_time(make_desk):
    desk = with_deadline(make_desk, on_deadline="reject")
    pause_id = waiting(desk)
    desk.chores["deadlines"].run()
    [item] = listed(desk)
    assert (item.due_at - item.since, listed(desk, overdue=True)) == (timedelta(hours=4), [])
    with later(hours=5):
        desk.chores["deadlines"].run()
        desk.applier.apply_all()
    decision = desk.results.latest(ADMIN, pause_id)
    assert (decision.summary, decision.status, payouts(desk)) == ("rejected by deadline", "applied", [])


@pytest.mark.journey
def test_a_deadline_escalates_once_and_never_approves(make_desk):
    desk, director = with_deadline(make_desk, role="manager", escalate_to="director"), person("director-1", "director")
    pause_id = waiting(desk)
    with pytest.raises(NotAllowed):
        decide(desk, pause_id, who=director)
    with later(hours=5):
        desk.chores["deadlines"].run()
        desk.chores["deadlines"].run()
        desk.applier.apply_all()
        notes = records(desk).audit.entries(AuditQuery(actions=("deadline passed",)), None)
        assert [note.detail for note in notes] == [{"then": "escalated", "to": "director"}]
        assert ([item.id for item in listed(desk, overdue=True)], payouts(desk)) == ([pause_id], [])
        assert decide(desk, pause_id, who=director).status == "applied"


@pytest.mark.journey
def test_bulk_acts_on_exactly_the_given_pauses_each_under_its_own_policy(desk):
    plain, large = waiting(desk, "plain"), waiting(desk, "large", "1200.00")
    mine, gone, unseen = waiting(desk, "mine", who=REVIEWER_1), waiting(desk, "gone"), waiting(desk, "unseen")
    decide(desk, gone, who=REVIEWER_2)
    plan = desk.bulk.plan(REVIEWER_1, [plain, plain, large, mine, gone, "unknown"], "approve")
    results = desk.bulk.decide(REVIEWER_1, plan, APPROVE)
    desk.applier.apply_all()
    assert [step.fate for step in plan] == [step.fate for step in results] == ["decided", "counted", *["refused"] * 3]
    causes = [
        "approved by reviewer-1",
        "Vote 1 of 2 is counted.",
        "made this request",
        "Already approved",
        "not found, or not yours",
    ]
    assert [cause for cause, step in zip(causes, results, strict=True) if cause not in step.why] == []
    assert sorted(payouts(desk)) == [("gone", 45_00), ("plain", 45_00)]
    assert [item.id for item in listed(desk)] == [large, mine, unseen]
    with pytest.raises(BadInput, match="at most 500"):
        desk.bulk.plan(REVIEWER_1, [unseen] * 501, "approve")
