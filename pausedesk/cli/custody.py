"""`take-over`."""

import typer

from pausedesk.cli.common import SourceName, command, opened, say
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import Settings

app = typer.Typer()


@app.command()
@command
def take_over(settings: Settings, source: SourceName = None) -> None:
    """Make this the desk that decides for the store. The other desk's votes and rejections do not come along."""
    with opened(settings) as desk:
        had_another = desk.sources.named(OPERATOR, source).custody.take_over(OPERATOR)
        done = "This desk now decides for the store, without the other's votes. What was rejected there may wait again."
        say(done if had_another else "No other desk decides for this store.")
