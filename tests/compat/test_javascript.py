"""LangGraph.js on its PostgreSQL saver, driven through examples/javascript/desk.mjs."""

import json
import shutil
import subprocess
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any
from unittest.mock import ANY
from uuid import uuid4

import pytest

from pausedesk.errors import BadInput, Refused
from pausedesk.formats import format_of
from pausedesk.models.data import MASK, plain
from pausedesk.rules.masking import Mask
from pausedesk_client import Desk
from tests.compat.test_applications import APPLICATIONS, TOOLS, reviews, running
from tests.support import shapes
from tests.support.acting import ADMIN, APPROVE, CONTINUE, REJECT, listed, pauses, value
from tests.support.desks import open_desk
from tests.support.handing import ending, serving, vote
from tests.support.paths import ROOT
from tests.support.places import Place
from tests.support.shapes import ORDER, At, Case, answer, carry_on, done, start, stopped, waiting

DOWN = "RangeError: payment service is down"
TRANSFER, CLOSE = ["transfer", {"account": "007", "amount": 50}], ["close", {"account": "007"}]
EDITED = {"name": "transfer", "args": {"account": "007", "amount": 5}}


def asking_for(*calls):
    return {"messages": [{"role": "user", "content": json.dumps(calls)}]}


def own(name, given, *steps):
    return {name: Case(name, None, given, steps)}


# These are about Python's runtimes and classes. The middleware has tests of its own below.
PYTHON_ONLY = {"async_only", "async_stateless_subgraph", "typed_state", "agent_middleware"}
BEYOND_JSON = {
    "tags": ["a"],
    "sizes": [["b", 1]],
    "note": None,
    "day": "1970-01-01T00:00:00.000Z",
    "said": {"type": "human", "content": "Pay", "additional_kwargs": {}, "response_metadata": {}},
}
CASES = (
    {name: case for name, case in shapes.CASES.items() if name not in PYTHON_ONLY}
    # LangGraph.js takes no answer into such a subgraph, not even one without an id.
    | own("checkpointer_false", ORDER, *shapes.CASES["checkpointer_false"].steps[:2])
    | own(
        "agent_tools",
        asking_for(["refund", {}], ["delete", {}]),
        waiting(start(), At("tools", "refund?"), At("tools", "delete?")),
        waiting(answer(to="delete?"), At("tools", "refund?")),
        done(answer()),
    )
    | own(
        "breakpoint_before_sends",
        ORDER,
        stopped(start(), At("item", None, {"order": "x"}), At("item", None, {"order": "y"})),
        done(carry_on()),
    )
    | own("send_without_argument", ORDER, waiting(start(), At("item", "ship?", None)), done(answer()))
    | own("error_handler", ORDER, waiting(start(), At("__error_handler__pay", "give up?")), done(answer()))
    | own("question_without_value", ORDER, waiting(start(), At("approve", None)), done(answer()))
    | own("values_beyond_json", ORDER, waiting(start(), At("approve", BEYOND_JSON)), done(answer()))
)
# What no row holds.
UNKNOWN = {
    ("checkpointer_false", "review/approve"): At("review/unknown", "ship?", None),
    ("functional_api", "flow/sign"): At("flow/unknown", "sign A-17?"),
    # A key with a reducer is not stored until it is first written.
    ("parallel_nodes", "finance"): At("finance", "finance?", ORDER),
    ("delta_channel", "review/approve"): At("review/approve", "ship?", {"trail": "unknown"}),
}


def install(folder, *scripts):
    for script in (*(APPLICATIONS / name for name in scripts), ROOT / "examples/javascript/desk.mjs"):
        shutil.copy(script, folder)
    (folder / "node_modules").symlink_to(TOOLS / "js/node_modules")


@pytest.fixture(scope="module")
def application(tmp_path_factory, postgres):
    """One desk and one Node.js process, in which each test has a thread of its own."""
    install(folder := tmp_path_factory.mktemp("javascript"), "driver.mjs", "shapes.mjs")
    with postgres.database() as checkpoints:
        place = Place(folder, checkpoints_url=checkpoints)
        with (
            open_desk(place.settings(foreign=True, resume="application")) as desk,
            serving(desk) as url,
            closing(Desk(url)) as client,
            subprocess.Popen(
                ["node", folder / "driver.mjs", url, place.app_store],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            ) as node,
        ):
            try:
                yield place, desk, client, node
            finally:
                node.kill()


