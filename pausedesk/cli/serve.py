"""`serve`."""

import os
import signal
import socket
import sys
import threading
import webbrowser
from typing import Annotated

import typer

from pausedesk.cli.common import Concurrency, command, opened, stdout
from pausedesk.errors import DeskError
from pausedesk.settings import Settings

app = typer.Typer()


@app.command()
@command
def serve(
    settings: Settings,
    host: Annotated[str | None, typer.Option(metavar="H", help="Default: 127.0.0.1. Others need sign-in.")] = None,
    port: Annotated[int | None, typer.Option(metavar="P", min=1, max=65535, help="Default: 8501.")] = None,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Leave running graphs to `pausedesk worker`.")] = False,
    concurrency: Concurrency = None,
) -> None:
    """Run the dashboard, the API and the applier in one process."""
    settings = settings.model_copy(update={"host": host or settings.host, "port": port or settings.port})
    settings.check_address()
    _check_port(settings)

    def ready() -> None:
        print(f"Pausedesk is at {settings.url}", file=stdout(), flush=True)
        if stdout().isatty() and not settings.has_sign_in:
            threading.Thread(target=webbrowser.open, args=[settings.url], daemon=True).start()

    from pausedesk.dashboard.server import run

    with opened(settings, runs=not no_worker) as desk:
        desk.check_settings()
        # The web server stops and then raises the signal again, which by default skips closing the runner processes.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        run(desk, apply=not no_worker, ready=ready, concurrency=concurrency)


def _check_port(settings: Settings) -> None:
    try:
        with socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET) as probe:
            # As the server will: a port that was just given up counts as free.
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name != "nt")
            probe.bind((settings.host, settings.port))
    except OSError as error:
        where = f"port {settings.port} of {settings.host}"
        raise DeskError(f"Cannot listen on {where}: {error.strerror}. Choose another with --port or --host") from None
