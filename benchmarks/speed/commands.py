"""Starting a command that runs no graph, and importing refund requests."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from uuid import uuid4

from langgraph.checkpoint.sqlite import SqliteSaver

from benchmarks.speed.lab import Lab
from benchmarks.speed.measuring import Result, in_turns, timed
from benchmarks.speed.stores import config
from pausedesk.bootstrap.desk import pool_for
from pausedesk.refunds.files.cells import ReadOptions
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import load_settings
from tests.support.desks import open_desk
from tests.support.reading import read_payments, read_requests

REQUESTS = 1000
# One in four is small enough to be paid at once, and the others pause.
ROWS = [(f"R{n}", f"P{n}", "12.50" if n % 4 == 0 else "45.00") for n in range(REQUESTS)]


def starting(lab: Lab) -> Iterator[Result]:
    program, home = Path(sys.executable).with_name("pausedesk"), lab.folder / "commands"
    commands = {name: [program, *name.split(), "--home", home] for name in ("refunds", "audit verify")}
    commands["imports"] = [sys.executable, "-c", "import sqlalchemy, pydantic_settings, typer"]
    run = partial(subprocess.run, check=True, capture_output=True)
    times = in_turns({name: partial(timed, partial(run, command)) for name, command in commands.items()}, 20)
    imports = times.pop("imports")
    for name, took in times.items():
        yield Result(f"`{name}`, against importing SQLAlchemy, pydantic-settings and Typer", took, imports, at_most=2)


def importing(lab: Lab) -> Iterator[Result]:
    times = in_turns({bare: partial(_import, lab.folder, bare) for bare in (False, True)}, 3)
    yield Result("Import 1,000 refund requests, against running their graphs bare", *times.values(), at_most=1.5)


def _import(folder: Path, bare: bool) -> float:
    settings = load_settings(home=folder / uuid4().hex)
    payments = "payment_id,customer_id,amount,currency\n" + "".join(f"{p},C{p},120.00,GBP\n" for _, p, _ in ROWS)
    requests = "request_id,payment_id,amount,currency\n" + "".join(f"{','.join(row)},GBP\n" for row in ROWS)

    def through_the_desk() -> None:
        desk.refunds.imports.requests(OPERATOR, read_requests(requests.encode(), "requests.csv", ReadOptions()))
        desk.applier.apply_all()

    def plainly() -> None:
        with SqliteSaver.from_conn_string(str(settings.home / "checkpoints.sqlite")) as saver:
            graph = desk.registry.get("refund").graph.copy({"checkpointer": saver})
            for request_id, payment_id, amount in ROWS:
                goal = {"payment_id": payment_id, "amount": amount, "currency": "GBP"}
                given = {"user_id": "importer", "session_id": None, "request_id": request_id, "goal": goal}
                graph.invoke(given, config(f"refund-{request_id}"), durability="sync")

    with closing(pool_for(settings)) as runners, open_desk(settings, pool=runners) as desk:
        desk.applier.warm_up()
        desk.refunds.imports.payments(
            OPERATOR, "payments.csv", read_payments(payments.encode(), "p.csv", ReadOptions())
        )
        took = timed(plainly if bare else through_the_desk)
        statuses = [refund.status for refund in desk.refunds.book.all(OPERATOR)]
    assert (len(statuses), statuses.count("succeeded")) == (REQUESTS, REQUESTS // 4)
    return took
