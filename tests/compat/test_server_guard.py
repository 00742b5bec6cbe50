"""The table of mishaps on real servers, with the guard and without, and what only a server can do to a run."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pausedesk.settings import load_settings
from tests.support.acting import ADMIN, APPROVE, REJECT, REVIEWER_1, decide, listed, pauses, value
from tests.support.desks import open_desk
from tests.support.mishaps import APPLIED, CHANGED, MISHAPS, REFUSED, SKIPPED, acts_of
from tests.support.playing import check
from tests.support.proxy import DELAY, DROP_REPLY, PASS, at_the_run, cut_off
from tests.support.servers import PROGRAMS, Application

# Where a server that lacks the guard differs. docs/agent-server.md says the same.
UNGUARDED = {
    # The desk does not run what it cannot make safe.
    "two_tools": ([REFUSED], []),
    "two_tools_approved": ([REFUSED], []),
    "tools_that_a_wrapper_asks_about": ([REFUSED], []),
    "retried_review": ([APPLIED, REFUSED], ["failed"]),
    "retried_tool": ([APPLIED, REFUSED], ["failed"]),
    "retried_tool_approved": ([APPLIED, REFUSED], ["failed"]),
    "retried_tool_with_a_review": ([APPLIED, REFUSED], ["failed"]),
    "retried_caller_of_a_review": ([APPLIED, REFUSED], ["failed"]),
    "same_question_twice": ([APPLIED, REFUSED], []),
    "until_no": ([APPLIED, APPLIED, REFUSED], []),
    # It can only report these.
    "skipped_in_a_subgraph": ([SKIPPED], ["paid"]),
    "when_differs_per_call": ([SKIPPED], ["paid"]),
    "retry_loop_approved": ([APPLIED, SKIPPED], ["failed", "paid"]),
    # It sees only the question that waits.
    "price_of_an_earlier_question": ([APPLIED, APPLIED], ["paid 9000"]),
    "rejected_after_a_change": ([APPLIED, APPLIED], []),
}


class OnServer:
    def __init__(self, app, desk, name):
        self.app, self.desk, self.name = app, desk, name
        self.thread_id = app.start(name, MISHAPS[name].given)

    def change(self):
        self.app.deploy(self.name)

    def carry_out(self):
        self.desk.applier.apply(self.thread_id)

    def acts(self):
        return acts_of(self.thread_id, self.app.served.folder / "effects")


def play_on(served, name, home, expected):
    app = Application(served)
    with closing(app.http), open_desk(load_settings(home=home, server=app.settings())) as desk:
        try:
            check(MISHAPS[name], OnServer(app, desk, name), *expected)
        finally:
            app.deploy(name, changed=False)


@pytest.mark.parametrize("is_guarded", [True, False])
@pytest.mark.parametrize("kind", PROGRAMS)
def test_the_table(kind, is_guarded, request, migrated_sqlite, tmp_path, subtests):
    served, played = request.getfixturevalue("guarded_servers" if is_guarded else "servers")[kind], {}
    with ThreadPoolExecutor(4) as pool:
        for name in MISHAPS:
            (home := tmp_path / name).mkdir()
            shutil.copy(migrated_sqlite, home)
            played[name] = pool.submit(play_on, served, name, home, () if is_guarded else UNGUARDED.get(name, ()))
    for name, future in played.items():
        with subtests.test(name):
            future.result()


def ending(desk, pause):
    ended = desk.results.latest(ADMIN, pause.id)
    return ended.status, ended.cause


@pytest.mark.parametrize("either_app", [("agent-server", True), ("agent-server", False)], indirect=True)
def test_a_run_that_the_server_tries_again_is_finished_and_pays_once(either_app, make_desk):
    desk, key = make_desk(server=either_app.settings()), either_app.start("server_retries")
    decision = decide(desk, listed(desk)[0].id)
    assert (decision.status, decision.cause, desk.history.thread(ADMIN, key).status) == ("applied", None, "done")
    assert either_app.effects(key) == [["pay?", True], ["faulted"], ["shipped"]]


def test_a_when_that_reads_the_caller_cannot_override_a_rejection(either_app, make_desk):
    colleague = Application(either_app.served, f"{either_app.identity}+desk")
    if either_app.served.kind == "aegra":
        # Aegra shows a thread to its own identity alone, so there it is the application that has a second name.
        colleague = either_app
    key = either_app.start("asks_its_customers", MISHAPS["taken_off_the_list"].given)
    desk = make_desk(server=colleague.settings())
    decision = decide(desk, listed(desk)[0].id, REJECT)
    expected = APPLIED if colleague is either_app else SKIPPED
    assert ((decision.status, decision.cause), either_app.effects(key)) == (expected, [])
    assert bool(listed(desk, lanes=("trouble",))) == (expected == SKIPPED)


@pytest.mark.parametrize(("graph", "expected"), [("price", CHANGED), ("skipped", SKIPPED), ("retry_loop", APPLIED)])
def test_a_desk_that_died_during_its_run_learns_the_same_from_the_server(
    either_app, proxy_to, make_desk, graph, expected
):
    app, proxy = either_app, proxy_to(either_app)
    desk, key = make_desk(server=app.settings(url=proxy.url, timeout="1s")), app.start(graph, {"log": []})
    [asked] = listed(desk)
    desk.voting.vote(REVIEWER_1, asked.id, APPROVE)
    app.deploy(graph)
    try:
        cut_off(desk, proxy, key, DROP_REPLY)
        desk.applier.apply(key)
    finally:
        app.deploy(graph, changed=False)
    if expected == CHANGED and not app.served.is_guarded:
        # Only the process that died knew why the question was another.
        expected = ("stale", "moved_on")
    assert (ending(desk, asked), app.effects(key)) == (expected, [["failed"]] if expected == APPLIED else [])


@pytest.mark.parametrize("either_app", [(kind, True) for kind in PROGRAMS], indirect=True)
def test_a_late_copy_of_a_guarded_run_does_nothing(either_app, proxy_to, make_desk, an_hour_passes):
    app, proxy = either_app, proxy_to(either_app)
    desk, key = make_desk(server=app.settings(url=proxy.url)), app.start("breakpoint_after_question")
    [asked] = listed(desk)
    desk.voting.vote(REVIEWER_1, asked.id, value("yes"))
    cut_off(desk, proxy, key, DELAY)
    an_hour_passes()
    desk.applier.apply(key)
    proxy.deliver()
    app.wait(key)
    assert (ending(desk, asked), [(pause.kind, pause.path[-1]) for pause in pauses(desk, key)]) == (
        APPLIED,
        [("breakpoint", "ship")],
    )


@pytest.mark.parametrize("either_app", [(kind, True) for kind in PROGRAMS], indirect=True)
def test_a_release_that_overtakes_the_desks_run_loses_no_question(either_app, proxy_to, make_desk):
    app, proxy = either_app, proxy_to(either_app)
    desk, key = make_desk(server=app.settings(url=proxy.url)), app.start("renamed", {"log": []})
    [asked] = listed(desk)
    at_the_run(proxy, lambda: app.deploy("renamed") or PASS)
    try:
        assert decide(desk, asked.id).cause == "wrong_graph"
        assert [(pause.id, "no longer has the node" in pause.obstacle) for pause in pauses(desk, key)] == [
            (asked.id, True)
        ]
    finally:
        app.deploy("renamed", changed=False)
    assert (decide(desk, asked.id).status, app.effects(key)) == ("applied", [["paid"]])


def test_a_graph_whose_question_always_differs_can_be_let_through(either_app, make_desk, place):
    key = either_app.start("rewords")
    desk = make_desk(server=either_app.settings())
    assert decide(desk, listed(desk)[0].id).cause == "question_changed"
    (place.folder / "pausedesk.toml").write_text("graphs.rewords.same_question = false")
    desk = make_desk(server=either_app.settings())
    assert (decide(desk, listed(desk)[0].id).status, either_app.effects(key)) == ("applied", [[True]])


def test_doctor_names_the_graphs_that_lack_the_guard(either_app, make_desk):
    found = [each.what for each in make_desk(server=either_app.settings()).doctor.check(ADMIN).findings]
    lacking = [what for what in found if "lack the guard" in what]
    assert [" price," in what and " a_shop," in what for what in lacking] == [True] * (not either_app.served.is_guarded)


@pytest.mark.parametrize("app", ["agent-server"], indirect=True)
def test_headers_that_the_server_copies_into_a_run_are_never_shown_and_doctor_says_so(app, make_desk):
    desk, key = make_desk(server=app.settings(headers=app.headers | {"x-desk-secret": "hunter2"})), app.start("form")
    decide(desk, listed(desk)[0].id, value("one"))
    assert "hunter2" in str(app.runs(key))
    assert "hunter2" not in str([desk.history.thread(ADMIN, key), list(desk.history.steps(ADMIN, key))])
    assert any("x-desk-secret" in each.what for each in desk.doctor.check(ADMIN).findings if each.level == "problem")
