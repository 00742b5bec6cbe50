"""Two threads under one id are never merged at the desk, and one thread is never taken for two."""

from contextlib import closing

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from pausedesk.errors import OutOfOrder, Refused, ThreadConflict
from pausedesk.history.audit_sentences import describe
from pausedesk.models.hand_off import Report
from pausedesk.store.desk.audit import AuditQuery
from pausedesk_client import Desk, DeskError, _rows
from tests.integration.test_reports import report_of
from tests.support.acting import ADMIN, listed, pauses
from tests.support.calling import Api
from tests.support.foreign import config
from tests.support.handing import APPLICATION, client_of, ending, serving, vote
from tests.support.savers import Counting, RootOnly, Shallow, ShallowCounting
from tests.support.shapes import ORDER, asks, chain, notes, review

TWO_STEPS = chain(first=asks("first?"), a=notes("a"), b=notes("b"), second=asks("second?"))


@pytest.fixture
def desk(hand_off):
    return hand_off(reports=True)


def started(saver, builder=TWO_STEPS, given=ORDER, **options):
    graph = builder.compile(saver)
    graph.invoke(given, config(), **options)
    return graph


def prune(saver):
    for checkpoints in saver.storage["t"].values():
        for checkpoint_id in sorted(checkpoints)[:-1]:
            del checkpoints[checkpoint_id]


def history(desk):
    return Api(desk).get("/history", thread_id="t").json()["items"]


def asked(desk):
    return [pause.value for pause in pauses(desk, "t")]


def refused(call, *arguments, **options):
    with pytest.raises(DeskError, match=r"another thread 't'.*replace=True") as raised:
        call(*arguments, **options)
    return raised.value.code == "thread_conflict"


@pytest.mark.parametrize("order", [1, -1], ids=["newer", "older"])
@pytest.mark.parametrize(
    ("kind", "durability"),
    [(InMemorySaver, "sync"), (RootOnly, "sync"), (Shallow, "sync"), (InMemorySaver, "exit"), (Counting, "exit")],
)
def test_a_second_application_is_refused_and_gets_nothing_of_the_first(desk, kind, durability, order):
    first, second = [started(kind(), durability=durability) for _ in range(2)][::order]
    if order == 1:
        # It is further along, and may have kept nothing of its start.
        second.invoke(Command(resume="yes"), config(), durability=durability)
        if durability == "exit":
            prune(second.checkpointer)
    with serving(desk) as url, closing(Desk(url)) as ours, closing(Desk(url)) as theirs:
        ours.report(first.checkpointer, "t")
        before, decision = history(desk), vote(desk)
        assert refused(theirs.report, second.checkpointer, "t")
        assert refused(theirs.next_decision, thread_id="t")
        assert refused(theirs.report_breakpoint, "t")
        with pytest.raises(TimeoutError):
            theirs.next_decision(timeout=0)
        assert (history(desk), asked(desk), ending(desk, decision)) == (before, ["first?"], ("recorded", None))
        with ours.next_decision(timeout=0) as taken:
            first.invoke(taken.command, config(), durability=durability)
    assert asked(desk) == ["second?"]


def test_a_finished_thread_is_kept_too_and_so_is_one_that_a_copy_of_the_store_has_left(desk):
    graph = started(InMemorySaver(), chain(ask=asks("ok?")))
    (copy := InMemorySaver()).storage["t"][""] = dict(graph.checkpointer.storage["t"][""])
    copy.blobs = dict(graph.checkpointer.blobs)
    graph.invoke(Command(resume="yes"), config())
    with client_of(desk) as client:
        client.report(graph.checkpointer, "t")
        assert refused(client.report, started(InMemorySaver()).checkpointer, "t")
        assert refused(client.report, copy, "t")
        assert refused(client.report, started(copy).checkpointer, "t")
    assert desk.history.thread(ADMIN, "t").status == "done"


def test_shallow_threads_that_look_alike_are_told_apart_by_their_graphs_names(desk):
    first, second = TWO_STEPS.compile(Shallow()), TWO_STEPS.compile(Shallow())
    for graph, name in ((first, "shop"), (second, "mail"), (second, "mail")):
        graph.invoke(ORDER, config() | {"metadata": {"graph_id": name}})
    with client_of(desk) as client:
        client.report(first.checkpointer, "t")
        assert refused(client.report, second.checkpointer, "t")


