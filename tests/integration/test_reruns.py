"""Re-running a thread from a checkpoint, on graphs in the shapes that other people write."""

import operator
from dataclasses import dataclass
from typing import Annotated

import pytest
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import START
from langgraph.runtime import Runtime
from langgraph.types import Command, Send

from pausedesk.errors import BadInput, NotFound, Refused
from pausedesk.graphs.attached import Attached
from pausedesk.history.audit import Filter
from pausedesk.history.comparison import compare
from pausedesk.models.data import MASK
from tests.integration.test_shapes import THREAD, Run
from tests.support.acting import ADMIN, CONTINUE, DEVELOPER, decide, pauses, person, value, waiting
from tests.support.calling import Api, as_person, refusal
from tests.support.demos import launch
from tests.support.foreign import config
from tests.support.shapes import CASES, ORDER, State, chain, extend, notes, review, side_by_side

SHAPES = [
    *("subgraph_node", "subgraph_called_twice", "subgraph_in_tool", "checkpointer_true", "parallel_nodes"),
    *("send_fan_out", "questions_in_one_node", "agent_middleware", "interrupt_before", "interrupt_after"),
    *("breakpoint_after_question", "functional_api", "command_parent", "async_only", "typed_state"),
    *("delta_channel", "join_and_defer", "send_to_subgraphs", "kept_state_between_plain_subgraphs"),
]


def parents(desk, thread_id="t"):
    """The parent graph's checkpoint ids, by step."""
    return {row["step"]: row["checkpoint_id"] for row in rows_of(desk, thread_id) if not row["checkpoint_ns"]}


def rows_of(desk, thread_id):
    return list(desk.history.checkpoints(ADMIN, thread_id))


def rerun(desk, step, update=None, thread_id="t", who=DEVELOPER):
    recorded = desk.reruns.rerun(who, thread_id, parents(desk, thread_id)[step], update or {})
    desk.applier.apply(recorded.thread_id)
    assert desk.launcher.status(ADMIN, recorded.id).detail is None
    return desk.history.thread(ADMIN, recorded.thread_id)


def places(thread):
    return sorted(("/".join(pause.path), pause.kind, repr(pause.value)) for pause in thread.pauses)


def stored(saver, thread_id):
    return [(each.checkpoint, each.metadata, each.pending_writes) for each in saver.list(config(thread_id))]


@pytest.fixture
def ran(saver, make_desk):
    """Runs a graph as its application would, answering each question, and gives it with a desk that may re-run it."""

    def run(builder, *answers, context=None, settings=None, keys=None, **options):
        graph = builder.compile(saver, **options)
        for given in (ORDER, *(Command(resume=answer) if answer else None for answer in answers)):
            graph.invoke(given, config(**keys or {}), context=context)
        return graph, make_desk(
            [Attached(name="app", graph=graph, rerun=True, context=context, configurable={})], **settings or {}
        )

    return run


@pytest.mark.journey
@pytest.mark.both_databases
@pytest.mark.parametrize("shape", SHAPES)
def test_from_its_input_a_finished_thread_asks_again_and_its_original_is_untouched(saver, make_desk, shape):
    run = Run(case := CASES[shape], saver)
    desk = make_desk([Attached(name="app", graph=run.graph, rerun=True)])
    case.steps[0].do(run)
    first = places(desk.history.thread(ADMIN, THREAD))
    for step in case.steps[1:]:
        step.do(run)
    before = stored(saver, THREAD)
    assert places(rerun(desk, -1, thread_id=THREAD)) == first != []
    for step, checkpoint_id in parents(desk, THREAD).items():
        if detour := desk.reruns.detour(DEVELOPER, THREAD, checkpoint_id):
            assert detour.step < step
        else:
            assert places(rerun(desk, step, thread_id=THREAD)) == first
    assert stored(saver, THREAD) == before


