"""Notifications, as a webhook on loopback receives them."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import timedelta
from email.message import EmailMessage

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Message
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from pausedesk.channels import notices
from pausedesk.errors import BadInput, DeskError
from pausedesk.graphs.attached import Attached
from pausedesk.models.data import now
from pausedesk.refunds.files.cells import ReadOptions
from pausedesk.store.desk import outbox
from pausedesk.threads import indexer
from tests.support.acting import (
    ADMIN,
    APPROVE,
    DEVELOPER,
    REVIEWER_1,
    add_payment,
    decide,
    listed,
    pauses,
    payouts,
    request_refund,
)
from tests.support.foreign import config
from tests.support.in_slack import ASKS, ask
from tests.support.places import eventually
from tests.support.postgres import free_port
from tests.support.reading import read_requests
from tests.support.receiving import Receiver
from tests.support.records import records

URL = "https://desk.example"


@pytest.fixture
def receiver():
    with Receiver() as listening:
        yield listening


@pytest.fixture
def open_desk(make_desk, receiver):
    return lambda *graphs, **settings: make_desk(graphs, **{"notify": [receiver.url], "public_url": URL} | settings)


@pytest.fixture
def desk(open_desk):
    desk = open_desk(policy={"tiers": {"GBP": [{"approvers": 1, "deadline": "4h"}]}})
    add_payment(desk, amount="5000.00")
    desk.indexer.catch_up()
    return desk


@pytest.fixture
def after(monkeypatch):
    """Delivers now, and again once the given time has passed. Only the notices' clock moves."""
    clock = [now()]
    for module in (notices, outbox):
        monkeypatch.setattr(module, "now", lambda: clock[0])

    def deliver(desk, **passing):
        desk.notices.deliver()
        clock[0] += timedelta(**passing)
        desk.notices.deliver()

    return deliver


def one_node(node):
    return StateGraph(dict).add_node("only", node).add_edge(START, "only")


@pytest.mark.both_databases
def test_a_pause_is_told_once_when_new_and_once_when_overdue_with_a_link_and_no_state(desk, receiver, after):
    link = f"{URL}/review?pause={request_refund(desk, reason='arrived broken')}"
    after(desk, seconds=5)
    after(desk, hours=3)
    link += f"\ndefault · refund · £45.00 · low risk · due {listed(desk)[0].due_at:%Y-%m-%d %H:%M} UTC"
    assert receiver.messages == [("Pausedesk: 1 new request", f"New request: {link}")]
    for _ in range(3):
        after(desk, hours=2)
    assert receiver.messages[1:] == [("Pausedesk: 1 overdue request", f"Overdue request: {link}")]
    assert not any(text in json.dumps(receiver.tries) for text in ("broken", "customer", "refund-R1"))


def test_a_failed_run_is_told_without_its_error(open_desk, receiver, after):
    desk = open_desk(Attached(name="app", graph=one_node(lambda state: state["missing key"]).compile()))
    desk.applier.apply(desk.launcher.launch(DEVELOPER, "app", {"a": 1}, thread_id="t").thread_id)
    desk.indexer.catch_up()
    after(desk, seconds=5)
    link = f"{URL}/review?pause={pauses(desk, 't')[0].id}"
    assert receiver.messages == [("Pausedesk: 1 failed run", f"Failed run: {link}\ndefault · app")]


@pytest.mark.both_databases
def test_a_failed_payment_is_told_and_a_pause_that_is_already_decided_is_not(desk, receiver, after):
    records(desk).provider.fail("R1", "decline")
    pause_id = request_refund(desk)
    after(desk, seconds=1)
    decide(desk, pause_id)
    after(desk, seconds=5)
    assert receiver.messages == [("Pausedesk: 1 failed payment", f"Failed payment: {URL}/refunds?state=In+trouble")]


@pytest.mark.both_databases
def test_a_message_is_retried_ever_more_slowly_and_survives_a_restart(desk, open_desk, receiver, after):
    request_refund(desk)
    receiver.status = 500
    with pytest.raises(DeskError, match="entry 1 of notify") as failure:
        after(desk, seconds=5)
    assert "generated-secret" not in str(failure.value)
    tries = []
    for _ in range(4):
        with suppress(DeskError):
            after(desk, seconds=6)
        tries.append(len(receiver.tries))
    assert tries == [2, 2, 3, 3]

    receiver.status = 200
    for _ in range(2):
        after(open_desk(policy=desk.settings.policy), minutes=20)
    assert [title for title, _ in receiver.messages] == ["Pausedesk: 1 new request"]


