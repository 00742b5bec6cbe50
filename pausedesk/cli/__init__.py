"""The `pausedesk` command."""

import gc
import sys

import typer

from pausedesk.cli import (
    audit,
    custody,
    doctor,
    erase,
    history,
    invitations,
    pauses,
    policy,
    serve,
    sessions,
    show,
    tokens,
    worker,
)
from pausedesk.cli.refunds import book, imports

app = typer.Typer(
    help="The approval desk for LangGraph.", no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
for module in (
    serve,
    pauses,
    show,
    imports,
    book,
    history,
    policy,
    audit,
    erase,
    doctor,
    custody,
    tokens,
    invitations,
    sessions,
    worker,
):
    app.add_typer(module.app)


def main() -> None:
    # Escape any character that the terminal's encoding lacks, as Python already does on standard error.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Imports make many objects that last. Looking for garbage among them, also at exit, slows a short command.
    gc.set_threshold(50_000)
    try:
        app()
    finally:
        gc.freeze()
