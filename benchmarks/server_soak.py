"""Questions on a real server, under racing reviewers, killed appliers and a proxy that loses requests and replies.

The checks compare what the graphs say that they were told with what the reviewers say that they saw.
"""

import argparse
import json
import logging
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from ctypes import c_int
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from pausedesk.connections.server import runs
from pausedesk.connections.server.connection import ServerConnection
from pausedesk.connections.server.sendings import Sendings
from pausedesk.errors import Refused, Unavailable
from pausedesk.models.decisions import Decision, Reply
from pausedesk.models.inbox import PauseQuery
from pausedesk.rules.access import OPERATOR
from pausedesk.sections import ServerSettings
from pausedesk.settings import Settings
from pausedesk.store.desk.locks import ThreadLocks
from tests.support.desks import Desk, open_desk
from tests.support.proxy import DROP_REPLY, DROP_REQUEST, PASS, Proxy, starts_a_run
from tests.support.servers import PROGRAMS, Application, Served, serving

# The graphs take turns: one node that asks three times, and two nodes that ask side by side.
QUESTIONS = {"form": 3, "both": 2}
BACKLOG = 12
STALL_SECONDS = 90
TWICE, WRONGLY, LOST = CHECKS = (
    "no question was answered twice",
    "each question got the answer of a reviewer who saw it",
    "every decision was applied, and the desk says so",
)

context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(["pausedesk.bootstrap.desk", "sqlalchemy.dialects.sqlite", "tests.support.servers"])


def review(settings: Settings, name: str, notes: Path) -> None:
    """Answers the oldest question, as all the others do. The answer names the question that was on the screen."""
    who = settings.local_person(name)
    with open_desk(settings) as desk, notes.open("a", buffering=1) as file:
        while True:
            time.sleep(0.3)
            for item in desk.inbox.page(who, PauseQuery(limit=1)).items:
                answer, won = f"{item.title} {name}", False
                with suppress(Unavailable):
                    with suppress(Refused):
                        won = desk.voting.vote(who, item.id, Reply(action="value", value=answer)).decision is not None
                    file.write(json.dumps({"thread": item.thread_id, "answer": answer, "won": won}) + "\n")


def apply(settings: Settings, holding: c_int, careless: bool) -> None:
    logging.disable(logging.ERROR)
    if careless:
        ThreadLocks.hold = lambda *_: nullcontext(lambda: None)
        Sendings.catch_up = lambda *_: True
        runs.STRICT_RESUME.update(dict.fromkeys(runs.STRICT_RESUME, False))
    hold = ServerConnection.hold

    @contextmanager
    def counting(resumer: ServerConnection, thread_id: str) -> Iterator[Any]:
        with hold(resumer, thread_id) as held:
            holding.value += held is not None
            try:
                yield held
            finally:
                holding.value -= held is not None

    ServerConnection.hold = counting
    with open_desk(settings) as desk, desk.background.running():
        time.sleep(3600)


