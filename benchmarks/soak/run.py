"""Refunds under racing reviewers, killed appliers, provider faults and a PostgreSQL restart. All data is generated.

The seed fixes the refunds, the faults and each process's choices. How the processes interleave is up to the machine.
"""

import argparse
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from ctypes import c_int
from multiprocessing.process import BaseProcess
from pathlib import Path

from benchmarks.soak import actors, hand_off
from benchmarks.soak.actors import World
from benchmarks.soak.checks import CHECKS, CRASH, LOST, Breach, breaches, reopened
from pausedesk.bootstrap.desk import Desk
from pausedesk.models.inbox import PauseQuery
from pausedesk.models.people import Person
from pausedesk.models.refunds import Payment
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import Settings
from tests.support.postgres import Postgres
from tests.support.records import records

# Work is handed out no faster than it is done, so that the kills are spread over all of it.
BACKLOG = 40
STALL_SECONDS = 120
REFUNDS_PER_INTERVIEW = 10

context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(
    [
        "benchmarks.soak.checks",
        "benchmarks.soak.hand_off",
        "pausedesk.applying.shared",
        "pausedesk.store.checkpoints.postgres",
        "sqlalchemy.dialects.postgresql",
        "sqlalchemy.dialects.sqlite",
    ]
)


class Soak:
    def __init__(self, world: World, desk: Desk, options: argparse.Namespace, postgres: Postgres | None) -> None:
        self.world, self.desk, self.options, self.postgres = world, desk, options, postgres
        self.dice = random.Random(world.seed)
        self.refunds: dict[str, int | None] = {}
        self.interviews: list[str] = []
        self.reviewers: list[BaseProcess] = []
        self.appliers: dict[BaseProcess, c_int] = {}
        self.in_mid_run = 0

    def run(self) -> list[Breach]:
        found = []
        self.desk.indexer.catch_up()
        try:
            for number in range(1, self.options.reviewers + 1):
                self.reviewers.append(_start(actors.review, self.world, f"reviewer-{number}"))
            for _ in range(self.options.appliers):
                self._add_applier()
            self._torment()
        except TimeoutError as stall:
            found.append((LOST, str(stall)))
        finally:
            for process in (processes := [*self.reviewers, *self.appliers]):
                process.terminate()
            for process in processes:
                process.join(STALL_SECONDS)
                if process.exitcode is None:
                    found.append((CRASH, "a process did not end on SIGTERM"))
                    process.kill()
        return [*found, *breaches(self.world, self.desk, self.refunds, self.interviews)]

    def figures(self) -> dict[str, object]:
        heard, threads = Counter(vote["heard"] for vote in self.world.votes()), [*self.refunds, *self.interviews]
        decisions = [decision for name in threads for decision in records(self.desk).decisions.of_thread(name)]
        launches = [launch for name in threads for launch in records(self.desk).launches.of_thread(name)]
        return {
            "refunds": len(self.refunds),
            "three-question threads": len(self.interviews),
            "decisions": len(decisions),
            "races lost": heard["lost"],
            "payouts": len(list(self.world.provider.payouts())),
            "provider faults": ", ".join(f"{n} {fault}" for fault, n in self.world.provider.faults().items()),
            "kills": self.options.kills,
            "kills in mid-run": self.in_mid_run,
            "decisions tried again": sum(decision.attempts > 1 for decision in decisions),
            "launches tried again": sum(launch.attempts > 1 for launch in launches),
            "retries after three kills": sum(decision.verdict == "continue" for decision in decisions),
            "asked again after three kills": sum(map(reopened, decisions)),
            "database restarts": int(self.postgres is not None),
        }

    def _torment(self) -> None:
        refunds, kills = self.options.refunds, self.options.kills
        due = Counter(random.Random(self.world.seed).choices(range(refunds), k=kills))
        for number in range(refunds):
            self._wait_for_backlog(BACKLOG)
            self._launch(number)
            for _ in range(due[number]):
                self._kill()
            if self.postgres and number == refunds // 2:
                self._busy_applier()
                self.postgres.stop()
                time.sleep(2)
                self.postgres.start()
        self._wait_for_backlog(0)

    def _launch(self, number: int) -> None:
        dice, launch, name = random.Random(f"{self.world.seed} {number}"), self.desk.launcher.launch, f"R{number}"
        # Automatic, one reviewer, or two.
        pounds = dice.randint(*dice.choices([(10, 25), (26, 1000), (1001, 2000)], [1, 8, 1])[0])
        # A few belong to a team that no reviewer is in. They must stay unpaid, and they give the index some pauses.
        team = "nobody" if pounds > 25 and number % 25 == 1 else None
        payment = Payment(payment_id=name, customer_id=f"customer-{number}", amount=5000_00, currency="GBP")
        records(self.desk).ledger.add_payments([payment])
        given = {"request_id": name, "payment_id": name, "amount": str(pounds), "currency": "GBP"}
        launch(OPERATOR, "refund", given, thread_id=name, team=team)
        self.refunds[name] = None if team else pounds * 100
        if number % REFUNDS_PER_INTERVIEW == 0:
            self.interviews.append(name := f"Q{number}")
            launch(OPERATOR, "interview", {"name": name, "answers": []}, thread_id=name)

    def _add_applier(self) -> None:
        holding = context.RawValue(c_int)
        self.appliers[_start(actors.apply, self.world, holding)] = holding

    def _busy_applier(self) -> BaseProcess:
        """Any applier, if none has work for a while."""
        deadline = time.monotonic() + 2
        while not (busy := [process for process, holding in self.appliers.items() if holding.value]):
            if time.monotonic() > deadline:
                break
            time.sleep(0.005)
        return self.dice.choice(busy or list(self.appliers))

    def _kill(self) -> None:
        victim = self._busy_applier()
        time.sleep(self.dice.uniform(0, 0.15))
        victim.kill()
        victim.join()
        self.in_mid_run += self.appliers.pop(victim).value > 0
        self._add_applier()

    def _wait_for_backlog(self, limit: int) -> None:
        desk, least, since = self.desk, sys.maxsize, 0.0
        waiting, owed = PauseQuery(lanes=("waiting",)), PauseQuery(lanes=("trouble", "decided"))
        who = Person(name="reviewer", roles=frozenset({"reviewer"}))
        while True:
            # Holding the writers' lock, so that no thread slips from one count to the other.
            with records(desk).database.write():
                backlog = desk.launcher.starting(OPERATOR) + desk.inbox.totals(OPERATOR, owed).count
                backlog = max(backlog + desk.inbox.totals(who, waiting).count, len(desk.applier.due()))
            if backlog <= limit:
                return
            if not all(process.is_alive() for process in (*self.reviewers, *self.appliers)):
                raise TimeoutError("a process ended by itself")
            if backlog < least:
                least, since = backlog, time.monotonic()
            elif time.monotonic() > since + STALL_SECONDS:
                raise TimeoutError(f"{backlog} threads did not move for {STALL_SECONDS} seconds")
            time.sleep(0.1)


