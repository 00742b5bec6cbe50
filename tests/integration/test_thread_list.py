"""Browsing and exporting the threads of a store whose graphs are not loaded."""

import csv
import io
import json
from datetime import timedelta
from decimal import Decimal
from typing import TypedDict

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from langgraph.graph import START, MessagesState, StateGraph

from pausedesk.graphs.attached import Attached
from pausedesk.history.export import lines
from pausedesk.models.data import now
from pausedesk.models.days import Days
from pausedesk.store.desk import database
from pausedesk.store.desk.thread_list import ThreadQuery
from tests.support.acting import ADMIN, ANALYST, REJECT, decide, listed
from tests.support.demos import launch
from tests.support.foreign import config
from tests.support.shapes import asks, chain, notes

pytestmark = pytest.mark.both_databases

FORMULA = '=HYPERLINK("x";"Refund")'


@pytest.fixture
def desk(saver, make_desk):
    asking, done = chain(approve=asks("ship?")).compile(saver), chain(pack=notes("packed")).compile(saver)
    asking.invoke({"order": "100% Blue mug"}, config("a", user_id="User-1"))
    done.invoke({"order": "Blue plate"}, config("b", user_id="user-2"))
    done.invoke({"order": FORMULA}, config("@c", user_id="user-1"))
    done.invoke({"order": "Blue bowl"}, config("d", team="north"))
    desk = make_desk(foreign=True)
    desk.indexer.catch_up()
    return desk


def found(desk, who=ANALYST, *, limit=10, offset=0, **query):
    return [t.thread_id for t in desk.threads.page(who, ThreadQuery(**query), limit=limit, offset=offset).items]


def test_filters_combine_and_the_export_holds_the_same_threads(desk, monkeypatch):
    monkeypatch.setattr("pausedesk.store.desk.database.BATCH", 2)
    day = timedelta(days=1)
    for query, expected in (
        ({}, ["@c", "b", "a"]),
        ({"search": "BLUE"}, ["b", "a"]),
        ({"search": "mug blue"}, ["a"]),
        ({"search": "%"}, ["a"]),
        ({"search": "\0'"}, []),
        ({"status": "waiting"}, ["a"]),
        ({"owner": "USER-1"}, ["@c", "a"]),
        ({"owner": "user-1", "status": "done"}, ["@c"]),
        ({"graph": "refund"}, []),
        ({"days": Days(now().date() - day, now().date())}, ["@c", "b", "a"]),
        ({"days": Days(now().date() + 2 * day)}, []),
        ({"days": Days(last=now().date() - 2 * day)}, []),
    ):
        assert found(desk, **query) == expected, query
        exported = [row["thread_id"] for row in desk.threads.export(ANALYST, ThreadQuery(**query))]
        assert sorted(exported) == sorted(expected), query


def test_pages_run_from_the_newest(desk):
    assert [found(desk, ADMIN, limit=3, offset=offset) for offset in (0, 3, 10**30)] == [["d", "@c", "b"], ["a"], []]
    assert desk.threads.page(ADMIN, ThreadQuery(), limit=1).total == 4


def test_a_long_list_is_counted_only_as_far_as_its_reader_has_come(desk, monkeypatch):
    monkeypatch.setattr(database, "COUNTED", 2)
    pages = [desk.threads.page(ADMIN, ThreadQuery(), limit=1, offset=offset) for offset in range(4)]
    assert [(page.total, page.has_more) for page in pages] == [(2, True), (4, False), (4, False), (4, False)]
    assert desk.threads.page(ADMIN, ThreadQuery(), limit=0).total == 4


def test_csv_disarms_a_formula_and_json_lines_keeps_it_exact(desk):
    def export(kind):
        return "".join(lines(desk.threads.export(ANALYST, ThreadQuery(search="hyperlink")), kind))

    [row] = csv.DictReader(io.StringIO(export("csv")))
    assert (row["thread_id"], row["summary"]) == ("'@c", f"'{FORMULA}")
    assert json.loads(export("jsonl"))["summary"] == FORMULA


@given(st.text("=+-@＝\t\r\n ,;\"'1A(", max_size=8))
@example(" \n=1+1")
def test_no_text_makes_a_cell_that_starts_a_formula(text):
    table = list(csv.reader(io.StringIO("".join(lines([{text: text, "nested": [text]}], "csv")), newline="")))
    assert [len(row) for row in table] == [2, 2]
    for cell in (cell for row in table for cell in row):
        assert not cell.lstrip().startswith(tuple("=+-@＝")) and not cell.startswith(("\t", "\r"))
    assert table[1][0] in (text, f"'{text}")


def test_numbers_stay_numbers_and_rows_are_taken_one_at_a_time():
    rows = iter([{"step": -1, "amount": Decimal("25.50")}, {"step": 0, "amount": None}])
    export = lines(rows, "csv")
    assert [next(export), next(export)] == ['"step","amount"\r\n', "-1,25.50\r\n"]
    assert list(rows) == [{"step": 0, "amount": None}]


def test_a_chat_is_listed_by_its_latest_user_message_and_found_by_any(saver, make_desk):
    chat = StateGraph(MessagesState).add_node("reply", lambda state: {"messages": [("ai", "Noted. " * 200)]})
    graph = chat.add_edge(START, "reply").compile(saver)
    for text in ("My kettle leaks", "It is " + "very " * 200 + "old", "Send a teapot"):
        graph.invoke({"messages": [("user", text)]}, config("chat"))
    (desk := make_desk(foreign=True)).indexer.catch_up()
    assert desk.threads.page(ANALYST, ThreadQuery(), limit=1).items[0].summary == "Send a teapot"
    assert [found(desk, search=word) for word in ("kettle", "old", "teapot", "cup")] == [["chat"]] * 3 + [[]]


@pytest.mark.parametrize(("stops", "status"), [(["go"], "refused"), ([], "given up")])
def test_a_thread_that_people_closed_says_so_and_no_longer_waits(make_desk, stops, status):
    graph = chain(go=lambda state: 1 / 0).compile(interrupt_before=stops)
    desk = make_desk([Attached(name="app", graph=graph)])
    thread = launch(desk, "app", {"order": "A"})
    decide(desk, thread.pauses[0].id, REJECT)
    assert (found(desk, status=status), desk.history.story(ANALYST, thread.id).status) == ([thread.id], status)
    assert listed(desk, lanes=("waiting", "trouble")) == []


def test_a_thread_is_listed_by_its_outcome_and_never_by_a_pictures_bytes(saver, make_desk):
    graph = StateGraph(TypedDict("State", {"picture": str, "notes": str, "final_summary": str}))
    graph = graph.add_node("keep", lambda state: {}).add_edge(START, "keep").compile(saver)
    state = {"picture": f"data:image/png;base64,{'A' * 99}", "notes": "data: some long notes"}
    graph.invoke(state, config("plain")), graph.invoke(state | {"final_summary": "Sent"}, config("told"))
    (desk := make_desk(foreign=True)).indexer.catch_up()
    rows = desk.threads.page(ADMIN, ThreadQuery(), limit=9).items
    assert {row.thread_id: row.summary for row in rows} == {"plain": "data: some long notes", "told": "Sent"}
