"""What an application may do in the block of `next_decision`, and what the desk then says."""

import asyncio
import json
import pickle
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from datetime import timedelta

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from pausedesk.connections.hand_off import follower
from pausedesk.models.data import now
from pausedesk.models.decisions import Reply
from pausedesk_client import AsyncDesk, Desk, DeskError, Refused, _flows, _resuming
from pausedesk_client._guard import internals
from tests.support.acting import ADMIN, CONTINUE, REJECT, listed, pauses, value
from tests.support.calling import Api, refusal
from tests.support.foreign import config, log_of
from tests.support.handing import APPLICATION, client_of, ending, serving, vote
from tests.support.shapes import ORDER, asks, chain, notes, side_by_side

APPROVAL = {"type": "pausedesk.approval", "title": "Pay", "amount": 120_00, "currency": "GBP"}
APPLIED = ("applied", None)


@pytest.fixture
def desk(hand_off):
    return hand_off()


@pytest.fixture
def client(desk):
    with client_of(desk) as opened:
        yield opened


@pytest.fixture
def start(saver):
    def started(builder=None, thread_id="t", **options):
        graph = (builder or chain(ask=asks("ok?"))).compile(saver, **options)
        graph.invoke(ORDER, config(thread_id))
        return graph

    return started


@pytest.mark.parametrize(
    ("question", "reply", "sent"),
    [
        (APPROVAL, Reply(action="approve", amount="10", reason="generated"), {"approved": True}),
        ("which?", value(["a"]), ["a", "b"]),
        ("ok?", REJECT, 0),
    ],
)
def test_another_answer_than_the_decisions_is_never_applied(start, desk, client, question, reply, sent):
    graph, decision = start(chain(ask=asks(question))), vote(desk, reply)
    with pytest.raises(Refused, match="another answer"), client.next_decision(timeout=0) as taken:
        graph.invoke(Command(resume={taken.interrupt_id: sent}), config())
    assert (ending(desk, decision), log_of(graph), len(listed(desk))) == (("failed", "answer_not_taken"), [], 1)

    # A program that has no guard cannot be stopped, but the rows show what it did.
    handed = desk.feed.take(APPLICATION, (decision := vote(desk, reply)).id)
    graph.invoke(Command(resume={handed.interrupt_id: sent}), config())
    desk.feed.outcome(APPLICATION, decision.id, handed.receipt, None)
    assert (ending(desk, decision), len(listed(desk, lanes=("trouble",)))) == (("failed", "answered_elsewhere"), 1)


@pytest.mark.parametrize(
    "command",
    [
        lambda taken: Command(resume=taken.answer),
        lambda taken: Command(resume={taken.interrupt_id: taken.answer}),
        lambda taken: pickle.loads(pickle.dumps(taken.command)),
        lambda taken: Command(resume=taken.command.resume, update={"log": []}),
    ],
)
def test_a_command_that_the_application_makes_itself_is_guarded_too(start, desk, client, command):
    prices = [100]
    graph = start(chain(pay=lambda state: {"log": [interrupt(f"Pay {prices[-1]}?")]}, more=asks("more?")))
    prices.append(9000)
    endings = []
    for _ in range(2):
        decision = vote(desk)
        with client.next_decision(timeout=0) as taken:
            graph.invoke(command(taken), config())
        endings.append(ending(desk, decision))
    assert (endings, [pause.value for pause in pauses(desk, "t")]) == (
        [("stale", "question_changed"), APPLIED],
        ["more?"],
    )


def test_what_the_rows_cannot_confirm_is_applied_on_the_guards_word(start, desk, client):
    graph = start(chain(form=lambda state: {"log": [interrupt("first?")["items"].pop(), interrupt("second?")]}))
    for reply in (value({"items": ["a", "b"]}), REJECT):
        decision = vote(desk, reply)
        with client.next_decision(timeout=0) as taken:
            graph.invoke(taken.command, config(), durability="exit")
        assert ending(desk, decision) == APPLIED
    assert log_of(graph) == ["b", False]


