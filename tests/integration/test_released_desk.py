"""A desk that release 0.1.0 made still opens, and every thread in it can be finished. Its data is generated."""

import json
import re

import pytest

from pausedesk.store.desk.database import Database
from pausedesk.store.desk.insights import Period
from tests.support.acting import ADMIN, APPROVE, person
from tests.support.places import eventually
from tests.support.released import calling, desk_sql, facts_of, restore

FACTS = facts_of("released_desk")
IDS = {thread_id: pause["id"] for thread_id, pause in FACTS["pauses"].items()}


@pytest.fixture
def place(sqlite_place):
    restore(sqlite_place, "released_desk")
    return sqlite_place


def open_pauses(place):
    found = place.json("pending", "--status", "waiting,stopped,failed")
    return {pause["thread_id"]: {key: pause[key] for key in ("id", "status", "path", "votes")} for pause in found}


def trail(place):
    return [json.loads(line) for line in place.run("audit", "export", "--format", "jsonl").stdout.splitlines()]


def paid(place):
    return {row["payment_id"]: row["amount"] for row in place.json("refunds") if row["status"] == "succeeded"}


def last_state(place, thread_id):
    return [step for step in place.json("history", thread_id) if not step["checkpoint_ns"]][-1]["state"]


def test_the_audit_chain_verifies_and_ends_at_the_stored_head(place):
    verified = place.run("audit", "verify", "--head", FACTS["audit_head"])
    assert verified.stderr == f"The audit trail is intact. Entries: {FACTS['audit_entries']}.\n"
    assert (len(entries := trail(place)), entries[-1]["hash"]) == (FACTS["audit_entries"], FACTS["audit_head"])


def test_every_pause_keeps_its_id_and_its_votes_even_when_the_index_is_rebuilt(place):
    assert open_pauses(place) == FACTS["pauses"]
    place.run("reindex")
    assert open_pauses(place) == FACTS["pauses"]
    problems = re.findall(r"PROBLEM: ([^:]+)", place.run("doctor", status=1).stdout)
    assert problems == ["Thread refund-failed", "Thread refund-recorded"]


def test_every_thread_is_finished_and_each_refund_is_paid_once_with_its_amount(place):
    assert paid(place) == {"P-3": "60.00"}
    late = place.run("decide", FACTS["paid_pause"], "--as", "reviewer-2", "--approve", status=3)
    assert "Already approved by reviewer-1" in late.stderr
    # The first of its two votes came from this person, and still counts as theirs.
    place.run("decide", IDS["refund-half-approved"], "--as", "reviewer-1", "--approve", status=3)

    place.run("decide", IDS["refund-half-approved"], "--as", "reviewer-2", "--approve")
    place.run("decide", IDS["refund-waiting"], "--as", "reviewer-1", "--approve", "--amount=40", "--reason=Less")
    place.run("decide", IDS["support"], IDS["code-change"], "--as", "reviewer-1", "--approve")
    place.run("decide", IDS["editorial"], "--as", "reviewer-1", "--continue")
    place.run("decide", IDS["refund-failed"], "--as", "developer", "--continue")

    assert open_pauses(place) == {}
    amounts = {"P-1": "40.00", "P-2": "1250.00", "P-3": "60.00", "P-4": "20.00", "P-5": "75.50", "P-6": "30.00"}
    assert (paid(place), len(place.json("refunds"))) == (amounts, len(amounts))
    assert place.json("reconcile") == []
    for thread_id, words in {
        "editorial": "Published “The library stays open later",
        "support": "Refunded £30.00",
        "code-change": "The patch to shipping() was approved by reviewer-1",
    }.items():
        assert words in json.dumps(last_state(place, thread_id), ensure_ascii=False)
    assert place.run("audit", "verify", "--head", FACTS["audit_head"]).stdout.strip() != FACTS["audit_head"]


def test_a_vote_that_kept_no_roles_lapses_where_the_policy_asks_for_one(place, make_desk):
    desk = make_desk(policy={"tiers": {"GBP": [{"approvers": 2, "role": "finance"}]}})
    desk.indexer.catch_up()
    tally = desk.voting.vote(person("reviewer-2", "finance"), IDS["refund-half-approved"], APPROVE)
    assert (tally.votes, tally.decision) == (1, None)


def test_a_question_that_was_kept_only_masked_is_not_judged(place, make_desk):
    desk_sql(place, "DROP TRIGGER desk_audit_no_update")
    desk_sql(place, "UPDATE desk_audit SET detail = replace(detail, 'customer-3', '••••••') WHERE action = 'vote'")
    whole = {case.thread_id: case.is_whole for case in make_desk().record.cases(ADMIN, Period())}
    assert whole == {"refund-paid": False, "refund-recorded": True}


def test_a_damaged_entry_does_not_stop_the_upgrade(place):
    desk_sql(place, "DROP TRIGGER desk_audit_no_update")
    desk_sql(place, "UPDATE desk_audit SET detail = '{' WHERE seq = 19 AND action = 'vote'")
    assert "entry 19 was edited" in place.run("audit", "verify", status=1).stderr


def test_a_first_reading_that_was_under_way_begins_again(place):
    desk_sql(place, """UPDATE desk_views SET scan = '{"after": "refund-paid", "done": 3, "total": 9}'""")
    Database(str(place.folder / "home/desk.sqlite")).close()
    assert desk_sql(place, "SELECT DISTINCT cursor, scan FROM desk_views") == [(None, None)]


@pytest.mark.server
def test_a_server_applies_the_recorded_decision_unasked_and_the_token_still_votes(place):
    with calling(place, FACTS["token"]) as client:

        def decision(pause_id):
            found = client.get(f"/api/v1/pauses/{pause_id}/decision").raise_for_status().json()
            return found["status"] != "recorded" and (found["status"], found["decided_by"])

        assert eventually(lambda: decision(FACTS["recorded_pause"])) == ("applied", ["reviewer-2"])
        half = IDS["refund-half-approved"]
        assert client.post(f"/api/v1/pauses/{half}/votes", json={"action": "approve"}).status_code == 202
        assert eventually(lambda: decision(half)) == ("applied", ["reviewer-1", "reviewer-2"])
        assert client.get("/api/v1/pauses", headers={"Authorization": f"Bearer {FACTS['token']}x"}).status_code == 401
    assert paid(place) == {"P-2": "1250.00", "P-3": "60.00", "P-5": "75.50"}
