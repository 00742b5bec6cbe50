"""One desk decides for a store, and its decisions follow that store wherever it goes."""

import shutil
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psycopg
import pytest
from langgraph.types import interrupt

from pausedesk.errors import AlreadyDecided, BadInput, DeskError, Refused
from pausedesk.graphs.attached import Attached
from tests.support.acting import ADMIN, APPROVE, CONTINUE, REJECT, REVIEWER_1, REVIEWER_2, decide, listed
from tests.support.desks import open_desk
from tests.support.foreign import config
from tests.support.handing import APPLICATION
from tests.support.places import Place
from tests.support.shapes import ORDER, chain

pytestmark = pytest.mark.both_databases

TWO = {"rules": [{"name": "Two", "approvers": 2}]}
BUILDER = chain(ask=lambda state: {"log": [interrupt("Pay?")]}, pay=lambda state: {"log": ["paid"]})


def fill(place):
    """The thread "asks" waits for an answer, and "stops" at a breakpoint."""
    with place.app_saver() as saver:
        BUILDER.compile(saver).invoke(ORDER, config("asks"))
        BUILDER.compile(saver, interrupt_before=["ask"]).invoke(ORDER, config("stops"))


@pytest.fixture
def opening():
    graph = Attached(name="app", graph=BUILDER.compile(interrupt_before=["ask"]))
    with ExitStack() as stack:
        yield lambda place, **more: stack.enter_context(open_desk(place.settings(foreign=True, **more), [graph]))


@pytest.fixture
def remove_store(request, place):
    if not place.is_postgres:
        yield Path(place.app_store).unlink
        return
    server, name = request.getfixturevalue("postgres"), place.app_store.rpartition("/")[2]
    yield lambda: server.execute(f"DROP DATABASE {name} WITH (FORCE)")
    with suppress(psycopg.errors.DuplicateDatabase):
        server.execute(f"CREATE DATABASE {name}")


def ids(desk):
    return {item.thread_id: item.id for item in listed(desk)}


@pytest.fixture
def second(place, opening, tmp_path):
    return lambda **more: opening(place, home=tmp_path / "second", database=None, **more)


@pytest.fixture
def copy_of(request, place, tmp_path):
    """Copies the store, and if asked the desk too, to other names."""
    with ExitStack() as stack:

        def copy(*, with_desk):
            (folder := tmp_path / "restored").mkdir()
            if not place.is_postgres:
                shutil.copytree(tmp_path, folder, ignore=shutil.ignore_patterns("restored"), dirs_exist_ok=True)
                return Place(folder), {} if with_desk else {"home": tmp_path / "home"}
            server = request.getfixturevalue("postgres")
            store = stack.enter_context(server.database(place.checkpoints_url))
            database = stack.enter_context(server.database(place.database_url)) if with_desk else place.database_url
            return Place(folder, store, database), {}

        yield copy


@pytest.mark.parametrize("machine", ["same", "another"])
def test_a_second_desk_only_looks_until_it_takes_over(place, opening, second, monkeypatch, tmp_path, machine):
    fill(place)
    first = opening(place, policy=TWO)
    decide(first, pause_id := ids(first)["asks"])
    if machine == "another":
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another machine"))
    other = second()
    assert set(ids(other)) == {"asks", "stops"}
    with pytest.raises(Refused, match="Another desk decides"):
        decide(other, pause_id)
    assert "Another desk decides" in other.reviews.review(REVIEWER_1, pause_id).cannot_act
    assert any("Another desk" in each.what for each in other.doctor.check(ADMIN).findings if each.level == "problem")
    assert [other.custody.take_over(ADMIN) for _ in range(2)] == [True, False]
    with pytest.raises(Refused, match="Another desk decides"):
        decide(first, pause_id, who=REVIEWER_2)
    assert decide(other, pause_id).status == "applied"


