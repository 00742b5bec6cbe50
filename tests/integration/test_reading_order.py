"""The source is read outside the writers' lock, and what happens between a reading and its use is noticed."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from langgraph.types import Command

from pausedesk.errors import AlreadyDecided, Refused
from pausedesk.store.checkpoints.backend import StoreBackend
from pausedesk.store.desk.database import Database
from tests.support.acting import (
    ADMIN,
    APPROVE,
    DEVELOPER,
    REVIEWER_1,
    REVIEWER_2,
    add_payment,
    decide,
    listed,
    request_refund,
)
from tests.support.foreign import config
from tests.support.records import records
from tests.support.shapes import ORDER, asks, chain

pytestmark = pytest.mark.both_databases


@pytest.fixture
def after_the_next_reading(monkeypatch):
    """Has something happen on another thread, between the next reading of the source and its use."""
    read, waiting = StoreBackend.read, []

    def slow(*given):
        threads = read(*given)
        if waiting:
            with ThreadPoolExecutor() as pool:
                pool.submit(waiting.pop()).result(60)
        return threads

    monkeypatch.setattr(StoreBackend, "read", slow)
    return waiting.append


def test_no_action_reads_the_source_under_the_writers_lock(desk, monkeypatch):
    read, write, writing, readings = StoreBackend.read, Database.write, [], []

    @contextmanager
    def noted(database, **options):
        with write(database, **options) as connection:
            writing.append(True)
            yield connection
            writing.pop()

    monkeypatch.setattr(Database, "write", noted)
    monkeypatch.setattr(StoreBackend, "read", lambda *given: readings.append(bool(writing)) or read(*given))
    add_payment(desk)
    pause_id = request_refund(desk)
    desk.queue.claim(REVIEWER_1, pause_id)
    desk.queue.comment(REVIEWER_1, pause_id, "Checked")
    assert decide(desk, pause_id).status == "applied"
    desk.refunds.samples.scenario(DEVELOPER, "Automatic")
    assert set(readings) == {False}


@pytest.mark.parametrize("change", ["answered", "deleted"])
def test_an_older_reading_never_overwrites_a_newer_one(started, saver, after_the_next_reading, change):
    graph, desk = started(chain(first=asks("first?"), second=asks("second?")))
    desk.indexer.catch_up()

    def move_on():
        graph.invoke(Command(resume=True), config()) if change == "answered" else saver.delete_thread("t")
        desk.indexer.catch_up()

    after_the_next_reading(move_on)
    desk.indexer.refresh(["t"])
    assert [item.value for item in listed(desk)] == ["second?"] * (change == "answered")


def test_a_reading_from_before_the_index_was_rebuilt_is_taken_again(started, after_the_next_reading):
    graph, desk = started(chain(first=asks("first?"), second=asks("second?")))
    after_the_next_reading(lambda: (graph.invoke(Command(resume=True), config()), desk.indexer.rebuild(), listed(desk)))
    desk.indexer.refresh(["t"])
    assert [item.value for item in listed(desk)] == ["second?"]


def test_a_vote_loses_to_a_decision_that_was_made_and_applied_since_its_reading(desk, after_the_next_reading):
    add_payment(desk)
    pause_id = request_refund(desk)
    after_the_next_reading(lambda: decide(desk, pause_id))
    with pytest.raises(AlreadyDecided, match="approved by reviewer-1"):
        desk.voting.vote(REVIEWER_2, pause_id, APPROVE)
    assert len(records(desk).decisions.of_thread("refund-R1")) == 1


def test_a_launch_loses_to_one_that_took_its_thread_since_its_reading(started, after_the_next_reading):
    _, desk = started(chain(ask=asks("ship?")))
    after_the_next_reading(
        lambda: desk.applier.apply(desk.launcher.launch(ADMIN, "app", ORDER, thread_id="u").thread_id)
    )
    with pytest.raises(Refused, match="already being launched"):
        desk.launcher.launch(DEVELOPER, "app", ORDER, thread_id="u")
