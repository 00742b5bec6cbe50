"""Trying a policy on the past, suggesting rules, and the data set."""

import json
from datetime import date

import pytest

from pausedesk.errors import BadInput
from pausedesk.graphs.attached import Attached
from pausedesk.history.proposals import proposal
from pausedesk.models.data import DISPLAY_LIMIT, MASK
from pausedesk.models.days import Days
from pausedesk.models.decisions import Reply
from pausedesk.store.desk.insights import Period
from tests.integration.test_automatic import EDIT, SMALL, still_waiting, transfer
from tests.support.acting import (
    ADMIN,
    ANALYST,
    APPROVE,
    REJECT,
    REVIEWER_2,
    decide,
    listed,
    pauses,
    person,
    value,
    waiting,
)
from tests.support.agents import agent, asking_for
from tests.support.foreign import config
from tests.support.records import records

TIERS = """[policy.tiers]
GBP = [{ up_to = 5, approvers = 0 }, { up_to = 20, approvers = 1 }, { up_to = 100, approvers = 0 }, { approvers = 1 }]
"""
RULE = """[[rules]]
name = "Small"
tool = "transfer"
field = "args.amount"
at_most = 50
automatic = true
"""


def replay(desk, text, who=ADMIN, *, adds=False, **period):
    misses, summary = desk.replays.replay(who, proposal(text, desk.settings.policy, adds=adds).policy, Period(**period))
    return list(misses), summary


@pytest.fixture
def worked(desk):
    """Under the default tiers: two automatic refunds, and five that need six reviews."""
    for name, amount in (("tiny", "4"), ("small", "10")):
        waiting(desk, name, amount)
    decide(desk, waiting(desk, "fine", "30"))
    decide(desk, waiting(desk, "lowered", "80"), Reply(action="approve", amount="50", reason="In part"))
    decide(desk, waiting(desk, "rejected", "100", who=ADMIN, team="south"), REJECT, ADMIN)
    decide(desk, waiting(desk, "above", "100.01"), REJECT)
    decide(desk, large := waiting(desk, "large", "2000")), decide(desk, large, who=REVIEWER_2)
    waiting(desk, "undecided", "40")
    return desk


@pytest.mark.journey
@pytest.mark.both_databases
def test_a_worked_case(worked):
    head = worked.audit.verify(ADMIN).head
    misses, summary = replay(worked, TIERS)
    assert [(miss.thread_id, miss.departure, miss.amount, miss.approved_by) for miss in misses] == [
        ("refund-lowered", "lowered", 30, "GBP up to 100"),
        ("refund-rejected", "rejected", 100, "GBP up to 100"),
    ]
    assert [list(row.values()) for row in summary.rows] == [
        ["GBP up to 1,000", "GBP up to 100", 3, 3, 0, -3],
        ["GBP above 1,000", "GBP above 100", 1, 2, 1, -1],
        ["GBP up to 25", "GBP up to 20", 1, 0, 1, 1],
        ["GBP up to 1,000", "GBP above 100", 1, 1, 1, 0],
        ["GBP up to 25", "GBP up to 5", 1, 0, 0, 0],
    ]
    assert (summary.cases, summary.saved, summary.added, summary.changed, summary.amounts) == (7, 4, 1, 5, {"GBP": 130})
    assert (
        replay(worked, TIERS, ANALYST)[1].cases,
        replay(worked, TIERS, days=Days(last=date(2000, 1, 1)))[1].cases,
    ) == (6, 0)
    misses, summary = replay(worked, "", adds=True)
    assert (misses, summary.cases, summary.changed, worked.audit.verify(ADMIN).head) == ([], 7, 0, head)


def test_the_command_lists_the_misses_first(worked, place):
    (place.folder / "new.toml").write_text(TIERS.replace("\n", "\r\n"), encoding="utf-8-sig")
    first, _, total, *_, last = place.run("policy", "test", "new.toml").stdout.splitlines()
    assert first.startswith(
        "Lowered by reviewer-1 (30.00 GBP): Refund lowered  http://localhost:8501/thread?id=refund-"
    )
    assert (total.endswith("2 (130.00 GBP)."), last.startswith("Reviews saved: 4. Added: 1.")) == (True, True)
    found = place.json("policy", "test", "new.toml")
    assert (len(found["misses"]), found["amounts"], found["saved"]) == (2, {"GBP": "130.00"}, 4)
    for text, why in (("[[rules", "not valid TOML"), ("[[rule]]", "rule"), ("policy = 1", "cannot be used")):
        (place.folder / "new.toml").write_text(text)
        assert why in place.run("policy", "test", "new.toml", status=2).stderr


