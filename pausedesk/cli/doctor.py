"""`doctor`."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from textwrap import indent

import typer

from pausedesk.cli.common import SourceName, command, harmless, indexed, opened, stdout
from pausedesk.errors import DeskError, Finding
from pausedesk.rules.access import OPERATOR
from pausedesk.rules.questions import unused
from pausedesk.settings import Settings

app = typer.Typer()

_FIX_TOKEN = "Make a new one with the source's name now, and revoke this one."
_FIX_ENTRY = (
    "Compare its names with `pausedesk pending --json`. A graph is known only if it is loaded, or runs with a graph_id."
)
_FIX_SOURCE = "Check its table in pausedesk.toml, and that this user may reach its store or server."
_FIX_DESK = (
    "Check --checkpoints or --server, --database and --home, or the setting named, and that this user may reach them."
)


@app.command()
@command
def doctor(settings: Settings, source: SourceName = None) -> None:
    """Check each source's store, graphs and open pauses, and say how to fix each finding."""
    settings, findings = _without_what_fails(settings)
    checked = []
    try:
        findings += _check_postgres(settings)
        with opened(settings) as desk:
            desk.check_settings()
            sources, failures = indexed(desk, source)
            findings += desk.monitor.left_behind()
            findings += [
                Finding("problem", f"The token {token.id} is for {token.source}, which is no source here.", _FIX_TOKEN)
                for token in desk.tokens.all(OPERATOR)
                if token.status == "active" and token.source not in (None, *desk.sources.names)
            ]
            findings += [Finding("problem", f"{name}: {error}", _FIX_SOURCE) for name, error in failures.items()]
            if settings.questions and not (source or failures):
                places = [(each.name, *place) for each in sources for place in each.doctor.places()]
                findings += [Finding("warning", what, _FIX_ENTRY) for what in unused(settings.questions, places)]
            for each in sources:
                checkup, prefix = each.doctor.check(OPERATOR), f"{each.name}: " * desk.sources.are_several
                for finding in checkup.findings:
                    findings.append(
                        finding if finding in checkup.of_the_desk else replace(finding, what=prefix + finding.what)
                    )
                opens = each.connection.opens.format(graphs=checkup.graphs)
                checked.append(f"{prefix}{opens}. Open pauses checked: {checkup.pauses:,}.")
    except DeskError as error:
        findings.append(Finding("problem", f"The desk does not open. {error}", _FIX_DESK))
        checked = ["Subgraphs and pauses were not checked."]
    findings, gap = list(dict.fromkeys(findings)), "\n" if settings.sources else " "
    problems = sum(finding.level == "problem" for finding in findings)
    lines = [f"{f.level.upper()}: {f.what}\n{indent(f'Fix: {f.fix}', '  ')}\n" for f in findings]
    print(harmless("\n".join([*lines, *checked]) + f"{gap}Problems: {problems or 'none'}."), file=stdout())
    raise typer.Exit(1 if problems else 0)


def _check_postgres(settings: Settings) -> list[Finding]:
    """This comes first, since it says why a desk does not open."""
    # The wiring imports each plug-in, whose tables are then known too.
    import pausedesk.bootstrap.desk  # noqa: F401
    from pausedesk.connections.kinds import Site
    from pausedesk.store.checkup import check_desk

    findings = []
    for each in (sources := settings.each_source.values()):
        # One of several that is down is named when it is opened.
        with suppress(*[DeskError] * (len(sources) > 1)):
            findings += Site(each).check()
    return [*findings, *check_desk(settings.database)]


def _without_what_fails(settings: Settings) -> tuple[Settings, list[Finding]]:
    """A desk stops at the first graph or model that fails, so each is tried alone and the rest is still checked."""
    from anyio.from_thread import start_blocking_portal

    from pausedesk.connections.graphs import attach
    from pausedesk.desk.doctor import FIX_GRAPH
    from pausedesk.graphs.chat import chat_model
    from pausedesk.graphs.loading import Loader

    findings, graphs, model = [], dict(settings.graphs), settings.model
    for name, options in settings.graphs.items():
        try:
            with start_blocking_portal() as portal, ExitStack() as stack:
                if options.target:
                    attach(name, options.target, options, Loader(stack, portal))
        except DeskError as error:
            findings.append(Finding("problem", str(error), FIX_GRAPH))
            del graphs[name]
    try:
        if model:
            chat_model(model)
    except DeskError as error:
        fix = "Write it as PROVIDER:MODEL, install that provider's package and set its key; or unset it."
        findings.append(Finding("problem", str(error), fix))
        model = None
    return settings.model_copy(update={"graphs": graphs, "model": model}), findings
