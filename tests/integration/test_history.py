"""A thread's checkpoints, timeline and states. Unless a test loads a graph, the desk has the rows alone."""

import json
import operator
from datetime import timedelta
from typing import Annotated, TypedDict

import pytest
from langgraph.types import Command, interrupt

from pausedesk.errors import NotAllowed, NotFound
from pausedesk.graphs.attached import Attached
from pausedesk.graphs.refund.worker import MAX_TRIES
from pausedesk.history import thread as history
from pausedesk.models.data import MASK
from pausedesk.models.decisions import Reply
from pausedesk.store.checkpoints.snapshot import Snapshot
from tests.integration.test_shapes import THREAD, Run
from tests.support import shapes
from tests.support.acting import (
    ADMIN,
    ANALYST,
    CONTINUE,
    REVIEWER_2,
    add_payment,
    decide,
    pauses,
    person,
    request_refund,
)
from tests.support.calling import Api
from tests.support.demos import say
from tests.support.foreign import config
from tests.support.long_thread import run_long
from tests.support.records import records
from tests.support.shapes import AES_KEY, CASES, ORDER, asks, chain, notes, review


@pytest.fixture
def viewer(make_desk):
    return make_desk(foreign=True)


def timeline(desk, thread_id="t", **options):
    return list(desk.history.steps(ANALYST, thread_id, **options))


def name(step):
    return "/".join([*step.path, step.label])


def step_named(desk, wanted, thread_id="t"):
    return [step for step in timeline(desk, thread_id) if name(step) == wanted][-1]


def told(desk, thread_id="t"):
    return [(event.title, event.value) for step in timeline(desk, thread_id) for event in step.events]


def changes(found):
    return {row["path"]: (row["before"], row["after"]) for row in (change.as_row() for change in found.changes)}


def play(case, saver):
    run = Run(CASES[case], saver)
    for step in run.case.steps:
        step.do(run)


@pytest.mark.both_databases
@pytest.mark.parametrize("case", CASES)
def test_every_shape_has_the_checkpoints_that_langgraph_lists(case, place, make_desk, monkeypatch):
    if CASES[case].serde:
        monkeypatch.setenv("LANGGRAPH_AES_KEY", AES_KEY)
    with place.app_saver(CASES[case].serde) as saver:
        play(case, saver)
        saved = sorted(saver.list(config(THREAD)), key=lambda row: row.checkpoint["id"])
    desk = make_desk(foreign=True)
    rows = list(desk.history.checkpoints(ANALYST, THREAD))
    assert [(r["checkpoint_ns"], r["checkpoint_id"], r["parent_checkpoint_id"], r["step"]) for r in rows] == [
        (
            row.config["configurable"]["checkpoint_ns"],
            row.checkpoint["id"],
            row.parent_config and row.parent_config["configurable"]["checkpoint_id"],
            row.metadata["step"],
        )
        for row in saved
    ]
    for row, theirs, step in zip(rows, saved, timeline(desk, THREAD), strict=True):
        stored = theirs.checkpoint["channel_values"]
        assert [row["state"].get(key) for key in ("order", "risk")] == [stored.get("order"), stored.get("risk")]
        assert desk.history.inspect(ANALYST, THREAD, step.checkpoint_id).state.values == row["state"]
        assert step.working is None or step.working >= timedelta()
    assert sum(branch.checkpoints for branch in desk.history.story(ANALYST, THREAD).tree) == len(saved)


def test_the_command_prints_the_promised_keys_oldest_first(place, saver):
    chain(review=review().compile()).compile(saver).invoke(ORDER, config())
    rows = place.json("history", "t", foreign=True)
    promised = {"checkpoint_ns", "checkpoint_id", "parent_checkpoint_id", "step", "created_at", "state"}
    assert all(promised <= row.keys() for row in rows)
    assert [(row["checkpoint_ns"].partition(":")[0], row["step"]) for row in rows] == [
        ("", -1),
        ("", 0),
        ("review", -1),
        ("review", 0),
        ("review", 1),
    ]
    assert [row["created_at"] for row in rows] == sorted(row["created_at"] for row in rows)
    assert rows[-1]["state"] == {"order": "A-17", "risk": 7, "log": []}
    assert rows[-1]["parent_checkpoint_id"] == rows[-2]["checkpoint_id"]


