"""Events reach real endpoints on loopback, signed, whatever becomes of the desk or of another endpoint."""

import base64
import threading
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from standardwebhooks import Webhook

from pausedesk.channels.webhooks import Webhooks
from pausedesk.errors import BadInput
from pausedesk.models.data import digest, now
from pausedesk.sections import WebhookSettings
from pausedesk.settings import load_settings
from pausedesk.store.desk import outbox
from pausedesk.store.desk.audit import AuditTrail
from pausedesk.store.desk.events import Events
from pausedesk.store.desk.stores import KnownStore, KnownStores
from pausedesk.store.desk.tables import notices
from tests.support.acting import ADMIN, APPROVE, REVIEWER_1, add_payment, decide, listed, request_refund
from tests.support.calling import Api
from tests.support.places import eventually
from tests.support.records import records

SECRET, OLD_SECRET = ("whsec_" + base64.b64encode(text * 4).decode() for text in (b"generated", b"replaced"))


@contextmanager
def endpoint():
    state = SimpleNamespace(tries=[], status=204, headers={}, answering=threading.Event())

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            state.tries.append(Webhook(SECRET).verify(body, dict(self.headers)) | {"id": self.headers["webhook-id"]})
            state.answering.wait()
            self.send_response(state.status)
            for header in state.headers.items():
                self.send_header(*header)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        state.setting = {
            "url": f"http://127.0.0.1:{server.server_port}/generated-secret",
            "secret": f"{OLD_SECRET} {SECRET}",
        }
        state.answering.set()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield state
        state.answering.set()
        server.shutdown()


@pytest.fixture
def hooks():
    with ExitStack() as stack:
        yield [stack.enter_context(endpoint()) for _ in range(2)]


@pytest.fixture
def deliver(monkeypatch):
    """Runs the first endpoint's chore as if this much time had passed."""

    def run(desk, **time):
        with monkeypatch.context() as patch:
            patch.setattr(outbox, "now", lambda: now() + timedelta(**time))
            desk.chores["webhook 1"].run()

    return run


def paused_refund(desk):
    add_payment(desk)
    return request_refund(desk)


@pytest.mark.journey
@pytest.mark.both_databases
def test_each_event_is_sent_once_in_order_with_ids_only(make_desk, hooks, deliver):
    desk = make_desk(webhooks=[hooks[0].setting, hooks[1].setting | {"events": ["decision.recorded"]}])
    pause_id = paused_refund(desk)
    desk.indexer.rebuild()
    listed(desk)
    decision = decide(desk, pause_id)
    for _ in range(2):
        deliver(desk, days=2)
        desk.chores["webhook 2"].run()
    ids = {"source": "default", "pause_id": pause_id, "thread_id": "refund-R1"}
    decided = ids | {"decision_id": decision.id}
    assert [(each["type"], each["data"]) for each in hooks[0].tries] == [
        ("pause.opened", ids),
        ("decision.recorded", decided),
        ("decision.finished", decided),
    ]
    assert hooks[1].tries == hooks[0].tries[1:2]


def test_an_act_that_is_rolled_back_leaves_no_event(make_desk, hooks, monkeypatch):
    desk = make_desk(webhooks=[hooks[0].setting | {"events": ["decision.recorded"]}])
    pause_id, note = paused_refund(desk), AuditTrail.note
    monkeypatch.setattr(
        AuditTrail, "note", lambda self, who, act, *more: 1 / (act != "decision") and note(self, who, act, *more)
    )
    with pytest.raises(ZeroDivisionError):
        desk.voting.vote(REVIEWER_1, pause_id, APPROVE)
    assert desk.webhooks.backlogs()[1].size == 0


@pytest.mark.both_databases
def test_a_failed_event_backs_off_outlives_the_desk_and_shows_in_doctor_and_the_metrics(make_desk, hooks, deliver):
    hook = hooks[0]
    hook.status, hook.headers, desk = 307, {"Location": hooks[1].setting["url"]}, make_desk(webhooks=[hook.setting])
    paused_refund(desk)
    for seconds in (0, 0, 6, 6):
        deliver(desk, seconds=seconds)
    [problem] = [finding.what for finding in desk.doctor.check(ADMIN).findings if finding.level == "problem"]
    assert (len(hook.tries), hooks[1].tries, problem) == (2, [], "Webhook 1 answered 307. Events that wait: 1.")
    assert 'pausedesk_webhook_failing{endpoint="1",source="default"} 1.0' in Api(desk).client.get("/metrics").text
    hook.status, restarted = 200, make_desk(webhooks=[hook.setting])
    deliver(restarted, seconds=17)
    assert (hook.tries, restarted.webhooks.check()) == ([hook.tries[0]] * 3, [])


@pytest.mark.parametrize(("status", "headers", "tries"), [(500, {}, 2), (429, {"Retry-After": "120"}, 1), (410, {}, 1)])
def test_only_an_endpoint_that_asks_for_a_rest_gets_no_other_event(make_desk, hooks, deliver, status, headers, tries):
    desk = make_desk(webhooks=[hooks[0].setting])
    hooks[0].status, hooks[0].headers = status, headers
    decide(desk, paused_refund(desk))
    deliver(desk)
    deliver(desk, seconds=60)
    assert len({each["id"] for each in hooks[0].tries}) == len(hooks[0].tries) == tries