@pytest.mark.both_databases
def test_what_came_before_is_kept_and_no_later_answer_is(ran):
    _, desk = ran(chain(pack=notes("packed"), review=review("second?").compile()), "two")
    copy = rerun(desk, 1)
    assert ([pause.value for pause in copy.pauses], copy.values["log"]) == (["second?"], ["packed"])
    assert decide(desk, copy.pauses[0].id, value("other")).status == "applied"
    found = compare(desk.history, ADMIN, copy.id)
    assert (found.original.thread_id, found.original.status, found.rerun.status) == ("t", "done", "done")
    assert [(row["before"], row["after"]) for row in (change.as_row() for change in found.changes)] == [
        ("two", "other")
    ]


def test_a_pause_that_still_waits_and_its_copy_are_decided_apart(ran):
    _, desk = ran(chain(review=review().compile()))
    [copied], [original] = rerun(desk, 0).pauses, pauses(desk, "t")
    assert (copied.id != original.id, copied.since > original.since) == (True, True)
    assert decide(desk, copied.id, value("yes")).status == "applied"
    assert [pause.id for pause in pauses(desk, "t")] == [original.id]


@pytest.mark.parametrize("update", [None, {"order": "B"}])
@pytest.mark.parametrize("breakpoint", [{"interrupt_before": ["ship"]}, {"interrupt_after": ["pack"]}])
def test_a_breakpoint_at_the_chosen_checkpoint_holds_again(ran, breakpoint, update):
    _, desk = ran(chain(pack=notes("packed"), ship=notes("sent")), None, **breakpoint)
    copy = rerun(desk, 1, update)
    assert (places(copy), copy.values["log"]) == ([("ship", "breakpoint", "None")], ["packed"])
    decide(desk, copy.pauses[0].id, CONTINUE)
    assert desk.history.thread(ADMIN, copy.id).values["log"] == ["packed", "sent"]


def tells(name):
    return lambda state: {"log": [f"{name} {state['order']}"]}


def routed():
    builder = chain(pack=notes("packed")).add_node("A", tells("A")).add_node("B", tells("B"))
    return builder.add_conditional_edges("pack", lambda state: state["order"][0], ["A", "B"])


def commanded():
    return chain(pack=lambda state: Command(goto="ship", update={"log": ["packed"]})).add_node("ship", tells("ship"))


def sent():
    builder = chain(pack=notes("packed")).add_node("ship", tells("ship"))
    return builder.add_conditional_edges("pack", lambda state: [Send("ship", {"order": c}) for c in state["order"]])


def joined():
    return side_by_side(a=notes("a"), b=notes("b")).add_node("ship", tells("ship")).add_edge(["a", "b"], "ship")


class Trail(State, total=False):
    log: Annotated[list, DeltaChannel(extend)]


@pytest.mark.both_databases
@pytest.mark.parametrize(
    ("build", "log"),
    [
        (routed, ["packed", "B B2"]),
        (commanded, ["packed", "ship B2"]),
        (sent, ["packed", "ship B", "ship 2"]),
        (joined, ["a", "b", "ship B2"]),
        (lambda: chain(Trail, pack=notes("packed"), ship=tells("ship")), ["packed", "ship B2"]),
    ],
)
def test_an_edit_reaches_the_next_nodes_and_the_routers_before_them(ran, build, log):
    graph, desk = ran(build())
    original = graph.get_state(config()).values
    assert graph.get_state(config(rerun(desk, 1, {"order": "B2"}).id)).values == {"order": "B2", "log": log}
    assert graph.get_state(config(rerun(desk, 1).id)).values == original == graph.get_state(config()).values


def test_the_first_state_can_be_edited_and_an_edit_goes_through_reducers(ran):
    _, desk = ran(chain(ship=tells("ship")))
    assert rerun(desk, 0, {"order": "B", "log": ["edited"]}).values["log"] == ["edited", "ship B"]


def test_a_subgraph_that_remembers_keeps_only_what_it_knew_then(ran):
    class Counting(State, total=False):
        calls: Annotated[int, operator.add]

    child = chain(Counting, count=lambda state: {"calls": 1}, tell=lambda state: {"order": str(state["calls"])})
    builder = chain(child=child.compile(checkpointer=True))
    _, desk = ran(builder.add_conditional_edges("child", lambda state: [] if state["order"] == "3" else "child"))
    copy = rerun(desk, 1)
    assert [row["state"].get("order") for row in rows_of(desk, copy.id) if not row["checkpoint_ns"]][2:] == [*"1123"]


