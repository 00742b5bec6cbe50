"""Each feature of LangGraph and LangChain that touches a resume, through the desk and in plain LangGraph."""

from types import SimpleNamespace

import pytest
from langgraph.store.memory import InMemoryStore

from pausedesk.errors import Refused
from pausedesk.graphs.attached import Attached
from pausedesk.store.checkpoints.savers import DeskSaver
from tests.support.acting import ADMIN, decide, listed, pauses, value
from tests.support.features import AES_KEY, FEATURES, KEYS, application, plain

# What the application passes to its runs, and so has to tell the desk.
SETTINGS = {
    "bound_config": {"configurable": {}},
    "remaining_steps": {"recursion_limit": 10},
    "configurable_values": {"prepare": lambda *_: {"config": {"configurable": KEYS}}},
    "metadata_hides_configurable": {"prepare": lambda *_: {"config": {"configurable": {"target": "staging"}}}},
}
# The manual names this one as something that the desk can neither restore nor notice.
UNNOTICED = {"breakpoint_given_to_invoke"}


@pytest.fixture
def run(place, make_desk, monkeypatch):
    """Has the application start a feature's threads, and gives its answers at a desk with these settings."""

    def through_the_desk(name, **settings):
        case, did = FEATURES[name], []
        monkeypatch.setenv("LANGGRAPH_AES_KEY", AES_KEY if name == "encrypted" else "")
        with place.app_saver(case.serde) as saver:
            invoke = application(case, did, serving(case, saver))
            for thread_id in case.threads:
                invoke(thread_id, case.given)
        desk = make_desk([Attached(name="app", graph=case.build(did, None), **settings)])
        answers, decisions, refusals = list(case.answers), [], []
        for thread_id in case.threads:
            while answers and (asked := [pause for pause in pauses(desk, thread_id) if pause.kind == "question"]):
                try:
                    decisions.append(decide(desk, min(asked, key=lambda p: str(p.value)).id, value(answers.pop(0))))
                except Refused as refusal:
                    refusals.append(str(refusal))
        return SimpleNamespace(did=did, decisions=decisions, refusals=refusals, desk=desk)

    return through_the_desk


def serving(case, saver):
    if case.asynchronous:
        methods = ("aget_tuple", "aput", "aput_writes", "aget_delta_channel_history")
        saver.__class__ = type("BothWays", (type(saver),), {name: getattr(DeskSaver, name) for name in methods})
    return saver


@pytest.mark.parametrize("name", FEATURES)
def test_what_plain_langgraph_does(place, name):
    case = FEATURES[name]
    with place.app_saver(case.serde) as saver:
        assert plain(case, serving(case, saver)) == case.effects


@pytest.mark.parametrize("name", [name for name in FEATURES if name not in UNNOTICED])
def test_the_desk_does_the_same_unless_that_is_not_what_was_decided(run, name):
    case = FEATURES[name]
    given = {"context": case.options.get("context"), "store": InMemoryStore() if case.store else None}
    found = run(name, **given, serializer=case.serde, **SETTINGS.get(name, {}))
    assert found.did == (case.effects if case.safe is None else case.safe)
    if case.safe is None:
        assert [(each.status, each.cause) for each in found.decisions] == [("applied", None)] * len(case.answers)


@pytest.mark.parametrize("name", ["context_with_default", "review_when", "review_when_per_call"])
def test_a_run_is_stopped_where_it_first_reads_a_context_that_it_was_not_given(run, name):
    found = run(name)
    [decision] = found.decisions
    assert (found.did, decision.status, decision.cause, decision.may_have_acted) == (
        [],
        "failed",
        "missing_context",
        False,
    )
    assert "graphs.app.context" in decision.detail
    assert [item.id for item in listed(found.desk)] == [decision.pause_id]


@pytest.mark.parametrize("name", ["store_parameter", "injected_store"])
def test_a_graph_that_takes_a_store_is_read_only_until_it_is_given_one(run, name):
    found = run(name)
    assert (found.did, found.decisions, ["graphs.app.store" in why for why in found.refusals]) == ([], [], [True])
    assert [
        "graphs.app.store" in each.fix for each in found.desk.doctor.check(ADMIN).findings if each.level == "problem"
    ] == [True]


@pytest.mark.parametrize("name", ["untracked_value", "remaining_steps", "handler_that_tests_the_error"])
def test_a_node_that_skips_its_question_is_stopped_and_listed_as_in_trouble(run, name):
    found = run(name)
    [decision], [trouble] = found.decisions, listed(found.desk, lanes=("waiting", "trouble"))
    assert (found.did, decision.status, decision.cause) == ([], "failed", "question_skipped")
    assert (trouble.status, "may have acted" in trouble.title) == ("failed", True)


def test_a_question_that_has_changed_is_asked_again_and_the_answer_is_not_used(run):
    found = run("question_changes")
    assert [(decision.status, decision.cause) for decision in found.decisions] == [("stale", "question_changed")]
    [again] = listed(found.desk)
    assert (again.value, found.did) == ("Pay 900?", [])
    assert (decide(found.desk, again.id).status, found.did) == ("applied", ["paid 900"])


@pytest.mark.parametrize("name", ["retried_subgraph", "agent_in_a_retried_tool"])
def test_a_question_behind_an_old_approval_is_read_only_and_says_why(run, name):
    assert ["old a" in why for why in run(name).refusals] == [True]
