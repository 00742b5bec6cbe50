"""A run gets what its application gave it, through the settings, or it does not run."""

import pytest
from langgraph.checkpoint.postgres import ShallowPostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Send, interrupt

from pausedesk.errors import Refused
from pausedesk.graphs.attached import Attached
from pausedesk.history.audit import Filter
from pausedesk.models.decisions import Reply
from tests.support import application as app
from tests.support.acting import ADMIN, APPROVE, CONTINUE, REJECT, REVIEWER_1, decide, listed, pauses, value
from tests.support.foreign import config, log_of
from tests.support.shapes import ORDER, State, asks, chain


def approve(place, status=0):
    [pause] = place.json("pending", foreign=True)
    return place.run("decide", pause["id"], "--approve", "--as", "reviewer-1", foreign=True, status=status)


def test_a_factory_is_called_for_each_run_with_that_threads_keys(place, saver, make_desk):
    for target in ("staging", "testing"):
        app.wiper(config(target=target)).compile(saver).invoke(ORDER, config(target, target=target))
    app.settings(place, "wiper", configurable={})
    desk = make_desk(foreign=True)
    assert [decide(desk, item.id).status for item in listed(desk)] == ["applied"] * 2
    assert app.did() == ["wiped staging", "wiped testing"]


def test_a_context_with_required_fields_is_read_only_until_a_setting_gives_it(place, saver):
    app.limited.compile(saver).invoke(ORDER, config(), context=app.Limits(100))
    app.settings(place, "limited")
    assert "graphs.app.context" in approve(place, status=3).stderr
    checkup = place.run("doctor", foreign=True, status=1)
    assert ("graphs.app.context" in checkup.stdout + checkup.stderr, app.did()) == (True, [])
    app.settings(place, "limited", context="{ limit = 100 }")
    approve(place)
    assert app.did() == ["paid over 100"]


def test_a_rejection_is_not_overridden_by_a_default_and_can_be_given_again_once_the_context_is_set(
    place, saver, make_desk
):
    app.lenient.compile(saver).invoke(ORDER, config(), context={"limit": 100})
    app.settings(place, "lenient")
    [asked] = listed(desk := make_desk(foreign=True))
    assert (decide(desk, asked.id, REJECT).cause, app.did()) == ("missing_context", [])
    app.settings(place, "lenient", context="{ limit = 100 }")
    assert (decide(make_desk(foreign=True), asked.id, REJECT).status, app.did()) == ("applied", [])


def test_a_graph_that_goes_on_without_its_answer_is_never_said_to_have_obeyed(place, saver, make_desk):
    app.lenient.compile(saver).invoke(ORDER, config(), context={"limit": 100})
    app.settings(place, "lenient", context="{}")
    [asked] = listed(desk := make_desk(foreign=True))
    decision = decide(desk, asked.id, REJECT)
    assert (decision.status, decision.cause, decision.may_have_acted) == ("failed", "question_skipped", True)
    assert [item.thread_id for item in listed(desk, lanes=("trouble",))] == ["t"]
    assert "may have acted" in desk.audit.page(ADMIN, Filter(), limit=1).items[0].summary


def test_the_hook_gets_the_threads_id_keys_and_state_and_gives_its_context(place, saver):
    app.limited.compile(saver).invoke(ORDER, config(user_id="user-1"), context=app.Limits(100))
    app.settings(place, "limited", prepare=":prepare")
    approve(place)
    assert app.did() == ["prepared t user-1 A-17", "paid over 100"]


def test_a_hook_that_fails_runs_nothing_and_leaves_the_question_open(place, saver):
    app.limited.compile(saver).invoke(ORDER, config(), context=app.Limits(100))
    app.settings(place, "limited", prepare=":broken")
    assert "the user service is down" in approve(place, status=1).stderr
    assert (app.did(), [pause["value"] for pause in place.json("pending", foreign=True)]) == ([], ["Pay 500?"])


def test_the_long_term_store_comes_from_a_setting(place, saver):
    with app.memory() as store:
        app.remembering.compile(saver, store=store).invoke(ORDER, config())
        app.settings(place, "remembering")
        assert "graphs.app.store" in approve(place, status=3).stderr
        app.settings(place, "remembering", store=":memory")
        approve(place)
        assert (app.did(), store.get(("orders",), "A-17").value) == (["remembered"], {"paid": True})


@pytest.mark.parametrize("setting", ["store", "serializer", "prepare"])
def test_a_target_of_the_wrong_kind_is_refused_at_the_start(place, saver, setting):
    app.settings(place, "lenient", **{setting: ":lenient"})
    assert "it is a StateGraph, not a" in place.run("pending", foreign=True, status=2).stderr


def test_the_serializer_comes_from_a_setting(place, make_desk):
    with place.app_saver(app.pickling) as saver:
        (graph := app.splitting.compile(saver)).invoke({"order": "fraction"}, config())
        app.settings(place, "splitting", serializer=":pickling")
        approve(place)
        assert (app.did(), str(graph.get_state(config()).values["result"])) == (["split"], "1/3")
    findings = make_desk(foreign=True)
    findings.indexer.catch_up()
    assert any("pickled" in finding.what for finding in findings.doctor.check(ADMIN).findings)


