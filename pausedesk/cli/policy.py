"""`policy test`, `policy lift` and `dataset`."""

import json
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pausedesk.cli.common import Since, SourceName, Until, command, days_of, harmless, opened, print_table, say, stdout
from pausedesk.errors import BadInput
from pausedesk.formats.tools import edits_in_words
from pausedesk.history.export import lines
from pausedesk.history.proposals import proposal
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import Settings

if TYPE_CHECKING:
    from pausedesk.store.desk.insights import Period

app = typer.Typer()
policy = typer.Typer(name="policy", help="Try a policy on the past, and manage automatic rules.", no_args_is_help=True)
app.add_typer(policy)


@policy.command("test")
@command
def replay(
    settings: Settings,
    file: Annotated[Path, typer.Argument(help="TOML with tiers and rules, as pausedesk.toml has them.")],
    add: Annotated[bool, typer.Option("--add", help="Add it to the policy in force, and do not replace that.")] = False,
    since: Since = None,
    until: Until = None,
    source: SourceName = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Replay a proposed policy over past decisions. It changes nothing."""
    try:
        proposed, untried = proposal(file.read_text("utf-8"), settings.policy, adds=add)
    except (OSError, UnicodeDecodeError) as error:
        raise BadInput(f"{file} cannot be read as UTF-8 text: {error}") from None
    out = stdout()
    with opened(settings) as desk:
        misses, summary = desk.replays.replay(OPERATOR, proposed, _period(since, until, source))
        out.write('{"misses": [' * as_json)
        for number, miss in enumerate(misses):
            if as_json:
                out.write("," * bool(number) + next(lines([asdict(miss)], "jsonl")))
                continue
            amount = f" ({miss.amount} {miss.currency})" if miss.currency else ""
            who = " and ".join(miss.decided_by) or "its tier"
            amount += f", where “{miss.approved_by}” would reject" * (miss.would_be == "rejected")
            what = ". ".join(filter(None, (miss.title, edits_in_words(miss.edits))))
            print(harmless(f"{miss.departure.capitalize()} by {who}{amount}: {what}  {miss.link}"), file=out)
    for gap in summary.gaps(untried):
        say(gap)
    amounts = {code: str(amount) for code, amount in sorted(summary.amounts.items())}
    if as_json:
        counts = {
            key: getattr(summary, key) for key in ("cases", "unjudged", "changed", "blocked", "saved", "added", "rows")
        }
        print(
            "], " + json.dumps(counts | {"amounts": amounts, "untried": untried, "idle": sorted(summary.idle)})[1:],
            file=out,
        )
        return
    total = f" ({', '.join(f'{amount} {code}' for code, amount in amounts.items())})" if amounts else ""
    print(f"Cases that it would have approved, and a person did not: {summary.misses:,}{total}.", file=out)
    if any(rule.reject for rule in proposed.rules):
        print(f"Cases that it would have rejected, and that went ahead: {summary.blocked:,}.", file=out)
    print_table(
        ("WAS", "BECOMES", "CASES", "REVIEWS BEFORE", "AFTER", "CHANGE"), ([*row.values()] for row in summary.rows)
    )
    print(
        f"Reviews saved: {summary.saved:,}. Added: {summary.added:,}. Cases: {summary.cases:,}. With other terms: "
        f"{summary.changed:,}. Not judged, since their question is erased or not whole: {summary.unjudged:,}.",
        file=out,
    )


@policy.command()
@command
def lift(
    settings: Settings, rule: Annotated[str, typer.Argument(help="The rule's name.")], source: SourceName = None
) -> None:
    """Let a suspended rule approve again."""
    with opened(settings) as desk:
        desk.sources.named(OPERATOR, source).automatic.lift(OPERATOR, rule)
    say(f"The rule “{rule}” approves again.")


@app.command()
@command
def dataset(settings: Settings, since: Since = None, until: Until = None, source: SourceName = None) -> None:
    """Print each decision with its question, state, answer and reason, as JSON Lines."""
    with opened(settings) as desk:
        for line in lines(desk.record.data_set(OPERATOR, _period(since, until, source)), "jsonl"):
            stdout().buffer.write(line.encode())


def _period(since: datetime | None, until: datetime | None, source: str | None) -> "Period":
    from pausedesk.store.desk.insights import Period

    return Period(days=days_of(since, until), source=source)
