"""Deciding several pauses at once: the plan to confirm, and then its result in the same form."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from uuid import uuid4

from markupsafe import Markup
from pydantic import TypeAdapter

from pausedesk.dashboard import render, session, sources
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import join, tag
from pausedesk.dashboard.workspace import controls, frame, inputs, rows
from pausedesk.desk.bulk import Fate, PlannedVote, groups
from pausedesk.formats.cards import reason_field
from pausedesk.models.decisions import Action, Reply

# Each action with its verb, and what it has done once it is decided.
_ACTIONS: dict[str, tuple[Action, str, str]] = {
    "approve": ("approve", "Approve", "Approved"),
    "reject": ("reject", "Reject", "Rejected"),
    "continue": ("continue", "Retry", "Retried"),
}
_PLAN = TypeAdapter(list[PlannedVote])


def confirmation(name: str, pause_ids: Sequence[str]) -> Markup:
    action, verb, done = _ACTIONS[name]
    plan = session.desk().bulk.plan(who(), pause_ids, action)
    voting = sum(step.fate != "refused" for step in plan)
    # The form holds the plan, so that exactly what it shows is decided, and a key, so that this happens once.
    form = [
        inputs.hidden("plan", _PLAN.dump_json(plan).decode()),
        inputs.hidden("key", uuid4().hex),
        inputs.html(replace(reason_field("bulk-reason"), required=action == "reject")),
        controls.submit(f"{verb} {voting}", f"bulk {name}", "danger" if action == "reject" else "primary"),
    ]
    buttons = tag("div.buttons", *form * bool(voting), frame.close_button("Cancel"))
    title = f"{verb} {render.count(len(plan), 'request')}?"
    return frame.sheet(title, _summary(plan, f"{done} now", action), buttons=buttons)


def decide(name: str, typed: Mapping[str, str]) -> tuple[Markup, list[str]]:
    """The result, and the pauses that are now decided."""
    action, _, done = _ACTIONS[name]
    reply = Reply(action=action, reason=typed["bulk-reason"], key=typed["key"])
    steps = session.desk().bulk.decide(who(), _PLAN.validate_json(typed["plan"]), reply)
    buttons = tag("div.buttons", frame.close_button("Done"))
    sheet = frame.sheet("Results", _summary(steps, done, action), buttons=buttons)
    return sheet, [step.pause_id for step in steps if step.fate == "decided"]


def _summary(steps: Sequence[PlannedVote], decided: str, action: Action) -> Markup:
    titles: dict[Fate, tuple[str, render.Tone]] = {
        "decided": (decided, "gray" if action == "reject" else "green"),
        "counted": ("Needs another vote", "blue"),
        "refused": ("Cannot be decided", "red"),
    }
    figures, lists = [], []
    for fate, group in groups(steps).items():
        title, tone = titles[fate]
        amounts = (tag("div.sum", render.money(amount, currency)) for currency, amount in group.amounts.items())
        count = tag("div.muted", render.count(len(group.steps), "request"))
        figures.append(tag(f"div.figure.{tone if group.steps else 'gray'}", tag("h3", title), count, *amounts))
        if group.steps:
            lists.append(tag("h3", title) + tag("ul.steps", *map(_line, group.steps), data_fate=fate))
    # What will not go through comes first, where a long list cannot push it out of sight.
    return tag("div.totals", *figures) + join(reversed(lists))


def _line(step: PlannedVote) -> Markup:
    head = step.headline
    lowered = f"Lowered from {render.money(head.lowered_from, head.currency)}" if head.lowered_from else ""
    why = " · ".join(filter(None, (lowered, render.words(step.why, lambda _: "open it, and tick the box"))))
    return tag(
        "li",
        tag("span", sources.pill(step.source), *rows.risk_warning(head.risk), head.title),
        tag("span.sum", render.money(head.amount, head.currency)),
        tag("span.muted", why),
    )
