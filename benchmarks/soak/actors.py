"""The soak's processes: reviewers, who race, and appliers, which get killed."""

import json
import os
import random
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from ctypes import c_int
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict
from unittest.mock import patch
from uuid import uuid4

from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from benchmarks.soak.provider import FaultyProvider
from pausedesk.bootstrap.desk import Desk
from pausedesk.bootstrap.wiring import open_desk
from pausedesk.desk.inbox import Review
from pausedesk.errors import AlreadyDecided, Refused, Unavailable
from pausedesk.formats import Approval
from pausedesk.graphs.registry import Attached
from pausedesk.graphs.resumer import LocalResumer
from pausedesk.models.decisions import Reply
from pausedesk.models.inbox import PauseQuery
from pausedesk.models.people import Person
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import Settings

QUESTIONS = 3
# Each reviewer picks among so few of the oldest pauses that they keep colliding.
CONTESTED = 4


class Interview(TypedDict):
    name: str
    answers: list[str]


def interview() -> Attached:
    """A refund asks once, so it could not show an answer that went astray. Two of these share an interrupt id."""

    def two(state: Interview) -> dict[str, Any]:
        return {"answers": [interrupt(f"{state['name']}, question {number}") for number in (1, 2)]}

    def third(state: Interview) -> dict[str, Any]:
        return {"answers": [*state["answers"], interrupt(f"{state['name']}, question 3")]}

    inner = StateGraph(Interview).add_node(two).add_edge(START, "two").compile()
    outer = StateGraph(Interview).add_node("inner", inner).add_node(third)
    return Attached(name="interview", graph=outer.add_edge(START, "inner").add_edge("inner", "third").compile())


@dataclass(frozen=True)
class World:
    folder: Path
    settings: Settings
    seed: int
    without: frozenset[str]

    @property
    def provider(self) -> FaultyProvider:
        return FaultyProvider(self.folder / "provider.sqlite", self.seed, idempotent="idempotency" not in self.without)

    @contextmanager
    def desk(self) -> Iterator[Desk]:
        with ExitStack() as stack:
            stack.enter_context(patch("pausedesk.refunds.plugin.provider_for", return_value=self.provider))
            desk = None
            while desk is None:
                with _outage():
                    desk = stack.enter_context(open_desk(self.settings, [interview()]))
            if "lock" in self.without:
                hold = LocalResumer.hold
                stack.enter_context(patch.object(LocalResumer, "hold", lambda it, _: hold(it, uuid4().hex)))
            yield desk

    def votes(self) -> list[dict[str, Any]]:
        """What the reviewers noted of their own votes: what they saw, what they said and what they heard."""
        return [json.loads(line) for path in self.folder.glob("*.votes") for line in path.read_text().splitlines()]


def apply(world: World, holding: c_int) -> None:
    """Work as `serve` or `worker` does. `holding` tells the killer how many threads are in mid-run here."""
    stop, held = _begin(world), set()
    with world.desk() as desk:
        hold = LocalResumer.hold

        @contextmanager
        def counted(resumer: LocalResumer, thread_id: str) -> Iterator[object]:
            with hold(resumer, thread_id) as saver:
                held.add(saver)
                holding.value = len(held - {None})
                try:
                    yield saver
                finally:
                    held.discard(saver)
                    holding.value = len(held - {None})

        with patch.object(LocalResumer, "hold", counted), desk.background.running():
            stop.wait()


def review(world: World, name: str) -> None:
    stop, dice = _begin(world), random.Random(f"{world.seed} {name}")
    who = Person(name=name, roles=frozenset({"reviewer"}))
    with world.desk() as desk, (world.folder / f"{name}.votes").open("a", buffering=1) as notes:
        while not stop.wait(dice.uniform(0, 0.3)):
            with _outage(), suppress(Refused):
                for item in dice.sample(page := desk.inbox.page(who, PauseQuery(limit=CONTESTED)).items, len(page)):
                    if (vote := _vote(desk, who, desk.inbox.review(who, item.id), dice)) is not None:
                        print(json.dumps(vote), file=notes)
                        break
                # A run that has been killed three times waits for a person, also in the team that has no reviewer.
                for item in desk.inbox.page(OPERATOR, PauseQuery(lanes=("trouble",), statuses=("failed",))).items:
                    desk.voting.vote(OPERATOR, item.id, Reply(action="continue"))


def _vote(desk: Desk, who: Person, seen: Review, dice: random.Random) -> dict[str, Any] | None:
    if any(vote.voter == who.name for vote in seen.votes):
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


def _begin(world: World) -> threading.Event:
    with (world.folder / "log").open("a") as log:
        os.dup2(log.fileno(), sys.stderr.fileno())
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    return stop


@contextmanager
def _outage() -> Iterator[None]:
    try:
        yield
    except Unavailable:
        time.sleep(0.2)
