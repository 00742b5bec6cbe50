"""`import payments`, `import refunds` and `layouts`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from pausedesk.cli.common import JsonFlag, command, opened, print_json, print_table, progress_bar, say
from pausedesk.errors import BadInput
from pausedesk.models.money import show
from pausedesk.models.threads import DEFAULT_SOURCE
from pausedesk.settings import Settings

app = typer.Typer()


@app.command("import")
@command
def import_file(
    settings: Settings,
    kind: Annotated[Literal["payments", "refunds"], typer.Argument(metavar="payments|refunds")],
    file: Annotated[Path, typer.Argument(help="A CSV file, or a workbook: .xlsx, .xls or .ods.")],
    decimal: Annotated[Literal["point", "comma"] | None, typer.Option(help="The decimal mark.")] = None,
    date_order: Annotated[Literal["dmy", "mdy"] | None, typer.Option(help="How to read 03/04/2011.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Such as gb18030.")] = None,
    currency: Annotated[str | None, typer.Option(help="For a file with no currency column.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The name of an Excel sheet.")] = None,
    unit: Annotated[Literal["major", "minor"] | None, typer.Option(help="Whether 4071 is dollars or cents.")] = None,
    columns: Annotated[
        list[str] | None, typer.Option("--column", metavar="NAME=HEADER", help="Read this header as NAME; repeatable.")
    ] = None,
    means: Annotated[
        list[str] | None, typer.Option(metavar="HEADER:VALUE=MEANING", help="What a value means; repeatable.")
    ] = None,
    hold_if: Annotated[
        list[str] | None, typer.Option(metavar="HEADER", help="Anything under it casts doubt on its row; repeatable.")
    ] = None,
    unrelated: Annotated[
        list[str] | None, typer.Option(metavar="HEADER,...", help="Columns that say nothing of the money; repeatable.")
    ] = None,
    earlier: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A refunded payment from before the file; repeatable.")
    ] = None,
    save_layout: Annotated[str | None, typer.Option(metavar="NAME", help="Keep the answers for later files.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what it would do, and change nothing.")] = False,
    name: Annotated[str, typer.Option("--as", metavar="NAME", help="The requester, who cannot approve.")] = "importer",
    team: Annotated[str | None, typer.Option(help="Limit the refunds to this team.")] = None,
) -> None:
    """Load payments into the ledger, or start one thread for each refund request, in file order."""
    from pausedesk.cli.refunds.questions import questions
    from pausedesk.refunds.files.cells import MAX_BYTES, ReadOptions, errors_prefixed
    from pausedesk.refunds.files.reading import FileReading
    from pausedesk.refunds.files.table import open_file, table_in

    settings.require_refunds()
    options = ReadOptions(
        decimal=decimal,
        date_order=date_order,
        encoding=encoding,
        currency=currency,
        sheet=sheet,
        unit=unit,
        columns=tuple(map(_column, columns or ())),
        means=tuple(map(_meaning, means or ())),
        hold_if=tuple(hold_if or ()),
        unrelated=tuple(header for headers in unrelated or () for header in headers.split(",")),
        earlier=tuple(earlier or ()),
    )
    try:
        with file.open("rb") as stream, errors_prefixed(file.name):
            content = open_file(stream.read(MAX_BYTES + 1), options)
    except OSError as error:
        raise BadInput(f"{file} cannot be read: {error.strerror}") from None
    who = settings.local_person(name)
    with opened(settings, runs=kind == "refunds" and not dry_run) as desk:
        imports, layouts, applier = desk.refunds.imports, desk.refunds.layouts, desk.sources[DEFAULT_SOURCE].applier
        imports.check(who)
        with errors_prefixed(file.name):
            table = table_in(content, kind, options, saved := layouts.all(who))
            reading = FileReading(table, options, saved, imports.mask.keys)
            if reading.open_columns or reading.open_headers or reading.open_values:
                say("\n".join(questions(reading)))
            found = imports.read(who, reading)
        if save_layout is not None and not dry_run:
            layouts.save(who, save_layout, reading.answers)
            say(f"The layout is saved as {save_layout.strip()!r}.")
        with progress_bar() as bar:
            task = bar.add_task("Loading payments" if kind == "payments" else "Reserving", total=len(found.rows))
            advance = partial(bar.advance, task)
            if kind == "payments":
                report = imports.payments(who, file.name, found, advance, dry_run=dry_run)
            else:
                report = imports.requests(who, found, advance, team=team, dry_run=dry_run)
                # This also starts the threads that an earlier import had recorded before it was cut off.
                for thread_id in () if dry_run else bar.track(applier.due(), description="Starting threads"):
                    applier.apply(thread_id)
    problems = sorted(
        [*report.errors, *report.warnings, *(report.refusals if dry_run else ())], key=lambda error: error.line
    )
    for line in (found.read_as, *found.notes, *(f"Line {error.line}: {error.cause}" for error in problems)):
        say(line)
    say(report.summary("payments" if kind == "payments" else "refund requests"))
    if dry_run:
        totals = ", ".join(show(amount, code) for code, amount in sorted(report.totals.items())) or "nothing"
        say(
            f"That would {'make refundable' if kind == 'payments' else 'reserve'} {totals}. This was a dry "
            f"run, and nothing was imported{' or saved' if save_layout else ''}."
        )
    if report.errors:
        raise typer.Exit(BadInput.exit_status)


@app.command("layouts")
@command
def list_layouts(
    settings: Settings,
    remove: Annotated[str | None, typer.Option(metavar="NAME", help="Remove this one.")] = None,
    name: Annotated[str, typer.Option("--as", metavar="NAME", help="Someone who may import.")] = "importer",
    as_json: JsonFlag = False,
) -> None:
    """List the layouts that are saved for imports, or remove one."""
    from pausedesk.refunds.saved_layouts import content_of, summary_of

    settings.require_refunds()
    who = settings.local_person(name)
    with opened(settings) as desk:
        if remove is not None:
            desk.refunds.layouts.remove(who, remove)
            say(f"The layout {remove!r} is removed.")
        elif as_json:
            print_json(content_of(layout) | {"name": layout.name} for layout in desk.refunds.layouts.all(who))
        else:
            rows = ((layout.name, layout.kind, summary_of(layout)) for layout in desk.refunds.layouts.all(who))
            print_table(("Name", "For", "Says"), rows)


def _column(option: str) -> tuple[str, str]:
    column, equals, header = option.partition("=")
    if not equals:
        raise BadInput(f"Write --column {option} as NAME=HEADER, such as amount=Gross")
    return column.strip().lower(), header


def _meaning(option: str) -> tuple[str, str, str]:
    cell, _, meaning = option.rpartition("=")
    header, colon, value = cell.partition(":")
    if not colon:
        raise BadInput(f"Write --means {option} as HEADER:VALUE=MEANING, such as Status:Declined=failed")
    return header, value, meaning.strip()
