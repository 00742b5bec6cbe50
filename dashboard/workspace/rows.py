"""One row of the queue: a pause that waits, or a decision."""

from collections.abc import Sequence
from contextlib import suppress

from markupsafe import Markup

from pausedesk.dashboard import render, sources
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import tag
from pausedesk.dashboard.workspace import outcomes
from pausedesk.dashboard.workspace.order import Stop
from pausedesk.dashboard.workspace.view import View
from pausedesk.errors import Unavailable
from pausedesk.history.consequences import Ruling
from pausedesk.models.data import now
from pausedesk.models.decisions import Decision
from pausedesk.models.inbox import Listed

KINDS = {"error": "failed"}


def html(items: Sequence[Listed | Decision], view: View, *, may_pick: bool) -> list[Markup]:
    rulings: dict[object, Ruling] = {}
    for name in {item.source for item in items if isinstance(item, Decision)}:
        own = [item for item in items if isinstance(item, Decision) and item.source == name]
        # The rows of a source that is down are listed without.
        with suppress(Unavailable):
            rulings |= zip((item.id for item in own), sources.ready(name).consequences.rulings(who(), own), strict=True)
    return [_row(item, rulings.get(item.id, Ruling()), view, may_pick=may_pick) for item in items]


def _row(item: Listed | Decision, ruling: Ruling, view: View, *, may_pick: bool) -> Markup:
    stop = Stop.of(item)
    if isinstance(item, Listed):
        marks, at = _marks(item), item.since
        about = item.customer or " · ".join(filter(None, (item.owner, item.thread_id, item.graph)))
    else:
        marks, at, about = outcomes.pills(item, ruling), item.decided_at, " and ".join(item.decided_by)
        if ruling.lowered_from:
            marks.append(render.pill(f"was {render.money(ruling.lowered_from, item.currency)}", "blue"))
    link = tag(
        "a",
        tag("span.title", item.title),
        tag("span.sum", render.money(item.amount, item.currency)),
        tag("span.about", sources.pill(item.source), *marks, tag("span", about)),
        tag("time", render.brief_moment(at), datetime=at.isoformat(timespec="seconds"), title=render.moment(at)),
        href=view.link(**stop._asdict()),
    )
    box = tag("label.pick", tag("input", type="checkbox", aria_label=f"Select {item.title}")) if may_pick else None
    return tag("li", box, link, id=f"row-{item.id}", data_pause=stop.pause)


def risk_pill(risk: str) -> Markup:
    return render.pill(f"{risk} risk", "gray" if risk == "low" else "orange" if risk == "medium" else "red")


def risk_warning(risk: str | None) -> list[Markup]:
    """In a list, only a raised risk is marked."""
    return [risk_pill(risk)] if risk and risk != "low" else []


def _marks(item: Listed) -> list[Markup]:
    marks = [render.pill(KINDS.get(item.kind, item.kind))] if item.kind != "question" else []
    if item.due_at:
        due = render.pill(f"due {render.brief_moment(item.due_at)}", "gray")
        marks.append(render.pill("overdue") if item.due_at < now() else due)
    if item.claimed_by:
        marks.append(render.pill("yours" if item.claimed_by == who().name else f"claimed by {item.claimed_by}", "blue"))
    if item.votes_needed > 1:
        marks.append(render.pill(f"{item.votes} of {item.votes_needed} votes", "blue" if item.votes else "gray"))
    if item.lowered_from:
        marks.append(render.pill("lowered", "blue"))
    return [*marks, *risk_warning(item.risk)]
