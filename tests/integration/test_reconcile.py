"""The ledger against the provider, in both directions."""

import json
import random
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from pausedesk.errors import NotAllowed
from pausedesk.models.days import Days
from tests.support.acting import ADMIN, ANALYST, add_payment, decide, listed, person, request_refund
from tests.support.records import records
from tests.support.stripes import FaultyStripe, charge, environment, paying_through, stateful_mock


@pytest.fixture
def server():
    with FaultyStripe() as server:
        server.currencies, server.page_size = dict.fromkeys(("P1", "P2", "pi_3"), "gbp"), 2
        yield server


@pytest.fixture
def desk(make_desk, server):
    """R1 has been paid, as re_1."""
    desk = make_desk(**paying_through(server.url))
    add_payment(desk)
    request_refund(desk, amount="10")
    return desk


def differences(desk, who=ADMIN, **options):
    found = desk.refunds.book.reconcile(who, **options).differences
    return [(d.kind, d.request_id, d.provider_id, d.ledger, d.provider) for d in found]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda s: s.refunds.clear(), ("not_at_provider", "R1", "re_1", "£10.00 succeeded", "no such refund")),
        (lambda s: s.refunds[0].update(status="failed"), ("status", "R1", "re_1", "£10.00 succeeded", "£10.00 failed")),
        (lambda s: s.refunds[0].update(amount=11_00), ("amount", "R1", "re_1", "£10.00 succeeded", "£11.00 succeeded")),
        (lambda s: s.refund("P1", 10_00, "R1"), ("duplicate", "R1", "re_2", "£10.00 succeeded", "£10.00 succeeded")),
        (lambda s: s.refund("P1", 5_00), ("not_in_ledger", None, "re_2", "no such refund", "£5.00 succeeded")),
        (lambda s: s.refund("P9", 5_00, "R9"), ("not_in_ledger", "R9", "re_2", "no such refund", "£5.00 succeeded")),
        (lambda s: s.refund("P9", 5_00, "R1"), ("not_in_ledger", "R1", "re_2", "no such refund", "£5.00 succeeded")),
    ],
)
def test_each_kind_of_difference_is_listed_and_nothing_is_changed(desk, server, change, expected):
    assert differences(desk) == []
    change(server)
    before = records(desk).audit.verify().head
    assert differences(desk) == [expected]
    assert (records(desk).audit.verify().head, len(server.posts)) == (before, 1)


def test_refunds_that_the_import_counted_and_those_of_other_payments_are_no_difference(desk, server):
    add_payment(desk, "ch_of_pi_3", refunded_elsewhere=30_00)
    for payment_id, amount, status in [("pi_3", 10_00, "succeeded"), ("pi_3", 20_00, "pending"), ("pi_3", 1, "failed")]:
        server.refund(payment_id, amount, status=status)
    server.refund("P9", 5_00)
    assert desk.refunds.book.reconcile(ADMIN).summary == (
        "Refunds that match: 1. Differences: none. Payments whose refunds outside the desk match: 1. "
        "Not compared, being refunds of payments that the ledger does not have: 1."
    )
    server.refund("pi_3", 1_00)
    assert differences(desk) == [
        ("refunded_elsewhere", None, None, "£30.00 refunded outside the desk", "£31.00 refunded outside the desk")
    ]


@pytest.mark.both_databases
def test_settling_takes_over_states_and_outside_refunds_and_lowers_the_ceiling(desk, server):
    server.refunds[0]["status"] = "failed"
    server.refund("P1", 100_00)
    with pytest.raises(NotAllowed):
        differences(desk, ANALYST, settle=True)
    assert (differences(desk, settle=True), records(desk).ledger.refund("R1").status) == ([], "failed")
    request_refund(desk, "R2", "20.01")
    assert records(desk).ledger.refund("R2").detail == "More than is left: £20.00 of the payment remains"
    assert records(desk).audit.verify().problem is None


