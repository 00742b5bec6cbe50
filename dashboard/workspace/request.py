"""One request: its heading and its controls, which stay in view, and what scrolls between them."""

from collections.abc import Iterable
from urllib.parse import urlencode

from markupsafe import Markup

from pausedesk.dashboard import identity, render, session, sources
from pausedesk.dashboard.identity import who
from pausedesk.dashboard.render import icon, join, note, tag
from pausedesk.dashboard.workspace import content, controls, edits, outcomes, rows
from pausedesk.dashboard.workspace.frame import icon_button
from pausedesk.dashboard.workspace.view import View
from pausedesk.desk.reviews import Review
from pausedesk.errors import DeskError, NotFound, Refused, log_failure
from pausedesk.formats import ToolCalls
from pausedesk.history.consequences import Call
from pausedesk.models.data import digest, now
from pausedesk.models.decisions import Decision
from pausedesk.models.inbox import Headline


def html(pause_id: str, view: View) -> Markup:
    """One request that cannot be drawn must not take the queue with it."""
    try:
        return _request(pause_id, view)
    except DeskError as error:
        why = str(error)
    except Exception as error:
        log_failure(f"The pause {pause_id!r} cannot be drawn", error)
        why = "The desk's log says why. It can still be decided with `pausedesk decide` or the API."
    heading = _heading(Headline(title="This request cannot be shown"), ())
    return _article(pause_id, _toolbar(), heading, note(why, "red"), controls.moving_on(why))


def _request(pause_id: str, view: View) -> Markup:
    try:
        review = sources.of_pause(pause_id).reviews.review(who(), pause_id, among=identity.known_people(), places=True)
    except Refused as refusal:
        try:
            return _decided(sources.of_pause(pause_id).results.latest(who(), pause_id))
        except NotFound:
            title = "Not found, or not yours" if isinstance(refusal, NotFound) else "This request is not open"
            heading = _heading(Headline(title=title), ())
            why = render.words(str(refusal))
            return _article(pause_id, _toolbar(), heading, note(why, "orange"), controls.moving_on(why))
    if review.decision and review.decision.stands:
        return _decided(review.decision)
    return _article(
        pause_id,
        _toolbar(_claim_button(review), _history_link(review.source, review.pause.thread_id)),
        _heading(review.card.headline, _marks(review)),
        content.html(review, view),
        controls.html(review),
        data_name=outcomes.name(review.source, review.card.headline.title, review.graph, review.pause.thread_id),
        # If this changes, so does the meaning of the controls, and the page holds them back for a moment.
        data_stake=digest(
            [review.card.headline.amount, [vote.answer for vote in review.card.votes], review.cannot_act]
        ),
    )


def _decided(decision: Decision) -> Markup:
    outcome = outcomes.of(decision)
    [ruling] = sources.ready(decision.source).consequences.rulings(who(), [decision])
    facts = {
        "Decision": f"{decision.summary}, {render.moment(decision.decided_at)}",
        "Reason": decision.reason or None,
        "Asked": f"{render.moment(decision.asked_at)}, at {render.path(decision.path)}",
        "Thread": decision.thread_id,
    }
    calls = outcomes.calls(decision)
    body = [note(outcome["text"], outcome["tone"]), *map(_call, calls), render.facts(facts)]
    body.append(edits.html([] if decision.is_erased else decision.edits or []))
    if decision.verdict == "answer" and not calls:
        body.append(content.section("The answer", content.drawn(decision.answer)))
    comments = tag("div.part", content.comments(decision.pause_id), id="pd-comments")
    head = Headline(
        title=decision.title, amount=decision.amount, currency=decision.currency, lowered_from=ruling.lowered_from
    )
    return _article(
        decision.pause_id,
        _toolbar(_history_link(decision.source, decision.thread_id)),
        _heading(head, [sources.pill(decision.source), *outcomes.pills(decision, ruling)]),
        join([*body, content.attempts(decision.source, decision.thread_id), comments]),
        controls.moving_on(f"This has been {decision.summary}."),
    )