@dataclass
class Run:
    """One thread, with the methods that the steps of shapes.py call."""

    place: Place
    desk: Any
    client: Desk
    node: subprocess.Popen
    shape: str
    input: Any
    expected_error: str = DOWN

    def __post_init__(self):
        self.thread_id, self.asked = f"退款 {uuid4()}", []

    def send(self, command, **more):
        line = {"command": command, "shape": self.shape, "thread_id": self.thread_id} | more
        print(json.dumps(line), file=self.node.stdin, flush=True)
        reply = json.loads(self.node.stdout.readline())
        assert reply.get("error") in (None, self.expected_error)
        self.asked = reply.get("asked", [])

    def invoke(self, given, **options):
        self.send("invoke", input=given, options=options)

    def decide(self, reply, where=lambda pause: True):
        decision = vote(self.desk, reply, self.thread_id, where)
        self.send("decide")
        return ending(self.desk, decision)

    def answer(self, reply, to, **options):
        if self.shape == "checkpointer_false":
            with pytest.raises(Refused, match="checkpointer=False"):
                self.decide(value(reply))
        elif reply == {"approved": "perhaps"}:
            with pytest.raises(BadInput, match="approved: 'perhaps' is not of type 'boolean'"):
                self.decide(value(reply))
        else:
            outcome = self.decide(value(reply), lambda pause: to in (..., pause.value))
            assert outcome == ("applied", "error" if self.thread.status == "failed" else None)

    def carry_on(self):
        if self.thread.status == "stopped":
            self.client.report_breakpoint(self.thread_id)
        first, *others = pauses(self.desk, self.thread_id)
        for other in others:
            vote(self.desk, CONTINUE, self.thread_id, other.__eq__)
        assert self.decide(CONTINUE, lambda pause: pause.id == first.id) == ("applied", None)

    @property
    def thread(self):
        return self.desk.history.thread(ADMIN, self.thread_id)

    @property
    def tool_results(self):
        return [message["content"] for message in plain(self.thread.values["messages"]) if message["type"] == "tool"]


@pytest.fixture
def started(application):
    def start(shape, given=ORDER):
        (run := Run(*application, shape, given)).invoke(given)
        return run

    return start


def check(run, step, unknown=UNKNOWN):
    run.desk.indexer.catch_up()
    fresh = run.desk.inbox.fresh(ADMIN, ("waiting", "stopped", "failed"))
    found = [pause for _, pause in fresh if pause.thread_id == run.thread_id]
    assert (run.thread.status, len(found)) == (step.status, len(step.at)), found
    for at in (unknown.get((run.shape, at.path), at) for at in step.at):
        matching = [
            pause
            for pause in found
            if ("/".join(pause.path), pause.status) == (at.path, step.status)
            and at.value in (..., pause.value)
            and (pause.state is None if at.state is None else all(pause.state[k] == v for k, v in at.state.items()))
        ]
        assert len(matching) == 1, (at, found)
    assert {pause.error for pause in found} <= {DOWN if step.status == "failed" else None}
    if step.status == "waiting":
        assert {pause.interrupt_id for pause in found} == set(run.asked)


@pytest.mark.parametrize("name", CASES)
def test_each_shape_is_listed_and_driven_to_its_end(application, name):
    run = Run(*application, name, CASES[name].input)
    in_javascript = {
        shapes.rewind: lambda run: run.send("rewind"),
        shapes.edit_order: lambda run: run.send("update", input={"order": "B-2"}),
    }
    for step in CASES[name].steps:
        in_javascript.get(step.do, step.do)(run)
        check(run, step)


# Only its path shows that a task is an error handler, and stands in for the one that failed.
@pytest.mark.parametrize("name", [name for name in CASES if name != "error_handler"])
def test_rows_without_task_paths_read_the_same(application, name):
    run, step = Run(*application, name, CASES[name].input), CASES[name].steps[0]
    step.do(run)
    run.place.app_sql(f"UPDATE checkpoint_writes SET task_path = '' WHERE thread_id = '{run.thread_id}'")
    # Only a path names an entrypoint.
    check(run, step, UNKNOWN | {("functional_api", "flow/sign"): At("unknown/unknown", "sign A-17?")})


def test_the_history_names_the_tasks_of_sends(started):
    run = started("send_fan_out")
    with run.desk.history.reader.backend.checkpoints(run.thread_id) as log:
        ran = log.tasks(log.saved(log.keys()), ()).values()
    assert [[task.name for task in tasks] for tasks in ran] == [["__start__"], ["item", "item"]]


@pytest.mark.parametrize("where", ["", "_in_subgraph"])
def test_a_changed_question_does_not_get_the_answer(started, where):
    run = started(f"released{where}")
    run.shape = f"changed{where}"
    assert run.decide(APPROVE) == ("stale", "question_changed")
    assert ([pause.value for pause in run.thread.pauses], run.thread.values.get("log")) == (["pay 900?"], None)
    assert run.decide(value("seen")) == ("applied", None)
    assert run.thread.values["log"][:2] == [["pay 900?", "seen"], "paid"]


# `interruptAfter` names only the parent graph's nodes, so the rest of a subgraph runs.
@pytest.mark.parametrize(("where", "log"), [("", ["unasked"]), ("_in_subgraph", ["unasked", "paid"])])
def test_a_thread_stops_after_a_node_that_skips_its_question(started, where, log):
    run = started(f"released{where}")
    run.shape = f"skipped{where}"
    assert run.decide(REJECT) == ("failed", "question_skipped")
    assert run.thread.values["log"] == log


