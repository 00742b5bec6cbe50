"""The client's worker, its status call, and decisions that go back by themselves."""

import asyncio
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt
from starlette.responses import Response

from pausedesk.connections.hand_off import follower
from pausedesk.models.decisions import Reply
from pausedesk_client import AsyncDesk, Desk, DeskError
from tests.support.acting import ADMIN, CONTINUE, REVIEWER_2, listed, value
from tests.support.calling import OIDC
from tests.support.foreign import config, log_of
from tests.support.handing import ending, hand_off, serving, vote  # noqa: F401
from tests.support.places import eventually
from tests.support.shapes import ORDER, State, asks, chain, notes, side_by_side

# ruff: noqa: F811
YES, APPLIED = value("yes"), ("applied", None)


@dataclass
class Limits:
    most: int


class Scene:
    """An application beside a served desk. Its worker runs in a thread."""

    def __init__(self, desk, saver, is_async, stack):
        self.desk, self.saver, self.is_async, self.stack, self.answer_with = desk, saver, is_async, stack, None
        self.url = stack.enter_context(serving(desk, self._unless_down))
        self.client = stack.enter_context(closing(Desk(self.url)))

    def start(self, builder, *thread_ids, name="app", keys=None, **options):
        graph = builder.compile(self.saver, **options)
        for thread_id in thread_ids or "t":
            graph.invoke(ORDER, config(thread_id, **keys or {}) | {"metadata": {"graph_id": name} if name else {}})
            if isinstance(self.saver, InMemorySaver):
                self.client.report(self.saver, thread_id)
        return graph

    @contextmanager
    def working(self, graphs, **options):
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            worker = pool.submit(self.work, graphs, stop=stop, **options)
            try:
                yield worker
            finally:
                stop.set()
                worker.result()

    def work(self, graphs, **options):
        if not self.is_async:
            return Desk(self.url).work(graphs, **options)
        return asyncio.run(AsyncDesk(self.url).work(graphs, **options))

    def ended(self, decision):
        def has_ended():
            self.desk.chores["hand-off"].run()
            return (end := ending(self.desk, decision))[0] != "recorded" and end

        return eventually(has_ended, 30)

    def _unless_down(self, app):
        async def respond(scope, receive, send):
            await (Response(status_code=self.answer_with) if self.answer_with else app)(scope, receive, send)

        return respond


@pytest.fixture(params=["blocking, from its store", "asynchronous, from reports"])
def scene(request, place, hand_off, monkeypatch):
    monkeypatch.setattr(follower, "FIRST_REST", timedelta(milliseconds=5))
    is_async = request.param.startswith("async")
    with ExitStack() as stack:
        saver = InMemorySaver() if is_async else stack.enter_context(place.app_saver())
        yield Scene(hand_off(reports=is_async), saver, is_async, stack)


def test_a_run_has_the_stored_keys_and_what_prepare_gives_and_names_its_decision(scene):
    def ask(state, config, runtime):
        keys, answer = config["configurable"], interrupt("?")
        return {"log": [answer, keys["user_id"], keys["plan"], runtime.context.most, runtime.store is store]}

    class Tracer(BaseCallbackHandler):
        def on_chain_start(self, *_, metadata, **__):
            traced.add(metadata["pausedesk_decision"])

    def prepare(decision):
        seen.append(decision)
        return {
            "context": Limits(7),
            "store": store,
            "config": {"configurable": {"plan": "b"}, "callbacks": [Tracer()]},
        }

    store, seen, traced = InMemoryStore(), [], set()
    builder = StateGraph(State, context_schema=Limits).add_node(ask).add_node("again", asks("again?"))
    graph = scene.start(builder.add_edge(START, "ask").add_edge("ask", "again"), keys={"user_id": "u-1", "plan": "a"})
    with pytest.raises(ValueError, match="takes a context"):
        scene.work({"app": graph})
    with scene.working({"app": graph}, prepare=prepare):
        scene.ended(first := vote(scene.desk, Reply(action="value", value="yes", reason="Fine")))
        scene.ended(second := vote(scene.desk, YES))
    assert (log_of(graph)[:5], traced) == (["yes", "u-1", "b", 7, True], {first.id, second.id})
    assert (seen[0].pause_id, seen[0].graph, seen[0].decided_by) == (first.pause_id, "app", ["reviewer-1"])
    assert (seen[0].reason, seen[1].keys) == ("Fine", {"user_id": "u-1", "plan": "b", "graph_id": "app"})


