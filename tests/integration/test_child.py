"""A child process that is killed, ends or hangs at any moment."""

import multiprocessing
import os
import random
import signal
import threading
import time

import pytest

from pausedesk.connections.attached.child import Child, Ended, Overran
from pausedesk.errors import Stale


@pytest.fixture
def start():
    children = []
    yield lambda: children.append(Child("forkserver", os.getpid)) or children[-1]
    for child in children:
        child.stop()


def fail(kind):
    raise {"desk": Stale, "other": KeyboardInterrupt}[kind]("It moved on")


def leave_a_process_behind(path):
    if not os.fork():
        while not os.path.exists(path):
            time.sleep(0.05)
    os._exit(0)


def start_a_process():
    (process := multiprocessing.get_context("fork").Process(target=os._exit, args=(5,))).start()
    process.join()
    return process.exitcode


def test_errors_cross_over_and_the_child_goes_on(start):
    child = start()
    with pytest.raises(Stale, match="It moved on"):
        child.call(fail, "desk", seconds=60)
    with pytest.raises(RuntimeError, match=r"(?s)in fail.*KeyboardInterrupt: It moved on"):
        child.call(fail, "other", seconds=60)
    assert child.call(start_a_process, seconds=60) == 5


def test_a_call_that_overruns_has_no_process_left(start):
    (child := start()).call(os.getpid, seconds=60)
    with pytest.raises(Overran):
        child.call(signal.pause, seconds=0.1)
    assert not child.is_alive()


def test_an_end_is_noticed_though_another_process_holds_the_pipe(start, tmp_path):
    try:
        with pytest.raises(Ended, match="exit status 0"):
            start().call(leave_a_process_behind, str(tmp_path / "end"), seconds=60)
    finally:
        (tmp_path / "end").touch()


def test_a_kill_before_during_or_between_calls_is_always_reported_as_one(start):
    dice = random.Random(1)
    for _ in range(20):
        child = start()
        pid = child.call(os.getpid, seconds=60)
        threading.Timer(dice.uniform(0, 0.005), os.kill, (pid, signal.SIGKILL)).start()
        with pytest.raises(Ended, match="Killed"):
            while child.call(os.getpid, seconds=60) == pid:
                time.sleep(dice.choice([0, 0.002]))
