"""`session list`, `session end` and `session untie`."""

from typing import Annotated

import typer

from pausedesk.cli.common import JsonFlag, command, print_json, print_table, records, say
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import Settings

app = typer.Typer(name="session", help="Manage people's sign-ins.", no_args_is_help=True)


@app.command("list")
@command
def list_sessions(settings: Settings, as_json: JsonFlag = False) -> None:
    """List who is signed in."""
    with records(settings) as desk:
        sessions = desk.sessions.open(OPERATOR)
    if as_json:
        print_json(map(vars, sessions))
    else:
        print_table(
            ("ID", "PERSON", "GROUPS", "UNTIL (UTC)"),
            ((s.id, s.person, ", ".join(s.groups), f"{s.expires_at:%Y-%m-%d %H:%M}") for s in sessions),
        )


@app.command()
@command
def end(settings: Settings, id_or_name: Annotated[str, typer.Argument(metavar="ID|NAME")]) -> None:
    """End one session, or all of a person's."""
    with records(settings) as desk:
        ended = desk.sessions.end(OPERATOR, id_or_name)
    say(f"Sessions of {ended[0].person} that were ended: {len(ended)}.")


@app.command()
@command
def untie(settings: Settings, name: str) -> None:
    """End a name's sessions, and let the next account that signs in with that name have it."""
    with records(settings) as desk:
        account = desk.sessions.untie(OPERATOR, name)
    say(f"{account.person} no longer belongs to {account.subject} of {account.issuer}.")
