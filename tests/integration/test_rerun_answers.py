"""No answer that was given in a thread acts again in its re-run."""

from contextlib import suppress

import pytest
from langgraph.cache.memory import InMemoryCache
from langgraph.graph import START, StateGraph
from langgraph.types import CachePolicy, Command, interrupt

from pausedesk.errors import BadInput
from pausedesk.graphs.attached import Attached
from tests.integration.test_reruns import parents, places, rerun, rows_of
from tests.support.acting import CONTINUE, DEVELOPER, decide
from tests.support.foreign import config
from tests.support.seeing import Pages
from tests.support.shapes import CASES, ORDER, State, asks, chain, fails_once, notes, review

YES = Command(resume="yes")


def desk_of(make_desk, graph):
    return make_desk([Attached(name="app", graph=graph, rerun=True, configurable={})])


def starts(desk, thread_id="t"):
    """For each step of the parent graph, the step from which it can be re-run."""
    detours = {step: desk.reruns.detour(DEVELOPER, thread_id, at) for step, at in parents(desk, thread_id).items()}
    return [detour.step if detour else step for step, detour in detours.items()]


def test_an_agents_approved_tool_call_is_re_run_only_from_where_it_asks(saver, make_desk):
    graph = CASES["agent_middleware"].build(saver)
    graph.invoke({"messages": [("user", "Refund it")]}, config())
    graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config())
    desk = desk_of(make_desk, graph)
    with pytest.raises(BadInput, match=f"old approval. Re-run from step 1, the checkpoint {parents(desk)[1]}"):
        desk.reruns.rerun(DEVELOPER, "t", parents(desk)[2], {})
    assert (desk.applier.due(), starts(desk)) == ([], [-1, 0, 1, 1, 1, 1, 1])
    assert [pause.kind for pause in rerun(desk, 1).pauses] == ["question"]


def held(**breakpoint):
    return chain(look=notes("looked"), agree=notes("agreed")).compile(**breakpoint)


def resumed(given, **options):
    return lambda graph: graph.invoke(given, config(), **options)


def edited(graph):
    graph.invoke(None, graph.update_state(config(), {"log": ["yes"]}, as_node="review"))


def replayed(graph):
    graph.invoke(None, graph.get_state(config()).config)


BEFORE = {"interrupt_before": ["review"]}
APPROVALS = {
    "a review node": (asks("pay?"), {}, resumed(YES)),
    "a subgraph": (review().compile(), {}, resumed(YES)),
    "a subgraph that remembers": (review().compile(checkpointer=True), {}, resumed(YES)),
    "a subgraph that saves nothing": (review().compile(checkpointer=False), {}, resumed(YES)),
    "a subgraph's subgraph": (chain(inner=review().compile()).compile(), {}, resumed(YES)),
    "a run that saves only its end": (asks("pay?"), {}, resumed(YES, durability="exit")),
    "an edit in place of the answer": (asks("pay?"), {}, edited),
    "a new turn in place of the answer": (asks("pay?"), {}, resumed({"order": "yes"})),
    "a breakpoint before": (notes("seen"), BEFORE, resumed(None)),
    "a breakpoint after": (notes("seen"), {"interrupt_after": ["pack"]}, resumed(None)),
    "a subgraph's breakpoint": (held(interrupt_before=["agree"]), {}, resumed(None)),
    "an edit at a breakpoint": (notes("seen"), BEFORE, edited),
    "a replay at a breakpoint": (notes("seen"), BEFORE, replayed),
}


@pytest.mark.both_databases
@pytest.mark.parametrize("way", APPROVALS)
def test_after_an_approval_no_step_can_be_re_run_and_the_one_that_is_offered_pays_nothing(saver, make_desk, way):
    (node, breakpoints, approve), paid = APPROVALS[way], []
    graph = chain(pack=notes("packed"), review=node, note=notes("noted"), pay=paid.append).compile(saver, **breakpoints)
    graph.invoke(ORDER, config())
    approve(graph)
    desk, before = desk_of(make_desk, graph), len(paid)
    first, second, third, *later = starts(desk)
    assert (first, second, third, set(later)) == (-1, 0, 1, {1})
    for step in (-1, 0, 1):
        assert rerun(desk, step).status in ("waiting", "stopped")
    assert rerun(desk, 1, {"order": "B"}).status in ("waiting", "stopped")
    assert len(paid) == before


def test_a_breakpoint_that_only_the_call_had_counts_as_an_approval(saver, make_desk):
    graph = chain(pack=notes("packed"), review=notes("seen"), pay=notes("paid")).compile(saver)
    graph.invoke(ORDER, config(), **BEFORE)
    graph.invoke(None, config())
    assert starts(desk_of(make_desk, graph)) == [-1, 0, 1, 1, 1]


