"""A thread whose team the desk cannot know is not everyone's, on a desk that has teams."""

from datetime import timedelta

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from pausedesk.channels import notices
from pausedesk.errors import NotFound
from pausedesk.models.inbox import PauseQuery
from pausedesk.models.threads import UNKNOWN_TEAM
from pausedesk.store.desk.thread_list import ThreadQuery
from tests.support.acting import ADMIN, APPROVE, REVIEWER_1, listed, person
from tests.support.foreign import config
from tests.support.handing import client_of
from tests.support.receiving import Receiver
from tests.support.seeing import links, lists, showing
from tests.support.shapes import ORDER, asks, chain

NORTH = person("north-1", teams=["north"])
PEOPLE = {NORTH.name: {"roles": NORTH.roles, "teams": NORTH.teams}, "admin": {"roles": ["admin"]}}
MARKER = "zq7"


def graph_on(saver):
    return chain(first=asks("first?"), second=asks(f"{MARKER}?")).compile(saver)


def prune(place):
    newest = "SELECT max(checkpoint_id) FROM checkpoints GROUP BY thread_id"
    place.app_sql(f"DELETE FROM checkpoints WHERE checkpoint_id NOT IN ({newest})")


def run_twice(saver, thread_id="t", between=lambda: None, **keys):
    """Only the first run has the keys."""
    (graph := graph_on(saver)).invoke(ORDER, config(thread_id, **keys))
    between()
    graph.invoke(Command(resume=True), config(thread_id))


def seen_by(desk, who):
    items = listed(desk, who, lanes=("waiting", "trouble"))
    assert desk.inbox.totals(who, PauseQuery(lanes=("waiting", "trouble"))).count == len(items)
    assert desk.threads.page(who, ThreadQuery(), limit=9).total == len(items)
    return sorted(item.thread_id for item in items)


@pytest.mark.slow
def test_a_thread_that_was_pruned_before_the_desk_saw_it_is_on_no_page_route_or_export(place, saver, hand_off):
    run_twice(saver, team="south"), prune(place)
    desk = hand_off(people=PEOPLE)
    [pause] = listed(desk)
    desk.queue.comment(ADMIN, pause.id, MARKER)
    read = [lists(desk, NORTH.name), links(desk, NORTH.name, ["t"], [pause.id])]
    desk.voting.vote(ADMIN, pause.id, APPROVE)
    read += [lists(desk, NORTH.name), links(desk, NORTH.name, ["t"], [pause.id])]
    assert [showing(MARKER, each) for each in read] == [{}] * 4
    assert showing(MARKER, lists(desk, "admin"))


@pytest.mark.both_databases
@pytest.mark.parametrize("teams", ["in the settings", "in a later thread", "nowhere"])
def test_it_is_for_admins_as_soon_as_there_are_teams(place, saver, make_desk, teams):
    run_twice(saver, team="south"), prune(place)
    assert seen_by(desk := make_desk(foreign=True), REVIEWER_1) == ["t"]
    if teams == "in the settings":
        desk = make_desk(foreign=True, people=PEOPLE)
    elif teams == "in a later thread":
        run_twice(saver, "later", team="south")
    for each in (desk, *[make_desk(foreign=True)] * (teams != "in the settings")):
        assert seen_by(each, REVIEWER_1) == ["t"] * (teams == "nowhere")
        assert "t" in seen_by(each, ADMIN)
        assert seen_by(each, person("keeper", teams=[UNKNOWN_TEAM])) == ["t"]


@pytest.mark.both_databases
def test_a_thread_that_is_known_to_have_no_team_stays_everyones(place, saver, make_desk):
    desk = make_desk(foreign=True, people=PEOPLE)
    run_twice(saver, "seen whole", desk.indexer.catch_up)
    graph_on(saver).invoke(ORDER, config("in its first run"))
    prune(place)
    for given in (ORDER, Command(resume=True)):
        graph_on(saver).invoke(given, config("saved on exit"), durability="exit")
    graph_on(saver).update_state(config("begun by an update"), ORDER, as_node="first")
    desk.indexer.rebuild()
    assert seen_by(desk, NORTH) == ["begun by an update", "in its first run", "saved on exit", "seen whole"]


