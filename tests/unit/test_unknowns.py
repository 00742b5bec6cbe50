"""What a rule cannot know makes it stricter, and never approves."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pausedesk.formats import format_of
from pausedesk.models.threads import Pause
from pausedesk.rules.policy import Policy

LARGE = {"name": "large", "tool": "transfer", "currency": "GBP", "field": "args.amount", "above": 500, "approvers": 2}


def terms(rules, value, graph="billing", path=("tools",)):
    place = {"thread_id": "t", "checkpoint_ns": "", "checkpoint_id": "c", "since": datetime.now(UTC)}
    pause = Pause(id="p", kind="question", path=path, value=value, **place)
    return Policy(rules=rules).requirement(format_of(pause), SimpleNamespace(source="default", graph=graph, owner=None))


def batch(*calls):
    configs = [{"action_name": name, "allowed_decisions": ["approve", "reject"]} for name, _ in calls]
    return {"action_requests": [{"name": name, "args": args} for name, args in calls], "review_configs": configs}


@pytest.mark.parametrize(
    ("args", "needed"),
    [
        ({"amount": 9999}, 2),
        *(({"amount": 9999, "currency": odd}, 2) for odd in (None, "", "£", "pounds", " gbp", 826, ["GBP"])),
        ({"amount": 9999, "currency": "eur"}, 1),
        ({"pence": 999900, "currency": "GBP"}, 2),
        *(({"amount": odd, "currency": "GBP"}, 2) for odd in (None, [], {"value": 9999}, "9,999", "nan")),
        ({"amount": 500}, 1),
    ],
)
def test_a_call_that_may_be_a_large_one_in_pounds_needs_two(args, needed):
    assert terms([LARGE], batch(("transfer", args))).approvers == needed


@pytest.mark.parametrize(
    ("rule", "value", "needed"),
    [
        ({"field": "args.stage", "equals": "prod"}, batch(("deploy", {"stage": " Prod"})), 2),
        ({"field": "args.stage", "equals": "prod"}, batch(("deploy", {"stage": "test"})), 1),
        ({"field": "args.stage", "equals": "prod"}, batch(("deploy", {})), 2),
        ({"field": "args.stage", "equals": "prod"}, "Publish?", 1),
        ({"field": "account", "one_of": [7]}, {"account": "7"}, 2),
        ({"field": "amount", "above": 500}, "Pay 9,999?", 2),
        ({"currency": "GBP"}, batch(("transfer", {"currency": "EUR"})), 1),
        ({"tool": "transfer"}, {"question": "Right?", "call": {"name": "transfer", "args": {}}}, 2),
        ({"tool": "transfer"}, {"question": "Right?", "call": {"name": "search", "args": {}}}, 1),
        ({"tool": "transfer"}, {"type": "tool_approval", "tool": "transfer"}, 2),
        (LARGE, {"type": "mcp_elicitation", "tool_name": "transfer", "requests": [{"key": "k", "message": "?"}]}, 2),
        (LARGE, {"type": "mcp_elicitation", "tool_name": "search", "requests": [{"key": "k", "message": "?"}]}, 1),
    ],
)
def test_other_spellings_and_other_ways_of_asking(rule, value, needed):
    assert terms([{"name": "rule", "approvers": 2} | rule], value).approvers == needed


FACTS = {
    "graph": ["billing", "mail"],
    "node": ["pay", "send"],
    "currency": ["GBP", "EUR"],
    "amount": [5, 9999],
    "stage": ["prod", "test"],
}
CONDITIONS = {
    "graph": [{"graph": "billing"}, {"graph": "*"}],
    "node": [{"node": "pay"}, {"node": "*"}],
    "currency": [{"currency": "GBP"}],
    "amount": [{"field": "args.amount", "above": 500}, {"field": "args.amount", "at_most": 500}],
    "stage": [{"field": "args.stage", "equals": "prod"}, {"field": "args.stage", "one_of": ["test"]}],
}


@settings(max_examples=400)
@given(st.fixed_dictionaries({key: st.sampled_from(values) for key, values in FACTS.items()}), st.data())
def test_forgetting_a_fact_never_lowers_the_terms_and_no_rule_approves_on_one_that_is_forgotten(facts, data):
    tested = data.draw(st.sets(st.sampled_from(sorted(FACTS))).filter(lambda keys: not {"amount", "stage"} <= keys))
    rule = {"name": "rule", "tool": "transfer"}
    for key in sorted(tested):
        rule |= data.draw(st.sampled_from(CONDITIONS[key]))
    forgotten = data.draw(st.sets(st.sampled_from(sorted(FACTS)), min_size=1))
    blanks = data.draw(st.sampled_from([{}, dict.fromkeys(forgotten)]))

    def under(more, known):
        args = {key: known[key] for key in ("currency", "amount", "stage") if key in known}
        return terms([rule | more], batch(("transfer", args)), known.get("graph"), (known.get("node") or "unknown",))

    fewer = {key: fact for key, fact in facts.items() if key not in forgotten} | blanks
    assert under({"approvers": 2}, fewer).approvers >= under({"approvers": 2}, facts).approvers
    approves, approved = (bool(under({"automatic": True}, known).automatic) for known in (fewer, facts))
    assert approves == (approved and not tested & forgotten)
