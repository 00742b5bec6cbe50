"""Whatever is wrong with one thread, at any stage of a batch, the others are listed. An outage is no odd thread."""

import random
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

from pausedesk.errors import Refused, Unavailable
from pausedesk.models.inbox import PauseQuery
from pausedesk.store.checkpoints.snapshot import Snapshot
from pausedesk.store.desk.index import Index
from pausedesk.threads import indexer
from tests.support.acting import ADMIN, APPROVE, listed
from tests.support.foreign import config
from tests.support.shapes import ORDER, asks, chain

PLAIN = {"a": "question", "z": "question"}
LONG = random.Random(0).randbytes(4000).hex()


def start(saver, *thread_ids):
    for thread_id in thread_ids:
        chain(ask=asks("ok?")).compile(saver).invoke(ORDER, config(thread_id))


def kinds(desk):
    return {item.thread_id: item.kind for item in listed(desk, lanes=("waiting", "trouble"))}


def assert_only_one_is_unreadable(desk, saver):
    """In the list, in a fresh reading, in its review and in `doctor`, and still after the store's next change."""
    kinds(desk), start(saver, "later")
    found = kinds(desk)
    [odd] = listed(desk, lanes=("trouble",))
    assert found == PLAIN | {"later": "question", odd.thread_id: "unreadable"}
    assert [pause.id for _, pause in desk.inbox.fresh(ADMIN, ("failed",))] == [odd.id]
    assert "cannot be read" in desk.reviews.review(ADMIN, odd.id).cannot_act
    assert any("cannot be read" in finding.what for finding in desk.doctor.check(ADMIN).findings)
    with pytest.raises(Refused, match="cannot be read"):
        desk.voting.vote(ADMIN, odd.id, APPROVE)


@pytest.fixture(params=["in the first reading", "later on"])
def open_with(request, saver, make_desk):
    def opened(spoil, **settings):
        desk = make_desk(foreign=True, **settings)
        if request.param == "later on":
            start(saver, "a"), desk.indexer.catch_up()
        start(saver, *({"a", "odd", "z"} - set(kinds(desk) if request.param == "later on" else ())))
        spoil()
        return desk

    return opened


@pytest.mark.parametrize(
    ("place", "change"),
    [
        ("sqlite", "UPDATE checkpoints SET metadata = CAST(replace(metadata, 'loop', x'ff') AS BLOB)"),
        ("sqlite", "UPDATE checkpoints SET metadata = '{{'"),
        ("sqlite", "UPDATE checkpoints SET checkpoint_id = checkpoint_id || x'ff'"),
        ("sqlite", "UPDATE checkpoints SET checkpoint_id = CAST(checkpoint_id AS BLOB)"),
        ("sqlite", "UPDATE checkpoints SET type = CAST(x'ff' AS TEXT)"),
        ("sqlite", "UPDATE checkpoints SET thread_id = CAST(x'ff' AS TEXT)"),
        ("postgres", "UPDATE checkpoints SET checkpoint = jsonb_set(checkpoint, '{{channel_versions}}', '7')"),
        ("postgres", "UPDATE checkpoints SET metadata = '7'"),
    ],
    indirect=["place"],
)
def test_a_damaged_row(place, saver, open_with, change):
    assert_only_one_is_unreadable(open_with(lambda: place.app_sql(f"{change} WHERE thread_id = 'odd'")), saver)


@pytest.mark.parametrize(
    ("place", "row"),
    [
        *((place, row) for place in ("sqlite", "postgres") for row in ({"needed": 2**63}, {"title": "\ud800"})),
        ("sqlite", {"title": None}),
        ("postgres", {"needed": 2**31}),
        ("postgres", {"title": "\0"}),
        ("postgres", {"search": LONG}),
    ],
    indirect=["place"],
)
def test_a_row_that_the_index_cannot_hold(place, saver, open_with, monkeypatch, row):
    true_row = indexer.pause_row

    def pause_row(thread, pause, *more, **options):
        return true_row(thread, pause, *more, **options) | (
            row if (thread.id, pause.kind) == ("odd", "question") else {}
        )

    monkeypatch.setattr(indexer, "pause_row", pause_row)
    assert_only_one_is_unreadable(open_with(lambda: None), saver)


@pytest.mark.parametrize("thread_id", ["a\0b", "zz\0"])
def test_an_id_that_the_store_cannot_be_asked_for(saver, make_desk, thread_id):
    start(saver, "a", thread_id, "z")
    assert_only_one_is_unreadable(make_desk(foreign=True), saver)


@pytest.mark.parametrize("thread_id", ["a\0b", LONG], ids=["NUL", "long"])
def test_an_id_that_the_desk_database_cannot_hold(saver, make_desk, postgres, migrated_postgres, thread_id):
    start(saver, "a", thread_id, "z")
    with postgres.database(migrated_postgres) as url:
        assert_only_one_is_unreadable(make_desk(foreign=True, database=url), saver)


def test_rows_whose_id_is_no_text_stop_nothing(place, saver, open_with):
    desk = open_with(lambda: place.app_sql("UPDATE checkpoints SET thread_id = x'ff' WHERE thread_id = 'odd'"))
    assert {key: kind for key, kind in kinds(desk).items() if kind != "unreadable"} == PLAIN


def test_a_mended_thread_is_listed_again(place, saver, make_desk):
    start(saver, "odd")
    place.app_sql("UPDATE checkpoints SET metadata = CAST(x'ff' AS TEXT)")
    assert kinds(desk := make_desk(foreign=True)) == {"odd": "unreadable"}
    saver.delete_thread("odd"), start(saver, "odd")
    assert kinds(desk) == {"odd": "question"}


def disk_is_full():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript("PRAGMA max_page_count = 1; CREATE TABLE t (a)")


FAILURES = {
    "sqlite": [disk_is_full, "SELECT * FROM gone"],
    "postgres": [
        "SELECT * FROM gone",
        "SELECT pg_terminate_backend(pg_backend_pid())",
        "DO $$ BEGIN RAISE query_canceled; END $$",
        "DO $$ BEGIN RAISE insufficient_privilege; END $$",
        "DO $$ BEGIN RAISE disk_full; END $$",
    ],
}


@pytest.mark.parametrize("stage", ["read", "write"])
@pytest.mark.parametrize(
    ("place", "failure"), [(name, each) for name in FAILURES for each in FAILURES[name]], indirect=["place"]
)
def test_a_database_that_fails_just_once_makes_no_thread_unreadable(
    place, saver, make_desk, monkeypatch, stage, failure
):
    desk = make_desk(foreign=True)
    desk.indexer.catch_up(), start(saver, "a")
    owner, name = (Snapshot, "threads") if stage == "read" else (Index, "replace")
    works = getattr(owner, name)

    def fail(self, *_, **__):
        monkeypatch.setattr(owner, name, works)
        connection = self._connection if stage == "read" else self._database._open.connection
        failure() if callable(failure) else connection.exec_driver_sql(failure)

    monkeypatch.setattr(owner, name, fail)
    with pytest.raises((Unavailable, sa.exc.DBAPIError)):
        desk.indexer.catch_up()
    assert desk.inbox.page(ADMIN, PauseQuery(lanes=("trouble",))).items == []
    assert kinds(desk) == {"a": "question"}
