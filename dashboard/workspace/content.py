"""What a reviewer reads before deciding."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Any

from markupsafe import Markup

from pausedesk.dashboard import media, render, session, sources, values
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import join, note, tag
from pausedesk.dashboard.workspace import edits, node_map, outcomes
from pausedesk.dashboard.workspace.view import View
from pausedesk.desk.reviews import Review
from pausedesk.formats import Approval
from pausedesk.formats.cards import Part
from pausedesk.models.decisions import PAST_TENSE

# The characters that each value may take, at first and after "Show all of it".
USUAL_LIMIT, WHOLE_LIMIT = 60_000, 10_000_000

Draw = Callable[[Any], Markup]


def html(review: Review, view: View) -> Markup:
    pause_id = review.pause.id

    def draw(data: Any) -> Markup:
        if view.whole == pause_id:
            return values.excerpt(data, WHOLE_LIMIT)
        drawer, whole = values.Drawer(USUAL_LIMIT), view.link(pause=pause_id, whole=pause_id)
        return drawer.draw(data) + (tag("a.button.small", "Show all of it", href=whole) if drawer.left_out else "")

    # The innermost conversation is the one that led to the question.
    states = [review.pause.state, *(place.state for place in reversed(review.places))]
    found = (state.get(key) for state in states if isinstance(state, dict) for key in ("messages", *state))
    messages = next(filter(values.is_conversation, found), None)
    parts = {
        "notes": join(_notes(review)),
        "question": _question(review, draw),
        "votes": _votes(review, draw),
        "conversation": section("Conversation", draw(messages)) if messages else "",
        "facts": render.facts(_facts(review)),
        "comments": comments(pause_id, may_add=session.desk().access.may(who(), "comment")),
        "position": _position(review, draw, messages),
    }
    return join(tag("div.part", part, id=f"pd-{name}") for name, part in parts.items() if part)


def section(title: str, *content: object) -> Markup:
    return tag("section", tag("h3", title), *content)


def drawn(data: Any) -> Markup:
    return values.excerpt(data, USUAL_LIMIT)


def attempts(source: str, thread_id: str) -> Markup:
    return join(
        tag(
            "details.fold",
            tag("summary", f"The failed attempt of {render.moment(attempt.started_at, seconds=True)}"),
            tag("div.code", attempt.traceback or attempt.error),
        )
        for attempt in sources.ready(source).results.failed_attempts(who(), thread_id)
    )


def comments(pause_id: str, *, may_add: bool = False) -> Markup:
    said = [
        tag("div.message", tag("div.speaker", f"{e.author} · {render.moment(e.at)}"), tag("div.text", e.text))
        for e in sources.of_pause(pause_id).queue.comments(who(), pause_id)
    ]
    box = tag("textarea", name="comment", rows=1, placeholder="Add a comment", aria_label="Comment")
    form = tag(
        "form.comment", box, tag("button.button", "Comment", name="do", value="comment"), tag("div.error", role="alert")
    )
    return section("Comments", tag("div", *said), form if may_add else None) if said or may_add else Markup()


def _notes(review: Review) -> Iterator[Markup]:
    if review.decision and review.decision.status == "failed":
        yield note(outcomes.of(review.decision)["text"], "red")
    if review.pause.error:
        yield note(review.pause.error, "red") + attempts(review.source, review.pause.thread_id)
    yield from (note(warning, "orange") for warning in review.warnings)
    if review.card.headline.lowered_from:
        asked = render.money(review.card.headline.lowered_from, review.card.headline.currency)
        yield note(f"Lowered from {asked} by {review.card.votes[0].voter}.", "blue")


def _question(review: Review, draw: Draw) -> Markup:
    drawn = [session.extension().request(review)] if review.facts else []
    for kind, parts in groupby(review.card.parts, key=lambda part: part.kind):
        if kind == "fact":
            drawn.append(render.facts({part.label: part.value for part in parts}))
        else:
            drawn += (_part(part, draw) for part in parts)
    return join([*drawn, session.extension().failure(review) if review.pause.error else None])


def _part(part: Part, draw: Draw) -> Markup:
    match part.kind:
        case "flag":
            return note(part.value, "orange")
        case "missing":
            return note(f"The settings ask to show {part.label}, which this node's state does not have.", "orange")
        case "link":
            return tag("p", f"{part.label} ", media.link(part.value) or draw(part.value))
        case "call":
            is_long = "\n" in part.note or len(part.note) > values.PREVIEW
            folded = tag("details.fold", tag("summary", "Description"), draw(part.note)) if is_long else None
            about = folded or tag("div.muted", part.note)
            return tag("section.call", tag("h3", render.icon("build"), part.label), draw(part.value), about)
        case "data":
            return section(part.label, draw(part.value)) if part.label else tag("div", draw(part.value))
    return Markup()


def _votes(review: Review, draw: Draw) -> Markup:
    if not review.card.votes:
        return Markup()
    first, changes = review.card.votes[0], edits.in_answer(review, review.card.votes[0].answer)
    lines = (
        tag(
            "p",
            render.pill("edited") if changes else None,
            render.pill(PAST_TENSE[vote.verdict], "green"),
            vote.voter,
            tag("span.muted.text", f" · {vote.reason}") if vote.reason else None,
        )
        for vote in review.card.votes
    )
    return section(
        "Votes so far", *lines, edits.html(changes), draw(first.answer) if first.verdict == "answer" else None
    )


def _facts(review: Review) -> dict[str, str | None]:
    terms, due = review.requirement, None
    if review.card.due_at:
        expires = review.card.due_at == review.pause.expires_at
        then = (
            "withdrawn, if its agent waits that long"
            if expires
            else render.when_overdue(terms.on_deadline, terms.escalate_to)
        )
        due = f"{render.moment(review.card.due_at)}, then {then}"
    return {
        "Waiting since": render.moment(review.pause.since),
        "Due": due,
        "Who decides": review.card.who_can if terms.approvers > 1 or terms.roles or terms.escalate_to else None,
        "Thread": review.pause.thread_id,
        "Owner": None if isinstance(review.question, Approval) else review.owner,
        "Team": review.team,
    }


def _position(review: Review, draw: Draw, messages: Any) -> Markup:
    """Each graph from the waiting node's own up to the parent, beside its state."""
    pause = review.pause
    if not review.places:
        return Markup()

    def state(data: Any) -> Markup:
        if messages and isinstance(data, dict):
            above = f"{render.count(len(messages), 'message')}, shown above"
            data = {key: above if item == messages else item for key, item in data.items()}
        return tag("span.muted", "Unknown: the checkpoints do not hold it.") if data is None else draw(data)

    # Keep one place for each namespace, because an @task has the same namespace, graph and state as its caller.
    graphs = list({place.checkpoint_ns: place for place in reversed(review.places)}.values())
    levels = [(f"Local state of {pause.path[-1]}", graphs[0].graph, graphs[0].node, pause.state)]
    for place, above in zip(graphs[1:], [*graphs[2:], None], strict=False):
        title = f"State of the subgraph {above.node}" if above else "Parent state"
        levels.append((title, place.graph, place.node, place.state))
    if len(graphs) == 1 and graphs[0].state != pause.state:
        levels.append(("Parent state", None, "", graphs[0].state))
    facts = {
        "Path": render.path([f"{review.graph} (parent)" if review.graph else "parent graph", *pause.path]),
        "checkpoint_ns": tag("span.mono", pause.checkpoint_ns or "(empty: the parent graph)"),
        "Checkpoint": tag("span.mono", pause.checkpoint_id),
    }
    cards = (
        tag("div.level", tag("div", tag("h4", title), state(data)), node_map.svg(graph, node) if graph else None)
        for title, graph, node, data in levels
    )
    return section("Where it waits", render.facts(facts), *cards)
