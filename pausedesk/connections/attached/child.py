"""A child process that calls functions for its parent, one at a time.

It is no pool, because a pool whose process ends between two calls is broken for good or starts another unasked.
"""

import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from pausedesk.errors import DeskError

GRACE_SECONDS = 3
LOOK_SECONDS = 0.1

_to_parent: Connection


class Ended(Exception):
    """The process ended before it had answered. The message says how."""


class Overran(Exception):
    """The call reached its time limit, and the process has been killed."""


class Child:
    def __init__(self, start_method: str, begin: Callable[[], None]) -> None:
        """`begin` is called in the child, before anything else."""
        context: Any = multiprocessing.get_context(start_method)
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, begin))
        with theirs:
            self._process.start()

    def call(
        self,
        function: Callable[..., Any],
        *arguments: str,
        seconds: float,
        hear: Callable[[Any], None] = lambda _: None,
    ) -> Any:
        """A `DeskError` of the function's is raised here too, and any other error as a `RuntimeError`.

        `hear` gets whatever the function passes to `tell`, even if the process ends right afterwards.
        """
        deadline = time.monotonic() + seconds
        try:
            self._pipe.send((function, arguments))
            while self._has_message_by(deadline):
                kind, value = self._pipe.recv()
                if kind != "news":
                    break
                hear(value)
            else:
                self.stop(grace=0)
                raise Overran(f"no answer within {seconds:g} seconds")
        except (EOFError, OSError):
            self._process.join(GRACE_SECONDS)
            self.stop(grace=0)
            # Another thread that stops the process may have collected its status, and not stored it yet.
            if (status := self._process.exitcode) is None:
                raise Ended("stopped") from None
            raise Ended(signal.strsignal(-status) if status < 0 else f"exit status {status}") from None
        if kind == "error":
            raise value
        return value

    def is_alive(self) -> bool:
        return bool(self._process.is_alive())

    def terminate(self) -> None:
        self._process.terminate()

    def stop(self, grace: float = GRACE_SECONDS) -> None:
        """Returns once the process has ended."""
        self._process.terminate()
        self._process.join(grace)
        self._process.kill()
        self._process.join()

    def _has_message_by(self, deadline: float) -> bool:
        """Raises `EOFError` if the process ends first."""
        # The pipe alone cannot tell that the child has ended: a process that it forked may hold the other end.
        while not self._pipe.poll(LOOK_SECONDS):
            if not self.is_alive() and not self._pipe.poll():
                raise EOFError
            if time.monotonic() > deadline:
                return False
        return True


def tell(news: object) -> None:
    """For a function that a child is calling."""
    _to_parent.send(("news", news))


def _serve(pipe: Connection, begin: Callable[[], None]) -> None:
    global _to_parent
    _to_parent = pipe

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    # Ctrl-C reaches the whole process group, and it is for the parent to say what happens then.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    begin()
    with suppress(EOFError, OSError):
        while True:
            function, arguments = pipe.recv()
            pipe.send(_outcome(function, arguments))
    os._exit(1)


def _outcome(function: Callable[..., Any], arguments: tuple[str, ...]) -> tuple[str, Any]:
    try:
        return "result", function(*arguments)
    except DeskError as error:
        return "error", error
    except BaseException:
        return "error", RuntimeError(f"In a child process:\n{traceback.format_exc()}")