def _start(work: Callable[..., None], *arguments: object) -> BaseProcess:
    process = context.Process(target=work, args=arguments, daemon=True)
    process.start()
    return process


def soak(database: str, options: argparse.Namespace) -> bool:
    """Run on one database, print what happened, and say whether every check held."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pausedesk-soak-")))
        postgres = stack.enter_context(Postgres(fsync=True)) if database == "postgres" else None
        url = postgres.url() if postgres else None
        # Not from the environment or pausedesk.toml, which could name a real database or a place to notify.
        settings = Settings.model_construct(home=folder / "home", checkpoints=url, database=url, demos=True)
        world = World(folder, settings, options.seed, frozenset(options.without))
        world.provider.create()
        run, began = Soak(world, stack.enter_context(world.desk()), options, postgres), time.monotonic()
        failed = defaultdict(list)
        for check, case in run.run():
            failed[check].append(case)
        without = f", without {' and '.join(options.without)}" if options.without else ""
        print(f"{database}, seed {options.seed}{without}: {time.monotonic() - began:.0f} s")
        for name, figure in run.figures().items():
            print(f"  {name}: {figure}")
    for check in CHECKS:
        cases = failed.get(check)
        print(f"  FAILED {check}: {len(cases)}, such as {cases[0]}" if cases else f"  held   {check}", flush=True)
    return not failed


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--database", nargs="+", choices=["sqlite", "postgres"], default=["sqlite", "postgres"])
    parser.add_argument("--resume", nargs="+", choices=["desk", "application"], default=["desk", "application"])
    for name, default in {
        "refunds": 1000,
        "threads": 300,
        "takers": 8,
        "reviewers": 8,
        "appliers": 3,
        "kills": 300,
        "seed": 1,
    }.items():
        parser.add_argument(f"--{name}", type=int, default=default, metavar="N", help=f"default: {default}")
    parser.add_argument(
        "--without", nargs="+", choices=["lock", "idempotency"], default=[], help="shows that the checks can fail"
    )
    options = parser.parse_args()
    if (
        min(
            options.refunds, options.threads, options.takers, options.appliers, options.reviewers - 1, options.kills + 1
        )
        < 1
    ):
        parser.error("a soak needs a refund, an applier and two reviewers")
    if options.without:
        options.resume = ["desk"]
    soaks = {"desk": soak, "application": hand_off.soak}
    held = [soaks[way](database, options) for way in options.resume for database in options.database]
    sys.exit(0 if all(held) else 1)
