"""`pausedesk.toml` says who must approve what, on any graph."""

import json
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.types import Command, interrupt

from pausedesk.errors import BadInput, NotAllowed
from pausedesk.graphs.attached import Attached
from pausedesk.rules.policy import Policy
from pausedesk.settings import load_settings
from tests.support.acting import (
    REVIEWER_1,
    REVIEWER_2,
    add_payment,
    decide,
    listed,
    payouts,
    person,
    request_refund,
    value,
)
from tests.support.agents import Obedient, agent, asking_for, close, tool_results
from tests.support.foreign import config, log_of
from tests.support.shapes import chain

MANAGER = person("manager-1", "manager")


def write(toml):
    Path("pausedesk.toml").write_text(toml)


@pytest.mark.parametrize(
    ("toml", "named"),
    [
        ("[policy]\nclaim_last = '5m'", "policy.claim_last"),
        ("[policy]\nclaims_last = 5", 'policy.claims_last: .*like "90s"'),
        ("[policy.tiers]\nGPB = [{approvers = 1}]", "policy.tiers: .*GPB"),
        ("[policy.tiers]\nGBP = [{up_to = 9, approvers = 1}, {up_to = 5, approvers = 2}]", "GBP: up_to must rise"),
        ("[policy.tiers]\nGBP = [{approvers = 0}]", "no approvers needs an up_to"),
        ("[policy.tiers]\nJPY = [{up_to = 9.5, approvers = 1}]", "policy.tiers: JPY"),
        ("[policy.tiers]\nGBP = [{up_to = -5, approvers = 1}]", "policy.tiers: GBP"),
        ("[policy.tiers]\nGBP = [{approvers = true}]", "policy.tiers.GBP.0.approvers"),
        ("[[policy.rules]]\nname = 'a'\napprovers = 0", "policy.rules.0.approvers"),
        ("[[policy.rules]]\nname = 'a'\nabove = 5", "policy.rules.0: .*need a field"),
        ("[[policy.rules]]\nname = 'a'\ndeadline = '1h'\non_deadline = 'approve'", "policy.rules.0.on_deadline"),
        ("[[policy.rules]]\nname = 'a'\non_deadline = 'reject'", "need a deadline"),
        ("[people.reviewer-1]\nroles = ['boss']", "people.reviewer-1.roles: 'boss'"),
        ("chekpoints = 'app.sqlite'", "chekpoints"),
        ("[policy", "not valid TOML"),
    ],
)
def test_a_bad_setting_is_named_by_its_key(toml, named):
    write(toml)
    with pytest.raises(BadInput, match=named):
        load_settings()


def test_options_come_before_the_environment_and_that_before_the_file(monkeypatch):
    write("home = 'file'\ncheckpoints = 'file'\ndatabase = 'file'")
    monkeypatch.setenv("PAUSEDESK_CHECKPOINTS", "environment")
    monkeypatch.setenv("PAUSEDESK_DATABASE", "environment")
    settings = load_settings(database="option")
    assert (str(settings.home), settings.checkpoints, settings.database) == ("file", "environment", "option")


def test_a_tier_can_name_a_role_and_the_decision_keeps_its_policy(make_desk):
    write("[policy.tiers]\ngbp = [{up_to = 50, approvers = 0}, {approvers = 1, role = 'manager'}]")
    desk = make_desk()
    add_payment(desk)
    assert request_refund(desk, "R1", "45.00") is None
    pause_id = request_refund(desk, "R2", "10.00")
    with pytest.raises(NotAllowed, match="role manager"):
        decide(desk, pause_id)
    decision = decide(desk, pause_id, who=MANAGER)
    assert payouts(desk) == [("R1", 45_00), ("R2", 10_00)]
    assert (decision.tier, decision.policy["roles"]) == ("GBP above 50", ["manager"])
    assert decision.policy["policy_digest"] == desk.settings.policy.digest != Policy().digest


@pytest.mark.journey
def test_a_stricter_policy_holds_for_what_already_waits(make_desk):
    desk = make_desk()
    add_payment(desk)
    pause_id = request_refund(desk)
    desk = make_desk(policy={"tiers": {"GBP": [{"approvers": 2}]}})
    assert ([item.votes_needed for item in listed(desk)], decide(desk, pause_id)) == ([2], None)


@pytest.mark.journey
@pytest.mark.parametrize(
    ("conditions", "needed"),
    [
        ({"graph": "app"}, 2),
        ({"graph": "other"}, 1),
        ({"node": "ap*"}, 2),
        ({"node": "ship"}, 1),
        ({"tool": "transfer"}, 1),
        ({"field": "lines.total", "above": 500}, 2),
        ({"field": "lines.total", "above": 700}, 1),
        ({"field": "note", "above": 700}, 2),
        ({"field": "note", "equals": "lots"}, 2),
        ({"field": "note", "equals": "lots", "graph": "other"}, 1),
        ({"field": "missing"}, 1),
        ({"field": "missing", "above": 700}, 2),
    ],
)
def test_a_rule_gives_a_foreign_graph_two_person_approval(started, conditions, needed):
    question = {"lines": [{"total": 20}, {"total": "700"}], "note": "lots"}
    rule = {"name": "large", "approvers": 2} | conditions
    builder = chain(approve=lambda state: {"log": [interrupt(question)]})
    graph, desk = started(builder, settings={"policy": {"rules": [rule]}})
    [item] = listed(desk)
    decisions = [decide(desk, item.id, who=who) for who in (REVIEWER_1, REVIEWER_2)[:needed]]
    assert (item.votes_needed, decisions[:-1], log_of(graph)) == (needed, [None] * (needed - 1), [True])