@pytest.mark.both_databases
def test_of_two_first_reports_at_once_the_later_is_refused_even_with_no_base(desk):
    older, first, newer = (started(InMemorySaver()) for _ in range(3))
    reports = [report_of(desk, graph) for graph in (first, older, newer)]
    desk.feed.report(APPLICATION, reports[0])
    for report in reports[1:]:
        with pytest.raises(OutOfOrder):
            desk.feed.report(APPLICATION, report)
    with pytest.raises(ThreadConflict):
        desk.feed.report(APPLICATION, report_of(desk, newer))


def test_a_client_with_two_savers_takes_the_decision_through_the_right_one(desk):
    first, second = started(InMemorySaver()), started(InMemorySaver())
    with client_of(desk, checkpointer=second.checkpointer) as client:
        client.report(first.checkpointer, "t")
        decision = vote(desk)
        with client.next_decision(timeout=0) as taken:
            first.invoke(taken.command, config())
    assert (ending(desk, decision), asked(desk)) == (("applied", None), ["second?"])


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("kind", [InMemorySaver, RootOnly, Shallow])
def test_a_thread_that_keeps_only_its_latest_checkpoint_goes_on(desk, kind, durability):
    graph = TWO_STEPS.compile(saver := kind())
    with client_of(desk) as client:
        yes = Command(resume="yes")
        for given, questions in ((ORDER, ["first?"]), (ORDER, ["first?"]), (yes, ["second?"]), (yes, [])) * 2:
            graph.invoke(given, config(), durability=durability)
            prune(saver)
            client.report(saver, "t")
            assert asked(desk) == questions


def test_a_shallow_saver_whose_versions_prove_nothing_goes_on_unless_a_question_would_be_lost(desk):
    graph = started(saver := ShallowCounting())
    with client_of(desk) as client:
        client.report(saver, "t")
        for _ in range(2):
            vote(desk)
            with client.next_decision(timeout=0) as taken:
                graph.invoke(taken.command, config())
        graph.invoke(ORDER, config())
        client.report(saver, "t")
        assert asked(desk) == ["first?"]
        graph.invoke(ORDER, config())
        assert refused(client.report, saver, "t")


def test_a_fork_goes_on_even_once_all_else_is_pruned(desk):
    graph = started(saver := InMemorySaver())
    start = graph.get_state(config()).config
    graph.invoke(Command(resume="yes"), config())
    with client_of(desk) as client:
        client.report(saver, "t")
        graph.update_state(start, {"order": "B-2"})
        prune(saver)
        client.report(saver, "t")
    assert desk.history.thread(ADMIN, "t").values["order"] == "B-2"


def test_a_thread_goes_on_in_several_reports_and_at_a_desk_that_has_lost_it(desk, monkeypatch):
    graph = started(saver := InMemorySaver(), chain(ask=asks("ok?"), a=notes("x" * 300), review=review().compile()))
    monkeypatch.setattr(_rows, "MAX_BYTES", 2500)
    with client_of(desk) as client:
        client.report(saver, "t")
        graph.invoke(Command(resume="yes"), config())
        client.report(saver, "t")
        before = history(desk)
        desk.feed.reports.rows.forget("t")
        client.report(saver, "t")
    assert (history(desk), len(before), asked(desk)) == (before, len(list(saver.list(config()))), ["ship?"])


@pytest.mark.both_databases
def test_an_id_is_used_again_only_on_request_and_the_trail_says_what_was_dropped(desk):
    graph = started(saver := InMemorySaver())
    with client_of(desk) as client:
        client.report(saver, "t")
        decision = vote(desk)
        client.report(saver, "t", replace=True)
        assert ending(desk, decision) == ("recorded", None)
        saver.delete_thread("t")
        graph.invoke({"order": "B-2"}, config())
        assert refused(client.report, saver, "t")
        client.report(saver, "t", replace=True)
        assert ending(desk, decision) == ("stale", "moved_on")
        assert ([pause.state["order"] for pause in pauses(desk, "t")], len(listed(desk))) == (["B-2"], 1)
        assert len(history(desk)) == len(list(saver.list(config())))
    entries = desk.connection.tables.trail.entries(AuditQuery(), None)
    dropped = [describe(entry, ()) for entry in entries if entry.action == "forgotten"]
    assert dropped == ["Had the desk drop the thread. It stood at first"]


def test_the_applications_own_store_is_never_made_to_forget(hand_off, saver):
    started(saver)
    with pytest.raises(Refused, match="never writes"):
        hand_off().feed.report(APPLICATION, Report(thread_id="t", forget=True))
    assert saver.get_tuple(config())