def test_the_command_prints_a_table_and_refuses_an_unknown_thread(sqlite_place):
    with sqlite_place.app_saver() as saver:
        chain(review=review().compile()).compile(saver).invoke(ORDER, config())
    last = sqlite_place.run("history", "t", foreign=True).stdout.splitlines()[-1]
    assert last.split()[-4:] == ["review/score", "risk", "approve", "asks"]
    refused = sqlite_place.run("history", "absent", "--json", foreign=True, status=3)
    assert (refused.stdout, "'absent' is not found" in refused.stderr) == ("", True)


@pytest.mark.journey
@pytest.mark.both_databases
def test_one_timeline_runs_across_parent_and_subgraph_with_its_question_in_place(saver, viewer):
    graph = chain(pack=notes("packed"), review=review().compile()).compile(saver)
    graph.invoke(ORDER, config())
    graph.invoke(Command(resume="yes"), config())
    steps = timeline(viewer)
    assert [name(step) for step in steps] == [
        *("(input)", "__start__", "pack"),
        *("review/(input)", "review/__start__", "review/score", "review/approve"),
        "review",
    ]
    assert [(e.title, e.value) for e in steps[5].events] == told(viewer)
    assert told(viewer) == [("approve asks", "ship?"), ("Answered outside the desk", "yes")]
    assert [name(step) for step in steps if step.waiting] == ["review/approve", "review"]
    assert timeline(viewer, part="review") == steps[3:7]
    assert [name(step) for step in timeline(viewer, part="")] == ["(input)", "__start__", "pack", "review"]


def test_waiting_for_a_person_is_kept_apart_from_working(desk):
    add_payment(desk)
    decision = decide(desk, request_refund(desk))
    waited, steps = decision.decided_at - decision.asked_at, timeline(desk, "refund-R1")
    assert {name(step): step.waiting for step in steps if step.waiting} == {"refund/approve": waited, "refund": waited}
    story = desk.history.story(ANALYST, "refund-R1")
    assert (story.waiting, story.working) == (waited, steps[-1].at - steps[0].at - waited)


@pytest.mark.journey
def test_a_lowered_refund_shows_who_lowered_it_and_the_step_that_changed(desk):
    add_payment(desk)
    pause_id = request_refund(desk)
    desk.indexer.catch_up()
    desk.queue.comment(REVIEWER_2, pause_id, "Two of three")
    decide(desk, pause_id, Reply(action="approve", amount="30.00", reason="One was fine"))
    assert told(desk, "refund-R1")[1:] == [
        ("reviewer-2 comments", "Two of three"),
        ("reviewer-1 votes to approve", "One was fine"),
        ("Approved by reviewer-1: £30.00", None),
    ]
    lowered = {
        name(step): change
        for step in timeline(desk, "refund-R1")
        if (change := changes(desk.history.inspect(ANALYST, "refund-R1", step.checkpoint_id)).get("refund.amount"))
    }
    assert lowered == {"refund/approve": (45_00, 30_00)}


