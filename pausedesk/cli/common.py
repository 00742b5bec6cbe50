"""What every command shares: the options that find a desk, and how results are printed."""

import functools
import inspect
import json
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, redirect_stdout
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from pausedesk.errors import BadInput, DeskError
from pausedesk.models.days import Days
from pausedesk.rules.access import OPERATOR

if TYPE_CHECKING:
    from rich.progress import Progress

    from pausedesk.bootstrap.desk import Desk
    from pausedesk.bootstrap.records import Records
    from pausedesk.desk.sources import Source
    from pausedesk.settings import Settings

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON array.")]
Since = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="DAY", help="The first day, in UTC.")]
Until = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], metavar="DAY", help="The last day, in UTC.")]
_SOURCE = typer.Option("--source", metavar="NAME", help="One of the desk's sources.")
SourceName = Annotated[str | None, _SOURCE]
Concurrency = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, max=30, help="How many threads run at once. Default: 4, or 1 to 3 on PostgreSQL."),
]
SILENT_SECONDS = 30
_NEW_DESK = "Starting a new desk in ./.pausedesk. It has none of the policy or decisions of a desk in another folder."
_OWN_STORE = (
    "This reads the desk's own store, which has no threads. For an application's, add --checkpoints or --server."
)
_ONE_SOURCE = """{} is given twice, and options describe only one source. Name each in pausedesk.toml:

[sources.orders]
checkpoints = "orders.sqlite"
graphs.orders = "orders.py:builder"

[sources.shop]
server.url = "http://127.0.0.1:2024\""""
_STDOUT = sys.stdout
_shared_option = functools.partial(typer.Option, rich_help_panel="Where the desk is")


def _settings(
    home: Annotated[Path | None, _shared_option(metavar="DIR", help="Where the desk keeps its files.")] = None,
    stores: Annotated[
        list[str] | None, _shared_option("--checkpoints", metavar="PATH_OR_URL", help="An existing checkpoint store.")
    ] = None,
    servers: Annotated[
        list[str] | None, _shared_option("--server", metavar="URL", help="An Agent Server or Aegra.")
    ] = None,
    database: Annotated[str | None, _shared_option(metavar="URL", help="The desk database.")] = None,
    graph_options: Annotated[
        list[str] | None, _shared_option("--graph", metavar="NAME=TARGET", help="Load a graph; repeatable.")
    ] = None,
    demos: Annotated[
        bool | None, _shared_option("--demos", help="Use the built-in graphs on the --checkpoints store too.")
    ] = None,
    resume: Annotated[
        str | None, _shared_option(metavar="desk|application", help="Who resumes threads. Default: desk.")
    ] = None,
) -> "Settings":
    from pausedesk.cli.finding import absolute, desk_above
    from pausedesk.sections import GraphSettings
    from pausedesk.settings import load_settings

    if len(stores or ()) > 1 or len(servers or ()) > 1:
        raise BadInput(_ONE_SOURCE.format("--checkpoints" if len(stores or ()) > 1 else "--server"))
    checkpoints, server = (given[0] if given else None for given in (stores, servers))
    options = [option.partition("=")[::2] for option in graph_options or ()]
    if folder := desk_above(has_own_home=bool(home or os.environ.get("PAUSEDESK_HOME"))):
        # The settings' paths start at the desk's folder, and those of options where they were typed.
        checkpoints, database = (at and absolute(at) for at in (checkpoints, database))
        options = [(name, absolute(target) if ".py:" in target else target) for name, target in options]
        os.chdir(folder)
        say(f"Using the desk in {folder}.")
    served = None if server is None else {"url": server}
    settings = load_settings(
        home=home, checkpoints=checkpoints, server=served, database=database, demos=demos or None, resume=resume
    )
    graphs = dict(settings.graphs)
    for name, target in options:
        if not name or not target:
            raise BadInput(f"Write --graph {name} as NAME=path/to/file.py:attr or NAME=package.module:attr")
        graphs[name] = graphs.get(name, GraphSettings()).model_copy(update={"target": target})
    return settings.model_copy(update={"graphs": graphs})


def only_one(option: str, names: list[str]) -> str | None:
    if len(set(names)) > 1:
        raise BadInput(f"{option} takes one {option.lstrip('-')}. Run the command once for each")
    return names[0] if names else None