@pytest.mark.both_databases
def test_an_endpoint_that_hangs_delays_no_other_and_fails_no_health_check(make_desk, hooks):
    hooks[0].answering.clear()
    desk = make_desk(webhooks=[hook.setting for hook in hooks])
    pause_id = paused_refund(desk)
    with desk.background.running() as activities:
        eventually(lambda: hooks[0].tries)
        desk.voting.vote(REVIEWER_1, pause_id, APPROVE)
        eventually(lambda: len(hooks[1].tries) == 3)
        found = len({each["id"] for each in hooks[0].tries}), [each.name for each in activities if each.problem]
        hooks[0].answering.set()
    assert (found[0] < 3, found[1]) == (True, [])


@pytest.mark.parametrize(
    "wrong", [{"url": "ftp://generated-secret"}, {"secret": "generated-secret"}, {"events": ["all"]}]
)
def test_a_bad_endpoint_is_refused_without_being_quoted(wrong):
    with pytest.raises(BadInput, match=r"webhooks\.0") as refusal:
        load_settings(webhooks=[{"url": "http://127.0.0.1:1/", "secret": SECRET} | wrong])
    assert "generated-secret" not in str(refusal.value)


@pytest.mark.both_databases
def test_a_decision_from_a_process_that_lacks_the_endpoint_is_sent_too_and_once(make_desk, hooks, deliver):
    desk = make_desk(webhooks=[hooks[0].setting | {"events": ["decision.recorded", "decision.finished"]}])
    deliver(desk)
    pause_id = paused_refund(desk)
    made = [decide(make_desk(), pause_id).id, decide(desk, request_refund(desk, "R2", "46.00")).id]
    deliver(desk), deliver(desk)
    assert sorted((each["data"]["decision_id"], each["type"]) for each in hooks[0].tries) == [
        (number, kind) for number in made for kind in ("decision.finished", "decision.recorded")
    ]


@pytest.mark.parametrize("mark", ["current", "an audit entry's number"])
def test_a_decision_that_another_process_finishes_is_sent_but_none_from_before_the_endpoint(
    make_desk, hooks, deliver, mark
):
    without = make_desk()
    decide(without, paused_refund(without))
    waiting = without.voting.vote(REVIEWER_1, request_refund(without, "R2", "46.00"), APPROVE).decision
    desk = make_desk(webhooks=[hooks[0].setting | {"events": ["decision.recorded", "decision.finished"]}])
    deliver(desk), deliver(desk)
    assert hooks[0].tries == []
    without.applier.apply(waiting.thread_id)
    if mark != "current":
        records(desk).database.change(notices.update().where(notices.c.kind == "mark"), data=7)
    deliver(desk), deliver(desk)
    assert [(each["type"], each["data"]["decision_id"]) for each in hooks[0].tries] == [
        ("decision.finished", waiting.id)
    ]


@pytest.fixture
def opens(desk):
    """Has a source tell of a pause, which has the same id in each, and runs its chores."""

    def tell(source, *endpoints):
        database = records(desk).database
        KnownStores(database).put(KnownStore(called=source, name=source, desk="", address=source, database=""))
        events = Events(outbox.Outbox(database, source, source), [WebhookSettings(**each) for each in endpoints])
        events.add("pause.opened", {"p/0": {"pause_id": "p", "thread_id": "42"}})
        for chore in Webhooks(events).chores.values():
            chore.run()

    return tell


def test_an_event_names_its_source_and_goes_only_to_those_who_ask_for_it(hooks, opens):
    endpoints = [hooks[0].setting | {"source": ["default", "shop"]}, hooks[1].setting | {"source": "mail"}]
    for source in ("default", "shop", "mail", "other"):
        opens(source, *endpoints)
    assert [[each["data"]["source"] for each in hook.tries] for hook in hooks] == [["default", "shop"], ["mail"]]
    names = [each["id"] for hook in hooks for each in hook.tries]
    assert (names[0], len(set(names))) == (f"msg_{digest(['pause.opened', 'p/0'])}", 3)


@pytest.mark.both_databases
@pytest.mark.parametrize(("status", "headers", "tries"), [(500, {}, 2), (503, {"Retry-After": "120"}, 1), (410, {}, 1)])
def test_a_rest_that_an_endpoint_asks_for_holds_for_every_source(hooks, opens, monkeypatch, status, headers, tries):
    hook = hooks[0]
    hook.status, hook.headers = status, headers
    opens("shop", hook.setting), opens("mail", hook.setting, hooks[1].setting)
    assert (len(hook.tries), len(hooks[1].tries)) == (tries, 1)
    hook.status = 200
    monkeypatch.setattr(outbox, "now", lambda: now() + timedelta(days=2))
    opens("mail", hook.setting), opens("shop", hook.setting)
    assert [each["data"]["source"] for each in hook.tries[tries:]] == ["mail", "shop"]
