"""The index follows the store, and lists from SQL."""

import random
from datetime import timedelta
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.types import Command, interrupt

from pausedesk import ApprovalRequest, ask_approval
from pausedesk.errors import BadInput
from pausedesk.models.inbox import PauseQuery
from pausedesk.store.checkpoints import changes
from pausedesk.store.checkpoints.changes import PostgresFeed
from pausedesk.threads import indexer
from tests.support.acting import ADMIN, listed
from tests.support.foreign import config
from tests.support.shapes import ORDER, chain

pytestmark = pytest.mark.both_databases


def two_questions(saver):
    return chain(form=lambda state: {"log": [interrupt("first?"), interrupt("second?")]}).compile(saver)


def polled(desk):
    """What one poll of a running server makes of the store."""
    desk.indexer.poll()
    return {item.thread_id: item.value for item in desk.inbox.page(ADMIN, PauseQuery()).items}


STEPS = st.lists(st.tuples(st.sampled_from(["go", "go", "delete", "vacuum"]), st.sampled_from("abc")), max_size=3)


@settings(max_examples=20)
@given(rounds=st.lists(STEPS, max_size=5))
def test_one_poll_shows_whatever_another_process_did(saver, place, make_desk, rounds):
    graph = two_questions(saver)
    desk = place.desk = getattr(place, "desk", None) or make_desk(foreign=True)
    desk.indexer.catch_up()
    for steps in rounds:
        for action, thread_id in steps:
            if action == "delete":
                saver.delete_thread(thread_id)
            elif action == "vacuum":
                saver.conn.execute("VACUUM")
            else:
                asked = graph.get_state(config(thread_id)).interrupts
                graph.invoke(Command(resume={asked[0].id: "yes"}) if asked else ORDER, config(thread_id))
        asking = {t: asked.value for t in "abc" for asked in graph.get_state(config(t)).interrupts}
        assert polled(desk) == asking


def test_the_first_reading_goes_in_batches_and_misses_nothing_that_happens_meanwhile(saver, make_desk, monkeypatch):
    monkeypatch.setattr(indexer, "BATCH", 2)
    monkeypatch.setattr(indexer, "SWEEP", 2)
    graph, desk = two_questions(saver), make_desk(foreign=True)
    for thread_id in "bcdefg":
        graph.invoke(ORDER, config(thread_id))
    polled(desk)
    assert (sorted(polled(desk)), desk.indexer.progress()) == (["b", "c"], (2, 6))
    graph.invoke(ORDER, config("a"))
    graph.invoke(Command(resume="yes"), config("g"))
    saver.delete_thread("c")
    expected = dict.fromkeys("abdef", "first?") | {"g": "second?"}
    assert {item.thread_id: item.value for item in listed(desk)} == expected
    make_desk(foreign=True).indexer.rebuild()
    assert {item.thread_id: item.value for item in listed(desk)} == expected


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_a_store_that_is_replaced_by_its_backup_is_read_again(place, make_desk):
    desk = make_desk(foreign=True)
    with place.app_saver() as saver:
        two_questions(saver).invoke(ORDER, config("old"))
        place.app_sql("VACUUM INTO 'backup.sqlite'")
        two_questions(saver).invoke(ORDER, config("new"))
    assert len(listed(desk)) == 2
    place.app_sql("PRAGMA wal_checkpoint(TRUNCATE)")
    (place.folder / "backup.sqlite").replace(place.app_store)
    assert [item.thread_id for item in listed(desk)] == ["old"]


@pytest.mark.parametrize("place", ["postgres"], indirect=True)
def test_with_the_optional_indexes_old_checkpoints_are_still_followed(saver, place, make_desk, monkeypatch):
    for statement in PostgresFeed.INDEXES:
        saver.conn.execute(statement)
    graph, desk = two_questions(saver), make_desk(foreign=True)
    desk.indexer.catch_up()
    graph.invoke(ORDER, config("a"))
    assert polled(desk) == {"a": "first?"}
    monkeypatch.setattr(PostgresFeed, "_RECENT", timedelta(0))
    graph.invoke(Command(resume="yes"), config("a"))
    graph.invoke(ORDER, config("late"))
    assert polled(desk) == {"a": "second?"}
    monkeypatch.setattr(changes, "time", SimpleNamespace(monotonic=lambda: float("inf")))
    assert polled(desk) == {"a": "second?", "late": "first?"}


