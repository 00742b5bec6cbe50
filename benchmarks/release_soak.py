"""Prices change and graphs are redeployed between each question and its answer, in every way of connecting.

A redeploy kills the processes that resume, and starts others with another release: one whose node no longer asks, or
has another name. A server keeps running, and builds the new graph for its next run. The checks compare what the graph
did with what the reviewer saw. All data is generated.
"""

import argparse
import logging
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from datetime import timedelta
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import pausedesk_client
from pausedesk.errors import BadInput, Refused, Unavailable
from pausedesk.graphs.attached import Attached
from pausedesk.models.decisions import Reply
from pausedesk.models.inbox import PauseQuery
from pausedesk.rules.access import OPERATOR
from pausedesk.sections import ServerSettings
from pausedesk.settings import Settings
from tests.support import handing, servers
from tests.support.desks import Desk, open_desk
from tests.support.mishaps import acts_of
from tests.support.places import Place
from tests.support.shop import FIRST, RELEASES, shop_of

WAYS = ("attach", "hand-off", *servers.PROGRAMS)
WRONG, LOST = CHECKS = ("every action is what a reviewer decided, at the price that they saw", "every thread ends")
STALL_SECONDS = 120

context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(["pausedesk.bootstrap.desk", "sqlalchemy.dialects.sqlite", "tests.support.handing"])


def apply(settings: Settings, effects: Path, release: str) -> None:
    os.environ["EFFECTS"] = str(effects)
    logging.disable(logging.ERROR)
    graphs = [] if settings.server.url else [Attached(name="shop", graph=shop_of(release), configurable={})]
    with open_desk(settings, graphs) as desk, desk.background.running():
        time.sleep(3600)


def take(place: Place, url: str, effects: Path, release: str, is_guarded: bool) -> None:
    os.environ["EFFECTS"] = str(effects)
    logging.disable(logging.ERROR)
    graph, desk = shop_of(release), pausedesk_client.Desk(url)
    with place.app_saver() as graph.checkpointer:
        while True:
            with suppress(pausedesk_client.Refused, TimeoutError), desk.next_decision(timeout=0.5) as decision:
                if not is_guarded:
                    sys.modules["pausedesk_client._guard.hooks"].finders.clear()
                graph.invoke(decision.command, {"configurable": {"thread_id": decision.thread_id}})


