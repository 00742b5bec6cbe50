"""`history`."""

from typing import Annotated

import typer

from pausedesk.cli.common import JsonFlag, SourceName, command, indexed, opened, print_json, print_table, say
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import Settings

app = typer.Typer()


@app.command()
@command
def history(
    settings: Settings,
    thread_id: Annotated[str, typer.Argument(metavar="THREAD", help="A thread's id.")],
    source: SourceName = None,
    as_json: JsonFlag = False,
) -> None:
    """List a thread's checkpoints of every namespace, oldest first. With --json, each has its state."""
    with opened(settings) as desk:
        if desk.sources.are_several and not (
            source or any(it.has_thread(thread_id, None) for it in desk.shelves.of(OPERATOR))
        ):
            indexed(desk)
        found = (chosen := desk.sources.of_thread(OPERATOR, thread_id, source)).history
        if desk.sources.are_several:
            say(f"In the source {chosen.name}:")
        if as_json:
            print_json(found.checkpoints(OPERATOR, thread_id))
            return
        print_table(
            ("CHECKPOINT", "TIME (UTC)", "STEP", "NODE", "WROTE", "THEN"),
            (
                (
                    step.checkpoint_id,
                    f"{step.at:%Y-%m-%d %H:%M:%S}",
                    step.number,
                    "/".join([*step.path, step.label]),
                    ", ".join(step.wrote),
                    "; ".join(event.title for event in step.events),
                )
                for step in found.steps(OPERATOR, thread_id)
            ),
        )