def test_a_desk_that_runs_has_the_store_before_any_vote_and_one_that_looks_has_not(place, opening, second):
    fill(place)
    first, other = opening(place, policy=TWO), second()
    pause_id = ids(other)["asks"]
    ids(first)
    first.custody.keep()
    with pytest.raises(Refused, match="Another desk decides"):
        other.voting.vote(REVIEWER_1, pause_id, APPROVE)
    for thread_id in ("asks", "stops"):
        with place.app_saver() as saver:
            saver.delete_thread(thread_id)
    assert other.custody.objection() is None


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_a_copy_of_the_desk_is_a_second_desk_and_a_moved_one_is_not(place, opening, second, tmp_path):
    fill(place)
    first = opening(place, policy=TWO)
    decide(first, pause_id := ids(first)["asks"])
    shutil.copytree(tmp_path / "home", tmp_path / "second")
    other = second(policy=TWO)
    with pytest.raises(Refused, match="Another desk decides"):
        decide(other, pause_id, who=REVIEWER_2)
    shutil.rmtree(tmp_path / "home")
    assert decide(other, pause_id, who=REVIEWER_2).decided_by == ["reviewer-1", "reviewer-2"]


@pytest.mark.parametrize("how", ["with its desk", "alone", "store_name"])
@pytest.mark.parametrize("resume", ["desk", "application"])
def test_decisions_follow_a_store_that_is_restored_under_another_name(
    place, opening, copy_of, remove_store, how, resume
):
    fill(place)
    graph = Attached(name="app", graph=BUILDER.compile(interrupt_before=["ask"]))
    with open_desk(place.settings(foreign=True, policy=TWO, resume=resume), [graph]) as desk:
        before = ids(desk)
        decide(desk, before["stops"], REJECT)
        decide(desk, before["asks"])
    moved, more = (place, {"store_name": "named"}) if how == "store_name" else copy_of(with_desk=how != "alone")
    if how == "alone":
        remove_store()
    with open_desk(moved.settings(foreign=True, policy=TWO, resume=resume, **more), [graph]) as desk:
        assert [(item.id, item.votes) for item in listed(desk)] == [(before["asks"], 1)]
        with pytest.raises(AlreadyDecided):
            desk.voting.vote(REVIEWER_2, before["stops"], CONTINUE)
        assert decide(desk, before["asks"], who=REVIEWER_2).decided_by == ["reviewer-1", "reviewer-2"]


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_another_store_with_the_same_thread_ids_shares_nothing(place, opening, tmp_path):
    (tmp_path / "other").mkdir()
    for each in (place, other := Place(tmp_path / "other")):
        fill(each)
    first = opening(place)
    decide(first, ids(first)["stops"], REJECT)
    desk = opening(other, home=tmp_path / "home")
    assert (desk.store_name, set(ids(desk))) == (other.app_store, {"asks", "stops"})


def test_a_copy_beside_its_original_is_another_store_in_which_no_rejection_can_be_undone(place, opening, copy_of):
    fill(place)
    graph = Attached(name="app", graph=BUILDER.compile(interrupt_before=["ask"]))
    with open_desk(place.settings(foreign=True), [graph]) as first:
        decide(first, rejected := ids(first)["stops"], REJECT)
    copy, more = copy_of(with_desk=False)
    desk = opening(copy, **more)
    with pytest.raises(Refused, match="was rejected in"):
        decide(desk, rejected, CONTINUE)
    assert (decide(desk, rejected, REJECT).status, decide(desk, ids(desk)["asks"]).status) == ("applied", "applied")
    assert set(ids(opening(place))) == {"asks"}


