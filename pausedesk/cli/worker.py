"""`worker`."""

import signal
import threading

import typer

from pausedesk.cli.common import Concurrency, command, opened, say
from pausedesk.errors import BadInput
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import Settings

app = typer.Typer()

# A worker draws no page, so only deadlines and notifications wait for its index.
POLL_SECONDS = 2


@app.command()
@command
def worker(
    settings: Settings,
    concurrency: Concurrency = None,
) -> None:
    """Apply decisions, run launches and do periodic work, for a desk on PostgreSQL."""
    if not (settings.database or "").startswith(("postgres://", "postgresql://", "postgresql+")):
        raise BadInput(
            "A worker needs the desk database on PostgreSQL: give --database postgresql://... "
            "On SQLite, `pausedesk serve` does this work itself"
        )
    with opened(settings, runs=True) as desk:
        desk.require_sign_in_for_money()
        desk.check_settings()
        stop = threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stop.set())
        with desk.background.running(concurrency=concurrency, poll_seconds=POLL_SECONDS):
            say(f"Working on {', '.join(known.name for known in desk.known.values())}")
            stop.wait()
            for source in desk.sources.opened(OPERATOR):
                source.applier.drain()
            say("Stopping once each run has finished its current step")