class Soak:
    def __init__(self, app: Application, proxy: Proxy, folder: Path, options: argparse.Namespace) -> None:
        self.app, self.folder, self.options, self.dice = app, folder, options, random.Random(options.seed)
        server = ServerSettings(**app.settings(url=proxy.url, timeout=options.timeout, poll="1s"))
        # Not from the environment or pausedesk.toml, which could name a real database or a place to notify.
        self.settings = Settings.model_construct(home=folder / "home", server=server)
        self.threads: dict[str, str] = {}
        self.appliers: dict[BaseProcess, c_int] = {}
        self.counts: Counter[str] = Counter()
        self.proxy = proxy

    def run(self) -> list[tuple[str, str]]:
        reviewers, found = [], []
        with open_desk(self.settings) as desk:
            # The reviewers only read the index, so it must exist before they open it.
            desk.indexer.catch_up()
            self.proxy.rule = self._fate
            try:
                for number in range(1, self.options.reviewers + 1):
                    reviewers.append(
                        _start(review, self.settings, f"reviewer-{number}", self.folder / f"{number}.notes")
                    )
                for _ in range(self.options.appliers):
                    self._add_applier()
                self._torment(desk)
            except TimeoutError as stall:
                found.append((LOST, str(stall)))
            finally:
                for process in (*reviewers, *self.appliers):
                    process.kill()
                    process.join()
            return [*found, *self._breaches(_decisions(desk))]

    def _fate(self, method: str, path: str) -> str:
        chances = (0.7, 0.25, 0.05) if starts_a_run(method, path) else (0.97, 0.03, 0)
        [fate] = self.dice.choices((PASS, DROP_REPLY, DROP_REQUEST), chances)
        if fate != PASS:
            lost = "replies" if fate == DROP_REPLY else "requests"
            self.counts[f"{lost} lost, of {'resumes' if starts_a_run(method, path) else 'reads'}"] += 1
        return fate

    def _torment(self, desk: Desk) -> None:
        due = Counter(random.Random(self.options.seed).choices(range(self.options.threads), k=self.options.kills))
        for number in range(self.options.threads):
            self._wait_for_backlog(desk, BACKLOG)
            graph = list(QUESTIONS)[number % len(QUESTIONS)]
            self.threads[self.app.start(graph, {"order": f"order-{number}"})] = graph
            for _ in range(due[number]):
                self._kill()
        self._wait_for_backlog(desk, 0)

    def _add_applier(self) -> None:
        holding = context.RawValue(c_int)
        self.appliers[_start(apply, self.settings, holding, self.options.careless)] = holding

    def _kill(self) -> None:
        deadline = time.monotonic() + 2
        while (
            not (busy := [each for each, held in self.appliers.items() if held.value]) and time.monotonic() < deadline
        ):
            time.sleep(0.005)
        victim = self.dice.choice(busy or list(self.appliers))
        time.sleep(self.dice.uniform(0, 0.25))
        victim.kill()
        victim.join()
        self.counts.update({"kills": 1, "kills while holding a thread": int(self.appliers.pop(victim).value > 0)})
        self._add_applier()

    def _wait_for_backlog(self, desk: Desk, limit: int) -> None:
        least, since = sys.maxsize, 0.0
        while True:
            ended = sum(decision.status != "recorded" for decision in _decisions(desk))
            if (backlog := sum(QUESTIONS[graph] for graph in self.threads.values()) - ended) <= limit:
                return
            if backlog < least:
                least, since = backlog, time.monotonic()
            elif time.monotonic() > since + STALL_SECONDS:
                raise TimeoutError(f"{backlog} questions did not move for {STALL_SECONDS} seconds")
            time.sleep(0.2)

    def _breaches(self, decisions: list[Decision]) -> Iterator[tuple[str, str]]:
        notes = [json.loads(line) for file in self.folder.glob("*.notes") for line in file.read_text().splitlines()]
        self.counts.update({"decisions": len(decisions), "races lost": sum(not note["won"] for note in notes)})
        self.counts["decisions tried again"] = sum(decision.attempts > 1 for decision in decisions)
        yield from ((LOST, f"{each.title} is {each.status}") for each in decisions if each.status != "applied")
        for thread_id, graph in self.threads.items():
            effects = self.app.effects(thread_id)
            told = [pair for effect in effects for pair in effect] if graph == "form" else effects
            won = {note["answer"] for note in notes if note["won"] and note["thread"] == thread_id}
            for question, answer in told:
                if answer not in won or not answer.startswith(question):
                    yield WRONGLY, f"{question} got {answer!r}"
            yield from ((TWICE, f"{key} acted {n} times") for key, n in Counter(q for q, _ in told).items() if n > 1)
            sent = Counter(
                mark for run in self.app.runs(thread_id) for mark in runs.ServerRun(run).signature.get("work", ())
            )
            yield from ((TWICE, f"{mark} was in {n} runs") for mark, n in sent.items() if n > 1)
            if len(dict(told)) != QUESTIONS[graph]:
                yield LOST, f"{thread_id} acted on {len(dict(told))} of its {QUESTIONS[graph]} questions"


def _decisions(desk: Desk) -> list[Decision]:
    return desk.inbox.decided(OPERATOR, limit=100_000).items


def _start(work: Callable[..., None], *arguments: object) -> BaseProcess:
    process = context.Process(target=work, args=arguments, daemon=True)
    process.start()
    return process


def soak(served: Served, folder: Path, options: argparse.Namespace) -> tuple[Counter[str], list[tuple[str, str]]]:
    """What happened, and each check that failed with its case."""
    with closing(Proxy(served.url)) as proxy, closing((app := Application(served)).http):
        run = Soak(app, proxy, folder, options)
        return run.counts, run.run()


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.server_soak", description=__doc__)
    parser.add_argument("--server", nargs="+", choices=list(PROGRAMS), default=list(PROGRAMS))
    for name, default in {"threads": 100, "reviewers": 8, "appliers": 3, "kills": 150, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default, metavar="N", help=f"default: {default}")
    parser.add_argument("--timeout", default="2s", help="the setting server.timeout; default: 2s")
    parser.add_argument("--careless", action="store_true", help="no lock, no strict mode, no look at earlier attempts")
    return parser.parse_args(arguments)


def main() -> None:
    options, failed = parse(), False
    for kind in options.server:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pausedesk-soak-")))
            (served := stack.enter_context(serving(kind, folder / "server"))).wait()
            began, (counts, breaches) = time.monotonic(), soak(served, folder, options)
        print(f"{kind}, seed {options.seed}: {time.monotonic() - began:.0f} s")
        print("".join(f"  {name}: {count}\n" for name, count in sorted(counts.items())), end="")
        for check in CHECKS:
            cases = [case for name, case in breaches if name == check]
            print(f"  FAILED {check}: {len(cases)}, such as {cases[0]}" if cases else f"  held   {check}", flush=True)
        failed = failed or bool(breaches)
    sys.exit(failed)


if __name__ == "__main__":
    main()
