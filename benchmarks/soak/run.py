"""Refunds under racing reviewers, kills, nodes that hang or crash, provider faults and a PostgreSQL restart.

All data is generated. The seed fixes the refunds, the faults and each process's choices. How the processes interleave
is up to the machine.
"""

import argparse
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path

from benchmarks.soak import actors, hand_off, rolling
from benchmarks.soak.actors import World
from benchmarks.soak.checks import CHECKS, CRASH, LOST, Breach, breaches, reopened
from benchmarks.soak.interviews import MISHAPS
from benchmarks.soak.providers import PROVIDERS, Provider
from benchmarks.soak.running import Run, in_mid_run
from pausedesk.models.inbox import PauseQuery
from pausedesk.models.people import Person
from pausedesk.models.refunds import Payment
from pausedesk.rules.access import OPERATOR
from pausedesk.rules.policy import Policy
from pausedesk.settings import Settings
from tests.support.desks import Desk
from tests.support.postgres import Postgres
from tests.support.records import records

# Work is handed out no faster than it is done, so that the kills are spread over all of it.
BACKLOG = 40
WAYS = ["desk", "application", "worker"]
STALL_SECONDS = 120
REFUNDS_PER_INTERVIEW = 10

context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(
    [
        "benchmarks.soak.checks",
        "benchmarks.soak.rolling",
        "pausedesk.connections.attached.connection",
        "pausedesk.connections.hand_off.connection",
        "pausedesk.store.checkpoints.postgres",
        "pausedesk.refunds.stripe_provider",
        "pausedesk.refunds.wechat_provider",
        "sqlalchemy.dialects.postgresql",
        "sqlalchemy.dialects.sqlite",
    ]
)


