"""The soak's processes: reviewers, who race, and appliers and their runners, which get killed."""

import json
import os
import random
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import timedelta
from multiprocessing import forkserver
from multiprocessing.context import ForkServerProcess
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any
from unittest.mock import patch
from uuid import uuid4

from filelock import FileLock

from benchmarks.soak.interviews import interview
from benchmarks.soak.running import announced
from pausedesk.connections.attached.connection import AttachedConnection
from pausedesk.connections.attached.runners import RunnerPool
from pausedesk.desk.reviews import Review
from pausedesk.errors import AlreadyDecided, BadInput, Refused, Unavailable
from pausedesk.formats import Approval
from pausedesk.models.decisions import Reply
from pausedesk.models.inbox import PauseQuery
from pausedesk.models.people import Person
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import Settings
from tests.support.desks import Desk, open_desk

# Each reviewer picks among so few of the oldest pauses that they keep colliding.
CONTESTED = 4
TIME_LIMIT = timedelta(seconds=8)


@dataclass(frozen=True)
class World:
    folder: Path
    settings: Settings
    seed: int
    locks: bool

    @contextmanager
    def desk(self, **options: Any) -> Iterator[Desk]:
        with ExitStack() as stack:
            desk = None
            while desk is None:
                with _outage():
                    desk = stack.enter_context(open_desk(self.settings, [interview()], **options))
            yield desk

    @contextmanager
    def runner(self) -> Iterator[Desk]:
        """The desk of a runner process, which announces each of its runs."""
        hold = AttachedConnection.hold

        @contextmanager
        def announcing(resumer: AttachedConnection, thread_id: str) -> Iterator[object]:
            with (
                hold(resumer, thread_id if self.locks else uuid4().hex) as held,
                announced(self.folder) if held else nullcontext(),
            ):
                yield held

        _begin(self)
        with patch.object(AttachedConnection, "hold", announcing), self.desk(in_runner=True) as desk:
            yield desk

    def starting_a_runner(self) -> FileLock:
        """An applier that was killed while it talks to the fork server would end that server, which all share."""
        return FileLock(self.folder / "starting", poll_interval=0.002)

    def votes(self) -> list[dict[str, Any]]:
        """What the reviewers noted of their own votes: what they saw, what they said and what they heard."""
        return [json.loads(line) for path in self.folder.glob("*.votes") for line in path.read_text().splitlines()]


def apply(world: World) -> None:
    """Work as `serve` or `worker` does, with runner processes."""

    def start(process: ForkServerProcess) -> None:
        with world.starting_a_runner():
            BaseProcess.start(process)

    _begin(world)
    stop = _until_sigterm()
    with (
        # Runners come from the soak's own fork server. One for each applier would take seconds to start.
        patch.object(forkserver.ForkServer, "ensure_running"),
        patch.object(ForkServerProcess, "start", start),
        patch("pausedesk.connections.attached.in_runners.TIME_LIMIT", TIME_LIMIT),
        closing(RunnerPool(world.runner)) as runners,
        world.desk(pool=runners) as desk,
    ):
        # Starting reads the database too, and may meet its restart.
        while not stop.is_set():
            with _outage(), desk.background.running():
                stop.wait()


def review(world: World, name: str) -> None:
    _begin(world)
    stop, dice = _until_sigterm(), random.Random(f"{world.seed} {name}")
    who = Person(name=name, roles=frozenset({"reviewer"}))
    with world.desk() as desk, (world.folder / f"{name}.votes").open("a", buffering=1) as notes:
        while not stop.wait(dice.uniform(0, 0.3)):
            with _outage(), suppress(Refused):
                for item in dice.sample(page := desk.inbox.page(who, PauseQuery(limit=CONTESTED)).items, len(page)):
                    if (vote := _vote(desk, who, desk.reviews.review(who, item.id), dice)) is not None:
                        print(json.dumps(vote), file=notes)
                        break
                # A run that has been killed three times waits for a person, also in the team that has no reviewer.
                for item in desk.inbox.page(OPERATOR, PauseQuery(lanes=("trouble",), statuses=("failed",))).items:
                    try:
                        desk.voting.vote(OPERATOR, item.id, Reply(action="continue"))
                    except BadInput:
                        if world.locks:
                            raise
                        # Without the lock, a second run can finish a thread whose first failed. Only a notice is left.
                        desk.voting.vote(OPERATOR, item.id, Reply(action="reject", reason="generated"))


def _vote(desk: Desk, who: Person, seen: Review, dice: random.Random) -> dict[str, Any] | None:
    if any(vote.voter == who.name for vote in seen.card.votes):
        return None
    amount = None
    if not isinstance(seen.question, Approval):
        reply = Reply(action="value", value=f"{seen.pause.value}: {who.name}")
    elif (roll := dice.random()) < 0.2:
        reply = Reply(action="reject", reason="generated")
    elif roll < 0.3:
        amount = dice.randint(1, 9) * 100
        reply = Reply(action="approve", amount=str(amount // 100), reason="generated")
    else:
        reply, amount = Reply(action="approve"), seen.question.request.amount
    vote = {"pause": seen.pause.id, "thread": seen.pause.thread_id, "voter": who.name, "amount": amount}
    # Reading takes a moment, in which the question can be answered and the next one asked.
    time.sleep(dice.uniform(0, 0.05))
    try:
        heard = "decided" if desk.voting.vote(who, seen.pause.id, reply).decision else "counted"
    except Refused as refusal:
        heard = "lost" if isinstance(refusal, AlreadyDecided) else "refused"
    except Unavailable:
        heard = "nothing"
    return vote | {"answer": reply.value, "heard": heard}


def _begin(world: World) -> None:
    with (world.folder / "log").open("a") as log:
        os.dup2(log.fileno(), sys.stderr.fileno())


def _until_sigterm() -> threading.Event:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    return stop


@contextmanager
def _outage() -> Iterator[None]:
    try:
        yield
    except Unavailable:
        time.sleep(0.2)
