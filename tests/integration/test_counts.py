"""A list's totals come from counts that triggers keep, and equal what counting the pauses gives."""

from collections import Counter
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from hypothesis import given, settings
from hypothesis import strategies as st

from pausedesk.models.data import now
from pausedesk.models.inbox import RISK_LEVELS, PauseQuery
from pausedesk.models.money import MAX_MINOR_UNITS
from pausedesk.models.people import Scope
from pausedesk.store.desk import migrations, tables
from pausedesk.store.desk.database import Database
from pausedesk.store.desk.index import Index
from pausedesk.store.desk.listing import NEVER, Listing
from pausedesk.store.desk.shelves import Shelf
from tests.support.records import records

pytestmark = pytest.mark.both_databases

PAST = now() - timedelta(days=1)
KINDS = st.fixed_dictionaries(
    {
        "lane": st.sampled_from(["waiting", "trouble"]),
        "team": st.sampled_from([None, "", "north", "south"]),
        "owner": st.sampled_from([None, "me", "other"]),
        "graph": st.sampled_from([None, "null"]),
        "currency": st.sampled_from([None, "GBP", "EUR"]),
        "risk": st.sampled_from([0, 3]),
        "amount": st.sampled_from([1, MAX_MINOR_UNITS]),
        "due_at": st.sampled_from([PAST, NEVER]),
        "escalate_to": st.sampled_from([None, "lead", "other"]),
        "since": st.integers(0, 9).map(lambda hours: PAST - timedelta(hours=hours)),
        "search": st.sampled_from(["red", "blue"]),
    }
)
QUERIES = st.builds(
    PauseQuery,
    lanes=st.sampled_from([("waiting",), ("waiting", "trouble"), ("decided",)]),
    currency=st.sampled_from([None, None, "GBP"]),
    risk=st.sampled_from([None, None, "high"]),
    search=st.sampled_from(["", "", "red"]),
)
SCOPES = st.none() | st.builds(
    Scope,
    name=st.just("me"),
    teams=st.frozensets(st.sampled_from(["north", "south"])),
    escalation_roles=st.frozensets(st.just("lead")),
)
CHANGES = st.tuples(st.sampled_from("abcd"), st.lists(KINDS, max_size=3), st.booleans())


def row(thread_id, number, **kind):
    texts = dict.fromkeys(("kind", "checkpoint_ns", "checkpoint_id", "title", "search"), "")
    usual = {"lane": "waiting", "status": "waiting", "risk": 0, "needed": 1, "amount": 0, "value_cut": False}
    usual |= {"since": PAST, "due_at": NEVER, "path": [], "value": ""}
    return {"id": f"{thread_id}{number}", "thread_id": thread_id, **texts, **usual, **kind}


def matches(pause, query, scope):
    return (
        pause["lane"] in query.lanes
        and query.currency in (None, pause["currency"])
        and query.risk in (None, RISK_LEVELS[pause["risk"]])
        and query.search in pause["search"]
        and (
            scope is None
            or pause["team"] in (None, *scope.teams)
            or pause["owner"] == scope.name
            or (pause["escalate_to"] in scope.escalation_roles and pause["due_at"] == PAST)
        )
    )


@settings(max_examples=40)
@given(changes=st.lists(CHANGES, min_size=2, max_size=6), query=QUERIES, scope=SCOPES)
def test_totals_equal_a_count_of_the_pauses_after_every_change(desk, changes, query, scope):
    index = Index(database := records(desk).database, "counted", "")
    index.clear()
    listing, stored = Listing(Shelf(database, "default", "counted", index)), {}
    for thread_id, kinds, is_decided in changes:
        stored[thread_id] = rows = [row(thread_id, number, **kind) for number, kind in enumerate(kinds)]
        with database.write():
            index.replace(index.view, index.next_version(index.position(), [thread_id])[0], [thread_id], [], rows)
            if rows and is_decided:
                rows[0]["lane"] = "decided"
                index.change(rows[0]["id"], lane="decided")
        expected, amounts = [each for own in stored.values() for each in own if matches(each, query, scope)], Counter()
        for each in expected:
            amounts.update({each["currency"]: each["amount"]} if each["currency"] else {})
        page, totals = listing.page(query, scope), listing.totals(query, scope)
        assert sorted(item.id for item in page.items) == sorted(each["id"] for each in expected)
        assert (page.total, totals.count, totals.amounts) == (len(expected), len(expected), amounts)
        assert totals.oldest == min((each["since"] for each in expected), default=None)
        assert totals.overdue == sum(each["due_at"] == PAST for each in expected)


