from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from pausedesk.models.data import now
from pausedesk.models.runs import Failure
from pausedesk.store.desk.tables import decisions
from tests.support.acting import APPROVE, REVIEWER_1, add_payment, decide, request_refund
from tests.support.calling import OIDC, Api
from tests.support.records import records

pytestmark = pytest.mark.both_databases


def samples(api):
    families = text_string_to_metric_families(api.client.get("/metrics").text)
    own = [s for family in families for s in family.samples if s.labels.pop("source") == "default"]
    return {(s.name.removeprefix("pausedesk_"), *s.labels.values()): s.value for s in own}


def test_metrics_count_the_backlog_the_wait_the_time_to_apply_and_failures(desk):
    add_payment(desk, amount="900.00")
    applied, failed, recorded, waiting = (request_refund(desk, f"R{number}") for number in range(4))
    decide(desk, applied)
    records(desk).decisions.finish(
        desk.voting.vote(REVIEWER_1, failed, APPROVE).decision, "failed", Failure("read_only", "the graph changed")
    )
    desk.voting.vote(REVIEWER_1, recorded, APPROVE)
    with records(desk).database.write() as connection:
        moment = now()
        times = {"decided_at": moment.replace(second=10), "finished_at": moment.replace(second=13)}
        connection.execute(decisions.update().where(decisions.c.pause_id == applied).values(times))
    since = desk.reviews.review(REVIEWER_1, waiting).pause.since

    before, found, after = now(), samples(Api(desk)), now()
    assert (before - since).total_seconds() <= found["oldest_wait_seconds",] <= (after - since).total_seconds()
    expected = {
        ("waiting_pauses",): 1,
        ("unapplied", "decision"): 1,
        ("unapplied", "launch"): 0,
        ("failures_total", "decision"): 1,
        ("apply_seconds_bucket", "1.0"): 0,
        ("apply_seconds_bucket", "5.0"): 1,
        ("apply_seconds_count",): 1,
        ("apply_seconds_sum",): 3,
    }
    assert {key: found[key] for key in expected} == expected


def test_health_needs_no_token_and_names_what_fails_without_quoting_it(make_desk):
    loop = SimpleNamespace(name="index", source="default", problem=None)
    api = Api(make_desk(oidc=OIDC), [loop])
    assert api.client.get("/healthz").json() == {"status": "ok", "failing": []}
    loop.problem = "thread customer-7 is broken"
    response = api.client.get("/healthz")
    assert (response.status_code, response.json()) == (503, {"status": "failing", "failing": ["index"]})
    metrics = api.client.get("/metrics", headers=api.bearer(REVIEWER_1)).text
    assert 'pausedesk_loop_failing{loop="index",source="default"} 1.0' in metrics
    assert "customer-7" not in metrics


def test_health_reads_both_databases(place, make_desk):
    api = Api(make_desk(foreign=True))
    place.app_sql("ALTER TABLE checkpoints RENAME TO lost")
    assert api.client.get("/healthz").json()["failing"] == ["checkpoint store"]
    with records(api.desk).database.write() as connection:
        connection.exec_driver_sql("ALTER TABLE desk_launches RENAME TO lost")
    assert api.client.get("/healthz").json()["failing"] == ["desk database", "checkpoint store"]