def test_the_run_has_its_context_and_stored_keys_and_keeps_the_team(ran):
    @dataclass
    class Context:
        way: str

    def route(state, runtime: Runtime[Context]):
        return runtime.context.way

    builder = chain(pack=notes("packed")).add_conditional_edges("pack", route, ["ship"])
    builder.add_node("ship", lambda state, config: {"log": [config["configurable"]["target"]]})
    _, desk = ran(builder, context=Context("ship"), keys={"target": "staging", "team": "red", "user_id": "owner"})
    copy = rerun(desk, 1, {"order": "B"}, who=person("developer", "developer", teams=["red"]))
    assert (copy.values["log"], copy.team, copy.owner) == (["packed", "staging"], "red", "developer")


def test_an_edit_that_fails_leaves_no_thread(ran):
    _, desk = ran(routed())
    recorded = desk.reruns.rerun(DEVELOPER, "t", parents(desk)[1], {"order": "no such way"})
    desk.applier.apply(recorded.thread_id)
    assert "could not be copied" in desk.launcher.status(ADMIN, recorded.id).detail
    with pytest.raises(NotFound):
        desk.history.thread(ADMIN, recorded.thread_id)


def test_what_cannot_be_re_run_is_refused_and_records_nothing(ran):
    _, desk = ran(chain(review=review().compile()).add_edge(START, "review"))
    steps, inner = parents(desk), pauses(desk, "t")[0].checkpoint_id
    for checkpoint_id, update, error, words in (
        ("absent", {}, NotFound, "no checkpoint"),
        (inner, {}, BadInput, "subgraph's"),
        (steps[-1], {"order": "B"}, BadInput, "Choose the next one"),
        (steps[0], {"odrer": "B"}, BadInput, "no key 'odrer'"),
        (steps[0], {"order": MASK}, BadInput, "hidden value"),
    ):
        with pytest.raises(error, match=words):
            desk.reruns.rerun(DEVELOPER, "t", checkpoint_id, update)
    assert desk.applier.due() == []


def test_it_is_off_unless_set_on_for_the_demos_and_never_for_refunds(make_desk):
    graph = Attached(name="app", graph=chain(ship=notes("sent")).compile())
    desk = make_desk([graph], demos=True)
    desk.indexer.catch_up()
    waiting(desk, "R1", "45.00")
    for thread_id, words in (
        (launch(desk, "app", ORDER).id, r"graphs\.app\.rerun"),
        ("refund-R1", "moves money"),
        (launch(desk, "support").id, "moves money"),
    ):
        with pytest.raises(Refused, match=words):
            desk.reruns.rerun(ADMIN, thread_id, parents(desk, thread_id)[0], {})
    for name in ("editorial", "code-change", "sticker"):
        original = launch(desk, name)
        assert [pause.path for pause in rerun(desk, 0, thread_id=original.id).pauses] == [original.pauses[0].path]


def test_the_api_makes_one_thread_for_one_key_and_the_audit_trail_has_it(ran):
    _, desk = ran(routed())
    api, headers = Api(desk), as_person("developer") | {"Idempotency-Key": "once"}
    body = {"thread_id": "t", "checkpoint_id": parents(desk)[1], "update": {"order": "B2"}}
    [thread_id] = {api.post("/reruns", body, headers).json()["thread_id"] for _ in range(2)}
    assert refusal(api.post("/reruns", body | {"update": {}}, headers)) == (409, "key_reused")
    desk.applier.apply_all()
    found = api.get("/comparison", thread_id=thread_id).json()
    assert {"path": "order", "change": "changed", "before": "A-17", "after": "B2"} in found["changes"]
    assert refusal(api.get("/comparison", thread_id="t")) == (404, "not_found")
    [entry] = [entry for entry in desk.audit.page(ADMIN, Filter(), limit=9).items if entry.action == "rerun"]
    assert (entry.actor, entry.thread_id, entry.detail["from"]) == ("developer", thread_id, "t")
