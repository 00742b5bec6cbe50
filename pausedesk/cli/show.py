"""`show`."""

import json
from typing import Annotated

import typer

from pausedesk.cli.common import command, harmless, indexed, opened, stdout
from pausedesk.formats.cards import Card, stakes
from pausedesk.formats.forms import Field
from pausedesk.models.decisions import Decision
from pausedesk.rules.access import OPERATOR
from pausedesk.settings import Settings

app = typer.Typer()


@app.command()
@command
def show(
    settings: Settings,
    pause_id: Annotated[str, typer.Argument(metavar="ID", help="A pause id from `pending`.")],
    name: Annotated[str | None, typer.Option("--as", metavar="NAME", help="List only this person's actions.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show what a pause asks, who may decide it, and the actions that `decide --action` takes."""
    who = settings.local_person(name) if name else OPERATOR
    with opened(settings) as desk:
        indexed(desk, None)
        review = desk.sources.of_pause(who, pause_id).reviews.review(who, pause_id)
    if as_json:
        print(json.dumps(review.as_json(), default=lambda moment: moment.isoformat()), file=stdout())
        return
    decided = review.decision.summary.capitalize() if review.decision and review.decision.stands else None
    notes = [_earlier_failure(review.decision), review.pause.error, *review.warnings]
    notes += [review.may_be_running, review.question.misfit]
    notes += [review.cannot_act or review.cannot_approve] if name else [review.pause.obstacle]
    lines = [
        *_question(review.card),
        *(note for note in dict.fromkeys(notes) if note and note != review.card.headline.title),
        "",
        *([decided] if decided else _actions(review.card)),
    ]
    print(harmless("\n".join(lines)), file=stdout())


def _earlier_failure(decision: Decision | None) -> str | None:
    if decision and decision.status == "failed":
        return f"An earlier decision was not applied: {decision.detail}"
    return None


def _question(card: Card) -> list[str]:
    votes = (f"Vote {at} of {card.votes_needed}: {vote.voter}" for at, vote in enumerate(card.votes, 1))
    head = [card.headline.title, " · ".join(stakes(card.headline, card.due_at))]
    return [*filter(None, head), "", *(part.text for part in card.parts), "", card.who_can, *votes]


def _named(field: Field) -> str:
    return f"{field.name} {{{', '.join(map(_named, field.parts))}}}" if field.parts else field.name


def _actions(card: Card) -> list[str]:
    fields = (", ".join(map(_named, offer.fields)) for offer in card.offers)
    return [
        f"--action {offer.action.removeprefix('button:')!r}: {offer.label}{f', with {named}' * bool(named)}"
        for offer, named in zip(card.offers, fields, strict=True)
    ]