def test_a_command_that_is_sent_twice_does_not_answer_the_next_question(start, desk, client):
    graph = start(chain(form=lambda state: {"log": [interrupt("sure?"), interrupt("sure?")]}))
    decision = vote(desk)
    with client.next_decision(timeout=0) as taken:
        for _ in range(2):
            graph.invoke(taken.command, config())
    assert (ending(desk, decision), [pause.answers for pause in pauses(desk, "t")]) == (APPLIED, [1])


def test_the_application_can_go_on_by_itself_once_the_decision_is_carried_out(start, desk, client):
    graph, decision = start(chain(ask=asks("ok?"), own=asks("own?"))), vote(desk)
    with client.next_decision(timeout=0) as taken:
        graph.invoke(taken.command, config())
        graph.invoke(Command(resume="mine"), config())
    assert (ending(desk, decision), log_of(graph)) == (APPLIED, [["ok?", True], ["own?", "mine"]])


def test_a_decision_does_not_run_on_another_thread_or_saver_nor_after_its_thread_has_moved(start, desk, client):
    graph, other = start(thread_id="u"), start().copy({"checkpointer": InMemorySaver()})
    for resume, why in (
        (lambda command: graph.invoke(command, config("u")), "is for the thread 't'"),
        (lambda command: other.invoke(command, config()), "does not have the thread"),
        (lambda command: (graph.invoke(ORDER, config()), graph.invoke(command, config())), "moved on"),
    ):
        decision = vote(desk)
        with pytest.raises(Refused, match=why), client.next_decision(timeout=0) as taken:
            resume(taken.command)
        assert ending(desk, decision) == (("stale", "moved_on") if why == "moved on" else ("failed", "wrong_graph"))
    assert log_of(graph) == []


def test_another_applications_thread_of_the_same_id_is_left_alone(start, desk, client):
    graph, theirs = start(), chain(ask=asks("theirs?")).compile(InMemorySaver())
    theirs.invoke(ORDER, config())
    vote(desk)
    with client.next_decision(timeout=0) as taken:
        theirs.invoke(Command(resume="no"), config())
        graph.invoke(taken.command, config())
    assert (log_of(graph), log_of(theirs)) == ([["ok?", True]], [["theirs?", "no"]])


def test_a_breakpoint_is_not_continued_with_a_graph_that_lacks_its_node(start, saver, desk, client):
    start(chain(ship=notes("shipped")), interrupt_before=["ship"])
    client.report_breakpoint("t")
    decision = vote(desk, CONTINUE)
    with pytest.raises(Refused, match="lacks the node ship"), client.next_decision(timeout=0) as taken:
        chain(send=notes("sent")).compile(saver).invoke(taken.command, config())
    assert (ending(desk, decision), len(listed(desk))) == (("failed", "wrong_graph"), 1)


def test_an_undecided_question_beside_it_does_not_run_and_an_error_before_the_question_reaches_the_caller(
    start, desk, client
):
    ran, errors = [], []

    def pay(state):
        if errors:
            raise errors.pop()
        return asks("a pay?")(state)

    graph = start(side_by_side(pay=pay, other=lambda state: ran.append(1) or asks("other?")(state)))
    errors.append(ConnectionError("the price list is down"))
    for expected in (("failed", "error"), APPLIED):
        decision = vote(desk, where=lambda pause: pause.value == "a pay?")
        with suppress(ConnectionError), client.next_decision(timeout=0) as taken:
            result = graph.invoke(taken.command, config())
            assert [asked.value for asked in result["__interrupt__"]] == ["other?"] and expected == APPLIED
        assert ending(desk, decision) == expected
    assert ran == [1]


def test_a_run_that_outlives_its_block_is_guarded_and_its_outcome_waits_for_it(start, desk):
    prices, go = [100], threading.Event()
    graph = start(chain(pay=lambda state: {"log": [interrupt(f"Pay {prices[-1]}?")]}))
    prices.append(9000)
    for expected in (("stale", "question_changed"), APPLIED):
        decision = vote(desk)
        go.clear()
        with client_of(desk) as client:
            with client.next_decision(timeout=0) as taken:
                threading.Thread(
                    target=lambda command: go.wait() and graph.invoke(command, config()), args=[taken.command]
                ).start()
            assert ending(desk, decision) == ("recorded", None)
            go.set()
        assert ending(desk, decision) == expected