def test_it_takes_only_its_own_graphs_decisions_and_says_why_it_leaves_an_unnamed_one(scene, caplog):
    graphs = {name: scene.start(chain(ask=asks("?")), str(name), name=name) for name in ("other", None, "app")}
    other, unnamed, own = (vote(scene.desk, YES, str(name)) for name in graphs)
    with scene.working({"app": graphs["app"]}):
        assert scene.ended(own) == APPLIED
        eventually(lambda: "'None' names no graph" in caplog.text)
        assert caplog.text.count("was given no graph") == caplog.text.count("no graph 'other'") == 1
    assert [ending(scene.desk, each)[0] for each in (other, unnamed)] == ["recorded"] * 2
    with scene.working({None: graphs[None]}):
        assert (scene.ended(unnamed), ending(scene.desk, other)[0]) == (APPLIED, "recorded")
    with scene.working(graphs["other"]):
        assert scene.ended(other) == APPLIED


def test_threads_run_at_once_and_one_that_fails_stops_no_other(scene):
    def act(state, config):
        interrupt("?")
        together.wait(60)
        return {"log": [1 / int(config["configurable"]["thread_id"])]}

    together = threading.Barrier(3)
    graph = scene.start(chain(act=act), *"012")
    decisions = [vote(scene.desk, YES, key) for key in "012"]
    with scene.working({"app": graph}, concurrency=3):
        assert [scene.ended(each) for each in decisions] == [("applied", "error"), APPLIED, APPLIED]
    assert [scene.client.status(key).state for key in "012"] == ["trouble", "applied", "applied"]


@pytest.mark.parametrize("nested", [False, True])
def test_it_reports_the_breakpoint_that_a_run_stops_at(scene, nested):
    inner = chain(ship=notes("shipped")).compile(interrupt_before=["ship"])
    beside = side_by_side(inner=inner, other=asks("other?")).compile()
    options = {} if nested else {"interrupt_before": ["ship"], "interrupt_after": ["ship"]}
    graph = scene.start(chain(ask=asks("?"), ship=beside if nested else notes("shipped")), **options)
    with scene.working({"app": graph}):
        scene.ended(vote(scene.desk, YES))
        assert "breakpoint" in [item.kind for item in listed(scene.desk)]
        assert scene.ended(vote(scene.desk, CONTINUE, where=lambda pause: pause.kind == "breakpoint")) == APPLIED
    assert [item.title for item in listed(scene.desk, lanes=("waiting", "trouble"))] == ["other?"] * nested


@pytest.mark.parametrize("fault", ["prepare", "saver", "old graph"])
def test_a_decision_whose_graph_never_started_goes_back(scene, fault):
    def prepare(decision):
        tries.append(decision.id)
        if fault == "old graph":
            graph.nodes.update({"ask": node} if len(tries) > 2 else {})
        elif len(tries) < 3 and fault == "prepare":
            raise ConnectionError("The pool is empty")
        elif len(tries) < 3:
            scene.saver.get_tuple = fail_once
        return {}

    def fail_once(config):
        del scene.saver.get_tuple
        raise ConnectionError("The database is away")

    graph, tries = scene.start(chain(ask=asks("?"))), []
    node = graph.nodes.pop("ask") if fault == "old graph" else None
    decision = vote(scene.desk, YES)
    with scene.working({"app": graph}, prepare=prepare):
        assert scene.ended(decision) == APPLIED
    assert (log_of(graph), tries) == ([["?", "yes"]], [decision.id] * 3)


def test_after_the_last_try_a_person_is_asked_and_told_why(scene):
    def prepare(decision):
        tries.append(1)
        return {"contxt": 1}

    graph, tries = scene.start(chain(ask=asks("?"))), []
    decision = vote(scene.desk, YES)
    with scene.working({"app": graph}, prepare=prepare):
        assert scene.ended(decision) == ("failed", "set_up")
    status, ended = scene.client.status("t"), scene.desk.results.latest(ADMIN, decision.pause_id)
    assert (len(tries), status.state, ended.may_have_acted) == (follower.MOST_RETURNS + 1, "trouble", False)
    assert ("7 tries. TypeError: prepare must" in status.detail, len(listed(scene.desk))) == (True, 1)


def test_it_rests_before_it_is_offered_again(scene, monkeypatch):
    monkeypatch.setattr(follower, "FIRST_REST", timedelta(hours=1))
    scene.start(chain(ask=asks("?")))
    decision = vote(scene.desk, YES)
    with pytest.raises(ConnectionError), scene.client.next_decision(timeout=0) as taken:
        raise ConnectionError(taken.thread_id)
    scene.desk.chores["hand-off"].run()
    with pytest.raises(TimeoutError):
        scene.client.next_decision(timeout=0)
    assert (scene.client.status("t").state, ending(scene.desk, decision)) == ("decided", ("recorded", None))