def test_under_a_rule_the_owner_of_a_thread_does_not_approve_it(started):
    settings = {"policy": {"rules": [{"name": "all"}]}}
    _, desk = started(chain(approve=lambda state: interrupt("?")), settings=settings, keys={"user_id": "Reviewer-1"})
    with pytest.raises(NotAllowed, match="made this request"):
        decide(desk, listed(desk)[0].id)


def test_editing_a_tool_call_past_a_rule_needs_what_the_rule_asks(saver, make_desk):
    graph = agent(saver)
    graph.invoke(asking_for(("transfer", {"account": "007", "amount": 50})), config())
    rule = {"name": "large", "tool": "transfer", "field": "args.amount", "above": 100, "approvers": 2}
    desk = make_desk([Attached(name="agent", graph=graph)], policy={"rules": [rule]})
    [item] = listed(desk)
    call = {"name": "transfer", "args": {"account": "007", "amount": 5000}}
    raised = value({"decisions": [{"type": "edit", "edited_action": call}]})
    assert (item.votes_needed, decide(desk, item.id, raised)) == (1, None)
    assert decide(desk, item.id, raised, REVIEWER_2).tier == "large"
    assert tool_results(graph) == [("success", "sent 5000 to '007', urgent False")]


def test_an_earlier_escalation_does_not_cancel_a_rejection(started):
    rules = [{"name": "nudge", "deadline": "1h"}, {"name": "end", "deadline": "2h", "on_deadline": "reject"}]
    _, desk = started(chain(approve=lambda state: {"log": [interrupt("ship?")]}), settings={"policy": {"rules": rules}})
    terms = desk.reviews.review(REVIEWER_1, listed(desk)[0].id).requirement
    assert (terms.deadline.total_seconds(), terms.on_deadline) == (7200, "reject")


def test_the_listed_tiers_cover_every_amount():
    given = {"JPY": [{"up_to": 500, "approvers": 1}], "CHF": [{"approvers": 3}]}
    listed = {name: tier.approvers for name, tier in Policy(tiers=given).named_tiers().items()}
    assert {name: approvers for name, approvers in listed.items() if name[:3] in ("GBP", *given)} == {
        "GBP up to 25": 0,
        "GBP up to 1,000": 1,
        "GBP above 1,000": 2,
        "JPY up to 500": 1,
        "JPY above 500": 2,
        "CHF, any amount": 3,
    }


LARGE = {"name": "large", "tool": "transfer", "field": "args.amount", "above": 100, "approvers": 2}


@tool("transfer")
def asking_transfer(amount: int) -> str:
    """Send money."""
    return interrupt("Sure?")


@pytest.mark.parametrize("stop", [[], ["tools"]], ids=["the tool asks", "breakpoint"])
def test_a_rule_for_a_tool_holds_wherever_its_call_waits(saver, make_desk, stop):
    graph = create_agent(Obedient(), [asking_transfer, close], checkpointer=saver, interrupt_before=stop)
    for amount in (50, 5000):
        graph.invoke(asking_for(("transfer", {"amount": amount})), config(str(amount)))
    graph.invoke(asking_for(("transfer", {"amount": 5000})), config("again"))
    for answer in [None] * len(stop) + [Command(resume="sent")]:
        graph.invoke(answer, config("again"))
    graph.invoke(asking_for(("transfer", {"amount": 50})), config("again"))
    desk = make_desk([Attached(name="agent", graph=graph)], policy={"rules": [LARGE]})
    assert {item.thread_id: item.votes_needed for item in listed(desk)} == {"50": 1, "5000": 2, "again": 1}


@pytest.mark.parametrize(("amount", "needed"), [(900, 2), (5, 1)])
@pytest.mark.parametrize(
    "shape",
    [
        lambda args: {"tool": "transfer", "args": args},
        lambda args: {"action": "transfer", **args},
        lambda args: {"name": "transfer", "arguments": args},
        lambda args: [{"type": "tool_use", "name": "transfer", "input": args}],
        lambda args: {
            "tool_calls": [{"type": "function", "function": {"name": "transfer", "arguments": json.dumps(args)}}]
        },
    ],
)
def test_a_rule_for_a_tool_holds_however_a_question_writes_the_call(started, shape, amount, needed):
    _, desk = started(
        chain(ask=lambda state: interrupt(shape({"amount": amount}))), settings={"policy": {"rules": [LARGE]}}
    )
    assert listed(desk)[0].votes_needed == needed


def test_a_rule_for_a_graph_holds_for_a_thread_that_names_none(saver, make_desk):
    graph = chain(approve=lambda state: interrupt("?")).compile(saver)
    for name in (None, "billing", "mail"):
        graph.invoke({}, config(str(name), **{"graph_id": name} if name else {}))
    rules = [{"name": "billing", "graph": "billing", "approvers": 2}]
    desk = make_desk(foreign=True, resume="application", policy={"rules": rules})
    assert {item.thread_id: item.votes_needed for item in listed(desk)} == {"None": 2, "billing": 2, "mail": 1}