@pytest.mark.parametrize("place", ["postgres"], indirect=True)
def test_an_open_transaction_holds_nothing_back_and_its_own_rows_are_found(saver, place, make_desk, monkeypatch):
    graph, desk, read = two_questions(saver), make_desk(foreign=True), []
    desk.indexer.catch_up()
    refresh = desk.indexer.refresh
    monkeypatch.setattr(desk.indexer, "refresh", lambda keys, *more: read.extend(keys) or refresh(keys, *more))
    with place.app_saver() as slow, slow.conn.transaction():
        # Its rows have the ids of savepoints, which no snapshot lists.
        for name in ("first", "second"):
            with slow.conn.transaction():
                two_questions(slow).invoke(ORDER, config(f"slow {name}"))
            graph.invoke(ORDER, config(name))
            assert name in polled(desk)
        read.clear()
        graph.invoke(ORDER, config("third"))
        assert (set(polled(desk)), set(read)) == ({"first", "second", "third"}, {"third"})
    assert set(polled(desk)) == {"first", "second", "third", "slow first", "slow second"}


@pytest.fixture
def queue(saver, make_desk):
    requests = [("50% off", 300, "GBP", "low"), ("Élan_1", 100, "EUR", "high"), ("plain", 200, "GBP", "medium")]
    for title, amount, currency, risk in requests:
        request = ApprovalRequest(title=title, amount=amount, currency=currency, risk=risk)
        chain(ask=lambda state, request=request: ask_approval(request) and None).compile(saver).invoke(
            ORDER, config(risk)
        )
    return make_desk(foreign=True)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, "low high medium"),
        ({"sort": "newest"}, "medium high low"),
        ({"sort": "amount"}, "high low medium"),
        ({"sort": "risk"}, "high medium low"),
        ({"search": "%"}, "low"),
        ({"search": "ÉLAN_ 1.00"}, "high"),
        ({"search": "'; --\0"}, ""),
        ({"currency": "GBP", "risk": "medium"}, "medium"),
    ],
)
def test_lists_are_searched_filtered_sorted_and_paged(queue, query, expected):
    assert [item.thread_id for item in listed(queue, **query)] == expected.split()
    assert [item.thread_id for item in listed(queue, **query, offset=1, limit=1)] == expected.split()[1:2]
    walked, after = [], None
    while after or not walked:
        page = queue.inbox.page(ADMIN, PauseQuery(**query, limit=1, after=after))
        walked, after = [*walked, *(item.thread_id for item in page.items)] or [None], page.next
        assert page.total == len(expected.split())
    assert walked == (expected.split() or [None])


def test_totals_are_per_currency_and_a_foreign_cursor_is_refused(queue):
    listed(queue)
    assert queue.inbox.totals(ADMIN, PauseQuery()).amounts == {"EUR": 100, "GBP": 500}
    for cursor in ("nonsense", queue.inbox.page(ADMIN, PauseQuery(limit=1, sort="amount")).next):
        with pytest.raises(BadInput, match="cursor"):
            queue.inbox.page(ADMIN, PauseQuery(after=cursor))


def test_an_owner_or_a_question_of_any_length_is_indexed(started):
    noise = "".join(map(chr, random.Random(1).choices(range(0x20000, 0x2A6DF), k=5000)))
    builder = chain(ask=lambda state: {"log": [interrupt({"title": noise[::-1], "more": noise})]})
    _, desk = started(builder, keys={"user_id": noise, "team": noise[1000:]})
    assert [item.thread_id for item in listed(desk, search=noise[-1:-9:-1])] == ["t"]


def test_the_first_reading_rests_from_a_slow_search_for_changes_and_still_misses_none(saver, make_desk, monkeypatch):
    for name, value in {"BATCH": 2, "SLOW_SECONDS": 0, "REST": 10**9}.items():
        monkeypatch.setattr(indexer, name, value)
    graph, desk = two_questions(saver), make_desk(foreign=True)
    for thread_id in "bcdefg":
        graph.invoke(ORDER, config(thread_id))
    polled(desk)
    assert sorted(polled(desk)) == ["b", "c"]
    graph.invoke(ORDER, config("a"))
    graph.invoke(Command(resume="yes"), config("b"))
    assert polled(desk) == dict.fromkeys("bcde", "first?")
    while desk.indexer.progress():
        polled(desk)
    assert polled(desk) == dict.fromkeys("acdefg", "first?") | {"b": "second?"}


def test_every_pause_is_listed_before_any_finished_thread_is_read(saver, make_desk, monkeypatch):
    monkeypatch.setattr(indexer, "BATCH", 2)
    steps = chain(one=lambda state: None, two=lambda state: None)
    for thread_id in "abcdefg":
        steps.compile(saver).invoke(ORDER, config(thread_id))
    steps.compile(saver, interrupt_before=["two"]).invoke(ORDER, config("x"))
    two_questions(saver).invoke(ORDER, config("y"))
    desk = make_desk(foreign=True)
    while not desk.indexer.lists_every_pause():
        desk.indexer.poll()
    everything = PauseQuery(lanes=("waiting", "trouble"))
    assert [item.thread_id for item in desk.inbox.page(ADMIN, everything).items] == ["x", "y"]
    assert desk.indexer.progress() == (2, 9)
    desk.indexer.catch_up()
    assert (desk.indexer.lists_every_pause(), len(desk.indexer.index.missing([*"abcdefgxy"]))) == (True, 0)
