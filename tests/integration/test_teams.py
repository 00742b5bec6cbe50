"""What one team learns of another, and who sees and decides what is overdue."""

import re
from datetime import timedelta

import pytest

from pausedesk.errors import NotAllowed, NotFound, Refused
from pausedesk.history.audit import Filter
from pausedesk.refunds.files.cells import ReadOptions
from pausedesk.store.desk.thread_list import ThreadQuery
from tests.support.acting import (
    ADMIN,
    APPROVE,
    REJECT,
    add_payment,
    decide,
    listed,
    payouts,
    person,
    request_refund,
    waiting,
)
from tests.support.demos import launch, say
from tests.support.desks import open_desk
from tests.support.reading import read_payments, read_requests
from tests.support.records import records
from tests.support.seeing import links, lists, showing
from tests.support.shapes import asks, chain, notes

MARKER = "zq7"
NORTH, SOUTH = (person(name, "reviewer", "developer", teams=[name[:-2]]) for name in ("north-1", "south-1"))
PEOPLE = {who.name: {"roles": who.roles, "teams": who.teams} for who in (NORTH, SOUTH)}
_TIMES = re.compile(r'\d+ (s|min)\b|"at": [\d.]+|wait_seconds\S* [\d.e-]+|"digest": "\w+"|\$\$ID-\w+|just now')


def plant(desk):
    """One of everything in the south, each with the marker in it. Gives the ids of the threads and of the pauses."""
    south, colleague = person(f"{MARKER}-asker", "developer", teams=["south"]), person(f"{MARKER}-1", teams=["south"])
    text = "id,amount,currency\n" + "".join(f"{MARKER}-P{n},5000.00,GBP\n" for n in range(5))
    desk.refunds.imports.payments(south, f"{MARKER}.csv", read_payments(text.encode(), "in.csv", ReadOptions()))
    records(desk).provider.fail(f"{MARKER}-3", "timeout", 9)
    records(desk).provider.fail(f"{MARKER}-4", "decline")
    asked = [
        request_refund(desk, f"{MARKER}-{n}", amount, f"{MARKER}-P{n}", who=south, reason=MARKER)
        for n, amount in enumerate(("45", "2000", "50", "10", "10"))
    ]
    (
        decide(desk, asked[0], who=colleague),
        decide(desk, asked[1], who=colleague),
        decide(desk, asked[2], REJECT, colleague),
    )
    desk.queue.comment(colleague, asked[1], MARKER)
    with pytest.raises(NotAllowed):
        desk.voting.vote(south, asked[1], APPROVE)
    demo = launch(desk, "editorial", who=south, thread_id=f"{MARKER}-demo")
    desk.tokens.create(ADMIN, colleague)
    desk.launcher.launch(south, "sticker", desk.registry.get("sticker").example, thread_id=f"{MARKER}-starting")
    return [*(f"refund-{MARKER}-{n}" for n in range(5)), demo.id], [*filter(None, asked), demo.pauses[0].id]


@pytest.mark.slow
@pytest.mark.both_databases
def test_another_teams_marker_and_counts_are_on_no_page_route_or_export(make_desk):
    desk = make_desk(people=PEOPLE)
    decide(desk, waiting(desk, "own-1", "45", who=ADMIN, team="north"), who=NORTH)
    waiting(desk, "own-2", "45", who=ADMIN, team="north")

    def seen():
        counts = (
            desk.launcher.starting(NORTH),
            desk.audit.verify(NORTH).entries,
            desk.refunds.book.reconcile(NORTH).summary,
        )
        return {place: _TIMES.sub("", text).splitlines() for place, text in lists(desk, NORTH.name).items()}, counts

    before, (threads, pauses) = seen(), plant(desk)
    after = seen()
    assert after[1] == before[1]
    for place, text in after[0].items():
        assert text == before[0][place], place
    for place, text in links(desk, NORTH.name, threads, pauses).items():
        # Nothing comes back but the id that was asked for. The first two launches are the north's own.
        assert showing(MARKER, {place: re.sub(rf"(refund-)?{MARKER}-(\d|demo)(\\?'|&#39;)", "", text)}) == {}
        assert "closed" not in text.lower() or "launches" in place, place
    assert len(showing(MARKER, lists(desk, SOUTH.name) | links(desk, SOUTH.name, threads, pauses))) > 40


