"""The insights, against figures worked out from what the test itself did."""

import random
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy
import pytest

from pausedesk.graphs.attached import Attached
from pausedesk.models.data import DISPLAY_LIMIT, now
from pausedesk.models.days import Days
from pausedesk.models.decisions import Reply
from pausedesk.store.desk.insights import Period
from pausedesk.store.desk.tables import decisions, votes
from pausedesk.store.desk.tables import pauses as pauses_table
from tests.support.acting import (
    ADMIN,
    ANALYST,
    CONTINUE,
    REJECT,
    add_payment,
    decide,
    pauses,
    person,
    request_refund,
    value,
    waiting,
)
from tests.support.demos import launch
from tests.support.records import records
from tests.support.shapes import asks, chain

pytestmark = pytest.mark.both_databases

FIRST_DAY = datetime(2026, 3, 1, tzinfo=UTC)


@dataclass
class Done:
    verdict: str
    people: list
    tier: str
    at: datetime
    seconds: int


def rewrite(desk, table, where, **values):
    with records(desk).database.write() as connection:
        assert connection.execute(table.update().where(where).values(values)).rowcount == 1


def pace(done):
    seconds = [each.seconds for each in done]
    return {
        "decisions": len(done),
        "approval_rate": pytest.approx(numpy.mean([each.verdict == "approved" for each in done])),
        "median_seconds": pytest.approx(numpy.median(seconds)),
        "p90_seconds": pytest.approx(numpy.percentile(seconds, 90)),
        "approved_or_rejected": len(done),
        "changed": sum(each.verdict == "lowered" for each in done),
    }


def test_decisions_and_refunds_equal_an_independent_calculation(desk):
    chance, done, paid = random.Random(4), [], {"GBP": [Decimal("7.25")], "EUR": []}
    add_payment(desk, "automatic"), request_refund(desk, "automatic", "7.25", "automatic")
    for n in range(18):
        currency, large, approve = chance.choice(["GBP", "EUR"]), chance.random() < 0.3, chance.random() < 0.7
        amount = Decimal(chance.randint(30_00, 900_00) + 1000_00 * large) / 100
        add_payment(desk, f"P{n}", "5000", currency)
        pause_id = request_refund(desk, f"R{n}", str(amount), f"P{n}", currency=currency)
        people = chance.sample(["reviewer-1", "reviewer-2", "reviewer-3"], 2 if large and approve else 1)
        amount -= n % 3
        for name in people:
            decide(
                desk,
                pause_id,
                Reply(action="approve", amount=str(amount), reason="r") if approve else REJECT,
                person(name),
            )
        paid[currency] += [amount] * approve
        # The first and the last moment of a day, as well as any other.
        at = FIRST_DAY + timedelta(days=n % 4, microseconds=chance.choice([0, -1, 7 * 10**9]))
        tier = f"{currency} {'above' if large else 'up to'} 1,000"
        verdict = "rejected" if not approve else "lowered" if n % 3 else "approved"
        done.append(Done(verdict, people, tier, at, chance.randint(1, 200_000)))
        asked = at - timedelta(seconds=done[-1].seconds)
        rewrite(desk, decisions, decisions.c.pause_id == pause_id, asked_at=asked, decided_at=at)
        for name in people:
            rewrite(desk, votes, (votes.c.pause_id == pause_id) & (votes.c.voter == name), at=at)

    two = (date(2026, 3, 2), date(2026, 3, 3))
    for days in (Days(), Days(*two), Days(*two, ZoneInfo("Asia/Tokyo")), Days(*two, ZoneInfo("America/Los_Angeles"))):
        inside = [each for each in done if not days or each.at.astimezone(days.zone).date() in two]
        report = desk.insights.report(ANALYST, period := Period(days=days))
        assert report.overall == pace(inside)
        assert {(row["day"], row["verdict"]): row["decisions"] for row in report.per_day} == Counter(
            (each.at.astimezone(days.zone).date(), each.verdict) for each in inside
        )
        assert report.by_reviewer == [
            {"reviewer": name, **pace([each for each in inside if name in each.people])}
            for name in sorted({name for each in inside for name in each.people})
        ]
        assert report.by_tier == [
            {"tier": tier, **pace([each for each in inside if each.tier == tier])}
            for tier in sorted({each.tier for each in inside})
        ]
    assert desk.refunds.book.paid(ANALYST, period) == []
    assert desk.refunds.book.paid(ANALYST, Period(graph="refund")) == [
        {"currency": currency, "refunds": len(paid[currency]), "amount": sum(paid[currency])}
        for currency in ("EUR", "GBP")
    ]
    other = desk.insights.report(ANALYST, Period(graph="editorial"))
    assert (
        desk.refunds.book.paid(ANALYST, Period(graph="editorial")),
        other.per_day,
        other.overall["median_seconds"],
    ) == ([], [], None)


