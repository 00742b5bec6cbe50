"""The desks that commit 93b3390 made still open, keep their records, and can be finished. Their data is generated."""

import json
from contextlib import ExitStack
from dataclasses import replace

import pytest
from langgraph.types import Command

from pausedesk.errors import KeyReused
from pausedesk.history.audit import Filter
from pausedesk.store.desk.insights import Period
from tests.fixtures.released_desks import app
from tests.support.acting import ADMIN, APPROVE, REJECT, REVIEWER_1, REVIEWER_2, decide, listed, payouts
from tests.support.calling import OIDC
from tests.support.desks import open_desk
from tests.support.foreign import config
from tests.support.handing import APPLICATION, client_of
from tests.support.released import check_unchanged, desk_sql, facts_of, move_to_postgres, restore

REFUNDS, REPORTS = facts_of("released_desks/refunds"), facts_of("released_desks/reports")
on_both_databases = pytest.mark.parametrize("database", ["sqlite", "postgres"])


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def stored(request, database, place):
    with ExitStack() as stack:

        def open_stored(name, **settings):
            restore(place, f"released_desks/{name}")
            if database == "postgres":
                move_to_postgres(place, stack.enter_context(request.getfixturevalue("postgres").database()))
            return stack.enter_context(open_desk(place.settings(**settings)))

        yield open_stored


def said(desk, pause_id):
    return [(each.author, each.text) for each in desk.queue.comments(ADMIN, pause_id)]


@pytest.mark.journey
@on_both_databases
def test_the_refunds_keep_their_records_and_each_is_paid_once(stored):
    check_unchanged(desk := stored("refunds"), REFUNDS)
    days = desk.insights.report(ADMIN, Period()).per_day
    assert {row["verdict"]: row["decisions"] for row in days} == {"approved": 2, "lowered": 1, "rejected": 2}
    desk.applier.apply("refund-recorded")
    assert decide(desk, REFUNDS["ids"]["overdue"]).status == "applied"
    assert decide(desk, REFUNDS["ids"]["half-approved"], who=REVIEWER_2).decided_by == ["reviewer-1", "reviewer-2"]

    assert listed(desk, lanes=("waiting", "trouble", "decided")) == []
    paid = {"automatic": 1000, "paid": 6000, "lowered": 4000, "retried": 2000}
    assert sorted(payouts(desk)) == sorted(
        (paid | {"recorded": 7550, "overdue": 4500, "half-approved": 125000}).items()
    )
    assert desk.audit.verify(ADMIN, REFUNDS["audit_head"]).problem is None


@on_both_databases
def test_keys_comments_and_passed_deadlines_are_remembered(stored):
    desk, ids = stored("refunds"), REFUNDS["ids"]
    paid = desk.voting.vote(REVIEWER_1, ids["paid"], replace(APPROVE, key="pay"))
    assert paid.decision.id == REFUNDS["decisions"][ids["paid"]]["id"]
    half = desk.voting.vote(REVIEWER_1, ids["half-approved"], replace(APPROVE, key="half"))
    assert (half.votes, half.needed, half.voided, half.decision) == (1, 2, ("reviewer-2",), None)
    with pytest.raises(KeyReused):
        desk.voting.vote(REVIEWER_1, ids["half-approved"], replace(REJECT, key="half"))

    # That commit kept the text only masked, so nothing shows that this is the same. It is not added again.
    with pytest.raises(KeyReused):
        desk.queue.comment(REVIEWER_1, ids["overdue"], "I have written to customer-overdue", "first-comment")
    assert said(desk, ids["overdue"]) == [("reviewer-1", "I have written to ••••••"), ("reviewer-2", "No reply yet")]
    assert said(desk, ids["paid"]) == [("reviewer-2", "The parcel came back")]

    desk.indexer.catch_up()
    desk.chores["deadlines"].run()
    passed = [each for each in desk.audit.as_stored(ADMIN, Filter()) if each.action == "deadline passed"]
    assert sorted(each.pause_id for each in passed) == sorted([ids["expired"], ids["overdue"]])