def test_a_backup_that_is_restored_beside_its_original_runs_no_action_again(place, opening, copy_of):
    fill(place)
    copy, more = copy_of(with_desk=False)
    graph = Attached(name="app", graph=BUILDER.compile(interrupt_before=["ask"]))
    with open_desk(place.settings(foreign=True), [graph]) as first:
        decide(first, approved := ids(first)["asks"])
    ids(desk := opening(copy, **more))
    with pytest.raises(Refused, match=r"was answered in .* set store_name"):
        decide(desk, approved)
    [doubt] = listed(opening(copy, store_name=first.store_name, **more), lanes=("trouble",))
    assert (doubt.thread_id, doubt.status) == ("asks", "failed")


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
@pytest.mark.parametrize("what", ["the store is moved alone", "the desk is deleted"])
def test_a_new_desk_does_not_decide_where_an_old_one_has_rejected(place, opening, tmp_path, what):
    fill(place)
    graph = Attached(name="app", graph=BUILDER.compile(interrupt_before=["ask"]))
    with open_desk(place.settings(foreign=True), [graph]) as first:
        decide(first, rejected := ids(first)["stops"], REJECT)
    if what == "the desk is deleted":
        shutil.rmtree(tmp_path / "home")
    else:
        (tmp_path / "new").mkdir()
        shutil.move(place.app_store, (place := Place(tmp_path / "new")).app_store)
    ids(desk := opening(place))
    with pytest.raises(Refused, match="take-over"):
        decide(desk, rejected, CONTINUE)
    assert (desk.custody.take_over(ADMIN), decide(desk, rejected, CONTINUE).status) == (True, "applied")


@pytest.mark.parametrize("resume", ["desk", "application"])
def test_a_desk_that_has_lost_its_store_carries_out_nothing_that_it_had_recorded(place, opening, second, resume):
    fill(place)
    first, other = opening(place, resume=resume), second(resume=resume)
    decision = first.voting.vote(REVIEWER_1, ids(first)["asks"], APPROVE).decision
    ids(other), other.custody.take_over(ADMIN)
    with pytest.raises(DeskError, match="Another desk decides"):
        first.applier.apply("asks") if resume == "desk" else first.feed.take(APPLICATION, decision.id)
    assert (first.results.latest(ADMIN, decision.pause_id).attempts, "asks" in ids(other)) == (0, True)


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_a_store_that_was_opened_before_its_restore_had_ended_is_known_afterwards(
    place, opening, remove_store, tmp_path
):
    fill(place)
    first = opening(place)
    decide(first, ids(first)["stops"], REJECT)
    place.app_sql("VACUUM INTO 'backup.sqlite'")
    remove_store()
    (restored := Place(tmp_path / "restored")).folder.mkdir()
    assert ids(opening(restored, home=tmp_path / "home")) == {}
    with restored.app_saver() as saver, closing(sqlite3.connect("backup.sqlite")) as backup:
        backup.backup(saver.conn)
    assert set(ids(opening(restored, home=tmp_path / "home"))) == {"asks"}


@pytest.mark.parametrize("place", ["postgres"], indirect=True)
def test_a_second_address_is_not_guessed_at_while_the_desk_runs_for_the_first(place, opening):
    fill(place)
    ids(first := opening(place))
    respelt = place.app_store.replace("127.0.0.1", "localhost")
    with first.live.running():
        with pytest.raises(BadInput, match="set store_name"):
            opening(place, checkpoints=respelt)
        assert opening(place, checkpoints=respelt, store_name="copy").store_name == "copy"
        assert opening(place, checkpoints=respelt, store_name=first.store_name).store_name == first.store_name
    assert opening(place, checkpoints=respelt).store_name == first.store_name


@pytest.mark.slow
@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_once_a_command_has_ended_the_file_alone_holds_what_it_did(place, tmp_path):
    place.run("launch", "editorial", "--input", '{"title": "Sample", "draft": "Generated."}', "--thread-id", "t")
    store, counts = tmp_path / "home" / "checkpoints.sqlite", []
    for path in (shutil.copy(store, "alone.sqlite"), store):
        with closing(sqlite3.connect(path)) as file:
            counts += file.execute("SELECT count(*) FROM checkpoints").fetchone()
    assert counts[0] == counts[1] > 0