@pytest.mark.parametrize("look", [repr, vars, lambda it: it.verdict, lambda it: it.answer, lambda it: it.command])
def test_a_block_that_knew_the_decision_may_have_acted_on_it(scene, look):
    scene.start(chain(ask=asks("?")))
    decision = vote(scene.desk, YES)
    with pytest.raises(ConnectionError), scene.client.next_decision(timeout=0) as taken:
        look(taken)
        raise ConnectionError
    assert (ending(scene.desk, decision), scene.client.status("t").state) == (("failed", "error"), "trouble")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_on_a_signal_it_finishes_what_it_has_and_takes_no_more(scene, number):
    def act(state):
        interrupt("?")
        os.kill(os.getpid(), number)
        threading.Event().wait(0.3)
        return {"log": ["acted"]}

    graph, before = scene.start(chain(act=act, then=notes("then")), *"tu"), signal.getsignal(number)
    first, second = (vote(scene.desk, YES, key) for key in "tu")
    # The application's own `asyncio.run` raises this, once the worker has ended.
    with suppress(*[KeyboardInterrupt] * scene.is_async):
        scene.work({"app": graph}, concurrency=1)
    assert (log_of(graph), ending(scene.desk, first)) == (["acted", "then"], APPLIED)
    assert (scene.desk.results.latest(ADMIN, second.pause_id).attempts, signal.getsignal(number)) == (0, before)


def test_cancelling_the_asynchronous_worker_lets_its_runs_finish(scene):
    async def cancel_in_mid_run():
        worker = asyncio.create_task(AsyncDesk(scene.url).work({"app": graph}))
        await asyncio.to_thread(acting.wait)
        for _ in range(2):
            worker.cancel()
            await asyncio.sleep(0.1)
        done.set()
        await asyncio.gather(worker, return_exceptions=True)

    acting, done = threading.Event(), threading.Event()
    graph = scene.start(chain(act=lambda state: {"log": [interrupt("?"), acting.set(), done.wait()]}))
    decision = vote(scene.desk, YES)
    asyncio.run(cancel_in_mid_run())
    assert ending(scene.desk, decision) == APPLIED


@pytest.mark.parametrize("answer", [503, 404])
def test_it_rides_out_a_desk_that_is_down_before_and_during_a_run(scene, answer, caplog):
    def act(state):
        interrupt("?")
        scene.answer_with = answer
        threading.Timer(0.5, setattr, [scene, "answer_with", None]).start()
        return {"log": ["acted"]}

    graph = scene.start(chain(act=act))
    decision, scene.answer_with = vote(scene.desk, YES), answer
    with scene.working({"app": graph}):
        eventually(lambda: str(answer) in caplog.text)
        scene.answer_with = None
        assert (scene.ended(decision), log_of(graph)) == (APPLIED, ["acted"])
    assert "was not sent" not in caplog.text


def test_what_will_not_mend_by_itself_is_raised(hand_off):
    graph = chain(ask=asks("?")).compile(InMemorySaver())
    with serving(hand_off(oidc=OIDC)) as url:
        with pytest.raises(DeskError, match="unknown, expired or revoked"):
            Desk(url, "wrong").work({"app": graph})
        for graphs in ({}, {"app": chain(ask=asks("?"))}, chain(ask=asks("?")).compile()):
            with pytest.raises(ValueError, match=r"needs a graph|must be compiled"):
                Desk(url).work(graphs)


@pytest.mark.parametrize(
    ("timeout", "patience", "error"), [(None, 0.2, DeskError), (60, 0.2, DeskError), (0.2, 60, TimeoutError)]
)
def test_a_wait_ends_with_its_patience_or_its_timeout_while_the_desk_is_down(timeout, patience, error):
    with socket.socket() as closed, pytest.raises(error, match="cannot be reached"):
        closed.bind(("127.0.0.1", 0))
        Desk(f"http://127.0.0.1:{closed.getsockname()[1]}", patience=patience).next_decision(timeout=timeout)


def test_the_status_counts_votes_and_tells_of_the_request_that_is_furthest_from_applied(hand_off, place):
    desk = hand_off(policy={"rules": [{"name": "Two", "node": "legal", "approvers": 2}]})
    with place.app_saver() as saver, ExitStack() as stack:
        scene = Scene(desk, saver, False, stack)
        graph = scene.start(side_by_side(legal=asks("legal?"), finance=asks("finance?")))
        scene.start(chain(go=notes("went")), "done")
        vote(desk, YES, where=lambda pause: pause.value == "finance?")
        vote(desk, YES, where=lambda pause: pause.value == "legal?")
        status = scene.client.status("t")
        assert (status.state, status.votes, status.votes_needed, status.verdict) == ("waiting", 1, 2, None)
        decision = desk.voting.vote(REVIEWER_2, status.pause_id, YES).decision
        assert scene.client.status("t").state == "decided"
        with scene.working(graph):
            scene.ended(decision)
        status = asyncio.run(AsyncDesk(scene.url).status("t"))
        assert (status.state, status.decided_by, status.thread_status) == (
            "applied",
            ["reviewer-1", "reviewer-2"],
            "done",
        )
        assert scene.client.status("done").state == "none"
        with pytest.raises(DeskError, match="not found"):
            scene.client.status("missing")