def days_of(since: datetime | None, until: datetime | None) -> Days:
    return Days(since and since.date(), until and until.date())


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared options in place of its first parameter, `settings`, and an exit status for errors."""
    shared, own = inspect.signature(_settings).parameters, list(inspect.signature(function).parameters.values())[1:]
    # Typer would keep the last of several, and drop the others without a word.
    sources = [parameter.name for parameter in own if parameter.annotation is SourceName]
    own = [it.replace(annotation=Annotated[list[str] | None, _SOURCE]) if it.name in sources else it for it in own]

    @functools.wraps(function)
    def run(**arguments: Any) -> None:
        logging.basicConfig(format="%(levelname)s %(message)s", level=logging.WARNING)
        try:
            # Send whatever a user's graph prints to standard error, so that it cannot corrupt JSON output.
            with redirect_stdout(sys.stderr):
                arguments |= {name: each.absolute() for name, each in arguments.items() if isinstance(each, Path)}
                arguments |= {name: only_one("--source", arguments[name] or []) for name in sources}
                function(_settings(**{name: arguments.pop(name) for name in shared}), **arguments)
            _STDOUT.flush()
        except DeskError as error:
            say(f"Error: {error}")
            raise typer.Exit(error.exit_status) from None
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), _STDOUT.fileno())

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in (*own, *shared.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


@contextmanager
def opened(settings: "Settings", *, runs: bool = False) -> Iterator["Desk"]:
    """`runs` says that graphs may run."""
    from pausedesk.bootstrap.desk import open_desk, pool_for
    from pausedesk.connections.kinds import Site

    runs, is_new = (
        runs and any(Site(each).runs_graphs for each in settings.each_source.values()),
        settings.starts_a_desk,
    )
    with (
        closing(pool_for(settings, fork_first=True)) if runs else nullcontext() as pool,
        open_desk(settings, pool=pool) as desk,
    ):
        if is_new:
            say(_NEW_DESK)
        yield desk


def indexed(desk: "Desk", only: str | None = None) -> tuple[list["Source"], dict[str, DeskError]]:
    """Bring the index up to date with every source, or `only` one. Of several, one that fails is named and left out."""
    names = [shelf.source for shelf in desk.shelves.of(OPERATOR, only)]
    failures: dict[str, DeskError] = {}
    heard, is_done = dict.fromkeys(names, time.monotonic()), {name: threading.Event() for name in names}

    def catch_up(name: str) -> None:
        def progress(done: int, total: int) -> None:
            heard[name] = time.monotonic()
            bar.update(task, completed=done, total=total, visible=True)

        task = bar.add_task(f"Reading {name if desk.sources.are_several else 'the checkpoint store'}", visible=False)
        desk.sources[name].indexer.catch_up(progress)

    def beside_the_others(name: str) -> None:
        try:
            catch_up(name)
        except Exception as error:
            failures[name] = error if isinstance(error, DeskError) else DeskError(repr(error))
        is_done[name].set()

    with progress_bar(transient=True) as bar:
        if len(names) == 1:
            catch_up(names[0])
        else:
            for name in names:
                threading.Thread(target=beside_the_others, args=[name], daemon=True).start()
            for name in names:
                while not is_done[name].wait(0.1) and name not in failures:
                    if time.monotonic() > heard[name] + SILENT_SECONDS:
                        failures[name] = DeskError(f"It is silent. To wait for it, give --source {name}")
    left_out = dict(failures)
    for name, error in left_out.items():
        say(f"The source {name} is behind, and is left out. {error}")
    sources = [desk.sources[name] for name in names if name not in left_out]
    if not desk.settings.is_for_others and sources[0].indexer.is_empty():
        say(_OWN_STORE)
    for each in sources:
        if why := each.custody.objection():
            say(f"{each.name}: {why}, with --source {each.name}." if desk.sources.are_several else f"{why}.")
    if desk.live.disagreement:
        say(f"{desk.live.disagreement}.")
    return sources, left_out


@contextmanager
def records(settings: "Settings") -> Iterator["Records"]:
    """For a command that reads no thread."""
    from pausedesk.bootstrap.light import open_records

    is_new = settings.starts_a_desk
    with open_records(settings) as found:
        if is_new:
            say(_NEW_DESK)
        yield found


def progress_bar(*, transient: bool = False) -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    return Progress(*columns, console=console, transient=transient, disable=transient and not console.is_terminal)


def parse_json(text: str, option: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{option} is not JSON: {error}. Text needs its own quotes, as in '\"yes\"'") from None


def stdout() -> TextIO:
    """Where results go. Inside a command, `sys.stdout` is standard error."""
    return _STDOUT


def say(message: str) -> None:
    """A message for the person, on standard error."""
    print(harmless(message), file=sys.stderr)


def print_json(items: Iterable[Any]) -> None:
    """One array, written an item at a time."""
    opening = "["
    for item in items:
        _STDOUT.write(f"{opening}\n{json.dumps(item, default=lambda moment: moment.isoformat())}")
        opening = ","
    _STDOUT.write("[]\n" if opening == "[" else "\n]\n")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for position, header in enumerate(headers):
        # The first column holds an id, which must stay whole to be copied.
        table.add_column(header, no_wrap=position == 0, overflow="fold")
    for row in rows:
        table.add_row(*(Text(harmless("" if cell is None else str(cell))) for cell in row))
    Console(file=_STDOUT, width=None if _STDOUT.isatty() else 400).print(table)


def harmless(text: str) -> str:
    """Other people's text, without the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else " " if c.isspace() else "\ufffd" for c in text)