@pytest.mark.both_databases
def test_a_message_whose_sender_died_is_sent_by_another_process(desk, open_desk, receiver, after, monkeypatch):
    def die(*_, **__):
        raise SystemExit

    request_refund(desk)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("apprise.Apprise.notify", die)
        after(desk, seconds=5)
    after(open_desk(policy=desk.settings.policy), minutes=3)
    assert len(receiver.messages) == 1


@pytest.mark.both_databases
def test_a_target_that_fails_keeps_nothing_from_the_others(open_desk, receiver, after):
    with Receiver() as broken:
        broken.status, desk = 500, open_desk(notify=[broken.url, receiver.url])
        add_payment(desk)
        request_refund(desk)
        desk.indexer.catch_up()
        for _ in range(2):
            with pytest.raises(DeskError):
                after(desk, minutes=1)
    assert (len(broken.tries), len(receiver.tries)) == (2, 1)


@pytest.mark.both_databases
def test_processes_that_deliver_at_once_send_one_message(desk, open_desk, receiver, after, monkeypatch):
    desks = [open_desk(policy=desk.settings.policy) for _ in range(4)]
    request_refund(desk)
    after(desk, seconds=0)
    monkeypatch.setattr(notices, "QUIET", timedelta())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda other: other.notices.deliver(), desks))
    assert len(receiver.tries) == 1


@pytest.mark.both_databases
def test_a_receiver_that_hangs_holds_up_no_decision(desk, receiver):
    pause_id = request_refund(desk)
    receiver.answering.clear()
    with desk.background.running():
        try:
            eventually(lambda: receiver.tries)
            desk.voting.vote(REVIEWER_1, pause_id, APPROVE)
            eventually(lambda: not desk.applier.due())
            assert (payouts(desk), receiver.messages) == ([("R1", 45_00)], [])
        finally:
            receiver.answering.set()


@pytest.mark.both_databases
def test_an_import_sends_one_digest(desk, receiver, after):
    rows = "request_id,payment_id,amount,currency\n" + "".join(f"R{n},P1,{30 + n}.00,GBP\n" for n in range(12))
    for launch in desk.refunds.imports.requests(
        DEVELOPER, read_requests(rows.encode(), "r.csv", ReadOptions())
    ).launches:
        records(desk).launches.change(launch, attempts=1)
        after(desk, seconds=20)
        desk.applier.apply(launch.thread_id)
        if launch.thread_id != "refund-R11":
            desk.indexer.catch_up()
    after(desk, seconds=5)
    totals = f"refund · £426.00 · the first is due {listed(desk)[0].due_at:%Y-%m-%d %H:%M} UTC"
    assert receiver.messages == [("Pausedesk: 12 new requests", f"Open the inbox: {URL}/\n{totals}")]


@pytest.mark.both_databases
def test_attaching_a_big_store_sends_one_digest(saver, open_desk, receiver, after, monkeypatch):
    graph = one_node(lambda state: interrupt("Go on?")).compile(saver)
    for number in range(30):
        graph.invoke({"a": 1}, config(f"t{number}"))
    monkeypatch.setattr(indexer, "BATCH", 4)
    desk = open_desk(foreign=True)
    while desk.indexer.poll():
        after(desk, minutes=5)
    desk.indexer.rebuild()
    desk.indexer.catch_up()
    after(desk, minutes=5)
    assert receiver.messages == [("Pausedesk: 30 new requests", f"Open the inbox: {URL}/")]


def test_a_bad_url_is_refused_without_being_quoted(open_desk):
    with pytest.raises(BadInput, match="entry 1 of notify") as refusal:
        open_desk(notify=["nonsense://generated-secret"]).check_settings()
    assert "generated-secret" not in str(refusal.value)


@pytest.mark.both_databases
def test_a_target_hears_only_of_its_teams_roles_and_events(open_desk, after):
    limits = [
        {"teams": ["north"]},
        {"teams": [""]},
        {"roles": ["controller"]},
        {"events": ["overdue"]},
        {"roles": ["finance"]},
    ]
    tiers = {"GBP": [{"approvers": 1, "role": "finance", "deadline": "4h", "escalate_to": "controller"}]}
    with ExitStack() as stack:
        receivers = [stack.enter_context(Receiver()) for _ in limits]
        targets = [{"url": each.url, **limit} for each, limit in zip(receivers, limits, strict=True)]
        add_payment(desk := open_desk(notify=targets, policy={"tiers": tiers}))
        request_refund(desk, who=ADMIN, team="north")
        desk.indexer.catch_up()
        for hours in (1, 4, 1):
            after(desk, hours=hours)
    heard = [[title.split()[2] for title, _ in each.messages] for each in receivers]
    assert heard == [["new", "overdue"], [], ["overdue"], ["overdue"], ["new", "overdue"]]


