"""`Resumer`: a connection that can hold a thread and run it. `Steps` decides what is to run."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Protocol

from pausedesk.models.decisions import Launch
from pausedesk.models.runs import OnStep, Resumption, Run
from pausedesk.models.threads import Pause, Thread


class Resumer(Protocol):
    @property
    def graphs(self) -> Collection[str]:
        """The names of the graphs whose recorded work it can do."""

    def hold(self, thread_id: str) -> AbstractContextManager["HeldThread | None"]:
        """Lock the thread against every other holder. Gives None if another has it."""


class HeldThread(Protocol):
    """A run goes on until the thread pauses or ends.

    `Unavailable` means that it was cut off through no fault of the graph, and can be finished later.
    """

    def start(self, launch: Launch, earlier: Thread | None, on_step: OnStep | None = None) -> Run:
        """Run the launch's input, on a new thread or on a finished one. For a re-run, only make its copy."""

    def resume(self, thread: Thread, order: Resumption) -> Run:
        """Run the thread on. It must not get past a question whose node did not take its answer."""

    def withdraw(self, thread: Thread, pause: Pause) -> None:
        """Take back the last answer of a failed node, so that its question stands again. Nothing runs."""
