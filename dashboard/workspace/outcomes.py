"""How a decision is going, in words and in a colour."""

from typing import NotRequired, TypedDict

from markupsafe import Markup

from pausedesk.dashboard import render, session, sources
from pausedesk.dashboard.identity import who
from pausedesk.errors import Erased, NotFound, Unavailable
from pausedesk.history.consequences import Call, Ruling
from pausedesk.models.decisions import PAST_TENSE, SAYS_NO, Decision
from pausedesk.models.threads import Thread

MOST_CALLS = 3


class OutcomeLine(TypedDict):
    text: str
    tone: render.Tone
    pending: bool
    """It will change, so the page goes on following it."""
    name: NotRequired[str]
    """What to call the request, which an edit changes."""


def latest(pause_id: str) -> OutcomeLine | None:
    try:
        return of(sources.of_pause(pause_id).results.latest(who(), pause_id))
    except (NotFound, Unavailable):
        return None


def of(decision: Decision) -> OutcomeLine:
    return {**_of(decision), "name": name(decision.source, decision.title, decision.graph, decision.thread_id)}


def name(source: str, title: str, graph: str | None, thread_id: str) -> str:
    """What messages call the request. Two can share a title, unless their graph names its threads after them."""
    attached = session.desk().sources[source].registry.graphs.get(graph or "")
    place = [*[source] * bool(sources.names()), *[thread_id] * (not (attached and attached.name_thread))]
    return f"{title} ({', '.join(place)})" if place else title


def calls(decision: Decision) -> list[Call]:
    try:
        return (
            sources.ready(decision.source).consequences.calls(who(), decision) if decision.status == "applied" else []
        )
    except NotFound:
        return []


def _of(decision: Decision) -> OutcomeLine:
    amount = render.money(decision.amount, decision.currency)
    opening = _sentence(f"{amount} {decision.summary}".strip())
    if decision.status == "recorded":
        return OutcomeLine(text=f"{opening}. {decision.progress}", tone="blue", pending=True)
    if decision.status != "applied" or decision.detail:
        tone: render.Tone = "orange" if decision.status == "applied" else "red"
        return OutcomeLine(text=f"{opening}, {decision.ending}. {decision.detail}", tone=tone, pending=False)
    source, tone = sources.ready(decision.source), "gray" if decision.verdict in SAYS_NO else "green"
    try:
        thread, text = source.history.thread(who(), decision.thread_id), source.results.of_decision(who(), decision)
    except NotFound as error:
        fate = "erased" if isinstance(error, Erased) else "deleted"
        return OutcomeLine(text=f"{opening}. Its thread has since been {fate}.", tone=tone, pending=False)
    standing = source.results.standing(who(), thread.id)
    is_well = standing.is_well if standing else worker_status(thread) not in ("failed", "refused")
    if tone == "green" and (thread.status == "failed" or not is_well):
        tone = "orange"
    made = calls(decision)
    sentences = [
        f"{_sentence(render.words(text)).removesuffix('.')}.",
        *(call.sentence for call in sorted(made, key=lambda call: not call.failed)[:MOST_CALLS]),
    ]
    return OutcomeLine(text=" ".join(sentences), tone="red" if any(c.failed for c in made) else tone, pending=False)


def worker_status(thread: Thread) -> object:
    """How the thread's last worker ended, in a graph that uses `worker_node`."""
    result = thread.values.get("worker_result")
    return result.get("status") if isinstance(result, dict) else None


def pills(decision: Decision, ruling: Ruling) -> list[Markup]:
    verdict = render.pill(PAST_TENSE[decision.verdict], "red" if decision.verdict in SAYS_NO else "green")
    if ruling.is_partly_rejected:
        verdict = render.pill("partly rejected", "orange")
    status = [] if decision.status == "applied" else [render.pill(decision.status)]
    if decision.status == "applied" and (decision.detail or ruling.has_failed_call):
        status = [
            render.pill("unconfirmed", "orange")
            if decision.cause == "unconfirmed"
            else render.pill("then failed", "red")
        ]
    return [*[render.pill("edited")] * decision.edited, verdict, *status]


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]
