"""The hand-off with real applications, each in an environment of its own that `make compat` sets up."""

import json
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from pausedesk.models.decisions import Reply
from tests.support.acting import ADMIN, APPROVE, CONTINUE, REVIEWER_1, listed, value
from tests.support.handing import serving
from tests.support.paths import ROOT
from tests.support.places import eventually
from tests.support.postgres import free_port

APPLICATIONS, TOOLS = Path(__file__).with_name("applications"), ROOT / ".tools"
VERSIONS = ("0.6", "1.0", "1.2", "1.3")


@contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def mongodb(folder):
    def answers():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    options = ("--dbpath", folder, "--logpath", folder / "log", "--bind_ip", "127.0.0.1", "--nounixsocket")
    with running(TOOLS / "mongodb/bin/mongod", *options, "--port", str(port := free_port())):
        eventually(answers)
        yield f"mongodb://127.0.0.1:{port}"


def reviews(desk, application, script):
    """Gives each reply once its question is listed, and gives what the reviewer saw each time."""
    seen = []
    for title, reply in script:

        def waiting(title=title):
            assert application.poll() is None
            done = all(item.status == "applied" for item in desk.feed.page(ADMIN))
            return done and next((item for item in listed(desk) if item.title == title), None)

        seen.append(desk.reviews.review(REVIEWER_1, eventually(waiting).id).pause)
        desk.voting.vote(REVIEWER_1, seen[-1].id, reply)
    return seen


def check_order(desk, version, kind, place, loop="block"):
    script = [
        ("Pay 17", Reply(action="approve", amount="100.00", reason="generated")),
        ("Sure?", value("once")),
        ("Sure?", value("twice")),
        ("Pack b?", value(False)),
        ("Pack a?", APPROVE),
        ("Run ship?", CONTINUE),
    ]
    python = TOOLS / f"langgraph-{version}/bin/python"
    with serving(desk) as url, running(python, APPLICATIONS / "order.py", url, kind, place, loop) as application:
        seen = reviews(desk, application, script)
        log = json.loads(application.communicate()[0])
    assert log == [10000, "once", "twice", ["a", True], ["b", False], "shipped"]
    assert (seen[0].path, seen[0].state["risk"], seen[3].state) == (("review", "approve"), 7, {"name": "b"})
    assert [item.status for item in desk.feed.page(ADMIN)] == ["applied"] * len(script)
    assert (listed(desk, lanes=("waiting", "trouble", "decided")), desk.history.thread(ADMIN, "t").status) == (
        [],
        "done",
    )
    assert desk.history.thread(ADMIN, "t").values["messages"][0]["type"] == "human"


@pytest.mark.parametrize("version", VERSIONS)
def test_an_application_whose_store_the_desk_reads(make_desk, place, version):
    set_up = (
        "import sys, langgraph.checkpoint.sqlite as s\nwith s.SqliteSaver.from_conn_string(sys.argv[1]) as x: x.setup()"
    )
    subprocess.run([TOOLS / f"langgraph-{version}/bin/python", "-c", set_up, place.app_store], check=True)
    schema = place.app_sql("SELECT sql FROM sqlite_master")
    check_order(make_desk(checkpoints=place.app_store, resume="application"), version, "sqlite", place.app_store)
    assert place.app_sql("SELECT sql FROM sqlite_master") == schema


@pytest.mark.parametrize("version", VERSIONS)
def test_an_application_that_reports_from_memory(hand_off, version):
    check_order(hand_off(reports=True), version, "memory", "")


@pytest.mark.parametrize("version", VERSIONS)
def test_the_ready_worker(hand_off, version):
    check_order(hand_off(reports=True), version, "memory", "", "worker")


def test_an_application_that_reports_from_mongodb(hand_off, tmp_path):
    with mongodb(tmp_path) as url:
        check_order(hand_off(reports=True), "1.3", "mongodb", url)
