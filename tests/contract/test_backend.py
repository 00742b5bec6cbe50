"""What every `Backend` must do. A new backend joins by adding a branch to the `world` fixture."""

import json
from contextlib import closing
from types import SimpleNamespace

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from pausedesk.store.checkpoints.backend import StoreBackend
from pausedesk.store.checkpoints.decode import Decoder
from pausedesk.store.checkpoints.store import CheckpointStore
from tests.support.foreign import LocalApplication, config
from tests.support.memory_backend import MemoryBackend
from tests.support.shapes import CASES, ORDER


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def world(request):
    """An application, and a backend on the same threads. tests/compat gives these tests real servers instead."""
    if request.param == "memory":
        saver = InMemorySaver()
        yield SimpleNamespace(app=LocalApplication(saver), backend=MemoryBackend(saver))
        return
    place = request.getfixturevalue(f"{request.param}_place")
    with place.app_saver() as saver, closing(CheckpointStore(place.app_store, Decoder(None))) as store:
        yield SimpleNamespace(app=LocalApplication(saver), backend=StoreBackend(store))


@pytest.fixture
def nested(world):
    """The id of a thread that waits inside the subgraph `check`."""
    return world.app.start("nested", config={"configurable": {"user_id": "customer-1"}})


def test_a_thread_is_read_with_the_subgraph_node_that_waits_and_its_own_state(world, nested):
    [thread] = world.backend.read(["missing", nested])
    [pause], [question_id] = thread.pauses, world.app.question_ids(nested, "nested")
    assert (thread.id, thread.status, thread.metadata["user_id"]) == (nested, "waiting", "customer-1")
    assert (pause.path, pause.value, pause.interrupt_id) == (("check", "approve"), "ship?", question_id)
    assert (pause.state["risk"], "risk" in thread.values) == (7, False)
    assert world.backend.read([nested])[0].pauses[0].id == pause.id


def test_an_answered_question_is_gone_and_the_first_inputs_keys_stay(world, nested):
    world.app.answer(nested, "nested", "yes")
    [thread] = world.backend.read([nested])
    assert (thread.status, thread.pauses, thread.metadata["user_id"]) == ("done", [], "customer-1")


def test_questions_failures_and_stops_are_told_apart(world):
    started = [world.app.start(graph) for graph in ("asks", "stops", "fails")]
    found = {t.id: (t.status, t.pauses[0].path) for t in world.backend.read(started)}
    assert [found[key] for key in started] == [("waiting", ("ask",)), ("stopped", ("go",)), ("failed", ("fail",))]


def test_no_thread_with_a_pause_is_taken_for_finished(world):
    started = [world.app.start(graph) for graph in ("asks", "stops", "fails", "nested")]
    assert sorted(world.backend.unfinished(started)) == sorted(started)


def test_scanning_gives_every_thread_once(world, nested):
    started, found = [nested, *(world.app.start("nested") for _ in range(4))], []
    while batch := world.backend.scan(found[-1] if found else None, 2):
        assert len(batch) <= 2
        found += batch
    assert (sorted(found), world.backend.count()) == (sorted(started), 5)


def test_a_feed_tells_of_new_threads_next_questions_and_deletions(world):
    old, new = world.app.start("questions_in_one_node"), world.app.new_thread()
    with closing(world.backend.follow()) as feed:
        cursor = json.loads(json.dumps(feed.start()))
        feed.may_have_changed()
        # The second input is an answer, which adds no checkpoint.
        for given in ({"input": ORDER}, {"command": {"resume": "yes"}}):
            world.app.run(new, "questions_in_one_node", **given)
            assert feed.may_have_changed()
            changed, cursor, _ = feed.changed(cursor)
            assert new in changed
        world.app.delete(old)
        assert feed.overlooked([new, old], cursor, unfinished=True) == [old]


def test_a_cursor_outlives_its_feed(world, nested):
    with closing(world.backend.follow()) as feed:
        cursor = feed.start()
    later = world.app.start("nested")
    with closing(world.backend.follow()) as feed:
        assert later in feed.changed(cursor)[0]


def test_the_log_lists_the_checkpoints_that_langgraph_lists(world, nested):
    world.app.answer(nested, "nested", "yes")
    expected = sorted(world.app.checkpoints(nested), key=lambda key: key[1])
    with world.backend.checkpoints(nested) as log:
        root, child = log.namespaces()
        assert (root, child.partition(":")[0], sum(log.namespaces().values())) == ("", "check", len(expected))
        assert log.keys() == expected
        assert log.keys(after=expected[1][1], offset=1, limit=2) == expected[3:5]
        assert log.keys(within=[child]) == [key for key in expected if key[0] == child]
        assert (log.position(expected[4][1], None), log.position(expected[4][1], [""])) == (4, 2)
        assert [row.step for row in log.saved(log.keys(within=[child]))] == [-1, 0, 1, 2]
        assert (log.find(expected[-1][1]).values["log"][-1], log.find("missing")) == ("shipped", None)


def test_the_log_tells_what_ran_and_where_the_thread_waited(world, nested):
    [pause] = world.backend.read([nested])[0].pauses
    world.app.answer(nested, "nested", "yes")
    world.app.run(nested, "nested", input=ORDER)
    with world.backend.checkpoints(nested) as log:
        asked, caller = log.find(pause.checkpoint_id), log.find(pause.levels[0].checkpoint_id)
        [task] = log.tasks([asked], ())[asked.id]
        assert (task.name, task.finished, task.answers) == ("approve", True, 1)
        assert dict(log.written(asked, [task.id]))["log"] == [["ship?", "yes"]]
        assert [row.step for row in log.call(asked, caller)] == [-1, 2]
        assert log.runs_before([asked])[asked.ns, "~__pregel_pull, score"] == 1
        assert {halt.id for halt in log.holds()} == {asked.id, caller.id}
        assert [log.find(halt.next).metadata["source"] for halt in log.rests()] == ["input"]


def test_the_log_gives_the_writes_of_a_delta_channel(world):
    CASES["delta_channel"].build(world.app.saver).invoke(ORDER, config())
    level = world.backend.read(["t"])[0].pauses[0].levels[-1]
    with world.backend.checkpoints("t") as log:
        history = log.deltas(level.checkpoint_ns, level.checkpoint_id, level.deltas)
    assert [item for _, _, written in history["trail"]["writes"] for item in written] == ["a", "b"]


def test_a_sound_source_has_no_problem(world, nested):
    assert [finding for finding in world.backend.check() if finding.level != "advice"] == []
