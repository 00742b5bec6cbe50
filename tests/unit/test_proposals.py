"""No part of a trial's text is dropped without a word."""

import pytest

from pausedesk.errors import BadInput
from pausedesk.history.proposals import proposal
from pausedesk.rules.policy import Policy

IN_FORCE = Policy(tiers={"JPY": [{"approvers": 3}]}, rules=[{"name": "Old"}, {"name": "A", "approvers": 3}])
GBP = "GBP = [{ up_to = 100, approvers = 0 }, { approvers = 1 }]\n"


def rule(name, table="policy.rules"):
    return f'[[{table}]]\nname = "{name}"\n'


@pytest.mark.parametrize("adds", [False, True])
@pytest.mark.parametrize("tiers", ["tiers", "policy.tiers"])
@pytest.mark.parametrize("first", ["rules", "policy.rules"])
def test_tiers_and_rules_count_in_either_spelling_and_in_both_at_once(tiers, first, adds):
    policy, untried = proposal(f"[{tiers}]\n{GBP}{rule('A', first)}{rule('B')}", IN_FORCE, adds=adds)
    assert (policy.tier("GBP", 100_00, flagged=False)[1].approvers, "JPY" in policy.tiers, untried) == (0, adds, [])
    assert [(each.name, each.approvers) for each in policy.rules] == [("Old", 1)] * adds + [("A", 1), ("B", 1)]


def test_the_tiers_of_one_spelling_are_not_replaced_by_the_defaults_of_the_other():
    policy, _ = proposal(f"[tiers]\n{GBP}[policy.tiers]\neur = [{{ approvers = 4 }}]", IN_FORCE, adds=False)
    assert (policy.tiers["GBP"][0].up_to, policy.tiers["EUR"][0].approvers) == (100, 4)


def test_a_whole_settings_file_is_read_and_its_other_settings_are_named():
    others = 'mask = ["iban"]\n[people.reviewer-1]\nroles = ["admin"]\n'
    policy, untried = proposal(f'{others}[policy]\nclaims_last = "5m"\n{rule("A")}', IN_FORCE, adds=False)
    assert ([each.name for each in policy.rules], untried) == (["A"], ["claims_last", "mask", "people"])
    assert proposal(others, IN_FORCE, adds=False) == (Policy(), ["mask", "people"])


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (f"[tier]\n{GBP}{rule('A')}", "tier: Extra"),
        (f"[polcy.tiers]\n{GBP}{rule('A')}", "polcy: Extra"),
        (f"{GBP}{rule('A')}", "GBP: Extra"),
        (f"automatic = true\n{rule('A')}", "automatic: Extra"),
        (rule("A") + rule("B", "rule"), "rule: Extra"),
        (rule("A") + "[[rules.when]]\nfield = 'a'", "rules: "),
        (f"[tiers]\n{GBP}[policy.tiers]\n{GBP}", "GBP twice"),
        (f"[tiers]\n{GBP}{GBP.replace('GBP', 'gbp')}", "GBP twice"),
        (rule("A", "rules") + rule("A") + "tool = 'pay'\nautomatic = true", "two rules"),
        ("policy = 1", "cannot be used"),
        ("rules = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda each: each[:30],
)
def test_what_would_be_dropped_is_refused(text, why):
    with pytest.raises(BadInput, match=why):
        proposal(text, IN_FORCE, adds=True)
