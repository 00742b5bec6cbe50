"""Rules that reject."""

from dataclasses import replace

import pytest

from pausedesk.errors import BadInput, NotAllowed
from pausedesk.formats import format_of
from pausedesk.models.decisions import Reply
from pausedesk.models.threads import Pause
from pausedesk.rules.policy import Policy
from pausedesk.settings import load_settings
from tests.integration.test_automatic import SMALL, agents, still_waiting, transfer  # noqa: F401
from tests.integration.test_replay import replay
from tests.support.acting import ADMIN, APPROVE, REVIEWER_1, REVIEWER_2, decide, listed, payouts, waiting
from tests.support.agents import tool_results
from tests.support.records import records

# ruff: noqa: F811
NEVER = {"name": "Never", "tool": "transfer", "field": "args.account", "one_of": ["x"], "reject": "Not to x"}
TWO = {"name": "Two", "tool": "transfer", "approvers": 2}
BLOCKED = {"name": "Blocked", "field": "customer", "equals": "customer-bad", "reject": "This customer is blocked"}


@pytest.mark.parametrize("other", [SMALL, TWO])
@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_it_wins_over_any_other_rule_and_the_model_is_told_why(agents, other, mode):
    graph, desk = agents({"t": [transfer(5, "x")]}, other, NEVER, mode=mode)
    assert still_waiting(desk) == []
    [(status, text)] = tool_results(graph)
    assert (status, "Not to x" in text, desk.automatic.suspended(ADMIN)) == ("error", True, {})


def test_one_forbidden_call_rejects_its_batch_and_a_doubtful_one_goes_to_people(agents):
    doubtful = {"case": [transfer(5, " X")], "missing": [["transfer", {"amount": 5}]]}
    calls = {"t": [transfer(5), transfer(500, "x")], "list": [transfer(5, ["a", "x"])], "fine": [transfer(5)]}
    graph, desk = agents(calls | doubtful, SMALL, NEVER)
    assert still_waiting(desk) == sorted(doubtful)
    assert all("“Never” may forbid" in desk.reviews.review(ADMIN, item.id).warnings[0] for item in listed(desk))
    assert [status for name in calls for status, _ in tool_results(graph, name)] == ["error"] * 3 + ["success"]


def test_no_person_approves_it_first_or_edits_a_call_into_it(agents):
    _, desk = agents({"t": [transfer(5, "x")], "u": [transfer(5)]}, NEVER)
    barred, other = (item.id for item in sorted(listed(desk), key=lambda item: item.thread_id))
    edit = Reply(action="edit", fields={"args": {"account": "x", "amount": 5}})
    for pause_id, reply in ((barred, APPROVE), (other, edit)):
        with pytest.raises(NotAllowed, match="rejects this: Not to x"):
            desk.voting.vote(ADMIN, pause_id, reply)
    assert "approve" not in [offer.action for offer in desk.reviews.review(REVIEWER_1, barred).card.offers]
    desk.queue.claim(REVIEWER_2, barred)
    assert still_waiting(desk) == ["u"]


def test_it_wins_over_a_refund_tier_that_needs_nobody(make_desk):
    desk = make_desk(policy={"rules": [BLOCKED]})
    waiting(desk, "bad", "5"), waiting(desk, "good", "5")
    assert (still_waiting(desk), payouts(desk)) == ([], [("good", 5_00)])
    assert records(desk).ledger.refund("bad").decided_by == ["rule: Blocked"]


def test_it_is_tried_on_what_people_and_tiers_approved(desk):
    waiting(desk, "tiny", "5"), decide(desk, waiting(desk, "fine", "30"))
    misses, summary = replay(desk, '[[rules]]\nname = "No"\nnode = "refund/approve"\nreject = "No"', adds=True)
    assert sorted((miss.would_be, miss.decided_by) for miss in misses) == [
        ("rejected", []),
        ("rejected", ["reviewer-1"]),
    ]
    assert (summary.blocked, summary.misses, summary.saved, dict(summary.amounts)) == (2, 0, 1, {})


@pytest.mark.parametrize(
    ("value", "is_rejected"),
    [
        ({"tool": "transfer", "args": {"account": "x"}}, True),
        ({"question": "Go?", "call": {"name": "transfer", "arguments": '{"account": "x"}'}}, True),
        ([{"action": "transfer", "account": "x"}], True),
        ({"tool": "transfer", "args": {"account": "a"}, "earlier": [{"tool": "transfer", "account": "x"}]}, False),
    ],
)
def test_a_call_counts_in_any_shape_that_the_question_gives_it(value, is_rejected):
    assert (
        bool(Policy(rules=[NEVER]).rejecting(format_of(Pause.asking(value, ("ask",))), "default", None)) == is_rejected
    )


def test_a_question_with_no_way_of_saying_no_is_left_to_people():
    policy, pause = Policy(rules=[{"name": "No", "node": "ask", "reject": "No"}]), Pause.asking("?", ("ask",))
    typed = replace(pause, response_schema={"type": "integer"})
    assert [bool(policy.rejecting(format_of(each), "default", None)) for each in (pause, typed)] == [True, False]


@pytest.mark.parametrize(
    ("rule", "why"),
    [
        ({"reject": "No"}, "needs a condition"),
        ({"tool": "t", "reject": True}, "write the reason"),
        ({"tool": "t", "reject": " "}, "write the reason"),
        ({"tool": "t", "reject": "No", "automatic": True}, "cannot go with reject"),
        ({"tool": "t", "reject": "No", "approvers": 2}, "needs nobody"),
        ({"field": "args.a", "reject": "No"}, "field needs"),
    ],
)
def test_a_rule_that_may_not_mean_what_it_says_is_refused(rule, why):
    with pytest.raises(BadInput, match=why):
        load_settings(policy={"rules": [{"name": "Odd", **rule}]})