def test_a_pause_of_another_team_counts_once_though_it_is_both_ones_own_and_escalated(desk):
    index = Index(database := records(desk).database, "counted", "")
    overdue = {"team": "south", "escalate_to": "lead", "due_at": PAST}
    rows = [row("t", number, **overdue, owner=owner) for number, owner in enumerate(("me", "other", None))]
    index.replace(index.view, 1, ["t"], [], rows)
    scope = Scope(name="me", teams=frozenset({"north"}), escalation_roles=frozenset({"lead"}))
    page = Listing(Shelf(database, "default", "counted", index)).page(PauseQuery(), scope)
    assert (page.total, len(page.items)) == (3, 3)


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    "scope",
    [
        None,
        Scope(name="me", teams=frozenset()),
        Scope(name="me", teams=frozenset({"north"})),
        Scope(name="me", teams=frozenset({"north"}), escalation_roles=frozenset({"lead"})),
    ],
)
def test_a_page_and_its_totals_take_sqlite_no_more_steps_among_ten_times_the_pauses(desk, scope):
    index = Index(database := records(desk).database, "counted", "")
    listing = Listing(Shelf(database, "default", "counted", index))
    queries = [PauseQuery(sort=sort, limit=10) for sort in ("oldest", "newest", "amount", "risk", "due")]
    queries += [PauseQuery(currency="GBP", risk="high", limit=10), PauseQuery(thread_id="none")]

    def steps_among(pauses):
        rows = [row("t", n, currency="GBP", risk=3, team=(None, "north", "south")[n % 3]) for n in range(pauses)]
        index.replace(index.view, 1, ["t"], [], rows)
        steps = Counter()
        with database.write() as connection:
            sqlite = connection.connection.driver_connection
            for query in queries:
                sqlite.set_progress_handler(lambda query=query: steps.update([query]), 1)
                listing.page(query, scope)
                listing.totals(query, scope)
            sqlite.set_progress_handler(None, 1)
        return steps

    few, many = steps_among(100), steps_among(1000)
    assert len(few) == len(queries)
    assert [query for query in queries if many[query] > 1.5 * few[query]] == []


def test_the_pauses_that_were_indexed_before_there_were_counts_are_counted(place, monkeypatch):
    def migrate_to_0012(database):
        config = Config()
        config.set_main_option("script_location", str(Path(migrations.__file__).parent))
        with database.write() as config.attributes["connection"]:
            command.upgrade(config, "0012")

    location = place.checkpoints_url or str(place.folder / "older.sqlite")
    with monkeypatch.context() as older:
        older.setattr(Database, "_migrate", migrate_to_0012)
        older.setattr("pausedesk.store.desk.database._ENCRYPTED", "SELECT 1 WHERE 0 = 1")
        with closing(Database(location)) as database:
            assert not sa.inspect(database.engine).has_table(tables.counts.name)
            rows = [row("t", number, currency="GBP", amount=250) for number in range(3)]
            (index := Index(database, "store", "")).replace(index.view, 1, ["t"], [], rows)
    with closing(Database(location)) as database:
        totals = Listing(Shelf(database, "default", "store", Index(database, "store", ""))).totals(PauseQuery(), None)
    assert (totals.count, totals.amounts) == (3, {"GBP": 750})
