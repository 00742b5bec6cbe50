"""What a connection that holds a thread and runs it must do as a `Resumer`."""

from types import SimpleNamespace
from uuid import uuid4

import pytest

from pausedesk.errors import Unavailable
from pausedesk.graphs.attached import Attached
from pausedesk.models.data import now
from pausedesk.models.runs import Resumption
from tests.support.foreign import LocalApplication, config, log_of
from tests.support.shapes import ORDER, asks, chain, notes


@pytest.fixture(params=["sqlite", "postgres"])
def place(request):
    return request.getfixturevalue(f"{request.param}_place")


@pytest.fixture
def world(place, make_desk):
    """An application, and a way to connect to one of its graphs. tests/compat gives real servers instead."""
    with place.app_saver() as saver:
        app = LocalApplication(saver)

        def resumer(name, graph=None):
            return make_desk([Attached(name=name, graph=graph or app.graph(name))]).connection

        yield SimpleNamespace(app=app, resumer=resumer)


def read(world, resumer, thread_id):
    [thread] = resumer.backend.read([thread_id])
    resumer.examine(thread)
    return thread


def test_it_names_the_threads_graph_and_tells_a_breakpoint(world):
    resumer, key = world.resumer("stops"), world.app.start("stops")
    [pause] = (thread := read(world, resumer, key)).pauses
    assert (thread.graph, pause.kind, pause.obstacle) == ("stops", "breakpoint", None)
    assert resumer.warning(thread, pause) is None
    with resumer.hold(key) as held:
        assert held.resume(thread, Resumption(continued=[pause])).failure is None
    assert world.app.log(key, "stops") == ["went"]


def test_one_holder_has_a_thread_at_a_time(world):
    first, second = world.resumer("asks"), world.resumer("asks")
    key, another = world.app.new_thread(), world.app.new_thread()
    with first.hold(key) as held, second.hold(key) as too, second.hold(another) as other:
        assert (held is None, too is None, other is None) == (False, True, False)
    with second.hold(key) as later:
        assert later is not None


def test_a_launch_runs_until_it_pauses_and_reports_its_steps(world):
    resumer, key, steps = world.resumer("first_then_asks"), str(uuid4()), []
    given = {"graph": "first_then_asks", "thread_id": key, "input": ORDER, "origin": None}
    launch = SimpleNamespace(id=1, created_at=now(), owner="developer", team="red", **given)
    with resumer.hold(key) as held:
        assert held.start(launch, None, lambda namespace, node: steps.append(node)).failure is None
    thread = read(world, resumer, key)
    assert (steps, thread.pauses[0].value, thread.metadata["pausedesk_team"]) == (["first"], "ship?", "red")


@pytest.mark.parametrize("answer", [False, None, {}, "yes"])
def test_an_answer_reaches_its_own_question_and_no_other(world, answer):
    resumer, key = world.resumer("two_questions"), world.app.start("two_questions")
    [legal] = [pause for pause in read(world, resumer, key).pauses if pause.value == "legal?"]
    with resumer.hold(key) as held:
        run = held.resume(read(world, resumer, key), Resumption(answers={legal.interrupt_id: answer}))
    assert (run.failure, run.taken) == (None, {legal.interrupt_id})
    assert [pause.value for pause in read(world, resumer, key).pauses] == ["finance?"]
    assert world.app.log(key, "two_questions") == [["legal?", answer]]


def test_a_failure_is_given_as_text(world):
    resumer, key = world.resumer("divides"), world.app.start("divides")
    [asked] = (thread := read(world, resumer, key)).pauses
    with resumer.hold(key) as held:
        run = held.resume(thread, Resumption(answers={asked.interrupt_id: 0}))
    assert (run.failure.error, run.taken) == ("ZeroDivisionError: division by zero", {asked.interrupt_id})
    assert [pause.error for pause in read(world, resumer, key).pauses] == [run.failure.error]


class TestAResumerThatRunsGraphsItself:
    def test_it_says_what_stands_in_the_way_of_another_graphs_pause(self, world):
        resumer, key = world.resumer("first_then_asks"), world.app.start("asks")
        assert list(resumer.graphs) == ["first_then_asks"]
        assert "has no node 'ask'" in read(world, resumer, key).pauses[0].obstacle

    def test_the_answer_of_a_failed_node_can_be_withdrawn(self, world):
        resumer, key = world.resumer("divides"), world.app.start("divides")
        [asked] = read(world, resumer, key).pauses
        with resumer.hold(key) as held:
            held.resume(read(world, resumer, key), Resumption(answers={asked.interrupt_id: 0}))
            held.withdraw(failed := read(world, resumer, key), failed.pauses[0])
        assert [pause.id for pause in read(world, resumer, key).pauses] == [asked.id]

    def test_a_drained_run_is_cut_off_and_another_resumer_finishes_it(self, world):
        builder = chain(approve=asks("ship?"), drain=lambda state: resumer.driver.drain(), ship=notes("shipped"))
        graph = builder.compile(world.app.saver)
        resumer, successor = (world.resumer("app", builder.compile(world.app.saver)) for _ in range(2))
        graph.invoke(ORDER, config())
        with pytest.raises(Unavailable), resumer.hold("t") as held:
            thread = read(world, resumer, "t")
            held.resume(thread, Resumption(answers={thread.pauses[0].interrupt_id: True}))
        with successor.hold("t") as held:
            assert held.resume(read(world, successor, "t"), Resumption()).failure is None
        assert log_of(graph) == [["ship?", True], "shipped"]
