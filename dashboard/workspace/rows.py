"""One row of the queue: a pause that waits, or a decision."""

from markupsafe import Markup

from pausedesk.dashboard import render
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import tag
from pausedesk.dashboard.workspace import outcomes
from pausedesk.dashboard.workspace.view import View
from pausedesk.models.data import now
from pausedesk.models.decisions import Decision
from pausedesk.models.inbox import Listed

KINDS = {"error": "failed"}


def pause_of(item: Listed | Decision) -> str:
    return item.id if isinstance(item, Listed) else item.pause_id


def html(item: Listed | Decision, view: View, *, may_pick: bool) -> Markup:
    if isinstance(item, Listed):
        marks, at = _marks(item), item.since
        about = item.customer or f"{render.path(item.path)} · {item.thread_id}"
    else:
        marks, at, about = outcomes.pills(item), item.decided_at, " and ".join(item.decided_by)
    link = tag(
        "a",
        tag("span.title", item.title),
        tag("span.sum", render.money(item.amount, item.currency)),
        tag("span.about", *marks, tag("span", about)),
        tag("time", render.brief_moment(at), datetime=at.isoformat(timespec="seconds")),
        href=view.link(pause=pause_of(item)),
    )
    box = tag("label.pick", tag("input", type="checkbox", aria_label=f"Select {item.title}")) if may_pick else None
    return tag("li", box, link, id=f"row-{item.id}", data_pause=pause_of(item))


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
