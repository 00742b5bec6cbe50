"""`serve`."""

from typing import Annotated

import typer

from pausedesk.cli.common import command, opened
from pausedesk.settings import Settings

app = typer.Typer()


@app.command()
@command
def serve(
    settings: Settings,
    host: Annotated[str | None, typer.Option(metavar="H", help="Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(metavar="P", min=1, max=65535, help="Default: 8501.")] = None,
) -> None:
    """Run the dashboard, the API and the applier in one process."""
    from pausedesk.dashboard.server import run

    settings = settings.model_copy(update={"host": host or settings.host, "port": port or settings.port})
    with opened(settings) as desk:
        run(desk)
