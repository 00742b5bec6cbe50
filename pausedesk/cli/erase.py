"""`erase`."""

import json
from typing import Annotated

import typer

from pausedesk.cli.common import SourceName, command, harmless, only_one, opened, say, stdout
from pausedesk.errors import Refused
from pausedesk.models.erasure import Subject
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import Settings

app = typer.Typer()


@app.command()
@command
def erase(
    settings: Settings,
    thread_ids: Annotated[list[str] | None, typer.Argument(metavar="THREAD...", help="Threads' ids.")] = None,
    owners: Annotated[list[str] | None, typer.Option("--owner", metavar="NAME", help="All of an owner's.")] = None,
    customers: Annotated[
        list[str] | None, typer.Option("--customer", metavar="ID", help="All of a customer's.")
    ] = None,
    source: SourceName = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count what would go, and change nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Remove finished threads' text from all that the desk keeps, for good. Exits 3 if it has to leave any."""
    owner, customer = only_one("--owner", owners or []), only_one("--customer", customers or [])
    subject = Subject(thread_ids=tuple(thread_ids or ()), owner=owner, customer=customer, source=source)
    with opened(settings) as desk:
        result, are_several = desk.erasures.erase(OPERATOR, subject, dry_run=dry_run), desk.sources.are_several
    if as_json:
        print(json.dumps(result.as_json()), file=stdout())
    else:
        there = set(result.still_in_source)
        for place in result.erased:
            note = "  (still in the application's store: delete it there)" * (place in there)
            print(harmless(f"{place.source}  " * are_several + place.thread_id + note), file=stdout())
    figures = ", ".join(f"{name}: {count:,}" for name, count in result.figures.items())
    say(f"{'Would erase' if dry_run else 'Erased'} {figures or 'nothing'}.")
    if not (figures or result.spared):
        say(subject.nothing_found)
    for each in result.spared:
        say(f"Not erased: {each.sentence}")
    if result.spared:
        raise typer.Exit(Refused.exit_status)
