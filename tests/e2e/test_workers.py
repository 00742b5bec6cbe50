"""Dashboards and workers as separate processes that share one PostgreSQL."""

import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import psycopg
import pytest

from pausedesk.graphs.attached import Attached
from pausedesk.store.desk.audit import AuditQuery
from tests.support import stepping
from tests.support.acting import ADMIN, DEVELOPER, REVIEWER_1, add_payment, listed, pauses, payouts, value
from tests.support.calling import as_person, refusal
from tests.support.places import eventually
from tests.support.records import records
from tests.support.stepping import let_go, steps

REFUNDS = 200


@pytest.fixture
def place(postgres_place):
    return postgres_place


@pytest.fixture
def desk(make_desk):
    return make_desk([Attached(name="steps", graph=stepping.graph)], demos=True)


@pytest.fixture
def start_worker(place):
    workers = []

    def start(**env):
        log = place.folder / f"worker-{len(workers)}.log"
        with log.open("w") as output:
            worker = place.start("worker", *stepping.OPTION, env={"PGAPPNAME": log.stem} | env, stderr=output)
        worker.name, worker.said = log.stem, log.read_text
        workers.append(worker)
        return worker

    yield start
    for worker in workers:
        worker.kill()
        worker.communicate()
        print(worker.said())
    assert not any("Traceback" in worker.said() for worker in workers)


@pytest.fixture
def start_dashboard(place):
    with ExitStack() as stack:

        def start(*arguments, **options):
            url = stack.enter_context(place.serve(*arguments, *stepping.OPTION, **options))
            return stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=90))

        yield start


def asked(desk, thread_id="t"):
    desk.launcher.launch(DEVELOPER, "steps", {"answer": False}, thread_id=thread_id)
    desk.applier.apply(thread_id)
    return pauses(desk, thread_id)[0].id


def answered(desk, thread_id="t"):
    return desk.voting.vote(REVIEWER_1, asked(desk, thread_id), value(True)).decision.pause_id


def outcome(desk, pause_id):
    eventually(lambda: desk.results.latest(ADMIN, pause_id).status != "recorded")
    decision = desk.results.latest(ADMIN, pause_id)
    return decision.status, decision.detail, desk.history.thread(ADMIN, decision.thread_id).status


def count(url, query):
    with psycopg.connect(url) as connection:
        return connection.execute(f"SELECT count(*) FROM {query}").fetchone()[0]


def freeze_in_mid_run(place, worker):
    worker.send_signal(signal.SIGSTOP)
    locks = f"""pg_locks JOIN pg_stat_activity USING (pid)
        WHERE locktype = 'advisory' AND datname = current_database() AND application_name = '{worker.name}'"""
    if count(place.checkpoints_url, locks):
        return True
    worker.send_signal(signal.SIGCONT)
    return False


