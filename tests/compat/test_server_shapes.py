"""Every shape of pause is found on a real server, and is driven to its end through the desk."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pausedesk.errors import BadInput
from pausedesk.settings import load_settings
from tests.support import shapes
from tests.support.acting import ADMIN, CONTINUE, decide, pauses, value
from tests.support.desks import open_desk
from tests.support.servers import PROGRAMS, Application
from tests.support.shapes import CASES, At

# What a server does not tell. docs/limits.md lists the same.
UNKNOWN = {
    ("subgraph_in_tool", "tools/approve", "ship?"): At("tools/unknown", "ship?", None),
    ("subgraph_built_in_node", "make/approve", "ship?"): At("make/unknown", "ship?", None),
    ("checkpointer_false", "review/approve", "ship?"): At("review/unknown", "ship?", None),
    ("send_fan_out", "item", "x?"): At("item", "x?", None),
    ("send_fan_out", "item", "y?"): At("item", "y?", None),
    ("functional_api", "flow/sign", "sign A-17?"): At("flow/unknown", "sign A-17?", None),
    ("functional_api", "flow", "send?"): At("flow", "send?", None),
    ("subgraph_in_task", "flow/check/approve", "ship?"): At("flow/unknown", "ship?", None),
}
ENTRYPOINTS = ("functional_api", "subgraph_in_task")


class Run:
    """The application starts and edits the thread, and people answer at the desk."""

    def __init__(self, case, app, desk):
        self.case, self.app, self.desk, self.thread_id = case, app, desk, app.new_thread()
        self.input = {"lines": [{"sku": "bolt", "quantity": 3}]} if case.name == "typed_state" else case.input

    def do(self, step):
        app, key = self.app, self.thread_id
        if step.do is shapes.rewind:
            history = app.call("POST", f"/threads/{key}/history", limit=100)
            app.run(key, self.case.name, checkpoint=next(s for s in history if s["next"] == ["review"])["checkpoint"])
        elif step.do is shapes.edit_order:
            app.call("POST", f"/threads/{key}/state", values={"order": "B-2"}, as_node="pack")
            if app.served.kind == "aegra":
                # Aegra does not tell of an edit, so the index shows it only after the feed's next round.
                self.desk.indexer.refresh([key])
        else:
            step.do(self)

    def invoke(self, given, **options):
        body = {"command": {"resume": given.resume}} if hasattr(given, "resume") else {"input": given}
        self.app.run(self.thread_id, self.case.name, **body, **options)

    def answer(self, reply, to, **options):
        pause = next(pause for pause in pauses(self.desk, self.thread_id) if to is ... or pause.value == to)
        if self.case.name == "checkpointer_false":
            decision = decide(self.desk, pause.id, value(reply))
            assert (decision.status, "checkpointer=False" in decision.detail) == ("failed", True)
        elif reply != {"approved": "perhaps"}:
            assert decide(self.desk, pause.id, value(reply)).status == "applied"
        elif self.app.served.kind == "aegra":
            # Aegra leaves the schema out, so it is the graph that refuses the answer. The guard keeps it open.
            assert "validation error" in decide(self.desk, pause.id, value(reply)).detail
            if not self.app.served.is_guarded:
                self.carry_on()
        else:
            with pytest.raises(BadInput, match="approved: 'perhaps' is not of type 'boolean'"):
                decide(self.desk, pause.id, value(reply))

    def carry_on(self):
        decision = decide(self.desk, pauses(self.desk, self.thread_id)[0].id, CONTINUE)
        assert (decision.status, decision.detail) == ("applied", None)

    def check(self, step):
        self.desk.indexer.catch_up()
        found = [pause for _, pause in self.desk.inbox.fresh(ADMIN, ("waiting", "stopped", "failed"))]
        assert self.desk.history.thread(ADMIN, self.thread_id).status == step.status
        assert len(found) == len(step.at), found
        for at in step.at:
            at = UNKNOWN.get((self.case.name, at.path, str(at.value)), at)
            if self.case.name in ENTRYPOINTS and self.app.served.kind == "aegra":
                at = At("unknown", at.value, None)
            if (self.case.name, at.path, self.app.served.kind) == ("join_and_defer", "sign", "agent-server"):
                at = At("unknown", at.value, None)
            matching = [
                pause
                for pause in found
                if ("/".join(pause.path), pause.status) == (at.path, step.status)
                and at.value in (..., pause.value)
                and (pause.state is None if at.state is None else at.state.items() <= pause.state.items())
            ]
            assert len(matching) == 1, (at, found)


def drive(served, case, home):
    app = Application(served)
    with closing(app.http), open_desk(load_settings(home=home, server=app.settings())) as desk:
        run = Run(case, app, desk)
        for step in case.steps:
            run.do(step)
            run.check(step)
        steps = list(desk.history.steps(ADMIN, run.thread_id))
        assert steps or (case.name in ENTRYPOINTS and served.kind == "aegra")
        for step in steps:
            assert desk.history.inspect(ADMIN, run.thread_id, step.checkpoint_id).state.unreadable is None


@pytest.mark.parametrize("is_guarded", [True, False])
@pytest.mark.parametrize("kind", PROGRAMS)
def test_the_desk_finds_each_pause_and_drives_each_thread_to_its_end(
    kind, is_guarded, request, migrated_sqlite, tmp_path, subtests
):
    """`langgraph dev` takes up to a second to begin each run, so several shapes are driven at a time."""
    servers = request.getfixturevalue("guarded_servers" if is_guarded else "servers")
    # Without the guard, the desk takes no decision on tools that ask side by side. The table of mishaps has that.
    cases = [case for case in CASES.values() if is_guarded or case.name != "parallel_tools_one_node"]
    with ThreadPoolExecutor(6) as pool:
        driven = {}
        for case in cases:
            (home := tmp_path / case.name).mkdir()
            shutil.copy(migrated_sqlite, home)
            driven[case.name] = pool.submit(drive, servers[kind], case, home)
    for name, future in driven.items():
        with subtests.test(name):
            future.result()
