"""Rules with several conditions."""

import json

import pytest
from pydantic import ValidationError

from pausedesk.rules.controls import Controls, strictest
from pausedesk.rules.matching import Rule
from pausedesk.rules.policy import Policy

PLACE = ("app", ("tools",))
LARGE_ABROAD = [{"field": "args.amount", "above": 100}, {"field": "args.country", "one_of": ["FR", "DE"]}]
# As a release that had no `when`, `only` or `at_least` stored it.
STORED = (
    '{"rules":[{"approvers":1,"role":null,"deadline":null,"on_deadline":"escalate","escalate_to":null,"name":"Small",'
    '"graph":null,"node":null,"tool":"transfer","currency":null,"field":"args.amount","equals":null,"one_of":null,'
    '"above":null,"at_most":"50","automatic":true,"sample":0.0},{"approvers":2,"role":null,"deadline":"PT4H",'
    '"on_deadline":"escalate","escalate_to":null,"name":"Large","graph":null,"node":null,"tool":null,"currency":null,'
    '"field":"args.amount","equals":null,"one_of":null,"above":"500","at_most":null,"automatic":false,"sample":0.0}]}'
)


def call(**args):
    return "pay", {"name": "pay", "args": args}


def controls(policy):
    return Controls(policy=policy, people={}, groups={}, mask=())


@pytest.mark.parametrize("tool", ["pay", None])
@pytest.mark.parametrize(
    ("calls", "matches"),
    [
        ([call(amount=101, country="fr")], True),
        ([call(amount=100, country="FR")], False),
        ([call(amount=101, country="GB")], False),
        ([call(amount=101)], True),
        ([call(amount="lots", country="FR")], True),
        ([call(country=None)], True),
        ([call(amount=5)], False),
        ([call(amount=101, country="GB"), call(amount=5, country="FR")], False),
        ([call(amount=5, country="GB"), call(amount=101, country="DE")], True),
    ],
)
def test_a_stricter_rule_needs_one_call_that_may_meet_all_of_its_conditions(tool, calls, matches):
    listed, mixed = {"when": LARGE_ABROAD}, LARGE_ABROAD[0] | {"when": LARGE_ABROAD[1:]}
    rules = [Rule(name="Abroad", tool=tool, **written) for written in (listed, mixed)]
    assert [rule.matches(*PLACE, [(None, {}), *calls]) for rule in rules] == [matches] * 2


@pytest.mark.parametrize(
    ("question", "amount", "matches"),
    [({"env": "prod"}, 100, True), ({"env": "prod"}, 99, False), ({"env": "test"}, 100, False), ({}, 100, True)],
)
def test_a_stricter_rule_can_look_at_the_question_and_at_a_call(question, amount, matches):
    rule = Rule(name="Live", when=[{"field": "env", "equals": "prod"}, {"field": "args.amount", "at_least": 100}])
    assert rule.matches(*PLACE, [(None, question), call(amount=amount)]) == matches


@pytest.mark.parametrize(
    ("args", "loosely", "only"),
    [
        ({"to": ["a"], "line": {"price": -5}}, True, True),
        ({"to": ["a"], "line": {"price": -6}}, False, False),
        ({"to": ["b"], "line": {"price": 1}}, False, False),
        ({"to": "a", "line": {"price": 1}}, False, False),
        ({"to": {"0": "a"}, "line": {"price": 1}}, False, False),
        ({"line": {"price": 1}}, False, False),
        ({"to": ["a", "b"], "line": {"price": 1}}, True, False),
        ({"to": ["a"], "line": [{"price": 1}, {"price": 1}]}, True, False),
        ({"to": ["a"], "line": {"price": 1, "tip": 900}}, True, False),
        ({"to": ["a"], "line": {"price": 1}, "line.price": 900}, True, False),
        *(({"to": ["a"], "line": {"price": 1}, "cc": empty}, True, False) for empty in (None, [], {}, "", False)),
    ],
)
def test_an_automatic_rule_needs_every_condition_and_with_only_takes_nothing_else(args, loosely, only):
    when = [{"field": "args.to[0]", "equals": "a"}, {"field": "args.line.price", "at_least": -5, "at_most": 5}]
    rules = [Rule(name="Small", tool="pay", when=when, automatic=True, only=each) for each in (False, True)]
    assert [rule.surely_covers(*PLACE, call(**args)) for rule in rules] == [loosely, only]


@pytest.mark.parametrize(
    ("written", "why"),
    [
        ({"when": [{}]}, "needs a field"),
        ({"when": [{"at_least": 1}]}, "need a field"),
        ({"when": [{"field": "a", "atmost": 1}]}, "when.0.atmost"),
        ({"when": [{"field": "a"}], "automatic": True}, "field needs"),
        ({"only": True}, "only needs automatic"),
    ],
)
def test_a_condition_that_may_not_mean_what_it_says_is_refused(written, why):
    with pytest.raises(ValidationError, match=why):
        Rule(name="Odd", tool="pay", **written)


def test_a_stored_policy_opens_and_keeps_its_digest():
    small = {"name": "Small", "tool": "transfer", "field": "args.amount", "at_most": 50, "automatic": True}
    large = {"name": "Large", "field": "args.amount", "above": 500, "approvers": 2, "deadline": "4h"}
    stored, written = Policy.model_validate_json(STORED), Policy(rules=[small, large])
    assert written.rules[0].surely_covers(*PLACE, ("transfer", {"args": {"amount": 5}}))
    assert (stored.digest, written.digest) == ("ae0f75e43bdb9110f26bbffd",) * 2
    assert controls(stored).differences(controls(written)) == []
    assert written.model_dump(mode="json", include={"rules"}) == json.loads(STORED)


@pytest.mark.parametrize("more", [{"when": LARGE_ABROAD}, {"only": True}, {"at_least": 0}])
def test_each_new_key_is_stored_and_counts_as_a_change(more):
    rule = {"name": "Small", "tool": "pay", "field": "args.fee", "at_most": 5, "automatic": True}
    old, new = (controls(Policy(rules=[each])) for each in (rule, rule | more))
    assert Controls.model_validate_json(new.model_dump_json()) == new
    assert (old.policy.digest == new.policy.digest, old.differences(new)) == (False, ["policy"])
    assert strictest([old, new]).policy.rules == ()
