"""`doctor`."""

from contextlib import ExitStack
from textwrap import indent
from typing import TYPE_CHECKING

import typer

from pausedesk.access import OPERATOR
from pausedesk.cli.common import command, harmless, opened, stdout
from pausedesk.errors import DeskError
from pausedesk.settings import Settings

if TYPE_CHECKING:
    from pausedesk.desk.workshop import Finding

app = typer.Typer()


@app.command()
@command
def doctor(settings: Settings) -> None:
    """Check the store, the graphs and every open pause, and say how to fix each finding."""
    from pausedesk.desk.workshop import Finding

    settings, findings = _without_what_fails(settings)
    try:
        with opened(settings, index=True) as desk:
            checkup = desk.workshop.check(OPERATOR)
        findings += checkup.findings
        checked = f"The store opens. Graphs loaded: {checkup.graphs}. Open pauses checked: {checkup.pauses:,}."
    except DeskError as error:
        fix = "Check --checkpoints, --database and --home, or the setting named, and that this user may reach them."
        findings.append(Finding("problem", f"The desk does not open. {error}", fix))
        checked = "Subgraphs and pauses were not checked."
    problems = sum(finding.level == "problem" for finding in findings)
    lines = [f"{f.level.upper()}: {f.what}\n{indent(f'Fix: {f.fix}', '  ')}\n" for f in findings]
    print(harmless("\n".join([*lines, f"{checked} Problems: {problems or 'none'}."])), file=stdout())
    raise typer.Exit(1 if problems else 0)


def _without_what_fails(settings: Settings) -> "tuple[Settings, list[Finding]]":
    """A desk stops at the first graph or model that fails, so each is tried alone and the rest is still checked."""
    from pausedesk.desk.workshop import FIX_GRAPH, Finding
    from pausedesk.graphs.chat import chat_model
    from pausedesk.graphs.loading import load_graph

    findings, graphs, model = [], dict(settings.graphs), settings.model
    for name, options in settings.graphs.items():
        try:
            with ExitStack() as stack:
                if options.target:
                    load_graph(options.target, options.configurable, stack)
        except DeskError as error:
            findings.append(Finding("problem", str(error), FIX_GRAPH))
            del graphs[name]
    try:
        if model and settings.owns_store:
            chat_model(model)
    except DeskError as error:
        fix = "Write it as PROVIDER:MODEL, install that provider's package and set its key; or unset it."
        findings.append(Finding("problem", str(error), fix))
        model = None
    return settings.model_copy(update={"graphs": graphs, "model": model}), findings
