"""A decision that nobody takes up is in trouble, and `pending` and `doctor` say what is true of it."""

from contextlib import suppress
from datetime import timedelta

import pytest

from pausedesk.channels import notices
from pausedesk.graphs.attached import Attached
from pausedesk.models.data import now
from pausedesk.store.desk import decisions
from pausedesk.threads import run_records
from tests.support.acting import ADMIN, CONTINUE, REJECT, listed
from tests.support.foreign import config, log_of
from tests.support.handing import APPLICATION, client_of, ending, vote
from tests.support.places import eventually
from tests.support.receiving import Receiver
from tests.support.shapes import ORDER, asks, chain, notes

HAND_OFF = ("--resume", "application")


@pytest.fixture
def graph(saver):
    (compiled := chain(ask=asks("ok?")).compile(saver)).invoke(ORDER, config())
    return compiled


@pytest.fixture
def time_passes(monkeypatch):
    return lambda: monkeypatch.setattr(run_records, "now", lambda: now() + timedelta(minutes=11))


def trouble(desk):
    return [item.title for item in listed(desk, lanes=("trouble",))]


def problems(desk):
    desk.indexer.catch_up()
    return [finding.what for finding in desk.doctor.check(ADMIN).findings if finding.level == "problem"]


@pytest.mark.both_databases
def test_an_untaken_decision_is_in_trouble_until_it_is_taken(graph, hand_off, time_passes):
    decision = vote(desk := hand_off(), REJECT)
    assert (trouble(desk), problems(desk)) == ([], [])
    time_passes()
    why = "It was rejected by reviewer-1, but no application has taken it"
    assert (trouble(desk), listed(desk), why in problems(desk)[0]) == ([f"{why}: ok?"], [], True)
    revision = desk.inbox.revision()
    assert (trouble(desk), desk.inbox.revision()) == ([f"{why}: ok?"], revision)
    desk.indexer.rebuild()
    assert trouble(desk) == [f"{why}: ok?"]
    with client_of(desk) as client, client.next_decision(timeout=60) as taken:
        assert (trouble(desk), problems(desk)) == ([], [])
        graph.invoke(taken.command, config())
    assert (ending(desk, decision), trouble(desk), log_of(graph)) == (("applied", None), [], [["ok?", False]])


def test_so_is_an_untaken_retry(graph, hand_off, time_passes):
    first = vote(desk := hand_off())
    desk.feed.outcome(APPLICATION, first.id, desk.feed.take(APPLICATION, first.id).receipt, None)
    assert "in trouble: it has failed at ask" in problems(desk)[0]
    retry = vote(desk, CONTINUE)
    assert (trouble(desk), problems(desk)) == ([], [])
    time_passes()
    assert "no application has taken it" in trouble(desk)[0]
    desk.feed.take(APPLICATION, retry.id)
    assert trouble(desk) == []


@pytest.mark.both_databases
@pytest.mark.parametrize("worker", ["none", "lacks the graph", "died"])
def test_so_is_one_that_no_worker_applies(graph, make_desk, time_passes, worker):
    decision = vote(desk := make_desk([Attached(name="app", graph=graph)]))
    if worker == "lacks the graph":
        make_desk(foreign=True).applier.apply_all()
    elif worker == "died":
        desk.connection.tables.attempts.begin([decision])
    assert trouble(desk) == []
    time_passes()
    assert trouble(desk) == ["It was approved by reviewer-1, but no worker has applied it: ok?"]
    desk.applier.apply_all()
    assert (ending(desk, decision), trouble(desk)) == (("applied", None), [])


@pytest.mark.both_databases
@pytest.mark.parametrize("got_further", [False, True])
def test_so_is_a_run_whose_only_worker_died(saver, make_desk, time_passes, got_further):
    graph = chain(pay=notes("paid"), ship=notes("shipped")).compile(saver, interrupt_before=["pay"])
    graph.invoke(ORDER, config())
    decision = vote(desk := make_desk([Attached(name="app", graph=graph)]), CONTINUE)
    desk.connection.tables.attempts.begin([decision])
    if got_further:
        graph.invoke(None, config(), interrupt_before=["ship"])
    desk.indexer.rebuild()
    assert trouble(desk) == []
    time_passes()
    assert len(trouble(desk)) == 1
    revision = desk.inbox.revision()
    assert (len(trouble(desk)), desk.inbox.revision()) == (1, revision)
    desk.applier.apply_all()
    assert (ending(desk, decision)[0], trouble(desk), log_of(graph)) == ("applied", [], ["paid", "shipped"])


@pytest.mark.both_databases
def test_a_desk_with_no_worker_notifies_of_it(graph, make_desk, time_passes, monkeypatch):
    monkeypatch.setattr(notices, "QUIET", timedelta())
    with Receiver() as receiver:
        desk = make_desk([Attached(name="app", graph=graph)], notify=[{"url": receiver.url, "events": ["failed"]}])
        decision = vote(desk)
        desk.notices.deliver(), time_passes()
        with desk.background.running(apply=False):
            [(title, body)] = eventually(lambda: receiver.messages)
    assert (title, decision.pause_id in body) == ("Pausedesk: 1 unapplied decision", True)


@pytest.mark.parametrize("minutes_ago", [0, 11])
def test_pending_says_that_a_pause_is_decided(graph, hand_off, place, monkeypatch, minutes_ago):
    monkeypatch.setattr(decisions, "now", lambda: now() - timedelta(minutes=minutes_ago))
    vote(hand_off(policy={"rules": [{"name": "two", "approvers": 2}]}), REJECT)
    (place.folder / "pausedesk.toml").write_text('[[policy.rules]]\nname = "two"\napprovers = 2')
    table = place.run("pending", *HAND_OFF, foreign=True).stdout
    assert ("rejected, not applied" in table, "waiting" in table, "1/2" in table) == (True, False, False)
    [pause] = place.json("pending", *HAND_OFF, foreign=True)
    assert (pause["decided"], pause["votes"], pause["votes_needed"]) == ("reject", 1, 1)


def test_pending_marks_a_pause_that_cannot_be_decided_here(graph, place):
    assert "waiting, read-only" in place.run("pending", foreign=True).stdout
    assert "read-only" not in place.run("pending", *HAND_OFF, foreign=True).stdout


def test_doctor_names_a_thread_that_has_failed_or_is_stuck(saver, hand_off):
    with suppress(ZeroDivisionError):
        chain(pay=lambda _: 1 / 0).compile(saver).invoke(ORDER, config("failed"))
    chain(ship=asks("ok?")).compile(saver).invoke(ORDER, config("quiet"), interrupt_before=["ship"])
    assert [what.partition(":")[0] for what in problems(hand_off())] == ["Thread failed"]
    assert len(problems(hand_off(stuck_after=timedelta(microseconds=1)))) == 2
