"""A change of policy, people, groups or mask while the desk runs, and processes that disagree about them."""

import json
from contextlib import chdir
from datetime import timedelta
from pathlib import Path

import httpx
import pytest
from langgraph.types import interrupt

from pausedesk.desk import live_settings
from pausedesk.errors import BadInput, Refused
from pausedesk.history.audit import Filter
from tests.support.acting import (
    ADMIN,
    APPROVE,
    REVIEWER_1,
    REVIEWER_2,
    add_payment,
    decide,
    listed,
    payouts,
    person,
    request_refund,
    waiting,
)
from tests.support.places import eventually
from tests.support.shapes import chain

TWO = '[[policy.rules]]\nname = "Two"\napprovers = 2\n'
STRICT = {"rules": [{"name": "Two", "approvers": 2}]}
FILE = Path("pausedesk.toml")


@pytest.fixture(autouse=True)
def _no_wait(monkeypatch):
    monkeypatch.setattr(live_settings, "SETTLED_SECONDS", 0)


def changes(desk):
    rows = (row for row in desk.audit.export(ADMIN, Filter()) if row["action"] == "settings changed")
    return [row["summary"] for row in rows]


@pytest.mark.both_databases
def test_a_saved_rule_holds_for_the_very_next_vote_and_is_audited_once(make_desk):
    desk, other = make_desk(), make_desk()
    first, second = waiting(desk, "R1", "45"), waiting(desk, "R2", "45")
    FILE.write_text(TWO)
    assert (decide(desk, first), decide(other, second)) == (None, None)
    assert [item.votes_needed for item in listed(desk)] == [2, 2]
    FILE.write_text("# no rules")
    assert (decide(desk, first, who=REVIEWER_2).policy["approvers"], changes(desk)) == (1, ["Changed policy: Two"] * 2)


@pytest.mark.parametrize("content", ["[policy", "[policy]\nrule = []", "[people.a]\nroles = ['x']", "", "\udcff", None])
def test_a_file_that_is_invalid_empty_or_gone_changes_nothing(make_desk, content):
    FILE.write_text(TWO)
    pause_id = waiting(desk := make_desk(), "R1", "45")
    FILE.unlink() if content is None else FILE.write_text(content, errors="surrogateescape")
    with desk.live.running():
        with pytest.raises(BadInput, match="earlier settings hold"):
            desk.live.beat()
        assert (decide(desk, pause_id), changes(desk)) == (None, [])
        FILE.write_text(TWO)
        desk.live.beat()


def test_a_file_that_is_still_being_written_is_not_taken(make_desk, monkeypatch):
    FILE.write_text(TWO)
    pause_id = waiting(desk := make_desk(), "R1", "45")
    FILE.write_text("# the first of two writes\n")
    monkeypatch.setattr(live_settings.time, "sleep", lambda _: FILE.write_text(f"# the first of two writes\n{TWO}"))
    assert decide(desk, pause_id) is None


def test_tiers_roles_and_people_follow_the_file(make_desk):
    FILE.write_text("[people.reviewer-1]\nroles = ['admin']")
    pause_id = waiting(desk := make_desk(), "R1", "45")
    FILE.write_text("[policy.tiers]\nGBP = [{ approvers = 1, role = 'finance' }]\n[groups.books]\nroles = ['finance']")
    with pytest.raises(Refused, match="have changed this moment"):
        desk.voting.vote(desk.settings.person("reviewer-1"), pause_id, APPROVE)
    assert desk.settings.person("reviewer-1").roles == set()
    add_payment(desk)
    assert request_refund(desk, "R2", "5.00")
    assert decide(desk, pause_id, who=desk.settings.person("reviewer-3", ["books"])).status == "applied"
    assert payouts(desk) == [("R1", 45_00)]


def test_a_mask_follows_the_file(started):
    FILE.write_text("mask = ['email']")
    _, desk = started(chain(ask=lambda state: interrupt({"question": "Pay GB-7731?", "iban": "GB-7731"})))
    for keys, is_shown in (("'email'", True), ("'iban'", False), ("'email'", True), ("'iban'", False)):
        FILE.write_text(f"mask = [{keys}]")
        desk.live.follow()
        [item] = listed(desk)
        seen = [item.title, desk.reviews.review(ADMIN, item.id).card.headline.title]
        assert [*("GB-7731" in text for text in seen), bool(listed(desk, search="7731"))] == [is_shown] * 3


