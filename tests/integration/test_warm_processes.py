"""The forked processes in which tests run commands behave like ones that were started afresh."""

import json
import os
import signal
import sys
from subprocess import PIPE

import pytest

from tests.support.places import eventually
from tests.support.warm import WarmProcess

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Commands are forked only on Linux")

PARENT = """
import atexit, json, multiprocessing, os, sys

if __name__ == "__main__":
    atexit.register(print, "ended", file=sys.stderr)
    with multiprocessing.get_context(sys.argv[-1]).Pool(1) as pool:
        print(json.dumps([os.getpid(), pool.apply(os.getpid), pool.apply(os.getcwd), pool.apply(os.getenv, ["GIVEN"])]))
    sys.exit(3)
"""


def start(folder, code, *arguments):
    (script := folder / "script").write_text(code)
    return WarmProcess([script, *arguments], cwd=folder, env=os.environ | {"GIVEN": "yes"}, stdout=PIPE, stderr=PIPE)


@pytest.mark.parametrize("arguments", ["spawn", "forkserver", "fork", "serve forkserver", "serve spawn"])
def test_it_starts_children_that_have_its_folder_and_environment_and_ends_in_order(tmp_path, arguments):
    process = start(tmp_path, PARENT, *arguments.split())
    stdout, stderr = process.communicate()
    assert (process.returncode, stderr.splitlines()[-1]) == (3, "ended"), stderr
    own, child, *surroundings = json.loads(stdout)
    assert (own, child != own, surroundings) == (process.pid, True, [str(tmp_path), "yes"])


def test_a_signal_reaches_it_and_shows_in_its_status(tmp_path):
    with start(tmp_path, "import signal; open('began', 'w').close(); signal.pause()") as process:
        eventually((tmp_path / "began").exists)
        running = process.poll() is None
        process.kill()
    assert (running, process.returncode) == (True, -signal.SIGKILL)
