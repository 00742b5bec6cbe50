"""An edited re-run goes where LangGraph itself would, or is refused."""

import operator
import random
from itertools import count
from typing import Annotated, Literal

import pytest
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.managed import RemainingSteps
from langgraph.types import Command, Overwrite, Send

from pausedesk.errors import BadInput, NotFound
from pausedesk.graphs.attached import Attached
from tests.integration.test_reruns import parents, places, rerun, tells
from tests.support.acting import ADMIN, DEVELOPER
from tests.support.foreign import config
from tests.support.shapes import State, chain, extend, notes, side_by_side


class Payment(State, total=False):
    amount: int
    level: Annotated[int, lambda old, new: max(old, new)]


class Shared(Payment, total=False):
    """All of a step's nodes may write the amount."""

    amount: Annotated[int, lambda old, new: new]


GIVEN = {"amount": 50, "level": 0}


@pytest.fixture
def ran(saver, make_desk):
    def run(builder, given=GIVEN, durability="sync", **options):
        (graph := builder.compile(saver, **options)).invoke(given, config(), durability=durability)
        return graph, make_desk([Attached(name="app", graph=graph, rerun=True, configurable={})])

    return run


def random_graph(seed, schema, edited_step=None, edit=None):
    """The same seed gives the same graph. In `edited_step`, each of its nodes returns the edit too."""
    dice, builder = random.Random(seed), StateGraph(schema)
    names = [f"n{number}" for number in range(dice.randint(4, 7))]

    def ways(choices):
        # Only the first node writes the amount, and no `Send` makes it run twice in a step.
        picked = dice.sample(choices, min(len(choices), dice.randint(0, 2)))
        return [(name, name != "n0" and dice.random() < 0.3) for name in picked]

    def to(ways, state):
        return [Send(name, state) if is_sent else name for name, is_sent in ways]

    def node(name, goto, level):
        def run(state, config):
            update = {"log": [[name, state["amount"], state["level"], len(state["log"])]], "level": level}
            update |= {"amount": state["amount"] + 1} if name == "n0" else {}
            if config["metadata"]["langgraph_step"] == edited_step:
                update |= edit | {"level": max(level, edit.get("level", 0))}
            return Command(update=update, goto=to(goto, GIVEN | {"log": []})) if goto else update

        return run

    def router(low, high, back):
        def route(state):
            chosen = high if state["amount"] > 100 or state["level"] > 2 else low
            sent = {key: state[key] for key in ("amount", "level", "log")}
            return to([*chosen, *(back if len(state["log"]) < 3 else ())], sent)

        return route

    for at, name in enumerate(names):
        later = names[at + 1 :]
        goto = ways(later) if dice.random() < 0.4 else []
        declared = tuple(end for end, _ in goto)
        builder.add_node(name, node(name, goto, dice.randint(0, 3)), defer=dice.random() < 0.2, destinations=declared)
        for end, _ in ways(later)[:1]:
            builder.add_edge(name, end)
        for label in dice.choice(["", "a", "a", "ab"]):
            route = router(ways(later), ways(later), ways(names)[:1])
            builder.add_conditional_edges(name, RunnableLambda(route, name=label))
        if at > 1 and dice.random() < 0.3:
            builder.add_edge(dice.sample(names[:at], 2), name)
    for name in dice.sample(names[:3], dice.randint(1, 3)):
        builder.add_edge(START, name)
    return builder.add_conditional_edges(START, router(ways(names), ways(names), []))


@pytest.mark.parametrize("seed", range(20))
def test_an_edited_rerun_of_a_random_graph_ends_as_a_fresh_run_whose_nodes_return_the_edit(ran, seed):
    graph, desk = ran(random_graph(seed, Payment))
    for step in (step for step in parents(desk) if step >= 0):
        edit = [{"amount": 5000}, {"level": 9}, {"amount": 1, "level": 1}][(seed + step) % 3]
        fresh = random_graph(seed, Shared, step, edit).compile().invoke(GIVEN if step else GIVEN | edit)
        assert graph.get_state(config(rerun(desk, step, edit).id)).values == fresh, step


def by_amount(state):
    return "pay" if state["amount"] <= 100 else "escalate"


def paying(builder):
    return builder.add_node("pay", notes("paid")).add_node("escalate", notes("escalated"))


@pytest.mark.both_databases
@pytest.mark.parametrize("other", ["audit", "notify"])
def test_the_router_of_each_parallel_node_sees_the_edit(ran, other):
    builder = side_by_side(Payment, **{"check": notes("checked"), other: lambda state: None})
    _, desk = ran(paying(builder).add_conditional_edges("check", by_amount))
    assert rerun(desk, 1, {"amount": 5000}).values["log"] == ["checked", "escalated"]