@pytest.mark.both_databases
@pytest.mark.parametrize("strict_first", [True, False])
def test_of_two_running_processes_the_looser_never_decides(make_desk, strict_first):
    automatic = {"rules": [{"name": "All", "graph": "*", "automatic": True}]}
    tiers = {"tiers": {"GBP": [{"approvers": 2}]}}
    options = [{"policy": STRICT | tiers}, {"policy": automatic, "people": {"reviewer-1": {"roles": ["admin"]}}}]
    desks = [make_desk(**each) for each in (options if strict_first else options[::-1])]
    loose = desks[strict_first]
    with desks[0].live.running(), desks[1].live.running():
        pause_id = waiting(loose, "R1", "5.00")
        assert (loose.settings.person("reviewer-1").roles, decide(loose, pause_id), payouts(loose)) == (set(), None, [])
        assert any("stricter hold" in finding.what for finding in loose.doctor.check(ADMIN).findings)
        assert decide(loose, pause_id, who=REVIEWER_2).status == "applied"


@pytest.mark.both_databases
@pytest.mark.parametrize("killed", [False, True])
def test_a_rolling_deploy_loosens_once_the_last_old_process_has_gone(make_desk, monkeypatch, killed):
    old, new = make_desk(policy=STRICT), make_desk(policy={})
    first, second = waiting(old, "R1", "45"), waiting(old, "R2", "45")
    (running := old.live.running()).__enter__()
    with new.live.running():
        assert decide(new, first) is None
        if killed:
            later = live_settings.now() + live_settings.LASTS + timedelta(seconds=1)
            monkeypatch.setattr(live_settings, "now", lambda: later)
        else:
            running.__exit__(None, None, None)
        assert decide(new, second).status == "applied"


@pytest.mark.both_databases
def test_a_command_loosens_only_from_the_desks_folder_and_never_binds_what_runs(make_desk, tmp_path):
    strict = make_desk(policy=STRICT)
    first, second = waiting(strict, "R1", "45"), waiting(strict, "R2", "45")
    (tmp_path / "elsewhere").mkdir()
    with chdir(tmp_path / "elsewhere"):
        assert decide(make_desk(policy={}), first) is None
    assert decide(make_desk(policy={}), second).status == "applied"
    served = make_desk(people={"reviewer-1": {"roles": ["admin"]}})
    with served.live.running():
        make_desk(policy={})
        served.live.beat()
        assert served.settings.person("reviewer-1").roles == {"admin"}
    assert not any(row["action"] == "settings changed" for row in served.audit.export(person("a"), Filter()))


@pytest.mark.both_databases
@pytest.mark.parametrize("lacks", ["folder", "file", "content"])
def test_a_process_without_the_file_loosens_nothing_and_takes_no_role_away(make_desk, tmp_path, lacks):
    FILE.write_text(f"mask = ['reason']\n{TWO}[people.reviewer-1]\nroles = ['admin']")
    pause_id = waiting(desk := make_desk(), "R1", "45")
    (tmp_path / "elsewhere").mkdir()
    {"folder": lambda: None, "file": FILE.unlink, "content": lambda: FILE.write_text("")}[lacks]()
    with chdir(tmp_path / "elsewhere" if lacks == "folder" else "."):
        stray = make_desk()
    with stray.live.running():
        assert (decide(stray, pause_id), stray.settings.mask, changes(stray)) == (None, ("reason",), [])
        assert "still hold" in stray.live.disagreement
        desk.live.follow()
        assert desk.settings.person("reviewer-1").roles == {"admin"}
    FILE.write_text("# no rules")
    assert decide(make_desk(), pause_id).decided_by == ["reviewer-1"]


@pytest.mark.server
def test_a_served_desk_and_its_runners_follow_the_file(place, desk):
    add_payment(desk, amount="1000.00")
    with place.serve() as url, httpx.Client(base_url=url, headers={"Pausedesk-Person": REVIEWER_1.name}) as api:

        def refund(name):
            given = {"request_id": name, "payment_id": "P1", "amount": f"{name[1]}.00", "currency": "GBP"}
            api.post("/api/v1/launches", json={"graph": "refund", "input": given}).raise_for_status()

        refund("R1")
        eventually(lambda: payouts(desk))
        FILE.write_text("[policy.tiers]\nGBP = [{ approvers = 2 }]")
        eventually(lambda: changes(desk))
        refund("R2")
        [item] = eventually(lambda: api.get("/api/v1/pauses").json()["items"])
        assert (item["votes_needed"], payouts(desk)) == (2, [("R1", 100)])
        FILE.write_text("[policy.tiers")
        eventually(lambda: api.get("/healthz").json()["failing"] == ["settings"])
        assert json.dumps(api.get("/api/v1/pauses").json()["items"]) == json.dumps([item])
