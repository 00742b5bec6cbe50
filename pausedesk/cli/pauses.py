"""`pending`, `decide`, `launch` and `reindex`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from pausedesk.cli.common import (
    JsonFlag,
    SourceName,
    command,
    indexed,
    opened,
    parse_json,
    print_json,
    print_table,
    say,
    stdout,
)
from pausedesk.errors import BadInput, DeskError, NotFound, Refused, Unavailable
from pausedesk.formats import format_of
from pausedesk.models.data import cut
from pausedesk.models.decisions import Decision, Reply
from pausedesk.models.inbox import Listed, PauseQuery, fresh_json
from pausedesk.models.money import show
from pausedesk.models.threads import Pause, PauseStatus
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import Settings

if TYPE_CHECKING:
    from pausedesk.desk.sources import Source

app = typer.Typer()


@app.command()
@command
def pending(
    settings: Settings,
    status: Annotated[str, typer.Option(help="Any of waiting, stopped and failed, with commas.")] = "waiting",
    limit: Annotated[int, typer.Option(min=0, help="0 lists all.")] = 50,
    source: SourceName = None,
    as_json: JsonFlag = False,
) -> None:
    """List pauses, oldest first, fresh from the checkpoint store."""
    named = {word.strip().lower() for word in status.split(",")}
    statuses = tuple(known for known in get_args(PauseStatus) if known in named)
    if len(statuses) != len(named):
        raise BadInput(f"--status takes waiting, stopped and failed, not {status!r}")
    with opened(settings) as desk:
        sources, failures = indexed(desk, source)
        found = desk.inbox.fresh(OPERATOR, statuses, [each.name for each in sources]) if sources else iter(())
        shown = (
            (item, pause, _unapplied(desk.sources[item.source], item.id))
            for item, pause in islice(found, limit or None)
        )
        if as_json:
            print_json(_json(*each) for each in shown)
        elif rows := [_row(*each) for each in shown]:
            table = [("ID", "SOURCE", "THREAD", "STATUS", "NODE", "AMOUNT", "VOTES", "QUESTION"), *rows]
            headers, *rows = table if desk.sources.are_several else [(row[0], *row[2:]) for row in table]
            print_table(headers, rows)
        else:
            say(f"Nothing is {' or '.join(statuses)}{' in the other sources' * bool(failures)}.")
        if next(found, None):
            say(f"These are the oldest {limit}; --limit 0 lists all.")
        failed = desk.inbox.page(OPERATOR, PauseQuery(source=source, lanes=("trouble",), statuses=("failed",), limit=1))
        if failed.total and "failed" not in statuses:
            first = failed.items[0]
            say(f"{failed.total} failed or unreadable, listed by --status failed. {first.thread_id}: {first.title}")
        stopped = PauseQuery(source=source, lanes=("waiting", "trouble"), statuses=("stopped",), limit=0)
        if "stopped" not in statuses and (total := desk.inbox.page(OPERATOR, stopped).total):
            say(f"{total} stopped, as at a breakpoint, listed by --status stopped.")
    raise typer.Exit(1 if failures else 0)


def _unapplied(source: "Source", pause_id: str) -> Decision | None:
    try:
        decision = source.results.latest(OPERATOR, pause_id)
    except NotFound:
        return None
    return decision if decision.status == "recorded" else None


def _json(item: Listed, pause: Pause, decision: Decision | None) -> dict[str, Any]:
    counted = dict.fromkeys(("votes", "votes_needed"), len(decision.decided_by)) if decision else {}
    return fresh_json(pause, **item.as_json() | counted) | {"decided": decision and decision.verdict}


def _row(item: Listed, pause: Pause, decision: Decision | None) -> tuple[str, ...]:
    status, votes = f"{item.status}{', read-only' * bool(pause.obstacle)}", f"{item.votes}/{item.votes_needed}"
    status += ", cannot be approved" * bool(format_of(pause).misfit)
    if decision:
        status, votes = f"{decision.verb}, {'taken' if decision.taken_by else 'not applied'}", ""
    amount = show(item.amount, item.currency) if item.amount and item.currency else ""
    return item.id, item.source, item.thread_id, status, "/".join(item.path), amount, votes, cut(item.title, 80)


@app.command()
@command
def decide(
    settings: Settings,
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="Pause ids from `pending`.")],
    name: Annotated[str, typer.Option("--as", metavar="NAME", help="Who decides.")],
    approve: Annotated[bool, typer.Option("--approve", help="Say yes, in the question's own format.")] = False,
    reject: Annotated[bool, typer.Option("--reject", help="Say no, or refuse a breakpoint; needs --reason.")] = False,
    value: Annotated[str | None, typer.Option(metavar="JSON", help="Answer with this value.")] = None,
    go_on: Annotated[bool, typer.Option("--continue", help="Pass a breakpoint, or retry a failed thread.")] = False,
    ask_again: Annotated[bool, typer.Option("--ask-again", help="Take back the answer that a node failed on.")] = False,
    action: Annotated[str | None, typer.Option(metavar="NAME", help="An action or a button, from `show`.")] = None,
    fields: Annotated[str, typer.Option(metavar="JSON", help="With --action: its fields, by name.")] = "{}",
    reason: Annotated[str, typer.Option(metavar="TEXT")] = "",
    amount: Annotated[
        str | None, typer.Option(metavar="25.50", help="With --approve and --reason: approve less.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Even if the application may be running it.")] = False,
) -> None:
    """Vote on pauses, and apply each decision before returning."""
    flags = {"approve": approve, "reject": reject, "continue": go_on, "ask_again": ask_again}
    flags["value"] = value is not None
    if sum(flags.values()) + bool(action) != 1:
        raise BadInput("Give exactly one of --approve, --reject, --value, --continue, --ask-again and --action")
    if not isinstance(given := parse_json(fields, "--fields"), dict) or (given and not action):
        raise BadInput("--fields is a JSON object, and goes with --action")
    if reject and not reason.strip():
        raise BadInput("--reject needs --reason")
    if amount is not None and not (approve or action):
        raise BadInput("--amount goes with --approve")
    reply = Reply(
        action=action or next(each for each in flags if flags[each]),
        fields=given,
        reason=reason,
        amount=amount,
        value=None if value is None else parse_json(value, "--value"),
        force=force,
    )
    if settings.starts_a_desk and (settings.resume == "application" or settings.server.url):
        raise BadInput(
            "This folder has no desk, and a new one would know neither your policy nor earlier votes. "
            "Run this in the desk's folder, with the options that it has there"
        )
    who, statuses, decisions = settings.local_person(name), set(), []

    @contextmanager
    def reporting(pause_id: str) -> Iterator[None]:
        try:
            yield
        except DeskError as error:
            hint = ". Give a whole id, from the ID column of `pending`" if isinstance(error, NotFound) else ""
            say(f"{pause_id}: {error}{hint}")
            statuses.add(error.exit_status)

    with opened(settings, runs=True) as desk:
        # A pause that the desk has listed before needs only its own source, so a slow one delays no other.
        shelves = desk.shelves.of(OPERATOR)
        homes = {next((shelf.source for shelf in shelves if shelf.has_pause(pause_id)), None) for pause_id in ids}
        for source in indexed(desk, homes.pop() if len(homes) == 1 else None)[0]:
            source.applier.apply_all()
        # Every vote comes first, so that the answers to one thread's questions go in one run.
        for pause_id in dict.fromkeys(ids):
            with reporting(pause_id):
                tally = desk.sources.of_pause(who, pause_id).voting.vote(who, pause_id, reply)
                for warning in tally.warnings:
                    say(f"Warning: {warning}")
                if tally.decision:
                    decisions.append(tally.decision)
                else:
                    say(f"{pause_id}: {tally.summary}")
        for decision in decisions:
            with reporting(decision.pause_id):
                (source := desk.sources[decision.source]).applier.apply(decision.thread_id)
                say(f"{decision.pause_id}: {_result(source, source.results.latest(OPERATOR, decision.pause_id))}")
    raise typer.Exit(min(statuses, default=0))


def _result(source: "Source", decision: Decision) -> str:
    if decision.status == "recorded":
        return f"{decision.summary}, and not applied yet. {decision.progress}"
    if decision.status == "stale":
        raise Refused(f"Not applied. {decision.detail}")
    if decision.detail:
        failures = [
            pause for pause in source.history.thread(OPERATOR, decision.thread_id).pauses if pause.kind == "error"
        ]
        raise DeskError(
            "\n".join([f"{decision.summary}, {decision.ending}: {decision.detail}", *map(_way_on, failures)])
        )
    calls = source.consequences.calls(OPERATOR, decision)
    return "\n  ".join([source.results.of_decision(OPERATOR, decision), *(call.sentence for call in calls)])


def _way_on(failure: Pause) -> str:
    if failure.is_notice:
        return f"That is listed as the pause {failure.id}. Reject it to take it off the list."
    take_back = ", or --ask-again to take the answer back" if failure.answered else ""
    # It stands before a node that a breakpoint holds, and may be the very action that was rejected.
    retry = f"run {failure.path[-1]}, whatever was decided" if failure.guarded else "retry"
    return f"The failure is the pause {failure.id}. Decide it with --continue to {retry}{take_back}."


@app.command()
@command
def launch(
    settings: Settings,
    graph: Annotated[str, typer.Argument(help="The name of a loaded graph.")],
    given: Annotated[str, typer.Option("--input", metavar="JSON")],
    thread_id: Annotated[str | None, typer.Option(metavar="ID", help="A new id, or that of a finished thread.")] = None,
    name: Annotated[str, typer.Option("--as", metavar="NAME", help="Who owns the thread.")] = "developer",
    team: Annotated[str | None, typer.Option(help="Limit the thread to this team.")] = None,
    source_name: SourceName = None,
) -> None:
    """Start a thread, run it until it pauses or ends, and print its id."""
    payload = parse_json(given, "--input")
    with opened(settings, runs=True) as desk:
        (source := desk.sources.named(OPERATOR, source_name)).applier.apply_all()
        if desk.sources.are_several and not source_name and graph not in source.registry.graphs:
            say(f"Looking for {graph} in the source {source.name}. For another, give --source.")
        recorded = source.launcher.launch(settings.local_person(name), graph, payload, thread_id=thread_id, team=team)
        source.applier.apply(recorded.thread_id)
        print(recorded.thread_id, file=stdout())
        if error := source.launcher.status(OPERATOR, recorded.id).detail:
            raise DeskError(error)
        say(source.results.of_thread(OPERATOR, recorded.thread_id))


@app.command()
@command
def reindex(settings: Settings, source: SourceName = None) -> None:
    """Delete the index and read the checkpoint store again. Nothing that people did is part of it."""
    with opened(settings) as desk:
        for shelf in desk.shelves.of(OPERATOR, source):
            # One that does not open keeps its rows, and is named below.
            with suppress(Unavailable):
                desk.sources[shelf.source].indexer.rebuild()
        if indexed(desk, source)[1]:
            raise typer.Exit(1)
        say("The index is rebuilt.")