@pytest.mark.both_databases
def test_retries_are_counted_across_pages_and_each_failure_is_told_once(desk, monkeypatch):
    add_payment(desk)
    records(desk).provider.fail("R1", "timeout", MAX_TRIES)
    decide(desk, request_refund(desk))
    decide(desk, pauses(desk, "refund-R1")[0].id, CONTINUE)
    whole = timeline(desk, "refund-R1")
    assert [step.run for step in whole if name(step) == "refund/pay"] == [*range(1, MAX_TRIES + 1), 1]
    assert [title for title, _ in told(desk, "refund-R1")][3:] == [
        "quality_gate failed",
        "fall_back failed",
        "reviewer-1 votes to continue",
        "Continued by reviewer-1",
        "fall_back ran again and finished",
    ]
    monkeypatch.setattr(history, "PAGE_SIZE", 3)
    last = desk.history.story(ANALYST, "refund-R1")
    pages = [desk.history.story(ANALYST, "refund-R1", page=n + 1).steps for n in range(last.pages)]
    assert [step for page in pages for step in page] == whole
    assert pages[-1] == last.steps
    assert desk.history.story(ANALYST, "refund-R1", at=whole[7].checkpoint_id).page == 3
    assert [(b.path, len(b.namespaces)) for b in last.tree] == [((), 1), (("refund",), 2), (("refund", "reflect"), 1)]


@pytest.mark.both_databases
@pytest.mark.parametrize("begun_by", ["application", "desk"])
@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    "errors",
    [
        [ConnectionError("down"), ValueError("declined")],
        [ValueError("first"), ValueError("second"), ValueError("third")],
        [ValueError("the same"), ValueError("the same")],
    ],
    ids=["two_kinds", "one_kind", "the_same"],
)
def test_each_error_stays_before_the_retry_that_followed_it(saver, make_desk, begun_by, is_nested, errors):
    left = list(errors)

    def pay(state):
        if left:
            raise left.pop(0)

    graph = chain(pay=chain(pay=pay).compile() if is_nested else pay).compile(saver)
    desk, thread_id, expected = make_desk([Attached(name="app", graph=graph)]), "t", []
    if begun_by == "desk":
        desk.applier.apply(thread_id := desk.launcher.launch(ADMIN, "app", ORDER).thread_id)
    else:
        with pytest.raises(type(errors[0])):
            graph.invoke(ORDER, config())
    for error in errors:
        expected.append(("pay failed", f"{type(error).__name__}: {error}"))
        assert told(desk, thread_id) == expected
        decide(desk, pauses(desk, thread_id)[0].id, CONTINUE)
        expected += [("reviewer-1 votes to continue", None), ("Continued by reviewer-1", None)]
    assert told(desk, thread_id) == [*expected, ("pay ran again and finished", None)]


@pytest.mark.both_databases
def test_an_error_in_a_subgraph_is_told_at_its_own_node_alone(saver, viewer):
    with pytest.raises(ZeroDivisionError):
        chain(outer=chain(inner=lambda state: 1 / 0).compile()).compile(saver).invoke(ORDER, config())
    assert told(viewer) == [("inner failed", "ZeroDivisionError: division by zero")]


@pytest.mark.both_databases
def test_a_replay_is_a_branch_and_is_compared_with_where_it_began(saver, viewer):
    graph = chain(pack=notes("packed"), ship=notes("shipped")).compile(saver)
    graph.invoke(ORDER, config())
    packed = next(state for state in graph.get_state_history(config()) if state.next == ("ship",))
    graph.invoke(None, graph.update_state(packed.config, {"order": "B-2"}))
    [branch] = [step for step in timeline(viewer) if step.branched_from]
    assert (branch.label, branch.branched_from) == ("(state edited)", packed.config["configurable"]["checkpoint_id"])
    assert changes(viewer.history.inspect(ANALYST, "t", branch.checkpoint_id)) == {"order": ("A-17", "B-2")}


@pytest.mark.both_databases
def test_any_two_checkpoints_are_compared_from_the_earlier_to_the_later(saver, viewer):
    chain(pack=notes("packed"), review=review().compile()).compile(saver).invoke(ORDER, config())
    early, late = (step_named(viewer, each).checkpoint_id for each in ("__start__", "review/score"))
    for one, other in ((early, late), (late, early)):
        found = viewer.history.inspect(ANALYST, "t", one, against=other)
        assert changes(found) == {"log": (None, ["packed"]), "risk": (None, 7)}
    with pytest.raises(NotFound, match="no checkpoint 'absent'"):
        viewer.history.inspect(ANALYST, "t", early, against="absent")


