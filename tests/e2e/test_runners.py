"""Nodes that end, crash or hang the process that runs them."""

import os
import signal
from pathlib import Path

import httpx
import pytest

from tests.support import application as app
from tests.support.foreign import config
from tests.support.places import Place, eventually
from tests.support.postgres import Postgres


def start(saver, *orders, graph=app.misbehaving):
    for number, order in enumerate(orders):
        graph.compile(saver).invoke({"order": order}, config(f"{order}-{number}"))


def approve_all(url, count):
    """Gives each pause's id by its thread's."""
    items = eventually(lambda: len(found := httpx.get(f"{url}/api/v1/pauses").json()["items"]) == count and found)
    for item in items:
        vote = {"json": {"action": "approve"}, "headers": {"Pausedesk-Person": "reviewer-1"}}
        httpx.post(f"{url}/api/v1/pauses/{item['id']}/votes", **vote).raise_for_status()
    return {item["thread_id"]: item["id"] for item in items}


def ended(url, pause_id):
    def decision():
        found = httpx.get(f"{url}/api/v1/pauses/{pause_id}/decision").json()
        return found.get("finished_at") and found

    return eventually(decision)


def pids(order):
    return [int(line.split()[2]) for line in app.did() if line.split()[1] == order]


def is_alive(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "zombie" not in status.read_text()


@pytest.mark.both_databases
def test_a_node_that_ends_its_process_is_tried_three_times_and_hurts_nothing_else(place, saver):
    start(saver, "exit", "vanish", "segfault", "interrupt", "quit", "fine")
    app.settings(place, "misbehaving")
    with place.serve(foreign=True) as url:
        found = {key.partition("-")[0]: ended(url, pause_id) for key, pause_id in approve_all(url, 6).items()}
        assert httpx.get(f"{url}/healthz").status_code == 200
        troubled = httpx.get(f"{url}/api/v1/pauses?status=failed").json()["items"]
    assert {order: (each["cause"], len(each["attempts"]), len(pids(order))) for order, each in found.items()} == {
        "exit": ("crashed", 3, 3),
        "vanish": ("crashed", 3, 3),
        "segfault": ("crashed", 3, 3),
        "interrupt": ("error", 1, 1),
        "quit": ("error", 1, 1),
        "fine": (None, 1, 1),
    }
    assert (found["exit"]["status"], found["exit"]["may_have_acted"], len(troubled)) == ("failed", True, 5)
    assert "exit status 7" in found["exit"]["detail"] and "Segmentation fault" in found["segfault"]["detail"]


@pytest.mark.both_databases
def test_each_attempt_says_how_its_runner_ended_though_the_lock_outlasts_it(place, saver):
    start(saver, "linger")
    app.settings(place, "misbehaving")
    with place.serve(foreign=True) as url:
        decision = ended(url, approve_all(url, 1)["linger-0"])
    said = "The process that ran the graph ended: exit status 7"
    assert [attempt["error"] for attempt in decision["attempts"]] == [said] * 3
    assert decision["detail"] == f"{said}. It was tried 3 times"


def test_a_runner_that_is_killed_while_idle_costs_the_next_decision_nothing(place, saver):
    app.settings(place, "misbehaving")
    with place.serve(foreign=True) as url:
        for order in ("first", "second", "third"):
            start(saver, order)
            decision = ended(url, approve_all(url, 1)[f"{order}-0"])
            assert (decision["status"], len(decision["attempts"])) == ("applied", 1)
            [runner] = pids(order)
            os.kill(runner, signal.SIGKILL)
            eventually(lambda runner=runner: not is_alive(runner))


def test_an_asynchronous_node_that_ends_its_event_loop_hurts_nothing_else(place, saver):
    start(saver, "interrupt", "fine")
    app.settings(place, "misbehaving_async")
    ids = [pause["id"] for pause in place.json("pending", foreign=True)]
    said = place.run("decide", *ids, "--approve", "--as", "reviewer-1", foreign=True, status=1).stderr
    assert ("KeyboardInterrupt" in said, "The thread is done" in said, len(app.did())) == (True, True, 2)


def test_a_run_is_killed_at_its_time_limit(place, saver):
    start(saver, "hang")
    app.settings(place, "misbehaving", time_limit="2s")
    [pause] = place.json("pending", foreign=True)
    said = place.run("decide", pause["id"], "--approve", "--as", "reviewer-1", foreign=True, status=1).stderr
    assert "killed at its time limit" in said and "may have acted" in said
    assert pids("hang") and not any(map(is_alive, pids("hang")))


@pytest.mark.both_databases
def test_four_runs_that_hang_do_not_stop_a_fifth_and_end_with_their_server(place, saver):
    start(saver, *["hang"] * 4)
    app.settings(place, "misbehaving")
    with place.serve(foreign=True) as url:
        approve_all(url, 4)
        eventually(lambda: len(pids("hang")) == 4)
        start(saver, "fine")
        assert ended(url, approve_all(url, 1)["fine-0"])["status"] == "applied"
        place.server.kill()
    eventually(lambda: not any(map(is_alive, pids("hang"))))


def test_a_hung_node_does_not_stall_an_applier_process_after_a_database_restart(tmp_path, postgres):
    with Postgres() as server:
        place = Place(tmp_path, checkpoints_url=server.url(), database_url=server.url())
        with place.app_saver() as saver:
            start(saver, "hang")
        app.settings(place, "misbehaving")
        with place.serve(foreign=True) as url:
            hung = approve_all(url, 1)["hang-0"]
            [first] = eventually(lambda: pids("hang"))
            server.stop()
            server.start()
            # Its lock ended with the database, so the run must end too.
            eventually(lambda: not is_alive(first))
            with place.app_saver() as saver:
                start(saver, "fine")
            eventually(lambda: httpx.get(f"{url}/api/v1/pauses").is_success)
            assert ended(url, approve_all(url, 1)["fine-0"])["status"] == "applied"
            Path("go-on").touch()
            assert ended(url, hung)["status"] == "applied"