@pytest.mark.parametrize("where", ["", "_in_subgraph"])
def test_a_graph_without_the_waiting_node_is_not_run(started, where):
    run = started(f"released{where}")
    run.shape, run.expected_error, before = f"renamed{where}", "Error: The graph has no node approve", run.thread
    assert run.decide(APPROVE) == ("failed", "wrong_graph")
    [stored] = run.desk.history.reader.read([run.thread_id])
    assert (stored.head, stored.pauses) == (before.head, [replace(before.pauses[0], levels=ANY)])


def test_a_graph_without_the_node_of_a_breakpoint_is_not_run(started):
    run = started("interrupt_before")
    run.client.report_breakpoint(run.thread_id)
    run.shape, run.expected_error, head = "renamed_ship", "Error: The graph has no node ship", run.thread.head
    assert (run.decide(CONTINUE)[0], run.thread.head) == ("failed", head)


def test_asking_again_takes_a_neighbour_past_one_breakpoint_only_and_the_question_still_waits(started):
    run = started("question_beside_breakpoints")
    run.client.report_breakpoint(run.thread_id)
    answered = vote(run.desk, APPROVE, run.thread_id, lambda pause: pause.interrupt_id)
    vote(run.desk, CONTINUE, run.thread_id, lambda pause: not pause.interrupt_id)
    run.send("decide")
    assert ending(run.desk, answered) == ("failed", "answer_not_taken")
    stops = [pause.path for pause in run.thread.pauses if not pause.interrupt_id]
    assert (stops, answered.pause_id in [pause.id for pause in run.thread.pauses]) == ([("child", "ship")], True)


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_the_middleware_takes_each_kind_of_decision(started, mode):
    edit = {"type": "edit", {"batched": "editedAction", "per_call": "edited_action"}[mode]: EDITED}
    respond = {"type": "respond", "message": "closed by hand"}
    wrapped = {"batched": lambda decision: value({"decisions": [decision]}), "per_call": value}[mode]
    for call, reply, result in (
        (TRANSFER, APPROVE, "sent 50 to 007"),
        (TRANSFER, REJECT, "not justified"),
        (TRANSFER, wrapped(edit), "sent 5 to 007"),
        (CLOSE, wrapped(respond), "closed by hand"),
    ):
        run = started(mode, asking_for(call))
        assert run.decide(reply) == ("applied", None)
        assert (run.thread.status, [told.splitlines()[-1] for told in run.tool_results]) == ("done", [result])


def test_a_batch_is_titled_checked_and_masked_as_any_tool_calls_are(started):
    run = started("batched", asking_for(TRANSFER, CLOSE))
    [pause] = run.thread.pauses
    assert format_of(pause).headline().title == "transfer(account=007, amount=50); close(account=007)"
    transfer, _ = format_of(Mask(["name", "amount", "actionName"])(pause)).actions
    assert (transfer.name, transfer.args["amount"]) == ("transfer", MASK)
    assert transfer.args_schema["properties"]["amount"] == {"type": "number", "maximum": 100}

    def both(first):
        return value({"decisions": [first, {"type": "reject", "message": "Still in use"}]})

    for reply, complaint in (
        (value(True), "is answered like"),
        (both({"type": "edit", "edited_action": EDITED}), "editedAction"),
        (both({"type": "edit", "editedAction": EDITED | {"args": {"amount": 101}}}), "greater than the maximum"),
        (both({"type": "respond", "message": "sent"}), "does not allow 'respond'"),
    ):
        with pytest.raises(BadInput, match=complaint):
            run.decide(reply)
    assert run.decide(both({"type": "edit", "editedAction": EDITED})) == ("applied", None)
    assert sorted(run.tool_results) == ["Still in use", "sent 5 to 007"]
    decision = run.desk.results.latest(ADMIN, pause.id)
    assert decision.edits == [{"name": "transfer", "before": TRANSFER[1], "after": EDITED["args"]}]
    assert [call.result for call in run.desk.consequences.calls(ADMIN, decision)] == ["sent 5 to 007", "Still in use"]


@pytest.mark.parametrize("place", ["postgres"], indirect=True)
def test_a_javascript_application_with_the_fetch_example(place, hand_off, tmp_path):
    install(tmp_path, "order.mjs")
    desk = hand_off()
    with serving(desk) as url, running("node", "order.mjs", url, place.app_store) as application:
        seen = reviews(desk, application, [("Pay?", value(False)), ("Sure?", value("yes"))])
        assert json.loads(application.communicate()[0]) == [False, "yes"]
    assert [message["type"] for message in seen[0].state["messages"]] == ["system", "human", "ai"]
    assert ([item.status for item in desk.feed.page(ADMIN)], listed(desk, lanes=("trouble",))) == (["applied"] * 2, [])