def test_a_look_alike_in_another_team_is_flagged_and_not_named(desk):
    add_payment(desk)
    request_refund(desk, MARKER, who=SOUTH)
    flags = desk.reviews.review(NORTH, request_refund(desk, who=NORTH)).question.request.flags
    assert flags[0] == "Looks like another team's request: same payment, same amount"


def test_what_a_person_of_one_team_makes_is_that_teams(desk):
    add_payment(desk)
    sheet = read_requests(b"id,payment_id,amount,currency\nR2,P1,30.00,GBP\n", "in.csv", ReadOptions())
    made = [*desk.refunds.imports.requests(NORTH, sheet).launches, desk.refunds.samples.scenario(NORTH, "Automatic")]
    assert {each.team for each in (*made, launch(desk, "editorial", who=NORTH))} == {"north"}
    both = person("both", "developer", teams=["north", "south"])
    assert [launch(desk, "editorial", who=both).team, launch(desk, "editorial", who=NORTH, team="").team] == [
        None,
        None,
    ]


def test_a_thread_keeps_its_team_and_owner_after_pruning(postgres_place):
    with postgres_place.app_saver() as saver, open_desk(postgres_place.settings(foreign=True)) as desk:
        graph = chain(ask=asks("ask"), ship=notes("sent")).compile(saver)
        graph.invoke({"order": "A"}, {"configurable": {"thread_id": "t", "team": "south", "user_id": "owner-1"}})
        desk.indexer.catch_up()
        graph.invoke({"order": "B"}, {"configurable": {"thread_id": "t"}})
        saver.prune(["t"])
        thread = desk.history.thread(ADMIN, "t")
        assert (thread.team, thread.owner, len(list(saver.list(None)))) == ("south", "owner-1", 1)
        assert (listed(desk, NORTH), desk.threads.page(NORTH, ThreadQuery(), limit=1).total) == ([], 0)


def tier(deadline):
    terms = {"approvers": 1, "role": "finance", "deadline": deadline, "escalate_to": "controller"}
    return {"tiers": {"GBP": [terms]}}


@pytest.mark.journey
@pytest.mark.both_databases
def test_an_overdue_pause_reaches_its_escalation_role_in_any_team_and_over_any_claim(make_desk):
    controller, finance = person("controller-1", "controller"), person("finance-1", "finance", teams=["south"])
    early = make_desk(policy=tier("4h"))
    pause_id = waiting(early, "R1", "45", who=SOUTH)
    assert listed(early, controller) == []
    with pytest.raises(NotFound, match="not found, or not yours"):
        early.reviews.review(controller, pause_id)
    early.queue.claim(finance, pause_id)
    before = early.reviews.review(SOUTH, pause_id).card.who_can

    late = make_desk(policy=tier(timedelta(microseconds=1)))
    assert [item.id for item in listed(late, controller)] == [pause_id]
    after = late.reviews.review(SOUTH, pause_id).card.who_can
    assert ("controller" in before, "controller" in after, before != after) == (True, True, True)
    with pytest.raises(Refused, match="has claimed"):
        late.voting.vote(person("finance-2", "finance", teams=["south"]), pause_id, APPROVE)
    assert (decide(late, pause_id, who=controller).status, payouts(late)) == ("applied", [("R1", 45_00)])
    assert late.results.latest(controller, pause_id).decided_by == ["controller-1"]


def overdue_desk(make_desk):
    """Above 100, a refund needs two people and is escalated at once."""
    late = {"approvers": 2, "deadline": timedelta(microseconds=1), "escalate_to": "controller"}
    return make_desk(policy={"tiers": {"GBP": [{"up_to": 100, "approvers": 1}, late]}})


