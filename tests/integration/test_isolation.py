"""One thread, one other program or one odd file cannot hurt the rest."""

import shutil
import sqlite3
import threading
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, interrupt

from pausedesk.applying import slots
from pausedesk.errors import MayBeRunning, Unavailable
from pausedesk.graphs.attached import Attached
from pausedesk.graphs.registry import Registry
from pausedesk.models.decisions import Reply
from tests.support.acting import ADMIN, APPROVE, CONTINUE, REJECT, REVIEWER_1, decide, listed, pauses, person
from tests.support.features import FEATURES
from tests.support.foreign import config, log_of
from tests.support.places import eventually
from tests.support.shapes import ORDER, asks, chain, notes

ODD_REQUEST = {"type": "pausedesk.approval", "title": "Odd", "details": None}


@pytest.mark.parametrize(
    ("question", "mask"), [(ODD_REQUEST, []), (ODD_REQUEST | {"details": {"card": "4242"}}, ["details"])]
)
def test_an_odd_request_stops_no_other_thread(saver, make_desk, question, mask):
    graph = chain(ask=lambda state: {"log": [interrupt(state["order"])]}).compile(saver)
    for thread_id, asked in (("odd", question), ("plain", "ok?")):
        graph.invoke({"order": asked}, config(thread_id))
    desk = make_desk([Attached(name="app", graph=graph)], mask=mask)
    assert sorted(item.thread_id for item in listed(desk, lanes=("waiting", "trouble"))) == ["odd", "plain"]
    assert len(list(desk.inbox.fresh(ADMIN, ("waiting", "failed")))) == 2
    assert decide(desk, pauses(desk, "plain")[0].id).status == "applied"


def test_a_thread_on_which_the_desk_fails_is_named_in_the_log_and_shown_as_unreadable(
    saver, make_desk, monkeypatch, caplog
):
    graph = chain(ask=asks("ok?")).compile(saver)
    for thread_id in ("odd", "plain"):
        graph.invoke(ORDER, config(thread_id))
    owner = Registry.owner
    monkeypatch.setattr(Registry, "owner", lambda self, thread: 1 / 0 if thread.id == "odd" else owner(self, thread))
    desk = make_desk([Attached(name="app", graph=graph)])
    found = {item.thread_id: item.kind for item in listed(desk, lanes=("waiting", "trouble"))}
    assert (found, "'odd' cannot be read" in caplog.text) == ({"odd": "unreadable", "plain": "question"}, True)


def test_infinity_in_the_config_is_read_and_handed_back(started):
    graph, desk = started(
        chain(ask=lambda state, config: {"log": [interrupt("ok?"), config["configurable"]["budget"]]}),
        keys={"budget": float("inf")},
    )
    decide(desk, listed(desk)[0].id)
    assert log_of(graph) == [True, float("inf")]


@contextmanager
def application_at_work(graph, payload, entered, leave):
    """The application's own run, which stays in its slow node for as long as the block lasts."""
    run = threading.Thread(target=graph.invoke, args=[payload, config()], kwargs={"durability": "sync"})
    run.start()
    try:
        assert entered.wait(60)
        yield
    finally:
        leave.set()
        run.join()


@pytest.fixture
def slow():
    def node(state):
        node.answers.append(interrupt("ok?") if node.asks else None)
        node.entered.set()
        node.leave.wait(60)

    node.answers, node.asks, node.entered, node.leave = [], False, threading.Event(), threading.Event()
    return node


@pytest.mark.both_databases
def test_a_node_that_the_application_may_be_running_goes_on_only_with_the_override(saver, make_desk, slow):
    graph = chain(slow=slow).compile(saver)
    desk = make_desk([Attached(name="app", graph=graph)])
    with application_at_work(graph, ORDER, slow.entered, slow.leave):
        [stopped] = listed(desk, lanes=("trouble",))
        assert "may still be running" in desk.reviews.review(REVIEWER_1, stopped.id).may_be_running
        with pytest.raises(MayBeRunning):
            decide(desk, stopped.id, CONTINUE)
        assert desk.voting.vote(REVIEWER_1, stopped.id, Reply(action="continue", force=True)).decision.forced
    desk.applier.apply("t")
    assert (desk.results.latest(ADMIN, stopped.id).status, len(slow.answers)) == ("stale", 1)


def test_a_thread_that_has_been_quiet_for_long_enough_needs_no_override(saver, make_desk):
    graph = chain(ship=notes("shipped")).compile(saver)
    graph.invoke(ORDER, config(), interrupt_before=["ship"])
    desk = make_desk([Attached(name="app", graph=graph)], stuck_after=timedelta(microseconds=1))
    assert (decide(desk, pauses(desk, "t")[0].id, CONTINUE).status, log_of(graph)) == ("applied", ["shipped"])


@pytest.mark.both_databases
def test_a_vote_is_refused_once_the_rows_show_that_another_program_is_resuming(started, slow):
    slow.asks = True
    graph, desk = started(chain(slow=slow))
    [asked] = listed(desk)
    with application_at_work(graph, Command(resume="theirs"), slow.entered, slow.leave):
        eventually(lambda: desk.history.thread(ADMIN, "t").resuming)
        with pytest.raises(MayBeRunning, match="Another program has begun to resume"):
            decide(desk, asked.id)
    assert slow.answers == ["theirs"]


