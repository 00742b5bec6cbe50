"""The ready worker under rolling restarts, a `prepare` that fails, and a desk that gets killed and restarted."""

import logging
import os
import random
import time
from collections import Counter
from collections.abc import Iterator
from multiprocessing.process import BaseProcess
from typing import Any

from benchmarks.soak import hand_off
from benchmarks.soak.hand_off import ASTRAY, CRASH, LOST, STALL_SECONDS
from benchmarks.soak.interviews import interview
from pausedesk_client import Decision, Desk
from tests.support.places import Place

ACTED_TWICE = "no action ran twice"
PERSON = "no decision needed a person"
UNCLEAN = "each worker exited 0 on SIGTERM"
FAULTS = 0.05


def work(place: Place, url: str) -> None:
    def prepare(decision: Decision) -> dict[str, Any]:
        has_failed = random.random() < FAULTS
        with (place.folder / f"{os.getpid()}.prepared").open("a") as notes:
            print("failed" if has_failed else time.time(), file=notes)
        if has_failed:
            raise ConnectionError("The context could not be loaded")
        return {}

    logging.disable()
    graph = interview().graph
    with place.app_saver() as graph.checkpointer:
        Desk(url).work({"interview": graph}, prepare=prepare)


class Soak(hand_off.Soak):
    name, checks = "ready worker", (ACTED_TWICE, PERSON, UNCLEAN, LOST, ASTRAY, CRASH)
    stuck_after, work = "10m", staticmethod(work)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.replaced: list[BaseProcess] = []

    def figures(self) -> dict[str, int]:
        failed = sum(path.read_text().count("failed") for path in self.place.folder.glob("*.prepared"))
        return {
            "workers replaced": len(self.replaced),
            "of them in mid-run": self.in_mid_run,
            "runs that did not start": failed,
            "desk restarts": self.restarts,
        }

    def _input(self, name: str) -> dict[str, Any]:
        return super()._input(name) | {"actions": str(self.place.folder / "actions")}

    def _kill_taker(self) -> None:
        """Start a new worker, and send SIGTERM to the one that has begun a run last."""
        end = time.monotonic() + STALL_SECONDS
        while not (began := {taker: at for taker in self.takers if (at := self._last_run(taker))}):
            self._review()
            time.sleep(0.05)
            if time.monotonic() > end or all(len(self._answers(name)) == hand_off.QUESTIONS for name in self.open):
                return
        victim = max(began, key=began.__getitem__)
        self.takers[self.takers.index(victim)] = self._start_taker()
        victim.terminate()
        self.in_mid_run += time.time() - began[victim] < 0.2
        self.replaced.append(victim)

    def _last_run(self, taker: BaseProcess) -> float:
        notes = self.place.folder / f"{taker.pid}.prepared"
        return (
            max((float(it) for it in notes.read_text().split() if it != "failed"), default=0) if notes.exists() else 0
        )

    def _breaches(self, statuses: dict[int, str]) -> Iterator[tuple[str, str]]:
        yield from super()._breaches(statuses)
        for action, times in Counter((self.place.folder / "actions").read_text().splitlines()).items():
            if times > 1:
                yield ACTED_TWICE, f"{action} ran {times} times"
        for number, vote in self.votes.items():
            if vote["action"] == "continue" or statuses.get(number) != "applied":
                yield PERSON, f"decision {number} is {statuses.get(number)}: {vote}"
        for worker in self.replaced:
            worker.join(STALL_SECONDS)
            if worker.exitcode != 0:
                yield UNCLEAN, f"one ended with {worker.exitcode}"
                worker.kill()
