"""Short ways for tests to act on a desk."""

from pausedesk.models.decisions import Reply
from pausedesk.models.inbox import PauseQuery
from pausedesk.models.money import to_minor
from pausedesk.models.people import Person
from pausedesk.models.refunds import Payment
from tests.support.records import records


def person(name, *roles, teams=()):
    return Person(name=name, roles=frozenset(roles or ["reviewer"]), teams=frozenset(teams))


REVIEWER_1, REVIEWER_2 = person("reviewer-1"), person("reviewer-2")
DEVELOPER, ANALYST, ADMIN = person("developer", "developer"), person("analyst", "analyst"), person("admin", "admin")
APPROVE, CONTINUE = Reply(action="approve"), Reply(action="continue")
REJECT = Reply(action="reject", reason="not justified")


def value(answer):
    return Reply(action="value", value=answer)


def add_payment(desk, payment_id="P1", amount="120.00", currency="GBP", customer=None, **more):
    customer = customer or f"customer-{payment_id}"
    payment = Payment(
        payment_id=payment_id, customer_id=customer, amount=to_minor(amount, currency), currency=currency, **more
    )
    assert records(desk).ledger.payments.add([payment]) == [True]


def request_refund(desk, request_id="R1", amount="45.00", payment_id="P1", *, who=DEVELOPER, team=None, **more):
    """Launch a refund and run it. Returns the id of its pause, if it has one."""
    given = {"request_id": request_id, "payment_id": payment_id, "amount": amount, "currency": "GBP"} | more
    thread_id = desk.launcher.launch(who, "refund", given, team=team).thread_id
    desk.applier.apply(thread_id)
    return next((pause.id for pause in pauses(desk, thread_id)), None)


def pauses(desk, thread_id):
    return desk.history.thread(ADMIN, thread_id).pauses


def decide(desk, pause_id, reply=APPROVE, who=REVIEWER_1):
    """Vote and apply. Returns the decision as it ended, or None if more votes are needed."""
    desk.indexer.catch_up()
    if (decision := desk.voting.vote(who, pause_id, reply).decision) is None:
        return None
    desk.applier.apply(decision.thread_id)
    return desk.results.latest(ADMIN, pause_id)


def listed(desk, who=ADMIN, **query):
    desk.indexer.catch_up()
    return desk.inbox.page(who, PauseQuery(**query)).items


def payouts(desk):
    """What the provider itself says that it paid."""
    return [(payout.request_id, payout.amount) for payout in records(desk).provider.payouts()]


def waiting(desk, request_id, amount, **more):
    """A refund on a payment of its own. Returns the id of its pause."""
    add_payment(desk, request_id, "5000.00")
    return request_refund(desk, request_id, amount, request_id, **more)
