"""The hand-off under racing takers that get killed, and a desk that gets killed and restarted.

The witnesses are the takers' own notes, the reviewer's own notes and the threads' final states.
"""

import argparse
import json
import multiprocessing
import os
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import httpx

from benchmarks.soak.interviews import QUESTIONS, interview
from pausedesk_client import Desk
from tests.support.places import Place, wait_for_server
from tests.support.postgres import Postgres, free_port

TWICE = "no answer given out twice without a person's act"
LOST = "no decision lost"
ASTRAY = "none reaches another question"
CRASH = "no unexpected error"
CHECKS = (TWICE, LOST, ASTRAY, CRASH)

BACKLOG, STALL_SECONDS, KILLS_PER_RESTART = 20, 120, 30
STUCK_AFTER = "3s"
context = multiprocessing.get_context("forkserver")


def take(place: Place, url: str) -> None:
    """Work as an application's process does. It notes each decision as soon as it has it, and again once it is done."""
    graph, desk = interview().graph, Desk(url)
    with (
        place.app_saver() as graph.checkpointer,
        (place.folder / f"{os.getpid()}.takes").open("a", buffering=1) as notes,
    ):
        while True:
            with desk.next_decision() as decision:
                print(json.dumps([decision.id, decision.thread_id, decision.answer]), file=notes)
                time.sleep(random.uniform(0, 0.05))
                graph.invoke(decision.command, {"configurable": {"thread_id": decision.thread_id}})
            print("null", file=notes)


