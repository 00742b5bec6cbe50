"""Starts `pausedesk` commands quickly, by forking them from a process that has already done the slow imports.

A new interpreter spends about two seconds on imports before a command begins, and the tests run hundreds of commands.
A forked command is still a real process, with its own id, folder, environment, streams and exit status. It runs the
installed `pausedesk` script and ends as any interpreter does. It is not a `multiprocessing` child, so it may start
children of its own in any way. The fork server that `serve` and `worker` start for their runners is warm too.

This file is both sides: tests import it, and it runs as a script to be the process that forks.
"""

import atexit
import fcntl
import gc
import importlib
import json
import multiprocessing.util
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from select import select

PRELOADED = (
    "pausedesk.cli",
    "pausedesk.bootstrap.preload",
    "pausedesk.dashboard.server",
    "alembic.command",
    "altair",
    "anyio._backends._asyncio",
    "langgraph.checkpoint.postgres",
    "pandas",
    "sqlalchemy.dialects.postgresql.psycopg",
    "sqlalchemy.dialects.sqlite",
    "uvicorn",
)
SETTING_PREFIXES = ("PAUSEDESK_", "LANGGRAPH_", "STRIPE_")
_ENVIRONMENT = dict(os.environ)


class WarmProcess:
    """Offers the part of `subprocess.Popen` that the tests use. A stream is PIPE, a file or a file descriptor."""

    def __init__(self, command, *, cwd, env, stdout, stderr):
        self.returncode, self._pipes = None, [None, None]
        self._link, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        descriptors, lent = [far_end.fileno()], []
        for at, stream in enumerate((stdout, stderr)):
            if stream == subprocess.PIPE:
                reader, stream = os.pipe()
                self._pipes[at] = os.fdopen(reader)
                lent.append(stream)
            descriptors.append(stream if isinstance(stream, int) else stream.fileno())
        request = {"command": [str(word) for word in command], "cwd": str(cwd), "env": dict(env)}
        with far_end:
            socket.send_fds(_forker(), [json.dumps(request).encode()], descriptors)
        for descriptor in lent:
            os.close(descriptor)
        self.pid = int(self._link.recv(32))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pipe in filter(None, self._pipes):
            pipe.close()
        self.wait()

    def poll(self):
        if self.returncode is None and select([self._link], [], [], 0)[0]:
            self.wait()
        return self.returncode

    def wait(self):
        if self.returncode is None:
            with self._link:
                self.returncode = int(self._link.recv(32))
        return self.returncode

    def communicate(self):
        # Both pipes are read at once, because the command would block on a full one.
        with self, ThreadPoolExecutor(2) as pool:
            return tuple(pool.map(lambda pipe: pipe and pipe.read(), self._pipes))

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@cache
def _forker():
    """A socket to the process that forks. That process starts on first use, and ends when the socket closes."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    # With -P, the other files of this folder cannot shadow a module that the product imports.
    command = [sys.executable, "-P", __file__, str(theirs.fileno())]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # It outlives the test that happens to start it, so it takes neither that test's folder nor its variables.
    env = {name: text for name, text in _ENVIRONMENT.items() if not name.startswith(SETTING_PREFIXES)}
    with theirs, tempfile.TemporaryDirectory() as empty:
        process = subprocess.Popen(command, cwd=empty, env=env, pass_fds=[theirs.fileno()], text=True, **streams)
        assert ours.recv(32) == b"ready", process.communicate()[0]
    atexit.register(process.communicate)
    atexit.register(ours.close)
    return ours


def scan_for_components_once():
    """Streamlit reads every installed package's metadata whenever it starts, and always finds the same."""
    from streamlit.components.v2 import manifest_scanner

    found = manifest_scanner.scan_component_manifests()
    manifest_scanner.scan_component_manifests = lambda: found


def _serve(requests):
    """Fork for each request. Only the command's own process returns from here, with its request."""
    gc.disable()
    for name in PRELOADED:
        importlib.import_module(name)
    scan_for_components_once()
    # Without this, each child's garbage collector would touch, and so copy, every page of the imported modules.
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests.send(b"ready")
    while True:
        message, descriptors, _, _ = socket.recv_fds(requests, 2**18, 3)
        if not message:
            os._exit(0)
        if os.fork() == 0:
            requests.close()
            _fork_and_report(*descriptors)
            return json.loads(message)
        for descriptor in descriptors:
            os.close(descriptor)


def _fork_and_report(link, stdout, stderr):
    """Only a parent learns an exit status, so each command has a parent that waits for it and tells the test."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if (pid := os.fork()) == 0:
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        for descriptor in (link, stdout, stderr):
            os.close(descriptor)
        return
    try:
        os.close(stdout)
        os.close(stderr)
        os.write(link, b"%d" % pid)
        os.write(link, b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def _keep_a_fork_server_ready():
    """Fork now, before there is any thread or database. That copy stands in for `multiprocessing`'s new interpreter."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if (pid := os.fork()) == 0:
        ours.close()
        try:
            _become_the_fork_server(theirs)
        finally:
            os._exit(0)
    theirs.close()
    spawn = multiprocessing.util.spawnv_passfds

    def spawn_or_wake(program, arguments, descriptors):
        if "multiprocessing.forkserver" not in arguments[-1]:
            return spawn(program, arguments, descriptors)
        multiprocessing.util.spawnv_passfds = spawn
        request = [arguments[-1], descriptors, os.getcwd(), dict(os.environ)]
        with ours:
            socket.send_fds(ours, [json.dumps(request).encode()], descriptors)
        return pid

    multiprocessing.util.spawnv_passfds = spawn_or_wake


def _become_the_fork_server(link):
    with link:
        message, received, _, _ = socket.recv_fds(link, 2**18, 8)
    if not message:
        return
    code, numbers, cwd, env = json.loads(message)
    # The code names the descriptors by their numbers in the parent, and they may have arrived under each other's.
    aside = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, max(numbers) + 1) for descriptor in received]
    for descriptor in received:
        os.close(descriptor)
    for descriptor, number in zip(aside, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    _move_to(cwd, env)
    exec(code, {})


def _move_to(cwd, env):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)


def _run(command, cwd, env):
    if command[1:2] in (["serve"], ["worker"]):
        _keep_a_fork_server_ready()
    _move_to(cwd, env)
    sys.stdout.reconfigure(line_buffering=sys.stdout.isatty())
    sys.argv = command
    sys.path.insert(0, os.path.dirname(command[0]))
    runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    _run(**_serve(socket.socket(fileno=int(sys.argv[1]))))
