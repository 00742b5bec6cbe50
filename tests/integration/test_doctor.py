"""`pausedesk doctor`, and the description of subgraphs that it shares with the graphs page."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from pausedesk.errors import NotAllowed
from pausedesk.graphs.attached import Attached
from pausedesk.graphs.drawing import flatten, xray
from pausedesk.graphs.outline import Keys
from pausedesk.store.checkpoints.changes import PostgresFeed
from tests.support import shapes
from tests.support.acting import ADMIN, DEVELOPER, REJECT, decide, pauses
from tests.support.demos import launch
from tests.support.foreign import config
from tests.support.shapes import ORDER, asks, chain, notes


def findings(desk):
    desk.indexer.catch_up()
    return [finding for finding in desk.doctor.check(ADMIN).findings if finding.level != "advice"]


def test_a_desk_with_every_demo_paused_has_no_findings(desk):
    launch(desk, "editorial"), launch(desk, "code-change"), launch(desk, "support", {"message": "app error"})
    assert findings(desk) == []
    assert desk.doctor.check(ADMIN).pauses == 3
    with pytest.raises(NotAllowed):
        desk.doctor.check(DEVELOPER)


def test_a_renamed_node_is_one_problem_that_counts_its_threads(saver, make_desk, monkeypatch):
    monkeypatch.setattr("pausedesk.desk.doctor.BATCH", 2)
    for thread_id in "abcde":
        chain(approve=asks("ship?")).compile(saver).invoke(ORDER, config(thread_id))
    [finding] = findings(make_desk([Attached(name="app", graph=chain(confirm=asks("ship?")).compile())]))
    assert finding.level == "problem"
    assert " and 2 more: The pause at approve cannot be resumed" in finding.what
    assert "no node 'approve'" in finding.what


def test_a_refused_breakpoint_needs_no_graph(started, make_desk):
    _, desk = started(chain(ship=notes("shipped")), interrupt_before=["ship"])
    assert len(findings(make_desk(foreign=True))) == 1
    decide(desk, pauses(desk, "t")[0].id, REJECT)
    assert findings(make_desk(foreign=True)) == []


@pytest.mark.parametrize(
    ("build", "given", "level", "what", "fix"),
    [
        (shapes.checkpointer_false, ORDER, "problem", "stateless subgraph in review", "Remove checkpointer=False"),
        (shapes.own_checkpointer, ORDER, "problem", "app/review has a checkpointer of its own", "no checkpointer"),
    ],
)
def test_a_risky_shape_is_named_with_its_fix(saver, make_desk, build, given, level, what, fix):
    graph = build(saver)
    graph.invoke(given, config())
    [finding] = findings(make_desk([Attached(name="app", graph=graph)]))
    assert finding.level == level and what in finding.what and fix in finding.fix


def test_indexes_are_offered_and_never_made(postgres_place):
    for _ in range(2):
        printed = postgres_place.run("doctor").stdout
        assert all(f"{statement};" in printed for statement in PostgresFeed.INDEXES)
    for statement in PostgresFeed.INDEXES:
        postgres_place.app_sql(statement.replace("CONCURRENTLY", ""))
    assert postgres_place.run("doctor").stdout.startswith("The store opens")


def test_everything_that_does_not_open_is_a_finding(sqlite_place, tmp_path):
    (tmp_path / "broken.py").write_text("raise RuntimeError('no key')")
    (tmp_path / "notes.txt").write_text("This is not a database. " * 100)
    options = ("--graph", "a=broken.py:graph", "--graph", "b=absent.py:graph", "--checkpoints", "notes.txt", "--demos")
    printed = sqlite_place.run("doctor", *options, env={"PAUSEDESK_MODEL": "nonesuch"}, status=1).stdout
    assert all(cause in printed for cause in ("no key", "absent.py does not exist", "nonesuch", "notes.txt"))
    assert (printed.count("PROBLEM: "), printed.count("Fix: ")) == (4, 4)


def test_a_desk_database_that_does_not_open_is_a_finding(sqlite_place, tmp_path):
    (tmp_path / "notes.txt").write_text("This is not a database. " * 100)
    assert "PROBLEM: The desk does not open" in sqlite_place.run("doctor", "--database", "notes.txt", status=1).stdout


def test_subgraphs_are_opened_at_every_depth_with_their_keys_and_persistence(desk):
    found = {"/".join(sub.path): sub for sub in flatten(xray(desk.registry.get("support").graph))}
    assert {path: (sub.direct, sub.persistence) for path, sub in found.items()} == {
        "reception": (True, "per thread"),
        "technical": (True, "per thread"),
        "billing": (True, "per thread"),
        "billing/refund": (False, "per call"),
        "billing/refund/score_risk": (True, "stateless"),
        "billing/refund/reflect": (True, "per call"),
    }
    assert found["billing/refund/reflect"].keys == Keys(
        input=("refund", "flags", "tries"), private=("score", "critique"), output=("confidence_score",)
    )


def test_a_key_that_the_parent_lacks_is_private():
    [sub] = xray(shapes.subgraph_node(InMemorySaver()))
    assert sub.keys.private == ("risk",)
