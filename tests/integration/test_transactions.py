"""Statements that wait for the next round trip behave as if each had been run at once."""

from contextlib import suppress

import pytest
import sqlalchemy as sa

from pausedesk.models.data import now
from pausedesk.store.desk.statements import Statement
from pausedesk.store.desk.tables import claims
from tests.support.records import records

pytestmark = pytest.mark.both_databases

ADD, ALL = Statement(claims.insert()), Statement(sa.select(claims.c.pause_id).order_by(claims.c.pause_id))


@pytest.fixture
def database(desk):
    return records(desk).database


def add(database, pause_id):
    database.change(ADD, store="s", pause_id=pause_id, holder="reviewer-1", until=now())


def test_every_way_of_reading_sees_the_transactions_own_writes(database):
    with database.write() as connection:
        add(database, "a")
        assert database.rows(ALL) == [("a",)]
        add(database, "b")
        assert connection.scalars(ALL.source).all() == ["a", "b"]
        add(database, "c")
    assert database.rows(ALL) == [("a",), ("b",), ("c",)]


@pytest.mark.parametrize("in_turn", [True, False])
def test_a_failed_write_fails_its_whole_transaction_and_no_later_one(database, in_turn):
    with pytest.raises(sa.exc.IntegrityError), database.write(in_turn=in_turn):
        for pause_id in "aba":
            add(database, pause_id)
    with pytest.raises(KeyError), database.write(in_turn=in_turn):
        add(database, "c")
        raise KeyError
    add(database, "d")
    assert database.rows(ALL) == [("d",)]


@pytest.mark.parametrize("place", ["postgres"], indirect=True)
def test_a_writes_error_that_a_later_read_swallows_still_fails_the_commit(database, place):
    with pytest.raises(sa.exc.DBAPIError), database.write():
        add(database, "a"), add(database, "a")
        with suppress(Exception):
            database.rows(ALL)
    assert database.rows(ALL) == []


@pytest.mark.parametrize("place", ["postgres"], indirect=True)
def test_a_connection_that_the_server_has_ended_is_replaced_unnoticed(database, place, postgres):
    [(session,)] = database.rows(sa.select(sa.func.pg_backend_pid()))
    postgres.execute(f"SELECT pg_terminate_backend({session}, 10000)")
    add(database, "a")
    assert database.rows(ALL) == [("a",)]