@pytest.fixture
def decided(saver, make_desk):
    """Has people answer a transfer for each pair of an amount and a reply."""

    def run(answers, account="a", **settings):
        desk = make_desk([Attached(name="app", graph=(graph := agent(saver)))], **settings)
        for amount, _ in answers:
            graph.invoke(asking_for(transfer(amount, account)), config(f"t{amount}", team="north"))
        for amount, reply in answers:
            decide(desk, pauses(desk, f"t{amount}")[0].id, reply, ADMIN)
        return graph, desk

    return run


def test_a_rule_is_replayed_on_the_true_question_even_if_that_is_masked_or_long(decided):
    _, desk = decided([(5, APPROVE), (6, EDIT), (7, REJECT), (70, REJECT)], "zq7" * DISPLAY_LIMIT, mask=["account"])
    misses, summary = replay(desk, RULE)
    assert ([miss.departure for miss in misses], summary.saved, "zq7" in str(misses)) == (
        ["edited", "rejected"],
        3,
        False,
    )
    with pytest.raises(BadInput, match="which is masked"):
        replay(desk, RULE.replace("args.amount", "args.account"))
    # As after the upgrade of a desk that kept only what the voter was shown.
    with records(desk).database.write() as connection:
        connection.exec_driver_sql("UPDATE desk_questions SET is_whole = false")
    assert (replay(desk, RULE)[0], replay(desk, RULE)[1].unjudged) == ([], 4)


def edit(amount, account="a"):
    call = {"name": "transfer", "args": transfer(amount, account)[1]}
    return value({"decisions": [{"type": "edit", "edited_action": call}]})


def test_an_edited_miss_shows_what_would_have_run_and_the_edit(decided, place):
    decided([(100, edit(49.99))])
    (place.folder / "new.toml").write_text(f"port = 9\n{RULE.replace('50', '100')}{RULE.replace('Small', 'Idle')}")
    [miss] = (found := place.json("policy", "test", "new.toml", foreign=True))["misses"]
    assert (miss["title"], miss["edits"]) == (
        "transfer(account=a, amount=100)",
        [{"name": "transfer", "before": transfer(100)[1], "after": transfer(49.99)[1]}],
    )
    printed = place.run("policy", "test", "new.toml", foreign=True)
    assert "transfer(account=a, amount=100). Edited transfer's amount from 100 to 49.99" in printed.stdout
    assert (found["idle"], found["untried"]) == (["Idle"], ["port"])
    assert printed.stderr.splitlines() == [
        "Applied to no case, so their risk is unknown: Idle.",
        "Not part of the trial: port.",
    ]


@pytest.mark.parametrize(
    ("key", "secrets"), [("account", ["zq7", "zq8"]), ("amount", ["731", "642"]), ("args", ["zq", "731", "642"])]
)
def test_a_miss_is_masked_on_both_sides_of_its_edit_also_by_a_later_mask(decided, make_desk, key, secrets):
    graph, _ = decided([(731, edit(642, "zq8"))], "zq7")
    desk = make_desk([Attached(name="app", graph=graph)], mask=[key])
    [miss], _ = replay(desk, '[[rules]]\nname = "All"\ntool = "transfer"\nautomatic = true')
    shown = str([miss.title, miss.edits])
    assert ([each for each in secrets if each in shown], miss.edits[0]["before"][key.replace("args", "amount")]) == (
        [],
        MASK,
    )


@pytest.mark.parametrize(
    "condition",
    [
        'when = [{ field = "args.amount", at_most = 5 }, { field = "args.Account", equals = "a" }]',
        'when = [{ field = "args.accounts[0]", equals = "a" }]',
        'field = "args"\nequals = { account = "a", amount = 5 }',
        'field = "args.to"\none_of = [1, { bank = { account = "a" } }]',
    ],
)
def test_no_condition_can_guess_at_a_masked_value(make_desk, condition):
    with pytest.raises(BadInput, match=r"accounts?, which is masked"):
        replay(make_desk(mask=["account"]), f'[[rules]]\nname = "Guess"\ntool = "transfer"\n{condition}')


