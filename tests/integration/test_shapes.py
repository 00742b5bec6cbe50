"""Every shape of pause is found from the rows alone, and is driven to its end through the desk."""

import asyncio
from contextlib import suppress
from dataclasses import replace

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import ValidationError

from pausedesk.errors import BadInput, Refused
from pausedesk.graphs.attached import Attached
from pausedesk.store.checkpoints.savers import DeskSaver
from tests.support.acting import ADMIN, CONTINUE, decide, pauses, value
from tests.support.desks import open_desk
from tests.support.handing import client_of, ending, vote
from tests.support.shapes import AES_KEY, CASES, ORDER, At

pytestmark = pytest.mark.both_databases

THREAD = "usr_102:task 100% 退款"

# What no row holds. With the graph loaded, only the inside of a stateless subgraph stays unknown.
STATELESS = {("checkpointer_false", "review/approve"): At("review/unknown", "ship?", None)}
WITHOUT_GRAPH = STATELESS | {
    ("functional_api", "flow/sign"): At("flow/unknown", "sign A-17?"),
    # A key with a reducer is not stored until it is first written.
    ("parallel_nodes", "finance"): At("finance", "finance?", ORDER),
    ("delta_channel", "review/approve"): At("review/approve", "ship?", {"trail": "unknown"}),
}
# A saver does not list the paths of tasks, which alone name an entrypoint.
REPORTED = WITHOUT_GRAPH | {
    ("functional_api", "flow/sign"): At("unknown/unknown", "sign A-17?"),
    ("functional_api", "flow"): At("unknown", "send?", ORDER),
}


class Run:
    """The application runs its own graph."""

    def __init__(self, case, saver):
        if case.is_async:
            saver.__class__ = type("BothWays", (DeskSaver, type(saver)), {"outage": ()})
        self.case, self.graph, self.input = case, case.build(saver), case.input
        self.config = {"configurable": {"thread_id": THREAD}}
        self.asked = []

    def invoke(self, given, config=None, **options):
        with suppress(ConnectionError, ValidationError):
            call = self.graph.ainvoke if self.case.is_async else self.graph.invoke
            result = call(given, config or self.config, **options)
            result = asyncio.run(result) if self.case.is_async else result
            self.asked = result.get("__interrupt__", []) if isinstance(result, dict) else []

    def answer(self, reply, to, **options):
        asked = next(question for question in self.asked if to is ... or question.value == to)
        self.invoke(Command(resume={asked.id: reply}), **options)

    def carry_on(self):
        self.invoke(None)


class RunThroughDesk(Run):
    """The application starts the thread, and people answer at the desk."""

    desk = None

    def answer(self, reply, to, **options):
        pause = next(pause for pause in pauses(self.desk, THREAD) if to is ... or pause.value == to)
        if self.case.name == "checkpointer_false":
            with pytest.raises(Refused, match="checkpointer=False"):
                decide(self.desk, pause.id, value(reply))
        elif reply == {"approved": "perhaps"}:
            with pytest.raises(BadInput, match="approved: 'perhaps' is not of type 'boolean'"):
                decide(self.desk, pause.id, value(reply))
        else:
            assert decide(self.desk, pause.id, value(reply)).status == "applied"

    def carry_on(self):
        assert decide(self.desk, pauses(self.desk, THREAD)[0].id, replace(CONTINUE, force=True)).status == "applied"


class RunByHandOff(Run):
    """People answer at a desk that has no graph, and the application takes each decision."""

    desk = client = saver = None

    def invoke(self, given, config=None, **options):
        super().invoke(given, config, **options)
        if self.saver:
            self.client.report(self.saver, THREAD)

    def answer(self, reply, to, **options):
        if self.case.name == "checkpointer_false" or reply == {"approved": "perhaps"}:
            return RunThroughDesk.answer(self, reply, to)
        return self._hand_over(value(reply), lambda pause: to is ... or pause.value == to)

    def carry_on(self):
        if pauses(self.desk, THREAD)[0].kind == "stuck":
            self.client.report_breakpoint(THREAD)
        self._hand_over(CONTINUE, lambda pause: True)

    def _hand_over(self, reply, where):
        decision = vote(self.desk, reply, THREAD, where)
        with self.client.next_decision(timeout=0) as taken:
            super().invoke(taken.command)
        assert ending(self.desk, decision) in (("applied", None), ("applied", "error"))


def check(desk, case, step, unknown):
    desk.indexer.catch_up()
    found = [pause for _, pause in desk.inbox.fresh(ADMIN, ("waiting", "stopped", "failed"))]
    assert desk.history.thread(ADMIN, THREAD).status == step.status
    assert len(found) == len(step.at), found
    for at in (unknown.get((case.name, at.path), at) for at in step.at):
        matching = [
            pause
            for pause in found
            if ("/".join(pause.path), pause.status, pause.thread_id) == (at.path, step.status, THREAD)
            and at.value in (..., pause.value)
            and (pause.state is None if at.state is None else all(pause.state[k] == v for k, v in at.state.items()))
        ]
        assert len(matching) == 1, (at, found)


@pytest.fixture(params=CASES)
def case(request, monkeypatch):
    if CASES[request.param].serde:
        monkeypatch.setenv("LANGGRAPH_AES_KEY", AES_KEY)
    return CASES[request.param]


def test_the_rows_alone_say_where_a_thread_stands(case, place, make_desk):
    desk = make_desk(foreign=True)
    with place.app_saver(case.serde) as saver:
        run = Run(case, saver)
        for step in case.steps:
            step.do(run)
            check(desk, case, step, WITHOUT_GRAPH)
            if step.status == "waiting" and run.asked:
                assert {pause.interrupt_id for pause in pauses(desk, THREAD)} == {asked.id for asked in run.asked}


def test_the_desk_drives_a_thread_to_its_end(case, place, make_desk):
    with place.app_saver(case.serde) as saver:
        run = RunThroughDesk(case, saver)
        run.desk = make_desk([Attached(name="app", graph=run.graph)])
        for step in case.steps:
            step.do(run)
            check(run.desk, case, step, STATELESS)


@pytest.mark.parametrize(
    ("place", "reports"), [("sqlite", False), ("sqlite", True), ("postgres", True)], indirect=["place"]
)
def test_the_application_drives_a_thread_to_its_end_with_the_desks_decisions(case, place, reports, hand_off):
    desk = hand_off(reports=reports)
    with client_of(desk) as client, place.app_saver(case.serde) as stored:
        saver = InMemorySaver(serde=case.serde) if reports else stored
        run = RunByHandOff(case, saver)
        run.desk, run.client, run.saver = desk, client, reports and saver
        for step in case.steps:
            step.do(run)
            if reports:
                client.report(saver, THREAD)
            check(desk, case, step, REPORTED if reports else WITHOUT_GRAPH)


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_a_store_without_task_paths_reads_the_same(case, place):
    with place.app_saver(case.serde) as saver:
        run = Run(case, saver)
        desk_graphs = [Attached(name="app", graph=run.graph)]
        case.steps[0].do(run)
        settings = place.settings(foreign=True)
    place.app_sql("ALTER TABLE writes DROP COLUMN task_path")
    with open_desk(settings, desk_graphs) as desk:
        check(desk, case, case.steps[0], STATELESS)
    assert "task_path" not in place.app_sql("SELECT sql FROM sqlite_master WHERE name = 'writes'")[0][0]
