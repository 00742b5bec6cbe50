"""`audit verify` and `audit export`."""

from typing import Annotated, Literal

import typer

from pausedesk.cli.common import Since, SourceName, Until, command, days_of, records, say, stdout
from pausedesk.errors import DeskError
from pausedesk.history.export import lines
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import Settings

app = typer.Typer(name="audit", help="Check and export the audit trail.", no_args_is_help=True)


@app.command()
@command
def verify(
    settings: Settings,
    head: Annotated[str | None, typer.Option(metavar="HASH", help="A head that was kept from an earlier run.")] = None,
) -> None:
    """Recompute the hash chain and print its head, to be kept elsewhere. Exits 1 if the chain is broken."""
    with records(settings) as desk:
        result = desk.audit.verify(OPERATOR, head)
    if result.problem:
        raise DeskError(result.summary)
    say(result.summary)
    print(result.head, file=stdout())


@app.command()
@command
def export(
    settings: Settings,
    since: Since = None,
    until: Until = None,
    person: Annotated[str, typer.Option(metavar="NAME", help="Only what this person did.")] = "",
    thread: Annotated[str, typer.Option(metavar="ID", help="Only this thread.")] = "",
    source: SourceName = None,
    kind: Annotated[Literal["csv", "jsonl"], typer.Option("--format", help="CSV or JSON Lines.")] = "csv",
) -> None:
    """Print the audit trail, oldest first."""
    from pausedesk.history.audit import Filter

    wanted = Filter(days=days_of(since, until), source=source, person=person, thread_id=thread)
    with records(settings) as desk:
        for line in lines(desk.audit.export(OPERATOR, wanted), kind):
            stdout().buffer.write(line.encode())