def test_a_session_and_a_token_still_name_their_person(stored):
    people = {"stays@desk.example": {"roles": ["admin"]}}
    desk = stored("refunds", oidc=OIDC, groups={"refunds": {"roles": ["reviewer"]}}, people=people)
    stays, left = (desk.sessions.person(desk.sessions.find(REFUNDS["cookies"][name])) for name in ("stays", "left"))
    # Nothing says that its address was verified, so it has only its groups' roles.
    assert (stays.name, stays.roles, desk.access.may(stays, "decide")) == ("stays@desk.example", {"reviewer"}, True)
    assert not desk.access.may(left, "read")
    holder = desk.tokens.holder(REFUNDS["token"])
    assert (holder.name, holder.roles) == ("reviewer-2", {"reviewer"})


@pytest.mark.journey
@on_both_databases
def test_the_hand_off_keeps_its_records_and_its_application_finishes_each_thread(stored, place):
    check_unchanged(desk := stored("reports"), REPORTS)
    ids, out = REPORTS["ids"], REPORTS["out"]
    assert list(desk.automatic.suspended(ADMIN)) == ["Small invoices"]
    desk.automatic.enforce()
    assert [each.id for each in listed(desk)] == [ids["small"]]
    desk.voting.vote(REVIEWER_1, ids["small"], APPROVE)

    with place.app_saver() as saver, client_of(desk, checkpointer=saver) as client:
        graph = app.builder.compile(saver)
        # Its taker has the client of that time, and so gives no evidence.
        graph.invoke(Command(resume=out["resume"]), config("out"))
        client.report(saver, "out")
        desk.feed.outcome(APPLICATION, out["decision"], out["receipt"], None)
        for name in ("recorded", "small"):
            with client.next_decision(thread_id=name, timeout=30) as decision:
                graph.invoke(decision.command, config(name))
        paid = {name: graph.get_state(config(name)).values["paid"] for name in ids}

    assert paid == {"paid": 6000, "rejected": None, "out": 4000, "recorded": 8000, "small": 3000}
    assert {desk.results.latest(ADMIN, pause_id).status for pause_id in ids.values()} == {"applied"}
    assert desk.audit.verify(ADMIN, REPORTS["audit_head"]).problem is None


def test_a_masked_question_stays_masked(stored):
    desk = stored("reports")
    rows = json.dumps(list(desk.record.data_set(ADMIN, Period()).rows), default=str, ensure_ascii=False)
    assert (rows.count('"details": {"iban": "••••••"}'), "GB00TEST" in rows) == (4, False)
    assert said(desk, REPORTS["ids"]["small"]) == [("reviewer-2", "Is •••••• theirs?")]


def test_nothing_that_the_desk_decides_by_is_read_from_the_audit_trail(stored, place):
    desk, ids = stored("refunds"), REFUNDS["ids"]
    desk.indexer.catch_up()
    desk.queue.comment(REVIEWER_2, ids["half-approved"], "Agreed", "comment")
    first = desk.voting.vote(REVIEWER_2, ids["half-approved"], vote := replace(APPROVE, key="vote"))
    cases, report = list(desk.record.cases(ADMIN, Period())), desk.insights.report(ADMIN, Period())
    desk_sql(place, "DROP TRIGGER desk_audit_no_delete")
    desk_sql(place, "DELETE FROM desk_audit")

    desk.queue.comment(REVIEWER_2, ids["half-approved"], "Agreed", "comment")
    assert said(desk, ids["half-approved"]) == [("reviewer-2", "Agreed")]
    assert desk.voting.vote(REVIEWER_2, ids["half-approved"], vote) == first
    assert list(desk.record.cases(ADMIN, Period())) == cases
    assert desk.insights.report(ADMIN, Period()).by_reviewer == report.by_reviewer
    desk.chores["deadlines"].run()
    assert desk_sql(place, "SELECT action FROM desk_audit") == []