def test_keys_are_private_until_they_cross_to_the_parent(saver, viewer):
    graph = chain(review=review().compile()).compile(saver)
    graph.invoke(ORDER, config())
    scored = step_named(viewer, "review/score").checkpoint_id
    crossing = viewer.history.inspect(ANALYST, "t", scored).crossing
    assert (crossing.given, crossing.returned, crossing.finished) == ({"order", "log"}, {}, False)
    graph.invoke(Command(resume="yes"), config())
    crossing = viewer.history.inspect(ANALYST, "t", scored).crossing
    assert (crossing.returned, crossing.finished) == ({"order": "order", "log": "log"}, True)
    assert viewer.history.inspect(ANALYST, "t", step_named(viewer, "review").checkpoint_id).crossing is None


def test_what_an_adapter_hands_back_is_followed_into_the_parents_key(desk):
    add_payment(desk)
    request_refund(desk, amount="5.00")
    last = step_named(desk, "refund/summarise", "refund-R1").checkpoint_id
    returned = desk.history.inspect(ANALYST, "refund-R1", last).crossing.returned
    assert returned == {
        key: f"worker_result.{key}" for key in ("status", "result_summary", "confidence_score", "artifacts")
    }


def test_the_time_between_turns_is_neither_work_nor_waiting_and_memory_stays_private(desk):
    say(desk, "The app is slow"), say(desk, "The app has a crash")
    steps, story = timeline(desk, "chat"), desk.history.story(ANALYST, "chat")
    second = [at for at, step in enumerate(steps) if name(step) == "(input)"][1]
    assert (story.waiting, story.resting) == (timedelta(), steps[second].at - steps[second - 1].at)
    found = desk.history.inspect(ANALYST, "chat", step_named(desk, "technical/think", "chat").checkpoint_id)
    assert len(found.state.values["memory"]) == 2
    assert "memory" not in {*found.crossing.given, *found.crossing.returned}


@pytest.mark.both_databases
def test_a_delta_channel_is_unknown_without_its_graph_and_rebuilt_with_it(saver, viewer, make_desk):
    graph = shapes.delta_channel(saver)
    graph.invoke(ORDER, config())
    at = step_named(viewer, "review/b").checkpoint_id
    found = viewer.history.inspect(ANALYST, "t", at)
    assert (found.state.values["trail"], found.unknown, found.changes) == ("unknown", ["trail"], [])
    loaded = make_desk([Attached(name="app", graph=graph)])
    assert changes(loaded.history.inspect(ANALYST, "t", at)) == {"trail[1]": (None, "b")}


@pytest.mark.both_databases
def test_a_broken_row_is_marked_and_the_others_are_read(sqlite_place):
    with sqlite_place.app_saver() as saver:
        chain(pack=notes("packed"), ship=asks("ship?")).compile(saver).invoke(ORDER, config())
    sqlite_place.app_sql(
        "UPDATE checkpoints SET checkpoint = x'c1' WHERE json_extract(CAST(metadata AS TEXT), '$.step') = 0"
    )
    rows = sqlite_place.json("history", "t", foreign=True)
    assert [(row["state"] is None, bool(row["unreadable"])) for row in rows] == [
        (False, False),
        (True, True),
        (False, False),
    ]


@pytest.mark.journey
def test_a_masked_value_is_in_no_state_change_or_event(saver, make_desk):
    class Paying(TypedDict, total=False):
        card: str
        log: Annotated[list, operator.add]

    def charge(state):
        raise ValueError(f"{state['card']} was declined after {interrupt('Charge ' + state['card'])}")

    graph = chain(Paying, swap=lambda state: {"card": "5555-5555"}, charge=charge).compile(saver)
    graph.invoke({"card": "4242-4242"}, config())
    with pytest.raises(ValueError, match="declined"):
        graph.invoke(Command(resume="yes"), config())
    desk = make_desk(foreign=True, mask=["card"])
    steps = timeline(desk)
    found = [desk.history.inspect(ANALYST, "t", step.checkpoint_id) for step in steps]
    everything = repr([steps, found, desk.history.story(ANALYST, "t"), list(desk.history.checkpoints(ANALYST, "t"))])
    assert "4242-4242" not in everything and "5555-5555" not in everything
    assert changes(found[-1]) == {"card": (MASK, MASK)}
    assert ("charge failed", f"ValueError: {MASK} was declined after yes") in told(desk)


