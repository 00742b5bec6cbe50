"""Any key can be masked: nothing crashes, no decision changes, and its value shows nowhere."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any, TypedDict

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from pausedesk.graphs.attached import Attached
from pausedesk.history.audit import Filter
from pausedesk.models.data import MASK
from pausedesk.models.decisions import Reply
from pausedesk.refunds.files.cells import ReadOptions
from tests.support.acting import ADMIN, DEVELOPER, REVIEWER_1, decide, pauses, payouts, request_refund, value
from tests.support.agents import agent, asking_for, tool_results
from tests.support.demos import launch
from tests.support.desks import open_desk
from tests.support.foreign import config
from tests.support.places import Place
from tests.support.reading import read_payments, read_requests
from tests.support.records import records
from tests.support.seeing import links, lists, showing

SECRET = "zq7-planted"
PLANTED = {"payment_id": "zq7-payment", "customer_id": "zq7-customer", "reason": "zq7-reason"}
NO_SHRINKING = (Phase.explicit, Phase.generate)
READER = "reviewer-1"


def keys_in(found):
    if isinstance(found, dict):
        return {*found, *(key for item in found.values() for key in keys_in(item))}
    return {key for item in found for key in keys_in(item)} if isinstance(found, list | tuple) else set()


def load(desk, text, read=read_payments):
    sheet = read(text.encode(), "in.csv", ReadOptions())
    imports = desk.refunds.imports
    return imports.payments(DEVELOPER, "in.csv", sheet) if read is read_payments else imports.requests(DEVELOPER, sheet)


def a_day(desk):
    """Runs every built-in graph. Gives the threads' ids, the pauses' ids and what was decided."""
    load(desk, f"id,customer,amount,currency\n{PLANTED['payment_id']},{PLANTED['customer_id']},5000.00,GBP\n")
    records(desk).provider.fail("R0", "timeout", 9)
    asked = [
        request_refund(desk, f"R{n}", amount, PLANTED["payment_id"], reason=PLANTED["reason"])
        for n, amount in enumerate(("10", "45", "2000"))
    ]
    decided = [decide(desk, asked[1], Reply(action="approve", amount="40", reason="In part")), decide(desk, asked[2])]
    desk.queue.comment(REVIEWER_1, asked[2], " and ".join(PLANTED.values()))
    demos = [launch(desk, name, thread_id=name) for name in ("support", "editorial", "code-change", "sticker")]
    asked += [pause.id for thread in demos for pause in thread.pauses]
    outcome = [each and (each.status, each.tier) for each in decided], payouts(desk), [each.status for each in demos]
    return ["refund-R0", "refund-R1", "refund-R2", *(thread.id for thread in demos)], asked, outcome


@pytest.fixture(scope="module")
def unmasked(tmp_path_factory):
    """A day with no mask: its folder, what it gave, and every key in its states and questions."""
    with open_desk(Place(folder := tmp_path_factory.mktemp("day")).settings()) as desk:
        threads, asked, outcome = a_day(desk)
        rows = [row["state"] for name in threads for row in desk.history.checkpoints(ADMIN, name)]
        keys = keys_in([rows, [pause.value for name in threads for pause in pauses(desk, name)]])
    return folder, threads, asked, outcome, sorted(keys)


@pytest.mark.slow
@settings(max_examples=3, phases=NO_SHRINKING)
@given(st.data())
def test_any_keys_of_the_built_in_graphs_break_no_page_and_change_no_decision(unmasked, data):
    *_, outcome, keys = unmasked
    mask = data.draw(
        st.lists(st.booleans(), min_size=len(keys), max_size=len(keys)).map(
            lambda picks: [k for k, p in zip(keys, picks, strict=True) if not p]
        )
    )
    with tempfile.TemporaryDirectory() as folder, open_desk(Place(Path(folder)).settings(mask=mask)) as desk:
        threads, asked, masked_outcome = a_day(desk)
        assert masked_outcome == outcome
        read = lists(desk, READER) | links(desk, READER, threads, asked)
        for key in PLANTED.keys() & set(mask):
            assert showing(PLANTED[key], read) == {}, key


@pytest.mark.slow
@pytest.mark.parametrize("key", [*PLANTED, "history"])
def test_a_key_that_is_masked_later_is_gone_from_every_page_route_command_and_export(unmasked, place, key):
    folder, threads, asked, *_ = unmasked
    shutil.copytree(folder / "home", place.folder / "home")
    with open_desk(place.settings(mask=[key])) as desk:
        read = lists(desk, READER) | links(desk, READER, threads[:3], asked[:3])
        assert any(row["masked"] for row in desk.audit.export(ADMIN, Filter())) or key == "customer_id"
    for command in (
        ["pending", "--json"],
        ["history", "refund-R2", "--json"],
        ["refunds", "--json"],
        ["audit", "export"],
    ):
        read[command[0]] = place.run(*command, env={"PAUSEDESK_MASK": json.dumps([key])}).stdout
    shown = {name: bool(showing(text, read)) for name, text in PLANTED.items()}
    assert shown == {name: name != key for name in PLANTED}, showing(PLANTED.get(key, ""), read)


class Anything(TypedDict, total=False):
    data: Any
    note: str


def quoting(state, saver):
    """The secret is private to a subgraph. The parent only quotes it."""

    class Private(Anything, total=False):
        own: Any

    child = StateGraph(Private).add_node("keep", lambda _: {"own": state, "note": f"It is {SECRET}"})
    parent = StateGraph(Anything).add_node("child", child.add_edge(START, "keep").compile())
    parent.add_node("ask", lambda given: {"data": interrupt(f"{given['note']}?")})
    return parent.add_edge(START, "child").add_edge("child", "ask").compile(saver)


names = st.sampled_from(["a", "history", "type", "messages", 7, 0])
around = st.recursive(
    st.just({"card": SECRET}),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=2)
        | st.dictionaries(names, inner, min_size=1, max_size=2)
        | inner.map(json.dumps)
    ),
    max_leaves=3,
)


@pytest.mark.slow
@settings(max_examples=4, phases=NO_SHRINKING)
@given(around, st.lists(names.map(str), max_size=2))
@example({7: {"card": {1: SECRET}}}, [])
def test_a_value_in_any_state_is_hidden_wherever_its_thread_quotes_it(state, more):
    with tempfile.TemporaryDirectory() as folder, (place := Place(Path(folder))).app_saver() as saver:
        (graph := quoting(state, saver)).invoke({}, config())
        with open_desk(place.settings(foreign=True, mask=["card", *more]), [Attached(name="app", graph=graph)]) as desk:
            desk.indexer.catch_up()
            [pause] = pauses(desk, "t")
            desk.queue.comment(REVIEWER_1, pause.id, f"Is {SECRET} right?")
            read = [lists(desk, READER), links(desk, READER, ["t"], [pause.id])]
            assert decide(desk, pause.id, value(f"{SECRET} is")).status == "applied"
            read += [lists(desk, READER), links(desk, READER, ["t"], [pause.id])]
        assert [showing(SECRET, each) for each in read] == [{}] * 4
        assert (graph.get_state(config()).values["data"], all(showing(MASK, each) for each in read)) == (
            f"{SECRET} is",
            True,
        )


def test_an_imports_results_hide_a_masked_id(make_desk):
    desk, header = make_desk(mask=["payment_id"]), "id,amount,currency,status\n"
    load(desk, f"{header}{SECRET},5.00,GBP,paid\n")
    payments = load(
        desk, f"{header}{SECRET},6.00,GBP,paid\n{SECRET},5.00,GBP,disputed\nre_{SECRET[:3]},1.00,GBP,paid\n"
    )
    requests = load(desk, f"id,payment_id,amount,currency\nR1,{SECRET}-2,1.00,GBP\n", read_requests)
    causes = [each.cause for each in (*payments.errors, *payments.warnings, *requests.refusals)]
    assert [(SECRET[:3] in cause, MASK in cause) for cause in causes] == [(False, True)] * 4
    assert SECRET[:3] not in str(list(desk.audit.export(ADMIN, Filter())))


@pytest.mark.journey
def test_rules_see_the_true_value_and_an_edit_works_beside_a_quote_of_it(saver, make_desk):
    (graph := agent(saver)).invoke(
        asking_for(["transfer", {"account": f"To {SECRET}", "amount": 5, "card": SECRET}]), config()
    )
    rule = {"name": "that card", "field": "args.card", "equals": SECRET, "approvers": 2}
    desk = make_desk([Attached(name="app", graph=graph)], mask=["card"], policy={"rules": [rule]})
    desk.indexer.catch_up()
    [pause] = pauses(desk, "t")
    [shown] = desk.reviews.review(REVIEWER_1, pause.id).question.actions
    edit = value(
        {"decisions": [{"type": "edit", "edited_action": {"name": "transfer", "args": shown.args | {"amount": 4}}}]}
    )
    assert (shown.args["account"], decide(desk, pause.id, edit)) == (f"To {MASK}", None)
    decide(desk, pause.id, edit, ADMIN)
    assert tool_results(graph) == [("success", f"sent 4 to 'To {SECRET}', urgent False")]