class Soak:
    def __init__(self, way: str, folder: Path, options: argparse.Namespace, stack: ExitStack, served: Any) -> None:
        self.way, self.options, self.dice = way, options, random.Random(options.seed)
        self.place, self.effects = Place(folder), (served.folder if served else folder) / "effects"
        self.effects.mkdir(exist_ok=True)
        self.app = served and servers.Application(served)
        # Not from the environment or pausedesk.toml, which could name a real database or a place to notify.
        own: dict[str, Any] = {"home": folder / "home", "stuck_after": timedelta(seconds=2)}
        if served:
            stack.enter_context(closing(self.app.http))
            own["server"] = ServerSettings(**self.app.settings(timeout="2s", poll="1s"))
        else:
            own |= {"checkpoints": self.place.app_store, "resume": "application" if way == "hand-off" else "desk"}
        self.settings = Settings.model_construct(**own)
        self.threads = self._start_threads()
        graphs = [Attached(name="shop", graph=shop_of(FIRST), configurable={})] if way == "attach" else []
        self.desk: Desk = stack.enter_context(open_desk(self.settings, graphs))
        self.url = stack.enter_context(handing.serving(self.desk)) if way == "hand-off" else ""
        self.processes: list[BaseProcess] = []
        stack.callback(self._kill)
        self.votes: dict[str, list[Any]] = defaultdict(list)
        self.counts: Counter[str] = Counter()

    def run(self) -> list[tuple[str, str]]:
        for number in range(self.options.releases):
            self._deploy(RELEASES[number % len(RELEASES)])
            # The last votes of a release are left for the next to carry out.
            for wait in (True, False):
                for thread_id in self._review(self.options.threads // self.options.releases + 1):
                    if self.dice.random() < 0.4:
                        self._write(f"{thread_id}.price", str(self.dice.randint(101, 9000)))
                        self.counts["prices changed"] += 1
                self._wait(10 if wait else self.dice.uniform(0, 0.1))
        self._deploy(FIRST)
        # A thread that cannot be read with a release that has gone is read again.
        for thread_id in self.threads:
            with suppress(Unavailable):
                self.desk.indexer.refresh([thread_id])
        end = time.monotonic() + STALL_SECONDS
        while self._unfinished() and time.monotonic() < end:
            self._review(len(self.threads))
            self._wait(5)
        for decision in self.desk.inbox.decided(OPERATOR, limit=100_000).items:
            self.counts[f"decisions {decision.status}{f', {decision.cause}' if decision.cause else ''}"] += 1
        return list(self._breaches())

    def _start_threads(self) -> list[str]:
        self._write("release", FIRST)
        if self.app:
            threads = [self.app.new_thread() for _ in range(self.options.threads)]
            for thread_id in threads:
                self.app.begin(thread_id, "shop", input={"log": []})
            for thread_id in threads:
                self.app.wait(thread_id)
            return threads
        os.environ["EFFECTS"] = str(self.effects)
        threads = [f"order-{number}" for number in range(self.options.threads)]
        with self.place.app_saver() as saver:
            for thread_id in threads:
                shop_of(FIRST).copy({"checkpointer": saver}).invoke({}, {"configurable": {"thread_id": thread_id}})
        return threads

    def _deploy(self, release: str) -> None:
        self._kill()
        self._write("release", release)
        self.counts["redeploys"] += 1
        work, arguments = apply, (self.settings, self.effects, release)
        if self.way == "hand-off":
            work, arguments = take, (self.place, self.url, self.effects, release, not self.options.without_guard)
        self.processes = [context.Process(target=work, args=arguments, daemon=True) for _ in range(2)]
        for process in self.processes:
            process.start()

    def _kill(self) -> None:
        for process in self.processes:
            process.kill()
            process.join()

    def _review(self, limit: int) -> list[str]:
        """Decides what waits, and retries what is in trouble. Gives the threads."""
        with suppress(Unavailable):
            self.desk.indexer.catch_up()
        items = self.desk.inbox.page(OPERATOR, PauseQuery(lanes=("waiting", "trouble"), limit=500)).items
        chosen = self.dice.sample(items, min(limit, len(items)))
        for item in chosen:
            answer = {"approved": self.dice.random() < 0.6, "saw": item.title}
            reply = Reply(action="value", value=answer) if item.status == "waiting" else Reply(action="continue")
            # A thread that went on without its decision has nothing left to retry.
            with suppress(Refused, BadInput, Unavailable):
                self.desk.voting.vote(OPERATOR, item.id, reply)
                self.votes[item.thread_id].append(reply.value)
        return [item.thread_id for item in chosen]

    def _wait(self, seconds: float) -> None:
        """Until every decision has ended."""
        end = time.monotonic() + seconds
        while True:
            time.sleep(min(seconds, 0.1))
            if self.way == "hand-off":
                self.desk.chores["hand-off"].run()
            found = self.desk.inbox.decided(OPERATOR, limit=100_000).items
            if time.monotonic() > end or all(each.status != "recorded" or each.cause for each in found):
                return

    def _write(self, name: str, text: str) -> None:
        (self.effects / "next").write_text(text)
        (self.effects / "next").replace(self.effects / name)

    def _unfinished(self) -> list[str]:
        return [thread_id for thread_id in self.threads if not acts_of(thread_id, self.effects)]

    def _breaches(self) -> Iterator[tuple[str, str]]:
        yield from ((LOST, f"{thread_id} never acted") for thread_id in self._unfinished())
        for thread_id in self.threads:
            for act in acts_of(thread_id, self.effects):
                decided = {"approved": act["approved"], "saw": f"Pay {act.get('price')}?"}
                if decided != next(filter(None, reversed(self.votes[thread_id])), None):
                    yield WRONG, f"{thread_id} acted on {act}, after the votes {self.votes[thread_id]}"


def soak(way: str, folder: Path, options: argparse.Namespace, served: Any = None) -> tuple[Counter[str], list[Any]]:
    """What happened, and each check that failed with its case."""
    with ExitStack() as stack:
        run = Soak(way, folder, options, stack, served)
        return run.counts, run.run()


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.release_soak", description=__doc__)
    parser.add_argument("--way", nargs="+", choices=WAYS, default=WAYS)
    for name, default in {"threads": 200, "releases": 24, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default, metavar="N", help=f"default: {default}")
    parser.add_argument("--without-guard", action="store_true", help="for the hand-off: shows that the checks can fail")
    return parser.parse_args(arguments)


def main() -> None:
    options, failed = parse(), False
    for way in ["hand-off"] if options.without_guard else options.way:
        with ExitStack() as stack:
            folder, served = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pausedesk-soak-"))), None
            if way in servers.PROGRAMS:
                (served := stack.enter_context(servers.serving(way, folder / "server", is_guarded=True))).wait()
            began, (counts, breaches) = time.monotonic(), soak(way, folder, options, served)
        print(f"{way}, seed {options.seed}: {time.monotonic() - began:.0f} s")
        print("".join(f"  {name}: {count}\n" for name, count in sorted(counts.items())), end="")
        for check in CHECKS:
            cases = [case for name, case in breaches if name == check]
            print(f"  FAILED {check}: {len(cases)}, such as {cases[0]}" if cases else f"  held   {check}", flush=True)
        failed = failed or bool(breaches)
    sys.exit(failed)


if __name__ == "__main__":
    main()