class Soak:
    name, checks, stuck_after, work = "hand-off", CHECKS, STUCK_AFTER, staticmethod(take)

    def __init__(self, place: Place, options: argparse.Namespace, stack: ExitStack) -> None:
        self.place, self.options, self.dice = place, options, random.Random(options.seed)
        self.url, self.log = f"http://127.0.0.1:{free_port()}", place.folder / "log"
        headers = {"Pausedesk-Person": "reviewer-1"}
        self.http = stack.enter_context(httpx.Client(base_url=f"{self.url}/api/v1/", headers=headers, timeout=60))
        self.graph = interview().graph
        self.graph.checkpointer = stack.enter_context(place.app_saver())
        self.takers: list[BaseProcess] = []
        self.open: set[str] = set()
        self.votes: dict[int, dict[str, Any]] = {}
        """What the reviewer did, by the id of its decision."""
        self.restarts = self.in_mid_run = 0

    def run(self) -> Iterator[tuple[str, str]]:
        self._start_desk()
        try:
            self.takers = [self._start_taker() for _ in range(self.options.takers)]
            self._torment()
        except TimeoutError as stall:
            yield LOST, str(stall)
        finally:
            yield from ((CRASH, "a taker ended by itself") for taker in self.takers if not taker.is_alive())
            for taker in self.takers:
                taker.kill()
            statuses = dict(self._statuses())
            self.desk.kill()
            self.desk.wait()
        yield from self._breaches(statuses)

    def figures(self) -> dict[str, int]:
        return {"kills": self.options.kills, "kills in mid-run": self.in_mid_run, "desk restarts": self.restarts}

    def _torment(self) -> None:
        threads, kills = self.options.threads, 0
        due = Counter(self.dice.choices(range(threads), k=self.options.kills))
        for number in range(threads):
            self._review_until(BACKLOG)
            self.graph.invoke(
                self._input(f"Q{number}"), _config(f"Q{number}") | {"metadata": {"graph_id": "interview"}}
            )
            self.open.add(f"Q{number}")
            for _ in range(due[number]):
                self._review()
                self._kill_taker()
                if (kills := kills + 1) % min(KILLS_PER_RESTART, self.options.kills) == 0:
                    self._review()
                    self.desk.kill()
                    self.desk.wait()
                    self._start_desk()
                    self.restarts += 1
        self._review_until(0)
        end = time.monotonic() + STALL_SECONDS
        while {"recorded", "taken"} & {status for _, status in self._statuses()} and time.monotonic() < end:
            time.sleep(0.2)

    def _input(self, name: str) -> dict[str, Any]:
        return {"name": name, "answers": []}

    def _review_until(self, backlog: int) -> None:
        end = time.monotonic() + STALL_SECONDS
        while len(self.open) > backlog:
            self._review()
            time.sleep(0.05)
            self.open -= {name for name in self.open if len(self._answers(name)) == QUESTIONS}
            if time.monotonic() > end:
                raise TimeoutError(f"{sorted(self.open)} did not move for {STALL_SECONDS} seconds")

    def _review(self) -> None:
        """Answer what waits. Like a careful person, offer a decision again only if no living taker is at its thread."""
        for pause in self.http.get("pauses", params={"status": ["waiting", "stopped", "failed"]}).json()["items"]:
            vote: dict[str, Any] = {"action": "value", "value": f"{pause['value']}: {self.dice.random()}"}
            if pause["kind"] != "question":
                vote = {"action": "continue"}
                if pause["thread_id"] in self._held().values():
                    continue
            response = self.http.post(f"pauses/{pause['id']}/votes", json=vote)
            if response.status_code not in (404, 409):
                self.votes[response.raise_for_status().json()["decision"]["id"]] = vote | {"thread": pause["thread_id"]}

    def _held(self) -> dict[BaseProcess, str]:
        """The thread of each living taker that has one."""
        last = {taker: self._notes(self.place.folder / f"{taker.pid}.takes")[-1:] for taker in self.takers}
        return {taker: notes[0][1] for taker, notes in last.items() if notes and notes[0]}

    def _kill_taker(self) -> None:
        time.sleep(self.dice.uniform(0, 0.1))
        victim = self.dice.choice(list(held := self._held()) or self.takers)
        victim.kill()
        victim.join()
        self.in_mid_run += victim in held
        self.takers[self.takers.index(victim)] = self._start_taker()

    def _start_taker(self) -> BaseProcess:
        (process := context.Process(target=self.work, args=(self.place, self.url), daemon=True)).start()
        return process

    def _start_desk(self) -> None:
        arguments = ("serve", "--resume", "application", "--port", self.url.rpartition(":")[2])
        with self.log.open("a") as log:
            options = {"env": {"PAUSEDESK_STUCK_AFTER": self.stuck_after}, "stdout": log, "stderr": log}
            self.desk = self.place.start(*arguments, foreign=True, **options)
        wait_for_server(self.url, self.desk, self.log)

    def _statuses(self) -> Iterator[tuple[int, str]]:
        page = {"next": "0"}
        while (page := self.http.get("decisions", params={"after": page["next"], "limit": 500}).json())["items"]:
            yield from ((item["id"], item["status"]) for item in page["items"])

    def _answers(self, name: str) -> list[str]:
        return list(self.graph.get_state(_config(name)).values["answers"])

    def _notes(self, path: Path) -> list[Any]:
        with suppress(FileNotFoundError):
            return [json.loads(line) for line in path.read_text().splitlines()]
        return []

    def _breaches(self, statuses: dict[int, str]) -> Iterator[tuple[str, str]]:
        taken = [note for path in self.place.folder.glob("*.takes") for note in self._notes(path) if note]
        for number, times in Counter(note[0] for note in taken).items():
            if times > 1 or number not in self.votes:
                yield TWICE, f"decision {number} was given out {times} times, for the vote {self.votes.get(number)}"
        for number, vote in self.votes.items():
            if statuses.get(number) not in ("applied", "failed", "stale"):
                yield LOST, f"decision {number} is {statuses.get(number)}: {vote}"
        for name in (f"Q{number}" for number in range(self.options.threads)):
            given = [vote["value"] for vote in self.votes.values() if vote["thread"] == name and "value" in vote]
            if len(answers := self._answers(name)) < QUESTIONS:
                yield LOST, f"{name} ended with {answers}"
            elif not all(answer.startswith(f"{name}, question {at}:") for at, answer in enumerate(answers, 1)):
                yield ASTRAY, f"{name} got {answers}"
            elif answers != given:
                yield LOST, f"{name} was given {given}, and got {answers}"
        yield from ((CRASH, f"Traceback{trace}") for trace in self.log.read_text().split("Traceback")[1:])


def _config(name: str) -> Any:
    return {"configurable": {"thread_id": name}}


def soak(database: str, options: argparse.Namespace, kind: type[Soak] = Soak) -> bool:
    """Run on one database, print what happened, and say whether every check held."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pausedesk-soak-")))
        url = stack.enter_context(Postgres(fsync=True)).url() if database == "postgres" else None
        run, began = kind(Place(folder, url, url), options, stack), time.monotonic()
        breaches, figures = list(run.run()), run.figures()
    retries = sum(vote["action"] == "continue" for vote in run.votes.values())
    print(f"{database}, {kind.name}, seed {options.seed}: {time.monotonic() - began:.0f} s")
    print(f"  answers: {len(run.votes) - retries}\n  offered again or continued by a person: {retries}")
    for name, figure in figures.items():
        print(f"  {name}: {figure}")
    for check in kind.checks:
        cases = [case for failed, case in breaches if failed == check]
        print(f"  FAILED {check}: {len(cases)}, such as {cases[0]}" if cases else f"  held   {check}", flush=True)
    return not breaches
