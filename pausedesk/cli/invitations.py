"""`invite` and `uninvite`."""

from typing import Annotated

import typer

from pausedesk.cli.common import command, records, say, stdout
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import Settings

app = typer.Typer()


@app.command()
@command
def invite(
    settings: Settings,
    name: str,
    roles: Annotated[list[str] | None, typer.Option("--role", metavar="ROLE", help="Repeatable.")] = None,
    teams: Annotated[list[str] | None, typer.Option("--team", metavar="TEAM", help="Repeatable.")] = None,
) -> None:
    """Print a link that signs one browser in as this person. Run it again for another browser."""
    with records(settings) as desk:
        invited, link = desk.invitations.invite(OPERATOR, name, roles or (), teams or None)
        person = desk.settings.person(name)
    held = ", ".join([*sorted(person.roles), *(f"team {team}" for team in sorted(person.teams))])
    print(link, file=stdout())
    say(f"It signs one browser in as {invited.person} ({held}), until {invited.expires_at:%Y-%m-%d %H:%M} UTC.")
    if not settings.public_url:
        say("For a link that works on other machines, set public_url.")


@app.command()
@command
def uninvite(settings: Settings, name: str) -> None:
    """End a person's link, their sessions and the roles that they were invited with."""
    with records(settings) as desk:
        desk.invitations.remove(OPERATOR, name)
    say(f"{name} is removed.")