def test_reviews_are_saved_and_added_against_the_policy_in_force(decided, make_desk):
    graph, _ = decided([(5, APPROVE), (6, APPROVE), (70, APPROVE), (700, APPROVE)])
    large = {"name": "Large", "field": "args.amount", "above": 500, "approvers": 3}
    desk = make_desk([Attached(name="app", graph=graph)], policy={"rules": [SMALL, large]})
    trials = [("", True), (RULE, True), (RULE.replace("50", "70"), True), ("", False)]
    summaries = [replay(desk, text, adds=adds)[1] for text, adds in trials]
    assert [(each.saved, each.added, each.changed) for each in summaries] == [
        (0, 0, 0),
        (0, 0, 0),
        (1, 0, 1),
        (2, 2, 3),
    ]


def test_tiers_beside_rules_show_their_risk_and_those_in_force_save_nothing(worked, make_desk):
    text = (
        TIERS.replace("policy.tiers", "tiers") + "JPY = [{ approvers = 1 }]\n" + RULE.replace("rules", "policy.rules")
    )
    summary = replay(worked, text)[1]
    assert (summary.amounts, summary.saved, summary.idle) == ({"GBP": 130}, 4, {"JPY", "Small"})
    summary = replay(make_desk(policy=proposal(text, worked.settings.policy, adds=False).policy), text)[1]
    assert (summary.amounts, summary.saved, summary.added) == ({"GBP": 130}, 0, 0)


def test_the_policy_in_force_reproduces_automatic_sampled_and_edited_terms(saver, make_desk):
    rules = [SMALL | {"sample": 0.5}, {"name": "Ones", "field": "args.amount", "equals": 1, "deadline": "4h"}]
    desk = make_desk([Attached(name="app", graph=(graph := agent(saver)))], policy={"rules": rules})
    for amount in range(40, 54):
        graph.invoke(asking_for(transfer(amount)), config(f"t{amount}"))
    still_waiting(desk)
    for item in listed(desk):
        decide(desk, item.id, EDIT)
    misses, summary = replay(desk, "", adds=True)
    assert (misses, summary.cases, summary.changed, summary.saved, summary.added) == ([], 14, 0, 0, 0)


def test_a_suggestion_stops_below_the_first_refusal_and_its_toml_replays_clean(decided):
    _, desk = decided([*((amount, APPROVE) for amount in (*range(1, 23), 40)), (30, EDIT), (90, REJECT)])
    [found] = desk.suggestions.of(ADMIN, Period())
    assert (found.place["tool"], found.approved) == ("transfer", 22)
    assert found.when == [
        {"field": "args.account", "equals": "a"},
        {"field": "args.amount", "at_least": 1, "at_most": 22},
    ]
    assert (1 - found.upper_bound) ** 22 == pytest.approx(0.05)
    misses, summary = replay(desk, found.toml)
    assert (misses, [row["cases"] for row in summary.rows if row["becomes"] == found.name]) == ([], [22])
    assert desk.suggestions.of(person("south-1", teams=["south"]), Period()) == []


@pytest.mark.both_databases
def test_the_data_set_is_masked_and_limited_to_the_readers_teams(decided, saver, place):
    _, desk = decided([(5, EDIT), (6, REJECT)], "zq7-account", mask=["account"])
    saver.delete_thread("t6")
    edited, rejected = rows = list(desk.record.data_set(person("north-1", "analyst", teams=["north"]), Period()))
    assert edited["question"]["action_requests"][0]["args"] == {"account": MASK, "amount": 5}
    assert (edited["edits"][0]["after"]["amount"], len(edited["state"]["messages"]), edited["by_people"]) == (
        1,
        2,
        True,
    )
    assert (rejected["verdict"], rejected["reason"], rejected["state"]) == ("reject", "not justified", None)
    assert ("zq7" in str(rows), list(desk.record.data_set(ANALYST, Period()))) == (False, [])
    printed = place.run("dataset", foreign=True).stdout.splitlines()
    assert [json.loads(line)["thread_id"] for line in printed] == ["t5", "t6"]