@pytest.mark.both_databases
def test_whoever_votes_on_an_escalated_refund_finds_it_and_no_other_of_that_team(make_desk):
    desk, controller = overdue_desk(make_desk), person("controller-1", "controller", "developer", teams=["north"])
    colleague = person("south-2", teams=["south"])
    decide(desk, waiting(desk, MARKER, "45", who=SOUTH), who=colleague)
    pause_id = waiting(desk, "R1", "450", who=SOUTH)
    for voter, status in ((controller, "reserved"), (colleague, "succeeded")):
        decide(desk, pause_id, who=voter)
        desk.indexer.catch_up()
        receipt, trail = desk.refunds.receipts.receipt(controller, "R1"), list(desk.audit.export(controller, Filter()))
        assert (receipt.refund.status, receipt.votes[0].actor) == (status, "controller-1")
        assert receipt.entries[-1] == desk.refunds.receipts.receipt(ADMIN, "R1").entries[-1]
        assert [row["action"] for row in trail if row["actor"] == "controller-1"] == ["vote"]
        assert {row["pause_id"] for row in trail if row["team"]} == {pause_id}
        assert [refund.request_id for refund in desk.refunds.book.all(controller)] == ["R1"]
        assert [row["thread_id"] for row in desk.threads.export(controller, ThreadQuery())] == ["refund-R1"]
        events = [event.title for step in desk.history.steps(controller, "refund-R1") for event in step.events]
        assert "controller-1" in str(events)
    with pytest.raises(NotFound):
        desk.refunds.receipts.receipt(controller, MARKER)
    for remedy in ("retry", "release", "again", "dismiss"):
        with pytest.raises(NotAllowed, match="another team's"):
            getattr(desk.refunds.remedies, remedy)(controller, "R1")
    assert (
        list(desk.refunds.book.all(NORTH)),
        desk.audit.page(NORTH, Filter(thread_id="refund-R1"), limit=1).total,
    ) == ([], 0)


def test_an_escalation_opens_one_refund_of_a_thread_that_made_several(make_desk):
    desk, controller = overdue_desk(make_desk), person("controller-1", "controller", teams=["north"])
    colleague = person("south-2", teams=["south"])
    add_payment(desk, amount="900.00")
    for amount, voters in (("45.00", [colleague]), ("450.00", [controller, colleague]), ("7.00", [])):
        [pause] = say(desk, f"Please refund {amount} GBP of payment P1.", who=SOUTH).pauses
        for voter in voters:
            decide(desk, pause.id, who=voter)
    [refund] = desk.refunds.book.all(controller)
    receipt = desk.refunds.receipts.receipt(controller, refund.request_id)
    told = str([receipt, *desk.audit.export(controller, Filter())])
    others = [each.request_id for each in desk.refunds.book.all(ADMIN) if each != refund]
    assert (refund.amount, len(receipt.votes), [other in told for other in others]) == (450_00, 2, [False, False])


def test_doctor_finds_terms_that_nobody_can_meet(make_desk):
    def problems(**people):
        desk = make_desk(policy=tier("4h"), people=people)
        desk.indexer.catch_up()
        return [finding.what for finding in desk.doctor.check(ADMIN).findings if finding.level == "problem"]

    assert ["finance" in (found := problems())[0], "escalates to" in found[1]] == [True, True]
    people = {"a": {"roles": ["finance"], "teams": ["north"]}, "b": {"roles": ["controller"]}}
    assert problems(**people) == []
    waiting(make_desk(policy=tier("4h")), "R1", "45", who=SOUTH)
    assert "someone in the team south with the role finance" in problems(**people)[0]


@pytest.mark.parametrize("invisible", ["\ufe0f", "\u200d", "\u00ad", "\u3164", "\U000e0041"])
def test_an_invisible_character_makes_no_second_approver(desk, invisible):
    pause_id = waiting(desk, "R1", "2000")
    decide(desk, pause_id)
    with pytest.raises(Refused, match="already voted"):
        desk.voting.vote(desk.settings.local_person(f"reviewer{invisible}-1"), pause_id, APPROVE)