def test_a_person_sees_only_the_differences_of_their_teams(desk, server):
    add_payment(desk, "P2")
    request_refund(desk, "R2", "10", "P2", who=ADMIN, team="north")
    server.refunds.clear()
    assert [found[1] for found in differences(desk, ANALYST)] == ["R1"]
    assert [found[1] for found in differences(desk, person("n", teams=["north"]))] == ["R1", "R2"]


@pytest.mark.both_databases
def test_the_command_reconciles_the_sandbox_too(make_desk, place):
    desk = make_desk()
    add_payment(desk)
    request_refund(desk, amount="10")
    assert place.run("reconcile").stderr == "Refunds that match: 1. Differences: none.\n"
    add_payment(desk, "P2", refunded_elsewhere=5_00)
    with records(desk).database.write() as connection:
        connection.exec_driver_sql("UPDATE sandbox_payouts SET request_id = 'R7'")
    found = json.loads(place.run("reconcile", "--json", status=1).stdout)
    assert [(item["kind"], item["request_id"]) for item in found] == [
        ("not_at_provider", "R1"),
        ("not_in_ledger", "R7"),
        ("refunded_elsewhere", None),
    ]


def test_a_provider_that_is_down_is_an_error_and_never_a_clean_result(desk, server, place):
    server.blind = True
    assert place.run("reconcile", status=1, env=environment(server.url)).stderr.endswith("503: Unavailable\n")


@pytest.mark.server
def test_a_generated_day_is_paid_through_the_mock_and_reconciles_clean(make_desk, place):
    dice = random.Random(5)
    with stateful_mock() as (url, api):
        paid = {charge(api, amount): amount for amount in [dice.randrange(20, 3000) * 100 for _ in range(15)]}
        asked = [(name, paid[name] // dice.choice((2, 4, 100))) for name in dice.choices(list(paid), k=30)]
        # With these the account's list has a second page.
        unrelated = charge(api, 100_00)
        for _ in range(100):
            api.refunds.create({"charge": unrelated, "amount": 1})
        rows = "".join(f"{name},{amount / 100:.2f},GBP\n" for name, amount in paid.items())
        (place.folder / "payments.csv").write_text(f"id,amount,currency\n{rows}")
        rows = "".join(f"R{n},{name},{amount / 100:.2f},GBP\n" for n, (name, amount) in enumerate(asked))
        (place.folder / "requests.csv").write_text(f"id,payment_id,amount,currency\n{rows}")
        place.run("import", "payments", "payments.csv", env=environment(url))
        place.run("import", "refunds", "requests.csv", env=environment(url))
        desk = make_desk(**paying_through(url))
        for name in ("reviewer-1", "reviewer-2"):
            for item in listed(desk):
                decide(desk, item.id, who=person(name))
        left, count = dict(paid), 0
        for name, amount in asked:
            if amount <= left[name]:
                left[name], count = left[name] - amount, count + 1
        assert {name: paid[name] - api.charges.retrieve(name).amount_refunded for name in paid} == left
        said = place.run("reconcile", env=environment(url)).stderr
    assert said.startswith(f"Refunds that match: {count}. Differences: none.")
    assert said.endswith("does not have: 100.\n")


@pytest.mark.parametrize("provider", ["sandbox", "stripe"])
def test_today_is_the_readers_and_a_comparison_of_nothing_is_not_clear(make_desk, server, provider):
    desk = make_desk(**(paying_through(server.url) if provider == "stripe" else {}))
    add_payment(desk)
    request_refund(desk, amount="10")
    # At any moment, one of these has another date than UTC.
    for zone in map(ZoneInfo, ("Pacific/Kiritimati", "Pacific/Pago_Pago")):
        today = records(desk).ledger.refund("R1").sent_at.astimezone(zone).date()
        found = desk.refunds.book.reconcile(ADMIN, days=Days(today, today, zone))
        assert (found.is_clear, found.matched, f"to {today} ({zone})" in found.summary) == (True, 1, True)
        for other in (today - timedelta(days=1), today + timedelta(days=1)):
            found = desk.refunds.book.reconcile(ADMIN, days=Days(other, other, zone))
            assert (found.is_clear, found.summary.partition(":")[0]) == (False, "Nothing was compared")