class Soak:
    def __init__(
        self, world: World, provider: Provider, desk: Desk, options: argparse.Namespace, postgres: Postgres | None
    ) -> None:
        self.provider = provider
        self.world, self.desk, self.options, self.postgres = world, desk, options, postgres
        self.dice = random.Random(world.seed)
        self.refunds: dict[str, int | None] = {}
        self.interviews: list[str] = []
        self.reviewers: list[BaseProcess] = []
        self.appliers: dict[int | None, BaseProcess] = {}
        self.killed: Counter[str] = Counter()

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
            for process in (processes := [*self.reviewers, *self.appliers.values()]):
                process.terminate()
            for process in processes:
                process.join(STALL_SECONDS)
                if process.exitcode is None:
                    found.append((CRASH, "a process did not end on SIGTERM"))
                    process.kill()
        return [*found, *breaches(self.world, self.provider, self.desk, self.refunds, self.interviews)]

    def figures(self) -> dict[str, object]:
        heard, threads = Counter(vote["heard"] for vote in self.world.votes()), [*self.refunds, *self.interviews]
        decisions = [decision for name in threads for decision in records(self.desk).decisions.of_thread(name)]
        launches = [launch for name in threads for launch in records(self.desk).launches.of_thread(name)]
        attempts = [each for decision in decisions for each in self.desk.results.attempts(OPERATOR, decision)]
        mishaps = self.world.folder.glob("*.mishaps")
        return {
            "refunds": len(self.refunds),
            "three-question threads": len(self.interviews),
            "decisions": len(decisions),
            "races lost": heard["lost"],
            "payouts": len(self.provider.payouts()),
            "provider faults": _listed(self.provider.met),
            "kills": _listed(self.killed),
            "nodes' own mishaps": _listed(Counter(word for path in mishaps for word in path.read_text().split())),
            "runs ended at their time limit": sum(each.cause == "timed_out" for each in attempts),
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
                self._some_run()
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
        payment_id, currency = self.provider.add_payment(name, 5000_00), self.provider.currency
        payment = Payment(payment_id=payment_id, customer_id=f"customer-{number}", amount=5000_00, currency=currency)
        records(self.desk).ledger.payments.add([payment])
        given = {"request_id": name, "payment_id": payment_id, "amount": str(pounds), "currency": currency}
        launch(OPERATOR, "refund", given, thread_id=name, team=team)
        self.refunds[name] = None if team else pounds * 100
        if number % REFUNDS_PER_INTERVIEW == 0:
            self.interviews.append(name := f"Q{number}")
            mishaps, notes = MISHAPS[len(self.interviews) % len(MISHAPS)], self.world.folder / f"{name}.mishaps"
            given = {"name": name, "answers": [], "mishaps": list(mishaps), "notes": str(notes)}
            launch(OPERATOR, "interview", given, thread_id=name)

    def _add_applier(self) -> None:
        process = _start(actors.apply, self.world)
        self.appliers[process.pid] = process

    def _some_run(self) -> Run | None:
        """A run that has been going for a random while. None if there is none for some seconds."""
        deadline = time.monotonic() + 5
        while time.monotonic() < deadline:
            before = in_mid_run(self.world.folder)
            time.sleep(self.dice.uniform(0, 0.06))
            if runs := [run for run in in_mid_run(self.world.folder) if run in before and run.parent in self.appliers]:
                return self.dice.choice(runs)
        return None

    def _kill(self) -> None:
        run = self._some_run()
        if run and self.dice.random() < 0.5:
            # Its node may have just crashed by itself. Then the kill goes to its parent.
            with suppress(ProcessLookupError):
                os.kill(run.runner, signal.SIGKILL)
                self.killed["runners, in mid-run"] += 1
                return
        victim = self.appliers.pop(run.parent if run else self.dice.choice(list(self.appliers)))
        with self.world.starting_a_runner():
            victim.kill()
            victim.join()
        self.killed["parents, in mid-run" if run else "parents, idle"] += 1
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
            if not all(process.is_alive() for process in (*self.reviewers, *self.appliers.values())):
                raise TimeoutError("a process ended by itself")
            if backlog < least:
                least, since = backlog, time.monotonic()
            elif time.monotonic() > since + STALL_SECONDS:
                raise TimeoutError(f"{backlog} threads did not move for {STALL_SECONDS} seconds")
            time.sleep(0.1)


def _listed(counts: Counter[str]) -> str:
    return "; ".join(f"{count} {name}" for name, count in sorted(counts.items()))


def _start(work: Callable[..., None], *arguments: object) -> BaseProcess:
    process = context.Process(target=work, args=arguments)
    process.start()
    return process


def soak(database: str, provider_name: str, options: argparse.Namespace) -> bool:
    """Run on one database and provider, print what happened, and say whether every check held."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pausedesk-soak-")))
        postgres = stack.enter_context(Postgres(fsync=True)) if database == "postgres" else None
        url = postgres.url() if postgres else None
        # Not from the environment or pausedesk.toml, which could name a real database or a place to notify.
        settings = Settings.model_construct(home=folder / "home", checkpoints=url, database=url, demos=True)
        provider = PROVIDERS[provider_name](options.seed, idempotent="idempotency" not in options.without)
        policy = Policy(tiers={provider.currency: Policy().tiers["GBP"]})
        settings = settings.model_copy(update=stack.enter_context(provider).desk_settings(folder) | {"policy": policy})
        world = World(folder, settings, options.seed, locks="lock" not in options.without)
        run, began = Soak(world, provider, stack.enter_context(world.desk()), options, postgres), time.monotonic()
        failed = defaultdict(list)
        for check, case in run.run():
            failed[check].append(case)
        without = f", without {' and '.join(options.without)}" if options.without else ""
        print(f"{database}, {provider_name}, seed {options.seed}{without}: {time.monotonic() - began:.0f} s")
        for name, figure in run.figures().items():
            print(f"  {name}: {figure}")
    for check in CHECKS:
        cases = failed.get(check)
        print(f"  FAILED {check}: {len(cases)}, such as {cases[0]}" if cases else f"  held   {check}", flush=True)
    return not failed


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--database", nargs="+", choices=["sqlite", "postgres"], default=["sqlite", "postgres"])
    parser.add_argument("--resume", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--provider", nargs="+", choices=list(PROVIDERS), default=list(PROVIDERS))
    for name, default in {
        "refunds": 600,
        "threads": 300,
        "takers": 8,
        "reviewers": 8,
        "appliers": 3,
        "kills": 450,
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
    held = []
    for database in options.database:
        held += [soak(database, provider, options) for provider in options.provider if "desk" in options.resume]
        held += [hand_off.soak(database, options)] if "application" in options.resume else []
        held += [hand_off.soak(database, options, rolling.Soak)] if "worker" in options.resume else []
    sys.exit(0 if all(held) else 1)
