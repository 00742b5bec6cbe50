"""What lists show of a thread or a pause: masked, short, and ready for the index. Pure."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pausedesk.formats import format_of
from pausedesk.masking import Mask
from pausedesk.models import ids
from pausedesk.models.data import DISPLAY_LIMIT, as_text, cut, plain
from pausedesk.models.inbox import RISK_LEVELS, Headline
from pausedesk.models.money import to_major
from pausedesk.models.threads import Pause, Thread
from pausedesk.policy import Policy
from pausedesk.store.database import storable
from pausedesk.store.index import ThreadRow
from pausedesk.store.listing import NEVER

TITLE_LIMIT = 200
SEARCH_LIMIT = 400
# A pause's search text is part of an index, whose entries PostgreSQL limits.
SEARCH_BYTES = 1200


def thread_row(thread: Thread, mask: Mask) -> ThreadRow:
    values = mask(plain(thread.values)) if mask.keys else thread.values
    texts = list(_texts(values))
    summary = storable(max(texts, key=len)[:TITLE_LIMIT]) if texts else ""
    search = f"{thread.id} {storable(' '.join(texts)[:SEARCH_LIMIT])}".casefold()
    latest = max([thread.head, *(pause.checkpoint_id for pause in thread.pauses)])
    times = ids.microseconds(thread.first), ids.microseconds(latest)
    return (thread.id, thread.status, summary, search, thread.graph, thread.owner, thread.team, *times)


def pause_row(thread: Thread, pause: Pause, policy: Policy, mask: Mask, *, decided: bool) -> dict[str, Any]:
    requirement = policy.requirement(format_of(pause), thread)
    shown = masked(pause, mask)
    head, text = headline(shown), as_text(shown.value)
    amount = str(to_major(head.amount, head.currency)) if head.amount and head.currency else ""
    words = [thread.id, head.title, head.customer, amount, "/".join(pause.path), thread.graph, *_leaves(shown.value)]
    search = storable(" ".join(word[:TITLE_LIMIT] for word in dict.fromkeys(words) if word)).casefold()
    asks = pause.kind in ("question", "breakpoint")
    return {
        "id": pause.id,
        "thread_id": thread.id,
        "lane": "decided" if decided else "waiting" if asks else "trouble",
        "kind": pause.kind,
        "status": pause.status,
        "checkpoint_ns": pause.checkpoint_ns,
        "checkpoint_id": pause.checkpoint_id,
        "interrupt_id": pause.interrupt_id,
        "path": pause.path,
        "value": shown.value if len(text) <= DISPLAY_LIMIT else cut(text, DISPLAY_LIMIT),
        "value_cut": len(text) > DISPLAY_LIMIT,
        "graph": thread.graph,
        "owner": thread.owner,
        "team": thread.team,
        "title": head.title,
        "customer": head.customer,
        "amount": head.amount or 0,
        "currency": head.currency,
        "risk": RISK_LEVELS.index(head.risk),
        "needed": requirement.approvers,
        "since": pause.since,
        "due_at": pause.since + requirement.deadline if asks and requirement.deadline else NEVER,
        "search": search.encode()[:SEARCH_BYTES].decode(errors="ignore"),
    }


def masked(pause: Pause, mask: Mask) -> Pause:
    """The pause as people may see it."""
    if not mask.keys:
        return pause
    around = [pause.value, pause.state, *(plain(level.values) for level in pause.levels)]
    value, state, error = mask([pause.value, pause.state, pause.error], beside=around)
    return replace(pause, value=value, state=state, error=error, levels=())


def headline(pause: Pause) -> Headline:
    """One short line, which any database can hold."""
    head = format_of(pause).headline()
    title = storable(cut(" ".join(head.title[: 2 * TITLE_LIMIT].split()), TITLE_LIMIT))
    return replace(head, title=title, customer=head.customer and storable(cut(head.customer, TITLE_LIMIT)))


def _texts(values: dict[str, Any]) -> Iterator[str]:
    """A state's own texts, and what opened its conversation."""
    for value in values.values():
        if type(value) is list and value and type(value[0]) is dict:
            value = value[0].get("content")
        if type(value) is str:
            yield value[:SEARCH_LIMIT]
        elif type(value) is dict:
            yield from (item[:SEARCH_LIMIT] for item in value.values() if type(item) is str)


def _leaves(value: Any) -> list[str]:
    """What is worth searching in a question, beyond its title."""
    if isinstance(value, dict) and value.get("type") == "pausedesk.approval":
        refund = value.get("details", {}).get("refund")
        return [as_text(refund.get("payment_id"))] if isinstance(refund, dict) else []
    return [] if value is None else [as_text(value)]