def test_an_approval_reaches_later_turns_and_a_turn_before_it_is_free(saver, make_desk):
    graph = chain(review=lambda state: {"log": [state["order"] == "ask" and interrupt("pay?")]}).compile(saver)
    for given in (ORDER, {"order": "ask"}, YES, ORDER):
        graph.invoke(given, config())
    assert starts(desk_of(make_desk, graph)) == [-1, 0, 1, 2, 3, 3, 3, 3, 3]


@pytest.mark.parametrize(
    ("inner", "outer", "expected"),
    [
        ({}, {}, [-1, 0, 1, 2, 3]),
        ({}, BEFORE, [-1, 0, 1, 1, 1]),
        ({"interrupt_before": ["call"]}, {}, [-1, 0, 1, 1, 1]),
    ],
)
def test_a_retry_is_no_approval_unless_a_breakpoint_lies_behind_it(saver, make_desk, inner, outer, expected):
    fail = fails_once()
    flaky = chain(call=lambda state: fail()).compile(**inner)
    graph = chain(pack=notes("packed"), review=flaky, pay=notes("paid")).compile(saver, **outer)
    for given in (ORDER, None, None):
        with suppress(ConnectionError):
            graph.invoke(given, config())
    assert starts(desk_of(make_desk, graph)) == expected


@pytest.mark.parametrize("step", [0, 1])
def test_a_rerun_can_be_re_run_up_to_its_own_first_approval(saver, make_desk, step):
    graph = chain(pack=notes("packed"), review=notes("seen"), pay=notes("paid")).compile(saver, **BEFORE)
    graph.invoke(ORDER, config())
    copy = rerun(desk := desk_of(make_desk, graph), step, {"order": "B"})
    decide(desk, copy.pauses[0].id, CONTINUE)
    assert starts(desk, copy.id) == [-1, 0, 1, 2, 3, 3, 3]
    assert places(rerun(desk, 3, thread_id=copy.id)) == [("review", "breakpoint", "None")]


def test_a_thread_that_lost_its_steps_before_the_approval_has_none_to_offer(sqlite_place, make_desk):
    with sqlite_place.app_saver() as saver:
        graph = chain(review=asks("pay?"), pay=notes("paid")).compile(saver)
        graph.invoke(ORDER, config()), graph.invoke(YES, config())
    sqlite_place.app_sql("DELETE FROM checkpoints WHERE json_extract(CAST(metadata AS TEXT), '$.step') < 1")
    desk = desk_of(make_desk, graph)
    assert starts(desk) == [None, None]
    with pytest.raises(BadInput, match="No step to start from is stored"):
        desk.reruns.rerun(DEVELOPER, "t", parents(desk)[1], {})


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_cached_answer_is_not_used(saver, make_desk, is_nested):
    by_order = CachePolicy(key_func=lambda state: state["order"])
    builder = StateGraph(State).add_node("review", asks("pay?"), cache_policy=by_order).add_edge(START, "review")
    cache = {"cache": InMemoryCache()}
    graph = chain(inner=builder.compile(**cache)).compile(saver) if is_nested else builder.compile(saver, **cache)
    graph.invoke(ORDER, config()), graph.invoke(YES, config())
    assert [pause.value for pause in rerun(desk_of(make_desk, graph), 0).pauses] == ["pay?"]


def test_the_page_of_a_subgraphs_or_an_approved_step_leads_to_the_step_that_can_be_re_run(saver, make_desk):
    inner = chain(inner=chain(count=notes("counted")).compile()).compile()
    graph = chain(pack=inner, review=review().compile(), pay=inner).compile(saver)
    graph.invoke(ORDER, config()), graph.invoke(YES, config())
    desk = desk_of(make_desk, graph)
    pages, steps = Pages(desk, "developer"), parents(desk)
    deepest = {
        row["checkpoint_ns"].partition(":")[0]: row["checkpoint_id"] for row in rows_of(desk, "t") if row["step"] == 0
    }
    for at, words, step in (
        (deepest["pack"], "a subgraph", 0),
        (deepest["review"], "a subgraph", 1),
        (deepest["pay"], "old approval", 1),
        (steps[2], "old approval", 1),
    ):
        text = pages.read("thread", id="t", at=at)
        [link] = [each.proto for each in pages.app.get("page_link") if each.proto.label.startswith("Go to step")]
        assert (link.label, link.query_string) == (f"Go to step {step} of the parent graph", f"id=t&at={steps[step]}")
        assert (words in text, "No answer is copied" in text) == (True, False)
    assert "No answer is copied" in pages.read("thread", id="t", at=steps[1])