def test_an_asynchronous_router_sees_the_edit_and_the_steps_that_remain(ran, saver, make_desk):
    class Limited(Payment, total=False):
        remaining: RemainingSteps

    async def route(state):
        return by_amount(state) if state["remaining"] > 2 else END

    ran(paying(chain(Limited, check=notes("checked"))).add_conditional_edges("check", by_amount))
    graph = paying(chain(Limited, check=notes("checked"))).add_conditional_edges("check", route).compile()
    desk = make_desk([Attached(name="app", graph=graph, rerun=True, configurable={})])
    assert rerun(desk, 1, {"amount": 5000}).values["log"] == ["checked", "escalated"]


def commands(state):
    return Command(goto="audit")


def declares(state) -> Command[Literal["audit"]]:
    return Command(goto="audit")


def audited(check):
    return paying(chain(Payment, check=check)).add_node("audit", notes("audited"))


@pytest.mark.parametrize(
    "build",
    [
        lambda: audited(commands).add_edge("check", "escalate"),
        lambda: audited(commands).add_conditional_edges("check", by_amount, ["pay", "escalate"]),
        lambda: audited(declares).add_conditional_edges("check", by_amount),
    ],
)
def test_a_commands_destination_is_kept_beside_the_nodes_edges(ran, build):
    _, desk = ran(build())
    assert rerun(desk, 1, {"amount": 5000}).values["log"] == ["audited", "escalated"]


@pytest.mark.both_databases
@pytest.mark.parametrize("channel", [operator.add, DeltaChannel(extend)], ids=["reducer", "delta"])
def test_an_edit_follows_what_the_node_wrote_even_if_that_overwrote(ran, channel):
    class Trail(State, total=False):
        log: Annotated[list, channel]

    builder = paying(chain(Trail, check=lambda state: {"log": Overwrite(["checked"])}))
    builder.add_conditional_edges("check", lambda state: "escalate" if state["log"] == ["checked", "odd"] else "pay")
    graph, desk = ran(builder, {"log": ["old"]})
    copy = rerun(desk, 1, {"log": ["odd"]})
    assert graph.get_state(config(copy.id)).values["log"] == ["checked", "odd", "escalated"]


def test_an_edited_message_takes_the_place_of_the_one_with_its_id(ran):
    builder = chain(MessagesState, read=lambda state: None)
    builder.add_node("echo", lambda state: {"messages": [("ai", state["messages"][-1].content)]})
    graph, desk = ran(builder.add_edge("read", "echo"), {"messages": [HumanMessage("one", id="m")]})
    copy = rerun(desk, 1, {"messages": [{"role": "user", "content": "two", "id": "m"}]})
    assert [message.content for message in graph.get_state(config(copy.id)).values["messages"]] == ["two", "two"]


def test_a_breakpoint_after_a_sent_node_holds_an_edited_copy(ran):
    builder = StateGraph(State).add_node("pack", notes("packed")).add_node("ship", tells("ship"))
    builder.add_conditional_edges(START, lambda state: [Send("pack", state)]).add_edge("pack", "ship")
    _, desk = ran(builder, {"order": "A"}, interrupt_after=["pack"])
    assert places(rerun(desk, 1, {"order": "B"})) == [("ship", "breakpoint", "None")]


def fickle(*ways):
    calls = count()
    return paying(chain(Payment, check=notes("checked"))).add_conditional_edges("check", lambda _: ways[next(calls)])


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: fickle("pay", "escalate"), "the edges of check no longer lead where they did"),
        (lambda: fickle("pay", END), "either check or its router chose pay"),
        (lambda: audited(commands).add_conditional_edges("check", by_amount), "either check or its router chose audit"),
    ],
)
def test_an_edit_whose_way_the_routers_cannot_tell_runs_nothing_and_leaves_no_thread(ran, build, words):
    _, desk = ran(build())
    recorded = desk.reruns.rerun(DEVELOPER, "t", parents(desk)[1], {"amount": 5000})
    desk.applier.apply(recorded.thread_id)
    assert desk.launcher.status(ADMIN, recorded.id).detail.startswith(
        f"Where the edit would lead cannot be known: {words}"
    )
    with pytest.raises(NotFound):
        desk.history.thread(ADMIN, recorded.thread_id)


def handled():
    builder = paying(StateGraph(Payment)).add_edge(START, "check")
    return builder.add_node("check", lambda state: 1 / 0, error_handler=lambda state: Command(goto="escalate"))


@pytest.mark.parametrize(
    ("build", "durability", "words"),
    [
        (lambda: chain(Payment, check=notes("checked")), "exit", "the checkpoint before this one is not stored"),
        (handled, "sync", "an error handler chose the way"),
    ],
)
def test_an_edit_whose_way_the_rows_cannot_tell_is_refused_before_it_is_recorded(ran, build, durability, words):
    _, desk = ran(build(), durability=durability)
    with pytest.raises(BadInput, match=words):
        desk.reruns.rerun(DEVELOPER, "t", parents(desk)[1], {"amount": 5000})
    assert desk.applier.due() == []
    assert rerun(desk, 1).status == "done"