@pytest.mark.both_databases
def test_a_thread_is_read_only_by_those_who_may_see_it(saver, viewer):
    review().compile(saver).invoke(ORDER, config(team="north"))
    at = list(viewer.history.checkpoints(person("n", "analyst", teams=["north"]), "t"))[-1]["checkpoint_id"]
    reads = (viewer.history.story, viewer.history.steps, viewer.history.checkpoints)
    for read in (*reads, lambda who, thread_id: viewer.history.inspect(who, thread_id, at)):
        assert read(ADMIN, "t")
        with pytest.raises(NotFound):
            read(person("s", "analyst", teams=["south"]), "t")
        with pytest.raises(NotAllowed):
            read(person("n", "visitor", teams=["north"]), "t")


@pytest.mark.both_databases
@pytest.mark.slow
def test_a_thread_of_5000_checkpoints_reads_as_many_rows_as_one_of_50(saver, viewer, monkeypatch):
    run_long(saver, "short", 50), run_long(saver, "long", 5000)
    # A desk's first reading also finds out what kind of store it has.
    viewer.history.thread(ANALYST, "short")
    read, rows, decoded, checkpoint = [], Snapshot.rows, [], Snapshot.checkpoint
    monkeypatch.setattr(Snapshot, "rows", lambda *given: read.extend(found := rows(*given)) or found)
    monkeypatch.setattr(Snapshot, "checkpoint", lambda *given: decoded.append(1) or checkpoint(*given))

    def open_page(thread_id, page):
        read.clear(), decoded.clear()
        story = viewer.history.story(ANALYST, thread_id, page=page)
        found = viewer.history.inspect(ANALYST, thread_id, story.steps[-1].checkpoint_id)
        return story, found, (len(read), len(decoded))

    for page in (1, None):
        (_, _, short), (story, found, long) = open_page("short", page), open_page("long", page)
        assert long == short
        assert 0 < long[0] < 300 and 0 < long[1] <= 5
    assert (story.pages, story.steps[-1].run, changes(found)["n"]) == (200, 4998, (4997, 4998))


@pytest.mark.both_databases
def test_the_checkpoint_export_obeys_the_namespace_filter(desk):
    add_payment(desk)
    request_refund(desk)
    for part in ("", "refund"):
        assert {
            row["checkpoint_ns"].split(":")[0] for row in desk.history.checkpoints(ADMIN, "refund-R1", part=part)
        } == {part}


@pytest.mark.both_databases
def test_a_state_that_is_too_deep_is_marked_and_is_no_server_error(saver, make_desk):
    deep = json.loads('{"a":' * 250 + "1" + "}" * 250)
    chain(keep=lambda state: {"order": deep}).compile(saver).invoke({"order": "A"}, config())
    response = Api(make_desk(foreign=True)).client.get("/api/v1/history", params={"thread_id": "t"})
    *_, before, last = response.json()["items"]
    assert (before["state"], bool(last["unreadable"]) != bool(last["state"])) == ({"order": "A"}, True)


@pytest.mark.both_databases
def test_a_threads_page_follows_its_rows_although_its_scans_are_kept(saver, viewer):
    def last_step():
        story = viewer.history.story(ANALYST, "t")
        return story.pages, story.steps[-1].run, story.resting.total_seconds() > 0

    run_long(saver, "t", 30)
    assert last_step() == last_step() == (2, 28, False)
    run_long(saver, "t", 30)
    assert last_step() == (3, 56, True)
    saver.delete_thread("t")
    run_long(saver, "t", 60)
    assert last_step() == (3, 58, False)