def test_a_target_for_threads_of_no_team_is_not_told_of_it(place, saver, make_desk, monkeypatch):
    monkeypatch.setattr(notices, "QUIET", timedelta())
    run_twice(saver, team="south"), prune(place)
    with Receiver() as of_no_team, Receiver() as keepers:
        targets = [{"url": of_no_team.url, "teams": [""]}, {"url": keepers.url, "teams": [UNKNOWN_TEAM]}]
        (desk := make_desk(foreign=True, notify=targets)).indexer.catch_up(), desk.notices.deliver()
    assert (len(of_no_team.messages), len(keepers.messages)) == (0, 1)


@pytest.mark.parametrize("then", ["new input", "an update"])
def test_no_later_run_passes_for_the_first(place, saver, make_desk, then):
    (graph := graph_on(saver)).invoke(ORDER, config(team="south"))
    graph.invoke(ORDER, config()) if then == "new input" else graph.update_state(config(), ORDER, as_node="first")
    prune(place)
    assert seen_by(make_desk(foreign=True, people=PEOPLE), NORTH) == []


def test_a_new_thread_does_not_inherit_what_was_known_of_a_deleted_one(place, saver, make_desk):
    desk = make_desk(foreign=True, people=PEOPLE)
    run_twice(saver), desk.indexer.catch_up(), saver.delete_thread("t"), desk.indexer.catch_up()
    run_twice(saver, team="south"), prune(place)
    assert seen_by(desk, NORTH) == []


@pytest.mark.parametrize(
    "metadata",
    ["'{{'", "x'ff'", *(f"json_set(CAST(metadata AS TEXT), '$.team', json('{it}'))" for it in ('""', "[]", "0"))],
)
def test_a_team_that_cannot_be_read_or_is_no_name_is_nobodys(place, saver, make_desk, metadata):
    run_twice(saver, team="south")
    place.app_sql(f"UPDATE checkpoints SET metadata = {metadata}")
    desk = make_desk(foreign=True, people=PEOPLE)
    assert (seen_by(desk, NORTH), seen_by(desk, ADMIN)) == ([], ["t"])
    with pytest.raises(NotFound):
        desk.history.thread(NORTH, "t")


def test_a_later_run_that_gives_null_takes_no_team_away(place, saver, make_desk):
    run_twice(saver, team="south")
    place.app_sql("UPDATE checkpoints SET metadata = json_insert(CAST(metadata AS TEXT), '$.team', NULL)")
    assert seen_by(make_desk(foreign=True), NORTH) == []


def test_a_reported_thread_that_has_lost_its_start(hand_off):
    run_twice(saver := InMemorySaver(), team="south")
    for checkpoint_id in sorted(rows := saver.storage["t"][""])[:-1]:
        del rows[checkpoint_id]
    with client_of(desk := hand_off(reports=True, people=PEOPLE)) as client:
        client.report(saver, "t")
    assert (seen_by(desk, NORTH), seen_by(desk, ADMIN)) == ([], ["t"])


@pytest.mark.parametrize(
    ("people", "seen"), [({}, {"of a team", "of a list"}), ({"a": {"teams": ["blue"]}}, {"of a list"})]
)
def test_without_sign_in_teams_hide_nothing_until_someone_is_in_one(saver, make_desk, people, seen):
    for thread_id, team in (("of a team", "red"), ("of a list", ["red"])):
        chain(ask=asks("ok?")).compile(saver).invoke(ORDER, {"configurable": {"thread_id": thread_id, "team": team}})
    desk = make_desk(foreign=True, resume="application", people=people)
    assert {item.thread_id for item in listed(desk, desk.settings.local_person("reviewer-1"))} == seen
    said = [each.what for each in desk.doctor.check(ADMIN).findings if "has no team" in each.what]
    assert [what.partition(":")[0] for what in said] == ["Thread of a list"] * bool(people)
