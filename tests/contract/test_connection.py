"""What every `Connection` must do, as the desk sees it. A new kind joins by adding a branch to `connected`.

Those that take `graph_way` are about what only a graph has.

tests/compat runs the same tests on real servers.
"""

from collections import defaultdict
from contextlib import ExitStack, suppress
from datetime import timedelta
from types import SimpleNamespace

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from pausedesk.connections.aap import states
from pausedesk.errors import AlreadyDecided, NotFound, Refused, Stale
from pausedesk.rules.policy import Policy
from tests.support.acting import ADMIN, APPROVE, CONTINUE, DEVELOPER, REJECT, REVIEWER_1, REVIEWER_2, listed, value
from tests.support.asking import Agent, agents_desk
from tests.support.foreign import LocalApplication, config
from tests.support.handing import client_of
from tests.support.shapes import ORDER

GRAPHS = ("asks", "two_questions", "stops", "calls", "calls_and_fails")
WITH_GRAPHS = ["attached", "store", "reports"]
MODULE = """
from tests.support.named_graphs import NAMED
globals().update({name: build(None) for name, build in NAMED.items()})
"""


class NamingApplication(LocalApplication):
    """It says which graph each thread runs, and tells the desk of each run if it has a client."""

    client = None

    def run(self, thread_id, graph, **options):
        super().run(thread_id, graph, **options, config={"configurable": {"graph_id": graph}})
        if isinstance(self.saver, InMemorySaver):
            self.client.report(self.saver, thread_id)
        if self.client and graph == "stops":
            self.client.report_breakpoint(thread_id)


class AgentApplication:
    """Makes the calls of the graphs `calls` and `calls_and_fails`, as an agent of that name."""

    def __init__(self, desk, monkeypatch):
        self.desk, self.monkeypatch, self.agent, self.logs = desk, monkeypatch, None, defaultdict(list)

    def start(self, graph):
        self.agent = Agent(self.desk, graph)
        return self.agent.ask("divide", by=2 if graph == "calls" else 0)["id"]

    def answer(self, thread_id, graph, answer):
        """It goes on without the desk: it withdraws its request, or lets the approval lapse."""
        self.logs[thread_id].append(answer["message"])
        self.monkeypatch.setattr(states, "VALIDITY", timedelta())
        self.agent.cancel(thread_id)

    def carry(self, thread_id, graph):
        request = self.agent.read(thread_id)
        if request["status"] == "denied":
            self.logs[thread_id] = [request["decision"]["note"]]
        elif self.agent.consume(thread_id).is_success:
            try:
                self.logs[thread_id].append(1 / request["arguments"]["by"])
                self.agent.conclude(thread_id)
            except ZeroDivisionError as error:
                self.agent.conclude(thread_id, "failed", note=repr(error))

    def log(self, thread_id, graph):
        return self.logs[thread_id]


@pytest.fixture(params=[*WITH_GRAPHS, "aap"])
def way(request, place, make_desk, monkeypatch):
    yield from connected(request, place, make_desk, monkeypatch)


@pytest.fixture(params=WITH_GRAPHS)
def graph_way(request, place, make_desk, monkeypatch):
    yield from connected(request, place, make_desk, monkeypatch)


def connected(request, place, make_desk, monkeypatch):
    """An application, a desk whose one source is `app`, and what gets a thread's decision to the application."""
    if request.param == "aap":
        app = AgentApplication(agents_desk(make_desk, "app"), monkeypatch)
        yield SimpleNamespace(app=app, desk=app.desk, carry=app.carry)
        return
    with ExitStack() as stack:
        saver = InMemorySaver() if request.param == "reports" else stack.enter_context(place.app_saver())
        app = NamingApplication(saver)
        (place.folder / "named.py").write_text(MODULE)
        tables = {
            "attached": {"checkpoints": place.app_store, "graphs": {name: f"named.py:{name}" for name in GRAPHS}},
            "store": {"checkpoints": place.app_store, "resume": "application"},
            "reports": {"resume": "application"},
        }
        desk = make_desk(sources={"app": tables[request.param]}, checkpoints=None, demos=None)
        if request.param == "attached":
            yield SimpleNamespace(app=app, desk=desk, carry=lambda thread_id, graph: desk.applier.apply(thread_id))
            return
        app.client = stack.enter_context(client_of(desk))

        def carry(thread_id, graph):
            with suppress(TimeoutError, ZeroDivisionError), app.client.next_decision(graph=graph, timeout=0) as taken:
                app.graph(graph).invoke(taken.command, config(taken.thread_id))

        yield SimpleNamespace(app=app, desk=desk, carry=carry)


def ended(way, pause_id):
    decision = way.desk.results.latest(ADMIN, pause_id)
    return decision.status, decision.cause


THEIRS = {"type": "reject", "message": "theirs"}


def test_a_pause_is_listed_with_its_source_graph_and_question(way):
    key = way.app.start("calls")
    [item] = listed(way.desk)
    review = way.desk.reviews.review(REVIEWER_1, item.id)
    assert (item.source, item.graph, item.thread_id, item.kind) == ("app", "calls", key, "question")
    assert (review.card.headline.title, review.cannot_act, review.warnings) == ("divide(by=2)", None, [])