def test_a_vote_that_a_stricter_policy_no_longer_accepts_stops_counting(started, make_desk):
    graph, lax = started(chain(ask=asks("ok?")), settings={"policy": {"rules": [{"name": "two", "approvers": 2}]}})
    [asked] = listed(lax)
    assert decide(lax, asked.id) is None
    rule = {"name": "two", "approvers": 2, "role": "finance"}
    strict = make_desk([Attached(name="app", graph=graph)], policy={"rules": [rule]})
    assert (listed(strict)[0].votes, strict.reviews.review(ADMIN, asked.id).card.votes) == (0, [])
    first, second = (person(name, "reviewer", "finance") for name in ("finance-1", "finance-2"))
    assert decide(strict, asked.id, who=first) is None
    assert decide(strict, asked.id, who=second).decided_by == ["finance-1", "finance-2"]


def write_store(path, *thread_ids):
    with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
        graph = chain(ask=asks("ok?")).compile(SqliteSaver(connection))
        for thread_id in thread_ids:
            graph.invoke(ORDER, config(thread_id))


def remove_store(place):
    for file in place.folder.glob("app.sqlite*"):
        if file.is_file():
            file.unlink()


@pytest.fixture
def attached(place, make_desk):
    write_store(place.app_store, "old")
    return make_desk([Attached(name="app", graph=chain(ask=asks("ok?")).compile())])


def test_a_store_that_was_removed_is_said_to_be_gone(place, attached):
    [asked] = listed(attached)
    remove_store(place)
    with pytest.raises(Unavailable, match="has been removed"):
        attached.voting.vote(REVIEWER_1, asked.id, APPROVE)
    assert not Path(place.app_store).exists()


def test_an_old_thread_is_never_written_into_a_new_file(place, attached):
    write_store(place.app_store, "warm")
    decide(attached, pauses(attached, "warm")[0].id)
    [asked] = listed(attached)
    attached.voting.vote(REVIEWER_1, asked.id, APPROVE)
    remove_store(place)
    write_store(place.app_store, "new")
    attached.applier.apply_all()
    assert attached.results.latest(ADMIN, asked.id).status == "stale"
    assert [item.thread_id for item in listed(attached)] == ["new"]
    assert place.app_sql("SELECT DISTINCT thread_id FROM checkpoints") == [("new",)]


@pytest.mark.parametrize("how", ["in place", "as a new file"])
def test_a_question_that_a_restored_store_asks_again_says_that_it_was_answered(place, attached, how):
    def copy(source, target):
        with closing(sqlite3.connect(source)) as origin, closing(sqlite3.connect(target)) as destination:
            origin.backup(destination)

    copy(place.app_store, "backup.sqlite")
    decide(attached, listed(attached)[0].id)
    assert listed(attached) == []
    if how == "in place":
        copy("backup.sqlite", place.app_store)
    else:
        remove_store(place)
        shutil.copy("backup.sqlite", place.app_store)
    [again] = listed(attached, lanes=("waiting", "trouble"))
    assert (again.status, "restored from a backup" in attached.reviews.review(ADMIN, again.id).pause.error) == (
        "failed",
        True,
    )


def test_slow_runs_give_up_their_slots_and_a_desk_that_is_full_of_them_says_so(saver, make_desk, monkeypatch):
    monkeypatch.setattr(slots, "SLOW_SECONDS", 0.01)
    monkeypatch.setattr(slots, "RUNS_PER_SLOT", 3)
    leave = threading.Event()
    graph = chain(ask=asks("ok?"), work=lambda state: {"log": [state["order"] == "quick" or leave.wait(60)]}).compile(
        saver
    )
    desk = make_desk([Attached(name="app", graph=graph)])

    def approve(thread_id, order):
        graph.invoke({"order": order}, config(thread_id))
        desk.indexer.catch_up()
        return desk.voting.vote(REVIEWER_1, pauses(desk, thread_id)[0].id, APPROVE).decision.pause_id

    with desk.background.running(concurrency=1) as activities:
        try:
            approve("slow-1", "slow"), approve("slow-2", "slow")
            quick = approve("quick", "quick")
            eventually(lambda: desk.results.latest(ADMIN, quick).status == "applied")
            assert [each.name for each in activities if each.problem] == []
            approve("slow-3", "slow")
            assert eventually(lambda: [each.name for each in activities if each.problem]) == ["applier"]
        finally:
            leave.set()


def test_a_question_behind_an_old_approval_can_be_rejected_once_that_approval_is_taken_back(saver, make_desk):
    case, did = FEATURES["retried_subgraph"], []
    case.build(did, saver).invoke(case.given, config())
    desk = make_desk([Attached(name="app", graph=case.build(did, None))])
    decide(desk, listed(desk)[0].id)
    [failure] = [pause for pause in pauses(desk, "t") if pause.kind == "error"]
    decide(desk, failure.id, Reply(action="ask_again"))
    assert (decide(desk, pauses(desk, "t")[0].id, REJECT).status, did) == ("applied", ["failed", "refused"])
