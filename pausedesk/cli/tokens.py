"""`token create`, `token list` and `token revoke`."""

from dataclasses import replace
from datetime import timedelta
from typing import Annotated

import typer

from pausedesk.cli.common import JsonFlag, SourceName, command, print_json, print_table, records, say, stdout
from pausedesk.models.data import now
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import Settings

app = typer.Typer(name="token", help="Manage the HTTP API's bearer tokens.", no_args_is_help=True)


@app.command()
@command
def create(
    settings: Settings,
    name: Annotated[str, typer.Argument(help="The person whom the token acts as.")],
    roles: Annotated[
        list[str] | None, typer.Option("--role", metavar="ROLE", help="Repeatable. Default: as the settings say.")
    ] = None,
    teams: Annotated[
        list[str] | None, typer.Option("--team", metavar="TEAM", help="Repeatable. Default: as the settings say.")
    ] = None,
    days: Annotated[int, typer.Option(metavar="N", min=1, max=3650, help="How long the token lasts.")] = 90,
    source: SourceName = None,
) -> None:
    """Make a token and print it, this once. With --source, it reaches no other."""
    person = settings.person(name, expires_at=now() + timedelta(days=days))
    holder = replace(person, roles=frozenset(roles or ()), teams=frozenset(teams or ()), source=source)
    with records(settings) as desk:
        token, secret = desk.tokens.create(OPERATOR, holder)
    say(f"Token {token.id} acts as {token.person} until {token.expires_at:%Y-%m-%d}. It is not shown again.")
    print(secret, file=stdout())


@app.command("list")
@command
def list_tokens(settings: Settings, as_json: JsonFlag = False) -> None:
    """List the tokens, without their secrets."""
    with records(settings) as desk:
        tokens = desk.tokens.all(OPERATOR)
    if as_json:
        print_json({**vars(token), "status": token.status} for token in tokens)
    else:
        print_table(
            ("ID", "PERSON", "ROLES", "TEAMS", "SOURCE", "EXPIRES", "STATUS"),
            (
                (
                    t.id,
                    t.person,
                    ", ".join(t.roles),
                    ", ".join(t.teams),
                    t.source,
                    t.expires_at and t.expires_at.date(),
                    t.status,
                )
                for t in tokens
            ),
        )


@app.command()
@command
def revoke(settings: Settings, token_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """End a token, from its next request on."""
    with records(settings) as desk:
        token = desk.tokens.revoke(OPERATOR, token_id)
    say(f"Revoked token {token.id} of {token.person}.")