@pytest.mark.parametrize(("reply", "log"), [(APPROVE, [0.5]), (REJECT, [REJECT.reason])])
def test_a_decision_reaches_its_own_thread_once_and_the_status_follows(way, reply, log):
    other, key = way.app.start("calls"), way.app.start("calls")
    [item] = listed(way.desk, thread_id=key)
    assert way.desk.results.status(ADMIN, key).state == "waiting"
    way.desk.voting.vote(REVIEWER_1, item.id, reply)
    assert (way.desk.results.status(ADMIN, key).state, way.app.log(key, "calls")) == ("decided", [])
    for _ in range(2):
        way.carry(key, "calls")
        with pytest.raises(AlreadyDecided):
            way.desk.voting.vote(REVIEWER_2, item.id, APPROVE)
    assert (ended(way, item.id), way.app.log(key, "calls")) == (("applied", None), log)
    assert ([each.thread_id for each in listed(way.desk)], way.app.log(other, "calls")) == ([other], [])
    status = way.desk.results.status(ADMIN, key)
    assert (status.state, status.verdict, status.decided_by) == ("applied", reply.action, ["reviewer-1"])


def test_a_rule_rejects_with_its_reason(way, monkeypatch):
    rule = {"name": "Never", "tool": "divide", "reject": "Not here"}
    monkeypatch.setattr(way.desk.rulebook, "policy", Policy(rules=[rule]))
    key = way.app.start("calls")
    way.desk.indexer.catch_up()
    way.desk.automatic.enforce()
    way.carry(key, "calls")
    status = way.desk.results.status(ADMIN, key)
    assert (status.state, status.decided_by, way.app.log(key, "calls")) == ("applied", ["rule: Never"], ["Not here"])


@pytest.mark.parametrize("answer", [False, "yes"])
def test_an_answer_reaches_its_own_question_once(graph_way, answer):
    way = graph_way
    key = way.app.start("two_questions")
    [legal] = [item for item in listed(way.desk) if item.value == "legal?"]
    decision = way.desk.voting.vote(REVIEWER_1, legal.id, value(answer)).decision
    assert (decision.source, decision.graph, way.app.log(key, "two_questions")) == ("app", "two_questions", [])
    for _ in range(2):
        way.carry(key, "two_questions")
        with pytest.raises(AlreadyDecided):
            way.desk.voting.vote(REVIEWER_2, legal.id, value("again"))
    assert (ended(way, legal.id), way.app.log(key, "two_questions")) == (("applied", None), [["legal?", answer]])
    assert [item.value for item in listed(way.desk)] == ["finance?"]


def test_a_pause_that_another_program_has_answered_takes_no_vote(way):
    key = way.app.start("calls")
    [item] = listed(way.desk)
    way.app.answer(key, "calls", THEIRS)
    with pytest.raises((Stale, NotFound)):
        way.desk.voting.vote(REVIEWER_1, item.id, APPROVE)
    assert listed(way.desk) == []


def test_a_decision_that_another_program_overtakes_is_not_applied(way):
    key = way.app.start("calls")
    [item] = listed(way.desk)
    way.desk.voting.vote(REVIEWER_1, item.id, APPROVE)
    way.app.answer(key, "calls", THEIRS)
    way.carry(key, "calls")
    assert (ended(way, item.id)[0] in ("stale", "failed"), way.app.log(key, "calls")) == (True, ["theirs"])


def test_a_node_that_fails_on_its_answer_is_listed_as_in_trouble(way):
    key = way.app.start("calls_and_fails")
    [item] = listed(way.desk)
    way.desk.voting.vote(REVIEWER_1, item.id, APPROVE)
    way.carry(key, "calls_and_fails")
    assert "ZeroDivisionError" in way.desk.results.latest(ADMIN, item.id).detail
    assert [each.kind for each in listed(way.desk, lanes=("waiting", "trouble"))] == ["error"]
    assert way.desk.results.status(ADMIN, key).state == "trouble"


def test_a_breakpoint_is_passed_only_by_its_decision(graph_way):
    way = graph_way
    key = way.app.start("stops")
    [item] = listed(way.desk)
    way.carry(key, "stops")
    assert (item.kind, way.app.log(key, "stops")) == ("breakpoint", [])
    way.desk.voting.vote(REVIEWER_1, item.id, CONTINUE)
    way.carry(key, "stops")
    assert (ended(way, item.id), way.app.log(key, "stops")) == (("applied", None), ["went"])


def test_it_launches_or_says_why_not(way):
    if why := way.desk.connection.no_launches:
        with pytest.raises(Refused, match=why):
            way.desk.launcher.launch(DEVELOPER, "asks", ORDER)
        return
    way.desk.applier.apply(key := way.desk.launcher.launch(DEVELOPER, "asks", ORDER).thread_id)
    assert [(item.thread_id, item.owner) for item in listed(way.desk)] == [(key, "developer")]