def test_one_dead_recipient_does_not_repeat_the_message_and_doctor_names_the_cause(open_desk, receiver, after):
    receiver.refused = "dead"
    address = receiver.url.split("/")[2]
    add_payment(desk := open_desk(notify=[f"ntfy://user:generated-secret@{address}/alive/dead?mode=private"]))
    request_refund(desk)
    desk.indexer.catch_up()
    for _ in range(3):
        after(desk, hours=1)
    [finding] = desk.notices.findings()
    assert (len(receiver.messages), "404" in finding.what, "generated-secret" in finding.what) == (1, True, False)


@pytest.mark.both_databases
def test_a_target_hears_only_of_its_sources_and_a_title_names_any_but_the_default(open_desk, after, tmp_path):
    with SqliteSaver.from_conn_string(path := str(tmp_path / "shop.sqlite")) as saver:
        one_node(lambda state: interrupt("Go on?")).compile(saver).invoke({"a": 1}, config("t"))
    with ExitStack() as stack:
        receivers = [stack.enter_context(Receiver()) for _ in range(3)]
        limits = [{"source": "shop"}, {"source": ["default"]}, {}]
        targets = [{"url": each.url, **limit} for each, limit in zip(receivers, limits, strict=True)]
        desk = open_desk(notify=targets, refunds=True, sources={"shop": {"checkpoints": path, "resume": "application"}})
        add_payment(desk)
        request_refund(desk)
        for name in ("default", "shop"):
            desk.sources[name].indexer.catch_up()
            after(desk.sources[name], seconds=5)
    default, shop = "Pausedesk: 1 new request", "Pausedesk (shop): 1 new request"
    assert [[title for title, _ in each.messages] for each in receivers] == [[shop], [default], [default, shop]]


def test_a_target_cannot_name_a_source_that_the_desk_lacks(open_desk, receiver):
    with pytest.raises(BadInput, match="'shpo' in notify or webhooks names none of the sources"):
        open_desk(notify=[{"url": receiver.url, "source": "shpo"}])


@pytest.fixture
def mailbox():
    """A real SMTP server on loopback. Gives its port, and the mails that it has taken."""
    mails = []

    class Keeping(Message):
        handle_message = mails.append

    server = Controller(Keeping(EmailMessage), hostname="127.0.0.1", port=free_port(), ready_timeout=60)
    server.start()
    yield server.port, mails
    server.stop()


def test_a_mail_says_what_waits_and_has_the_title_only_if_it_is_asked_for(make_desk, mailbox, after):
    (port, mails), trick = mailbox, "Wire <a href='x'>it</a>\nBcc: x@other.example"
    url = f"mailto://127.0.0.1:{port}?from=desk@desk.example&to=%s@desk.example"
    notify = [url % "plain", {"url": url % "titled", "titles": True}]
    desk = make_desk([ASKS], notify=notify, policy={"rules": [{"name": "all", "deadline": "4h"}]})
    ask(desk, {"type": "pausedesk.approval", "title": trick, "amount": 1200_00, "currency": "GBP", "risk": "high"}, "a")
    ask(desk, {"type": "tool_approval", "name": "send_wire", "args": {"to": "A-1"}}, "b")
    desk.indexer.catch_up()
    after(desk, seconds=5)
    plain, titled = (
        [part.get_payload(decode=True).decode() for part in mail.walk() if not part.is_multipart()] for mail in mails
    )
    assert [(mail["Subject"], mail["Bcc"]) for mail in mails] == [("Pausedesk: 2 new requests", None)] * 2
    for text in ("default · asks · £1,200.00 · high risk · due 20", "default · asks · send_wire · due 20"):
        assert text in plain[0].replace("\xa0", " ")
    assert (any(text in "".join(plain) for text in ("Wire", "A-1")), "to=A-1" in titled[0]) == (False, True)
    assert (mails[1].get_content_type(), "Title: Wire <a href='x'>it</a> Bcc:" in titled[0]) == ("text/plain", True)