def test_a_run_that_begins_after_the_desk_has_heard_that_there_was_none_is_refused(start, desk, monkeypatch):
    monkeypatch.setattr(_resuming, "IDLE_SECONDS", 0)
    graph, decision = start(), vote(desk)
    with client_of(desk) as client, client.next_decision(timeout=0) as taken:
        command = taken.command
    with pytest.raises(Refused, match="block ended"):
        graph.invoke(command, config())
    assert (ending(desk, decision), log_of(graph)) == (("failed", "answer_not_taken"), [])


def test_a_stream_that_is_left_open_at_its_next_question_does_not_keep_the_decision_out(start, desk, client):
    graph, decision = start(chain(ask=asks("ok?"), more=asks("more?"))), vote(desk)
    with client.next_decision(timeout=0) as taken:
        stream = graph.stream(taken.command, config())
        next(chunk for chunk in stream if "__interrupt__" in chunk)
    assert (ending(desk, decision), [item.title for item in listed(desk)]) == (APPLIED, ["more?"])
    stream.close()


@pytest.mark.parametrize("offered_again", [False, True])
def test_evidence_that_comes_late_corrects_a_decision_that_was_called_silent(
    start, desk, client, monkeypatch, offered_again
):
    graph, decision = start(), vote(desk, REJECT)
    with client.next_decision(timeout=0) as taken:
        with monkeypatch.context() as patch:
            patch.setattr(follower, "now", lambda: now() + timedelta(days=1))
            desk.chores["hand-off"].run()
            if offered_again:
                vote(desk, CONTINUE)
                desk.chores["hand-off"].run()
        assert ending(desk, decision) == ("failed" if offered_again else "recorded", "silent")
        graph.invoke(taken.command, config(), durability="exit")
    assert (ending(desk, decision), listed(desk, lanes=("trouble",))) == (APPLIED, [])
    with pytest.raises(TimeoutError):
        client.next_decision(timeout=0)


def test_a_graph_whose_question_always_differs_can_be_let_through(saver, place, hand_off):
    texts = iter("abcd")
    graph = chain(ask=lambda state: {"log": [interrupt(next(texts))]}).compile(saver)
    graph.invoke(ORDER, config(graph_id="app"))
    (place.folder / "pausedesk.toml").write_text("graphs.app.same_question = false")
    decision = vote(desk := hand_off())
    with client_of(desk) as client, client.next_decision(timeout=0) as taken:
        graph.invoke(taken.command, config())
    assert ending(desk, decision) == APPLIED


def test_evidence_of_another_form_is_refused_and_changes_nothing(start, desk):
    start()
    handed, api = desk.feed.take(APPLICATION, (decision := vote(desk)).id), Api(desk)
    for evidence in ({}, {"began": True, "failure": {"cause": "silent", "error": "x"}}, {"began": True, "taken": "x"}):
        sent = api.post(f"/decisions/{decision.id}/outcome", {"receipt": handed.receipt, "evidence": evidence})
        assert refusal(sent) == (400, "bad_input")
    assert desk.results.latest(ADMIN, decision.pause_id).is_out


def test_a_client_whose_guard_does_not_work_takes_nothing_and_says_why(start, desk, monkeypatch):
    # As a later LangGraph might, this one runs its tasks by another way than the one that the guard stands in.
    script = (
        "import json; from pausedesk_client._guard import hooks, proof; from langgraph.pregel import _retry, _runner\n"
        "_runner.run_with_retry = _retry.run_with_retry; print(json.dumps(proof.why_not_guarded()))"
    )
    why = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    monkeypatch.setattr(_flows, "why_not_guarded", lambda: why)
    start()
    decision = vote(desk)
    with client_of(desk) as client, pytest.raises(DeskError, match=r"does not work with LangGraph 1\.3"):
        client.next_decision(timeout=0)
    assert desk.results.latest(ADMIN, decision.pause_id).taken_by is None