def _call(call: Call) -> Markup:
    tone: render.Tone = "red" if call.failed else "green" if call.has_run else "gray"
    result = None if call.result is None else note(content.drawn(call.result), tone)
    heading = tag("h3", icon("build"), call.name, render.pill(call.fate, tone))
    return tag("section.call", heading, content.drawn(call.args), result)


def _article(pause_id: str, toolbar: Markup, heading: Markup, body: Markup, foot: Markup, **data: str) -> Markup:
    scrolling = tag("div.body", tag("div.page", body), tabindex=0, role="group", aria_label="Details")
    key = f"request-{digest([pause_id, who().name])}"
    return tag("article.request", toolbar, heading, scrolling, foot, id=key, data_pause=pause_id, **data)


def _toolbar(*actions: Markup) -> Markup:
    return tag(
        "div.top",
        tag("button.button.quiet.back", icon("arrow_back"), "Queue", type="button", data_back=True),
        icon_button("keyboard_arrow_up", "Previous request", data_step=-1, aria_keyshortcuts="K"),
        tag(
            "button.button.quiet",
            icon("keyboard_arrow_down"),
            "Skip",
            type="button",
            data_step=1,
            aria_keyshortcuts="J",
        ),
        tag("span.place"),
        tag("span.gap"),
        *actions,
    )


def _heading(head: Headline, marks: Iterable[object]) -> Markup:
    amount = render.money(head.amount, head.currency)
    asked = tag("s.was", render.money(head.lowered_from, head.currency)) if head.lowered_from else None
    title = tag("h2", head.title, tabindex=-1, aria_describedby="pd-sum")
    return tag(
        "header.heading-row",
        title,
        tag("div.sum", amount, id="pd-sum"),
        tag("div.marks", *marks),
        asked,
    )


def _marks(review: Review) -> list[object]:
    pause, marks = review.pause, [session.extension().badge()] if review.facts else []
    if pause.kind != "question":
        marks.append(render.pill(rows.KINDS.get(pause.kind, pause.kind)))
    if review.card.headline.risk:
        marks.append(rows.risk_pill(review.card.headline.risk))
    if review.card.due_at and review.card.due_at < now():
        marks.append(render.pill("overdue"))
    if review.requirement.approvers > 1:
        marks.append(render.pill(f"{len(review.card.votes)} of {review.requirement.approvers} votes", "blue"))
    if review.claim:
        marks.append(render.pill(f"claimed by {review.claim.holder}", "blue"))
    # An agent's node has a name that only its developer knows.
    where = pause.thread_id if isinstance(review.question, ToolCalls) else render.path(pause.path)
    return [
        sources.pill(review.source),
        *marks,
        tag("span.muted", " · ".join(filter(None, (review.card.headline.customer or review.owner, where)))),
    ]


def _claim_button(review: Review) -> Markup:
    access = session.desk().access
    if review.claim and (review.claim.holder == who().name or access.may(who(), "administer")):
        action, hint = "release", f"The claim lapses at {render.moment(review.claim.until)}"
    elif not review.cannot_act and access.may(who(), "decide"):
        action, hint = "claim", "Keep others from deciding it"
    else:
        return Markup()
    label = (icon("front_hand"), tag("span.wide", action.capitalize()))
    # A colleague's claim can arrive at any moment. The key and the click that were meant to claim must not release it.
    is_own = not review.claim or review.claim.holder == who().name
    marks = {"id": "pd-claim"} if is_own else {"data_decides": True}
    return tag("form", tag("button.button.quiet", *label, name="do", value=action, title=hint, **marks))


def _history_link(source: str, thread_id: str) -> Markup:
    return tag(
        "a.button.quiet",
        icon("history"),
        tag("span.wide", "History"),
        href=f"/thread?{urlencode({'id': thread_id, **sources.query(source)})}",
    )
