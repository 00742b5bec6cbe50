"""What every `Connection` must do, as the desk sees it. A new kind joins by adding a branch to the `way` fixture.

tests/compat runs the same tests on real servers.
"""

from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from pausedesk.errors import AlreadyDecided, NotFound, Refused, Stale
from tests.support.acting import ADMIN, CONTINUE, DEVELOPER, REVIEWER_1, REVIEWER_2, listed, value
from tests.support.foreign import LocalApplication, config
from tests.support.handing import client_of
from tests.support.shapes import ORDER

GRAPHS = ("asks", "two_questions", "divides", "stops")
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


@pytest.fixture(params=["attached", "store", "reports"])
def way(request, place, make_desk):
    """An application, a desk whose one source is `app`, and what gets a thread's decision to the application."""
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


def test_a_pause_is_listed_with_its_source_graph_and_question(way):
    key = way.app.start("asks")
    [item] = listed(way.desk)
    review = way.desk.reviews.review(REVIEWER_1, item.id)
    assert (item.source, item.graph, item.thread_id, item.kind) == ("app", "asks", key, "question")
    assert (review.pause.value, review.cannot_act, review.warnings) == ("?", None, [])


@pytest.mark.parametrize("answer", [False, "yes"])
def test_an_answer_reaches_its_own_question_once(way, answer):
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
    key = way.app.start("asks")
    [item] = listed(way.desk)
    way.app.answer(key, "asks", "theirs")
    with pytest.raises((Stale, NotFound)):
        way.desk.voting.vote(REVIEWER_1, item.id, value("ours"))
    assert listed(way.desk) == []


def test_a_decision_that_another_program_overtakes_is_not_applied(way):
    key = way.app.start("asks")
    [item] = listed(way.desk)
    way.desk.voting.vote(REVIEWER_1, item.id, value("ours"))
    way.app.answer(key, "asks", "theirs")
    way.carry(key, "asks")
    assert (ended(way, item.id)[0] in ("stale", "failed"), way.app.log(key, "asks")) == (True, [["?", "theirs"]])


def test_a_node_that_fails_on_its_answer_is_listed_as_in_trouble(way):
    key = way.app.start("divides")
    [item] = listed(way.desk)
    way.desk.voting.vote(REVIEWER_1, item.id, value(0))
    way.carry(key, "divides")
    assert "ZeroDivisionError" in way.desk.results.latest(ADMIN, item.id).detail
    assert [each.kind for each in listed(way.desk, lanes=("waiting", "trouble"))] == ["error"]


def test_a_breakpoint_is_passed_only_by_its_decision(way):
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
