"""Rules that approve."""

from datetime import timedelta
from decimal import Decimal
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from pausedesk import ApprovalRequest, ask_approval
from pausedesk.errors import BadInput, NotAllowed
from pausedesk.graphs.attached import Attached
from pausedesk.history.audit import Filter
from pausedesk.rules.matching import Rule
from pausedesk.settings import load_settings
from pausedesk.store.desk.insights import Period
from tests.support import mishaps
from tests.support.acting import ADMIN, REJECT, REVIEWER_1, decide, listed, payouts, value, waiting
from tests.support.agents import agent, asking_for, tool_results
from tests.support.foreign import config
from tests.support.handing import client_of
from tests.support.places import eventually
from tests.support.shapes import asks, chain

SMALL = {"name": "Small", "tool": "transfer", "field": "args.amount", "at_most": 50, "automatic": True}


def transfer(amount, account="a"):
    return ["transfer", {"account": account, "amount": amount}]


def still_waiting(desk):
    """Let the rules approve, and give the threads that are left."""
    desk.indexer.catch_up()
    desk.automatic.enforce()
    desk.applier.apply_all()
    return sorted(item.thread_id for item in listed(desk))


@pytest.fixture
def agents(saver, make_desk):
    def start(calls_by_thread, *rules, mode="batched", **settings):
        graph = agent(saver, mode)
        for thread_id, calls in calls_by_thread.items():
            graph.invoke(asking_for(*calls), config(thread_id))
        return graph, make_desk([Attached(name="app", graph=graph)], policy={"rules": rules}, **settings)

    return start


@pytest.mark.both_databases
@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_a_running_desk_approves_once_and_the_audit_trail_names_the_rule_and_the_policy(agents, mode):
    graph, desk = agents({"t": [transfer(50)], "large": [transfer(51)]}, SMALL, mode=mode)
    with desk.background.running():
        eventually(lambda: tool_results(graph) and len(listed(desk)) == 1 and not desk.applier.due())
        assert (tool_results(graph), still_waiting(desk)) == ([("success", "sent 50 to 'a', urgent False")], ["large"])
    [vote] = [row for row in desk.audit.export(ADMIN, Filter()) if row["action"] == "vote"]
    assert (vote["actor"], desk.settings.policy.digest in vote["summary"]) == ("rule: Small", True)
    report = desk.insights.report(ADMIN, Period())
    assert (report.overall["decisions"], report.by_reviewer) == (0, [])


def test_it_fails_closed(agents):
    odd = {"text": "5", "true": True, "null": None, "negative": -5, "list": [], "table": {"a": 1}}
    left = {name: [transfer(amount)] for name, amount in odd.items()} | {
        "missing": [["transfer", {"account": "a"}]],
        "one of two": [transfer(5), transfer(500)],
        "another tool": [transfer(5), ["close", {"account": "a"}]],
        "stricter": [transfer(5, "watched")],
    }
    stricter = {"name": "Watched", "field": "args.account", "one_of": ["watched"], "deadline": "4h"}
    _, desk = agents(left | {"both": [transfer(5), transfer(6)]}, SMALL, stricter)
    assert still_waiting(desk) == sorted(left)


def test_two_rules_can_cover_one_batch(agents):
    closing = {"name": "Tests", "tool": "close", "field": "args.account", "one_of": ["a", "b"], "automatic": True}
    calls = {name: [transfer(5), ["close", {"account": name}]] for name in "ac"}
    assert still_waiting(agents(calls, SMALL, closing)[1]) == ["c"]


json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 99) | st.floats() | st.sampled_from(["5", "1e1", ""]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["amount", "other"]), inner),
)


@given(json_values)
def test_a_rule_approves_only_plain_numbers_within_its_bound_and_never_what_its_opposite_holds_back(args):
    subject, place = ("transfer", {"name": "transfer", "args": args}), ("app", ("tools",))

    def amounts(found, depth=0):
        if isinstance(found, list):
            return [each for item in found for each in amounts(item, depth)] or [None]
        return [found] if depth else amounts(found.get("amount"), 1) if isinstance(found, dict) else [None]

    expected = all(type(each) in (int, float) and 0 <= each <= 50 for each in amounts(args))
    assert Rule(**SMALL).surely_covers(*place, subject) == expected
    assert not (expected and Rule(name="Large", field="args.amount", above=Decimal(50)).matches(*place, [subject]))


def test_the_graphs_own_terms_win_and_only_a_format_with_an_approval_qualifies(saver, make_desk):
    def ask(state):
        return {"by": ask_approval(ApprovalRequest(title="Pay", amount=500, currency="GBP", **state)).decided_by}

    approving = StateGraph(dict).add_node(ask).add_edge(START, "ask").compile(saver)
    free, stops = (
        chain(free=asks("Ship?")).compile(saver),
        chain(go=lambda _: {}).compile(saver, interrupt_before=["go"]),
    )
    for name, state in {"plain": {}, "two": {"approvers": 2}, "flagged": {"flags": ["Odd"]}}.items():
        # Otherwise LangGraph may save the `__interrupt__` key of its result into a state that is a plain dict.
        approving.invoke(state, config(name), durability="sync")
    free.invoke({"order": "A"}, config("free")), stops.invoke({"order": "A"}, config("stops"))
    graphs = [Attached(name=name, graph=graph) for name, graph in {"a": approving, "b": free, "c": stops}.items()]
    desk = make_desk(graphs, demos=True, policy={"rules": [{"name": "All", "node": "*", "automatic": True}]})
    waiting(desk, "R1", "45")
    assert (still_waiting(desk), payouts(desk)) == (["flagged", "free", "refund-R1", "stops", "two"], [])
    assert approving.get_state(config("plain")).values == {"by": ["rule: All"]}