def test_the_backlog_is_counted_by_age_whatever_the_period(desk):
    hours = {}
    for n, age in enumerate([0, 0.9, 1.1, 5, 23, 71, 169, 900]):
        add_payment(desk, f"P{n}")
        hours[request_refund(desk, f"R{n}", payment_id=f"P{n}")] = age
    desk.indexer.catch_up()
    for pause_id, age in hours.items():
        rewrite(desk, pauses_table, pauses_table.c.id == pause_id, since=now() - timedelta(hours=age))
    backlog = desk.insights.report(ANALYST, Period(days=Days(last=date(2020, 1, 1)))).backlog
    assert {row["age"]: row["waiting"] for row in backlog} == {
        "under 1 h": 2,
        "1–4 h": 1,
        "4–24 h": 2,
        "1–3 days": 1,
        "3–7 days": 0,
        "over 7 days": 2,
    }


def test_a_failure_is_counted_at_its_node_while_it_lasts_and_once_it_is_retried(desk):
    for n in range(2):
        add_payment(desk, f"P{n}")
        records(desk).provider.fail(f"R{n}", "timeout", 5)
        request_refund(desk, f"R{n}", "5.00", f"P{n}")
    decide(desk, pauses(desk, "refund-R0")[0].id, CONTINUE)
    decide(desk, launch(desk, "editorial").pauses[0].id, CONTINUE)
    desk.indexer.catch_up()
    report = desk.insights.report(ANALYST, Period())
    assert report.failures == [
        {"source": "default", "graph": "refund", "node": "fall_back", "failing": 1, "retried": 1}
    ]
    assert [report.overall[key] for key in ("decisions", "approval_rate", "approved_or_rejected")] == [1, None, 0]


def test_another_teams_work_is_in_no_figure(desk):
    north = person("reviewer-1", teams=["north"])
    add_payment(desk, amount="500.00")
    decide(desk, request_refund(desk, who=ADMIN, team="north"), who=north)
    request_refund(desk, "R2", who=ADMIN, team="north")
    desk.indexer.catch_up()
    for who, seen in ((north, 1), (ADMIN, 1), (ANALYST, 0)):
        report = desk.insights.report(who, Period())
        counts = (
            report.backlog[0]["waiting"],
            report.overall["decisions"],
            len(desk.refunds.book.paid(who, Period())),
            len(report.by_tier),
        )
        assert counts == (seen,) * 4


@pytest.mark.parametrize("note", ["short", "long" * DISPLAY_LIMIT], ids=["whole", "cut"])
def test_what_is_edited_or_partly_rejected_is_no_plain_approval(make_desk, note):
    call, yes, no = {"name": "send", "args": {"to": "a", "note": note}}, {"type": "approve"}, {"type": "reject"}
    question = {
        "action_requests": [call, call],
        "review_configs": [{"action_name": "send", "allowed_decisions": ["approve", "edit", "reject"]}],
    }
    graph = Attached(name="calls", graph=chain(ask=asks(question)).compile())
    desk = make_desk([graph], mask=["to"])
    same, other = ({"type": "edit", "edited_action": call | {"args": call["args"] | {"to": to}}} for to in "ab")
    for choices in ([yes, yes], [yes, same], [yes, other], [yes, no], [no, no]):
        decide(desk, launch(desk, "calls", {}).pauses[0].id, value({"decisions": choices}))
    report = desk.insights.report(ANALYST, Period())
    verdicts = Counter(row["verdict"] for row in report.per_day for _ in range(row["decisions"]))
    assert verdicts == {"approved": 2, "edited": 1, "partly rejected": 1, "rejected": 1}
    for row in (report.overall, *report.by_reviewer, *report.by_tier):
        assert (row["approval_rate"], row["approved_or_rejected"], row["changed"]) == (0.4, 5, 2)


def test_a_lowering_vote_is_no_plain_approval_while_it_waits_for_another(desk):
    decide(desk, waiting(desk, "R1", "2000"), Reply(action="approve", amount="1500", reason="Part came back"))
    report = desk.insights.report(ANALYST, Period())
    assert ([(row["approval_rate"], row["changed"]) for row in report.by_reviewer], report.per_day) == ([(0, 1)], [])