def test_two_dashboards_and_two_workers_pay_200_refunds_once_though_one_is_killed(
    place, desk, start_worker, start_dashboard
):
    victim, _ = start_worker(), start_worker()
    dashboards = [start_dashboard("--no-worker"), start_dashboard("--no-worker")]
    expected = [(f"R{number}", 30_00 + number * 100) for number in range(REFUNDS)]
    for number, (name, amount) in enumerate(expected):
        add_payment(desk, name, "500.00")
        given = {"request_id": name, "payment_id": name, "amount": str(amount // 100), "currency": "GBP"}
        body = {"graph": "refund", "input": given}
        dashboards[number % 2].post("/api/v1/launches", json=body, headers=as_person("developer")).raise_for_status()
    eventually(lambda: dashboards[0].get("/api/v1/pauses?limit=1").json()["total"] == REFUNDS, 300)
    ids = [item["id"] for item in dashboards[1].get("/api/v1/pauses?limit=500").json()["items"]]

    def approve_all(number):
        post, who = dashboards[number].post, as_person(f"reviewer-{number + 1}")
        return [post(f"/api/v1/pauses/{id}/votes", json={"action": "approve"}, headers=who).status_code for id in ids]

    with ThreadPoolExecutor() as pool:
        racing = pool.map(approve_all, range(2))
        eventually(lambda: len(payouts(desk)) >= REFUNDS // 10 and freeze_in_mid_run(place, victim))
        victim.kill()
        assert [sorted(pair) for pair in zip(*racing, strict=True)] == [[202, 409]] * REFUNDS
    eventually(lambda: not desk.applier.due(), 300)

    assert sorted(payouts(desk)) == sorted(expected)
    actions = Counter(entry.action for entry in records(desk).audit.entries(AuditQuery(), None))
    assert [actions[name] for name in ("decision", "refund sent", "refund succeeded", "applied")] == [REFUNDS] * 4
    assert listed(desk, lanes=("waiting", "trouble", "decided")) == []
    assert records(desk).audit.verify().problem is None


def test_a_thread_is_taken_over_when_its_worker_is_dead_and_not_while_it_is_slow(place, desk, start_worker):
    pause_id, first = answered(desk), start_worker()
    eventually(steps)
    second = start_worker()
    eventually(second.said)
    # The second worker has finished later work, so it has come to the first thread and found it locked.
    first.send_signal(signal.SIGSTOP)
    desk.launcher.launch(DEVELOPER, "steps", {"answer": False}, thread_id="later")
    eventually(lambda: desk.applier.due() == ["t"])
    assert steps() == [("began", first.pid)]
    first.kill()
    first.wait()
    let_go()
    assert outcome(desk, pause_id) == ("applied", None, "done")
    assert steps() == [("began", first.pid), ("began", second.pid), ("ended", second.pid), ("last", second.pid)]


def test_sigterm_finishes_the_current_step_and_leaves_the_rest_to_another_worker(desk, start_worker):
    pause_id, first = answered(desk), start_worker()
    eventually(steps)
    first.terminate()
    eventually(lambda: "Stopping" in first.said())
    let_go()
    assert (first.wait(), steps()) == (0, [("began", first.pid), ("ended", first.pid)])
    second = start_worker()
    assert outcome(desk, pause_id) == ("applied", None, "done")
    assert steps()[2:] == [("last", second.pid)]


def test_a_database_restart_in_mid_run_loses_nothing(postgres, desk, start_worker, start_dashboard):
    running, waiting, worker = answered(desk), asked(desk, "u"), start_worker()
    dashboard = start_dashboard("--no-worker")
    eventually(steps)

    def vote():
        body = {"action": "value", "value": True}
        return dashboard.post(f"/api/v1/pauses/{waiting}/votes", json=body, headers=as_person("reviewer-1"))

    postgres.stop()
    try:
        let_go()
        assert refusal(vote()) == (503, "unavailable")
        assert dashboard.get("/healthz").status_code == 503
        eventually(lambda: "applier: " in worker.said())
    finally:
        postgres.start()
    assert vote().status_code == 202
    assert [outcome(desk, pause_id) for pause_id in (running, waiting)] == [("applied", None, "done")] * 2
    assert steps().count(("last", worker.pid)) == 2
    eventually(lambda: dashboard.get("/healthz").status_code == 200)


def test_a_read_only_role_looks_and_records_and_a_worker_that_may_write_applies(
    place, postgres, desk, start_worker, start_dashboard
):
    pause_id, name = asked(desk), place.checkpoints_url.rpartition("/")[2]
    postgres.execute(f"CREATE ROLE {name} LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name}", name)
    looking = {"PAUSEDESK_CHECKPOINTS": postgres.url(name, user=name)}
    assert [item["id"] for item in place.json("pending", env=looking)] == [pause_id]

    dashboard = start_dashboard(env=looking)
    assert dashboard.get(f"/api/v1/pauses/{pause_id}").json()["state"] == {"answer": False}
    assert dashboard.get("/api/v1/history", params={"thread_id": "t"}).json()["items"]
    body = {"action": "value", "value": True}
    dashboard.post(f"/api/v1/pauses/{pause_id}/votes", json=body, headers=as_person("reviewer-1")).raise_for_status()
    eventually(lambda: dashboard.get("/healthz").json()["failing"] == ["applier"])
    assert (steps(), desk.results.latest(ADMIN, pause_id).attempts) == ([], 0)

    let_go()
    start_worker()
    assert outcome(desk, pause_id) == ("applied", None, "done")


def test_a_worker_needs_postgresql(sqlite_place):
    assert "needs the desk database on PostgreSQL" in sqlite_place.run("worker", status=2).stderr
