"""Threads are erased once they are past their time, and the desk's other tables are pruned."""

from contextlib import ExitStack
from datetime import timedelta

import pytest
import sqlalchemy as sa

from pausedesk.errors import BadInput
from pausedesk.history import eraser, retention
from pausedesk.history.audit import Filter
from pausedesk.models.data import now
from pausedesk.models.decisions import Reply
from pausedesk.settings import load_settings
from pausedesk.store.desk import tables
from pausedesk.store.desk.notices import Audience
from pausedesk.store.desk.thread_list import ThreadQuery
from tests.support import planting
from tests.support.acting import ADMIN, DEVELOPER, REVIEWER_1, add_payment, listed, value
from tests.support.places import eventually
from tests.support.planting import plant_refunds, records_of, stored
from tests.support.records import records

OLD, NEW = "zq7old", "zq7new"
HOOK = {"url": "http://127.0.0.1:1/hook", "secret": "whsec_" + "A" * 32}


@pytest.fixture
def open_shop(place, make_desk):
    with ExitStack() as stack:
        yield lambda way, **settings: planting.open_shop(way, place, make_desk, stack, **settings)


@pytest.fixture
def a_round(monkeypatch):
    """Runs the chore to the end of one round, as at the given moment. Gives how many steps that took."""

    def run(desk, moment):
        desk.indexer.catch_up()
        chore, steps = desk.chores["retention"].run.__self__, 0
        monkeypatch.setattr(retention, "now", lambda: moment)
        chore._next_round = 0
        while not chore._next_round:
            chore.step()
            steps += 1
        return steps

    return run


@pytest.mark.both_databases
@pytest.mark.parametrize("way", ["own", "attach"])
def test_only_threads_that_finished_longer_ago_are_erased(open_shop, a_round, place, monkeypatch, way):
    monkeypatch.setattr(eraser, "BATCH", 2)
    desk = (world := open_shop(way, retain="90d")).desk
    world.plant("old", OLD)
    with pytest.raises(BadInput):
        desk.launcher.launch(DEVELOPER, "shop", OLD)
    if way == "own":
        add_payment(desk, "mistaken")
        desk.refunds.remedies.void(ADMIN, "mistaken", OLD)
    for thread_id, kind in (("waits", "answered"), ("late", "answered"), ("refused-late", "refused")):
        world.start(thread_id, kind, NEW)
    if way == "attach":
        world.saver.delete_thread("old-approved")
    limit = now()
    world.decide("late", value(NEW))
    world.decide("refused-late", Reply(action="reject", reason=NEW))
    world.start("new", "unasked", NEW)
    before = records_of(desk, left := ["waits", "late", "refused-late", "new"])

    assert a_round(desk, limit + timedelta(days=90)) > 3
    assert (stored(place, OLD, own_store=way == "own"), records_of(desk, left)) == ({}, before)
    assert {row["actor"] for row in desk.audit.export(ADMIN, Filter()) if row["action"] == "erased"} == {"retention"}
    verified = desk.audit.verify(ADMIN)
    a_round(desk, limit + timedelta(days=90))
    assert (verified.problem, desk.audit.verify(ADMIN)) == (None, verified)


def test_it_is_off_by_default(desk, a_round):
    plant_refunds(desk, "a", OLD)
    a_round(desk, now() + timedelta(days=9000))
    assert (desk.audit.verify(ADMIN).erased, desk.threads.page(ADMIN, ThreadQuery(), limit=0).total) == (0, 3)


def test_a_source_has_its_own_time_or_the_desks_or_none():
    sources = {"a": {}, "b": {"retain": "7d"}, "c": {"retain": False}}
    settings = load_settings(
        retain="90d", sources={name: {"resume": "application"} | it for name, it in sources.items()}
    )
    assert [each.retain for each in settings.each_source.values()] == [timedelta(days=90), timedelta(days=7), None]
    assert load_settings(retain="false").retain is None
    for bad in ("90", 90, "0d", True, "3 months"):
        with pytest.raises(BadInput, match='retain: write a duration like "90s"'):
            load_settings(retain=bad)


def test_a_large_file_is_not_rewritten_while_people_work(make_desk, a_round, monkeypatch):
    plant_refunds(desk := make_desk(retain="1s"), "a", OLD)
    monkeypatch.setattr(eraser.Eraser, "size", 10**9)
    a_round(desk, now() + timedelta(minutes=1))
    assert desk.connection.tables.erasures.is_any_in_files()
    a_round(desk, now() + timedelta(hours=1))
    assert not desk.connection.tables.erasures.is_any_in_files()


@pytest.mark.both_databases
def test_spent_rows_are_pruned_and_nothing_that_is_open_is_told_of_again(open_shop, a_round):
    desk = (world := open_shop("own", webhooks=[HOOK])).desk
    database, topics = records(desk).database, desk.notices.topics
    for thread_id, kind in (("done", "answered"), ("fails", "given-up"), ("waits", "answered")):
        world.start(thread_id, kind, OLD)
    topics.collect("people", Audience(), now())
    world.decide("done", value(1))
    world.decide("fails", value(1))
    desk.queue.claim(REVIEWER_1, listed(desk)[0].id)
    topics.collect("people", Audience(), now())
    database.change(tables.notices.update().values(sent_at=now()))

    def sizes():
        counted = (tables.notices, tables.attempts, tables.keys, tables.claims)
        return [database.rows(sa.select(sa.func.count()).select_from(table))[0][0] for table in counted]

    before = sizes()
    a_round(desk, now() + timedelta(days=89))
    assert sizes() == before
    a_round(desk, later := now() + timedelta(days=91))
    assert [after < was for after, was in zip(sizes(), before, strict=True)] == [True, True, True, False]
    assert "the bank refused" in desk.results.failed_attempts(ADMIN, "fails")[0].error
    desk.indexer.rebuild()
    desk.indexer.catch_up()
    topics.collect("people", Audience(), later)
    assert database.rows(tables.notices.select().where(tables.UNSENT)) == []


@pytest.mark.server
def test_a_running_desk_does_it_unasked(desk, place):
    plant_refunds(desk, "a", OLD)
    with place.serve(env={"PAUSEDESK_RETAIN": "1s"}):
        eventually(lambda: not stored(place, OLD))
    assert desk.audit.verify(ADMIN).problem is None