class SlowSaver(InMemorySaver):
    async def aput(self, *args, **options):
        await asyncio.sleep(0.1)
        return self.put(*args, **options)

    async def aput_writes(self, *args, **options):
        await asyncio.sleep(0.2)
        return self.put_writes(*args, **options)


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("subgraphs", [False, True])
def test_a_report_waits_for_the_rows_of_a_stream_that_was_left_at_its_question(hand_off, durability, subgraphs):
    graph = chain(review=chain(ask=asks("ok?")).compile()).compile(SlowSaver())

    async def scene(url):
        client = AsyncDesk(url)
        async for chunk in graph.astream(ORDER, config(), durability=durability, subgraphs=subgraphs):
            if "__interrupt__" in (chunk[1] if subgraphs else chunk):
                break
        await client.report(graph.checkpointer, "t")
        await client.aclose()

    with serving(desk := hand_off(reports=True)) as url:
        asyncio.run(scene(url))
    assert [(item.title, item.path) for item in listed(desk)] == [("ok?", ["review", "ask"])]


def test_a_router_that_raised_after_the_answer_is_run_again_and_its_node_is_not(start, desk, client):
    ran, routes = [], iter([{}, {True: "ship"}])
    builder = chain(ask=lambda state: {"log": [interrupt("ok?"), ran.append("acted")]}).add_node("ship", notes("sent"))
    graph = start(builder.add_conditional_edges("ask", lambda state: next(routes)[state["log"][0]]))
    vote(desk)
    with pytest.raises(KeyError), client.next_decision(timeout=0) as taken:
        graph.invoke(taken.command, config())
    [item] = listed(desk, lanes=("trouble",))
    decision = desk.voting.vote(ADMIN, item.id, Reply(action="continue", force=True)).decision
    with client.next_decision(timeout=0) as taken:
        graph.invoke(taken.command, config())
    assert (ending(desk, decision), ran, log_of(graph)) == (APPLIED, ["acted"], [True, None, "sent"])


def test_a_client_with_no_langgraph_still_takes_decisions(start, desk, monkeypatch):
    monkeypatch.setattr(_flows, "find_spec", lambda name: None)
    graph, decision = start(), vote(desk)
    with serving(desk) as url, closing(Desk(url)) as client, client.next_decision(timeout=0) as taken:
        graph.invoke(Command(resume={taken.interrupt_id: taken.answer}), config())
    assert ending(desk, decision) == APPLIED


def test_a_stream_that_is_read_only_after_the_desk_has_heard_of_no_run_is_refused(start, desk, monkeypatch):
    monkeypatch.setattr(_resuming, "IDLE_SECONDS", 0)
    graph, decision = start(), vote(desk)
    with client_of(desk) as client, client.next_decision(timeout=0) as taken:
        next(stream := graph.stream(taken.command, config(), stream_mode="values"))
    with pytest.raises(Refused, match="block ended"):
        list(stream)
    assert (ending(desk, decision), log_of(graph)) == (("failed", "answer_not_taken"), [])


def test_the_outcome_waits_for_a_run_in_another_thread_that_is_still_taking_its_input(start, desk, monkeypatch):
    graph, decision, is_entering, take_rows = start(), vote(desk), threading.Event(), internals.take_rows

    def slowly(loop):
        is_entering.set()
        time.sleep(0.1)
        return take_rows(loop)

    monkeypatch.setattr(internals, "take_rows", slowly)
    with client_of(desk) as client, client.next_decision(timeout=0) as taken:
        threading.Thread(target=graph.invoke, args=[taken.command, config()]).start()
        is_entering.wait()
    assert ending(desk, decision) == APPLIED


def test_a_thread_that_the_block_starts_may_ask_for_the_command_itself(start, desk, monkeypatch):
    monkeypatch.setattr(_resuming, "STARTING_SECONDS", 60)
    graph, decision = start(), vote(desk)
    with client_of(desk) as client, client.next_decision(timeout=0) as taken:
        threading.Timer(0.05, lambda: graph.invoke(taken.command, config())).start()
    assert ending(desk, decision) == APPLIED