@pytest.mark.both_databases
def test_a_node_whose_result_cannot_be_saved_never_reopens_as_an_ordinary_question(place, saver, make_desk):
    app.splitting.compile(saver).invoke({"order": "function"}, config())
    app.settings(place, "splitting")
    [asked] = listed(desk := make_desk(foreign=True))
    decision = decide(desk, asked.id)
    assert (decision.status, decision.may_have_acted, listed(desk)) == ("failed", True, [])
    with pytest.raises(Refused):
        decide(desk, asked.id)
    [failure] = listed(desk, lanes=("trouble",))
    assert ("may have acted" in failure.title, app.did()) == (True, ["split"])
    decide(desk, failure.id, Reply(action="ask_again"))
    assert (decide(desk, listed(desk)[0].id, REJECT).status, app.did()) == ("applied", ["split"])


def test_a_retry_that_fails_again_was_applied_and_each_attempt_keeps_its_own_error(started):
    errors = iter(["first", "second"])

    def pay(state):
        raise ConnectionError(next(errors))

    _, desk = started(chain(ask=asks("ok?"), pay=pay))
    approval = decide(desk, listed(desk)[0].id, APPROVE)
    retry = decide(desk, pauses(desk, "t")[0].id, CONTINUE)
    assert [(each.status, each.cause) for each in (approval, retry)] == [("applied", "error")] * 2
    attempts = desk.results.failed_attempts(ADMIN, "t")
    assert [attempt.error for attempt in attempts] == ["ConnectionError: first", "ConnectionError: second"]
    assert all("in pay" in attempt.traceback for attempt in attempts)
    assert desk.results.attempts(ADMIN, retry) == attempts[1:]


def test_the_recorded_answers_of_fifty_parallel_questions_cost_one_run_of_each_node(started):
    runs = []

    def item(state):
        runs.append(state["order"])
        return {"log": [[state["order"], interrupt(state["order"])]]}

    builder = StateGraph(State).add_node(item)
    builder.add_conditional_edges(START, lambda state: [Send("item", {"order": number}) for number in range(50)])
    graph, desk = started(builder)
    items = listed(desk, limit=50)
    for asked in items[:25]:
        decide(desk, asked.id, value(-asked.value))
    for asked in items[25:]:
        desk.voting.vote(REVIEWER_1, asked.id, value(-asked.value))
    desk.applier.apply("t")
    assert (len(runs), sorted(log_of(graph))) == (100, [[number, -number] for number in range(50)])
    assert sum(desk.results.latest(ADMIN, asked.id).attempts for asked in items) == 50


def test_graphs_of_one_shape_are_told_apart_by_graph_id_and_the_advice_names_it(saver, make_desk):
    graphs = [Attached(name=name, graph=chain(ask=asks(name)).compile(saver)) for name in ("first", "second")]
    graphs[1].graph.invoke(ORDER, config("unnamed"))
    graphs[1].graph.invoke(ORDER, config("named") | {"metadata": {"graph_id": "second"}})
    desk = make_desk(graphs)
    assert "graph_id" in pauses(desk, "unnamed")[0].obstacle
    assert decide(desk, pauses(desk, "named")[0].id).graph == "second"


@pytest.mark.parametrize("place", ["postgres"], indirect=True)
def test_a_shallow_store_is_named_for_what_it_is(place):
    with pytest.deprecated_call(), ShallowPostgresSaver.from_conn_string(place.app_store) as saver:
        saver.setup()
    assert "ShallowPostgresSaver" in place.run("pending", foreign=True, status=2).stderr


def test_a_store_of_an_older_langgraph_is_named_for_what_it_is(place, saver):
    chain(ask=asks("ok?")).compile(saver).invoke(ORDER, config())
    place.app_sql("ALTER TABLE writes DROP COLUMN task_path")
    checkup = place.run("doctor", foreign=True, status=1)
    assert "An older LangGraph wrote this store" in checkup.stdout + checkup.stderr


def test_a_store_in_memory_is_not_the_applications_and_a_stopped_run_waits_for_the_setting(saver, make_desk):
    did = []

    def pay(state, runtime):
        did.append("paid")
        did.append(getattr(runtime.store.get(("settings",), "target"), "value", "a default"))

    (theirs := InMemoryStore()).put(("settings",), "target", {"name": "staging"})
    builder = chain(ask=asks("ok?"), pay=pay)
    builder.compile(saver, store=theirs).invoke(ORDER, config())
    graph = builder.compile(store=InMemoryStore())
    desk = make_desk([Attached(name="app", graph=graph)])
    assert (decide(desk, listed(desk)[0].id).cause, did) == ("missing_store", ["paid"])
    with pytest.raises(Refused, match=r"graphs\.app\.store"):
        decide(desk, pauses(desk, "t")[0].id, CONTINUE)
    assert any("graphs.app.store" in each.fix for each in desk.doctor.check(ADMIN).findings if each.level == "problem")
    mended = make_desk([Attached(name="app", graph=graph, store=theirs)])
    assert (decide(mended, pauses(mended, "t")[0].id, CONTINUE).cause, did[-1]) == (None, {"name": "staging"})