def test_a_claimed_pause_is_left_to_its_claimant(agents):
    _, desk = agents({"t": [transfer(5)]}, SMALL)
    desk.queue.claim(REVIEWER_1, listed(desk)[0].id)
    assert still_waiting(desk) == ["t"]


def test_a_node_that_fails_after_an_automatic_approval_is_not_approved_again(saver, make_desk):
    acts = []

    def pay(state):
        acts.append(ask_approval(ApprovalRequest(title="Pay")))
        return {"unsavable": object()}

    (graph := StateGraph(dict).add_node(pay).add_edge(START, "pay").compile(saver)).invoke({}, config())
    desk = make_desk(
        [Attached(name="app", graph=graph)], policy={"rules": [{"name": "All", "node": "*", "automatic": True}]}
    )
    for _ in range(3):
        still_waiting(desk)
    assert len(acts) == 1


EDIT = value({"decisions": [{"type": "edit", "edited_action": {"name": "transfer", "args": transfer(1)[1]}}]})


@pytest.mark.both_databases
@pytest.mark.parametrize("reply", [REJECT, EDIT], ids=["rejected", "edited"])
def test_a_sample_goes_to_people_and_their_no_suspends_the_rule_until_an_admin_lifts_that(agents, place, reply):
    graph, desk = agents({f"t{n}": [transfer(5)] for n in range(30)}, SMALL | {"sample": 0.5})
    sampled = still_waiting(desk)
    assert (2 < len(sampled) < 28, still_waiting(desk)) == (True, sampled)
    first, second, *_ = listed(desk)
    decide(desk, first.id)
    assert desk.automatic.suspended(ADMIN) == {}
    decide(desk, second.id, reply)

    _, desk = agents({"while": [transfer(5)]}, SMALL)
    assert (len(still_waiting(desk)), desk.automatic.suspended(ADMIN)["Small"].pause_id) == (
        len(sampled) - 1,
        second.id,
    )
    with pytest.raises(NotAllowed):
        desk.automatic.lift(REVIEWER_1, "Small")
    place.run("policy", "lift", "Small", foreign=True)
    graph.invoke(asking_for(transfer(5)), config("after"))
    assert [name in still_waiting(desk) for name in ("while", "after")] == [True, False]


@pytest.mark.journey
def test_an_application_takes_an_automatic_decision(saver, hand_off):
    (graph := agent(saver)).invoke(asking_for(transfer(5)), config())
    desk = hand_off(policy={"rules": [SMALL]})
    with desk.background.running(), client_of(desk) as client, client.next_decision(timeout=60) as decision:
        assert isinstance(decision.command, Command)
        graph.invoke(decision.command, config())
    assert tool_results(graph) == [("success", "sent 5 to 'a', urgent False")]


@pytest.mark.parametrize(
    ("rules", "why"),
    [
        ([SMALL | {"approvers": 2}], "needs nobody"),
        ([SMALL | {"tool": None}], "needs a graph, a node or a tool"),
        ([SMALL | {"at_most": None}], "field needs"),
        ([SMALL | {"automatic": False, "sample": 0.1}], "sample needs"),
        ([SMALL | {"sample": 5}], "sample"),
        ([SMALL, SMALL], "two rules"),
    ],
)
def test_a_rule_that_may_not_mean_what_it_says_is_refused(rules, why):
    with pytest.raises(BadInput, match=why):
        load_settings(policy={"rules": rules})


@pytest.mark.parametrize(
    ("graph", "terms"),
    [
        ("rewords", {"automatic": True}),
        ("never_succeeds", {"automatic": True}),
        ("rewords", {"deadline": timedelta(microseconds=1), "on_deadline": "reject"}),
    ],
)
def test_no_rule_or_deadline_decides_for_ever_a_node_that_keeps_asking(saver, make_desk, graph, terms):
    def fail() -> str:
        raise ConnectionError("the bank is down")

    graphs = {
        "rewords": chain(pay=lambda state: ask_approval(ApprovalRequest(title=f"Pay {uuid4()}")) and None).compile(),
        "never_succeeds": mishaps.agent(fail, review={"pay": True}, mode="per_call", retries=True),
    }
    graphs[graph].checkpointer = saver
    graphs[graph].invoke(mishaps.CHAT, config())
    rule = {"name": "All", "graph": "app", **terms}
    desk = make_desk([Attached(name="app", graph=graphs[graph])], policy={"rules": [rule]})
    for _ in range(6):
        still_waiting(desk)
        desk.chores["deadlines"].run()
    assert (still_waiting(desk), desk.inbox.decided(ADMIN).total) == (["t"], 3)
